// Fields: locals with a cell for each pair of a row and a column, which a Chain kernel never stores.
#pragma once

#include <set>
#include <vector>

#include "compiler/plan/schedule.h"

namespace tdslc::plan {

struct Field {
  std::set<tensor::TensorId> locals;      // the first of them, and what is made from it cell by cell
  std::set<tensor::TensorId> reductions;  // that read them
  std::optional<sym::Expr> depth;         // the index of the first local's sum
  double cells = 0;                       // at typical sizes
  size_t most_kernels = 1;                // in which computing it again costs less than storing it
};

// The fields that nothing but reductions needs whole.
std::vector<Field> find_fields(const tensor::Function& function);

// Once the fields are inlined, gives a kernel of its own to each sum that picks a few of their cells.
void lift_picked_cells(tensor::Function& function, const std::vector<Field>& fields);

// Given a schedule in which all of the fields are virtual, removes some that should not be. Says whether it
// did.
bool drop_unchained(std::vector<Field>& fields, const std::vector<Scheduled>& steps);

}  // namespace tdslc::plan
