// What definitions and updates share: the indices that a left side introduces, and the cells it covers.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/check/packs.h"
#include "compiler/check/scope.h"

namespace tdslc::check {

// For each axis of a tensor, the indices that run over it: one, or a group's members.
using Axes = std::vector<std::vector<sym::Expr>>;

std::span<const Expression> subscripts_of(const Expression& target);

// In a survey: binds the new names in the subscripts of the statement's target, and gives their variables
// in order. `rank` is the target's, if known.
std::vector<sym::Expr> introduce_left_indices(Context& context, const syntax::Statement& statement,
                                              std::optional<size_t> rank);

// The definition of a tensor whose cell at the axes' indices is the value. Their ranges are in the context.
tensor::Definition definition_over(const Context& context, TensorId tensor, const Axes& axes, Value value);

// What the statement's attributes promise.
tensor::Storage storage_of(const syntax::Statement& statement);
// Fails if the promise cannot hold for the variable.
void expect_storage_allowed(const Frame& frame, const Variable* variable, const syntax::Statement& statement);

}  // namespace tdslc::check
