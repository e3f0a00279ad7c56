// Conditions on indices and sizes, and the algebra that shapes need.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/symbolic/facts.h"
#include "compiler/tensor/value.h"

namespace tdslc::check {

// The condition as a list of which all must hold. Negations of comparisons of indices are turned round,
// and moved through `or`.
std::vector<tensor::Value> conjuncts_of(tensor::Value condition);
// What is not negative, if the conjunct is `<` or `<=` on indices and sizes.
std::optional<sym::Expr> slack_of(tensor::Value conjunct);
// `slack >= 0`, with each term on the side where it is positive.
tensor::Value is_nonnegative(sym::Expr slack);

// Adds what the condition says. It knows that `i != 0` means `i >= 1` where i is not negative.
void assume_condition(sym::Facts& facts, tensor::Value condition);
// Adds whichever ends are made of indices and sizes.
void assume_range(sym::Facts& facts, const tensor::Range& range);
std::optional<sym::IndexRange> symbolic(const tensor::Range& range);
// The ranges of the given indices, and of those that their ends use, in order.
std::vector<tensor::Range> ranges_for(std::vector<sym::Expr> indices, std::span<const tensor::Range> ranges);

// `whole / part`, if the division provably leaves no remainder.
std::optional<sym::Expr> exact_quotient(sym::Expr whole, sym::Expr part, const sym::Facts& facts);

}  // namespace tdslc::check
