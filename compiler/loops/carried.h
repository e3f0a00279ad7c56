// A reduction along rows and the next kernel's down the same columns, in one pass over memory: the gradient
// of a normalization, or A'(Ax). Blocks of rows carry their columns' states, and a small kernel merges those
// in order.
#pragma once

#include <optional>

#include "compiler/loops/reduce.h"

namespace tdslc::loops {

constexpr int64_t kMostCarriedBytes = 16;  // of states, for each column

// The columns' terms at a cell of the rows, with the values that the rows have just worked out in place of
// reads. Nothing, if they need those of another cell, have no memory in common, or have large states.
std::optional<Folds> folds_at_cell(const Rows& rows, const Rows& columns);
int64_t bytes_of_states(const Folds& folds);
// Adds a temporary for each state, by block and column, and gives the rows that merge them.
Rows merging_blocks(VariantBuilder& variant, const Rows& columns, sym::Expr blocks,
                    std::vector<tensor::TensorId>& partials);

void launch_carried_cpu(VariantBuilder& variant, const Rows& rows, const Rows& columns);

}  // namespace tdslc::loops
