#include "compiler/tensor/traverse.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <unordered_set>

#include "compiler/base/flat_table.h"

namespace tdslc::tensor {
namespace {

// A comparison of two Index nodes.
bool compares_indices(Value value) {
  return value.op() >= Op::Equal && value.op() <= Op::LessEqual && value[0].op() == Op::Index &&
         value[1].op() == Op::Index;
}

// Like flatten() for And, but also through checks and by De Morgan's law.
std::vector<Value> implied_conditions(Value condition) {
  std::vector<Value> found;
  std::vector<Value> pending = {condition};
  std::unordered_set<Value> seen;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (!seen.insert(value).second) continue;
    if (value.op() == Op::And) {
      pending.insert(pending.end(), {value[1], value[0]});
    } else if (value.op() == Op::Not && value[0].op() == Op::Or) {
      pending.insert(pending.end(), {negated(value[0][1]), negated(value[0][0])});
    } else if (value.op() == Op::Checked) {
      pending.push_back(value[0]);
    } else {
      found.push_back(value);
    }
  }
  return found;
}

void assume_comparison(sym::Facts& facts, Op op, sym::Expr a, sym::Expr b) {
  try {
    if (op == Op::Equal) {
      facts.assume_zero(a - b);
    } else if (op == Op::LessEqual) {
      facts.assume_nonnegative(b - a);
    } else if (op == Op::Less || facts.proves_at_most(a, b)) {
      facts.assume_nonnegative(b - a - 1);
    } else if (facts.proves_at_most(b, a)) {
      facts.assume_nonnegative(a - b - 1);
    }
  } catch (const sym::Overflow&) {
    return;  // to know less is safe
  }
}

std::optional<bool> decide_comparison(const sym::Facts& facts, Op op, sym::Expr a, sym::Expr b) {
  if (op == Op::Less || op == Op::LessEqual) {
    if (op == Op::Less ? facts.proves_less(a, b) : facts.proves_at_most(a, b)) return true;
    if (op == Op::Less ? facts.proves_at_most(b, a) : facts.proves_less(b, a)) return false;
  } else {
    if (facts.proves_equal(a, b)) return op == Op::Equal;
    if (facts.proves_less(a, b) || facts.proves_less(b, a)) return op == Op::NotEqual;
  }
  return std::nullopt;
}

// Goes by the node's address, so that a look-up need not touch the node.
size_t hash_of(Value value) {
  const uint64_t mixed = std::bit_cast<uintptr_t>(value) * 0x9e3779b97f4a7c15ULL;
  return mixed ^ (mixed >> 32);
}

bool is_logic(Value value) { return value.op() == Op::And || value.op() == Op::Or || value.op() == Op::Not; }

}  // namespace

std::vector<Value> postorder(std::span<const Value> roots, const std::function<bool(Value)>& enter) {
  struct Visit {
    Value value;
    std::span<const Value> unseen;
  };
  std::vector<Value> order;
  FlatTable<Value> seen;
  std::vector<Visit> stack;
  order.reserve(16);
  stack.reserve(16);
  stack.push_back({Value(), roots});
  while (true) {
    Visit& top = stack.back();
    if (top.unseen.empty()) {
      if (stack.size() == 1) return order;
      order.push_back(top.value);
      stack.pop_back();
      continue;
    }
    const Value next = top.unseen.front();
    top.unseen = top.unseen.subspan(1);
    if (next && seen.find(hash_of(next), [&](Value each) { return each == next; }) == nullptr) {
      seen.add(hash_of(next), next);
      stack.push_back({next, !enter || enter(next) ? next.operands() : std::span<const Value>()});
    }
  }
}

std::vector<Value> postorder(Value root, const std::function<bool(Value)>& enter) {
  if (root && !enter && root.operands().empty()) return {root};
  return postorder(std::span(&root, 1), enter);
}

std::vector<Value> reads_in(Value root) {
  std::vector<Value> reads = postorder(root, &Value::has_reads);
  std::erase_if(reads, [](Value value) { return value.op() != Op::Read; });
  return reads;
}

std::vector<Value> rewrite(std::span<const Value> roots, const std::function<Value(Value)>& rule,
                           const std::function<Value(Value)>& shortcut) {
  FlatTable<std::pair<Value, Value>> results;
  const auto result_of = [&](Value value) {
    const auto* found = results.find(hash_of(value), [&](const auto& each) { return each.first == value; });
    return found == nullptr ? Value() : found->second;
  };
  const auto enter = [&](Value value) {
    const Value result = shortcut ? shortcut(value) : Value();
    if (result) results.add(hash_of(value), {value, result});
    return !result;
  };
  const auto results_of = [&](std::span<const Value> values) {
    std::vector<Value> mapped;
    mapped.reserve(values.size());
    for (const Value value : values) mapped.push_back(result_of(value));
    return mapped;
  };
  for (const Value value : postorder(roots, enter)) {
    if (result_of(value)) continue;
    const Value rebuilt = with_operands(value, results_of(value.operands()));
    results.add(hash_of(value), {value, rule ? rule(rebuilt) : rebuilt});
  }
  return results_of(roots);
}

Value rewrite(Value root, const std::function<Value(Value)>& rule, const std::function<bool(Value)>& enter) {
  return rewrite(std::span(&root, 1), rule,
                 [&](Value value) { return !enter || enter(value) ? Value() : value; })[0];
}

Value replace(Value root, const std::unordered_map<Value, Value>& with) {
  const auto replacement = [&](Value value) {
    const auto found = with.find(value);
    return found == with.end() ? Value() : found->second;
  };
  return rewrite(std::span(&root, 1), {}, replacement)[0];
}

std::vector<Value> flatten(Value root, Op op) {
  // A repeated operand counts each time in a sum or product, but only once where the operation is idempotent.
  const bool is_idempotent = op == Op::And || op == Op::Or || op == Op::Min || op == Op::Max;
  std::vector<Value> leaves;
  std::vector<Value> pending = {root};
  std::unordered_set<Value> seen;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (value.op() == op && seen.insert(value).second) {
      pending.insert(pending.end(), value.operands().rbegin(), value.operands().rend());
    } else if (!is_idempotent || seen.insert(value).second) {
      leaves.push_back(value);
    }
  }
  return leaves;
}

void assume(sym::Facts& facts, Value condition) {
  std::vector<Value> conditions = implied_conditions(condition);
  // `a != b` says something only once the order of the two is known.
  std::ranges::stable_partition(conditions, [](Value value) { return value.op() != Op::NotEqual; });
  for (const Value value : conditions) {
    if (value.is(0)) facts.assume_nonnegative(-1);
    if (compares_indices(value)) assume_comparison(facts, value.op(), value[0].index(), value[1].index());
  }
}

std::optional<bool> decide(const sym::Facts& facts, Value condition) {
  std::unordered_map<Value, std::optional<bool>> answers;
  for (const Value value : postorder(condition, is_logic)) {
    std::optional<bool>& answer = answers[value];
    if (value.is_constant()) {
      answer = value.is(1);
    } else if (compares_indices(value)) {
      answer = decide_comparison(facts, value.op(), value[0].index(), value[1].index());
    } else if (value.op() == Op::Not) {
      if (const std::optional<bool> inner = answers.at(value[0])) answer = !*inner;
    } else if (is_logic(value)) {
      const bool deciding = value.op() == Op::Or;
      const std::optional<bool> left = answers.at(value[0]);
      const std::optional<bool> right = answers.at(value[1]);
      if (left == deciding || right == deciding) {
        answer = deciding;
      } else if (left && right) {
        answer = !deciding;
      }
    }
  }
  if (answers.at(condition) || (condition.op() != Op::And && condition.op() != Op::Or))
    return answers.at(condition);

  // Parts that are each open may still exclude one another: `i < M or i >= M`.
  const bool is_disjunction = condition.op() == Op::Or;
  sym::Facts supposed = facts;
  assume(supposed, is_disjunction ? negated(condition) : condition);
  return supposed.is_contradictory() ? std::optional(is_disjunction) : std::nullopt;
}

}  // namespace tdslc::tensor
