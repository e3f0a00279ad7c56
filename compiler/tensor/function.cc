#include "compiler/tensor/function.h"

#include <set>

#include "compiler/tensor/traverse.h"

namespace tdslc::tensor {
namespace {

// For a statement that is const, or is not.
template <typename AnyStatement, typename Visit>
void for_each_value(AnyStatement& statement, const Visit& visit) {
  if (auto* definition = std::get_if<Definition>(&statement)) {
    visit(definition->value);
  } else if (auto* update = std::get_if<Update>(&statement)) {
    for (auto& range : update->ranges) {
      visit(range.begin);
      visit(range.end);
    }
    for (auto& subscript : update->subscripts) visit(subscript);
    visit(update->value);
    visit(update->condition);
  } else if (auto* scan = std::get_if<Scan>(&statement)) {
    for (auto& inner : scan->definitions) visit(inner.value);
  } else {
    auto& repeat = std::get<Repeat>(statement);
    visit(repeat.range.begin);
    visit(repeat.range.end);
    visit(repeat.condition);
  }
}

}  // namespace

TensorId Function::add(Tensor tensor) {
  tensors.push_back(std::move(tensor));
  return static_cast<TensorId>(tensors.size() - 1);
}

Value Function::read(TensorId tensor, const std::vector<sym::Expr>& subscripts) const {
  std::vector<Value> values;
  values.reserve(subscripts.size() + 1);
  for (const sym::Expr subscript : subscripts) values.push_back(index(subscript));
  return tensor::read(tensor, tensors.at(tensor).type, std::move(values));
}

std::vector<sym::Expr> Function::sizes() const {
  std::vector<sym::Expr> all;
  for (const Parameter& parameter : parameters) {
    if (parameter.kind == Parameter::Kind::Size) all.push_back(parameter.size);
  }
  for (const SizeBinding& binding : bindings) all.push_back(binding.size);
  return all;
}

sym::Facts Function::entry_facts() const {
  sym::Facts facts;
  for (const Parameter& parameter : parameters) {
    if (parameter.kind == Parameter::Kind::Size) continue;
    for (const sym::Expr extent : tensors.at(parameter.tensor).shape) facts.assume_nonnegative(extent);
  }
  for (const Requirement& requirement : requirements) assume(facts, requirement.condition);
  return facts;
}

std::vector<Value*> values_of(Statement& statement) {
  std::vector<Value*> values;
  for_each_value(statement, [&](Value& value) { values.push_back(&value); });
  return values;
}

std::vector<Value> values_of(const Statement& statement) {
  std::vector<Value> values;
  for_each_value(statement, [&](Value value) { values.push_back(value); });
  return values;
}

std::vector<TensorId> inputs_of(const Statement& statement) {
  std::set<TensorId> inputs;
  for (const Value value : postorder(values_of(statement), &Value::has_reads)) {
    if (value.op() == Op::Read) inputs.insert(value.id());
  }
  if (const auto* update = std::get_if<Update>(&statement)) inputs.insert(update->base);
  if (const auto* repeat = std::get_if<Repeat>(&statement)) {
    for (const Repeat::Carried& carried : repeat->carried) inputs.insert({carried.initial, carried.next});
    for (const Statement& inner : repeat->body) {
      for (const TensorId input : inputs_of(inner)) inputs.insert(input);
    }
    for (const Statement& inner : repeat->body) {
      for (const TensorId output : outputs_of(inner)) inputs.erase(output);
    }
    for (const Repeat::Carried& carried : repeat->carried) inputs.erase(carried.current);
  }
  for (const TensorId output : outputs_of(statement)) inputs.erase(output);
  return {inputs.begin(), inputs.end()};
}

std::vector<TensorId> outputs_of(const Statement& statement) {
  if (const auto* definition = std::get_if<Definition>(&statement)) return {definition->tensor};
  if (const auto* update = std::get_if<Update>(&statement)) return {update->tensor};
  std::vector<TensorId> outputs;
  if (const auto* scan = std::get_if<Scan>(&statement)) {
    for (const Definition& definition : scan->definitions) outputs.push_back(definition.tensor);
  } else {
    for (const Repeat::Carried& carried : std::get<Repeat>(statement).carried)
      outputs.push_back(carried.final);
  }
  return outputs;
}

}  // namespace tdslc::tensor
