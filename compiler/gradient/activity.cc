#include "compiler/gradient/activity.h"

#include <algorithm>
#include <utility>

#include "compiler/gradient/slopes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

Activity::Activity(std::span<const Statement> statements, const std::vector<TensorId>& inputs,
                   std::set<TensorId> fixed)
    : moving_(inputs.begin(), inputs.end()), fixed_(std::move(fixed)) {
  for (const Statement& statement : statements) mark(statement);
}

bool Activity::moves(Value value) {
  if (const auto found = known_.find(value); found != known_.end()) return found->second;
  for (const Value node : postorder(value, [&](Value each) { return !known_.contains(each); })) {
    if (known_.contains(node)) continue;
    const bool is_moving =
        node.op() == Op::Read
            ? moves(node.id())
            : std::ranges::any_of(moving_operands(node), [&](Value operand) { return known_.at(operand); });
    known_[node] = is_moving;
  }
  return known_.at(value);
}

void Activity::mark(TensorId tensor, bool is_moving) {
  if (is_moving && !fixed_.contains(tensor)) moving_.insert(tensor);
}

void Activity::mark(const Statement& statement) {
  if (const auto* definition = std::get_if<Definition>(&statement))
    return mark(definition->tensor, moves(definition->value));
  if (const auto* update = std::get_if<Update>(&statement))
    return mark(update->tensor, moves(update->base) || moves(update->value));

  // These read what they define, so a pass may show that more moves than the last one took for granted.
  size_t before = 0;
  do {
    before = moving_.size();
    known_.clear();
    if (const auto* scan = std::get_if<Scan>(&statement)) {
      for (const Definition& member : scan->definitions) mark(member.tensor, moves(member.value));
      continue;
    }
    const auto& repeat = std::get<Repeat>(statement);
    for (const Repeat::Carried& state : repeat.carried) {
      for (const TensorId version : {state.current, state.final})
        mark(version, moves(state.initial) || moves(state.next));
    }
    for (const Statement& inner : repeat.body) mark(inner);
  } while (before != moving_.size());
}

}  // namespace tdslc::gradient
