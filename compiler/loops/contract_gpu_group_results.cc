#include "compiler/loops/contract_gpu_group_results.h"

#include <algorithm>

#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr int64_t kWarpRows = 16;
constexpr int64_t kResultBoxes = 2;  // that a warp may have on their way out

}  // namespace

GroupPlace place_in_groups(Builder& builder, const SlabShape& shape) {
  const auto axis = [](const char* name, int64_t extent) {
    return plan::Axis{sym::Expr::new_index(name), extent};
  };
  const auto place = builder.split(
      builder.thread(), {axis("warpgroup", shape.groups()), axis("warp", 4), axis("in_warp", kWarp)});
  return {place[0], place[1], place[2], builder.split(place[2], {axis("group", 8), axis("in_group", 4)})};
}

void GroupResults::store_best(const TileGrid::Tile& tile, const Outputs& outputs) {
  if (store_in_boxes(tile, outputs)) return;
  const bool has_pairs = choose_width(builder_.variant(), {}, outputs, problem_.sides[1].axes.back(), 2) == 2;
  has_pairs || sums_.size() > 2 ? store_directly(tile, outputs) : store_by_rows(tile, outputs);
}

void GroupResults::finish() {
  if (has_result_boxes_) builder_.emit(Matrix{.op = Matrix::Op::WaitForStores, .options = {0}});
}

void GroupResults::for_each_patch(const TileGrid::Tile& tile, const std::function<void(const Patch&)>& body) {
  repeat(builder_, "m_slab", shape_.slabs_per_group(), [&](sym::Expr m_slab) {
    Patch patch;
    patch.m_corner = joined(
        tile.point,
        cuts_.sides[0].corner(builder_, tile.place[0] + own_.group * shape_.slabs_per_group() + m_slab));
    for (const int half : {0, 1}) {
      patch.rows[half] = cuts_.sides[0].inside(builder_, patch.m_corner,
                                               own_.warp * kWarpRows + half * 8 + own_.in_fragment[0],
                                               shape_.slabs[0] * shape_.cluster);
    }
    repeat(builder_, "n_slab", shape_.slabs[1], [&](sym::Expr n_slab) {
      patch.n_corner = cuts_.sides[1].corner(builder_, tile.place[1] + n_slab);
      patch.number = m_slab * shape_.slabs[1] + n_slab;
      patch.first_cell = patch.number * kSlabCells;
      body(patch);
    });
  });
}

// The outputs at a thread's cells in one of a patch's fragments: both, or with a `part`, that one.
Outputs GroupResults::outputs_in(const Patch& patch, const Outputs& outputs, sym::Expr fragment, int half,
                                 std::optional<sym::Expr> part) {
  const Point column = cuts_.sides[1].inside(
      builder_, patch.n_corner, fragment * 8 + own_.in_fragment[1] * 2 + part.value_or(0), shape_.slabs[1]);
  const Point point =
      joined(patch.rows[half], with_lanes(builder_, column, problem_.sides[1].axes, part ? 1 : 2));
  return outputs_at(builder_, problem_, outputs, point, sums_,
                    patch.first_cell + fragment * 4 + half * 2 + part.value_or(builder_.lane()));
}

void GroupResults::store_directly(const TileGrid::Tile& tile, const Outputs& outputs) {
  const int64_t width = choose_width(builder_.variant(), {}, outputs, problem_.sides[1].axes.back(), 2);
  for_each_patch(tile, [&](const Patch& patch) {
    repeat(builder_, "fragment", kSlabRows / 8, [&](sym::Expr fragment) {
      repeat(builder_, "column", 2 / width, [&](sym::Expr part) {
        for (const int half : {0, 1})
          store(builder_,
                outputs_in(patch, outputs, fragment, half, width == 1 ? std::optional(part) : std::nullopt));
      });
    });
  });
}

// Where cells must be stored one by one, a warp first trades its fragments for runs of 32 along a row.
void GroupResults::store_by_rows(const TileGrid::Tile& tile, const Outputs& outputs) {
  constexpr int64_t kSize = kWarpRows * kWarp;
  std::vector<int> runs;
  for (const Value state : problem_.states)
    runs.push_back(builder_.allocate(Memory::Space::Shared, "runs", state.type(), shape_.warps() * kSize));
  // The xor spreads a fragment's rows over the banks.
  const auto place = [&](sym::Expr row, sym::Expr column, int64_t width) {
    const Value swizzled = apply(Op::Xor, {index(column), index(sym::mod(row, 4) * (8 / width))});
    return (own_.group * 4 + own_.warp) * kSize + row * kWarp + builder_.let("column", swizzled) * width;
  };
  for_each_patch(tile, [&](const Patch& patch) {
    repeat(builder_, "run", kSlabRows / kWarp, [&](sym::Expr run) {
      builder_.emit(Matrix{.op = Matrix::Op::SyncWarp});
      repeat(builder_, "fragment", kWarp / 8, [&](sym::Expr fragment) {
        const sym::Expr to =
            place(own_.in_fragment[0], fragment * 4 + own_.in_fragment[1], 2) + builder_.lane();
        const sym::Expr from = patch.first_cell + (run * (kWarp / 8) + fragment) * 4 + builder_.lane();
        for (size_t state = 0; state < runs.size(); ++state) {
          for (const int half : {0, 1}) {
            builder_.store(builder_.access(runs[state], to + half * 8 * kWarp),
                           builder_.load(builder_.access(sums_[state], from + half * 2)));
          }
        }
      });
      builder_.emit(Matrix{.op = Matrix::Op::SyncWarp});
      const Point column =
          cuts_.sides[1].inside(builder_, patch.n_corner, run * kWarp + own_.in_warp, shape_.slabs[1]);
      repeat(builder_, "row", kWarpRows, [&](sym::Expr row) {
        const Point point = cuts_.sides[0].inside(builder_, patch.m_corner, own_.warp * kWarpRows + row,
                                                  shape_.slabs[0] * shape_.cluster);
        store(builder_, outputs_at(builder_, problem_, outputs, joined(point, column), runs,
                                   place(row, own_.in_warp, 1)));
      });
    });
  });
}

// A warp writes its results to shared memory a box at a time, and goes on while they are copied out.
bool GroupResults::store_in_boxes(const TileGrid::Tile& tile, const Outputs& outputs) {
  const Type type = outputs[0].value.type();
  const int64_t bytes = bytes_of(type);
  const Axes& n = problem_.sides[1].axes;
  const auto is_plain = [&](const plan::Output& output) {
    return output.condition.is(1) && output.value.type() == type;
  };
  if (!std::ranges::all_of(outputs, is_plain) || (bytes != 2 && bytes != 4)) return false;
  const int64_t line = kBoxLineBytes / bytes;
  std::vector<BoxAccess> accesses;
  for (const plan::Output& output : outputs) {
    const auto access =
        as_box_access(builder_.variant(), output.tensor, output.subscripts, boolean(true),
                      Boxes::along_last(n, line), cuts_.sides[0].parts(kWarpRows), problem_.batch);
    if (!access) return false;
    accesses.push_back(*access);
  }
  if (choose_width(builder_.variant(), {}, outputs, n.back(), 2) == 1) return false;

  has_result_boxes_ = true;
  const int first_map = static_cast<int>(builder_.kernel().matrix_needs.maps.size());
  std::vector<int> results;  // the thread's part of each output's box
  for (const BoxAccess& access : accesses) {
    add_map(builder_, access);
    results.push_back(builder_.allocate(Memory::Space::Private, "results", type, line / 2));
  }
  const int64_t per_patch = kSlabRows / line;
  const int64_t count = std::ssize(outputs);
  // A tile must start with the buffer that has been on its way out the longest.
  const int64_t buffers =
      shape_.cells() / kSlabCells * per_patch * count % kResultBoxes == 0 ? kResultBoxes : 1;
  const int boxes = builder_.allocate(Memory::Space::Shared, "result_boxes", type,
                                      shape_.warps() * buffers * kWarpRows * line);
  for_each_patch(tile, [&](const Patch& patch) {
    repeat(builder_, "box", per_patch, [&](sym::Expr box) {
      repeat(builder_, "fragment", line / 8, [&](sym::Expr fragment) {
        for (const int half : {0, 1}) {
          const Outputs here = outputs_in(patch, outputs, box * (line / 8) + fragment, half, std::nullopt);
          for (int which = 0; which < count; ++which)
            builder_.store(pair_of(results[which], fragment, half), here[which].value);
        }
      });
      const Point corner = joined(cuts_.sides[0].inside(builder_, patch.m_corner, own_.warp * kWarpRows, 1),
                                  cuts_.sides[1].inside(builder_, patch.n_corner, box * line, 1));
      for (int which = 0; which < count; ++which) {
        const sym::Expr buffer = (own_.group * 4 + own_.warp) * buffers +
                                 sym::mod((patch.number * per_patch + box) * count + which, buffers);
        const sym::Expr first = builder_.let("buffer", buffer) * (kWarpRows * line);
        builder_.emit(Matrix{.op = Matrix::Op::WaitForStores, .options = {static_cast<int>(buffers - 1)}});
        fill_box(boxes, first, results[which], bytes);
        builder_.emit(Matrix{.op = Matrix::Op::StoreBox,
                             .arguments = accesses[which].coordinates_at(corner),
                             .reads = {{boxes, first}},
                             .writes = {{builder_.memory_of(outputs[which].tensor), 0}},
                             .options = {first_map + which}});
      }
    });
  });
  return true;
}

Access GroupResults::pair_of(int results, sym::Expr fragment, int half) {
  return builder_.access(results, fragment * 4 + half * 2 + builder_.lane());
}

void GroupResults::fill_box(int boxes, sym::Expr first, int results, int64_t bytes) {
  const int64_t line = kBoxLineBytes / bytes;
  repeat(builder_, "fragment", line / 8, [&](sym::Expr fragment) {
    // In pairs of cells: the 16-byte pieces of a line change places by its number.
    const Value swizzled =
        apply(Op::Xor, {index(fragment * 4 + own_.in_fragment[1]), index(own_.in_fragment[0] * (8 / bytes))});
    const sym::Expr column = builder_.let("pair", swizzled) * 2 + builder_.lane();
    for (const int half : {0, 1}) {
      builder_.store(builder_.access(boxes, first + (half * 8 + own_.in_fragment[0]) * line + column),
                     builder_.load(pair_of(results, fragment, half)));
    }
  });
}

void GroupResults::prefetch(const TileGrid::Tile& tile) {
  const auto has_axis_of = [&](const Touch& touch, size_t side) {
    return std::ranges::any_of(problem_.sides[side].axes,
                               [&](const plan::Axis& axis) { return touch.offset.uses(axis.index); });
  };
  for (const Touch& touch : touches_of(builder_.variant(), {}, problem_.outputs)) {
    if (!touch.read || touch.is_nested || !touch.read.guard().is(1) || !has_axis_of(touch, 0) ||
        touch.slope(problem_.sides[1].axes.back().index) != 1 ||
        !std::ranges::all_of(touch.read.subscripts(), [](Value v) { return v.as_index().has_value(); }))
      continue;
    for_each_patch(tile, [&](const Patch& patch) {
      const Point column = cuts_.sides[1].inside(builder_, patch.n_corner,
                                                 own_.in_fragment[1] * (kSlabRows / 4), shape_.slabs[1]);
      for (const Point& row : patch.rows) {
        const Point point = joined(row, column);
        const Access line = {builder_.memory_of(touch.tensor),
                             sym::substitute(touch.offset, point.coordinates)};
        builder_.branch(point.is_inside, [&] { builder_.emit(Prefetch{line}); });
      }
    });
  }
}

}  // namespace tdslc::loops::gpu
