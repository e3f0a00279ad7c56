// Short rows of odd lengths have no aligned vectors, but a block's rows together are one aligned run. That
// run passes through shared memory on its way in and out.
#pragma once

#include <vector>

#include "compiler/loops/reduce.h"

namespace tdslc::loops::gpu {

// The accesses that go through a matrix of rows in order. None, unless every element written is among them.
std::vector<Touch> runs_of(VariantBuilder& variant, const Rows& rows);

class Staging {
 public:
  // A block has `threads`, and takes at most `capacity` cells of each tensor at once.
  Staging(Builder& builder, const Rows& rows, int64_t threads, int64_t capacity);

  // Brings in as many of these rows as exist. Both numbers are multiples of the lanes.
  void fill(sym::Expr first_row, sym::Expr count);
  void prefetch(sym::Expr rows_ahead);
  // From here on, a row's reads at these cells come from shared memory.
  void recall(const Point& row, const Layout& cells);
  // Takes the place of storing the rows' element outputs.
  void put(const Point& row, const Layout& cells, const Outputs& outputs);
  void drain();

 private:
  struct Stage {
    Touch touch;
    int memory = 0;
  };

  Access place_of(const Stage& stage, const Point& row, const Point& cell);
  void copy(const std::vector<Stage>& stages, bool inward);

  Builder& builder_;
  plan::Axis down_, along_;
  int64_t threads_, capacity_;
  std::vector<Stage> reads_, writes_;
  sym::Expr first_row_, start_, cells_;
};

}  // namespace tdslc::loops::gpu
