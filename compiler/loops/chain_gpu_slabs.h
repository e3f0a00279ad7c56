// How Hopper's kernel cuts a chain into slabs of 64 by 64, and where it copies them from.
#pragma once

#include "compiler/loops/chain.h"
#include "compiler/loops/contract_gpu_boxes.h"

namespace tdslc::loops::chain {

constexpr int64_t kLongestResident = 256;  // of a depth whose rows stay in shared memory, and of a width

// The 16-bit type that holds every operand and weight of the chain exactly.
std::optional<Type> tensor_core_type(const plan::Chain& chain);

struct GroupShape {
  int64_t groups = 2;                // warpgroups, of 64 rows each
  int64_t column_slabs = 2;          // of a step
  std::vector<int64_t> depth_slabs;  // of each score, in one stage
  int64_t width_slabs = 0;
  bool is_deep = false;   // a step takes many stages, each of which has the rows' slabs too
  bool overlaps = false;  // a step's cells are folded while the last step's products run
  int64_t row_stages = 1, stages = 2;
};

// Depths and widths that are not known are assumed to be at most `longest`; with 0, the chain is deep.
std::optional<GroupShape> choose_groups(VariantBuilder& variant, const Problem& problem, int64_t longest);

// An operand as box copies see it.
struct SlabSource {
  gpu::BoxAccess access;
  std::map<sym::Expr, Value> subscripts;  // what some of the access's indices stand for
  bool runs_along_k = true;
  int64_t lines = kSlabRows;  // of one box; fewer where the columns lie in short pages
  // Where a box is chosen by data: whether it lies outside its tensor, and a value with the checks of a
  // column.
  Value is_outside, checks;
};

// Copies the value to scratch first, if boxes cannot be taken from its tensor. A product sums over `k`.
std::optional<SlabSource> slab_source(VariantBuilder& variant, const Problem& problem, Type element,
                                      Value value, const plan::Axis& side, const plan::Axis& k);

}  // namespace tdslc::loops::chain
