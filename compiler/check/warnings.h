// What is correct, but probably slower than its author means it to be.
#pragma once

#include <vector>

#include "compiler/check/scope.h"

namespace tdslc::check {

// A large matrix product of an f32 operand with a 16-bit one cannot run on 16-bit tensor cores.
void warn_of_mixed_product(Context& context, const std::vector<tensor::Range>& summed, Value term,
                           const Location& location);

}  // namespace tdslc::check
