// Which i64 operations stay inside an Index node.
#pragma once

#include <optional>

#include "compiler/symbolic/expr.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

// Symbolic arithmetic is exact, while the language's wraps. So an expression that is large enough to wrap on
// real indices, as a hash does, is left to ordinary operations. So is one too long to reason about quickly.
bool is_moderate(sym::Expr expr);

// The operation as an Index or a bool Constant, if it is one. Not for operands that are all constant.
std::optional<Value> apply_to_indices(Op op, sym::Expr a, sym::Expr b);

}  // namespace tdslc::tensor
