#include "compiler/optimize/lift.h"

#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/simplify.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr double kCostWorthLifting = 16;
constexpr double kRepeatsWorthLifting = 16;

// The same states with no guard of their own, so that a family sees a plain reduction.
Reduction without_guard(Reduction reduction) {
  for (Value& term : reduction.terms) term = guarded(term, reduction.guard);
  for (Range& range : reduction.ranges) {
    if (range.begin.as_index() && range.end.as_index()) continue;
    range.begin = guarded(range.begin, reduction.guard);
    range.end = select(reduction.guard, guarded(range.end, reduction.guard), range.begin);
  }
  reduction.guard = boolean(true);
  return reduction;
}

// Lifts values out of one statement.
class Lifter {
 public:
  Lifter(Function& function, const Simplifier& simplifier, const sym::Facts& facts, Body& before,
         std::string name, const Origin& origin)
      : function_(function),
        simplifier_(simplifier),
        facts_(facts),
        before_(before),
        name_(std::move(name)),
        origin_(origin) {}

  void enter(const Range& range) { loops_.push_back(range); }

  Value lift_from(Value root, bool is_whole_definition) {
    const auto lift_state = [&](Value node) {
      if (node.op() != Op::State) return node;
      const bool is_root = is_whole_definition && root.op() == Op::State &&
                           loops_used_by(node).size() == loops_.size() && node[0] == lifted_root_;
      if (is_root) return state(reduce(without_guard(node[0].reduction())), node.id());
      return lift(node).value_or(node);
    };
    const auto lift_terms = [&](Value node) {
      const Value rebuilt = lift_from_terms(node);
      if (root.op() == Op::State && node == root[0]) lifted_root_ = rebuilt;
      return rebuilt;
    };
    return lift_repeated_work(rewrite_outside_reductions(root, lift_state, lift_terms));
  }

 private:
  Value lift_from_terms(Value node) {
    Reduction reduction = node.reduction();
    for (Range& range : reduction.ranges) {
      range.begin = lift_from(range.begin, false);
      range.end = lift_from(range.end, false);
      enter(range);
    }
    // A term that leaves its reduction takes the guard along.
    for (Value& term : reduction.terms) term = lift_from(guarded(term, reduction.guard), false);
    loops_.resize(loops_.size() - reduction.ranges.size());
    reduction.guard = lift_from(reduction.guard, false);
    return reduce(std::move(reduction));
  }

  // Lifts each largest part that some long loop does not change.
  Value lift_repeated_work(Value root) {
    const auto is_repeated = [&](Value node) {
      double repeats = 1;
      for (const Range& loop : loops_) repeats *= node.uses(loop.index) ? 1 : typical(loop);
      return repeats >= kRepeatsWorthLifting && !node.has_reductions();
    };
    std::unordered_map<Value, Value> lifted;
    for (const Value node :
         postorder(root, [&](Value v) { return v.op() != Op::Reduce && !is_repeated(v); })) {
      const bool is_candidate = node.op() != Op::Index && node.op() != Op::Read && node.op() != Op::Checked &&
                                is_repeated(node) && !loops_used_by(node).empty();
      if (!is_candidate || !has_costly_operation(node)) continue;
      if (const auto read = lift(node)) lifted[node] = *read;
    }
    return lifted.empty() ? root : replace(root, lifted);
  }

  static bool has_costly_operation(Value value) {
    return std::ranges::any_of(postorder(value), [](Value node) {
      return is_float(node.type()) && cost_of_node(node) >= kCostWorthLifting;
    });
  }

  std::vector<Range> loops_used_by(Value value) const {
    std::vector<Range> used;
    std::ranges::copy_if(loops_, std::back_inserter(used),
                         [&](const Range& loop) { return value.uses(loop.index); });
    return used;
  }

  std::optional<sym::Expr> extent_of(const Range& loop) const {
    const auto end = loop.end.as_index();
    if (!loop.begin.is(0) || !end || end->uses_indices()) return std::nullopt;
    return facts_.proves_nonnegative(*end) ? *end : sym::max(*end, 0);
  }

  // What is known wherever the loops that a value uses are in range.
  sym::Facts facts_for(Value value) const {
    sym::Facts facts = facts_;
    for (const Range& loop : loops_used_by(value)) assume_in_range(facts, loop);
    return facts;
  }

  // A read of a new definition of the value, if its indices span a box and it can be made safe there.
  std::optional<Value> lift(Value value) {
    std::string name = name_ + "_part";
    if (value.op() == Op::State) {
      name = name_ + "_" + value[0].reduction().reducer.name;
      value = state(reduce(without_guard(value[0].reduction())), value.id());
      value = simplifier_(value, facts_for(value));
    }
    const sym::Facts facts = facts_for(value);
    if (loops_used_by(value).size() < loops_.size() && !simplifier_.is_safe(value, facts)) {
      // Its reads may be in bounds only because the loops that it leaves are not empty.
      Value runs = boolean(true);
      for (const Range& loop : loops_) {
        if (value.uses(loop.index)) continue;
        const auto extent = extent_of(loop);
        if (!extent) return std::nullopt;
        runs = both(runs, apply(Op::Less, {index(0), index(*extent)}));
      }
      value = guarded(value, simplifier_(runs, facts));
      if (value.op() == Op::State) value = state(reduce(without_guard(value[0].reduction())), value.id());
    }

    Tensor tensor{.name = name, .type = value.type(), .is_named = false};
    Definition definition{.origin = origin_};
    std::vector<sym::Expr> subscripts;
    sym::Substitution own;
    for (const Range& loop : loops_used_by(value)) {
      const auto extent = extent_of(loop);
      if (!extent) return std::nullopt;
      tensor.shape.push_back(*extent);
      subscripts.push_back(loop.index);
      definition.indices.push_back(own[loop.index] = sym::Expr::new_index(loop.index.name()));
    }
    definition.tensor = function_.add(std::move(tensor));
    definition.value = substitute(value, own);
    before_.emplace_back(definition);
    return function_.read(definition.tensor, subscripts);
  }

  Function& function_;
  const Simplifier& simplifier_;
  const sym::Facts& facts_;
  Body& before_;
  std::string name_;
  const Origin& origin_;
  std::vector<Range> loops_;  // around the value in hand, outermost first
  Value lifted_root_;
};

}  // namespace

void lift_where(Function& function, const std::function<bool(const Statement&)>& is_chosen) {
  const Simplifier simplifier(function);
  for_each_body(function, [&](Body& body, const sym::Facts& facts) {
    Body rewritten;
    for (Statement& statement : body) {
      if (!is_chosen(statement)) {
        rewritten.push_back(std::move(statement));
        continue;
      }
      if (auto* definition = std::get_if<Definition>(&statement)) {
        const Tensor tensor = function.tensors[definition->tensor];
        Lifter lifter(function, simplifier, facts, rewritten, tensor.name, definition->origin);
        for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
          lifter.enter({definition->indices[axis], index(0), index(tensor.shape[axis])});
        }
        // Storing a part of a virtual local would take as much memory as storing it.
        if (tensor.storage != Storage::Virtual) definition->value = lifter.lift_from(definition->value, true);
      } else if (auto* update = std::get_if<Update>(&statement)) {
        Lifter lifter(function, simplifier, facts, rewritten, function.tensors[update->tensor].name,
                      update->origin);
        for (const Range& range : update->ranges) lifter.enter(range);
        for (Value& subscript : update->subscripts) subscript = lifter.lift_from(subscript, false);
        update->value = lifter.lift_from(update->value, false);
        update->condition = lifter.lift_from(update->condition, false);
      }
      rewritten.push_back(std::move(statement));
    }
    body = std::move(rewritten);
  });
}

void lift(Function& function) {
  lift_where(function, [](const Statement&) { return true; });
}

}  // namespace tdslc::optimize
