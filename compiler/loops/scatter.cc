// Updates whose points may meet in a cell. A GPU combines them atomically, and a CPU in order. Where many
// points fall on few cells, each block or thread first gathers its own in a private copy.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/map.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

Reducer reducer_of(const plan::Output& output) {
  using enum Update::Combine;
  return builtin_reducer(output.combine == Add   ? Reducer::Kind::Sum
                         : output.combine == Mul ? Reducer::Kind::Prod
                         : output.combine == Max ? Reducer::Kind::Max
                                                 : Reducer::Kind::Min,
                         output.value.type());
}

bool can_use_copies(const plan::Kernel& kernel) {
  const plan::Output& output = kernel.outputs.front();
  return output.combine != Update::Combine::Overwrite && !is_complex(output.value.type()) &&
         output.value.type() != Type::Bool && !kernel.axes.empty() && kernel.inner.empty() &&
         !count_points(kernel.axes).uses_indices();
}

// The updated tensor's own axes.
Axes cells_of(const VariantBuilder& variant, TensorId tensor) {
  const std::vector<sym::Expr>& shape = variant.program().plan.function.tensors[tensor].shape;
  const std::vector<sym::Expr> indices = optimize::new_indices(shape.size());
  Axes axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.push_back({indices[axis], shape[axis]});
  return axes;
}

Values subscripts_of(const Axes& axes) {
  Values subscripts;
  for (const plan::Axis& axis : axes) subscripts.push_back(index(axis.index));
  return subscripts;
}

// One thread for each point of the axes that decide a cell, which visits the others in order.
plan::Kernel in_order(plan::Kernel kernel) {
  std::vector<Range> serial;
  std::erase_if(kernel.axes, [&](const plan::Axis& axis) {
    if (std::ranges::count(kernel.outputs.front().subscripts, index(axis.index)) > 0) return false;
    serial.push_back({axis.index, index(0), index(axis.extent)});
    return true;
  });
  kernel.inner.insert(kernel.inner.begin(), serial.begin(), serial.end());
  return kernel;
}

void launch_thread_copies(VariantBuilder& variant, const plan::Kernel& planned) {
  plan::Kernel kernel = with_merged_axes(variant, planned);
  const plan::Output target = kernel.outputs.front();
  const Reducer reducer = reducer_of(target);
  const Axes cells = cells_of(variant, target.tensor);
  const plan::Axis copy{sym::Expr::new_index("copy"), variant.program().processors};
  variant.assume_at_most(2, copy.extent);
  variant.assume_at_most(4 * copy.extent * count_points(cells) + variant.tile(32768, 0),
                         count_points(kernel.axes));

  Axes all_cells = cells;
  all_cells.insert(all_cells.begin(), copy);
  std::vector<sym::Expr> shape;
  for (const plan::Axis& axis : all_cells) shape.push_back(axis.extent);
  const TensorId copies = variant.temporary("copies", target.value.type(), shape);
  launch_map(variant,
             {.family = plan::Family::Map,
              .axes = all_cells,
              .outputs = {{copies, subscripts_of(all_cells), reducer.start[0]}}},
             "clear");

  plan::Axis& shared = kernel.axes.front();
  const sym::Expr share = variant.define("share", sym::ceildiv(shared.extent, copy.extent));
  const sym::Expr coordinate = copy.index * share + shared.index;
  kernel.outputs = at(Point{{{shared.index, coordinate}}, less(coordinate, shared.extent)}, kernel.outputs);
  shared.extent = share;
  kernel.axes.insert(kernel.axes.begin(), copy);
  kernel.outputs[0].tensor = copies;
  kernel.outputs[0].subscripts.insert(kernel.outputs[0].subscripts.begin(), index(copy.index));
  launch_map(variant, kernel, "copies");

  const Value term = read(copies, target.value.type(), subscripts_of(all_cells));
  const Value total =
      state(reduce({reducer, {{copy.index, index(0), index(copy.extent)}}, {term}, boolean(true)}), 0);
  const plan::Output merge{.tensor = target.tensor,
                           .subscripts = subscripts_of(cells),
                           .value = total,
                           .base = target.base,
                           .combine = target.combine};
  launch_map(variant, {.family = plan::Family::Plain, .axes = cells, .outputs = {merge}}, "merge");
}

void launch_block_copies(VariantBuilder& variant, const plan::Kernel& planned) {
  const plan::Kernel kernel = with_merged_axes(variant, planned);
  const plan::Output& target = kernel.outputs.front();
  const Axes cells = cells_of(variant, target.tensor);
  const sym::Expr count = count_points(cells);
  const int64_t capacity = std::clamp<int64_t>(count.constant().value_or(4096), 1, 4096);
  const int64_t threads = variant.tile(variant.threads_up_to(512), 32);
  variant.assume_at_most(count, capacity);
  variant.assume_at_most(variant.tile(64, 2) * count + variant.tile(16384, 1), count_points(kernel.axes));

  const plan::Axis& last = kernel.axes.back();
  const Values values = values_of(kernel.outputs);
  const int64_t lanes = can_vectorize(values, last.index)
                            ? choose_gpu_lanes(variant, touches_of(variant, values, {}), kernel.axes, last)
                            : 1;
  Axes grid = kernel.axes;
  grid.back().extent = sym::floordiv(last.extent, lanes);
  const sym::Expr blocks = variant.define(
      "blocks", sym::min(variant.tuned("scatter_copies", 4, {1, 2}) * variant.program().processors,
                         sym::ceildiv(count_points(grid), 4 * threads)));

  Builder builder(variant, "copies", lanes);
  const Value start = reducer_of(target).start[0];
  const int copy = builder.allocate(Memory::Space::Shared, "copy", start.type(), capacity);
  builder.loop("cell", builder.thread(), count, threads,
               [&](sym::Expr cell) { builder.store(builder.access(copy, cell), start); });
  builder.emit(Barrier{});
  builder.loop(
      "vector", builder.block() * threads + builder.thread(), count_points(grid), blocks * threads,
      [&](sym::Expr vector) {
        std::vector<sym::Expr> coordinates = builder.split(vector, grid);
        coordinates.back() = coordinates.back() * lanes + builder.lane();
        const plan::Output output = at(point_at(grid, coordinates), target);
        Value offset = index(0);
        for (size_t axis = 0; axis < cells.size(); ++axis) {
          offset =
              apply(Op::Add, {apply(Op::Mul, {offset, index(cells[axis].extent)}), output.subscripts[axis]});
        }
        const Value value = builder.broadcast(output.value);
        builder.emit(Accumulate{builder.for_each_lane(builder.access(copy, offset, output.condition)), value,
                                target.combine});
      });
  builder.emit(Barrier{});
  builder.loop("cell", builder.thread(), count, threads, [&](sym::Expr cell) {
    const Value value = builder.load(builder.access(copy, cell));
    const Access to =
        builder.access(target.tensor, at(point_at(cells, builder.split(cell, cells)), subscripts_of(cells)),
                       apply(Op::NotEqual, {value, start}));
    builder.emit(Accumulate{to, value, target.combine});
  });
  builder.launch_gpu(
      blocks, threads,
      fmt::format("Scatter over {}; each block gathers in shared memory first", describe(kernel.axes)));
}

}  // namespace

void lower_scatter(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  const plan::Output& output = kernel.outputs.front();
  const bool order_matters = output.combine == Update::Combine::Overwrite ||
                             is_complex(output.value.type()) ||
                             (is_float(output.value.type()) && output.combine <= Update::Combine::Mul);
  const bool keeps_order = choice.options().deterministic && order_matters;
  if (choice.is_gpu() && (keeps_order || !is_atomic(output))) return lower_map(choice, in_order(kernel));
  if (!keeps_order && can_use_copies(kernel)) {
    choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
      (choice.is_gpu() ? launch_block_copies : launch_thread_copies)(variant, kernel);
    });
  }
  lower_map(choice, kernel);
}

}  // namespace tdslc::loops
