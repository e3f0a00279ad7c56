// Turns "each point of these loops gives to the cell that it reads" into "each cell takes from these points".
#pragma once

#include <optional>

#include "compiler/gradient/writer.h"

namespace tdslc::gradient {

// A read's cotangent at each point of the loops round it.
struct Contribution {
  Loops loops;
  std::vector<Value> subscripts;
  Adjoint adjoint;
};

// What the cell at the indices of `cell` receives, if the subscripts can be solved for the loops' indices.
std::optional<Adjoint> gathered(const Contribution& contribution, const Loops& cell, const sym::Facts& facts);
// The same for a scan's own tensor, whose cotangent cannot be scattered. What cannot be solved is searched
// for.
Adjoint gathered_in_scan(Contribution contribution, const Loops& cell, const sym::Facts& facts);

// An update that adds the contribution; its tensors are not filled in.
tensor::Update scattered(const Contribution& contribution);

}  // namespace tdslc::gradient
