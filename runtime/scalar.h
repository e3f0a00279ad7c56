// The language's operations on single values, on the host and on the device. cpu/vec.h and cuda/vec.h give
// the same names to vectors. Operands have one widened type; docs/numbers.md lists them.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "runtime/numbers.h"

#define TDSL_SCALAR TDSL_HOST_DEVICE TDSL_INLINE

namespace tdsl {
namespace detail {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, f16> || std::is_same_v<T, bf16>;
template <class T>
constexpr bool kIsComplex = std::is_same_v<T, c64> || std::is_same_v<T, c128>;
template <class T>
constexpr int kBits = 8 * sizeof(T);

template <int Bytes>
using UnsignedOfSize = std::conditional_t<
    Bytes == 1, uint8_t,
    std::conditional_t<Bytes == 2, uint16_t, std::conditional_t<Bytes == 4, uint32_t, uint64_t>>>;
template <class T>
using Bits = UnsignedOfSize<sizeof(T)>;

// An integer type's ends, usable in device code, and the power of two just beyond the upper one.
template <class T>
constexpr T kHighest = static_cast<T>(static_cast<Bits<T>>(-1) >> (std::is_signed_v<T> ? 1 : 0));
template <class T>
constexpr T kLowest = static_cast<T>(~kHighest<T>);
template <class T>
constexpr double kBeyondHighest = 2 * static_cast<double>(kHighest<T> / 2 + 1);

// Keeps the scalar templates away from vectors and from types that must be widened first.
template <class T>
using Number = std::enable_if_t<std::is_arithmetic_v<T>, T>;

constexpr double kLog2E = 1.4426950408889634;

}  // namespace detail

// Integers wrap.

template <class T>
TDSL_SCALAR detail::Number<T> add(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a + b;
  } else {
    return static_cast<T>(static_cast<detail::Bits<T>>(a) + static_cast<detail::Bits<T>>(b));
  }
}

template <class T>
TDSL_SCALAR detail::Number<T> sub(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a - b;
  } else {
    return static_cast<T>(static_cast<detail::Bits<T>>(a) - static_cast<detail::Bits<T>>(b));
  }
}

template <class T>
TDSL_SCALAR detail::Number<T> mul(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return a * b;
  } else {
    return static_cast<T>(static_cast<detail::Bits<T>>(a) * static_cast<detail::Bits<T>>(b));
  }
}

template <class T>
TDSL_SCALAR detail::Number<T> neg(T a) {
  if constexpr (std::is_floating_point_v<T>) {
    return -a;
  } else {
    return sub(T(0), a);
  }
}

// To 2 ulp over the whole range, which a GPU does in a quarter of the instructions of `a / b`.
TDSL_SCALAR float divide(float a, float b) {
#ifdef __CUDA_ARCH__
  float quotient;
  asm("div.full.f32 %0, %1, %2;" : "=f"(quotient) : "f"(a), "f"(b));
  return quotient;
#else
  return a / b;
#endif
}

TDSL_SCALAR double divide(double a, double b) { return a / b; }

// CUDA 13's ptxas drops the negation from max(max(-a, b), c) when it fuses signed minima or maxima of up to
// 32 bits. So it gets none: nvcc cannot see one in this choice, and min and max compare as unsigned.
template <class T>
TDSL_SCALAR T select(bool condition, T yes, T no) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 4) {
    int chosen;
    asm("{ .reg .pred p; setp.ne.b32 p, %1, 0; selp.b32 %0, %2, %3, p; }"
        : "=r"(chosen)
        : "r"(int{condition}), "r"(static_cast<int>(yes)), "r"(static_cast<int>(no)));
    return static_cast<T>(chosen);
  }
#endif
  return condition ? yes : no;
}

TDSL_SCALAR bool any(bool condition) { return condition; }

TDSL_SCALAR float real(c64 z) { return z.re; }
TDSL_SCALAR float imag(c64 z) { return z.im; }
TDSL_SCALAR double real(c128 z) { return z.re; }
TDSL_SCALAR double imag(c128 z) { return z.im; }
TDSL_SCALAR c64 complex(float re, float im) { return {re, im}; }
TDSL_SCALAR c128 complex(double re, double im) { return {re, im}; }

// Functions that the C library has on both targets.

#define TDSL_FROM_C(name, c_name)                            \
  TDSL_SCALAR float name(float x) { return ::c_name##f(x); } \
  TDSL_SCALAR double name(double x) { return ::c_name(x); }
#define TDSL_FROM_C2(name)                                             \
  TDSL_SCALAR float name(float x, float y) { return ::name##f(x, y); } \
  TDSL_SCALAR double name(double x, double y) { return ::name(x, y); }

TDSL_FROM_C(floor, floor)
TDSL_FROM_C(ceil, ceil)
TDSL_FROM_C(round, rint)
TDSL_FROM_C(trunc, trunc)
TDSL_FROM_C(sqrt, sqrt)
TDSL_FROM_C(cbrt, cbrt)
TDSL_FROM_C(expm1, expm1)
TDSL_FROM_C(log, log)
TDSL_FROM_C(log2, log2)
TDSL_FROM_C(log10, log10)
TDSL_FROM_C(log1p, log1p)
TDSL_FROM_C(sin, sin)
TDSL_FROM_C(cos, cos)
TDSL_FROM_C(tan, tan)
TDSL_FROM_C(asin, asin)
TDSL_FROM_C(acos, acos)
TDSL_FROM_C(atan, atan)
TDSL_FROM_C(sinh, sinh)
TDSL_FROM_C(cosh, cosh)
TDSL_FROM_C(erf, erf)
TDSL_FROM_C(erfc, erfc)
TDSL_FROM_C2(pow)
TDSL_FROM_C2(atan2)
TDSL_FROM_C2(hypot)
TDSL_FROM_C2(copysign)

#undef TDSL_FROM_C
#undef TDSL_FROM_C2

TDSL_SCALAR float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
TDSL_SCALAR double fma(double a, double b, double c) { return ::fma(a, b, c); }
TDSL_SCALAR double exp(double x) { return ::exp(x); }
TDSL_SCALAR double exp2(double x) { return ::exp2(x); }
TDSL_SCALAR double tanh(double x) { return ::tanh(x); }

#ifdef __CUDA_ARCH__

TDSL_SCALAR float rsqrt(float x) { return ::rsqrtf(x); }
TDSL_SCALAR double rsqrt(double x) { return ::rsqrt(x); }

// CUDA's reflection cancels for small negative arguments. This steps up to (1, 2) instead, through a product
// that carries its rounding errors.
TDSL_HOST_DEVICE inline double lgamma(double x) {
  if (!(x > -24 && x < -1) || x == floor(x)) return ::lgamma(x);
  double product = 1, error = 0;
  for (; x < 1; x += 1) {
    const double rounded = __dmul_rn(product, x);
    error = fma(error, x, fma(product, x, -rounded));
    product = rounded;
  }
  return ::lgamma(x) - error / product - log(::fabs(product));
}

TDSL_SCALAR float exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

TDSL_SCALAR float exp(float x) { return exp2(x * static_cast<float>(detail::kLog2E)); }

// 1 - 2 / (exp(2|x|) + 1), and a minimax polynomial where that would cancel.
TDSL_SCALAR float tanh(float x) {
  const float magnitude = ::fabsf(x);
  const float denominator = exp2(magnitude * static_cast<float>(2 * detail::kLog2E)) + 1;
  float reciprocal;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(denominator));
  const float square = x * x;
  const float series =
      fma(fma(fma(0.0156132001f, square, -0.0522122309f), square, 0.133131266f), square, -0.333325982f);
  return copysign(magnitude < 0.6f ? fma(series * square, x, x) : fma(reciprocal, -2.0f, 1.0f), x);
}

#else

TDSL_SCALAR float rsqrt(float x) { return 1 / sqrt(x); }
TDSL_SCALAR double rsqrt(double x) { return 1 / sqrt(x); }
TDSL_SCALAR float exp2(float x) { return ::exp2f(x); }
TDSL_SCALAR float exp(float x) { return ::expf(x); }
TDSL_SCALAR float tanh(float x) { return ::tanhf(x); }

// Plain lgamma writes a global variable.
TDSL_SCALAR double lgamma(double x) {
  int sign;
  return ::lgamma_r(x, &sign);
}

#endif

// Through f64, since neither library's lgammaf is within 4 ulp.
TDSL_SCALAR float lgamma(float x) { return static_cast<float>(lgamma(static_cast<double>(x))); }

template <class T>
TDSL_SCALAR detail::Number<T> abs(T x) {
  if constexpr (std::is_same_v<T, float>) {
    return ::fabsf(x);
  } else if constexpr (std::is_same_v<T, double>) {
    return ::fabs(x);
  } else if constexpr (std::is_signed_v<T>) {
    return x < 0 ? neg(x) : x;
  } else {
    return x;
  }
}

// A zero or a NaN is its own sign.
template <class T>
TDSL_SCALAR detail::Number<T> sign(T x) {
  if constexpr (std::is_signed_v<T>) {
    if (x < 0) return -1;
  }
  return x > 0 ? 1 : x;
}

TDSL_SCALAR bool isnan(float x) { return x != x; }
TDSL_SCALAR bool isnan(double x) { return x != x; }
TDSL_SCALAR bool isinf(float x) { return abs(x) == HUGE_VALF; }
TDSL_SCALAR bool isinf(double x) { return abs(x) == HUGE_VAL; }
TDSL_SCALAR bool isfinite(float x) { return abs(x) < HUGE_VALF; }
TDSL_SCALAR bool isfinite(double x) { return abs(x) < HUGE_VAL; }

template <class T>
TDSL_SCALAR detail::Number<T> min(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    float least;
    asm("min.NaN.f32 %0, %1, %2;" : "=f"(least) : "f"(a), "f"(b));
    return least;
  } else if constexpr (std::is_same_v<T, int32_t>) {  // see select
    T least;
    asm("min.u32 %0, %1, %2;" : "=r"(least) : "r"(a ^ detail::kLowest<T>), "r"(b ^ detail::kLowest<T>));
    return least ^ detail::kLowest<T>;
  }
#endif
  if constexpr (std::is_floating_point_v<T>) {
    if (isnan(b)) return b;
  }
  return b < a ? b : a;
}

template <class T>
TDSL_SCALAR detail::Number<T> max(T a, T b) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, float>) {
    float greatest;
    asm("max.NaN.f32 %0, %1, %2;" : "=f"(greatest) : "f"(a), "f"(b));
    return greatest;
  } else if constexpr (std::is_same_v<T, int32_t>) {  // see select
    T greatest;
    asm("max.u32 %0, %1, %2;" : "=r"(greatest) : "r"(a ^ detail::kLowest<T>), "r"(b ^ detail::kLowest<T>));
    return greatest ^ detail::kLowest<T>;
  }
#endif
  if constexpr (std::is_floating_point_v<T>) {
    if (isnan(b)) return b;
  }
  return b > a ? b : a;
}

// To 10 mantissa bits, ties to even.
TDSL_SCALAR float tf32(float x) {
  const uint32_t bits = bitcast<uint32_t>(x);
  return isnan(x) ? bitcast<float>(0x7fc00000u)
                  : bitcast<float>((bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu);
}

namespace detail {

// Exact, with the sign of `a`.
TDSL_SCALAR float truncated_rest(float a, float b) { return ::fmodf(a, b); }
TDSL_SCALAR double truncated_rest(double a, double b) { return ::fmod(a, b); }

}  // namespace detail

// Division rounds down, and the rest has the divisor's sign. An integer divisor of 0 gives 0 for both.

template <class T>
TDSL_SCALAR detail::Number<T> mod(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    const T rest = detail::truncated_rest(a, b);
    if (rest == 0) return copysign(rest, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
  } else if constexpr (std::is_signed_v<T>) {
    if (b == 0 || b == -1) return 0;
    const T rest = a % b;
    return (b > 0 ? rest < 0 : rest > 0) ? rest + b : rest;
  } else {
    return b == 0 ? 0 : a % b;
  }
}

template <class T>
TDSL_SCALAR detail::Number<T> floordiv(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (b == 0) return a / b;
    // floor(a / b) would be one too high where the division rounds up to a whole number.
    const T rest = detail::truncated_rest(a, b);
    const T nearly = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
    if (nearly == 0) return copysign(nearly, a / b);
    const T below = floor(nearly);
    return nearly - below > T(0.5) ? below + 1 : below;
  } else if constexpr (std::is_signed_v<T>) {
    if (b == 0) return 0;
    if (b == -1) return neg(a);
    const T rest = a % b;
    return a / b - ((b > 0 ? rest < 0 : rest > 0) ? 1 : 0);
  } else {
    return b == 0 ? 0 : a / b;
  }
}

template <class T>
TDSL_SCALAR detail::Number<T> shift_left(T x, T count) {
  using Bits = detail::Bits<T>;
  return static_cast<Bits>(count) < detail::kBits<T> ? static_cast<T>(static_cast<Bits>(x) << count) : 0;
}

template <class T>
TDSL_SCALAR detail::Number<T> shift_right(T x, T count) {
  if (static_cast<detail::Bits<T>>(count) < detail::kBits<T>) return x >> count;
  return std::is_signed_v<T> ? x >> (detail::kBits<T> - 1) : 0;
}

template <class T, class = detail::Number<T>>
TDSL_SCALAR int32_t popcount(T x) {
  const auto bits = static_cast<detail::Bits<T>>(x);
#ifdef __CUDA_ARCH__
  return sizeof(T) == 8 ? __popcll(bits) : __popc(static_cast<uint32_t>(bits));
#else
  return __builtin_popcountll(bits);
#endif
}

template <class T, class = detail::Number<T>>
TDSL_SCALAR int32_t clz(T x) {
  const auto bits = static_cast<detail::Bits<T>>(x);
#ifdef __CUDA_ARCH__
  return sizeof(T) == 8 ? __clzll(static_cast<long long>(bits))
                        : __clz(static_cast<int>(bits)) - (32 - detail::kBits<T>);
#else
  return bits == 0 ? detail::kBits<T> : __builtin_clzll(bits) - (64 - detail::kBits<T>);
#endif
}

namespace detail {

// Exact where a double can be, and otherwise rounded to odd at bit 11, which no narrower float can tell from
// exact.
template <class From>
TDSL_SCALAR double to_sticky_double(From x) {
  if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
    const From sticky = (x | ((x & 0x7ff) + 0x7ff)) & ~From(0x7ff);
    return static_cast<double>(static_cast<uint64_t>(abs(x)) >> 53 != 0 ? sticky : x);
  } else {
    return static_cast<double>(x);
  }
}

template <class To, class From>
TDSL_SCALAR To saturate(From x) {
#ifdef __CUDA_ARCH__
  // The instruction saturates, and from f32 to 32 bits it takes NaN to 0.
  if constexpr (std::is_same_v<From, float> && std::is_same_v<To, uint32_t>) {
    return __float2uint_rz(x);
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, int32_t>) {
    return __float2int_rz(x);
  } else if constexpr (std::is_same_v<From, float> && sizeof(To) < 4) {
    return static_cast<To>(min<int32_t>(max<int32_t>(__float2int_rz(x), kLowest<To>), kHighest<To>));
  } else
#endif
  {
    if (x >= static_cast<From>(kBeyondHighest<To>)) return kHighest<To>;
    if (x > static_cast<From>(kLowest<To>)) return static_cast<To>(x);
    return isnan(x) ? To(0) : kLowest<To>;
  }
}

}  // namespace detail

template <class To, class From, class = std::enable_if_t<std::is_arithmetic_v<From> || detail::kIsHalf<From>>>
TDSL_SCALAR To cast(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (detail::kIsHalf<From>) {
    return cast<To>(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != 0;
  } else if constexpr (detail::kIsHalf<To> && (std::is_same_v<From, float> || sizeof(From) <= 2)) {
    return To(static_cast<float>(x));
  } else if constexpr (detail::kIsHalf<To>) {
    return To(detail::to_sticky_double(x));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    return detail::saturate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace tdsl
