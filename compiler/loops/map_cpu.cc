// Pointwise kernels on a CPU: a task is a run of the last axis, or a tile of two axes.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/loops/map.h"
#include "compiler/loops/stream_cpu.h"
#include "compiler/loops/unswitch.h"

namespace tdslc::loops {

namespace {

bool is_subscript(const plan::Output& output, sym::Expr index) {
  return std::ranges::count(output.subscripts, tensor::index(index)) > 0;
}

// The outputs' values, and the cells that they combine those with.
Values touched_values(const Outputs& outputs) {
  Values values = values_of(outputs);
  for (const plan::Output& output : outputs) {
    if (output.combine != tensor::Update::Combine::Overwrite)
      values.push_back(tensor::read(output.tensor, output.value.type(), output.subscripts, output.condition));
  }
  return values;
}

sym::Expr choose_lanes(VariantBuilder& variant, const plan::Kernel& kernel) {
  if (kernel.axes.empty() || !kernel.inner.empty()) return 1;
  const plan::Axis& last = kernel.axes.back();
  // Two lanes of a scatter must not meet in a cell.
  if (kernel.family == plan::Family::Scatter && !is_subscript(kernel.outputs.front(), last.index)) return 1;
  if (last.extent.constant().value_or(4) < 4 || !can_vectorize(values_of(kernel.outputs), last.index))
    return 1;
  return variant.program().cpu_lanes;
}

// Fetches one row of the tile that a read has at a corner. Its four quarters take turns, as memory serves
// several streams faster than one.
void fetch_tile_row(Builder& builder, const Touch& touch, sym::Expr down, Point corner, sym::Expr turn,
                    int64_t side) {
  corner.coordinates[down] =
      corner.coordinates[down] + sym::mod(turn, 4) * (side / 4) + sym::floordiv(turn, 4);
  const sym::Expr start = builder.let("next", sym::substitute(touch.offset, corner.coordinates));
  builder.loop("ahead", 0, side, kCacheLine / bytes_of(touch.type), [&](sym::Expr ahead) {
    builder.emit(Prefetch{{builder.memory_of(touch.tensor), start + ahead}});
  });
}

void launch_tiles(VariantBuilder& variant, const plan::Kernel& kernel, const Transposition& transposition,
                  const std::string& role) {
  const int64_t side = variant.tile(variant.tuned("transpose_side", 64, {32, 128}), 16);
  const plan::Axis columns = kernel.axes.back();
  const plan::Axis rows = kernel.axes[transposition.axis];
  Axes grid = kernel.axes;
  for (plan::Axis* tiled : {&grid[transposition.axis], &grid.back()})
    tiled->extent = sym::ceildiv(tiled->extent, side);

  Builder builder(variant, role, variant.program().cpu_lanes);
  const Value streams = should_stream(variant, {}, kernel.outputs, count_points(kernel.axes));
  builder.tasks("tile", [&](sym::Expr task) {
    Point corner = point_at(grid, builder.split(task, grid));
    const sym::Expr top = corner.coordinates[rows.index] = corner.coordinates[rows.index] * side;
    const sym::Expr left = corner.coordinates[columns.index] = corner.coordinates[columns.index] * side;
    const sym::Expr height = builder.let("height", sym::min(side, rows.extent - top));
    const sym::Expr width = builder.let("width", sym::min(side, columns.extent - left));
    std::vector<int> tiles;
    for (const Touch& touch : transposition.reads) {
      const int source = builder.memory_of(touch.tensor);
      tiles.push_back(builder.allocate(
          Memory::Space::Private, builder.kernel().memories[source].name + "_tile", touch.type, side * side));
      builder.emit(CopyTransposed{builder.access(tiles.back(), 0),
                                  builder.access(source, sym::substitute(touch.offset, corner.coordinates)),
                                  side, sym::substitute(*touch.slope(columns.index), corner.coordinates),
                                  width, height});
    }
    Point next = point_at(grid, builder.split(task + 1, grid));
    for (const sym::Expr tiled : {rows.index, columns.index})
      next.coordinates[tiled] = next.coordinates[tiled] * side;
    builder.loop(rows.index.name(), 0, height, 1, [&](sym::Expr row) {
      for (const Touch& touch : transposition.reads)
        fetch_tile_row(builder, touch, columns.index, next, row, side);
      for_each_vector(builder, columns.index.name(), 0, width, true, [&](sym::Expr column) {
        Point point = corner;
        point.coordinates[rows.index] = top + row;
        point.coordinates[columns.index] = left + column;
        for (size_t k = 0; k < tiles.size(); ++k) {
          builder.remember(at(point, transposition.reads[k].read),
                           builder.load(builder.access(tiles[k], row * side + column)));
        }
        store(builder, at(point, kernel.outputs), streams);
      });
    });
  });
  builder.launch_cpu(count_points(grid), side * side * cost_of_point(values_of(kernel.outputs)),
                     fmt::format("Map over {}; {} by {} tiles of {} and {} are transposed in cache",
                                 describe(kernel.axes), side, side, rows.index.name(), columns.index.name()));
}

}  // namespace

void launch_map_cpu(VariantBuilder& variant, const plan::Kernel& planned, const std::string& role) {
  const plan::Kernel kernel = with_merged_axes(variant, planned);
  if (const auto transposition = find_transposition(variant, kernel))
    return launch_tiles(variant, kernel, *transposition, role);

  Builder builder(variant, role, choose_lanes(variant, kernel));
  const int64_t cost = cost_of_point(values_of(kernel.outputs));
  const int64_t run = variant.tile(cost > 256 ? 64 : 4096, 48);
  const bool has_runs = !kernel.axes.empty() && kernel.inner.empty();
  const sym::Expr length = has_runs ? kernel.axes.back().extent : 1;
  Axes grid = kernel.axes;
  if (has_runs) grid.back() = {sym::Expr::new_index("run"), sym::ceildiv(length, run)};

  // Short rows go several to a task, which saves the divisions that find each one.
  const bool has_bands = has_runs && grid.size() > 1;
  const sym::Expr band = has_bands ? variant.define("rows", sym::max(sym::floordiv(run, length), 1)) : 1;
  if (has_bands) grid[grid.size() - 2].extent = sym::ceildiv(grid[grid.size() - 2].extent, band);

  const Value streams = should_stream(variant, {}, kernel.outputs, count_points(kernel.axes));
  const auto do_tasks = [&](sym::Expr task, sym::Expr count) {
    std::vector<sym::Expr> coordinates = builder.split(task, grid);
    if (!has_runs) return store_serially(builder, kernel, point_at(grid, coordinates));
    const sym::Expr begin = grid.back().extent == 1 ? 0 : coordinates.back() * run;
    const sym::Expr end = builder.let("end", sym::min(begin + count * run, length));
    const auto store_row = [&] {
      Point row = point_at(without_last(grid), coordinates);
      const Outputs outputs = at(row, kernel.outputs);
      const sym::Expr along = kernel.axes.back().index;
      std::vector<Stream> ahead = streams_in(variant, values_of(kernel.outputs), kernel.axes);
      for (Stream& stream : ahead) stream.offset = sym::substitute(stream.offset, row.coordinates);
      if (has_bands) {
        row.coordinates[along] = begin;
        fetch_picked_rows(builder, touched_values(kernel.outputs), kernel.axes[grid.size() - 2].index, along,
                          end - begin, row);
      }
      const bool is_for_whole_row = outputs.size() == 1 && !outputs[0].condition.uses(along);
      unswitch(builder, is_for_whole_row ? outputs[0].condition : tensor::boolean(true),
               [&] { store_run(builder, outputs, along, begin, end, streams, ahead); });
    };
    if (band == 1) return store_row();
    const plan::Axis& rows = kernel.axes[grid.size() - 2];
    const sym::Expr top = coordinates[grid.size() - 2] * band;
    builder.loop(rows.index.name(), top, builder.let("bottom", sym::min(top + band, rows.extent)), 1,
                 [&](sym::Expr row) {
                   coordinates[grid.size() - 2] = row;
                   store_row();
                 });
  };
  // A thread's runs of a single row are walked as one, which has only two ragged edges.
  const sym::Expr first = builder.kernel().first;
  if (has_runs && !has_bands) {
    do_tasks(first, builder.kernel().last - first);
  } else {
    builder.tasks("task", [&](sym::Expr task) { do_tasks(task, 1); });
  }

  const std::string schedule =
      fmt::format("{} over {}{}", name_of(kernel.family), describe(kernel.axes),
                  builder.lanes() == 1 ? "" : "; vectors along " + kernel.axes.back().index.name());
  if (kernel.family != plan::Family::Scatter)
    return builder.launch_cpu(count_points(grid), band * sym::min(length, run) * cost, schedule);
  // Threads share out only the leading axes whose points write different cells.
  size_t parallel = 0;
  while (parallel < grid.size() && is_subscript(kernel.outputs.front(), kernel.axes[parallel].index))
    ++parallel;
  builder.launch_cpu_in_runs(count_points(grid),
                             count_points(Axes(grid.begin() + static_cast<ptrdiff_t>(parallel), grid.end())),
                             schedule);
}

}  // namespace tdslc::loops
