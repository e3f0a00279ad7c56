#include "compiler/check/constants.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <complex>
#include <limits>
#include <map>
#include <utility>

#include "compiler/check/failure.h"

namespace tdslc::check {
namespace {

using syntax::Operator;
using Wide = __int128_t;

constexpr Wide kLowest = std::numeric_limits<int64_t>::min();
constexpr Wide kHighest = std::numeric_limits<uint64_t>::max();

Operand integer_constant(Wide number, const Location& location) {
  if (number < kLowest || number > kHighest) {
    fail(location, "this constant does not fit in 64 bits", "make one operand a float, as in 2.0");
  }
  const bool is_large = number > std::numeric_limits<int64_t>::max();
  return untyped(tensor::integer(is_large ? Type::U64 : Type::I64, static_cast<int64_t>(number)));
}

std::optional<Wide> wide_value(const Operand& operand) {
  if (!operand.is_untyped || !operand.is_scalar() || !operand.value.is_constant()) return std::nullopt;
  if (operand.type() == Type::U64) return static_cast<uint64_t>(operand.value.integer());
  return operand.as_constant();
}

// Saturates just outside the range of constants.
Wide times(Wide a, Wide b) {
  Wide product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kHighest + 1
                                                : std::clamp(product, -kHighest - 1, kHighest + 1);
}

Wide floor_quotient(Wide a, Wide b) { return a / b - static_cast<int>(a % b != 0 && (a < 0) != (b < 0)); }

Wide power(Wide base, Wide exponent) {
  Wide result = 1;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = times(result, base);
    base = times(base, base);
  }
  return result;
}

std::optional<Wide> fold(Operator op, Wide a, Wide b) {
  const bool shifts_out = b < 0 || b >= 64;
  switch (op) {
    case Operator::Add:
      return a + b;
    case Operator::Subtract:
      return a - b;
    case Operator::Multiply:
      return times(a, b);
    case Operator::FloorDivide:
      return b == 0 ? 0 : floor_quotient(a, b);
    case Operator::Modulo:
      return b == 0 ? 0 : a - b * floor_quotient(a, b);
    case Operator::BitAnd:
      return a & b;
    case Operator::BitOr:
      return a | b;
    case Operator::BitXor:
      return a ^ b;
    case Operator::ShiftLeft:
      return shifts_out ? 0 : times(a, Wide{1} << b);
    case Operator::ShiftRight:
      return a >> (shifts_out ? 64 : b);
    case Operator::Power:
      return b < 0 ? std::nullopt : std::optional(power(a, b));
    default:
      return std::nullopt;
  }
}

std::optional<double> fold_real(Op op, double x, double y) {
  static const std::map<Op, double (*)(double)> kUnary = {
      {Op::Floor, std::floor}, {Op::Ceil, std::ceil},    {Op::Round, std::nearbyint}, {Op::Trunc, std::trunc},
      {Op::Sqrt, std::sqrt},   {Op::Cbrt, std::cbrt},    {Op::Exp, std::exp},         {Op::Exp2, std::exp2},
      {Op::Expm1, std::expm1}, {Op::Log, std::log},      {Op::Log2, std::log2},       {Op::Log10, std::log10},
      {Op::Log1p, std::log1p}, {Op::Sin, std::sin},      {Op::Cos, std::cos},         {Op::Tan, std::tan},
      {Op::Asin, std::asin},   {Op::Acos, std::acos},    {Op::Atan, std::atan},       {Op::Sinh, std::sinh},
      {Op::Cosh, std::cosh},   {Op::Tanh, std::tanh},    {Op::Erf, std::erf},         {Op::Erfc, std::erfc},
      {Op::Abs, std::fabs},    {Op::Lgamma, std::lgamma}};
  static const std::map<Op, double (*)(double, double)> kBinary = {
      {Op::Pow, std::pow}, {Op::Atan2, std::atan2}, {Op::Hypot, std::hypot}, {Op::Copysign, std::copysign}};
  if (op == Op::Rsqrt) return 1 / std::sqrt(x);
  if (const auto found = kUnary.find(op); found != kUnary.end()) return found->second(x);
  if (const auto found = kBinary.find(op); found != kBinary.end()) return found->second(x, y);
  return std::nullopt;
}

Value fold_complex(Op op, std::complex<double> z, std::complex<double> w) {
  const auto complex = [](std::complex<double> result) { return tensor::number(Type::C128, result); };
  // clang-format off
  switch (op) {
    case Op::Add: return complex(z + w);
    case Op::Sub: return complex(z - w);
    case Op::Mul: return complex(z * w);
    case Op::Div: return complex(z / w);
    case Op::Neg: return complex(-z);
    case Op::Conj: return complex(std::conj(z));
    case Op::Exp: return complex(std::exp(z));
    case Op::Log: return complex(std::log(z));
    case Op::Sqrt: return complex(std::sqrt(z));
    case Op::Abs: return tensor::number(Type::F64, std::abs(z));
    case Op::Real: return tensor::number(Type::F64, z.real());
    case Op::Imag: return tensor::number(Type::F64, z.imag());
    default: return {};
  }
  // clang-format on
}

}  // namespace

Operand parse_number(const Expression& number) {
  std::string digits = number.text;
  std::erase(digits, '_');
  const bool is_hex = digits.starts_with("0x") || digits.starts_with("0X");
  const char* const end = digits.data() + digits.size();
  if (is_hex || digits.find_first_of(".eEj") == std::string::npos) {
    uint64_t whole = 0;
    if (std::from_chars(digits.data() + (is_hex ? 2 : 0), end, whole, is_hex ? 16 : 10).ec != std::errc()) {
      fail(number.location, "this integer does not fit in 64 bits",
           is_hex ? "" : "for a float, end it with '.0'");
    }
    if (!is_hex && digits[0] == '0' && whole != 0) {
      fail(number.location, "an integer cannot start with 0, which means octal in C",
           "leave out the leading zeros");
    }
    return integer_constant(whole, number.location);
  }
  double real = 0;
  if (std::from_chars(digits.data(), end, real).ec != std::errc()) {
    fail(number.location, "this number is outside the range of f64", "write inf or 0");
  }
  return untyped(digits.ends_with('j') ? tensor::number(Type::C128, {0, real})
                                       : tensor::number(Type::F64, real));
}

std::optional<Operand> fold_integers(Operator op, const Operand& left, const Operand& right,
                                     const Location& location) {
  const std::optional<Wide> a = wide_value(left);
  const std::optional<Wide> b = wide_value(right);
  const std::optional<Wide> result = a && b ? fold(op, *a, *b) : std::nullopt;
  return result ? std::optional(integer_constant(*result, location)) : std::nullopt;
}

Value apply_untyped(Op op, std::vector<Value> operands) {
  const Type type = operands[0].type();
  if ((type == Type::F64 || type == Type::C128) && std::ranges::all_of(operands, &Value::is_constant)) {
    const std::complex<double> first = operands.front().number();
    const std::complex<double> last = operands.back().number();
    if (type == Type::C128) {
      if (const Value folded = fold_complex(op, first, last)) return folded;
    } else if (op == Op::Complex) {
      return tensor::number(Type::C128, {first.real(), last.real()});
    } else if (const std::optional<double> folded = fold_real(op, first.real(), last.real())) {
      return tensor::number(Type::F64, *folded);
    }
  }
  return tensor::apply(op, std::move(operands));
}

}  // namespace tdslc::check
