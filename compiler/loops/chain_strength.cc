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

// A compiler would make `a - 2 * b` two additions.
Value with_fused_scales(Value root) {
  return rewrite(root, [](Value node) {
    if (!is_float(node.type()) || (node.op() != Op::Add && node.op() != Op::Sub)) return node;
    const Scaled right = as_scaled(node[1]);
    if (std::abs(right.scale) == 1) return node;
    return apply(Op::Fma, {right.rest, number(node.type(), node.op() == Op::Sub ? -right.scale : right.scale),
                           node[0]});
  });
}

}  // namespace

void narrow_indices(VariantBuilder& variant, Problem& problem) {
  constexpr int64_t kLargest = 1 << 28;  // with room for a few of them in a sum
  const auto is_small = [&](Value value) {
    const auto expr = value.as_index();
    if (!expr || std::abs(expr->constant_term()) > kLargest) return false;
    return std::ranges::all_of(expr->terms(), [&](const sym::Term& term) {
      const sym::Expr atom = sym::product(term.factors);
      return std::abs(term.coefficient) <= 2 && (atom == problem.row.index || atom == problem.column.index);
    });
  };
  const auto narrowed = [&](Value node) {
    const bool is_comparison = node.op() >= Op::Equal && node.op() <= Op::LessEqual;
    if ((!is_comparison && (node.op() != Op::Cast || !is_float(node.type()))) ||
        !std::ranges::all_of(node.operands(), is_small)) {
      return node;
    }
    variant.assume_at_most(problem.row.extent, kLargest);
    variant.assume_at_most(problem.column.extent, kLargest);
    Values operands;
    for (const Value operand : node.operands()) operands.push_back(cast(Type::I32, operand));
    return with_operands(node, operands);
  };
  for (Fold& fold : problem.pass.folds) {
    for (Value& term : fold.terms) term = rewrite(term, narrowed);
  }
}

// The minimax polynomial that the GPU's tanh has for this range.
Value tanh_near_zero(Value x) {
  const Value square = apply(Op::Mul, {x, x});
  Value series = number(Type::F32, 0.0156132001);
  for (const double coefficient : {-0.0522122309, 0.133131266, -0.333325982})
    series = apply(Op::Fma, {series, square, number(Type::F32, coefficient)});
  return apply(Op::Fma, {apply(Op::Mul, {series, square}), x, x});
}

void reduce_strength(Problem& problem) {
  const auto is_of_row_or_column = [&](Value value) {
    return !value.has_variables() && !(value.uses(problem.row.index) && value.uses(problem.column.index));
  };
  for (Fold& fold : problem.pass.folds) {
    for (Value& term : fold.terms) term = with_fused_scales(cheaper(term, is_of_row_or_column));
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
