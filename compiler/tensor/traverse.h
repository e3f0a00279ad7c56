// Walks and rewrites of the scalar DAG. Each meets a shared node once, and none recurses on the machine's
// stack, as a DAG may be 100,000 nodes deep.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/symbolic/facts.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

// The nodes under the roots, operands first and left to right. A node that `enter` refuses is listed, but
// its operands are not looked at.
std::vector<Value> postorder(std::span<const Value> roots, const std::function<bool(Value)>& enter = {});
std::vector<Value> postorder(Value root, const std::function<bool(Value)>& enter = {});
std::vector<Value> reads_in(Value root);

// Rebuilds from the leaves up. `rule` sees each node with its new operands, and gives what replaces it. A
// node that `enter` refuses stays as it is.
Value rewrite(Value root, const std::function<Value(Value)>& rule,
              const std::function<bool(Value)>& enter = {});

// The same for several roots. Where `shortcut` gives a value, that replaces the node, whose operands are not
// looked at. Either function may be empty.
std::vector<Value> rewrite(std::span<const Value> roots, const std::function<Value(Value)>& rule,
                           const std::function<Value(Value)>& shortcut);

// Replaces whole nodes, without looking inside them or their replacements.
Value replace(Value root, const std::unordered_map<Value, Value>& with);

// Replaces free indices and sizes, all at once. A reduction's index hides an outer one, and is renamed
// where it would capture one. An Index node that takes in data becomes ordinary i64 arithmetic.
Value substitute(Value root, const sym::Substitution& with);
Value substitute(Value root, const std::map<sym::Expr, Value>& with);

// `expr` as i64 operations on what `value_of` gives for each variable.
Value expand(sym::Expr expr, const std::function<Value(sym::Expr variable)>& value_of);

// The same value where `guard` holds, and safe to evaluate where it does not, even with indices out of
// range: every read, check and reduction in it takes the guard on.
Value guarded(Value root, Value guard);

// The operands of a tree of `op`, left to right: the conjuncts of an And, the factors of a Mul. A
// subtree met again is not opened again, and And, Or, Min and Max list no operand twice.
std::vector<Value> flatten(Value root, Op op);

// Adds what a condition says about indices and sizes. What is no conjunction of comparisons adds nothing.
void assume(sym::Facts& facts, Value condition);
// Whether the facts show a condition to be true or false. Looks through And, Or and Not.
std::optional<bool> decide(const sym::Facts& facts, Value condition);

}  // namespace tdslc::tensor
