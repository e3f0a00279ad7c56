// scan t { ... }
#pragma once

#include "compiler/check/scope.h"

namespace tdslc::check {

void check_scan(Builder& builder, Frame& frame, const syntax::Statement& scan);

}  // namespace tdslc::check
