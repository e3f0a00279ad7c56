// The rewrites that must respect the scope of a reduction's indices.
#include <algorithm>
#include <set>

#include "compiler/tensor/index_arithmetic.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::tensor {
namespace {

using Replacements = std::map<sym::Expr, Value>;

Value expand_atom(sym::Expr expr, const std::function<Value(sym::Expr)>& value_of) {
  if (expr.is_variable()) return value_of(expr);
  const sym::Atom& atom = *expr.atom();
  Op op = atom.kind == sym::Atom::Kind::Min ? Op::Min : Op::Max;
  if (atom.kind == sym::Atom::Kind::FloorDiv) op = Op::FloorDiv;
  if (atom.kind == sym::Atom::Kind::Mod) op = Op::Mod;
  return apply(op, {expand(atom.left, value_of), expand(atom.right, value_of)});
}

Value substituted_index(Value node, const Replacements& with) {
  sym::Substitution symbolic;
  bool takes_data = false;
  for (const sym::Expr variable : node.index().variables()) {
    const auto found = with.find(variable);
    if (found == with.end()) continue;
    if (const std::optional<sym::Expr> expr = found->second.as_index()) {
      symbolic[variable] = *expr;
    } else {
      takes_data = true;
    }
  }
  const auto expanded = [&] {
    return expand(node.index(), [&](sym::Expr variable) {
      return with.contains(variable) ? with.at(variable) : index(variable);
    });
  };
  if (takes_data) return expanded();
  if (symbolic.empty()) return node;
  try {
    const sym::Expr result = sym::substitute(node.index(), symbolic);
    return is_moderate(result) ? index(result) : expanded();
  } catch (const sym::Overflow&) {
    return expanded();
  }
}

std::vector<Value> substituted(std::span<const Value> roots, const Replacements& with);

// Only those replacements that can apply to the node.
Replacements restricted(Replacements with, Value node) {
  std::erase_if(with,
                [&](const auto& entry) { return entry.first.uses_indices() && !node.uses(entry.first); });
  return with;
}

// Gives each index that `must_rename` a new variable, which takes the old one's place in its scope.
Value substituted_reduction(Value node, Replacements with,
                            const std::function<bool(sym::Expr)>& must_rename) {
  Reduction reduction = node.reduction();
  reduction.guard = substitute(reduction.guard, with);
  for (Range& range : reduction.ranges) {
    range.begin = substitute(range.begin, with);
    range.end = substitute(range.end, with);
    with.erase(range.index);
    if (must_rename(range.index)) {
      const sym::Expr renamed = sym::Expr::new_index(range.index.name());
      with[range.index] = index(renamed);
      range.index = renamed;
    }
  }
  reduction.terms = substituted(reduction.terms, with);
  const Value result = reduce(std::move(reduction));
  result.suggest_name(node.name());
  return result;
}

bool binds_any(Value node, const std::function<bool(sym::Expr)>& is_wanted) {
  return node.op() == Op::Reduce && std::ranges::any_of(node.reduction().ranges, is_wanted, &Range::index);
}

bool brings_in(const Replacements& with, sym::Expr index) {
  return std::ranges::any_of(with, [&](const auto& entry) { return entry.second.uses(index); });
}

std::vector<Value> substituted(std::span<const Value> roots, const Replacements& with) {
  const bool has_sizes =
      std::ranges::any_of(with, [](const auto& entry) { return !entry.first.uses_indices(); });
  const auto is_replaced = [&](sym::Expr index) { return with.contains(index); };
  return rewrite(roots, {}, [&](Value node) -> Value {
    if (!has_sizes && std::ranges::none_of(node.free_indices(), is_replaced)) return node;
    if (node.op() == Op::Index) return substituted_index(node, with);
    if (!binds_any(node, [&](sym::Expr index) { return is_replaced(index) || brings_in(with, index); }))
      return {};
    const Replacements inside = restricted(with, node);
    return substituted_reduction(node, inside, [&](sym::Expr index) { return brings_in(inside, index); });
  });
}

}  // namespace

Value substitute(Value root, const sym::Substitution& with) {
  Replacements values;
  for (const auto& [variable, expr] : with) values.emplace_hint(values.end(), variable, index(expr));
  return substitute(root, values);
}

Value substitute(Value root, const Replacements& with) {
  Replacements changes = with;
  std::erase_if(changes, [](const auto& entry) { return entry.second.as_index() == entry.first; });
  return changes.empty() ? root : substituted(std::span(&root, 1), changes)[0];
}

Value expand(sym::Expr expr, const std::function<Value(sym::Expr variable)>& value_of) {
  // What stays symbolic is gathered apart, so that it ends as one Index node.
  Value symbolic = index(expr.constant_term());
  Value added = index(0);
  Value subtracted = index(0);
  for (const sym::Term& term : expr.terms()) {
    Value scale = index(std::abs(term.coefficient));
    Value data = index(1);
    for (const sym::Expr factor : term.factors) {
      const Value value = expand_atom(factor, value_of);
      Value& part = value.op() == Op::Index ? scale : data;
      part = apply(Op::Mul, {part, value});
    }
    const Value value = apply(Op::Mul, {data, scale});
    if (value.op() == Op::Index) {
      symbolic = apply(term.coefficient > 0 ? Op::Add : Op::Sub, {symbolic, value});
    } else {
      Value& sum = term.coefficient > 0 ? added : subtracted;
      sum = apply(Op::Add, {sum, value});
    }
  }
  return apply(Op::Sub, {apply(Op::Add, {added, symbolic}), subtracted});
}

Value guarded(Value root, Value guard) {
  if (guard.is(1)) return root;
  const auto is_in_guard = [&](sym::Expr index) { return guard.uses(index); };
  const auto take_on = [&](Value node) {
    if (node.op() != Op::Read && node.op() != Op::Reduce && node.op() != Op::Checked &&
        node.op() != Op::Foreign)
      return node;
    std::vector<Value> operands(node.operands().begin(), node.operands().end());
    if (node.op() == Op::Checked) {
      operands[1] = either(negated(guard), operands[1]);
    } else {
      operands.back() = both(guard, operands.back());
    }
    return with_operands(node, std::move(operands));
  };
  // A node that folds to one of its operands must not take the guard on twice.
  std::set<Value> done;
  const auto rule = [&](Value node) {
    return done.contains(node) ? node : *done.insert(take_on(node)).first;
  };
  // The guard's own reductions run in any case. Guarding them too would nest them deeper at each call.
  const std::vector<Value> in_guard =
      postorder(guard, [](Value node) { return node.has_reductions() && node.op() != Op::Reduce; });
  const auto shortcut = [&](Value node) -> Value {
    if (!node.has_reads() && !node.has_checks() && !node.has_reductions()) return node;
    if (node.op() == Op::Reduce && std::ranges::count(in_guard, node) > 0) return *done.insert(node).first;
    if (!binds_any(node, is_in_guard)) return {};
    return *done.insert(guarded(substituted_reduction(node, {}, is_in_guard), guard)).first;
  };
  return rewrite(std::span(&root, 1), rule, shortcut)[0];
}

}  // namespace tdslc::tensor
