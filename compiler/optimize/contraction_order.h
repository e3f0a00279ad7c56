// Chooses the order of a chain of contractions.
#pragma once

#include <functional>
#include <set>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// The sums of products that can be taken in more than one order.
struct Chains {
  bool any = false;
  std::set<sym::Expr> sizes;  // that their extents use
};

// Splits each sum of products over rectangular ranges into products of two operands, through new unnamed
// definitions, where that saves work at typical sizes. Factors that use no summed index move out of the sum.
// A local that is such a sum and has one reader joins its reader's chain, and may be left as dead code.
Chains order_contractions(tensor::Function& function);
// The same, at the sizes for which `value_of` gives each extent.
Chains order_contractions(tensor::Function& function, const std::function<double(sym::Expr)>& value_of);

}  // namespace tdslc::optimize
