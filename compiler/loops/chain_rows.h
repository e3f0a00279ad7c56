// The running states of the rows that a thread works on, whatever the layout of their cells.
#pragma once

#include <functional>

#include "compiler/loops/chain_work.h"

namespace tdslc::loops::chain {

// Where a value of each cell is: a memory, and an offset from the thread's row and its cell of that row.
struct CellArray {
  int memory = 0;
  std::function<sym::Expr(sym::Expr slot, sym::Expr cell)> offset;
};

// A thread has some rows, in numbered slots, and some of their cells in each step.
struct CellLayout {
  int64_t tile_columns = 1;
  sym::Expr slots = 1;
  std::function<sym::Expr(sym::Expr slot)> row;  // in the tile; on a CPU a slot is a vector of rows
  int64_t cells = 1;
  sym::Expr first_column;                           // in the tile
  std::function<sym::Expr(sym::Expr cell)> column;  // from the first; it rises
  int64_t threads = 1;                              // neighbours, which share their rows
  std::vector<CellArray> scores, weights;           // weights may take the place of scores
};

class RowStates {
 public:
  RowStates(Builder& builder, const Problem& problem, const Work& work, CellLayout layout);

  void begin(const Item& item);
  // Takes in one step's scores, and writes its weights. Every thread of a block must get here.
  void fold(const Item& item, sym::Expr step);
  // The same for a step that may lie anywhere, also past the item's last.
  void fold_edge(const Item& item, sym::Expr step);
  // What a product's earlier sums must be multiplied by before the last step's weights are added; or nothing.
  Value rescaling(size_t product, sym::Expr slot);

  // Visits a slot's places along the width, from the item's first, with the products' sums there.
  using WidthVisitor = std::function<void(sym::Expr place, const Values& sums)>;
  using Widths = std::function<void(sym::Expr slot, const Outputs& outputs, const WidthVisitor& visit)>;
  // `tile_width` is the most that those places reach.
  void store(const Item& item, int64_t tile_width, const Widths& widths);

  // A loop that a GPU unrolls.
  void repeat(const std::string& name, sym::Expr count, const std::function<void(sym::Expr)>& body,
              bool is_tight = false);

 private:
  class Step;
  Access state_at(int memory, sym::Expr slot);
  sym::Expr used_slots(const Item& item) const;
  Point row_at(const Item& item, sym::Expr slot);
  void fold(const Item& item, sym::Expr step, bool is_edge);
  Replacements final_states(sym::Expr slot);

  Builder& builder_;
  const Problem& problem_;
  const Work& work_;
  CellLayout layout_;
  bool is_gpu_;
  std::vector<std::vector<int>> states_;  // by fold, and by its state
  std::vector<int> row_values_;
  int rescalings_ = 0;
};

}  // namespace tdslc::loops::chain
