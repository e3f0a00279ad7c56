// repeat t in 0..STEPS while condition { ... }
#pragma once

#include "compiler/check/scope.h"

namespace tdslc::check {

void check_repeat(Builder& builder, Frame& frame, const syntax::Statement& repeat);

}  // namespace tdslc::check
