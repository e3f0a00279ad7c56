#include "compiler/interpret/nest.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "compiler/base/diagnostic.h"
#include "compiler/symbolic/integers.h"
#include "compiler/tensor/foreign.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::interpret {

using tensor::Op;
using tensor::Value;

namespace {

constexpr size_t kMostOperands = 5;

Op op_of(sym::Atom::Kind kind) {
  if (kind == sym::Atom::Kind::FloorDiv) return Op::FloorDiv;
  if (kind == sym::Atom::Kind::Mod) return Op::Mod;
  return kind == sym::Atom::Kind::Min ? Op::Min : Op::Max;
}

[[noreturn]] void fail_unchecked(const tensor::Tensor& tensor, int64_t subscript) {
  throw InternalError(fmt::format("an unchecked read of {} has the subscript {}", tensor.name, subscript));
}

std::vector<Value> inputs_of(const Context& context, Value reduce) {
  std::vector<Value> inputs;
  for (const sym::Expr index : reduce.free_indices()) {
    if (!context.fixed.contains(index)) inputs.push_back(tensor::index(index));
  }
  for (const Value node : postorder(reduce, &Value::has_variables)) {
    if (node.op() == Op::Variable) inputs.push_back(node);
  }
  return inputs;
}

std::vector<Value> arguments_of(const tensor::Reducer& reducer) {
  std::vector<Value> variables;
  for (size_t i = 0; i < 2 * reducer.start.size(); ++i) {
    variables.push_back(
        tensor::variable(reducer.start[i % reducer.start.size()].type(), static_cast<int>(i)));
  }
  return variables;
}

}  // namespace

class Nest::Compiler {
 public:
  explicit Compiler(Nest& nest) : nest_(nest) {}

  int bind(Value input, size_t level) { return bound_[input] = new_register(level); }

  // Gives the roots' registers.
  std::vector<int> compile(std::span<const Value> roots, Tape& tape) {
    tape_ = &tape;
    done_ = bound_;
    compile_all(roots);
    return registers_of(roots);
  }

  size_t level_of(const Step& step) const { return levels_[step.result]; }

 private:
  void compile_all(std::span<const Value> roots) {
    const auto enter = [&](Value node) { return node.op() != Op::Reduce && !done_.contains(node); };
    for (const Value node : postorder(roots, enter)) {
      if (done_.contains(node)) continue;
      // A reduction's other operands are inside its scope.
      if (node.op() == Op::Reduce) compile_all(node.operands().last(1));
      const int result = compile_node(node);
      done_[node] = result;
    }
  }

  int compile_node(Value node) {
    switch (node.op()) {
      case Op::Constant:
        return constant(scalar_of(node));
      case Op::Index:
        return compile_sum(node.index());
      case Op::Variable:
        throw InternalError("a variable is used outside a reducer");
      case Op::State:
        return done_.at(node[0]) + node.id();
      case Op::Read:
        return emit({.kind = Kind::Read, .operands = registers_of(node.operands()), .id = node.id()});
      case Op::Foreign:
        return emit({.kind = Kind::Foreign, .operands = registers_of(node.operands()), .id = node.id()});
      case Op::Checked:
        return emit({.kind = Kind::Check,
                     .operand_type = node[2].type(),
                     .operands = registers_of(node.operands()),
                     .id = node.id()});
      case Op::Reduce:
        return compile_reduction(node);
      default:
        if (node.op() == Op::Cast && is_float(node[0].type()) && node.type() == widened(node[0].type())) {
          return done_.at(node[0]);  // a float is held exactly, whatever its type
        }
        return operation(node.op(), node.type(), node[0].type(), registers_of(node.operands()));
    }
  }

  int compile_reduction(Value node) {
    Context& context = nest_.context_;
    if (!context.reductions.contains(node))
      context.reductions.emplace(node, std::make_shared<Reducing>(context, node));
    Step step{.kind = Kind::Reduce, .reduction = context.reductions.at(node).get()};
    for (const Value input : step.reduction->inputs()) step.operands.push_back(bound_.at(input));
    step.operands.push_back(done_.at(node.guard()));
    const int first = emit(std::move(step));
    for (size_t i = 1; i < node.reduction().terms.size(); ++i) new_register(levels_[first]);
    return first;
  }

  int compile_sum(sym::Expr expr) {
    int sum = expr.constant_term() != 0 || expr.constant() ? constant({expr.constant_term()}) : -1;
    for (const sym::Term& term : expr.terms()) {
      int product = term.coefficient != 1 ? constant({term.coefficient}) : -1;
      for (const sym::Expr factor : term.factors) product = combine(Op::Mul, product, compile_atom(factor));
      sum = combine(Op::Add, sum, product);
    }
    return sum;
  }

  int compile_atom(sym::Expr expr) {
    const Value node = tensor::index(expr);
    if (const auto known = done_.find(node); known != done_.end()) return known->second;
    const sym::Atom& atom = *expr.atom();
    const int result = expr.is_variable()
                           ? constant({value_of(expr, nest_.context_.fixed)})
                           : combine(op_of(atom.kind), compile_sum(atom.left), compile_sum(atom.right));
    return done_[node] = result;
  }

  // A left operand of -1 stands for none.
  int combine(Op op, int left, int right) {
    return left < 0 ? right : operation(op, Type::I64, Type::I64, {left, right});
  }

  int operation(Op op, Type type, Type operand_type, std::vector<int> operands) {
    Kind kind = Kind::General;
    if (op == Op::Add && type == Type::F32) kind = Kind::AddF32;
    if (op == Op::Mul && type == Type::F32) kind = Kind::MulF32;
    if (op == Op::Add && type == Type::I64) kind = Kind::AddI64;
    if (op == Op::Mul && type == Type::I64) kind = Kind::MulI64;
    return emit({.kind = kind,
                 .op = op,
                 .type = type,
                 .operand_type = operand_type,
                 .operands = std::move(operands)});
  }

  int emit(Step step) {
    size_t level = 0;
    for (const int operand : step.operands) level = std::max(level, levels_[operand]);
    step.result = new_register(level);
    return tape_->emplace_back(std::move(step)).result;
  }

  int constant(const Scalar& value) {
    const int result = new_register(0);
    nest_.registers_[result] = value;
    return result;
  }

  int new_register(size_t level) {
    levels_.push_back(level);
    nest_.registers_.emplace_back();
    return static_cast<int>(levels_.size() - 1);
  }

  std::vector<int> registers_of(std::span<const Value> values) const {
    std::vector<int> registers;
    for (const Value value : values) registers.push_back(done_.at(value));
    return registers;
  }

  Nest& nest_;
  Tape* tape_ = nullptr;
  std::vector<size_t> levels_;  // by register
  std::unordered_map<Value, int> bound_, done_;
};

Nest::Nest(Context& context, std::span<const Value> inputs, std::span<const tensor::Range> ranges,
           std::span<const Value> results)
    : context_(context) {
  Compiler compiler(*this);
  for (const Value input : inputs) compiler.bind(input, 0);
  for (const tensor::Range& range : ranges) {
    Loop& loop = loops_.emplace_back();
    const std::vector<int> ends = compiler.compile(std::array{range.begin, range.end}, loop.bounds);
    loop.begin = ends[0];
    loop.end = ends[1];
    loop.index = compiler.bind(tensor::index(range.index), loops_.size());
  }
  results_ = compiler.compile(results, body_);
  if (context.has_doubts) doubts_.resize(registers_.size());

  const auto level = [&](const Step& step) { return compiler.level_of(step); };
  std::ranges::stable_sort(body_, {}, level);
  for (size_t first = 0; first <= loops_.size(); ++first) {
    level_start_.push_back(std::ranges::lower_bound(body_, first, {}, level) - body_.begin());
  }
}

void Nest::run(const Tape& tape, size_t from) {
  Scalar* const registers = registers_.data();
  for (const Step& step : std::span(tape).subspan(from)) {
    const int* const operands = step.operands.data();
    Scalar& result = registers[step.result];
    switch (step.kind) {
      case Kind::General:
        result = general(step);
        break;
      case Kind::Foreign: {
        std::vector<Scalar> values;
        for (const int operand : step.operands) values.push_back(registers[operand]);
        result = tensor::evaluate_foreign(step.id, values);
        break;
      }
      case Kind::Read:
        read(step, result);
        break;
      case Kind::Check:
        if (registers[operands[1]].integer == 0) fail(step);
        result = registers[operands[0]];
        break;
      case Kind::Reduce:
        reduce(step);
        break;
      case Kind::AddF32:
        result.real = static_cast<float>(registers[operands[0]].real + registers[operands[1]].real);
        break;
      case Kind::MulF32:
        result.real = static_cast<float>(registers[operands[0]].real * registers[operands[1]].real);
        break;
      case Kind::AddI64:
        result.integer = sym::wrapping_add(registers[operands[0]].integer, registers[operands[1]].integer);
        break;
      case Kind::MulI64:
        result.integer = sym::wrapping_mul(registers[operands[0]].integer, registers[operands[1]].integer);
        break;
    }
    if (!doubts_.empty()) find_doubt(step);
  }
}

void Nest::find_doubt(const Step& step) {
  Doubt& doubt = doubts_[step.result];
  const bool is_certain =
      std::ranges::all_of(step.operands, [&](int each) { return doubts_[each].is_certain(); });
  const bool is_wanted = registers_[step.operands.back()].integer != 0;
  if (step.kind == Kind::Check) {
    doubt = doubts_[step.operands[0]];
  } else if (step.kind == Kind::Foreign) {
    doubt = kUnknown;
  } else if (step.kind == Kind::Read) {
    doubt = !is_certain ? kUnknown
            : is_wanted ? doubt_at(*context_.arrays[step.id], position_of(step))
                        : Doubt{};
  } else if (step.kind == Kind::Reduce) {
    const std::vector<Doubt>& states = step.reduction->doubts();
    for (size_t i = 0; i < states.size(); ++i) {
      doubts_[step.result + i] = !doubts_[step.operands.back()].is_certain() ? kUnknown
                                 : is_wanted                                 ? states[i]
                                                                             : Doubt{};
    }
  } else if (is_certain && step.type == Type::I64 && step.operand_type == Type::I64) {
    doubt = {};
  } else {
    doubt = general_doubt(step);
  }
}

Doubt Nest::general_doubt(const Step& step) const {
  std::array<Doubted, kMostOperands> operands;
  for (size_t i = 0; i < step.operands.size(); ++i)
    operands[i] = {registers_[step.operands[i]], doubts_[step.operands[i]]};
  return doubt_of(step.op, step.type, step.operand_type, std::span(operands).first(step.operands.size()),
                  registers_[step.result]);
}

Scalar Nest::general(const Step& step) const {
  std::array<Scalar, kMostOperands> operands;
  for (size_t i = 0; i < step.operands.size(); ++i) operands[i] = registers_[step.operands[i]];
  return interpret::evaluate(step.op, step.type, step.operand_type,
                             std::span(operands).first(step.operands.size()));
}

inline int64_t Nest::position_of(const Step& read) const {
  int64_t position = 0;
  const int* operand = read.operands.data();
  for (const int64_t extent : context_.arrays[read.id]->shape) {
    const int64_t subscript = registers_[*operand++].integer;
    if (subscript < 0 || subscript >= extent) [[unlikely]] {
      fail_unchecked(context_.function.tensors[read.id], subscript);
    }
    position = position * extent + subscript;
  }
  return position;
}

void Nest::read(const Step& step, Scalar& result) const {
  if (registers_[step.operands.back()].integer == 0) {
    result = {};
    return;
  }
  const Array& array = *context_.arrays[step.id];
  const int64_t position = position_of(step);
  // The two commonest types, without a call. A NaN takes the long way, which keeps its bits.
  float value = NAN;
  if (array.type == Type::F32) value = load<float>(array, position);
  if (array.type == Type::BF16) value = std::bit_cast<float>(uint32_t{load<uint16_t>(array, position)} << 16);
  if (std::isnan(value)) {
    result = get(array, position);
  } else {
    result.real = value;
  }
}

void Nest::reduce(const Step& step) {
  Reducing& reduction = *step.reduction;
  const bool is_wanted = registers_[step.operands.back()].integer != 0;
  for (size_t i = 0; is_wanted && i + 1 < step.operands.size(); ++i)
    reduction.set_input(i, registers_[step.operands[i]],
                        doubts_.empty() ? Doubt{} : doubts_[step.operands[i]]);
  std::ranges::copy(is_wanted ? reduction.states() : reduction.start(), registers_.begin() + step.result);
}

void Nest::fail(const Step& check) const {
  const tensor::CheckSite& site = context_.function.sites.at(check.id);
  const int64_t subscript = registers_[check.operands[2]].integer;
  const std::string message =
      fmt::format("subscript {} is out of range for axis {} of `{}`, whose extent is {}, in `{}`",
                  check.operand_type == Type::U64 ? std::to_string(static_cast<uint64_t>(subscript))
                                                  : std::to_string(subscript),
                  site.axis, site.tensor, value_of(site.extent, context_.fixed), site.origin.text);
  throw UserError(render_error(site.origin.location, message));
}

Reducing::Reducing(Context& context, Value node)
    : reducer_(node.reduction().reducer),
      inputs_(inputs_of(context, node)),
      terms_(context, inputs_, node.reduction().ranges, node.reduction().terms),
      merge_(context, arguments_of(reducer_), {}, reducer_.merge) {
  for (const Value start : reducer_.start) start_.push_back(scalar_of(start));
  if (context.has_doubts) doubts_.resize(start_.size());
}

void Reducing::set_input(size_t number, const Scalar& value, const Doubt& doubt) {
  using Bits = std::array<uint64_t, 3>;
  Scalar& input = terms_.input(number);
  is_current_ = is_current_ && std::bit_cast<Bits>(input) == std::bit_cast<Bits>(value);
  input = value;
  if (doubts_.empty()) return;
  is_current_ = is_current_ && terms_.input_doubt(number).radius == doubt.radius;
  terms_.input_doubt(number) = doubt;
}

const std::vector<Scalar>& Reducing::states() {
  if (is_current_) return states_;
  states_ = start_;
  std::ranges::fill(doubts_, Doubt{});
  if (reducer_.kind == tensor::Reducer::Kind::Sum && is_float(part_of(reducer_.start[0].type()))) {
    add_up();
  } else {
    merge_all();
  }
  if (!terms_.had_certain_ranges()) std::ranges::fill(doubts_, kUnknown);
  is_current_ = true;
  return states_;
}

void Reducing::add_up() {
  const Type type = reducer_.start[0].type();
  const bool has_imag = is_complex(type);
  long double real = 0;
  long double imag = 0;
  DoubtOfSum doubt;
  terms_.for_each_point([&] {
    real += terms_.result(0).real;
    if (has_imag) imag += terms_.result(0).imag;
    if (!doubts_.empty()) doubt.add({terms_.result(0), terms_.doubt(0)});
  });
  states_[0] = tensor::convert(type, Type::C128, {0, static_cast<double>(real), static_cast<double>(imag)});
  if (!doubts_.empty()) doubts_[0] = doubt.total(type, states_[0]);
}

void Reducing::merge_all() {
  const size_t count = states_.size();
  const bool doubts_product = !doubts_.empty() && reducer_.kind == tensor::Reducer::Kind::Prod;
  DoubtOfProduct product;
  terms_.for_each_point([&] {
    if (doubts_product) product.add({terms_.result(0), terms_.doubt(0)});
    for (size_t i = 0; i < count; ++i) {
      merge_.input(i) = states_[i];
      merge_.input(count + i) = terms_.result(i);
    }
    for (size_t i = 0; i < doubts_.size(); ++i) {
      merge_.input_doubt(i) = doubts_[i];
      merge_.input_doubt(count + i) = terms_.doubt(i);
    }
    merge_.evaluate();
    for (size_t i = 0; i < count; ++i) states_[i] = merge_.result(i);
    for (size_t i = 0; i < doubts_.size(); ++i) doubts_[i] = merge_.doubt(i);
  });
  if (doubts_product) doubts_[0] = product.total(reducer_.start[0].type(), doubts_[0]);
}

Doubted evaluate_once(Context& context, Value value) {
  Nest nest(context, {}, {}, std::span(&value, 1));
  nest.evaluate();
  return {nest.result(0), context.has_doubts ? nest.doubt(0) : Doubt{}};
}

}  // namespace tdslc::interpret
