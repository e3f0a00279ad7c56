#include "compiler/tensor/index_arithmetic.h"

#include <algorithm>
#include <bit>

#include "compiler/symbolic/integers.h"
#include "compiler/tensor/scalar.h"

namespace tdslc::tensor {
namespace {

constexpr int64_t kMostComplex = 1024;
constexpr int kConstantBits = 61;
constexpr int kCoefficientBits = 48;  // less the next for each index that it multiplies
constexpr int kIndexBits = 16;
constexpr int kLongestShift = 32;

std::optional<sym::Expr> symbolic_result(Op op, sym::Expr a, sym::Expr b) {
  const int64_t count = b.constant().value_or(-1);
  const bool is_short_shift = count >= 0 && count <= kLongestShift;
  switch (op) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a.terms().size() * b.terms().size() <= kMostComplex ? std::optional(a * b) : std::nullopt;
    case Op::FloorDiv:
      return floordiv(a, b);
    case Op::Mod:
      return mod(a, b);
    case Op::Neg:
      return -a;
    case Op::Abs:
      return max(a, -a);
    case Op::Min:
      return min(a, b);
    case Op::Max:
      return max(a, b);
    case Op::ShiftLeft:
      return is_short_shift ? std::optional(a * (int64_t{1} << count)) : std::nullopt;
    case Op::ShiftRight:
      return is_short_shift ? std::optional(floordiv(a, int64_t{1} << count)) : std::nullopt;
    case Op::And:
      return count >= 0 && std::has_single_bit(static_cast<uint64_t>(count) + 1)
                 ? std::optional(mod(a, b + 1))
                 : std::nullopt;
    default:
      return std::nullopt;
  }
}

}  // namespace

bool is_moderate(sym::Expr expr) {
  if (expr.constant()) return true;
  if (expr.complexity() > kMostComplex || sym::magnitude(expr.constant_term()) >> kConstantBits != 0)
    return false;
  return std::ranges::all_of(expr.terms(), [](const sym::Term& term) {
    const auto bits =
        kCoefficientBits - kIndexBits * std::ranges::count_if(term.factors, &sym::Expr::uses_indices);
    return bits >= 0 && sym::magnitude(term.coefficient) <= uint64_t{1} << bits;
  });
}

std::optional<Value> apply_to_indices(Op op, sym::Expr a, sym::Expr b) {
  try {
    if (op >= Op::Equal && op <= Op::LessEqual) {
      const std::optional<int64_t> difference =
          a.terms().size() == b.terms().size() ? (a - b).constant() : std::nullopt;
      if (!difference) return std::nullopt;
      return constant(Type::Bool, compute(op, Type::I64, {*difference}, {0}));
    }
    const std::optional<sym::Expr> result = symbolic_result(op, a, b);
    return result && is_moderate(*result) ? std::optional(index(*result)) : std::nullopt;
  } catch (const sym::Overflow&) {
    return std::nullopt;
  }
}

}  // namespace tdslc::tensor
