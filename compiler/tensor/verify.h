// The rules of Tensor IR that its builders cannot enforce.
#pragma once

#include "compiler/tensor/function.h"

namespace tdslc::tensor {

// Throws InternalError unless each tensor is defined once and before its uses, types and ranks agree, and
// every index and size is in scope. It does not prove subscripts in bounds.
void verify(const Function& function);

}  // namespace tdslc::tensor
