#include "compiler/optimize/cost.h"

#include <algorithm>

#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr int64_t kTypicalSize = 1024;
constexpr double kTypicalRaggedLength = 32;

bool is_outside_reductions(Value node) { return node.op() != Op::Reduce; }

double cost_of_index(sym::Expr expr) {
  double cost = 0;
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Expr factor : term.factors) {
      if (factor.is_variable() || !factor.uses_indices()) continue;
      const sym::Atom& atom = *factor.atom();
      const bool divides = atom.kind == sym::Atom::Kind::FloorDiv || atom.kind == sym::Atom::Kind::Mod;
      cost += (divides && !atom.right.constant() ? 16 : 2) + cost_of_index(atom.left);
    }
  }
  return cost;
}

double typical_terms(const Reduction& reduction) {
  double terms = 1;
  for (const Range& range : reduction.ranges) terms *= typical(range);
  return terms;
}

}  // namespace

double typical(sym::Expr extent) {
  if (const auto constant = extent.constant()) return std::max(1.0, static_cast<double>(*constant));
  const auto value_of = [](sym::Expr variable) { return kTypicalSize / (variable.uses_indices() ? 2 : 1); };
  // `H - R + 1` is 1 when both are typical, which no real use of it is.
  return std::max(kTypicalSize / 4.0, static_cast<double>(sym::evaluate(extent, value_of)));
}

double typical(std::span<const sym::Expr> shape) {
  double cells = 1;
  for (const sym::Expr extent : shape) cells *= typical(extent);
  return cells;
}

double typical(const Range& range) {
  const auto begin = range.begin.as_index();
  const auto end = range.end.as_index();
  return begin && end ? typical(*end - *begin) : kTypicalRaggedLength;
}

double cost_of_node(Value node) {
  switch (node.op()) {
    case Op::Constant:
    case Op::Variable:
    case Op::State:
    case Op::Bitcast:
    case Op::Complex:
    case Op::Real:
    case Op::Imag:
      return 0;
    case Op::Index:
      return cost_of_index(node.index());
    case Op::Read:
    case Op::Checked:
      return 2;
    case Op::Div:
    case Op::Sqrt:
    case Op::Rsqrt:
      return 5;
    case Op::Fma:
    case Op::Copysign:
      return 1;
    case Op::FloorDiv:
    case Op::Mod:
      return node[1].is_constant() ? 4 : 20;
    case Op::Foreign:
    case Op::Pow:
    case Op::RandomBits:
    case Op::Uniform:
    case Op::Normal:
      return 40;
    default:
      return node.op() >= Op::Cbrt && node.op() <= Op::Hypot ? 16 : 1;
  }
}

double cost_of(Value value) {
  double cost = 0;
  for (const Value node : postorder(value, is_outside_reductions)) {
    if (node.op() != Op::Reduce) {
      cost += cost_of_node(node);
      continue;
    }
    for (const Value term : node.reduction().terms) {
      cost += typical_terms(node.reduction()) * (1 + cost_of(term));
    }
  }
  return cost;
}

std::vector<CountedRead> counted_reads(Value value) {
  std::vector<CountedRead> reads;
  for (const Value node : postorder(value, is_outside_reductions)) {
    if (node.op() == Op::Read) reads.push_back({node, 1});
    if (node.op() != Op::Reduce) continue;
    const Reduction& reduction = node.reduction();
    for (const Value operand : node.operands()) {
      const bool is_term = std::ranges::count(reduction.terms, operand) > 0;
      for (const CountedRead& inner : counted_reads(operand)) {
        reads.push_back({inner.read, inner.count * (is_term ? typical_terms(reduction) : 1)});
      }
    }
  }
  return reads;
}

}  // namespace tdslc::optimize
