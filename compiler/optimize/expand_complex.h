// Turns complex arithmetic into real arithmetic.
#pragma once

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// Afterwards a complex value is either a Read that Real and Imag take apart, or the Complex (or constant) at
// the root of a statement's value. A complex sum is two real sums; any other reducer has two states for each
// complex one. An update that combines cells still does so in their complex type.
void expand_complex(tensor::Function& function);

}  // namespace tdslc::optimize
