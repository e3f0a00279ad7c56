#include "compiler/loops/contract_gpu_slabs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <ranges>

#include "compiler/optimize/cost.h"

namespace tdslc::loops::gpu {

Cuts::Cuts(const Problem& problem, Type element)
    : k(Boxes::along_last(problem.k, kBoxLineBytes / bytes_of(element))),
      sides{Boxes::along_last(problem.sides[0].axes, kSlabRows),
            Boxes::along_last(problem.sides[1].axes, kSlabRows)} {
  if (std::ranges::all_of(problem.sides[0].operands, &Operand::runs_along_k)) {
    sides[0] = Boxes::fitted(problem.sides[0].axes, kSlabRows);
  }
}

sym::Expr Cuts::tiles_along(size_t side, const SlabShape& shape) const {
  return sym::ceildiv(sides[side].count(), shape.slabs[side] * (side == 0 ? shape.cluster : 1));
}

sym::Expr count_tiles(const Problem& problem, const Cuts& cuts, const SlabShape& shape) {
  return count_points(problem.batch) * cuts.tiles_along(0, shape) * cuts.tiles_along(1, shape) *
         shape.cluster;
}

namespace {

// A read's guard, which also speaks of the windows that need none. Each then takes one axis of a map, not
// two.
Value with_guarded_windows(const VariantBuilder& variant, const Problem& problem, size_t side, Value read) {
  const std::vector<sym::Expr>& shape = variant.program().plan.function.tensors[read.id()].shape;
  const std::vector<sym::Expr> windows = windows_in(problem, side);
  Value guard = read.guard();
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) {
    const sym::Expr subscript = read[axis].as_index().value_or(0);
    if (std::ranges::count(windows, subscript) > 0 && !subscript.uses(problem.k.back().index))
      guard = both(guard, in_range(read[axis], shape[axis]));
  }
  return guard;
}

}  // namespace

std::optional<BoxAccess> operand_access(VariantBuilder& variant, const Problem& problem, Type element,
                                        size_t side, const Operand& operand) {
  const Cuts cuts(problem, element);
  const Value read = operand.value;
  // Past the end of k the cells must be zeros, which a window's need not be.
  if (read.guard().uses(problem.k.back().index)) return std::nullopt;
  const auto under = [&](Value guard) {
    return as_box_access(variant, read.id(), read.subscripts(), guard,
                         operand.runs_along_k ? cuts.k : cuts.sides[side],
                         operand.runs_along_k ? cuts.sides[side] : cuts.k, problem.batch);
  };
  auto access = under(read.guard());
  if (!access) access = under(with_guarded_windows(variant, problem, side, read));
  for (const Boxes* boxes : {&cuts.k, &cuts.sides[side]}) {
    if (!access || boxes->axes.size() == 1 || variant.options().tiny_tiles) continue;
    sym::Expr padded = boxes->count();
    for (const int64_t length : boxes->sides) padded = padded * length;
    access->conditions.push_back(at_most(padded, 2 * count_points(boxes->axes)));
    if (!variant.is_possible(access->conditions.back())) return std::nullopt;
  }
  return access;
}

int64_t slabs_per_stage(const Problem& problem, const SlabShape& shape) {
  return shape.slabs[0] * std::ssize(problem.sides[0].operands) +
         shape.slabs[1] * std::ssize(problem.sides[1].operands);
}

namespace {

// In cycles. A step is bound by the tensor cores, by shared memory, or by the level 2 cache.
double estimate(const VariantBuilder& variant, const Problem& problem, const Cuts& cuts,
                const SlabShape& shape) {
  const auto processors = static_cast<double>(nominal_processors(variant));
  const double tiles = optimize::typical(count_tiles(problem, cuts, shape));
  const double steps = optimize::typical(cuts.k.count());
  const double shares = std::clamp(std::floor(processors / tiles), 1.0, std::ceil(steps / 4));
  const auto squares = static_cast<double>(shape.slabs[0] * shape.slabs[1] * std::ssize(problem.products));
  const auto shared = static_cast<double>(shape.slabs[1] * std::ssize(problem.sides[1].operands));
  const auto received = static_cast<double>(slabs_per_stage(problem, shape));
  const double fetched = received - (shape.cluster == 1 ? 0 : shared / 2);
  const double busy = std::min(1.0, tiles * shares / processors);
  const double moved = received + squares + squares / static_cast<double>(shape.slabs[1]);
  const double step = std::max({128 * squares, 66 * moved, 190 * fetched * busy}) + 10 * fetched;
  const double results = 400 * squares / static_cast<double>(shape.groups());
  const double merge = shares == 1 ? 0 : 5000 + 16 * tiles * shares * squares;
  const double cluster = shape.cluster == 1 ? 0 : 1000;
  return std::ceil(tiles / processors) * (std::ceil(steps / shares) * step + results + 500) + merge + cluster;
}

std::vector<SlabShape> shapes_for(const Problem& problem, Sizes sizes) {
  std::vector<SlabShape> shapes;
  for (const std::array<int64_t, 2> slabs :
       {std::array<int64_t, 2>{2, 4}, {4, 2}, {2, 3}, {2, 2}, {4, 1}, {2, 1}, {1, 4}, {1, 2}, {1, 1}}) {
    // A warpgroup has registers for the sums of four squares.
    if (slabs[0] * slabs[1] * std::ssize(problem.products) > 4 * SlabShape{slabs}.groups() ||
        slabs_per_stage(problem, {slabs}) > kRingSlabs / 2)
      continue;
    if (problem.is_fixed() || sizes != Sizes::Any) shapes.push_back({slabs, 2});
    if (problem.is_fixed() || (sizes == Sizes::Any && slabs[0] * slabs[1] <= 4)) shapes.push_back({slabs, 1});
  }
  return shapes;
}

double least_estimate(const VariantBuilder& variant, const Problem& problem, Type element) {
  double least = std::numeric_limits<double>::infinity();
  for (const SlabShape& shape : shapes_for(problem, Sizes::Any))
    least = std::min(least, estimate(variant, problem, Cuts(problem, element), shape));
  return least;
}

}  // namespace

std::vector<Problem> cut_after_whole_waves(const VariantBuilder& variant, const Problem& problem,
                                           Type element) {
  if (!problem.is_fixed() || !problem.batch.empty() || variant.options().fewest_kernels) return {problem};
  const Cuts cuts(problem, element);
  const int64_t processors = nominal_processors(variant);
  std::vector<Problem> best = {problem};
  double least = least_estimate(variant, problem, element);
  const auto launch = static_cast<double>(variant.tile(6000, -6000));  // cycles
  for (const SlabShape& shape : shapes_for(problem, Sizes::Any)) {
    const int64_t tiles = *count_tiles(problem, cuts, shape).constant();
    for (const size_t side : {0, 1}) {
      const int64_t rows = *problem.rows(side).constant();
      const int64_t across = tiles / *cuts.tiles_along(side, shape).constant();
      const int64_t first = tiles / processors * processors / across * (side == 0 ? shape.cluster : 1) *
                            shape.slabs[side] * kSlabRows;
      if (problem.sides[side].axes.size() > 1 || first == 0 || first >= rows) continue;
      const std::vector<Problem> parts = {problem.part(side, 0, first), problem.part(side, first, rows)};
      const double cycles =
          least_estimate(variant, parts[0], element) + launch + least_estimate(variant, parts[1], element);
      if (cycles < least) std::tie(best, least) = std::pair(parts, cycles);
    }
  }
  return best;
}

SlabShape choose_slabs(VariantBuilder& variant, const Problem& problem, const Cuts& cuts, Sizes sizes) {
  std::vector<SlabShape> shapes = shapes_for(problem, sizes);
  if (problem.is_fixed()) {
    std::ranges::stable_sort(shapes, {},
                             [&](const SlabShape& shape) { return estimate(variant, problem, cuts, shape); });
    // A shape is named by its rows, columns and cluster, as decimal digits.
    std::vector<int64_t> best;
    for (const SlabShape& shape : shapes | std::views::take(6))
      best.push_back(100 * shape.slabs[0] + 10 * shape.slabs[1] + shape.cluster);
    return shapes[std::ranges::find(best, variant.tuned("product_tile", best[0], best)) - best.begin()];
  }
  if (sizes == Sizes::Any) return shapes[0];
  if (sizes == Sizes::Least || sizes == Sizes::Few) {
    const SlabShape small = {{1, sizes == Sizes::Least ? 1 : 2}, 1};
    const sym::Expr tiles = count_tiles(problem, cuts, small);
    variant.assume_at_most(tiles, nominal_processors(variant));
    if (sizes == Sizes::Few) variant.assume_at_most(nominal_processors(variant) * 2 / 3, tiles);
    return small;
  }
  // A side that is known to be short gets no wider a tile than it fills.
  const int64_t widest =
      std::min<int64_t>(cuts.sides[1].count().constant().value_or(4), sizes == Sizes::Tall ? 2 : 4);
  const SlabShape middle = {{2, 3}, 2};
  const SlabShape shape =
      sizes == Sizes::Middle
          ? middle
          : *std::ranges::find_if(shapes, [&](const SlabShape& each) { return each.slabs[1] <= widest; });
  if (!variant.is_contiguous() || variant.options().tiny_tiles) {
    variant.assume_at_most(variant.tile(32, sizes == Sizes::Middle ? 6 : 4),
                           count_tiles(problem, cuts, shape));
    return shape;
  }
  // With its last wave, it must cost at most a fifth more than the tiles of the variant for any sizes.
  const auto cost = [&](const SlabShape& each) {
    return sym::ceildiv(count_tiles(problem, cuts, each), nominal_processors(variant)) * each.slabs[0] *
           each.slabs[1];
  };
  if (sizes == Sizes::Middle) variant.assume_at_most(10 * cost(middle), 9 * cost({{2, 4}, 2}));
  variant.assume_at_most(5 * cost(shape), 6 * cost(choose_slabs(variant, problem, cuts, Sizes::Any)));
  variant.assume_at_most(nominal_processors(variant) / 2, count_tiles(problem, cuts, shape));
  return shape;
}

}  // namespace tdslc::loops::gpu
