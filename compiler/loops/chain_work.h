// Cuts a chain into items of work: a tile of rows, a piece of the width, and a share of the columns.
#pragma once

#include <functional>

#include "compiler/loops/chain.h"

namespace tdslc::loops::chain {

struct TileShape {
  int64_t rows = 1, columns = 1, width = 1;
};

// A step is one tile of columns.
struct Item {
  Point point;  // the batch, the share and the window's data
  sym::Expr first_row, first_width;
  sym::Expr first_step, end_step;       // there may be none
  sym::Expr first_whole, end_whole;     // the steps in which every cell counts
  std::vector<sym::Expr> begins, ends;  // of the columns that count; they use the row's index

  Value is_whole(sym::Expr step) const;
};

class Work {
 public:
  // The columns are shared out while there are fewer items than `wanted`.
  Work(VariantBuilder& variant, const Problem& problem, TileShape tile, int64_t wanted);

  sym::Expr count() const { return count_points(axes_); }
  Item locate(Builder& builder, sym::Expr number) const;
  // One worker's items. Rounds are dealt out to and fro, which evens out items of falling length.
  void for_each(Builder& builder, sym::Expr worker, sym::Expr workers,
                const std::function<void(const Item&)>& body) const;

  // Emits the store of an item: of its states, or of the results. Both use the folds' placeholders.
  void store(Builder& builder,
             const std::function<void(const Outputs& rows, const Outputs& wide)>& body) const;
  void launch_merge() const;
  std::string describe() const;

 private:
  void add_partials();
  void bound_steps(Builder& builder, Item& item) const;
  void launch_merge(const Pass& pass, const Outputs& outputs, bool is_wide) const;
  Outputs finished(const Outputs& outputs) const;

  VariantBuilder& variant_;
  const Problem& problem_;
  TileShape tile_;
  plan::Axis share_ = {sym::Expr::new_index("share"), 1};
  Axes axes_;  // the batch, the share, the piece of the width, and the tile of rows
  Outputs row_partials_, wide_partials_;
};

}  // namespace tdslc::loops::chain
