// Makes the arithmetic of a chain's cells cheaper, in ways that the language allows.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/loops/chain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;

namespace {

struct Scaled {
  Value rest;
  double scale = 1;
};

// Scales so near 1 that their product can neither overflow nor vanish.
bool is_modest(double scale) { return std::abs(scale) > 0x1p-24 && std::abs(scale) < 0x1p24; }

Scaled as_scaled(Value value) {
  if (value.op() == Op::Neg) {
    const Scaled inner = as_scaled(value[0]);
    return {inner.rest, -inner.scale};
  }
  for (size_t side = 0; value.op() == Op::Mul && side < 2; ++side) {
    if (value[side].op() == Op::Constant && is_modest(value[side].number().real()))
      return {value[1 - side], value[side].number().real()};
  }
  return {value};
}

Value scaled(Value value, double scale) {
  const Scaled inner = as_scaled(value);
  return apply(Op::Mul, {inner.rest, number(value.type(), inner.scale * scale)});
}

Value cheaper(Value root, const std::function<bool(Value)>& is_shared) {
  return rewrite(root, [&](Value node) {
    if (node.type() != Type::F32 && node.type() != Type::F64) return node;
    if (node.op() == Op::Div && node[1].op() == Op::Constant) {
      const double divisor = node[1].number().real();
      return is_modest(divisor) ? scaled(node[0], 1 / divisor) : node;
    }
    if (node.op() == Op::Div && is_shared(node[1]) && !is_shared(node[0]))
      return apply(Op::Mul, {node[0], apply(Op::Div, {number(node.type(), 1), node[1]})});
    if (node.op() == Op::Exp && node.type() == Type::F32 && as_scaled(node[0]).scale != 1)
      return apply(Op::Exp2, {scaled(node[0], std::numbers::log2e)});
    return node;
  });
}

}  // namespace

void reduce_strength(Problem& problem) {
  const auto is_of_row_or_column = [&](Value value) {
    return !value.has_variables() && !(value.uses(problem.row.index) && value.uses(problem.column.index));
  };
  for (Fold& fold : problem.pass.folds) {
    for (Value& term : fold.terms) term = cheaper(term, is_of_row_or_column);
  }
  if (problem.relative) {
    Value& term = problem.pass.folds[problem.pass.links[0].leader].terms[0];
    if (const Scaled parts = as_scaled(term); parts.scale > 0) {
      term = parts.rest;
      problem.leader_scale = parts.scale;
    }
  }

  const auto is_of_row = [&](Value value) {
    const Values nodes = postorder(value, &Value::has_variables);
    for (size_t which = 0; which < problem.operands.size(); ++which) {
      if (std::ranges::count(nodes, problem.product(which).placeholders[0]) > 0) return false;
    }
    return !value.uses(problem.width->index);
  };
  for (plan::Output& output : problem.wide_outputs) output.value = cheaper(output.value, is_of_row);
}

}  // namespace tdslc::loops::chain
