// Compiles a kernel's statements to a tape. Vectors and complex values become their real elements.
#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/base/error.h"
#include "compiler/simulate/assembler.h"
#include "compiler/simulate/tape.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::simulate {
namespace {

using tensor::Op;
using tensor::Value;
using Opcode = Instruction::Code;
using Function = loops::Call::Function;

constexpr int kWidestAlignment = 16;

const Element& at_lane(const Elements& elements, size_t lane) {
  return elements[elements.size() == 1 ? 0 : lane];
}
int length(const Assembler::Code& code) { return static_cast<int>(code.size()); }

class Compiler {
 public:
  explicit Compiler(Tape& tape)
      : tape_(tape), kernel_(*tape.kernel), out_(tape), variables_(kernel_.variables.size()) {
    lanes_ = static_cast<size_t>(known(kernel_.lanes, "its count of lanes"));
    for (const loops::Memory& memory : kernel_.memories) {
      Tape::PrivateRun& run = tape.private_runs.emplace_back();
      if (memory.space != loops::Memory::Space::Private) continue;
      run = {tape.register_count, known(memory.count, "the size of " + memory.name)};
      tape.register_count += static_cast<int>(run.elements) * (is_complex(memory.type) ? 2 : 1);
    }
    tape.is_written.resize(kernel_.memories.size());
    for (const loops::Uniform& uniform : kernel_.uniforms) {
      tape.uniforms.push_back(allocate(uniform.variable).front());
    }
    compile(kernel_.body);
    out_.finish();
  }

 private:
  [[noreturn]] void fail(const std::string& problem) const {
    throw InternalError(fmt::format("kernel {}: {}", kernel_.name, problem));
  }

  int64_t known(sym::Expr expr, const std::string& what) const {
    if (!expr.constant()) fail(what + " is not a constant");
    return *expr.constant();
  }

  // Values

  size_t width_of(int variable) const { return kernel_.variables[variable].is_vector ? lanes_ : 1; }

  const Elements& allocate(int variable) {
    const loops::Variable& declared = kernel_.variables[variable];
    Elements& elements = variables_[variable] = Elements(width_of(variable));
    for (Element& element : elements) {
      element = {out_.new_register(), is_complex(declared.type) ? out_.new_register() : kNone};
      if (declared.is_mutable) mutable_.insert({element.real, element.imag});
    }
    return elements;
  }

  // A register that keeps its present value, whatever is assigned later.
  int stable(int place) { return place != kNone && mutable_.contains(place) ? out_.copy(place) : place; }

  void move(Opcode code, const Elements& to, const Elements& from) {
    if (from.size() > to.size()) fail("a vector is put into a scalar variable");
    for (size_t lane = 0; lane < to.size(); ++lane) {
      out_.emit({code, to[lane].real, at_lane(from, lane).real});
      if (to[lane].imag != kNone) out_.emit({code, to[lane].imag, at_lane(from, lane).imag});
    }
  }

  void define(int variable, const Elements& value) {
    if (kernel_.variables[variable].is_mutable) return move(Opcode::Copy, allocate(variable), value);
    if (value.size() > width_of(variable)) fail("a vector is put into a scalar variable");
    Elements elements;
    for (size_t lane = 0; lane < width_of(variable); ++lane) {
      elements.push_back({stable(at_lane(value, lane).real), stable(at_lane(value, lane).imag)});
    }
    variables_[variable] = std::move(elements);
  }

  const Elements& elements_of(int variable) const {
    if (variables_.at(variable).empty())
      fail(fmt::format("variable {} is used before it is defined", variable));
    return variables_[variable];
  }

  Elements evaluate(Value root) {
    std::unordered_map<Value, Elements> done;
    for (const Value node : tensor::postorder(root)) {
      if (node.operands().empty()) {
        done[node] = evaluate_leaf(node);
        continue;
      }
      size_t width = 1;
      for (const Value operand : node.operands()) width = std::max(width, done[operand].size());
      Elements result;
      for (size_t lane = 0; lane < width; ++lane) {
        Elements operands;
        for (const Value operand : node.operands()) operands.push_back(at_lane(done[operand], lane));
        result.push_back(evaluate_operation(node, operands));
      }
      done[node] = std::move(result);
    }
    return done[root];
  }

  int evaluate_scalar(Value value) {
    const Elements elements = evaluate(value);
    if (elements.size() != 1) fail("a vector stands where a scalar must");
    return elements[0].real;
  }

  Elements evaluate_leaf(Value node) {
    if (node.op() == Op::Variable) return elements_of(node.id());
    if (node.op() == Op::Index) return {{out_.in_register(node.index())}};
    if (!is_complex(node.type())) return {{out_.constant(bits_of(node))}};
    const auto part = [&](double value) {
      return out_.constant(bits_of(tensor::number(part_of(node.type()), value)));
    };
    return {{part(node.number().real()), part(node.number().imag())}};
  }

  int select(int condition, int yes, int no) {
    return out_.operate(Op::Select, Type::U64, {Type::Bool, Type::U64, Type::U64}, {condition, yes, no});
  }

  Element select(int condition, Element yes, Element no) {
    return {select(condition, yes.real, no.real),
            yes.imag == kNone ? kNone : select(condition, yes.imag, no.imag)};
  }

  int binary(Op op, Type type, int a, int b) { return out_.operate(op, type, {type, type}, {a, b}); }
  int compare(Op op, int a, int b) { return out_.operate(op, Type::Bool, {Type::I64, Type::I64}, {a, b}); }

  Element evaluate_operation(Value node, const Elements& operands) {
    switch (node.op()) {
      case Op::Read:
      case Op::Checked:
      case Op::Reduce:
      case Op::State:
        fail(fmt::format("Loop IR holds a `{}`", name_of(node.op())));
      case Op::Select:
        return select(operands[0].real, operands[1], operands[2]);
      case Op::Complex:
        return {stable(operands[0].real), stable(operands[1].real)};
      case Op::Real:
        return {operands[0].real};
      case Op::Imag:
        return {operands[0].imag};
      case Op::StopGrad:
        return operands[0];
      default:
        break;
    }
    std::vector<Type> types;
    std::vector<int> registers;
    for (size_t place = 0; place < operands.size(); ++place) {
      types.push_back(node[place].type());
      registers.push_back(operands[place].real);
    }
    if (is_complex(node.type()) || std::ranges::any_of(types, is_complex)) {
      fail(fmt::format("Loop IR holds a complex `{}`", name_of(node.op())));
    }
    const int result = out_.operate(node.op(), node.type(), types, registers);
    if (node.op() == Op::Foreign) tape_.operations.back().foreign = node.id();
    return {result};
  }

  // Statements

  void compile(const loops::Block& block) {
    for (const loops::Statement& statement : block) {
      std::visit([this](const auto& kind) { compile(kind); }, statement);
    }
  }

  void compile(const loops::Let& let) { define(let.variable, evaluate(let.value)); }

  void compile(const loops::Assign& assign) {
    if (!kernel_.variables[assign.variable].is_mutable) fail("a variable that is not mutable is assigned");
    move(Opcode::Assign, elements_of(assign.variable), evaluate(assign.value));
  }

  void require(Op comparison, int64_t bound, sym::Expr value, std::string broken) {
    const int holds = compare(comparison, out_.constant(to_bits(bound)), out_.in_register(value));
    out_.emit({Opcode::Require, 0, holds, static_cast<int>(tape_.promises.size())});
    tape_.promises.push_back(std::move(broken));
  }

  void require_natural(sym::Expr expr, const std::string& name) {
    for (const sym::Term& term : expr.terms()) {
      for (const sym::Expr factor : term.factors) {
        if (factor.is_variable()) continue;
        const sym::Atom& atom = *factor.atom();
        require_natural(atom.left, name);
        require_natural(atom.right, name);
        if (atom.kind != sym::Atom::Kind::FloorDiv && atom.kind != sym::Atom::Kind::Mod) continue;
        require(Op::LessEqual, 0, atom.left, name + " is promised to be natural, but a dividend is negative");
        if (atom.right.constant() > 0) continue;
        require(Op::Less, 0, atom.right, name + " is promised to be natural, but a divisor is not positive");
      }
    }
  }

  void compile(const loops::LetIndex& let) {
    const std::optional<sym::Expr> expr = let.value.as_index();
    if (!expr) return out_.bind(let.index, stable(evaluate_scalar(let.value)), true);
    if (let.is_natural) require_natural(*expr, let.index.name());
    out_.alias(let.index, *expr);
  }

  void access(ElementAccess element, const loops::Access& access, const Elements& data) {
    const size_t width = access.is_vector ? lanes_ : 1;
    if (data.size() > width) fail("a vector is stored by a scalar access");
    if (access.is_whole && (access.lane_stride != 1 || access.lane_mask || access.lane_offsets)) {
      fail("an access that is called whole has a stride, a mask or offsets");
    }
    const int condition = access.condition.is(1) ? kNone : evaluate_scalar(access.condition);
    const Elements mask = access.lane_mask ? evaluate(access.lane_mask) : Elements();
    const Elements offsets = access.lane_offsets ? evaluate(access.lane_offsets) : Elements();
    const int bytes = bytes_of(kernel_.memories[access.memory].type) * static_cast<int>(width);
    if (element.kind != ElementAccess::Kind::Load) tape_.is_written[access.memory] = true;

    element.memory = access.memory;
    for (size_t lane = 0; lane < width; ++lane) {
      const sym::Expr step = offsets.empty() ? access.lane_stride * static_cast<int64_t>(lane) : 0;
      element.offset = out_.split(access.offset + step);
      if (!offsets.empty()) {
        const int own = at_lane(offsets, lane).real;
        int& varying = element.offset.varying;
        varying = varying == kNone ? own : binary(Op::Add, Type::I64, varying, own);
      }
      element.condition = condition;
      if (!mask.empty()) {
        const int own = at_lane(mask, lane).real;
        element.condition = condition == kNone ? own : binary(Op::And, Type::Bool, condition, own);
      }
      element.data = at_lane(data, lane);
      element.alignment = access.is_whole && lane == 0 ? std::min(bytes, kWidestAlignment) : 1;
      out_.emit({Opcode::Access, 0, static_cast<int>(tape_.accesses.size())});
      tape_.accesses.push_back(element);
    }
  }

  void expect_type(Type type, const loops::Access& access) const {
    const loops::Memory& memory = kernel_.memories[access.memory];
    if (type == memory.type) return;
    fail(fmt::format("{} holds {}, and is accessed as {}", memory.name, name_of(memory.type), name_of(type)));
  }

  void compile(const loops::Load& load) {
    expect_type(kernel_.variables[load.variable].type, load.from);
    if (kernel_.variables[load.variable].is_vector != load.from.is_vector) fail("a load has the wrong width");
    access({.kind = ElementAccess::Kind::Load}, load.from, allocate(load.variable));
  }

  void compile(const loops::Store& store) {
    expect_type(store.value.type(), store.to);
    access({.kind = ElementAccess::Kind::Store}, store.to, evaluate(store.value));
  }

  void compile(const loops::Accumulate& accumulate) {
    expect_type(accumulate.value.type(), accumulate.to);
    access({.kind = ElementAccess::Kind::Accumulate, .combine = accumulate.combine}, accumulate.to,
           evaluate(accumulate.value));
  }

  int plus_lane(Value first, int place, size_t lane) {
    const Value step = tensor::number(first.type(), static_cast<double>(lane));
    return binary(Op::Add, first.type(), place, evaluate_scalar(step));
  }

  Elements fold_lanes(Op op, Value vector) {
    const Elements elements = evaluate(vector);
    int result = elements[0].real;
    for (size_t lane = 1; lane < lanes_; ++lane) {
      result = binary(op, vector.type(), result, at_lane(elements, lane).real);
    }
    return {{result}};
  }

  Elements each_lane(const std::function<int(size_t)>& element) const {
    Elements result;
    for (size_t lane = 0; lane < lanes_; ++lane) result.push_back({element(lane)});
    return result;
  }

  Elements pick_lane(Value vector, Value place) {
    const Elements elements = evaluate(vector);
    if (place.is_constant()) return {at_lane(elements, static_cast<size_t>(*place.index().constant()))};
    const int wanted = evaluate_scalar(place);
    Element result = elements[0];
    for (size_t lane = 1; lane < elements.size(); ++lane) {
      result = select(compare(Op::Equal, wanted, out_.constant(lane)), elements[lane], result);
    }
    return {result};
  }

  Elements random_run(Op op, Type type, const std::vector<Value>& arguments) {
    std::vector<int> registers;
    for (const Value argument : arguments) registers.push_back(evaluate_scalar(argument));
    const int first = registers.back();
    return each_lane([&](size_t lane) {
      registers.back() = plus_lane(arguments.back(), first, lane);
      return out_.operate(op, type, std::vector<Type>(registers.size(), Type::I64), registers);
    });
  }

  Elements shuffle(Opcode code, Value value, Value distance) {
    const int apart = evaluate_scalar(distance);
    const auto move_part = [&](int from) {
      if (from == kNone) return kNone;
      const int to = out_.new_register();
      out_.emit({code, to, from, apart});
      return to;
    };
    Elements result;
    for (const Element& element : evaluate(value))
      result.push_back({move_part(element.real), move_part(element.imag)});
    return result;
  }

  Elements evaluate(const loops::Call& call) {
    const Value first = call.arguments.at(0);
    switch (call.function) {
      case Function::Broadcast:
        return evaluate(first);
      case Function::Iota:
        return each_lane(
            [&, start = evaluate_scalar(first)](size_t lane) { return plus_lane(first, start, lane); });
      case Function::FirstLanes:
        return each_lane([&, count = evaluate_scalar(first)](size_t lane) {
          return compare(Op::Less, out_.constant(lane), count);
        });
      case Function::Any:
        return fold_lanes(Op::Or, first);
      case Function::Lane:
        return pick_lane(first, call.arguments.at(1));
      case Function::SumOfLanes:
        return fold_lanes(Op::Add, first);
      case Function::MinOfLanes:
        return fold_lanes(Op::Min, first);
      case Function::MaxOfLanes:
        return fold_lanes(Op::Max, first);
      case Function::RandomBits:
        return random_run(Op::RandomBits, Type::U32, call.arguments);
      case Function::Uniform:
        return random_run(Op::Uniform, Type::F32, call.arguments);
      case Function::Normal:
        return random_run(Op::Normal, Type::F32, call.arguments);
      case Function::Divide:
        return evaluate(tensor::apply(Op::Div, call.arguments));
      case Function::Lesser:
        return evaluate(tensor::apply(Op::Min, call.arguments));
      case Function::Greater:
        return evaluate(tensor::apply(Op::Max, call.arguments));
      case Function::ShuffleXor:
        return shuffle(Opcode::ShuffleXor, first, call.arguments.at(1));
      case Function::ShuffleUp:
        return shuffle(Opcode::ShuffleUp, first, call.arguments.at(1));
      default:
        fail("it has a call that only a CPU runs");
    }
  }

  void compile(const loops::Call& call) { define(call.variable, evaluate(call)); }

  void compile(const loops::For& loop) {
    if (loop.step.constant() <= 0) {  // or is not a constant
      // Only a loop that is entered needs a step.
      require(Op::Less, 0, sym::max(loop.step, loop.begin - loop.end + 1), "a loop's step is not positive");
    }
    const Assembler::Place begin = out_.whole(loop.begin);
    const Assembler::Place end = out_.whole(loop.end);
    const Assembler::Place step = out_.whole(loop.step);
    const bool varies = begin.varies || end.varies || step.varies;
    const int index = varies ? out_.new_register() : out_.new_scalar();
    const Assembler::Code body = out_.nested([&] {
      out_.bind(loop.index, index, varies);
      compile(loop.body);
    });
    if (varies) return loop_per_thread(loop, index, body);

    const int one = out_.constant_scalar(1);
    out_.emit({Opcode::ScalarMulAdd, index, begin.at, one, out_.constant_scalar(0)});
    out_.emit({Opcode::Jump, length(body) + 1});
    out_.append(body);
    out_.emit({Opcode::ScalarMulAdd, index, step.at, one, index});
    out_.emit({Opcode::JumpIfLess, -length(body) - 2, index, end.at});
  }

  // A thread that has done its rounds waits for the others.
  void loop_per_thread(const loops::For& loop, int index, const Assembler::Code& body) {
    const int begin = out_.in_register(loop.begin);
    const int end = out_.in_register(loop.end);
    const int step = out_.in_register(loop.step);
    const int outside = out_.new_scalar();
    const int goes_on = out_.new_register();
    out_.emit({Opcode::SaveMask, outside});
    out_.emit({Opcode::Copy, index, begin});
    out_.emit({Opcode::Fast, goes_on, index, end, 0, fast_operation(Op::Less, Type::Bool, Type::I64)});
    out_.emit({Opcode::Narrow, length(body) + 2, goes_on});
    out_.append(body);
    out_.emit({Opcode::Fast, index, index, step, 0, fast_operation(Op::Add, Type::I64, Type::I64)});
    out_.emit({Opcode::Jump, -length(body) - 4});
    out_.emit({Opcode::RestoreMask, 0, outside});
  }

  void compile(const loops::If& branch) {
    const int condition = evaluate_scalar(branch.condition);
    const Assembler::Code yes = out_.nested([&] { compile(branch.yes); });
    const Assembler::Code no = out_.nested([&] { compile(branch.no); });
    const int outside = out_.new_scalar();
    out_.emit({Opcode::SaveMask, outside});
    out_.emit({Opcode::Narrow, length(yes), condition});
    out_.append(yes);
    if (!no.empty()) {
      const int taken = out_.new_scalar();
      out_.emit({Opcode::SaveMask, taken});
      out_.emit({Opcode::Otherwise, length(no), outside, taken});
      out_.append(no);
    }
    out_.emit({Opcode::RestoreMask, 0, outside});
  }

  void compile(const loops::Barrier&) { out_.emit({Opcode::Barrier}); }

  void compile(const loops::Check& check) {
    const Elements ok = evaluate(check.ok);
    const Elements subscript = evaluate(check.subscript);
    const int is_unsigned = check.subscript.type() == Type::U64 ? 1 : 0;
    for (size_t lane = 0; lane < std::max(ok.size(), subscript.size()); ++lane) {
      out_.emit(
          {Opcode::Check, is_unsigned, at_lane(ok, lane).real, at_lane(subscript, lane).real, check.site});
    }
  }

  void compile(const loops::Matrix& matrix) {
    MatrixInstruction instruction = {&matrix};
    for (const Value argument : matrix.arguments) instruction.arguments.push_back(evaluate(argument));
    for (const int result : matrix.results) instruction.results.push_back(elements_of(result));
    for (const auto& address : matrix.reads) instruction.reads.push_back(out_.split(address.offset));
    for (const auto& address : matrix.writes) {
      instruction.writes.push_back(out_.split(address.offset));
      tape_.is_written[address.memory] = true;
    }
    if (matrix.op == loops::Matrix::Op::LoadBox || matrix.op == loops::Matrix::Op::StoreBox) {
      const loops::TensorMap& map = kernel_.matrix_needs.maps[matrix.options[0]];
      instruction.map = {out_.split(map.origin.offset)};
      for (const auto& axis : map.axes)
        instruction.map.insert(instruction.map.end(), {out_.split(axis.extent), out_.split(axis.stride)});
    }
    out_.emit({Opcode::Matrix, 0, static_cast<int>(tape_.matrices.size())});
    tape_.matrices.push_back(std::move(instruction));
    if (matrix.op == loops::Matrix::Op::SyncCluster) out_.emit({Opcode::Barrier});
  }

  void compile(const loops::Prefetch& /*hint*/) {}

  template <class CpuStatement>
  void compile(const CpuStatement&) {
    fail("it has a statement that only a CPU runs");
  }

  Tape& tape_;
  const loops::Kernel& kernel_;
  Assembler out_;
  size_t lanes_ = 1;
  std::vector<Elements> variables_;
  std::unordered_set<int> mutable_;  // registers
};

}  // namespace

Tape compile(const loops::Kernel& kernel) {
  Tape tape = {&kernel};
  const Compiler compiler(tape);
  return tape;
}

}  // namespace tdslc::simulate
