// A vector is an array, whose values are printed for the one lane `lane`. A macro repeats each statement.
#include "compiler/emit/opencl_kernel.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "compiler/base/error.h"
#include "compiler/emit/opencl_dialect.h"
#include "compiler/loops/walk.h"

namespace tdslc::emit {

using namespace loops;
using tensor::Op;
using tensor::Reducer;

namespace {

// How a whole vector moves: as so many words of a type.
struct Words {
  std::string_view type;
  int64_t count = 0;
};

class KernelWriter {
 public:
  KernelWriter(Writer& out, const Program& program, const Kernel& kernel)
      : out_(out),
        program_(program),
        kernel_(kernel),
        interface_(interface_of(kernel)),
        lanes_(*kernel.lanes.constant()),
        memories_(kernel.memories.size()) {
    for (const int memory : interface_.memories) memories_[memory] = fresh(kernel.memories[memory].name);
    scope_.bind(lane_, std::string("(long)lane"));
  }

  KernelParameters write(const std::string& name) {
    write_heading(out_, kernel_);
    const KernelParameters parameters = parameters_of(program_, kernel_);
    out_.open_list("kernel void " + name + "(", declare(parameters), ") {");
    declare_memories();
    declare_position();
    write(kernel_.body);
    out_.close();
    return parameters;
  }

  void operator()(const Let& let) { define(let.variable, scope_(let.value)); }

  void operator()(const Assign& assign) {
    statement(kernel_.variables[assign.variable].is_vector,
              fmt::format("{} = {}", scope_(leaf(assign.variable)), scope_(assign.value)));
  }

  void operator()(const LetIndex& let) {
    const auto expr = let.value.as_index();
    const std::string value = expr ? scope_(*expr, let.is_natural) : scope_(let.value);
    const bool is_natural = let.is_natural || (expr && scope_.is_natural(*expr));
    out_.line("const long {} = {};", scope_.bind(let.index, is_natural), value);
  }

  void operator()(const Load& load) {
    const Access& from = load.from;
    const auto where = [&](Value condition, const std::string& value, std::string_view type) {
      if (condition.is(1)) return value;
      return fmt::format("{} ? {} : ({})0", scope_.operand(condition), value, type);
    };
    const std::optional<Words> words = words_of(from);
    if (!words) {
      const Type type = kernel_.memories[from.memory].type;
      return define(load.variable, where(condition_of(from), element(from), opencl_type(type)));
    }
    const std::string name = declare_words(name_of_variable(load.variable), from, *words);
    for (int64_t k = 0; k < words->count; ++k)
      out_.line("{}.word[{}] = {};", name, k, where(from.condition, word(from, *words, k), words->type));
    scope_.bind(leaf(load.variable), name + ".at[lane]", false);
  }

  void operator()(const Store& store) {
    const Access& to = store.to;
    const std::optional<Words> words = words_of(to);
    if (!words) return touch(to, fmt::format("{} = {}", element(to), scope_(store.value)));
    if (!to.condition.is(1)) out_.open("if ({}) {{", scope_(to.condition));
    const std::string name = declare_words(fresh(kernel_.memories[to.memory].name), to, *words);
    statement(true, fmt::format("{}.at[lane] = {}", name, scope_(store.value)));
    for (int64_t k = 0; k < words->count; ++k) out_.line("{} = {}.word[{}];", word(to, *words, k), name, k);
    if (!to.condition.is(1)) out_.close();
  }

  void operator()(const Accumulate& accumulate) {
    constexpr std::string_view kCombines[] = {"", "add", "mul", "max", "min"};
    const Access& to = accumulate.to;
    const Type type = kernel_.memories[to.memory].type;
    const std::string_view part = opencl_type(part_of(type));
    const std::string function = fmt::format(
        "tdsl_{}_to_{}_{}", kCombines[static_cast<size_t>(accumulate.combine)], space_of(to), part);
    const std::string value = scope_(accumulate.value);
    if (!is_complex(type)) return touch(to, fmt::format("{}(&{}, {})", function, element(to), value));
    const std::string parts = fmt::format("({} {}*)&{}", space_of(to), part, element(to));
    touch(to, fmt::format("{}({}, ({}).x)", function, parts, value));
    touch(to, fmt::format("{}({} + 1, ({}).y)", function, parts, value));
  }

  void operator()(const Call& call) {
    using enum Call::Function;
    const Value first = call.arguments[0];
    switch (call.function) {
      case Broadcast:
        return broadcast(call.variable, first);
      case Iota:
        return define(call.variable, scope_(plus_lane(first)));
      case FirstLanes:
        return define(call.variable, "lane < " + scope_.operand(first));
      case Lane:
        return pick_lane(call.variable, first, call.arguments[1]);
      case Any:
        return fold_lanes(call.variable, Reducer::Kind::Any, Op::Or, first);
      case SumOfLanes:
        return fold_lanes(call.variable, Reducer::Kind::Sum, Op::Add, first);
      case MinOfLanes:
        return fold_lanes(call.variable, Reducer::Kind::Min, Op::Min, first);
      case MaxOfLanes:
        return fold_lanes(call.variable, Reducer::Kind::Max, Op::Max, first);
      case RandomBits:
        return draw(call, Op::RandomBits);
      case Uniform:
        return draw(call, Op::Uniform);
      case Normal:
        return draw(call, Op::Normal);
      case Divide:
        return define(call.variable, scope_(apply(Op::Div, call.arguments)));
      default:
        throw InternalError("a kernel for OpenCL calls a function that only another target has");
    }
  }

  void operator()(const For& loop) {
    const std::string begin = scope_(loop.begin);
    const std::string index = scope_.bind(loop.index, scope_.is_natural(loop.begin));
    // PoCL 7.1 computes wrong numbers from some unrolled loops that hold barriers.
    bool has_barrier = false;
    for_each_statement(loop.body, [&](const loops::Statement& inner, const loops::Parts&) {
      has_barrier = has_barrier || std::holds_alternative<Barrier>(inner);
    });
    if (loop.unrolls && !has_barrier) out_.line("#pragma unroll");
    out_.open("for (long {0} = {1}; {0} < {2}; {3}) {{", index, begin, scope_(loop.end),
              loop.step == 1 ? "++" + index : index + " += " + scope_(loop.step));
    write(loop.body);
    out_.close();
  }

  void operator()(const If& branch) {
    out_.open("if ({}) {{", scope_(branch.condition));
    write(branch.yes);
    if (!branch.no.empty()) out_.reopen("} else {");
    write(branch.no);
    out_.close();
  }

  void operator()(const Barrier& /*barrier*/) {
    out_.line("barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
  }

  void operator()(const Check& check) {
    statement(is_vector(check.ok) || is_vector(check.subscript),
              fmt::format("tdsl_check({}, {}, {}, {}, {}, {})", fault_, sites_.at(check.site),
                          scope_(check.ok), scope_(check.subscript), is_unsigned(check.subscript.type()),
                          scope_(program_.plan.function.sites[check.site].extent)));
  }

  template <class Other>
  void operator()(const Other& /*statement*/) {
    throw InternalError("a kernel for OpenCL has a statement that only another target has");
  }

 private:
  std::string fresh(std::string_view name) { return scope_.names().fresh(name); }
  Value leaf(int variable) const { return tensor::variable(kernel_.variables[variable].type, variable); }
  Value plus_lane(Value value) const { return apply(Op::Add, {value, tensor::index(lane_)}); }

  bool is_vector(Value value) const {
    if (value.op() == Op::Variable) return kernel_.variables[value.id()].is_vector;
    return std::ranges::any_of(value.operands(), [&](Value operand) { return is_vector(operand); });
  }

  void write(const Block& block) {
    for (const Statement& statement : block) std::visit(*this, statement);
  }

  void statement(bool for_each_lane, const std::string& text) {
    out_.lines(for_each_lane ? fmt::format("TDSL_EACH_OF_{}({})", lanes_, text) : text + ";");
  }

  std::vector<std::string> declare(const KernelParameters& parameters) {
    std::vector<std::string> declared;
    for (const int memory : interface_.memories) {
      const Memory& source = kernel_.memories[memory];
      if (source.space != Memory::Space::Global) continue;
      offsets_[memory] = fresh(source.name + "_offset");
      declared.push_back(fmt::format("global {}{}* restrict {}", qualifier_of(memory),
                                     opencl_type(source.type), memories_[memory]));
      declared.push_back("long " + offsets_[memory]);
    }
    for (const sym::Expr number : parameters.numbers) declared.push_back("long " + scope_.bind(number));
    for (const loops::Uniform& uniform : kernel_.uniforms) {
      const std::string name = name_of_variable(uniform.variable);
      scope_.bind(leaf(uniform.variable), name, false);
      declared.push_back(fmt::format("{} {}", opencl_type(uniform.value.type()), name));
    }
    if (!parameters.sites.empty()) declared.push_back("global tdsl_fault* " + (fault_ = fresh("fault")));
    for (const int site : parameters.sites) declared.push_back("ulong " + (sites_[site] = fresh("site")));
    return declared;
  }

  void declare_memories() {
    for (const int memory : interface_.memories) {
      const Memory& source = kernel_.memories[memory];
      if (source.space == Memory::Space::Global) {
        out_.line("{} += {};", memories_[memory], offsets_.at(memory));
        continue;
      }
      const bool is_shared = source.space == Memory::Space::Shared;
      out_.line("{}{} {}[{}]{};", is_shared ? "local " : "", opencl_type(source.type), memories_[memory],
                scope_(source.count), is_shared ? " __attribute__((aligned(16)))" : "");
    }
  }

  void declare_position() {
    out_.line("const long {} = get_group_id(0);", scope_.bind(kernel_.block, true));
    out_.line("const long {} = get_local_id(0);", scope_.bind(kernel_.thread, true));
  }

  // Variables

  std::string name_of_variable(int variable) {
    const std::string& hint = kernel_.variables[variable].name;
    return fresh(hint.empty() ? "t" : hint);
  }

  void define(int variable, const std::string& value, bool will_change = false) {
    const Variable& declared = kernel_.variables[variable];
    const std::string name = name_of_variable(variable);
    const std::string_view type = declared.type == Type::Bool ? "bool" : opencl_type(declared.type);
    if (declared.is_vector) {
      out_.line("{0} {1}[{2}]; TDSL_EACH_OF_{2}({1}[lane] = {3})", type, name, lanes_, value);
    } else {
      out_.line("{}{} {} = {};", declared.is_mutable || will_change ? "" : "const ", type, name, value);
    }
    scope_.bind(leaf(variable), declared.is_vector ? name + "[lane]" : name, false);
  }

  // A scalar that cannot change serves for every lane.
  void broadcast(int variable, Value scalar) {
    const bool is_name = scalar.op() == Op::Variable && !kernel_.variables[scalar.id()].is_mutable;
    if (!is_name && !scalar.is_constant()) return define(variable, scope_(scalar));
    const std::string text = scope_(scalar);
    scope_.bind(leaf(variable), text[0] == '-' ? "(" + text + ")" : text, false);
  }

  void pick_lane(int variable, Value vector, Value which) {
    define(variable, "0", true);
    statement(true, fmt::format("if (lane == {}) {} = {}", scope_.operand(which), scope_(leaf(variable)),
                                scope_(vector)));
  }

  void fold_lanes(int variable, Reducer::Kind kind, Op op, Value vector) {
    const Value total = leaf(variable);
    define(variable, scope_(builtin_reducer(kind, total.type()).start[0]), true);
    statement(true, fmt::format("{} = {}", scope_(total), scope_(apply(op, {total, vector}))));
  }

  void draw(const Call& call, Op op) {
    std::vector<Value> arguments = call.arguments;
    arguments.back() = plus_lane(arguments.back());
    define(call.variable, scope_(apply(op, arguments)));
  }

  // Memory

  std::string_view qualifier_of(int memory) const {
    return interface_.written.contains(memory) ? "" : "const ";
  }

  std::string_view space_of(const Access& access) const {
    return kernel_.memories[access.memory].space == Memory::Space::Global ? "global" : "local";
  }

  static Value condition_of(const Access& access) {
    return access.lane_mask ? both(access.condition, access.lane_mask) : access.condition;
  }

  std::string element(const Access& access) const {
    std::string offset = scope_(access.offset);
    if (access.lane_offsets) {
      offset += " + " + scope_.operand(access.lane_offsets);
    } else if (access.is_vector) {
      offset = scope_(access.offset + access.lane_stride * lane_);
    }
    return fmt::format("{}[{}]", memories_[access.memory], offset);
  }

  void touch(const Access& access, const std::string& text) {
    const Value condition = condition_of(access);
    statement(access.is_vector, condition.is(1) ? text : fmt::format("if ({}) {}", scope_(condition), text));
  }

  // None, if the access goes lane by lane.
  std::optional<Words> words_of(const Access& access) const {
    const Memory& memory = kernel_.memories[access.memory];
    const int64_t bytes = lanes_ * bytes_of(memory.type);
    if (!access.is_vector || !access.is_whole || lanes_ == 1 || memory.space == Memory::Space::Private)
      return std::nullopt;
    if (bytes >= 16) return Words{"uint4", bytes / 16};
    return Words{bytes == 8 ? "uint2" : bytes == 4 ? "uint" : "ushort", 1};
  }

  std::string declare_words(const std::string& name, const Access& access, const Words& words) {
    out_.line("TDSL_WORDS({}, {}, {}) {};", opencl_type(kernel_.memories[access.memory].type), lanes_,
              words.type, name);
    return name;
  }

  std::string word(const Access& access, const Words& words, int64_t which) const {
    return fmt::format("(({} {}{}*)&{}[{}])[{}]", space_of(access), qualifier_of(access.memory), words.type,
                       memories_[access.memory], scope_(access.offset), which);
  }

  Writer& out_;
  const Program& program_;
  const Kernel& kernel_;
  Interface interface_;
  int64_t lanes_;
  sym::Expr lane_ = sym::Expr::new_index("lane");
  Scope scope_ = opencl_scope();
  std::vector<std::string> memories_;
  std::map<int, std::string> offsets_, sites_;
  std::string fault_;
};

}  // namespace

KernelParameters write_opencl_kernel(Writer& out, const Program& program, const Kernel& kernel,
                                     const std::string& name) {
  return KernelWriter(out, program, kernel).write(name);
}

}  // namespace tdslc::emit
