#include "compiler/check/builder.h"

#include <iterator>

#include "compiler/check/conditions.h"
#include "compiler/check/failure.h"
#include "compiler/syntax/parse.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

using syntax::kMostStatements;

[[noreturn]] void fail_as_too_large(const std::string& name, const Location& location) {
  throw Failure{Diagnostic{Severity::Error, location,
                           say("'{}' has more than the limit of 100,000 statements after inlining", name),
                           "each call is inlined; 'repeat' runs a block many times without copying it"},
                true};
}

}  // namespace

sym::Substitution fresh_axes(size_t rank) {
  sym::Substitution fresh;
  for (size_t axis = 0; axis < rank; ++axis)
    fresh[axis_index(axis)] = sym::Expr::new_index(axis_index(axis).name());
  return fresh;
}

TensorId Builder::add_tensor(tensor::Tensor tensor, const Location& location) {
  if (tensor.shape.size() > kMostRank) {
    fail(location, say("'{}' has rank {}, and the limit is {}", tensor.name, tensor.shape.size(), kMostRank));
  }
  return function.add(std::move(tensor));
}

TensorId Builder::add_version(TensorId of) { return function.add(function.tensors[of]); }

Operand Builder::whole(TensorId tensor) const {
  const Shape& shape = function.tensors[tensor].shape;
  std::vector<sym::Expr> axes;
  axes.reserve(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) axes.push_back(axis_index(axis));
  return {function.read(tensor, axes), false, shape, tensor};
}

tensor::Definition Builder::definition_of(TensorId tensor, Value value) const {
  const sym::Substitution fresh = fresh_axes(function.tensors[tensor].shape.size());
  tensor::Definition definition{tensor, {}, fresh.empty() ? value : tensor::substitute(value, fresh), origin};
  for (size_t axis = 0; axis < fresh.size(); ++axis) definition.indices.push_back(fresh.at(axis_index(axis)));
  return definition;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it adds to the function, through `block`.
void Builder::define(TensorId tensor, Value value) { emit(definition_of(tensor, value)); }

Operand Builder::materialize(const Operand& operand, const std::string& name, const Location& location) {
  if (operand.tensor >= 0) return operand;
  const TensorId id =
      add_tensor({name, operand.type(), operand.shape, tensor::Storage::Free, false}, location);
  define(id, operand.value);
  Operand stored = whole(id);
  stored.cells = operand.cells;
  stored.source = operand.source;
  return stored;
}

TensorId Builder::table(Value cells, const Shape& shape, const std::string& name) {
  const auto [found, is_new] = tables_.try_emplace({cells, shape}, 0);
  if (is_new) {
    found->second = function.add({name, cells.type(), shape, tensor::Storage::Free, false});
    table_cells_[found->second] = cells;
    table_definitions_.emplace_back(definition_of(found->second, cells));
  }
  return found->second;
}

Value Builder::cells_of_table(TensorId tensor) const {
  const auto found = table_cells_.find(tensor);
  return found == table_cells_.end() ? Value() : found->second;
}

void Builder::require(Value condition, const std::string& message, const Location& location) {
  const size_t before = function.requirements.size();
  require_quietly(condition, message, location);
  if (function.requirements.size() == before) return;
  const std::optional<sym::Expr> slack = slack_of(condition);
  if (!slack) return assume(condition);
  const auto [earlier, is_first] =
      lower_bounds_.try_emplace(*slack - slack->constant_term(), before, assumptions_.size());
  if (is_first) return assume(condition);

  // It was not proved, so it is the stronger. Keeping both would slow every later proof.
  function.requirements[earlier->second.requirement] = std::move(function.requirements.back());
  function.requirements.pop_back();
  assumptions_[earlier->second.assumption] = condition;
  facts = {};
  for (const Value each : assumptions_) assume_condition(facts, each);
}

void Builder::assume(Value condition) {
  if (condition.op() == Op::Or) return;
  assumptions_.push_back(condition);
  assume_condition(facts, condition);
}

int Builder::site_of(const std::string& tensor, int axis, sym::Expr extent) {
  std::vector<tensor::CheckSite>& sites = function.sites;
  const Location& here = origin.location;
  for (size_t k = sites.size(); k-- > 0;) {
    const Location& there = sites[k].origin.location;
    if (there.file != here.file || there.line != here.line || there.column != here.column) break;
    if (sites[k].tensor == tensor && sites[k].axis == axis && sites[k].extent == extent)
      return static_cast<int>(k);
  }
  sites.push_back({origin, tensor, axis, extent});
  return static_cast<int>(sites.size()) - 1;
}

void Builder::require_quietly(Value condition, const std::string& message, const Location& location) {
  if (required_.contains(condition)) return;
  const std::optional<bool> known = tensor::decide(facts, condition);
  if (known == false) fail(location, message + ", and no sizes can meet that here");
  required_.insert(condition);
  if (!known) function.requirements.push_back({condition, message, location});
}

void Builder::require_nonnegative(sym::Expr size, const std::string& what, const Location& location) {
  if (size.is_variable() || size.constant().value_or(-1) >= 0) return;
  require(is_nonnegative(size), say("{}, {}, must not be negative", what, size), location);
}

void Builder::count_statement(const Location& location) {
  if (++statements_ > kMostStatements) fail_as_too_large(function.name, location);
}

void Builder::count_scalar_call(const Location& location) {
  // A call is met in a survey or several before it is inlined.
  if (++scalar_calls_ > 4 * kMostStatements) fail_as_too_large(function.name, location);
}

tensor::Function Builder::finish() {
  function.body.insert(function.body.begin(), std::make_move_iterator(table_definitions_.begin()),
                       std::make_move_iterator(table_definitions_.end()));
  return std::move(function);
}

}  // namespace tdslc::check
