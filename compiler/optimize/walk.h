// Visits to the statements of a function, with what is known at each.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

using Body = std::vector<tensor::Statement>;

// The function's body, and then each Repeat's as the visit left it.
void for_each_body(tensor::Function& function, const std::function<void(Body&, const sym::Facts&)>& visit);

// Replaces every statement's values by what `rule` makes of them, given the ranges of their indices.
void rewrite_values(tensor::Function& function,
                    const std::function<tensor::Value(tensor::Value, const sym::Facts&)>& rule);
// The same for one body and those inside it, where no facts are needed.
void rewrite_values(Body& body, const std::function<tensor::Value(tensor::Value)>& rule);

// Rebuilds a value from the leaves up, with `reduction` in charge of each outermost Reduce node.
tensor::Value rewrite_outside_reductions(tensor::Value root,
                                         const std::function<tensor::Value(tensor::Value)>& rule,
                                         const std::function<tensor::Value(tensor::Value)>& reduction);

// Two tuples of a reducer's states as one.
std::vector<tensor::Value> merged(const tensor::Reducer& reducer, const std::vector<tensor::Value>& left,
                                  const std::vector<tensor::Value>& right);
// A cell's value after an update.
tensor::Value combined(tensor::Update::Combine combine, tensor::Value cell, tensor::Value value);

// Makes reads of some tensors read others.
tensor::Value redirect(tensor::Value root, const std::map<tensor::TensorId, tensor::TensorId>& to);

void assume_in_range(sym::Facts& facts, const tensor::Range& range);
void assume_in_range(sym::Facts& facts, const tensor::Function& function, const tensor::Definition& cells);

// The tensors that something other than a Read names: results, bases of updates, and carried states.
std::set<tensor::TensorId> pinned_tensors(const tensor::Function& function);

// Whether the host can work a value out: it reads nothing but scalar parameters.
bool is_known_to_host(const tensor::Function& function, tensor::Value value);

// A new unnamed tensor like an old one, perhaps of another type.
tensor::TensorId add_version(tensor::Function& function, tensor::TensorId of, std::optional<Type> type = {});
// `to = from`, with a cast if their types differ.
tensor::Definition copy_definition(const tensor::Function& function, tensor::TensorId to,
                                   tensor::TensorId from, const tensor::Origin& origin);
std::vector<sym::Expr> new_indices(size_t rank);

}  // namespace tdslc::optimize
