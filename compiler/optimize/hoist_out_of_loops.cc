#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/simplify.h"
#include "compiler/optimize/walk.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

// Appends the loop's invariant definitions to `before`.
void hoist(const Function& function, const Simplifier& simplifier, const std::set<TensorId>& pinned,
           const sym::Facts& outside, Repeat& repeat, Body& before) {
  std::set<TensorId> changing;
  for (const Repeat::Carried& carried : repeat.carried) changing.insert(carried.current);
  const auto is_invariant = [&](const Statement& statement) {
    const auto* definition = std::get_if<Definition>(&statement);
    if (definition == nullptr || pinned.contains(definition->tensor) ||
        definition->value.uses(repeat.range.index) ||
        std::ranges::any_of(inputs_of(statement), [&](TensorId input) { return changing.contains(input); })) {
      return false;
    }
    // It will now run even if there is no round.
    sym::Facts facts = outside;
    assume_in_range(facts, function, *definition);
    return simplifier.is_safe(definition->value, facts);
  };

  Body kept;
  for (Statement& statement : repeat.body) {
    if (is_invariant(statement)) {
      before.push_back(std::move(statement));
      continue;
    }
    for (const TensorId output : outputs_of(statement)) changing.insert(output);
    kept.push_back(std::move(statement));
  }
  repeat.body = std::move(kept);
}

}  // namespace

void hoist_out_of_loops(Function& function) {
  const Simplifier simplifier(function);
  const std::set<TensorId> pinned = pinned_tensors(function);
  for_each_body(function, [&](Body& body, const sym::Facts& facts) {
    Body rewritten;
    for (Statement& statement : body) {
      if (auto* repeat = std::get_if<Repeat>(&statement))
        hoist(function, simplifier, pinned, facts, *repeat, rewritten);
      rewritten.push_back(std::move(statement));
    }
    body = std::move(rewritten);
  });
}

}  // namespace tdslc::optimize
