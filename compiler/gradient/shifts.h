// Finds the maxima that only keep an exponential from overflowing, as that of a softmax does.
#pragma once

#include <set>
#include <span>

#include "compiler/gradient/gradient.h"

namespace tdslc::gradient {

// The tensors, made of maxima or minima, whose effects on the seeded results provably cancel. Their
// cotangents would be 0 but for rounding, and would each cost three reductions.
std::set<tensor::TensorId> cancelling_shifts(std::span<const tensor::Statement> statements,
                                             const std::vector<Seed>& seeds);

}  // namespace tdslc::gradient
