#include "compiler/pipeline.h"

#include <fmt/format.h>

#include <climits>
#include <optional>
#include <utility>

#include "compiler/base/diagnostic.h"
#include "compiler/base/error.h"
#include "compiler/emit/foreign.h"
#include "compiler/optimize/expand_complex.h"
#include "compiler/optimize/orders.h"
#include "compiler/optimize/passes.h"
#include "compiler/tensor/verify.h"

namespace tdslc {

namespace {

void run_passes(tensor::Function& function, std::initializer_list<void (*)(tensor::Function&)> passes) {
  for (const auto pass : passes) {
    pass(function);
    tensor::verify(function);
  }
}

std::vector<optimize::OrderedFunction> optimized_orders(tensor::Function function,
                                                        const CompileOptions& options) {
  using namespace optimize;
  fix_sizes(function, options.fixed_sizes);
  run_passes(function, {remove_dead_code, simplify});
  std::vector<OrderedFunction> orders = orders_of(function);
  for (OrderedFunction& ordered : orders) {
    tensor::verify(ordered.function);
    run_passes(ordered.function, {unroll_short_reductions, remove_dead_code});
  }
  return orders;
}

// A later order that would break the promise of `@max_kernels` is left out.
loops::Program lowered_as(const std::vector<optimize::OrderedFunction>& orders, Target target,
                          const CompileOptions& options, bool fewest_kernels,
                          const loops::Tuning& tuning = {}) {
  loops::Options lowering = {.deterministic = options.deterministic,
                             .tiny_tiles = options.tiny_tiles,
                             .fewest_kernels = fewest_kernels,
                             .tuning = tuning};
  std::optional<loops::Program> first;
  for (const auto& [function, order] : orders) {
    loops::Program program =
        loops::lower(plan::make_plan(function, {.fewest_kernels = fewest_kernels}), target, lowering);
    program.order = order;
    lowering.name_counts = program.name_counts;
    if (!first) {
      first = std::move(program);
    } else if (loops::count_launches(program.steps) <= function.max_kernels.value_or(INT_MAX)) {
      first->other_orders.push_back(std::move(program));
    }
  }
  return std::move(first).value();
}

}  // namespace

tensor::Function flattened(tensor::Function function) {
  using namespace optimize;
  run_passes(function,
             {step_through_scans, normalize_updates, expand_complex, keep_loop_tests_in_memory, simplify,
              lift, merge_common_definitions, hoist_out_of_loops, separate_outputs, remove_dead_code});
  return function;
}

tensor::Function optimized(tensor::Function function, const CompileOptions& options) {
  return std::move(optimized_orders(std::move(function), options).front().function);
}

loops::Program lowered(const tensor::Function& function, Target target, const CompileOptions& options) {
  std::vector<optimize::OrderedFunction> optimal = optimized_orders(function, options);
  for (optimize::OrderedFunction& ordered : optimal)
    ordered.function = flattened(std::move(ordered.function));
  loops::Program program = lowered_as(optimal, target, options, false);
  emit::require_callable(program);
  const int most_kernels = function.max_kernels.value_or(INT_MAX);
  const bool needs_fewer = loops::count_launches(program.steps) > most_kernels;
  if (needs_fewer) program = lowered_as(optimal, target, options, true);
  if (const loops::Tuning tuning = options.tuning_for ? options.tuning_for(program) : loops::Tuning{};
      !tuning.empty()) {
    loops::Program tuned = lowered_as(optimal, target, options, needs_fewer, tuning);
    if (loops::count_launches(tuned.steps) <= most_kernels) return tuned;
  }
  if (const int kernels = loops::count_launches(program.steps); kernels > most_kernels) {
    throw UserError(render_error(
        function.location,
        fmt::format("'{}' needs {} kernels on {}, but @max_kernels promises {}", function.name, kernels,
                    name_of(target), most_kernels),
        "raise the count; without it, `tdslc explain` shows each kernel and why a local is stored"));
  }
  return program;
}

std::map<std::string, std::string> generated(const emit::LibraryName& name,
                                             const std::vector<tensor::Function>& exports,
                                             const std::vector<Target>& targets,
                                             const CompileOptions& options) {
  std::vector<loops::Program> programs;
  for (const tensor::Function& function : exports) {
    for (const Target target : targets) programs.push_back(lowered(function, target, options));
  }
  return emit::library_files(name, programs);
}

}  // namespace tdslc
