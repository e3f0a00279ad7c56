// Casts and bit patterns of single values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "compiler/tensor/scalar.h"

namespace tdslc::tensor {
namespace {

constexpr int kDoubleMantissa = 52;

// A binary float format narrower than f64.
struct Format {
  int exponent_bits, mantissa_bits;
  int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  int lowest_exponent() const { return 1 - bias(); }
  uint64_t top_exponent() const { return (uint64_t{1} << exponent_bits) - 1; }
};

Format format_of(Type type) {
  if (type == Type::F16) return {5, 10};
  return type == Type::BF16 ? Format{8, 7} : Format{8, 23};
}

uint64_t encode(Format format, double value) {
  const int bits = format.mantissa_bits;
  const uint64_t sign = uint64_t{std::signbit(value)} << (format.exponent_bits + bits);
  if (!std::isfinite(value)) {
    const uint64_t payload =
        (std::bit_cast<uint64_t>(value) >> (kDoubleMantissa - bits)) & ((uint64_t{1} << bits) - 1);
    return sign | format.top_exponent() << bits | payload;
  }
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), format.lowest_exponent());
  // The leading 1 of a normal number carries into the exponent.
  const auto mantissa = static_cast<uint64_t>(std::ldexp(std::abs(value), bits - exponent));
  return sign | ((static_cast<uint64_t>(exponent - format.lowest_exponent()) << bits) + mantissa);
}

double decode(Format format, uint64_t pattern) {
  const int bits = format.mantissa_bits;
  const uint64_t sign = (pattern >> (format.exponent_bits + bits) & 1) << 63;
  const uint64_t exponent = pattern >> bits & format.top_exponent();
  const uint64_t mantissa = pattern & ((uint64_t{1} << bits) - 1);
  if (exponent == 0) {
    const double subnormal = std::ldexp(static_cast<double>(mantissa), format.lowest_exponent() - bits);
    return sign != 0 ? -subnormal : subnormal;
  }
  const uint64_t wide_exponent = exponent == format.top_exponent() ? 2047 : exponent + 1023 - format.bias();
  return std::bit_cast<double>(sign | wide_exponent << kDoubleMantissa |
                               mantissa << (kDoubleMantissa - bits));
}

double integer_to_float(Type to, Type from, int64_t value) {
  const bool negative = from != Type::U64 && value < 0;
  uint64_t magnitude = negative ? 0 - static_cast<uint64_t>(value) : static_cast<uint64_t>(value);
  // What a double cannot hold is folded into one sticky bit, so that only the last step rounds.
  constexpr uint64_t kLowBits = 0x7ff;
  if (to != Type::F64 && magnitude >> (kDoubleMantissa + 1) != 0 && (magnitude & kLowBits) != 0) {
    magnitude = (magnitude & ~kLowBits) | (kLowBits + 1);
  }
  const double rounded = round_to(to, static_cast<double>(magnitude));
  return negative ? -rounded : rounded;
}

int64_t float_to_integer(Type to, double value) {
  if (std::isnan(value)) return 0;
  const int bits = 8 * bytes_of(to) - (is_signed(to) ? 1 : 0);
  const double limit = std::ldexp(1.0, bits);
  const auto highest = static_cast<int64_t>(~uint64_t{0} >> (64 - bits));
  if (value >= limit) return highest;
  if (is_signed(to)) return value <= -limit ? ~highest : static_cast<int64_t>(value);
  return value <= 0 ? 0 : static_cast<int64_t>(static_cast<uint64_t>(value));
}

}  // namespace

int64_t wrap(Type type, int64_t value) {
  switch (type) {
    case Type::Bool:
      return value != 0 ? 1 : 0;
    case Type::I8:
      return static_cast<int8_t>(value);
    case Type::I16:
      return static_cast<int16_t>(value);
    case Type::I32:
      return static_cast<int32_t>(value);
    case Type::U8:
      return static_cast<uint8_t>(value);
    case Type::U16:
      return static_cast<uint16_t>(value);
    case Type::U32:
      return static_cast<uint32_t>(value);
    default:
      return value;
  }
}

double round_to(Type type, double value) {
  if (type == Type::F64) return value;
  if (type == Type::F32) return static_cast<float>(value);
  if (std::isnan(value)) return std::copysign(std::numeric_limits<double>::quiet_NaN(), value);
  if (value == 0 || std::isinf(value)) return value;
  const Format format = format_of(type);
  const int step = std::max(std::ilogb(value), format.lowest_exponent()) - format.mantissa_bits;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(value, -step)), step);
  const bool overflows = std::abs(rounded) >= std::ldexp(2.0, format.bias());
  return overflows ? std::copysign(std::numeric_limits<double>::infinity(), value) : rounded;
}

Scalar convert(Type to, Type from, const Scalar& value) {
  if (to == from) return value;
  const bool from_integer = from <= Type::U64;
  if (to == Type::Bool) return {value.integer != 0 || value.real != 0 || value.imag != 0 ? 1 : 0};
  if (is_integer(to)) return {from_integer ? wrap(to, value.integer) : float_to_integer(to, value.real)};
  const Type part = part_of(to);
  if (from_integer) return {0, integer_to_float(part, from, value.integer)};
  return {0, round_to(part, value.real), is_complex(to) ? round_to(part, value.imag) : 0};
}

uint64_t to_bits(Type type, const Scalar& value) {
  if (type == Type::F64) return std::bit_cast<uint64_t>(value.real);
  if (type == Type::F32 && !std::isnan(value.real))
    return std::bit_cast<uint32_t>(static_cast<float>(value.real));
  if (type == Type::C64)
    return to_bits(Type::F32, {0, value.real}) | to_bits(Type::F32, {0, value.imag}) << 32;
  if (is_float(type)) return encode(format_of(type), value.real);
  return static_cast<uint64_t>(value.integer) & (~uint64_t{0} >> (64 - 8 * bytes_of(type)));
}

Scalar from_bits(Type type, uint64_t bits) {
  if (type == Type::F64) return {0, std::bit_cast<double>(bits)};
  if (type == Type::C64)
    return {0, decode(format_of(Type::F32), bits), decode(format_of(Type::F32), bits >> 32)};
  if (is_float(type)) return {0, decode(format_of(type), bits)};
  return {wrap(type, static_cast<int64_t>(bits))};
}

}  // namespace tdslc::tensor
