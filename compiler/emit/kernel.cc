#include "compiler/emit/kernel.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "compiler/emit/matrix.h"
#include "compiler/emit/overlap.h"
#include "compiler/loops/walk.h"

namespace tdslc::emit {

using namespace loops;

namespace {

constexpr int64_t kStaticSharedBytes = 48 << 10;
constexpr size_t kLongestStatement = 400;  // characters of source in a kernel's heading
constexpr size_t kMostStatements = 24;

// By memory.
std::map<int, int> count_accesses(const Block& block) {
  std::map<int, int> counts;
  for_each_statement(block, [&](const Statement&, const Parts& parts) {
    for (const int memory : parts.reads) ++counts[memory];
    for (const int memory : parts.writes) ++counts[memory];
  });
  return counts;
}

// The private arrays that a loop's function declares for itself, so that they can live in its registers.
std::set<int> memories_only_in(const Kernel& kernel, const For& loop) {
  const std::map<int, int> all = count_accesses(kernel.body);
  std::set<int> memories;
  for (const auto& [memory, count] : count_accesses(loop.body)) {
    if (kernel.memories[memory].space == Memory::Space::Private && count == all.at(memory))
      memories.insert(memory);
  }
  return memories;
}

class KernelWriter {
 public:
  KernelWriter(Writer& out, const Program& program, const Kernel& kernel)
      : out_(out),
        program_(program),
        kernel_(kernel),
        interface_(interface_of(kernel)),
        is_gpu_(program.target != Target::Cpu) {
    bind_machine(scope_, program);
    lanes_ = scope_(kernel.lanes);
    memories_.resize(kernel.memories.size());
    for (const int memory : interface_.memories)
      memories_[memory] = scope_.names().fresh(kernel.memories[memory].name);
  }

  KernelParameters write(const std::string& name) {
    write_heading(out_, kernel_);
    parameters_ = parameters_of(program_, kernel_);
    const std::string bounds = kernel_.resident_blocks == 0
                                   ? fmt::to_string(kernel_.max_threads)
                                   : fmt::format("{}, {}", kernel_.max_threads, kernel_.resident_blocks);
    out_.open_list(
        is_gpu_ ? fmt::format("__global__ void __launch_bounds__({}) {}{}(", bounds,
                              matrix_attributes(kernel_), name)
                : fmt::format("TDSL_{}KERNEL void {}(", kernel_.interleaves ? "INTERLEAVED_" : "", name),
        declare_parameters(), ") {");
    declare_memories();
    declare_position();
    // Prefetching while it waits only takes memory's time from the kernel that runs.
    if (overlaps_launches(program_)) {
      out_.line("tdsl::release_next_kernel();");
      out_.line("tdsl::await_previous_kernel();");
    }
    write(kernel_.body);
    if (streams_ && !is_gpu_) out_.line("tdsl::stream_fence();");
    out_.close();
    return parameters_;
  }

  void operator()(const Let& let) { define(let.variable, scope_(let.value)); }

  void operator()(const Assign& assign) {
    out_.line("{} = {};", scope_(leaf(assign.variable)), scope_(assign.value));
  }

  void operator()(const LetIndex& let) {
    const auto expr = let.value.as_index();
    const std::string value = expr ? scope_(*expr, let.is_natural) : scope_(let.value);
    out_.line("const int64_t {} = {};",
              scope_.bind(let.index, let.is_natural || (expr && scope_.is_natural(*expr))), value);
  }

  void operator()(const Load& load) {
    const Access& from = load.from;
    const Type type = kernel_.memories[from.memory].type;
    std::string value =
        !from.is_vector ? (from.is_whole ? fmt::format("tdsl::load<1>({})[0]", address(from)) : element(from))
        : from.lane_offsets
            ? fmt::format("tdsl::gather({}, {}, {})", address(from), scope_(from.lane_offsets), mask(from))
        : from.within != 0
            ? fmt::format("tdsl::load_within<{}>({}, {}, {})", lanes_, address({.memory = from.memory}),
                          scope_(from.offset), scope_(from.within))
            : fmt::format("tdsl::load{}<{}>({}{})", load.is_last_use ? "_once" : "", lanes_, address(from),
                          stride_and_mask(from));
    if (!from.condition.is(1)) {
      const std::string zero = scope_(tensor::number(type, 0));
      value =
          fmt::format("{} ? {} : {}", condition(from), value, from.is_vector ? broadcast(type, zero) : zero);
    }
    define(load.variable, value);
  }

  void operator()(const Store& store) {
    const Access& to = store.to;
    const std::string value = scope_(store.value);
    streams_ |= !store.streams.is(0);
    if (to.is_whole && !to.is_vector)
      return write_if(to, fmt::format("tdsl::store({}, tdsl::Vec<tdsl::c128, 1>({}));", address(to), value));
    write_if(
        to, !to.is_vector         ? fmt::format("{} = {};", element(to), value)
            : to.lane_offsets     ? fmt::format("tdsl::scatter({}, {}, {}, {});", address(to),
                                                scope_(to.lane_offsets), value, mask(to))
            : store.streams.is(1) ? fmt::format("tdsl::stream({}, {});", address(to), value)
            : !store.streams.is(0)
                ? fmt::format("tdsl::store_or_stream({}, {}, {});", scope_(store.streams), address(to), value)
                : fmt::format("tdsl::store({}, {}{});", address(to), value, stride_and_mask(to)));
  }

  void operator()(const Accumulate& accumulate) {
    constexpr std::string_view kCombines[] = {"", "kAdd", "kMul", "kMax", "kMin"};
    const Access& to = accumulate.to;
    std::string arguments = scope_(accumulate.value);
    if (to.is_vector && (!to.is_whole || kernel_.memories[to.memory].space != Memory::Space::Global)) {
      const std::string offsets = to.lane_offsets ? scope_(to.lane_offsets)
                                                  : fmt::format("tdsl::mul(tdsl::iota<{}>(0), {})", lanes_,
                                                                broadcast(Type::I64, scope_(to.lane_stride)));
      arguments = fmt::format("{}, {}, {}", offsets, arguments, mask(to));
    }
    write_if(to, fmt::format("tdsl::accumulate<tdsl::Combine::{}>({}, {});",
                             kCombines[static_cast<size_t>(accumulate.combine)], address(to), arguments));
  }

  void operator()(const Call& call) {
    // In the order of Call::Function. Those that make a vector from scalars are told its length.
    constexpr std::string_view kFunctions[] = {"",
                                               "iota<>",
                                               "first_lanes<>",
                                               "any",
                                               "lane",
                                               "reduce_add",
                                               "reduce_min",
                                               "reduce_max",
                                               "random_bits_run<>",
                                               "uniform_run<>",
                                               "normal_run<>",
                                               "divide",
                                               "shuffle_xor",
                                               "shuffle_up",
                                               "lesser",
                                               "greater",
                                               "in_register",
                                               "add_aside"};
    std::vector<std::string> arguments;
    for (const Value argument : call.arguments) arguments.push_back(scope_(argument));
    if (call.function == Call::Function::Broadcast) {
      const Value scalar = call.arguments[0];
      const std::string vector = broadcast(scalar.type(), arguments[0]);
      const bool is_name = scalar.op() == tensor::Op::Variable && !kernel_.variables[scalar.id()].is_mutable;
      return is_name || scalar.is_constant() ? scope_.bind(leaf(call.variable), vector, true)
                                             : define(call.variable, vector);
    }
    if (call.function == Call::Function::Lane)
      arguments[1] = fmt::format("static_cast<int>({})", arguments[1]);
    std::string function(kFunctions[static_cast<size_t>(call.function)]);
    if (function.ends_with('>')) function.insert(function.size() - 1, lanes_);
    define(call.variable, fmt::format("tdsl::{}({})", function, fmt::join(arguments, ", ")));
  }

  void operator()(const For& loop) {
    const std::string begin = scope_(loop.begin);
    const std::string index = scope_.bind(loop.index, scope_.is_natural(loop.begin));
    if (loop.is_apart) open_function(loop);
    if (loop.unrolls) out_.lines(is_gpu_ ? "#pragma unroll" : "#pragma GCC unroll 64");
    if (loop.copies > 1) out_.line("#pragma GCC unroll {}", loop.copies);
    // GCC does not unroll a loop whose test calls a function.
    const std::string end = loop.unrolls && !is_gpu_ ? constant(loop.end) : scope_(loop.end);
    out_.open("for (int64_t {0} = {1}; {0} < {2}; {3}) {{", index, begin, end,
              loop.step == 1 ? "++" + index : index + " += " + scope_(loop.step));
    write(loop.body);
    out_.close();
    if (loop.is_apart) out_.close("});");
  }

  void operator()(const If& branch) {
    out_.open("if ({}) {{", scope_(branch.condition));
    write(branch.yes);
    if (!branch.no.empty()) out_.reopen("} else {");
    write(branch.no);
    out_.close();
  }

  void operator()(const Barrier& /*barrier*/) { out_.line("__syncthreads();"); }

  void operator()(const Check& check) {
    out_.line("tdsl::check({}, {}, {}, {}, {});", fault_, sites_.at(check.site), scope_(check.ok),
              scope_(check.subscript), scope_(program_.plan.function.sites[check.site].extent));
  }

  void operator()(const LetDistanceToLine& let) {
    out_.line("const int64_t {} = tdsl::distance_to_line({});", scope_.bind(let.index, true),
              address(let.at));
  }

  void operator()(const CopyTransposed& copy) {
    out_.list("tdsl::copy_transposed(",
              {address(copy.to), scope_(copy.to_stride), address(copy.from), scope_(copy.from_stride),
               scope_(copy.rows), scope_(copy.columns)},
              ");");
  }

  void operator()(const Prefetch& prefetch) {
    write_if(prefetch.at, fmt::format("tdsl::prefetch{}({}, {});", prefetch.interleaves ? "_interleaved" : "",
                                      memories_[prefetch.at.memory], scope_(prefetch.at.offset)));
  }

  void operator()(const Matrix& matrix) { write_matrix(context(), matrix); }

 private:
  KernelContext context() { return {program_, kernel_, scope_, memories_, out_}; }
  Value leaf(int variable) const { return tensor::variable(kernel_.variables[variable].type, variable); }

  void write(const Block& block) {
    for (size_t k = 0; k < block.size();) {
      if (!is_gpu_ && write_four_stores(std::span(block).subspan(k))) {
        k += 4;
      } else {
        std::visit(*this, block[k++]);
      }
    }
  }

  // Whole vectors in a row are stored by one call, which packs narrow ones together.
  bool write_four_stores(std::span<const Statement> rest) {
    const auto* first = std::get_if<Store>(&rest.front());
    if (first == nullptr || rest.size() < 4 || bytes_of(first->value.type()) >= 4) return false;
    std::vector<std::string> arguments = {scope_(first->streams), address(first->to)};
    for (int64_t k = 0; k < 4; ++k) {
      const auto* store = std::get_if<Store>(&rest[k]);
      if (store == nullptr || !store->to.is_whole || store->to.memory != first->to.memory ||
          store->to.offset != first->to.offset + k * kernel_.lanes ||
          store->to.condition != first->to.condition || store->streams != first->streams) {
        return false;
      }
      arguments.push_back(scope_(store->value));
    }
    streams_ |= !first->streams.is(0);
    write_if(first->to, fmt::format("tdsl::store_four({});", fmt::join(arguments, ", ")));
    return true;
  }

  void open_function(const For& loop) {
    const std::set<int> own = memories_only_in(kernel_, loop);
    std::string captures = "=";
    for (const auto& [memory, count] : count_accesses(loop.body)) {
      if (kernel_.memories[memory].space == Memory::Space::Private && !own.contains(memory))
        captures += ", &" + memories_[memory];
    }
    out_.open("tdsl::apart([{}]() TDSL_APART_BODY {{", captures);
    for (const int memory : own) declare_private(memory);
  }

  void declare_private(int memory) {
    const Memory& source = kernel_.memories[memory];
    out_.line("alignas({}) {} {}[{}];", is_gpu_ ? 16 : 64, cpp_type(source.type), memories_[memory],
              constant(source.count));
  }

  std::vector<std::string> declare_parameters() {
    std::vector<std::string> declared;
    for (const int memory : interface_.memories) {
      const Memory& source = kernel_.memories[memory];
      if (source.space != Memory::Space::Global) continue;
      const bool is_restricted = !overlaps_launches(program_) || is_input(program_, source);
      declared.push_back(fmt::format("{}{}* {}{}", interface_.written.contains(memory) ? "" : "const ",
                                     cpp_type(source.type), is_restricted ? "__restrict__ " : "",
                                     memories_[memory]));
    }
    for (const sym::Expr number : parameters_.numbers) declared.push_back("int64_t " + scope_.bind(number));
    for (const Uniform& uniform : kernel_.uniforms) {
      const std::string name = scope_.names().fresh(kernel_.variables[uniform.variable].name);
      scope_.bind(leaf(uniform.variable), name, false);
      declared.push_back(fmt::format("{} {}", cpp_type(uniform.value.type()), name));
    }
    if (!parameters_.sites.empty())
      declared.push_back("tdsl::Fault* " + (fault_ = scope_.names().fresh("fault")));
    for (const int site : parameters_.sites)
      declared.push_back("const char* " + (sites_[site] = scope_.names().fresh("site")));
    if (is_gpu_) {
      std::ranges::copy(matrix_parameters(context()), std::back_inserter(declared));
    } else {
      for (const sym::Expr end : {kernel_.first, kernel_.last})
        declared.push_back("int64_t " + scope_.bind(end, true));
    }
    return declared;
  }

  void declare_position() {
    std::set<sym::Expr> used;
    for_each_statement(kernel_.body,
                       [&](const Statement&, const Parts& parts) { add_variables(parts, used); });
    if (used.contains(kernel_.block))
      out_.line("const int64_t {} = blockIdx.x;", scope_.bind(kernel_.block, true));
    if (used.contains(kernel_.thread))
      out_.line("const int64_t {} = {};", scope_.bind(kernel_.thread, true),
                is_gpu_ ? "threadIdx.x" : "tdsl::thread_number()");
  }

  void declare_memories() {
    const auto bytes_of_memory = [&](int memory) {
      return *kernel_.memories[memory].count.constant() * bytes_of(kernel_.memories[memory].type);
    };
    // Swizzled tiles repeat every 1024 bytes.
    const auto alignment_of = [&](int memory) { return bytes_of_memory(memory) % 1024 == 0 ? 1024 : 16; };
    std::set<int> declared_later;
    for_each_statement(kernel_.body, [&](const Statement& statement, const Parts&) {
      const auto* loop = std::get_if<For>(&statement);
      if (loop != nullptr && loop->is_apart) declared_later.merge(memories_only_in(kernel_, *loop));
    });
    std::vector<int> shared;
    for (const int memory : interface_.memories) {
      const Memory& source = kernel_.memories[memory];
      if (source.space == Memory::Space::Shared) shared.push_back(memory);
      if (source.space == Memory::Space::Private && !declared_later.contains(memory)) declare_private(memory);
    }
    std::ranges::stable_sort(shared, std::greater(), alignment_of);
    std::vector<int64_t> offsets = {0};
    for (const int memory : shared)
      offsets.push_back((offsets.back() + bytes_of_memory(memory) + 15) / 16 * 16);
    if (offsets.back() > kStaticSharedBytes) {
      parameters_.shared_bytes = offsets.back();
      out_.line("extern __shared__ __align__(1024) char dynamic_shared[];");
    }
    for (size_t k = 0; k < shared.size(); ++k) {
      const Memory& source = kernel_.memories[shared[k]];
      if (parameters_.shared_bytes > 0) {
        out_.line("auto* const {} = reinterpret_cast<{}*>(dynamic_shared + {});", memories_[shared[k]],
                  cpp_type(source.type), offsets[k]);
      } else {
        out_.line("__shared__ __align__({}) {} {}[{}];", alignment_of(shared[k]), cpp_type(source.type),
                  memories_[shared[k]], scope_(source.count));
      }
    }
  }

  std::string constant(sym::Expr count) const { return scope_(count, true); }

  void define(int variable, const std::string& value) {
    const Variable& declared = kernel_.variables[variable];
    const std::string name = scope_.names().fresh(declared.name.empty() ? "t" : declared.name);
    out_.line("{}{} {} = {};", declared.is_mutable ? "" : "const ",
              declared.is_vector ? "auto" : cpp_type(declared.type), name, value);
    scope_.bind(leaf(variable), name, declared.is_vector);
  }

  std::string broadcast(Type type, const std::string& scalar) const {
    return fmt::format("tdsl::Vec<{}, {}>({})", cpp_type(type), lanes_, scalar);
  }
  std::string element(const Access& access) const {
    return fmt::format("{}[{}]", memories_[access.memory], scope_(access.offset));
  }
  std::string mask(const Access& access) const {
    return access.lane_mask ? scope_(access.lane_mask) : broadcast(Type::Bool, "true");
  }

  std::string condition(const Access& access) const {
    return access.condition.op() == tensor::Op::Select ? scope_.operand(access.condition)
                                                       : scope_(access.condition);
  }

  std::string address(const Access& access) const {
    if (access.offset == 0) return memories_[access.memory];
    return fmt::format("{} + {}", memories_[access.memory], scope_.operand(tensor::index(access.offset)));
  }

  std::string stride_and_mask(const Access& access) const {
    if (access.is_whole) return "";
    return ", " + scope_(access.lane_stride) + (access.lane_mask ? ", " + scope_(access.lane_mask) : "");
  }

  void write_if(const Access& access, const std::string& statement) {
    out_.lines(access.condition.is(1) ? statement
                                      : fmt::format("if ({}) {}", scope_(access.condition), statement));
  }

  Writer& out_;
  const Program& program_;
  const Kernel& kernel_;
  Interface interface_;
  bool is_gpu_;
  Scope scope_;
  std::string lanes_, fault_;
  std::vector<std::string> memories_;
  std::map<int, std::string> sites_;
  KernelParameters parameters_;
  bool streams_ = false;
};

}  // namespace

void write_heading(Writer& out, const Kernel& kernel) {
  for (size_t k = 0; k < std::min(kernel.statements.size(), kMostStatements); ++k) {
    const std::string& text = kernel.statements[k];
    out.lines(comment(text.size() <= kLongestStatement
                          ? text
                          : text.substr(0, text.rfind(' ', kLongestStatement)) + " ..."));
  }
  if (kernel.statements.size() > kMostStatements)
    out.line("// ... and {} more", kernel.statements.size() - kMostStatements);
  out.line("//");
  out.lines(comment(kernel.schedule + "."));
}

KernelParameters parameters_of(const Program& program, const Kernel& kernel) {
  KernelParameters parameters;
  Interface interface = interface_of(kernel);
  for (const int memory : interface.memories) {
    if (kernel.memories[memory].space == Memory::Space::Global)
      parameters.buffers.push_back(kernel.memories[memory].buffer);
  }
  std::set<int> sites;
  for_each_statement(kernel.body, [&](const Statement& statement, const Parts&) {
    if (const auto* check = std::get_if<Check>(&statement)) sites.insert(check->site);
  });
  for (const int site : sites) {
    parameters.sites.push_back(site);
    for (const sym::Expr size : program.plan.function.sites[site].extent.variables())
      interface.numbers.insert(size);
  }
  for (const sym::Expr number : interface.numbers) {
    if (number != program.cpu_lanes && number != program.cpu_registers) parameters.numbers.push_back(number);
  }
  for (const Uniform& uniform : kernel.uniforms) parameters.uniforms.push_back(uniform.value);
  return parameters;
}

void bind_machine(Scope& scope, const Program& program) {
  scope.bind(program.cpu_lanes, scope.names().fresh("kLanes"));
  scope.bind(program.cpu_registers, scope.names().fresh("kRegisters"));
  scope.names().fresh("dynamic_shared");
}

KernelParameters write_kernel(Writer& out, const Program& program, const Kernel& kernel,
                              const std::string& name) {
  return KernelWriter(out, program, kernel).write(name);
}

}  // namespace tdslc::emit
