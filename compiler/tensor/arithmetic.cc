// Operations on single values. An f32 is computed in f64 and rounded once.
#include <bit>
#include <cmath>
#include <complex>
#include <string>

#include "compiler/base/error.h"
#include "compiler/symbolic/integers.h"
#include "compiler/tensor/scalar.h"

namespace tdslc::tensor {
namespace {

[[noreturn]] void undefined(Op op, Type type) {
  throw InternalError(std::string(name_of(op)) + " is not defined on " + std::string(name_of(type)));
}

Scalar truth(bool value) { return {value ? 1 : 0}; }

int64_t shifted(Op op, Type type, int64_t value, int64_t count) {
  const bool fills = op == Op::ShiftRight && is_signed(type) && value < 0;
  if (count < 0 || count >= int64_t{8} * bytes_of(type)) return fills ? -1 : 0;
  if (fills) return value >> count;
  const auto bits = static_cast<uint64_t>(value);
  return static_cast<int64_t>(op == Op::ShiftLeft ? bits << count : bits >> count);
}

// Before wrapping. Every type but u64 is held by value.
int64_t integer_result(Op op, Type type, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool is_u64 = type == Type::U64;
  const bool less = is_u64 ? x < y : a < b;
  const bool negative = !is_u64 && a < 0;
  // clang-format off
  switch (op) {
    case Op::Add: return static_cast<int64_t>(x + y);
    case Op::Sub: return static_cast<int64_t>(x - y);
    case Op::Mul: return static_cast<int64_t>(x * y);
    case Op::FloorDiv: return is_u64 && y != 0 ? static_cast<int64_t>(x / y) : sym::floor_quotient(a, b);
    case Op::Mod: return is_u64 && y != 0 ? static_cast<int64_t>(x % y) : sym::floor_remainder(a, b);
    case Op::Neg: return static_cast<int64_t>(0 - x);
    case Op::Abs: return negative ? static_cast<int64_t>(0 - x) : a;
    case Op::Sign: return negative ? -1 : static_cast<int64_t>(a != 0);
    case Op::Min: return less ? a : b;
    case Op::Max: return less ? b : a;
    case Op::And: return a & b;
    case Op::Or: return a | b;
    case Op::Xor: return a ^ b;
    case Op::Not: return type == Type::Bool ? 1 - a : ~a;
    case Op::ShiftLeft:
    case Op::ShiftRight: return shifted(op, type, a, b);
    case Op::Popcount: return std::popcount(to_bits(type, {a}));
    case Op::Clz: return std::countl_zero(to_bits(type, {a})) - (64 - 8 * bytes_of(type));
    case Op::Equal: return static_cast<int64_t>(a == b);
    case Op::NotEqual: return static_cast<int64_t>(a != b);
    case Op::Less: return static_cast<int64_t>(less);
    case Op::LessEqual: return static_cast<int64_t>(less || a == b);
    case Op::IsNan:
    case Op::IsInf: return 0;
    case Op::IsFinite: return 1;
    default: undefined(op, type);
  }
  // clang-format on
}

// As Python's.
double floor_remainder(double a, double b) {
  const double remainder = std::fmod(a, b);
  if (remainder == 0) return std::copysign(0.0, b);
  return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

double floor_quotient(double a, double b) {
  if (b == 0) return a / b;
  const double remainder = std::fmod(a, b);
  const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
  const double quotient = std::round((a - remainder) / b) - (rounded_up ? 1 : 0);
  return quotient == 0 ? std::copysign(0.0, a / b) : quotient;
}

double to_tf32(double value) {
  if (std::isnan(value)) return value;
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return std::bit_cast<float>((bits + 0xfff + (bits >> 13 & 1)) & ~uint32_t{0x1fff});
}

double fused(Type type, double a, double b, double c) {
  if (type == Type::F64) return std::fma(a, b, c);
  return std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
}

// Before rounding.
double float_result(Op op, Type type, double a, double b, double c) {
  // clang-format off
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::FloorDiv: return floor_quotient(a, b);
    case Op::Mod: return floor_remainder(a, b);
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Op::Min: return a < b || std::isnan(a) ? a : b;
    case Op::Max: return a > b || std::isnan(a) ? a : b;
    case Op::Pow: return std::pow(a, b);
    case Op::Tf32: return to_tf32(a);
    case Op::Rsqrt: return 1 / std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Cbrt: return std::cbrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log: return std::log(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Lgamma: return std::lgamma(a);
    case Op::Atan2: return std::atan2(a, b);
    case Op::Hypot: return std::hypot(a, b);
    case Op::Copysign: return std::copysign(a, b);
    case Op::Fma: return fused(type, a, b, c);
    default: undefined(op, type);
  }
  // clang-format on
}

Scalar on_floats(Op op, Type type, double a, double b, double c) {
  // clang-format off
  switch (op) {
    case Op::Equal: return truth(a == b);
    case Op::NotEqual: return truth(a != b);
    case Op::Less: return truth(a < b);
    case Op::LessEqual: return truth(a <= b);
    case Op::IsNan: return truth(std::isnan(a));
    case Op::IsInf: return truth(std::isinf(a));
    case Op::IsFinite: return truth(std::isfinite(a));
    case Op::Complex: return {0, a, b};
    default: return {0, round_to(type, float_result(op, type, a, b, c))};
  }
  // clang-format on
}

using Complex = std::complex<double>;

Complex complex_power(Complex a, Complex b) {
  if (b == 0.0) return 1;
  return a == 0.0 && b.real() > 0 ? 0 : std::pow(a, b);
}

Complex complex_result(Op op, Type type, Complex a, Complex b) {
  // clang-format off
  switch (op) {
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    // Written out, as the library's product turns some NaNs back into infinities.
    case Op::Mul: return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
    case Op::Div: return a / b;
    case Op::Neg: return -a;
    case Op::Abs: return std::abs(a);
    case Op::Pow: return complex_power(a, b);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Real: return a.real();
    case Op::Imag: return a.imag();
    case Op::Conj: return std::conj(a);
    default: undefined(op, type);
  }
  // clang-format on
}

}  // namespace

Scalar compute(Op op, Type type, const Scalar& a, const Scalar& b, const Scalar& c) {
  if (is_float(type)) return on_floats(op, type, a.real, b.real, c.real);
  if (!is_complex(type)) return {wrap(type, integer_result(op, type, a.integer, b.integer))};
  const Complex x(a.real, a.imag);
  const Complex y(b.real, b.imag);
  if (op == Op::Equal || op == Op::NotEqual) return truth((x == y) == (op == Op::Equal));
  const Complex result = complex_result(op, type, x, y);
  return {0, round_to(part_of(type), result.real()), round_to(part_of(type), result.imag())};
}

}  // namespace tdslc::tensor
