// Whether the subscripts of an update tell its points apart.
#pragma once

#include <span>
#include <vector>

#include "compiler/check/subscripts.h"
#include "compiler/symbolic/facts.h"

namespace tdslc::check {

// The indices whose values cannot be shown to follow from the cell. With none, no two points meet.
std::vector<sym::Expr> undetermined_indices(std::span<const Subscript> subscripts,
                                            std::span<const tensor::Range> ranges, const sym::Facts& facts);

}  // namespace tdslc::check
