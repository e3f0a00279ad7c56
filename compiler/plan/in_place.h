// When a kernel may write where it reads.
#pragma once

#include "compiler/plan/plan.h"

namespace tdslc::plan {

// Whether an output may take the memory of a tensor that no later kernel needs: each read of it must be of
// the cell that the same point writes, or of one that no point writes.
bool can_overwrite(const Kernel& kernel, tensor::TensorId old, const Output& output, const sym::Facts& facts);

}  // namespace tdslc::plan
