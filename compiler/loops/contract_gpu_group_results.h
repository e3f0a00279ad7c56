// How Hopper's warpgroups turn a tile's sums into results in memory.
#pragma once

#include "compiler/loops/contract_gpu_slabs.h"

namespace tdslc::loops::gpu {

// Where a thread stands among those that multiply.
struct GroupPlace {
  sym::Expr group, warp, in_warp;
  std::vector<sym::Expr> in_fragment;  // its row, and its pair of columns
};
GroupPlace place_in_groups(Builder& builder, const SlabShape& shape);

class GroupResults {
 public:
  GroupResults(Builder& builder, const Problem& problem, const Cuts& cuts, const SlabShape& shape,
               const GroupPlace& own, const std::vector<int>& sums)
      : builder_(builder), problem_(problem), cuts_(cuts), shape_(shape), own_(own), sums_(sums) {}

  // What the results read for each cell, such as a residual, comes to the cache while the products run.
  void prefetch(const TileGrid::Tile& tile);
  void store_directly(const TileGrid::Tile& tile, const Outputs& outputs);
  void store_best(const TileGrid::Tile& tile, const Outputs& outputs);
  // After the last tile.
  void finish();

 private:
  // The 16 by 64 sums of a warp.
  struct Patch {
    Point m_corner, n_corner;  // of their slabs; the first has the batch too
    std::array<Point, 2> rows;
    sym::Expr first_cell, number;
  };

  void for_each_patch(const TileGrid::Tile& tile, const std::function<void(const Patch&)>& body);
  Outputs outputs_in(const Patch& patch, const Outputs& outputs, sym::Expr fragment, int half,
                     std::optional<sym::Expr> part);
  void store_by_rows(const TileGrid::Tile& tile, const Outputs& outputs);
  bool store_in_boxes(const TileGrid::Tile& tile, const Outputs& outputs);
  Access pair_of(int results, sym::Expr fragment, int half);
  void fill_box(int boxes, sym::Expr first, int results, int64_t bytes);

  Builder& builder_;
  const Problem& problem_;
  const Cuts& cuts_;
  const SlabShape& shape_;
  const GroupPlace& own_;
  const std::vector<int>& sums_;
  bool has_result_boxes_ = false;
};

}  // namespace tdslc::loops::gpu
