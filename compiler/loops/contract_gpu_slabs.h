// How Hopper's kernels cut a contraction into slabs, and how many of those make a tile.
#pragma once

#include "compiler/loops/contract_gpu.h"
#include "compiler/loops/contract_gpu_boxes.h"

namespace tdslc::loops::gpu {

// All the shared memory that the results leave to the ring of stages.
constexpr int64_t kRingSlabs = 24;

struct SlabShape {
  std::array<int64_t, 2> slabs;  // of a tile, along m and n
  int64_t cluster = 1;           // tiles, one above the other, that share their columns

  int64_t groups() const { return slabs[0] == 1 ? 1 : 2; }  // warpgroups, which divide the rows
  int64_t warps() const { return 4 * groups(); }
  int64_t slabs_per_group() const { return slabs[0] / groups(); }
  int64_t cells() const { return slabs_per_group() * slabs[1] * kSlabCells; }  // of a thread
};

// A step of k, and a slab of either side.
struct Cuts {
  Boxes k;
  std::array<Boxes, 2> sides;

  Cuts(const Problem& problem, Type element);
  // Along m, in clusters.
  sym::Expr tiles_along(size_t side, const SlabShape& shape) const;
};

sym::Expr count_tiles(const Problem& problem, const Cuts& cuts, const SlabShape& shape);
int64_t slabs_per_stage(const Problem& problem, const SlabShape& shape);
// The problem, or two parts of it, if a last wave of tiles that is mostly idle would cost more than a
// second launch with smaller ones.
std::vector<Problem> cut_after_whole_waves(const VariantBuilder& variant, const Problem& problem,
                                           Type element);
// Assumes the sizes that the shape suits.
SlabShape choose_slabs(VariantBuilder& variant, const Problem& problem, const Cuts& cuts, Sizes sizes);

// Nothing, if the operand's slabs are not boxes of its tensor, or would be mostly empty.
std::optional<BoxAccess> operand_access(VariantBuilder& variant, const Problem& problem, Type element,
                                        size_t side, const Operand& operand);

}  // namespace tdslc::loops::gpu
