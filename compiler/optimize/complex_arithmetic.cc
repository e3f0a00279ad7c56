#include "compiler/optimize/complex_arithmetic.h"

#include <cmath>
#include <optional>

namespace tdslc::optimize {
namespace {

using tensor::Op;
using tensor::select;
using tensor::Value;

constexpr int kLargestMultipliedPower = 64;

Value like(Value model, double constant) { return tensor::number(model.type(), constant); }
Value call(Op op, Value x) { return tensor::apply(op, {x}); }
Value call(Op op, Value x, Value y) { return tensor::apply(op, {x, y}); }
Value is_zero(Value x) { return call(Op::Equal, x, like(x, 0)); }

Value plus(Value x, Value y) {
  if (y.is(0)) return x;
  return x.is(0) ? y : call(Op::Add, x, y);
}

Value minus(Value x, Value y) { return y.is(0) ? x : call(Op::Sub, x, y); }

Value times(Value x, Value y) {
  if (x.is(0) || y.is(0)) return like(x, 0);
  if (y.is(1)) return x;
  return x.is(1) ? y : call(Op::Mul, x, y);
}

Parts scaled(const Parts& z, Value factor) { return {times(z.real, factor), times(z.imag, factor)}; }

Value larger_part(const Parts& z) { return call(Op::Max, call(Op::Abs, z.real), call(Op::Abs, z.imag)); }

// Whether a sum of a few such magnitudes may overflow.
Value is_huge(Value magnitude) {
  return call(Op::Less, like(magnitude, magnitude.type() == Type::F32 ? 0x1p125 : 0x1p1021), magnitude);
}

// Whether half of such a magnitude may lose bits.
Value is_tiny(Value magnitude) {
  return call(Op::Less, magnitude, like(magnitude, magnitude.type() == Type::F32 ? 0x1p-120 : 0x1p-1016));
}

// One of three constants, by the magnitude of z.
Value by_magnitude(const Parts& z, double if_huge, double if_tiny, double otherwise) {
  const Value magnitude = larger_part(z);
  return select(is_huge(magnitude), like(magnitude, if_huge),
                select(is_tiny(magnitude), like(magnitude, if_tiny), like(magnitude, otherwise)));
}

Parts in_safe_range(const Parts& z) { return scaled(z, by_magnitude(z, 0x1p-4, 0x1p64, 1)); }

std::optional<int> small_integer(const Parts& w) {
  if (!w.real.is_constant() || !w.imag.is(0)) return std::nullopt;
  const double value = w.real.number().real();
  if (value != std::trunc(value) || std::abs(value) > kLargestMultipliedPower) return std::nullopt;
  return static_cast<int>(value);
}

Parts one_like(const Parts& z) { return {like(z.real, 1), like(z.real, 0)}; }

Parts multiplied_power(Parts base, int exponent) {
  Parts result = one_like(base);
  for (int rest = std::abs(exponent); rest > 0; rest /= 2) {
    if (rest % 2 == 1) result = complex_product(result, base);
    base = complex_product(base, base);
  }
  return exponent < 0 ? complex_quotient(one_like(base), result) : result;
}

}  // namespace

Parts complex_sum(const Parts& z, const Parts& w) { return {plus(z.real, w.real), plus(z.imag, w.imag)}; }

Parts complex_difference(const Parts& z, const Parts& w) {
  return {minus(z.real, w.real), minus(z.imag, w.imag)};
}

Parts complex_product(const Parts& z, const Parts& w) {
  return {minus(times(z.real, w.real), times(z.imag, w.imag)),
          plus(times(z.real, w.imag), times(z.imag, w.real))};
}

// Smith's method: divide through by the divisor's larger part, so that nothing is squared.
Parts complex_quotient(const Parts& z, const Parts& w) {
  if (w.imag.is(0)) return {call(Op::Div, z.real, w.real), call(Op::Div, z.imag, w.real)};
  const Value scale =
      select(is_huge(call(Op::Max, larger_part(z), larger_part(w))), like(z.real, 0.25), like(z.real, 1));
  const Parts top = scaled(z, scale);
  const Parts bottom = scaled(w, scale);

  const Value is_wide = call(Op::LessEqual, call(Op::Abs, bottom.imag), call(Op::Abs, bottom.real));
  const Value large = select(is_wide, bottom.real, bottom.imag);
  const Value small = select(is_wide, bottom.imag, bottom.real);
  const Value ratio = select(is_zero(small), small, call(Op::Div, small, large));
  const Value divisor = plus(large, times(small, ratio));
  const Parts turned = complex_select(
      is_wide, {plus(top.real, times(top.imag, ratio)), minus(top.imag, times(top.real, ratio))},
      {plus(times(top.real, ratio), top.imag), minus(times(top.imag, ratio), top.real)});
  return {call(Op::Div, turned.real, divisor), call(Op::Div, turned.imag, divisor)};
}

// The larger part comes from a sum of magnitudes, which cannot cancel, and the smaller by a division.
Parts complex_sqrt(const Parts& z) {
  const Parts safe = in_safe_range(z);
  const Value half = like(z.real, 0.5);
  const Value sum = plus(call(Op::Abs, safe.real), call(Op::Hypot, safe.real, safe.imag));
  const Value large = times(call(Op::Sqrt, times(sum, half)), by_magnitude(z, 0x1p2, 0x1p-32, 1));
  const Value small = select(is_zero(large), large, call(Op::Div, call(Op::Abs, z.imag), plus(large, large)));

  const Value is_left = call(Op::Less, z.real, like(z.real, 0));
  const Parts root = {select(is_left, small, large),
                      call(Op::Copysign, select(is_left, large, small), z.imag)};
  return complex_select(call(Op::IsInf, z.imag), {call(Op::Abs, z.imag), z.imag}, root);
}

Parts complex_log(const Parts& z) {
  const Parts safe = in_safe_range(z);
  const Value shift = by_magnitude(z, std::log(0x1p4), std::log(0x1p-64), 0);
  return {plus(call(Op::Log, call(Op::Hypot, safe.real, safe.imag)), shift), call(Op::Atan2, z.imag, z.real)};
}

Parts complex_exp(const Parts& z) {
  if (z.imag.is(0)) return {call(Op::Exp, z.real), z.imag};
  const Parts turn = {call(Op::Cos, z.imag), call(Op::Sin, z.imag)};
  if (z.real.is(0)) return turn;

  // The modulus may overflow while a part does not, so a large one is applied in two steps.
  constexpr double kStep = 32;
  const Value is_large = call(Op::Less, like(z.real, 2 * kStep), z.real);
  const Value first = call(Op::Exp, select(is_large, minus(z.real, like(z.real, kStep)), z.real));
  const Value second = select(is_large, like(z.real, std::exp(kStep)), like(z.real, 1));
  const Parts result = scaled(scaled(turn, first), second);
  return {result.real, select(is_zero(z.imag), z.imag, result.imag)};
}

Parts complex_power(const Parts& z, const Parts& w) {
  if (const std::optional<int> exponent = small_integer(w)) return multiplied_power(z, *exponent);
  const Parts zero = {like(z.real, 0), like(z.real, 0)};
  const Value vanishes = tensor::both(complex_equal(z, zero), call(Op::Less, zero.real, w.real));
  const Parts general = complex_exp(complex_product(w, complex_log(z)));
  return complex_select(complex_equal(w, zero), one_like(z), complex_select(vanishes, zero, general));
}

Value complex_equal(const Parts& z, const Parts& w) {
  return tensor::both(call(Op::Equal, z.real, w.real), call(Op::Equal, z.imag, w.imag));
}

Parts complex_select(Value condition, const Parts& yes, const Parts& no) {
  const auto choose = [&](Value x, Value y) { return x == y ? x : select(condition, x, y); };
  return {choose(yes.real, no.real), choose(yes.imag, no.imag)};
}

}  // namespace tdslc::optimize
