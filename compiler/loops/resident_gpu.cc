// A block runs a Resident chain on one tile, with the tensors between its stages in shared memory. In each
// stage a thread takes a run of points along the axis where those share the most loads.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "compiler/loops/domain.h"
#include "compiler/loops/families.h"
#include "compiler/plan/resident.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using plan::Resident;

namespace {

constexpr size_t kMostNodesInRun = 4000;

// A stage's part of the block's tile.
struct Region {
  Axes axes;  // with the region's sides as extents
  std::vector<sym::Expr> origin;
  size_t along = 0;  // the axis of a thread's run
  int64_t run = 1;

  Axes runs() const {
    Axes grid = axes;
    grid[along].extent = sym::ceildiv(axes[along].extent, run);
    return grid;
  }
  // Of the cell that an output's subscripts would name, were they the given ones.
  sym::Expr offset(const plan::Output& output, std::span<const Value> subscripts) const {
    sym::Expr flat = 0;
    for (size_t axis = 0; axis < axes.size(); ++axis) {
      const auto place =
          std::ranges::find(output.subscripts, index(axes[axis].index)) - output.subscripts.begin();
      flat = flat * axes[axis].extent + subscripts[place].index() - origin[axis];
    }
    return flat;
  }
};

// The run with the fewest loads for each point. Neighbouring threads have the last axis.
void choose_run(const plan::Kernel& kernel, int64_t longest, Region& region) {
  const Values reads = plan::reads_of(kernel);
  longest = std::clamp<int64_t>(kMostNodesInRun / postorder(values_of(kernel.outputs)).size(), 1, longest);
  auto fewest = static_cast<double>(reads.size() + 1);
  for (size_t axis = 0; axis + 1 < region.axes.size(); ++axis) {
    const sym::Expr own = region.axes[axis].index;
    const int64_t side = *region.axes[axis].extent.constant();
    const int64_t runs = std::max<int64_t>((side + longest / 2) / longest, 1);
    const int64_t run = (side + runs - 1) / runs;
    std::set<Value> loads;
    for (int64_t step = 0; step < run; ++step) {
      for (const Value read : reads) loads.insert(at(Point{{{own, own + step}}}, read));
    }
    const double each = static_cast<double>(loads.size()) / static_cast<double>(run);
    if (run > 1 && each < fewest) std::tie(fewest, region.along, region.run) = std::tuple(each, axis, run);
  }
}

class Lowering {
 public:
  Lowering(VariantBuilder& variant, const Resident& resident)
      : resident_(resident),
        longest_run_(variant.tuned("resident_run", 8, {2, 4})),
        builder_(variant, "resident", 1) {}

  void launch() {
    const plan::Kernel& last = *resident_.stages.back().kernel;
    Axes grid = last.axes;
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      grid[axis].extent = builder_.variant().define(grid[axis].index.name() + "_tiles",
                                                    sym::ceildiv(grid[axis].extent, resident_.tile[axis]));
    }
    const std::vector<sym::Expr> tile = builder_.split(builder_.block(), grid);
    std::vector<Region> regions;
    for (const Resident::Stage& stage : resident_.stages) {
      regions.push_back(region_of(stage, tile));
      threads_ = std::max(threads_, *count_points(regions.back().runs()).constant());
    }
    const int64_t most = builder_.variant().threads_up_to(512);
    const int64_t rounds = (threads_ + most - 1) / most;
    threads_ = (threads_ + rounds * kWarp - 1) / (rounds * kWarp) * kWarp;

    for (size_t number = 0; number < regions.size(); ++number) {
      const plan::Kernel& kernel = *resident_.stages[number].kernel;
      run_stage(kernel, regions[number]);
      if (&kernel == &last) break;
      builder_.emit(Barrier{});
      for (const Origin& origin : kernel.statements) builder_.kernel().statements.push_back(origin.text);
    }
    // While one block waits at a barrier or for memory, others must have work.
    const int64_t on_processor =
        builder_.variant().tuned("resident_threads", has_wide_values() ? 256 : 1024, {256, 512, 1024});
    builder_.kernel().resident_blocks = static_cast<int>(std::clamp<int64_t>(on_processor / threads_, 1, 8));
    builder_.launch_gpu(count_points(grid), threads_,
                        fmt::format("Resident over {}; a block takes {} stages through a tile of {}",
                                    describe(last.axes), regions.size(), fmt::join(resident_.tile, " by ")));
  }

 private:
  struct OnChip {
    int memory;
    const plan::Output* output;
    Region region;
  };

  bool has_wide_values() const {
    return std::ranges::any_of(
        on_chip_, [](const auto& entry) { return bytes_of(entry.second.output->value.type()) > 4; });
  }

  Region region_of(const Resident::Stage& stage, const std::vector<sym::Expr>& tile) const {
    Region region{.axes = stage.kernel->axes};
    const std::vector<int64_t> sides = resident_.sides_of(stage);
    for (size_t axis = 0; axis < sides.size(); ++axis) {
      const Resident::Span& span = stage.spans[axis];
      region.axes[axis].extent = sides[axis];
      region.origin.push_back(span.follows ? tile[*span.follows] * resident_.tile[*span.follows] - span.before
                                           : 0);
    }
    choose_run(*stage.kernel, longest_run_, region);
    return region;
  }

  Value from_chip(Value node) const {
    if (node.op() != Op::Read || !on_chip_.contains(node.id())) return node;
    const auto& [memory, output, region] = on_chip_.at(node.id());
    return guarded(builder_.read_of(memory, region.offset(*output, node.subscripts())), node.guard());
  }

  // Whether the box from a corner lies in the kernel's domain.
  static Value is_inside(const plan::Kernel& kernel, const Region& region,
                         const std::vector<sym::Expr>& corner, bool is_whole_region) {
    Value inside = boolean(true);
    for (size_t axis = 0; axis < corner.size(); ++axis) {
      const sym::Expr extent = kernel.axes[axis].extent;
      if (region.origin[axis] == 0 && region.axes[axis].extent == extent) continue;
      if (region.origin[axis].constant_term() < 0) inside = both(inside, at_most(0, corner[axis]));
      inside = both(inside, at_most(corner[axis] + (is_whole_region ? region.axes[axis].extent : 1), extent));
    }
    return inside;
  }

  static std::vector<sym::Expr> placed(const Region& region, std::vector<sym::Expr> coordinates) {
    for (size_t axis = 0; axis < coordinates.size(); ++axis)
      coordinates[axis] = coordinates[axis] + region.origin[axis];
    return coordinates;
  }

  void run_stage(const plan::Kernel& kernel, const Region& region) {
    Outputs outputs = kernel.outputs;
    for (plan::Output& output : outputs) {
      for (Value* value : values_of(output))
        *value = rewrite(*value, [&](Value node) { return from_chip(node); }, &Value::has_reads);
    }
    for (const plan::Output& output : kernel.outputs) {
      if (!resident_.on_chip.contains(output.tensor)) continue;
      const std::string& name = builder_.variant().program().plan.function.tensors[output.tensor].name;
      const int memory =
          builder_.allocate(Memory::Space::Shared, name, output.value.type(), count_points(region.axes));
      on_chip_.emplace(output.tensor, OnChip{memory, &output, region});
    }
    // Tests at each point would keep a run's points from sharing loads, so tiles at an edge go without runs.
    const Value has_runs =
        builder_.variant().is_contiguous() ? is_inside(kernel, region, region.origin, true) : boolean(false);
    builder_.branch(
        has_runs, [&] { store_runs(kernel, region, outputs); },
        [&] {
          builder_.loop(
              "point", builder_.thread(), count_points(region.axes), threads_, [&](sym::Expr point) {
                const std::vector<sym::Expr> coordinates = placed(region, builder_.split(point, region.axes));
                builder_.branch(is_inside(kernel, region, coordinates, false),
                                [&] { store_point(at(point_at(region.axes, coordinates), outputs)); });
              });
        });
  }

  void store_runs(const plan::Kernel& kernel, const Region& region, const Outputs& outputs) {
    const Axes runs = region.runs();
    const int64_t side = *region.axes[region.along].extent.constant();
    const int64_t shortest = side - (*runs[region.along].extent.constant() - 1) * region.run;
    const auto store_run = [&](sym::Expr number) {
      std::vector<sym::Expr> coordinates = builder_.split(number, runs);
      const sym::Expr first = runs[region.along].extent == 1 ? 0 : coordinates[region.along] * region.run;
      Layout layout;
      for (int64_t step = 0; step < region.run; ++step) {
        coordinates[region.along] = first + step;
        layout.push_back(point_at(region.axes, placed(region, coordinates)));
      }
      // What only one point reads comes from far away. The rest would take too many registers.
      for (const Value read : plan::reads_of(kernel)) {
        if (on_chip_.contains(read.id()) || read.free_indices().size() < region.axes.size() ||
            std::ranges::any_of(read.operands(), &Value::has_reads))
          continue;
        for (int64_t step = 0; step < shortest; ++step) builder_.evaluate(at(layout[step], read));
      }
      for (int64_t step = 0; step < region.run; ++step) {
        builder_.branch(step < shortest ? boolean(true) : less(first + step, side),
                        [&] { store_point(at(layout[step], outputs)); });
      }
    };
    const sym::Expr count = count_points(runs);
    if (*count.constant() > threads_)
      return builder_.loop("run", builder_.thread(), count, threads_, store_run);
    builder_.branch(count == threads_ ? boolean(true) : less(builder_.thread(), count),
                    [&] { store_run(builder_.thread()); });
  }

  void store_point(Outputs outputs) {
    for (const plan::Output& output : outputs) {
      if (!on_chip_.contains(output.tensor)) continue;
      const auto& [memory, own, region] = on_chip_.at(output.tensor);
      builder_.store(builder_.access(memory, region.offset(*own, output.subscripts)), output.value);
    }
    const std::vector<int>& buffer_of = builder_.variant().program().plan.buffer_of;
    std::erase_if(outputs, [&](const plan::Output& output) { return buffer_of[output.tensor] < 0; });
    store(builder_, outputs);
  }

  const Resident& resident_;
  int64_t longest_run_;
  Builder builder_;
  int64_t threads_ = 1;
  std::map<TensorId, OnChip> on_chip_;
};

}  // namespace

void lower_resident_gpu(ChoiceBuilder& choice, const Resident& resident) {
  for (const auto strides : {ChoiceBuilder::Strides::Contiguous, ChoiceBuilder::Strides::Any})
    choice.add(strides, [&](VariantBuilder& variant) { Lowering(variant, resident).launch(); });
}

}  // namespace tdslc::loops
