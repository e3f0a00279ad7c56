// Exact operations on CPU vectors: arithmetic, logic, comparisons and reductions across lanes.
#pragma once

#include "runtime/cpu/vec_type.h"

// GCC fuses a multiply with an add across statements by default; Clang must be told.
#ifdef __clang__
#define TDSL_MAY_FUSE _Pragma("clang fp contract(fast)")
#else
#define TDSL_MAY_FUSE
#endif

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// The type in which arithmetic on T wraps, and the one of T's bits.
template <class T>
using Wrapping = Register<std::conditional_t<std::is_integral_v<T>, detail::Bits<T>, T>>;
template <class T>
using BitsOf = Register<detail::Bits<T>>;
template <class T>
constexpr detail::Bits<T> kSignBit = detail::Bits<T>{1} << (detail::kBits<T> - 1);

// A rare operation, one lane at a time. Out of line, so that each is compiled once.
template <auto Function, class T, class... More>
__attribute__((noinline)) auto by_lane(Of<T> x, More... more) {
  using Result = decltype(Function(T(), lane(more, 0)...));
  Of<Result> result{Result()};
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) set_lane(result, i, Function(lane(x, i), lane(more, i)...));
  return result;
}

}  // namespace simd

#define TDSL_ARITHMETIC(name, op)                                                    \
  template <class T, int N>                                                          \
  TDSL_INLINE Vec<T, N> operator op(Vec<T, N> a, Vec<T, N> b) {                      \
    TDSL_MAY_FUSE                                                                    \
    using R = simd::Wrapping<T>;                                                     \
    TDSL_RETURN_PARTS(simd::Of<T>, simd::Register<T>(R(a.part[p]) op R(b.part[p]))); \
  }                                                                                  \
  template <class T, int N>                                                          \
  TDSL_INLINE Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) {                             \
    return a op b;                                                                   \
  }

#define TDSL_LOGIC(op)                                          \
  template <class T, int N>                                     \
  TDSL_INLINE Vec<T, N> operator op(Vec<T, N> a, Vec<T, N> b) { \
    TDSL_RETURN_PARTS(simd::Of<T>, a.part[p] op b.part[p]);     \
  }

#define TDSL_COMPARISON(op)                                                                     \
  template <class T, int N>                                                                     \
  TDSL_INLINE Vec<bool, N> operator op(Vec<T, N> a, Vec<T, N> b) {                              \
    if constexpr (sizeof(T) == 8) {                                                             \
      return simd::make<bool>(simd::halves<0>(a.part[0] op b.part[0], a.part[1] op b.part[1])); \
    } else if constexpr (std::is_same_v<T, bool>) {                                             \
      return simd::make<bool>(simd::U32(a.part[0]) op simd::U32(b.part[0]));                    \
    } else {                                                                                    \
      return simd::make<bool>(a.part[0] op b.part[0]);                                          \
    }                                                                                           \
  }

TDSL_ARITHMETIC(add, +)
TDSL_ARITHMETIC(sub, -)
TDSL_ARITHMETIC(mul, *)
TDSL_ARITHMETIC(divide, /)
TDSL_LOGIC(&)
TDSL_LOGIC(|)
TDSL_LOGIC(^)
TDSL_COMPARISON(==)
TDSL_COMPARISON(!=)
TDSL_COMPARISON(<)
TDSL_COMPARISON(<=)
TDSL_COMPARISON(>)
TDSL_COMPARISON(>=)

#undef TDSL_ARITHMETIC
#undef TDSL_LOGIC
#undef TDSL_COMPARISON

template <class T, int N>
TDSL_INLINE Vec<T, N> operator-(Vec<T, N> a) {
  TDSL_RETURN_PARTS(simd::Of<T>, simd::Register<T>(-simd::Wrapping<T>(a.part[p])));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> neg(Vec<T, N> a) {
  return -a;
}

template <class T, int N>
TDSL_INLINE Vec<T, N> operator~(Vec<T, N> a) {
  TDSL_RETURN_PARTS(simd::Of<T>, ~a.part[p]);
}

template <int N>
TDSL_INLINE Vec<bool, N> operator!(Vec<bool, N> a) {
  return ~a;
}

template <class T, int N>
TDSL_INLINE Vec<T, N> abs(Vec<T, N> x) {
  if constexpr (std::is_floating_point_v<T>) {
    TDSL_RETURN_PARTS(simd::Of<T>, simd::Register<T>(simd::BitsOf<T>(x.part[p]) & ~simd::kSignBit<T>));
  } else if constexpr (std::is_signed_v<T>) {
    TDSL_RETURN_PARTS(simd::Of<T>, simd::greater(x.part[p], (-x).part[p]));
  } else {
    return x;
  }
}

template <class T, int N>
TDSL_INLINE Vec<T, N> copysign(Vec<T, N> magnitude, Vec<T, N> sign) {
  using Bits = simd::BitsOf<T>;
  TDSL_RETURN_PARTS(simd::Of<T>, simd::Register<T>((Bits(magnitude.part[p]) & ~simd::kSignBit<T>) |
                                                   (Bits(sign.part[p]) & simd::kSignBit<T>)));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> sign(Vec<T, N> x) {
  using V = Vec<T, N>;
  return select(x > V(0), V(1), select(x < V(0), -V(1), x));
}

template <class T, int N>
TDSL_INLINE Vec<bool, N> isnan(Vec<T, N> x) {
  return x != x;
}

template <class T, int N>
TDSL_INLINE Vec<bool, N> isinf(Vec<T, N> x) {
  return abs(x) == Vec<T, N>(HUGE_VALF);
}

template <class T, int N>
TDSL_INLINE Vec<bool, N> isfinite(Vec<T, N> x) {
  return abs(x) < Vec<T, N>(HUGE_VALF);
}

namespace simd {

// A lane of all ones is a NaN. The test is of `b` alone, so it vanishes for a constant and stays off the
// chain of a running maximum.
template <bool Greatest, class R>
TDSL_INLINE R extreme(R a, R b) {
#ifdef TDSL_NEON
  if constexpr (std::is_same_v<R, F32>) return Greatest ? vmaxq_f32(a, b) : vminq_f32(a, b);
  if constexpr (std::is_same_v<R, F64>) return Greatest ? vmaxq_f64(a, b) : vminq_f64(a, b);
#endif
#ifdef TDSL_AVX512
  if constexpr (std::is_same_v<R, F32>) {
    const __mmask16 is_number = _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q);
    return Greatest ? _mm512_mask_max_ps(b, is_number, b, a) : _mm512_mask_min_ps(b, is_number, b, a);
  }
#endif
  const R chosen = Greatest ? greater(b, a) : lesser(b, a);
  if constexpr (std::is_floating_point_v<Element<R>>) {
#ifdef TDSL_AVX512
    return b == b ? chosen : b;
#else
    return R(I32(chosen) | I32(b != b));
#endif
  } else {
    return chosen;
  }
}

}  // namespace simd

template <class T, int N>
TDSL_INLINE Vec<T, N> min(Vec<T, N> a, Vec<T, N> b) {
  TDSL_RETURN_PARTS(simd::Of<T>, simd::extreme<false>(a.part[p], b.part[p]));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> max(Vec<T, N> a, Vec<T, N> b) {
  TDSL_RETURN_PARTS(simd::Of<T>, simd::extreme<true>(a.part[p], b.part[p]));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> shift_left(Vec<T, N> x, Vec<T, N> count) {
  using Bits = simd::BitsOf<T>;
  constexpr int kLast = detail::kBits<T> - 1;
  TDSL_RETURN_PARTS(simd::Of<T>, simd::Register<T>(Bits(x.part[p]) << (Bits(count.part[p]) & kLast) &
                                                   Bits(Bits(count.part[p]) <= kLast)));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> shift_right(Vec<T, N> x, Vec<T, N> count) {
  using Bits = simd::BitsOf<T>;
  constexpr int kLast = detail::kBits<T> - 1;
  if constexpr (std::is_signed_v<T>) {
    TDSL_RETURN_PARTS(simd::Of<T>, x.part[p] >> ((count.part[p] | (Bits(count.part[p]) > kLast)) & kLast));
  } else {
    TDSL_RETURN_PARTS(simd::Of<T>, x.part[p] >> (count.part[p] & kLast) & Bits(count.part[p] <= kLast));
  }
}

namespace simd {

// Sums neighbouring bits, then pairs, nibbles and bytes.
template <class R>
TDSL_INLINE I32 count_bits(R x) {
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  return I32(((x + (x >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24);
}

template <class R>
TDSL_INLINE I32 count_leading_zeros(R x) {
  x |= x >> 1;
  x |= x >> 2;
  x |= x >> 4;
  x |= x >> 8;
  return count_bits(~(x | x >> 16));
}

// Without the copies of a narrow integer's sign.
template <class T>
TDSL_INLINE U32 own_bits(Of<T> x) {
  return U32(x.part[0]) & detail::kHighest<detail::Bits<T>>;
}

}  // namespace simd

template <class T, int N>
TDSL_INLINE Vec<int32_t, N> popcount(Vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    return simd::make<int32_t>(simd::count_bits(simd::U32(simd::halves<0>(x.part[0], x.part[1]))) +
                               simd::count_bits(simd::U32(simd::halves<1>(x.part[0], x.part[1]))));
  } else {
    return simd::make<int32_t>(simd::count_bits(simd::own_bits(x)));
  }
}

template <class T, int N>
TDSL_INLINE Vec<int32_t, N> clz(Vec<T, N> x) {
  if constexpr (sizeof(T) == 8) {
    const simd::I32 low = simd::count_leading_zeros(simd::U32(simd::halves<0>(x.part[0], x.part[1])));
    const simd::I32 high = simd::count_leading_zeros(simd::U32(simd::halves<1>(x.part[0], x.part[1])));
    return simd::make<int32_t>(high + (low & (high == 32)));
  } else {
    return simd::make<int32_t>(simd::count_leading_zeros(simd::own_bits(x)) - (32 - detail::kBits<T>));
  }
}

namespace simd {

// Merges the two registers, then halves of ever fewer lanes.
template <int Width, class T, class Merge>
TDSL_INLINE T reduce_lanes(Of<T> v, Merge merge) {
  Of<T> other = v;
  if constexpr (Width == kCount<T>) {
    other = make<T>(v.part[1], v.part[0]);
  } else {
    other.part[0] = shuffle<Swap<Width>>(v.part[0], v.part[0]);
  }
  v = merge(v, other);
  if constexpr (Width == 1) {
    return v.part[0][0];
  } else {
    return reduce_lanes<Width / 2>(v, merge);
  }
}

}  // namespace simd

template <class T, int N>
TDSL_INLINE T reduce_add(Vec<T, N> v) {
  return simd::reduce_lanes<N / 2>(v, [](Vec<T, N> a, Vec<T, N> b) { return a + b; });
}

template <class T, int N>
TDSL_INLINE T reduce_min(Vec<T, N> v) {
  return simd::reduce_lanes<N / 2>(v, [](Vec<T, N> a, Vec<T, N> b) { return min(a, b); });
}

template <class T, int N>
TDSL_INLINE T reduce_max(Vec<T, N> v) {
  return simd::reduce_lanes<N / 2>(v, [](Vec<T, N> a, Vec<T, N> b) { return max(a, b); });
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
