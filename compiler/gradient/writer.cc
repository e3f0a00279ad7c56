#include "compiler/gradient/writer.h"

#include <algorithm>
#include <utility>

#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

Loops loops_of(const Function& function, const Definition& definition) {
  Loops loops;
  for (const sym::Expr own : definition.indices)
    loops.push_back({own, index(0), index(function.tensors[definition.tensor].shape[loops.size()])});
  return loops;
}

Loops loops_used_by(Value value, const Loops& loops) {
  Loops used = loops;
  std::erase_if(used, [&](const Range& loop) { return !value.uses(loop.index); });
  return used;
}

std::vector<Value> indices_of(const Loops& loops) {
  std::vector<Value> indices;
  for (const Range& loop : loops) indices.push_back(index(loop.index));
  return indices;
}

Loops renamed(const Loops& loops, sym::Substitution& renaming) {
  Loops result;
  for (const Range& loop : loops) {
    result.push_back({sym::Expr::new_index(loop.index.name()), substitute(loop.begin, renaming),
                      substitute(loop.end, renaming)});
    renaming[loop.index] = result.back().index;
  }
  return result;
}

Value reduced(Reducer::Kind kind, const Loops& loops, Value term) {
  sym::Substitution own;
  Reduction reduction{builtin_reducer(kind, term.type()), renamed(loops, own)};
  reduction.terms = {substitute(term, own)};
  return state(reduce(std::move(reduction)), 0);
}

bool Writer::is_box(const Loops& loops) {
  return std::ranges::all_of(loops, [](const Range& loop) {
    return loop.begin.is(0) && loop.end.as_index() && !loop.end.index().uses_indices();
  });
}

Definition Writer::definition(const std::string& name, const Loops& axes, Value value) const {
  Tensor tensor{.name = name, .type = value.type(), .is_named = false};
  Definition result{.origin = origin};
  sym::Substitution own;
  for (const Range& axis : renamed(axes, own)) {
    const sym::Expr end = axis.end.index();
    tensor.shape.push_back(facts.proves_nonnegative(end) ? end : sym::max(end, 0));
    result.indices.push_back(axis.index);
  }
  result.tensor = function.add(std::move(tensor));
  result.value = substitute(value, own);
  return result;
}

Value Writer::define(const std::string& name, const Loops& axes, Value value) {
  const Definition added = definition(name, axes, value);
  statements.emplace_back(added);
  return read(added.tensor, value.type(), indices_of(axes));
}

Value Writer::update(Value cell, Update change) {
  change.base = cell.id();
  change.tensor = function.add(function.tensors[change.base]);
  change.origin = origin;
  statements.emplace_back(change);
  return read(change.tensor, cell.type(), {cell.subscripts().begin(), cell.subscripts().end()});
}

Value Writer::hold(const std::string& name, Value value, const Loops& loops) {
  const Loops axes = loops_used_by(value, loops);
  // Outside a loop that may be empty, a check could fail that the source never makes.
  if (!is_box(axes) || (value.has_checks() && axes.size() < loops.size())) return value;
  return define(name, axes, value);
}

}  // namespace tdslc::gradient
