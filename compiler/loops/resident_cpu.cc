// A task runs a Resident chain on one tile. It slides along the tile's outermost long axis, and each stage
// keeps just the slices that later ones still read, in a ring on the stack.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "compiler/loops/domain.h"
#include "compiler/loops/families.h"
#include "compiler/loops/stream_cpu.h"
#include "compiler/optimize/simplify.h"
#include "compiler/plan/resident.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;
using plan::Resident;

namespace {

constexpr int64_t kShortestVector = 4;
constexpr int64_t kWidestMargin = 16;
constexpr int64_t kSlicesAhead = 2;

// A stage's part of the task's tile, with its axes in the order of its loops.
struct Region {
  struct Side {
    plan::Axis axis;
    Resident::Span span;
    sym::Expr origin;
    int64_t length = 0, held = 0;
    bool slides = false;
  };
  const plan::Kernel* kernel = nullptr;
  std::vector<Side> sides;
  bool has_vectors = false;  // along the last side

  int64_t cells() const {
    int64_t count = 1;
    for (const Side& side : sides) count *= side.held;
    return count;
  }
  // Of the cell that an output's subscripts would name, were they the given ones.
  sym::Expr offset(const plan::Output& output, std::span<const Value> subscripts) const {
    sym::Expr flat = 0;
    for (const Side& side : sides) {
      const auto place =
          std::ranges::find(output.subscripts, index(side.axis.index)) - output.subscripts.begin();
      const sym::Expr coordinate = subscripts[place].index() - side.origin;
      flat = flat * side.held + (side.slides ? sym::mod(coordinate, side.held) : coordinate);
    }
    return flat;
  }
};

// A row's cells that are at least `margin` from its ends, where tests and clamps of its index fall away.
struct Interior {
  int64_t margin = 0;
  Outputs outputs;
};

Interior interior_of(const Function& function, const plan::Kernel& kernel, const plan::Axis& along) {
  const optimize::Simplifier simplifier(function);
  const auto within = [&](int64_t margin) {
    sym::Facts facts = function.entry_facts();
    for (const plan::Axis& axis : kernel.axes) {
      const int64_t inset = axis.index == along.index ? margin : 0;
      facts.assume_range(axis.index, inset, axis.extent - inset);
    }
    Outputs outputs = kernel.outputs;
    for (plan::Output& output : outputs) {
      for (Value* value : values_of(output)) *value = simplifier(*value, facts);
    }
    return outputs;
  };
  if (along.extent.constant().value_or(4 * kWidestMargin) < 4 * kWidestMargin) return {0, kernel.outputs};
  const Outputs simplest = within(kWidestMargin);
  int64_t margin = 0;
  while (margin < kWidestMargin && values_of(within(margin)) != values_of(simplest))
    margin = std::max<int64_t>(2 * margin, 1);
  return {margin, simplest};
}

class Lowering {
 public:
  Lowering(VariantBuilder& variant, const Resident& resident)
      : variant_(variant), resident_(resident), builder_(variant, "resident", variant.program().cpu_lanes) {}

  void launch() {
    const plan::Kernel& last = *resident_.stages.back().kernel;
    Axes grid = last.axes;
    sym::Expr cost = 0;
    for (const Resident::Stage& stage : resident_.stages) {
      cost = cost + cost_of_point(values_of(stage.kernel->outputs));
      if (stage.kernel == &last) break;
      for (const Origin& origin : stage.kernel->statements)
        builder_.kernel().statements.push_back(origin.text);
    }
    for (size_t axis = 0; axis < grid.size(); ++axis) {
      cost = cost * sym::min(grid[axis].extent, resident_.tile[axis]);
      grid[axis].extent = sym::ceildiv(grid[axis].extent, resident_.tile[axis]);
    }
    builder_.tasks("tile", [&](sym::Expr task) { run_tile(builder_.split(task, grid)); });
    const std::string sliding =
        resident_.sliding ? ", sliding along " + last.axes[*resident_.sliding].index.name() : "";
    const std::string stages =
        resident_.stages.size() == 1 ? "1 stage" : fmt::format("{} stages", resident_.stages.size());
    builder_.launch_cpu(count_points(grid), cost,
                        fmt::format("Resident over {}; a task takes {} through a tile of {}{}",
                                    describe(last.axes), stages, fmt::join(resident_.tile, " by "), sliding));
  }

 private:
  struct OnChip {
    int memory;
    const plan::Output* output;
    Region region;
  };

  void run_tile(const std::vector<sym::Expr>& tile) {
    std::vector<Region> regions;
    int64_t lead = 0;  // steps before the last stage's first
    for (const Resident::Stage& stage : resident_.stages) {
      const Region& region = regions.emplace_back(region_of(stage, tile));
      if (resident_.sliding) lead = std::max(lead, region.sides[0].held - 1);
      for (const plan::Output& output : stage.kernel->outputs) {
        if (!resident_.on_chip.contains(output.tensor)) continue;
        const int memory = builder_.allocate(Memory::Space::Private, function().tensors[output.tensor].name,
                                             output.value.type(), region.cells());
        on_chip_.emplace(output.tensor, OnChip{memory, &output, region});
      }
    }
    if (!resident_.sliding) {
      for (const Region& region : regions) run_stage(region, {});
      return;
    }
    const Region::Side& last = regions.back().sides[0];
    const sym::Expr steps = builder_.let("steps", sym::min(last.length, last.axis.extent - last.origin));
    builder_.loop("step", -lead, steps, 1, [&](sym::Expr step) {
      for (const Region& region : regions) {
        const Region::Side& side = region.sides[0];
        const sym::Expr slice = builder_.let(side.axis.index.name(), last.origin + step + side.span.after);
        Value is_needed = side.held - 1 < lead ? at_most(side.origin, slice) : boolean(true);
        if (side.span.before > 0) is_needed = both(is_needed, at_most(0, slice));
        if (&side != &last) is_needed = both(is_needed, less(slice, side.axis.extent));
        builder_.branch(is_needed, [&] { run_stage(region, {{{side.axis.index, slice}}}); });
      }
    });
  }

  const Function& function() const { return variant_.program().plan.function; }

  Region region_of(const Resident::Stage& stage, const std::vector<sym::Expr>& tile) const {
    Region region{.kernel = stage.kernel};
    const std::vector<int64_t> lengths = resident_.sides_of(stage);
    const std::vector<int64_t> held = resident_.held_of(stage);
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      const Resident::Span& span = stage.spans[axis];
      const sym::Expr origin =
          span.follows ? tile[*span.follows] * resident_.tile[*span.follows] - span.before : 0;
      region.sides.push_back({stage.kernel->axes[axis], span, origin, lengths[axis], held[axis],
                              span.follows && span.follows == resident_.sliding});
    }
    std::ranges::stable_partition(region.sides, &Region::Side::slides);
    const auto along = std::find_if(region.sides.rbegin(), region.sides.rend(), [](const Region::Side& side) {
      return !side.slides && side.length >= kShortestVector;
    });
    region.has_vectors = along != region.sides.rend();
    if (region.has_vectors) std::rotate(along.base() - 1, along.base(), region.sides.end());
    // Long rows start on cache lines.
    if (int64_t& pitch = region.sides.back().held; region.has_vectors && pitch > kCacheLine)
      pitch += -pitch & 15;
    return region;
  }

  std::pair<sym::Expr, sym::Expr> bounds_of(const Region::Side& side) {
    if (!side.span.follows) return {0, side.length};
    return {builder_.let("begin", side.span.before > 0 ? sym::max(side.origin, 0) : side.origin),
            builder_.let("end", sym::min(side.origin + side.length, side.axis.extent))};
  }

  // Over the sides that the point lacks, up to the vectors' own.
  void for_each_row(const Region& region, Point point, const std::function<void(const Point&)>& body) {
    for (const Region::Side& side :
         std::span(region.sides).first(region.sides.size() - (region.has_vectors ? 1 : 0))) {
      if (point.coordinates.contains(side.axis.index)) continue;
      const auto [begin, end] = bounds_of(side);
      return builder_.loop(side.axis.index.name(), begin, end, 1, [&](sym::Expr coordinate) {
        point.coordinates[side.axis.index] = coordinate;
        for_each_row(region, point, body);
      });
    }
    body(point);
  }

  void run_stage(const Region& region, const Point& slice) {
    const Outputs outputs = from_chip(region.kernel->outputs);
    const auto store_at = [&](const Point& point) { store_point(at(point, outputs), boolean(false)); };
    if (!region.has_vectors) return for_each_row(region, slice, store_at);
    const Region::Side& along = region.sides.back();
    if (along.span.follows)
      return for_each_row(region, slice, [&](const Point& row) { store_row(region, row); });

    // A short axis goes outermost, so that what depends on it alone is loaded once.
    for_each_vector(builder_, along.axis.index.name(), 0, along.length, true, [&](sym::Expr coordinate) {
      Point point = slice;
      point.coordinates[along.axis.index] = coordinate;
      std::vector<sym::Expr> others;
      for (const Region::Side& side : region.sides) {
        if (!point.coordinates.contains(side.axis.index)) others.push_back(side.axis.index);
      }
      const auto is_whole = [](const Region::Side& side) { return side.slides || !side.span.follows; };
      const bool is_slice = std::ranges::all_of(region.sides, is_whole);
      if (is_slice) builder_.hoist(values_of(at(point, outputs)), others);
      for_each_row(region, point, [&](const Point& row) {
        if (is_slice && region.sides[0].slides) fetch_next_slice(region, row);
        store_at(row);
      });
    });
  }

  // The tensors in memory whose first subscript is the sliding index.
  std::map<TensorId, Type> sliced_tensors() const {
    std::map<TensorId, Type> tensors;
    for (const Resident::Stage& stage : resident_.stages) {
      const auto add = [&](TensorId tensor, Type type, std::span<const Value> subscripts) {
        if (variant_.program().plan.buffer_of[tensor] >= 0 && !subscripts.empty() &&
            stage.spans[0].follows == resident_.sliding &&
            subscripts[0] == index(stage.kernel->axes[0].index))
          tensors[tensor] = type;
      };
      for (const Value read : plan::reads_of(*stage.kernel)) add(read.id(), read.type(), read.subscripts());
      for (const plan::Output& output : stage.kernel->outputs)
        add(output.tensor, output.value.type(), output.subscripts);
    }
    return tensors;
  }

  // Every short row of every stage fetches a share, so that memory works all the time.
  void fetch_next_slice(const Region& region, const Point& row) {
    if (!variant_.is_contiguous()) return;
    constexpr int64_t kMostLines = 4;
    sym::Expr turn = std::ranges::find(resident_.stages, region.kernel, &Resident::Stage::kernel) -
                     resident_.stages.begin();
    int64_t turns = std::ssize(resident_.stages);
    for (const Region::Side& side : std::span(region.sides).subspan(1, region.sides.size() - 2)) {
      turn = turn * side.length + row.coordinates.at(side.axis.index);
      turns *= side.length;
    }
    const sym::Expr next = row.coordinates.at(region.sides[0].axis.index) + 1;
    for (const auto& [tensor, type] : sliced_tensors()) {
      const int64_t pitch = variant_.stride(tensor, 0).constant().value_or(0);
      const int64_t line = kCacheLine / bytes_of(type), share = (pitch + turns - 1) / turns;
      for (int64_t ahead = 0; share <= kMostLines * line && ahead < share; ahead += line)
        builder_.emit(Prefetch{{builder_.memory_of(tensor), next * pitch + turn * share + ahead}});
    }
  }

  // Whole vectors in the row's interior, and masked ones on both sides of those.
  void store_row(const Region& region, const Point& row) {
    const plan::Axis& along = region.sides.back().axis;
    const auto [begin, end] = bounds_of(region.sides.back());
    const auto store_at = [&](const Outputs& outputs, sym::Expr coordinate, Value streams) {
      store_point(at(Point{{{along.index, coordinate}}}, outputs), streams);
    };
    sym::Expr head = end;
    sym::Expr tail = end;
    if (variant_.is_contiguous()) {
      const Interior interior = interior_of(function(), *region.kernel, along);
      const Outputs outputs = at(row, from_chip(interior.outputs));
      const Outputs in_memory = without_chip(interior.outputs);
      const bool is_final =
          region.kernel == resident_.stages.back().kernel && along.index == region.kernel->axes.back().index;
      const Value streams = is_final
                                ? should_stream(variant_, {}, in_memory, count_points(region.kernel->axes))
                                : boolean(false);
      // A line must be written by one kind of store alone.
      const sym::Expr unit = streams.is(0)
                                 ? builder_.lanes()
                                 : std::max<int64_t>(16, kCacheLine / bytes_of(outputs.back().value.type()));
      head = sym::max(begin, interior.margin);
      if (!streams.is(0))
        head = start_of_line(at(Point{{{along.index, head}}}, outputs.back()), head, streams);
      head = builder_.let("head", sym::min(head, end));
      const sym::Expr room =
          builder_.let("room", sym::max(sym::min(end, along.extent - interior.margin) - head, 0));
      tail = builder_.let("tail", head + room - sym::mod(room, unit));
      const std::vector<Touch> ahead = leading_reads(region, in_memory);
      builder_.branch(less(head, tail), [&] {
        builder_.hoist(values_of(outputs), {along.index});
        builder_.loop(along.index.name(), head, tail, builder_.lanes(), [&](sym::Expr first) {
          Point point = row;
          point.coordinates[along.index] = first;
          for (const Touch& touch : ahead)
            builder_.emit(Prefetch{
                {builder_.memory_of(touch.tensor), sym::substitute(touch.offset, point.coordinates)}});
          store_at(outputs, first + builder_.lane(), streams);
        });
      });
    }
    const Outputs outputs = at(row, from_chip(region.kernel->outputs));
    builder_.loop("edge", 0, variant_.is_contiguous() ? 2 : 1, 1, [&](sym::Expr edge) {
      const sym::Expr from = builder_.let("from", select(equal(edge, 0), index(begin), index(tail)));
      const sym::Expr to = builder_.let("to", select(equal(edge, 0), index(head), index(end)));
      for_each_vector(builder_, along.index.name(), from, to, false,
                      [&](sym::Expr coordinate) { store_at(outputs, coordinate, boolean(false)); });
    });
  }

  sym::Expr start_of_line(const plan::Output& output, sym::Expr from, Value streams) {
    const sym::Expr to_line = sym::Expr::new_index("to_line");
    builder_.emit(
        LetDistanceToLine{to_line, builder_.access(output.tensor, output.subscripts, boolean(true))});
    return builder_.let("line", select(streams, index(from + to_line), index(from)));
  }

  // For each tensor that is read along the row, where it will be read a few slices on. A tile's rows are
  // too short for the hardware to fetch ahead.
  std::vector<Touch> leading_reads(const Region& region, const Outputs& outputs) const {
    if (!resident_.sliding) return {};
    const sym::Expr down = region.sides.front().axis.index;
    std::vector<Touch> leading;
    for (Touch touch : touches_of(variant_, values_of(outputs), {})) {
      if (touch.is_nested || touch.slope(region.sides.back().axis.index) != 1 || !touch.offset.uses(down) ||
          std::ranges::any_of(touch.read.subscripts(),
                              [](Value subscript) { return !subscript.as_index(); })) {
        continue;
      }
      touch.offset = sym::substitute(touch.offset, {{down, down + kSlicesAhead}});
      const auto known = std::ranges::find(leading, touch.tensor, &Touch::tensor);
      if (known == leading.end()) {
        leading.push_back(touch);
      } else if (sym::evaluate(touch.offset - known->offset,
                               [](sym::Expr v) { return v.uses_indices() ? 512 : 1024; }) > 0) {
        *known = touch;
      }
    }
    return leading;
  }

  Outputs with_chip_reads(Outputs outputs, const std::function<Value(Value)>& replacement) const {
    const auto rule = [&](Value node) {
      return node.op() == Op::Read && on_chip_.contains(node.id()) ? replacement(node) : node;
    };
    for (plan::Output& output : outputs) {
      for (Value* value : values_of(output)) *value = rewrite(*value, rule, &Value::has_reads);
    }
    return outputs;
  }

  Outputs from_chip(const Outputs& outputs) const {
    return with_chip_reads(outputs, [&](Value read) {
      const auto& [memory, output, region] = on_chip_.at(read.id());
      return guarded(builder_.read_of(memory, region.offset(*output, read.subscripts())), read.guard());
    });
  }

  // For questions about what they touch in memory.
  Outputs without_chip(const Outputs& outputs) const {
    return with_chip_reads(outputs, [](Value read) { return variable(read.type(), 0); });
  }

  void store_point(Outputs outputs, Value streams) {
    for (const plan::Output& output : outputs) {
      if (!on_chip_.contains(output.tensor)) continue;
      const auto& [memory, own, region] = on_chip_.at(output.tensor);
      builder_.store(builder_.access(memory, region.offset(*own, output.subscripts)), output.value);
    }
    const std::vector<int>& buffer_of = variant_.program().plan.buffer_of;
    std::erase_if(outputs, [&](const plan::Output& output) { return buffer_of[output.tensor] < 0; });
    store(builder_, outputs, streams);
  }

  VariantBuilder& variant_;
  const Resident& resident_;
  Builder builder_;
  std::map<TensorId, OnChip> on_chip_;
};

}  // namespace

void lower_resident_cpu(ChoiceBuilder& choice, const Resident& resident) {
  for (const auto strides : {ChoiceBuilder::Strides::Contiguous, ChoiceBuilder::Strides::Any})
    choice.add(strides, [&](VariantBuilder& variant) { Lowering(variant, resident).launch(); });
}

}  // namespace tdslc::loops
