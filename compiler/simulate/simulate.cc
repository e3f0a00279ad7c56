// The host's side of a simulated call.
#include "compiler/simulate/simulate.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>
#include <unordered_map>

#include "compiler/base/error.h"
#include "compiler/interpret/scalar.h"
#include "compiler/interpret/sizes.h"
#include "compiler/simulate/buffers.h"
#include "compiler/simulate/execute.h"
#include "compiler/tensor/traverse.h"
#include "runtime/status.h"

namespace tdslc::simulate {
namespace {

using tensor::Op;
using tensor::Scalar;
using tensor::Value;

// So few that small inputs make a persistent block take several tiles.
constexpr int64_t kProcessors = 3;
constexpr int kNewestCapability = 90;
constexpr int kOlderCapability = 80;

interpret::Arrays defaults_missing_from(const interpret::Arrays& arguments,
                                        const tensor::Function& function) {
  interpret::Arrays defaults;
  for (const tensor::Parameter& parameter : function.parameters) {
    const Value value = parameter.default_value;
    if (!value || arguments.contains(parameter.name)) continue;
    defaults[parameter.name] = interpret::scalar_array(value.type(), tensor::scalar_of(value));
  }
  return defaults;
}

// Adds the buffers that are overwritten by an update whose points may meet.
void find_collisions(const plan::Plan& plan, const std::vector<plan::Step>& steps, std::set<int>& buffers) {
  for (const plan::Step& step : steps) {
    if (const auto* loop = std::get_if<plan::Loop>(&step)) find_collisions(plan, loop->body, buffers);
    const auto* kernel = std::get_if<plan::Kernel>(&step);
    if (kernel == nullptr || kernel->family != plan::Family::Scatter) continue;
    for (const plan::Output& output : kernel->outputs) {
      if (output.combine == tensor::Update::Combine::Overwrite) buffers.insert(plan.buffer_of[output.tensor]);
    }
  }
}

class Host {
 public:
  Host(const loops::Program& program, const interpret::Arrays& arguments, uint64_t seed,
       const Launched& launched)
      : program_(program),
        launched_(launched),
        arguments_(arguments),
        defaults_(defaults_missing_from(arguments, program.plan.function)),
        random_(seed),
        is_newest_gpu_(seed % 4 < 2),
        values_(machine_and_sizes()),
        buffers_(
            program, [&](int parameter) -> const interpret::Array& { return argument(parameter); }, values_,
            seed % 2 == 1 ? &random_ : nullptr) {
    find_collisions(program.plan, program.plan.steps, colliding_);
  }

  interpret::Arrays call() {
    run(program_.steps);
    if (failed_) report(*failed_);
    return buffers_.take_outputs();
  }

 private:
  interpret::Sizes machine_and_sizes() const {
    interpret::Sizes sizes = interpret::bind_sizes(program_.plan.function, arguments_);
    sizes[program_.processors] = kProcessors;
    return sizes;
  }

  const interpret::Array& argument(size_t parameter) const {
    const std::string& name = program_.plan.function.parameters[parameter].name;
    return (arguments_.contains(name) ? arguments_ : defaults_).at(name);
  }

  [[noreturn]] void report(const FailedCheck& check) const {
    const tensor::CheckSite& site = program_.plan.function.sites.at(check.site);
    const std::string place = fmt::format("on axis {} of '{}', at line {}: {}", site.axis, site.tensor,
                                          site.origin.location.line, site.origin.text);
    const tdsl::Fault fault = {1, check.is_unsigned, check.subscript, evaluate(site.extent), place.c_str()};
    throw UserError(fault.status().message());
  }

  // Values

  int64_t evaluate(sym::Expr expr) const {
    return sym::evaluate(expr, [&](sym::Expr variable) {
      const auto found = values_.find(variable);
      if (found == values_.end()) throw InternalError("the host has no value for " + variable.name());
      return found->second;
    });
  }

  Scalar read_scalar(Value read) const {
    const std::vector<tensor::Parameter>& parameters = program_.plan.function.parameters;
    const auto parameter = std::ranges::find(parameters, read.id(), &tensor::Parameter::tensor);
    if (parameter == parameters.end() || parameter->kind != tensor::Parameter::Kind::Scalar) {
      throw InternalError("the host reads " + program_.plan.function.tensors[read.id()].name +
                          ", which is on the GPU");
    }
    return interpret::get(argument(parameter - parameters.begin()), 0);
  }

  Scalar evaluate(Value root) const {
    std::unordered_map<Value, Scalar> done;
    for (const Value node : tensor::postorder(root)) {
      std::vector<Scalar> operands;
      for (const Value operand : node.operands()) operands.push_back(done[operand]);
      if (node.op() == Op::Index) {
        done[node] = {evaluate(node.index())};
      } else if (node.op() == Op::Constant) {
        done[node] = tensor::scalar_of(node);
      } else if (node.op() == Op::Read) {
        done[node] = operands.back().integer != 0 ? read_scalar(node) : Scalar();
      } else {
        done[node] = interpret::evaluate(node, operands);
      }
    }
    return done[root];
  }

  // Steps

  void run(const loops::Steps& steps) {
    for (const loops::Step& step : steps) {
      std::visit([this](const auto& kind) { run(kind); }, step);
    }
  }

  void run(const plan::Swap& swap) { buffers_.swap(swap.first, swap.second); }

  void run(const loops::Define& define) {
    const int64_t value = evaluate(define.value);
    const auto rounded = [&] {
      return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(value, 1)));
    };
    values_[define.index] = define.rounds_up_to_power_of_two ? rounded() : value;
  }

  bool applies(const loops::Variant& variant) const {
    return variant.compute_capability <= (is_newest_gpu_ ? kNewestCapability : kOlderCapability) &&
           std::ranges::all_of(variant.conditions,
                               [&](Value holds) { return evaluate(holds).integer != 0; }) &&
           std::ranges::all_of(variant.contiguous,
                               [&](int buffer) { return buffers_.is_contiguous(buffer); }) &&
           std::ranges::all_of(variant.aligned, [&](int buffer) { return buffers_.is_aligned(buffer); });
  }

  void run(const loops::Choice& choice) {
    const auto variant = std::ranges::find_if(choice.variants, [&](const auto& one) { return applies(one); });
    if (variant == choice.variants.end()) throw InternalError("no variant of a kernel applies");
    run(variant->steps);
  }

  void run(const loops::Loop& loop) {
    if (loop.flag) {
      while (*buffers_.region(*loop.flag).origin != std::byte{0}) run(loop.body);
      return;
    }
    const int64_t end = evaluate(loop.range.end).integer;
    for (int64_t round = evaluate(loop.range.begin).integer; round < end; ++round) {
      values_[loop.range.index] = round;
      run(loop.body);
    }
  }

  std::vector<Region> regions_of(const Tape& tape) const {
    const std::vector<loops::Memory>& memories = tape.kernel->memories;
    const auto is_global = [&](size_t memory) {
      return memories[memory].space == loops::Memory::Space::Global;
    };
    std::vector<Region> regions(memories.size());
    for (size_t memory = 0; memory < memories.size(); ++memory) {
      if (!is_global(memory)) continue;
      const int buffer = memories[memory].buffer;
      regions[memory] = buffers_.region(buffer);
      regions[memory].may_collide = colliding_.contains(buffer);
      if (!tape.is_written[memory]) continue;
      const auto fail = [&](const std::string& which) {
        throw InternalError(
            fmt::format("kernel {}: it writes {}, which {}", tape.kernel->name, regions[memory].name, which));
      };
      if (program_.buffers[buffer].kind == plan::Buffer::Kind::Input) fail("is an input");
      for (size_t other = 0; other < memories.size(); ++other) {
        if (!is_global(other) || memories[other].buffer == buffer) continue;
        if (buffers_.overlap(buffer, memories[other].buffer)) fail("overlaps " + memories[other].name);
      }
    }
    return regions;
  }

  void pass_uniforms(Block& block) const {
    const Tape& tape = block.tape();
    for (size_t uniform = 0; uniform < tape.uniforms.size(); ++uniform) {
      const Value node = tape.kernel->uniforms[uniform].value;
      const Scalar value = evaluate(node);
      const Type part = part_of(node.type());
      const auto [real, imag] = tape.uniforms[uniform];
      for (Warp& warp : block.warps()) {
        warp.registers[real].fill(bits_of(part, {value.integer, value.real}));
        if (imag != kNone) warp.registers[imag].fill(bits_of(part, {0, value.imag}));
      }
    }
  }

  void run(const loops::Launch& launch) {
    const loops::Kernel& kernel = launch.kernel;
    const int64_t blocks = evaluate(launch.tasks);
    if (blocks <= 0) return;
    if (launched_) launched_(kernel);
    const int64_t threads = evaluate(launch.threads);
    if (threads < 1 || threads > std::min(kernel.max_threads, kMostWarps * kWarpSize)) {
      throw InternalError(fmt::format("kernel {}: it is launched with {} threads, and allows 1 to {}",
                                      kernel.name, threads, kernel.max_threads));
    }
    if (!tapes_.contains(&kernel)) tapes_.emplace(&kernel, compile(kernel));
    const Tape& tape = tapes_.at(&kernel);
    if (kernel.matrix_needs.cluster == 1) return static_cast<void>(run_blocks(tape, blocks, threads, {}));

    // Blocks run alone, so those that share values run again from the start until no value changes.
    std::vector<std::pair<std::byte*, std::vector<std::byte>>> before;
    for (const Region& region : regions_of(tape))
      before.emplace_back(region.at(region.begin),
                          std::vector(region.at(region.begin), region.at(region.end)));
    const std::optional<FailedCheck> failed_before = failed_;
    for (Block::Posts posts;;) {
      Block::Posts next = run_blocks(tape, blocks, threads, posts);
      if (next == posts) return;
      posts = std::move(next);
      failed_ = failed_before;
      for (const auto& [first, bytes] : before) std::ranges::copy(bytes, first);
    }
  }

  Block::Posts run_blocks(const Tape& tape, int64_t blocks, int64_t threads, const Block::Posts& posts) {
    Block block(tape, regions_of(tape), static_cast<int>(threads), values_, now_);
    block.posts() = posts;
    pass_uniforms(block);

    std::vector<int64_t> order(blocks);
    std::iota(order.begin(), order.end(), 0);
    shuffle(order, random_);
    for (const int64_t number : order) {
      block.restart(number);
      execute(block, random_, failed_);
    }
    return std::move(block.posts());
  }

  const loops::Program& program_;
  const Launched& launched_;
  const interpret::Arrays& arguments_;
  interpret::Arrays defaults_;
  std::mt19937_64 random_;
  bool is_newest_gpu_;
  interpret::Sizes values_;  // with the strides, and the host's indices
  Buffers buffers_;
  std::set<int> colliding_;
  std::unordered_map<const loops::Kernel*, Tape> tapes_;
  std::optional<FailedCheck> failed_;
  uint64_t now_ = 0;
};

}  // namespace

interpret::Arrays run(const loops::Program& program, const interpret::Arrays& arguments, uint64_t seed,
                      const Launched& launched) {
  if (program.target == Target::Cpu) throw InternalError("the simulator runs only programs for a GPU");
  const interpret::Sizes sizes = interpret::bind_sizes(program.plan.function, arguments);
  return Host(loops::order_at(program, sizes), arguments, seed, launched).call();
}

}  // namespace tdslc::simulate
