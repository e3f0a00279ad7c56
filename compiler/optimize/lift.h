// Lifting, for a planner that has inlined a reduction where it should not stay.
#pragma once

#include <functional>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// As lift(), in just the statements that are chosen.
void lift_where(tensor::Function& function, const std::function<bool(const tensor::Statement&)>& is_chosen);

}  // namespace tdslc::optimize
