// Chooses the order of a chain of contractions.
#pragma once

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// Splits each sum of products over rectangular ranges into products of two operands, through new unnamed
// definitions, where that saves work at typical sizes. Factors that use no summed index move out of the sum.
// A local that is such a sum and has one reader joins its reader's chain, and may be left as dead code.
void order_contractions(tensor::Function& function);

}  // namespace tdslc::optimize
