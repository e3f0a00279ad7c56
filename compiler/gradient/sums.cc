#include "compiler/gradient/sums.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/tensor/traverse.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

// A term, opened as far as its parts vary along the summed loops.
struct Product {
  std::vector<Value> factors;
  std::vector<Value> divisors;  // do not vary
  bool is_negative = false;

  Product(Value term, const Loops& loops) {
    std::unordered_set<Value> opened;
    for (std::vector<Value> pending = {term}; !pending.empty();) {
      const Value node = pending.back();
      pending.pop_back();
      const bool opens = uses_any(node, loops) && opened.insert(node).second;
      if (node.op() == Op::Neg) {
        is_negative = !is_negative;
        pending.push_back(node[0]);
      } else if (opens && node.op() == Op::Mul && node[0] != node[1]) {
        pending.insert(pending.end(), {node[1], node[0]});
      } else if (opens && node.op() == Op::Div && !uses_any(node[1], loops)) {
        divisors.push_back(node[1]);
        pending.push_back(node[0]);
      } else {
        factors.push_back(node);
      }
    }
  }

  Value magnitude() const {
    Value result = factors.front();
    for (const Value factor : std::span(factors).subspan(1)) result = result * factor;
    for (const Value divisor : divisors) result = result / divisor;
    return result;
  }
};

bool covers(Value wide, Value narrow) {
  return std::ranges::includes(wide.free_indices(), narrow.free_indices());
}

std::vector<Value> varying(std::vector<Value> factors, const Loops& loops) {
  std::erase_if(factors, [&](Value factor) { return !uses_any(factor, loops); });
  return factors;
}

// Whether each factor lacks one of the sum's own indices, and so is used many times.
bool is_contraction(const Product& product, const Loops& loops) {
  const std::vector<Value> operands = varying(product.factors, loops);
  const auto lacks_an_index_of = [&](Value one, Value other) {
    return std::ranges::any_of(other.free_indices(), [&](sym::Expr own) {
      return !one.uses(own) && std::ranges::count(loops, own, &Range::index) == 0;
    });
  };
  return !operands.empty() && std::ranges::all_of(operands, [&](Value one) {
    return std::ranges::any_of(operands, [&](Value other) { return lacks_an_index_of(one, other); });
  });
}

// In the narrow type, an operand with zeros is what `x[i] ?? 0` gives.
Value with_zeros(Value factor, Value condition) {
  if (factor.op() == Op::Cast && bytes_of(factor[0].type()) == 2)
    return cast(factor.type(), or_zero(condition, factor[0]));
  return or_zero(condition, factor);
}

// Moves conditions onto the factors that have all their indices, and gives those that fit none.
std::vector<Value> move_onto_factors(std::vector<Value> conditions, Product& product) {
  const std::vector<Value> factors = product.factors;
  for (Value& factor : product.factors) {
    std::vector<Value> own = conditions;
    std::erase_if(own, [&](Value condition) { return !covers(factor, condition); });
    factor = with_zeros(factor, all_of(own));
  }
  std::erase_if(conditions, [&](Value condition) {
    return std::ranges::any_of(factors, [&](Value factor) { return covers(factor, condition); });
  });
  return conditions;
}

}  // namespace

std::optional<Type> narrow_type_of_contraction(Value value) {
  if (value.op() != Op::State || value.type() != Type::F32) return std::nullopt;
  const Reduction& sum = value[0].reduction();
  const Product product(sum.terms[0], sum.ranges);
  if (sum.reducer.kind != Reducer::Kind::Sum || !is_contraction(product, sum.ranges)) return std::nullopt;
  const std::vector<Value> operands = varying(product.factors, sum.ranges);
  const auto source = [](Value operand) { return (operand.op() == Op::Cast ? operand[0] : operand).type(); };
  const Type type = source(operands[0]);
  const bool is_narrow =
      operands.size() == 2 && source(operands[1]) == type && (type == Type::F16 || type == Type::BF16);
  return is_narrow ? std::optional(type) : std::nullopt;
}

Adjoint share_of_term(Value sum, const Adjoint& adjoint) {
  const Reduction& reduction = sum[0].reduction();
  const Product product(reduction.terms[0], reduction.ranges);
  if (!is_contraction(product, reduction.ranges)) return adjoint;

  // A condition that varies along both operands would have to be tested at every product. The cotangent's
  // zeros stand in for it.
  std::vector<Value> kept = conjuncts_of(adjoint.taken);
  const size_t dropped = std::erase_if(kept, [&](Value condition) {
    return std::ranges::none_of(product.factors, [&](Value factor) { return covers(factor, condition); });
  });
  const Value rounded = cast(narrow_type_of_contraction(sum).value_or(sum.type()), adjoint.masked());
  return {cast(sum.type(), rounded), all_of(kept), adjoint.has_gaps || dropped > 0};
}

Adjoint summed(const Loops& loops, Adjoint adjoint) {
  if (loops.empty()) return adjoint;
  std::vector<Value> inside;
  std::vector<Value> outside;
  for (const Value condition : conjuncts_of(adjoint.taken))
    (uses_any(condition, loops) ? inside : outside).push_back(condition);
  Adjoint sum{.taken = all_of(outside),
              .has_gaps = adjoint.has_gaps || !inside.empty() || !Writer::is_box(loops)};
  if (adjoint.in_gap && !uses_any(adjoint.in_gap, loops)) std::swap(sum.in_gap, adjoint.in_gap);
  sum.is_masked = adjoint.is_masked || (outside.empty() && !sum.in_gap);

  Product product(adjoint.value, loops);
  if (is_contraction(product, loops) && !adjoint.is_masked) {
    inside = move_onto_factors(inside, product);
    adjoint.in_gap = {};
  }
  adjoint.value = product.magnitude();
  adjoint.taken = all_of(inside);
  sum.value = reduced(Reducer::Kind::Sum, loops, adjoint.masked());
  if (product.is_negative) sum.value = -sum.value;
  return sum;
}

}  // namespace tdslc::gradient
