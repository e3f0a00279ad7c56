// Functions of CPU vectors. The hottest are written here, without branches; the others are xsimd's where
// it keeps the language's bounds over the whole range, and the C library's, lane by lane, where it does not.
#pragma once

#include "runtime/cpu/vec_cast.h"

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// Adding this to a whole number n leaves the exponent field of 2^n in the low bits.
constexpr float kExponentShift = 0x1.8p23f + 127;

template <class R>
TDSL_INLINE R polynomial(R, float only) {
  return splat<R>(only);
}

// Coefficients come from the constant term up.
template <class R, class... Higher>
TDSL_INLINE R polynomial(R x, float constant, float linear, Higher... higher) {
  return polynomial(x, linear, higher...) * x + constant;
}

template <class R>
TDSL_INLINE R exp2_of_fraction(R x) {
  return polynomial(x, 1.0f, 0.693151295f, 0.240164593f, 0.0557995141f, 0.00901748054f, 0.00186695252f);
}

// 2^floor(x) times a minimax polynomial of the fraction. That factor is in [1, 2), so the scale alone decides
// overflow and underflow, and becomes infinite or 0 by itself.
template <class R>
TDSL_INLINE R exp2_f32(R x) {
  TDSL_MAY_FUSE
#ifdef TDSL_AVX512
  // The fraction of an infinity is 0. Subnormal results are left out, as they slow what uses them.
  const R fraction = _mm512_maskz_reduce_ps(0xffff, x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
  return _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x, splat<R>(-126), _CMP_NLT_UQ),
                                exp2_of_fraction(fraction), x);
#else
  x = lesser(splat<R>(128), greater(splat<R>(-127), x));
  const R whole = from_batch(xsimd::floor(to_batch(x)));
  return R(U32(whole + kExponentShift) << 23) * exp2_of_fraction(x - whole);
#endif
}

// e / (e + 2) with e = expm1(2|x|), which never cancels. From 10 on it rounds to 1.
template <class R>
TDSL_INLINE R tanh_f32(R x) {
  TDSL_MAY_FUSE
  const U32 sign = U32(x) & kSignBit<float>;
  const R power = lesser(splat<R>(10), R(U32(x) ^ sign)) * static_cast<float>(2 * detail::kLog2E);
  const R shifted = power + kExponentShift;
  const R fraction = power - (shifted - kExponentShift);
  const R scale = R(U32(shifted) << 23);
  const R slope = polynomial(fraction, 0.693147182f, 0.240226492f, 0.0555036739f, 0.00961831026f,
                             0.00133873837f, 0.000153825342f);
  const R e = (scale * fraction) * slope + (scale - 1);
  return R(U32(e / (e + 2)) | sign);
}

// x is 2^k * (1 + f), with 1 + f within a factor of sqrt(2) of 1, and f goes into a minimax polynomial.
template <class R>
TDSL_INLINE R log_f32(R x) {
  TDSL_MAY_FUSE
  constexpr uint32_t kRootOfHalf = 0x3f3504f3;
  const I32 tiny = x < 0x1p-126f;
  const U32 offset = U32(blend(tiny, x * 0x1p23f, x)) - kRootOfHalf;
  const R k = __builtin_convertvector((I32(offset) >> 23) - (tiny & 23), R);
  const R f = R((offset & 0x7fffff) + kRootOfHalf) - 1;
  const R series = polynomial(f, -0.499999911f, 0.333339483f, -0.250017822f, 0.199621513f, -0.165701091f,
                              0.149169251f, -0.143093601f, 0.0873943046f);
  const R finite = k * 0.693147182f + (series * (f * f) + f);
  const R special = blend(x == 0, splat<R>(-HUGE_VALF), R(I32(x) | (x < 0)));
  return blend((x > 0) & (x < HUGE_VALF), finite, special);
}

template <class T>
TDSL_INLINE Of<bool> is_subnormal_f64(Of<T> x) {
  if constexpr (sizeof(T) == 8) {
    return (abs(x) < Of<T>(0x1p-1022)) & (x != Of<T>(0));
  } else {
    return Of<bool>(false);
  }
}

}  // namespace simd

#define TDSL_INLINE_FROM_XSIMD(name, xsimd_name)                                                    \
  template <class T, int N>                                                                         \
  TDSL_INLINE Vec<T, N> name(Vec<T, N> x) {                                                         \
    TDSL_RETURN_PARTS(simd::Of<T>, simd::from_batch(xsimd::xsimd_name(simd::to_batch(x.part[p])))); \
  }

// Lanes for which `trusted` is false are done again, one by one.
#define TDSL_FROM_XSIMD_WHERE(name, trusted)                                              \
  template <class T, int N>                                                               \
  Vec<T, N> name(Vec<T, N> x) {                                                           \
    Vec<T, N> fast;                                                                       \
    for (int p = 0; p < fast.kParts; ++p)                                                 \
      fast.part[p] = simd::from_batch(xsimd::name(simd::to_batch(x.part[p])));            \
    const Vec<bool, N> is_trusted(trusted);                                               \
    if (!any(!is_trusted)) return fast;                                                   \
    return select(is_trusted, fast, simd::by_lane<static_cast<T (*)(T)>(tdsl::name)>(x)); \
  }

#define TDSL_FROM_XSIMD(name)                                                                 \
  template <class T, int N>                                                                   \
  Vec<T, N> name(Vec<T, N> x) {                                                               \
    TDSL_RETURN_PARTS(simd::Of<T>, simd::from_batch(xsimd::name(simd::to_batch(x.part[p])))); \
  }

#define TDSL_BY_LANE(name)                                      \
  template <class T, int N>                                     \
  TDSL_INLINE Vec<T, N> name(Vec<T, N> x) {                     \
    return simd::by_lane<static_cast<T (*)(T)>(tdsl::name)>(x); \
  }

#define TDSL_BY_LANE2(name)                                           \
  template <class T, int N>                                           \
  TDSL_INLINE Vec<T, N> name(Vec<T, N> x, Vec<T, N> y) {              \
    return simd::by_lane<static_cast<T (*)(T, T)>(tdsl::name)>(x, y); \
  }

TDSL_INLINE_FROM_XSIMD(floor, floor)
TDSL_INLINE_FROM_XSIMD(ceil, ceil)
TDSL_INLINE_FROM_XSIMD(round, nearbyint)
TDSL_INLINE_FROM_XSIMD(trunc, trunc)
TDSL_INLINE_FROM_XSIMD(sqrt, sqrt)
TDSL_FROM_XSIMD_WHERE(exp, x < simd::Of<T>(709))
TDSL_FROM_XSIMD_WHERE(exp2, x < simd::Of<T>(1023))
TDSL_FROM_XSIMD(tanh)
TDSL_FROM_XSIMD_WHERE(cbrt, !simd::is_subnormal_f64(x))
TDSL_FROM_XSIMD_WHERE(expm1, x < simd::Of<T>(sizeof(T) == 4 ? 88 : 709))
TDSL_FROM_XSIMD_WHERE(log, !simd::is_subnormal_f64(x))
TDSL_FROM_XSIMD_WHERE(log2, !simd::is_subnormal_f64(x))
TDSL_FROM_XSIMD_WHERE(log10, !simd::is_subnormal_f64(x))
TDSL_FROM_XSIMD(log1p)
TDSL_FROM_XSIMD(sin)
TDSL_FROM_XSIMD(cos)
TDSL_FROM_XSIMD(tan)
TDSL_FROM_XSIMD(asin)
TDSL_FROM_XSIMD(acos)
TDSL_FROM_XSIMD(atan)
TDSL_FROM_XSIMD(sinh)
TDSL_FROM_XSIMD(cosh)
TDSL_FROM_XSIMD_WHERE(erf, sizeof(T) == 4)
TDSL_FROM_XSIMD_WHERE(erfc, x < simd::Of<T>(sizeof(T) == 4 ? 9 : -HUGE_VALF))
TDSL_BY_LANE(lgamma)
TDSL_BY_LANE2(pow)
TDSL_BY_LANE2(atan2)
TDSL_BY_LANE2(hypot)

#undef TDSL_INLINE_FROM_XSIMD
#undef TDSL_FROM_XSIMD_WHERE
#undef TDSL_FROM_XSIMD
#undef TDSL_BY_LANE
#undef TDSL_BY_LANE2

template <int N>
TDSL_INLINE Vec<float, N> exp2(Vec<float, N> x) {
  return simd::make<float>(simd::exp2_f32(x.part[0]));
}

template <int N>
TDSL_INLINE Vec<float, N> exp(Vec<float, N> x) {
  return exp2(x * Vec<float, N>(static_cast<float>(detail::kLog2E)));
}

template <int N>
TDSL_INLINE Vec<float, N> tanh(Vec<float, N> x) {
  return simd::make<float>(simd::tanh_f32(x.part[0]));
}

template <int N>
TDSL_INLINE Vec<float, N> log(Vec<float, N> x) {
  return simd::make<float>(simd::log_f32(x.part[0]));
}

#ifdef TDSL_NEON
// xsimd's is only an estimate.
template <int N>
TDSL_INLINE Vec<float, N> sqrt(Vec<float, N> x) {
  return simd::make<float>(vsqrtq_f32(x.part[0]));
}
#endif

template <class T, int N>
TDSL_INLINE Vec<T, N> rsqrt(Vec<T, N> x) {
  return Vec<T, N>(1) / sqrt(x);
}

template <class T, int N>
TDSL_INLINE Vec<T, N> fma(Vec<T, N> a, Vec<T, N> b, Vec<T, N> c) {
#if defined(TDSL_AVX512) || (defined(TDSL_AVX2) && defined(__FMA__)) || defined(TDSL_NEON)
  TDSL_RETURN_PARTS(simd::Of<T>,
                    simd::from_batch(xsimd::fma(simd::to_batch(a.part[p]), simd::to_batch(b.part[p]),
                                                simd::to_batch(c.part[p]))));
#else
  return simd::by_lane<static_cast<T (*)(T, T, T)>(tdsl::fma)>(a, b, c);
#endif
}

// Below 2^51, a quotient of integers in f64 never rounds up to the next whole number.
template <class T, int N>
inline Vec<T, N> floordiv(Vec<T, N> a, Vec<T, N> b) {
  using V = Vec<T, N>;
  if constexpr (std::is_floating_point_v<T>) {
    return simd::by_lane<static_cast<T (*)(T, T)>(tdsl::floordiv)>(a, b);
  } else {
    if constexpr (sizeof(T) == 8) {
      if (any(shift_right(abs(a) | abs(b), V(50)) != V(0))) {
        return simd::by_lane<static_cast<T (*)(T, T)>(tdsl::floordiv)>(a, b);
      }
    }
    const Vec<double, N> shift(simd::kWholeShift);
    const Vec<double, N> quotient = floor(cast<double>(a) / cast<double>(b));
    return select(b == V(0), b, cast<T>(bitcast<int64_t>(quotient + shift) - bitcast<int64_t>(shift)));
  }
}

template <class T, int N>
inline Vec<T, N> mod(Vec<T, N> a, Vec<T, N> b) {
  if constexpr (std::is_floating_point_v<T>) {
    return simd::by_lane<static_cast<T (*)(T, T)>(tdsl::mod)>(a, b);
  } else {
    return select(b == Vec<T, N>(0), b, a - floordiv(a, b) * b);
  }
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
