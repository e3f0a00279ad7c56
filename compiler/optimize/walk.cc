#include "compiler/optimize/walk.h"

#include <algorithm>

#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

void visit_bodies(Body& body, const sym::Facts& facts,
                  const std::function<void(Body&, const sym::Facts&)>& visit) {
  visit(body, facts);
  for (Statement& statement : body) {
    if (auto* repeat = std::get_if<Repeat>(&statement)) {
      sym::Facts inside = facts;
      assume_in_range(inside, repeat->range);
      visit_bodies(repeat->body, inside, visit);
    }
  }
}

void add_pinned(const Body& body, std::set<TensorId>& pinned) {
  for (const Statement& statement : body) {
    if (const auto* update = std::get_if<Update>(&statement)) pinned.insert(update->base);
    if (const auto* repeat = std::get_if<Repeat>(&statement)) {
      for (const Repeat::Carried& carried : repeat->carried) pinned.insert({carried.initial, carried.next});
      add_pinned(repeat->body, pinned);
    }
  }
}

}  // namespace

void for_each_body(Function& function, const std::function<void(Body&, const sym::Facts&)>& visit) {
  visit_bodies(function.body, function.entry_facts(), visit);
}

void rewrite_values(Function& function, const std::function<Value(Value, const sym::Facts&)>& rule) {
  const auto rewrite_definition = [&](Definition& definition, sym::Facts facts) {
    assume_in_range(facts, function, definition);
    definition.value = rule(definition.value, facts);
  };
  const auto rewrite_range = [&](Range& range, sym::Facts& facts) {
    range.begin = rule(range.begin, facts);
    range.end = rule(range.end, facts);
    assume_in_range(facts, range);
  };
  for_each_body(function, [&](Body& body, const sym::Facts& outside) {
    for (Statement& statement : body) {
      sym::Facts facts = outside;
      if (auto* definition = std::get_if<Definition>(&statement)) {
        rewrite_definition(*definition, facts);
      } else if (auto* scan = std::get_if<Scan>(&statement)) {
        for (Definition& member : scan->definitions) rewrite_definition(member, facts);
      } else if (auto* update = std::get_if<Update>(&statement)) {
        for (Range& range : update->ranges) rewrite_range(range, facts);
        for (Value& subscript : update->subscripts) subscript = rule(subscript, facts);
        update->value = rule(update->value, facts);
        update->condition = rule(update->condition, facts);
      } else {
        auto& repeat = std::get<Repeat>(statement);
        rewrite_range(repeat.range, facts);
        repeat.condition = rule(repeat.condition, facts);
      }
    }
  });
}

void rewrite_values(Body& body, const std::function<Value(Value)>& rule) {
  for (Statement& statement : body) {
    for (Value* value : values_of(statement)) *value = rule(*value);
    if (auto* repeat = std::get_if<Repeat>(&statement)) rewrite_values(repeat->body, rule);
  }
}

Value rewrite_outside_reductions(Value root, const std::function<Value(Value)>& rule,
                                 const std::function<Value(Value)>& reduction) {
  std::unordered_map<Value, Value> rebuilt;
  for (const Value node : postorder(root, [](Value v) { return v.op() != Op::Reduce; })) {
    if (node.op() == Op::Reduce) {
      rebuilt[node] = reduction(node);
      continue;
    }
    std::vector<Value> operands;
    for (const Value operand : node.operands()) operands.push_back(rebuilt.at(operand));
    const bool is_same = std::ranges::equal(operands, node.operands());
    rebuilt[node] = rule(is_same ? node : with_operands(node, std::move(operands)));
  }
  return rebuilt.at(root);
}

std::vector<Value> merged(const Reducer& reducer, const std::vector<Value>& left,
                          const std::vector<Value>& right) {
  std::unordered_map<Value, Value> arguments;
  const int count = static_cast<int>(left.size());
  for (int k = 0; k < count; ++k) {
    arguments[variable(left[k].type(), k)] = left[k];
    arguments[variable(left[k].type(), count + k)] = right[k];
  }
  std::vector<Value> states;
  states.reserve(left.size());
  for (const Value merge : reducer.merge) states.push_back(replace(merge, arguments));
  return states;
}

Value combined(Update::Combine combine, Value cell, Value value) {
  switch (combine) {
    case Update::Combine::Add:
      return apply(Op::Add, {cell, value});
    case Update::Combine::Mul:
      return apply(Op::Mul, {cell, value});
    case Update::Combine::Max:
      return apply(Op::Max, {cell, value});
    case Update::Combine::Min:
      return apply(Op::Min, {cell, value});
    case Update::Combine::Overwrite:
      break;
  }
  return value;
}

Value redirect(Value root, const std::map<TensorId, TensorId>& to) {
  if (to.empty()) return root;
  const auto rule = [&](Value node) {
    if (node.op() != Op::Read || !to.contains(node.id())) return node;
    return read(to.at(node.id()), node.type(), {node.subscripts().begin(), node.subscripts().end()},
                node.guard());
  };
  return rewrite(root, rule, [](Value node) { return node.has_reads(); });
}

void assume_in_range(sym::Facts& facts, const Range& range) {
  constexpr int64_t kEndless = int64_t{1} << 62;
  if (const auto begin = range.begin.as_index()) facts.assume_nonnegative(range.index - *begin);
  if (const auto end = range.end.as_index(); end && end->constant().value_or(0) < kEndless) {
    facts.assume_nonnegative(*end - range.index - 1);
  }
}

void assume_in_range(sym::Facts& facts, const Function& function, const Definition& cells) {
  for (size_t axis = 0; axis < cells.indices.size(); ++axis) {
    facts.assume_range(cells.indices[axis], 0, function.tensors[cells.tensor].shape[axis]);
  }
}

std::set<TensorId> pinned_tensors(const Function& function) {
  std::set<TensorId> pinned;
  for (const Result& result : function.results) pinned.insert(result.tensor);
  for (const Parameter& parameter : function.parameters) {
    if (parameter.kind == Parameter::Kind::Inout) pinned.insert(parameter.updated);
  }
  add_pinned(function.body, pinned);
  return pinned;
}

bool is_known_to_host(const Function& function, Value value) {
  if (value.has_reductions() || value.has_checks()) return false;
  return std::ranges::all_of(reads_in(value), [&](Value node) {
    return std::ranges::any_of(function.parameters, [&](const Parameter& parameter) {
      return parameter.kind == Parameter::Kind::Scalar && parameter.tensor == node.id();
    });
  });
}

TensorId add_version(Function& function, TensorId of, std::optional<Type> type) {
  const Tensor old = function.tensors[of];
  return function.add(
      {.name = old.name, .type = type.value_or(old.type), .shape = old.shape, .is_named = false});
}

Definition copy_definition(const Function& function, TensorId to, TensorId from, const Origin& origin) {
  const std::vector<sym::Expr> indices = new_indices(function.tensors[to].shape.size());
  return {to, indices, cast(function.tensors[to].type, function.read(from, indices)), origin};
}

std::vector<sym::Expr> new_indices(size_t rank) {
  std::vector<sym::Expr> indices;
  indices.reserve(rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    indices.push_back(sym::Expr::new_index(std::string(1, static_cast<char>('i' + axis))));
  }
  return indices;
}

}  // namespace tdslc::optimize
