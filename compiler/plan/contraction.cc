// Finds the batch, m, n and k roles of a kernel's axes, and the operands on either side.
#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/plan/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::plan {

using namespace tensor;

namespace {

constexpr size_t kMostOperands = 4;
constexpr double kFewestRows = 4;

bool uses_any(Value value, const std::vector<Axis>& axes) {
  return std::ranges::any_of(axes, [&](const Axis& axis) { return value.uses(axis.index); });
}

double points(const std::vector<Axis>& axes) {
  double count = 1;
  for (const Axis& axis : axes) count *= optimize::typical(axis.extent);
  return count;
}

// Splits the terms into operands and what combines them. Fails if a leaf has indices of both sides.
bool split_terms(const std::vector<Value>& reductions, Contraction& roles) {
  const auto is_mixed = [&](Value node) { return uses_any(node, roles.m) && uses_any(node, roles.n); };
  std::vector<Value> terms;
  for (const Value reduction : reductions) {
    Contraction::Product product{reduction, reduction.reduction().terms};
    if (reduction.reduction().reducer.kind == Reducer::Kind::Sum)
      product.terms[0] = regrouped(product.terms[0], roles.m, roles.n);
    terms.insert(terms.end(), product.terms.begin(), product.terms.end());
    roles.products.push_back(std::move(product));
  }
  for (const Value node : postorder(terms, is_mixed)) {
    if (is_mixed(node)) {
      if (node.op() == Op::Index || node.op() == Op::Read || node.op() == Op::Reduce ||
          node.op() == Op::Checked || node.op() == Op::Foreign)
        return false;
    } else if (node.op() != Op::Constant) {
      (uses_any(node, roles.n) ? roles.b : roles.a).push_back(node);
    }
  }
  if (roles.a.empty() || roles.b.empty() || std::max(roles.a.size(), roles.b.size()) > kMostOperands)
    return false;

  std::unordered_map<Value, Value> slots;
  for (const auto* side : {&roles.a, &roles.b}) {
    for (const Value operand : *side) {
      const Value slot = variable(operand.type(), static_cast<int>(slots.size()));
      slots[operand] = slot;
    }
  }
  for (Contraction::Product& product : roles.products) {
    for (Value& term : product.terms) term = replace(term, slots);
  }
  return true;
}

// The roles under which `left` is all of one side and `right` all of the other.
Contraction roles_between(const Kernel& kernel, Value left, Value right) {
  Contraction roles;
  for (const Axis& axis : kernel.axes) {
    const bool is_left = left.uses(axis.index);
    (is_left == right.uses(axis.index) ? roles.batch : is_left ? roles.m : roles.n).push_back(axis);
  }
  return roles;
}

}  // namespace

Value regrouped(Value term, const std::vector<Axis>& left, const std::vector<Axis>& right) {
  Value sides[2];
  for (const Value factor : flatten(term, Op::Mul)) {
    if (uses_any(factor, left) && uses_any(factor, right)) return term;
    Value& side = sides[uses_any(factor, right) ? 1 : 0];
    side = side ? apply(Op::Mul, {side, factor}) : factor;
  }
  return sides[0] && sides[1] ? apply(Op::Mul, {sides[0], sides[1]}) : term;
}

std::variant<Contraction, std::string> as_contraction(const Kernel& kernel) {
  if (kernel.axes.size() < 2) return "it has fewer than two parallel axes";
  if (kernel.passes.size() > 1 || !kernel.passes[0].links.empty())
    return "its reductions depend on each other";
  if (std::ranges::any_of(kernel.outputs, &Output::spans_inner)) return "a result has the reduced axes too";
  std::vector<Axis> k;
  for (const Range& range : kernel.inner) {
    if (!range.begin.is(0) || !range.end.as_index() || range.end.index().uses_indices()) {
      return "a reduced range does not run from 0 to a size";
    }
    k.push_back({range.index, range.end.index()});
  }

  const std::vector<Value>& reductions = kernel.passes[0].reductions;
  std::vector<Value> reads;
  for (const Value node : postorder(reductions, &Value::has_reads)) {
    const auto has_same_axes = [&](Value other) {
      return std::ranges::all_of(
          kernel.axes, [&](const Axis& axis) { return node.uses(axis.index) == other.uses(axis.index); });
    };
    if (node.op() == Op::Read && uses_any(node, k) && std::ranges::none_of(reads, has_same_axes))
      reads.push_back(node);
  }
  const auto written = contiguous_index(kernel, kernel.outputs.front().subscripts);
  std::optional<Contraction> best;
  for (size_t left = 0; left < reads.size(); ++left) {
    for (size_t right = left + 1; right < reads.size(); ++right) {
      Contraction roles = roles_between(kernel, reads[left], reads[right]);
      // Vectors run along n, so it gets the axis along which results are contiguous.
      if (written && std::ranges::count(roles.m, *written, &Axis::index) > 0) std::swap(roles.m, roles.n);
      if (std::min(points(roles.m), points(roles.n)) < kFewestRows || !split_terms(reductions, roles))
        continue;
      if (!best || points(roles.batch) < points(best->batch)) best = std::move(roles);
    }
  }
  if (!best) return "its terms do not split into two sides that are each used many times";
  best->k = std::move(k);
  return std::move(*best);
}

}  // namespace tdslc::plan
