#include "compiler/loops/contract_gpu_slabs.h"

#include <algorithm>
#include <cmath>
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

std::optional<BoxAccess> operand_access(VariantBuilder& variant, const Problem& problem, Type element,
                                        size_t side, const Operand& operand) {
  const Cuts cuts(problem, element);
  const Value read = operand.value;
  // Past the end of k the cells must be zeros, which a window's need not be.
  if (read.guard().uses(problem.k.back().index)) return std::nullopt;
  auto access = as_box_access(variant, read.id(), read.subscripts(), read.guard(),
                              operand.runs_along_k ? cuts.k : cuts.sides[side],
                              operand.runs_along_k ? cuts.sides[side] : cuts.k, problem.batch);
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

}  // namespace

SlabShape choose_slabs(VariantBuilder& variant, const Problem& problem, const Cuts& cuts, Sizes sizes) {
  std::vector<SlabShape> shapes;
  for (const std::array<int64_t, 2> slabs :
       {std::array<int64_t, 2>{2, 4}, {4, 2}, {2, 3}, {2, 2}, {4, 1}, {2, 1}, {1, 4}, {1, 2}, {1, 1}}) {
    if (slabs[0] * slabs[1] * std::ssize(problem.products) > 8 ||
        slabs_per_stage(problem, {slabs}) > kRingSlabs / 2)
      continue;
    if (problem.is_fixed() || sizes != Sizes::Any) shapes.push_back({slabs, 2});
    if (problem.is_fixed() || (sizes == Sizes::Any && slabs[0] * slabs[1] <= 4)) shapes.push_back({slabs, 1});
  }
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
  // A side that is known to be short gets no wider a tile than it fills.
  const int64_t widest =
      std::min<int64_t>(cuts.sides[1].count().constant().value_or(4), sizes == Sizes::Tall ? 2 : 4);
  const SlabShape shape =
      *std::ranges::find_if(shapes, [&](const SlabShape& each) { return each.slabs[1] <= widest; });
  if (!variant.is_contiguous() || variant.options().tiny_tiles) {
    variant.assume_at_most(variant.tile(32, 4), count_tiles(problem, cuts, shape));
    return shape;
  }
  // With its last wave, it must cost at most a fifth more than the tiles of the variant for any sizes.
  const auto cost = [&](const SlabShape& each) {
    return sym::ceildiv(count_tiles(problem, cuts, each), nominal_processors(variant)) * each.slabs[0] *
           each.slabs[1];
  };
  variant.assume_at_most(5 * cost(shape), 6 * cost(choose_slabs(variant, problem, cuts, Sizes::Any)));
  variant.assume_at_most(nominal_processors(variant) / 2, count_tiles(problem, cuts, shape));
  return shape;
}

}  // namespace tdslc::loops::gpu
