// Casts between the element types of CPU vectors. Each rounds at most once.
#pragma once

#include "runtime/cpu/vec_arithmetic.h"

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// Adding this to a whole number below 2^51 leaves that number in the low bits.
constexpr double kWholeShift = 0x1.8p52;

// The low bits of each lane as a narrow integer is held.
template <class To>
TDSL_INLINE I32 wrap(I32 x) {
  constexpr int kSpare = 32 - detail::kBits<To>;
  if constexpr (std::is_signed_v<To>) {
    return I32(U32(x) << kSpare) >> kSpare;
  } else {
    return x & detail::kHighest<To>;
  }
}

template <class To, class From>
TDSL_INLINE Of<To> integer_to_integer(Of<From> x) {
  if constexpr (sizeof(To) == 8 && sizeof(From) == 8) {
    return make<To>(Register<To>(x.part[0]), Register<To>(x.part[1]));
  } else if constexpr (sizeof(To) == 8) {
    using Wide = std::conditional_t<std::is_same_v<From, uint32_t>, U64, I64>;
    TDSL_RETURN_PARTS(Of<To>, Register<To>(extend<Wide, p>(x.part[0])));
  } else if constexpr (sizeof(From) == 8) {
    return integer_to_integer<To>(make<int32_t>(halves<0>(x.part[0], x.part[1])));
  } else if constexpr (sizeof(To) == 4 || (sizeof(To) > sizeof(From) && std::is_signed_v<To>)) {
    return make<To>(typename Of<To>::Register(x.part[0]));
  } else {
    return make<To>(wrap<To>(I32(x.part[0])));
  }
}

template <class R>
TDSL_INLINE F64 long_to_double(R x) {
#if defined(TDSL_AVX512) || defined(TDSL_NEON)
  return __builtin_convertvector(x, F64);
#else
  // Each half goes into the mantissa of a power of two, which is then taken away; only the last sum rounds.
  constexpr bool kSigned = std::is_signed_v<Element<R>>;
  const F64 low = F64((U64(x) & 0xffffffff) | 0x4330000000000000);
  const F64 high = F64(U64(x) >> 32 ^ (kSigned ? 0x4530000080000000 : 0x4530000000000000));
  return (high - (0x1p84 + 0x1p52 + (kSigned ? 0x1p63 : 0))) + low;
#endif
}

// See detail::to_sticky_double.
template <class R>
TDSL_INLINE F64 long_to_sticky_double(R x) {
  constexpr uint64_t kOffset = std::is_signed_v<Element<R>> ? uint64_t{1} << 52 : 0;
  const U64 dropped = U64((U64(x) + kOffset) >> 53 != 0) & 0x7ff;
  return long_to_double(R((U64(x) | ((U64(x) & dropped) + dropped)) & ~dropped));
}

// Toward zero, of values that the integer type holds.
template <class To, class R>
TDSL_INLINE Register<To> double_to_long(R x) {
#if defined(TDSL_AVX512) || defined(TDSL_NEON)
  return __builtin_convertvector(x, Register<To>);
#else
  const F64 whole = from_batch(xsimd::trunc(to_batch(x)));
  const F64 high = whole * 0x1p-32 + kWholeShift;
  const F64 low = (whole - (high - kWholeShift) * 0x1p32) + kWholeShift;
  return Register<To>((U64(high) << 32) + (U64(low) - tdsl::bitcast<uint64_t>(kWholeShift)));
#endif
}

// To the range of To, with NaN at 0. The upper end is the last float that To holds.
template <class To, class R>
TDSL_INLINE R clamp_for(R x) {
  using E = Element<R>;
  constexpr E kTop =
      static_cast<E>(detail::kBeyondHighest<To> * (sizeof(E) == 4 ? 1 - 0x1p-24 : 1 - 0x1p-53));
  if constexpr (std::is_signed_v<To>) x = R(I32(x) & I32(x == x));
  return lesser(greater(x, splat<R>(static_cast<E>(detail::kLowest<To>))), splat<R>(kTop));
}

// Whether every lane has at most 24 bits, as most integers do. Those reach any float through an exact f32.
template <class From>
TDSL_INLINE bool is_small(Of<From> x) {
  using Bits = BitsOf<From>;
  constexpr detail::Bits<From> kOffset = std::is_signed_v<From> ? 1 << 23 : 0;
  Bits all = Bits(x.part[0]) + kOffset;
  if constexpr (sizeof(From) == 8) all |= Bits(x.part[1]) + kOffset;
  return __builtin_expect(mask_bits(I32(all >> 24) == 0) == kAllLanes, true);
}

template <class From>
TDSL_INLINE F32 small_to_float(Of<From> x) {
  return __builtin_convertvector(integer_to_integer<int32_t>(x).part[0], F32);
}

template <class To, class From>
TDSL_INLINE Of<To> float_to_integer(Of<From> x) {
  constexpr From kBeyond = static_cast<From>(detail::kBeyondHighest<To>);
  if constexpr (sizeof(From) == 4 && sizeof(To) < 4) {
    return make<To>(__builtin_convertvector(clamp_for<To>(x.part[0]), I32));
  } else if constexpr (sizeof(From) == 4 && sizeof(To) == 4) {
    const auto clamped = __builtin_convertvector(clamp_for<To>(x.part[0]), Register<To>);
    return make<To>(clamped | (Register<To>(x.part[0] >= kBeyond) & detail::kHighest<To>));
  } else if constexpr (sizeof(From) == 4) {
    if (__builtin_expect(mask_bits(abs(x).part[0] < 0x1p31f) == kAllLanes, true)) {
      const F32 held = std::is_signed_v<To> ? x.part[0] : greater(x.part[0], F32{});
      return integer_to_integer<To>(make<int32_t>(__builtin_convertvector(held, I32)));
    }
    return float_to_integer<To>(make<double>(extend<F64, 0>(x.part[0]), extend<F64, 1>(x.part[0])));
  } else if constexpr (sizeof(To) == 8) {
    TDSL_RETURN_PARTS(Of<To>, double_to_long<To>(clamp_for<To>(x.part[p])) |
                                  (Register<To>(x.part[p] >= kBeyond) & detail::kHighest<To>));
  } else {
    const F64 first = from_batch(xsimd::trunc(to_batch(clamp_for<To>(x.part[0])))) + kWholeShift;
    const F64 second = from_batch(xsimd::trunc(to_batch(clamp_for<To>(x.part[1])))) + kWholeShift;
    // Nothing needs wrapping, but GCC narrows a bare shuffle one lane at a time.
    return integer_to_integer<To>(make<int32_t>(halves<0>(first, second)));
  }
}

template <class From>
TDSL_INLINE Of<double> to_double(Of<From> x) {
  if constexpr (std::is_same_v<From, double>) {
    return x;
  } else if constexpr (sizeof(From) == 8) {
    TDSL_RETURN_PARTS(Of<double>, long_to_double(x.part[p]));
  } else if constexpr (std::is_same_v<From, uint32_t>) {
    TDSL_RETURN_PARTS(Of<double>, extend<F64, p>(I32(x.part[0] ^ 0x80000000)) + 0x1p31);
  } else {
    TDSL_RETURN_PARTS(Of<double>, extend<F64, p>(x.part[0]));
  }
}

template <class From>
TDSL_INLINE Of<double> to_sticky_double(Of<From> x) {
  if constexpr (std::is_integral_v<From> && sizeof(From) == 8) {
    return make<double>(long_to_sticky_double(x.part[0]), long_to_sticky_double(x.part[1]));
  } else {
    return to_double(x);
  }
}

template <class From>
TDSL_INLINE F32 to_float(Of<From> x) {
  if constexpr (std::is_same_v<From, bf16>) {
    return F32(x.part[0]);
  } else if constexpr (std::is_same_v<From, f16>) {
    return from_f16(x.part[0]);
  } else if constexpr (sizeof(From) == 8) {
    if constexpr (std::is_integral_v<From>) {
      if (is_small(x)) return small_to_float(x);
    }
    const Of<double> wide = to_sticky_double(x);
    return round_to_f32(wide.part[0], wide.part[1]);
  } else {
    return __builtin_convertvector(x.part[0], F32);
  }
}

// An f32 that rounds to a 16-bit float as x itself does.
template <class From>
TDSL_INLINE F32 to_sticky_float(Of<From> x) {
  if constexpr (std::is_integral_v<From> && sizeof(From) >= 4) {
    if (is_small(x)) return small_to_float(x);
  }
  if constexpr (sizeof(From) < 4 || std::is_same_v<From, float>) {
    return to_float(x);
  } else if constexpr (sizeof(From) == 4) {
    constexpr uint32_t kOffset = std::is_signed_v<From> ? 1 << 23 : 0;
    const U32 bits = U32(x.part[0]);
    const U32 dropped = U32((bits + kOffset) >> 24 != 0) & 0xff;
    return __builtin_convertvector(Register<From>((bits | ((bits & dropped) + dropped)) & ~dropped), F32);
  } else {
    // Rounds to odd at 14 bits, few enough to be exact in an f32 down to a quarter of the least bf16.
    constexpr uint64_t kDropped = (uint64_t{1} << 39) - 1;
    const auto round = [](F64 value) {
      const U64 bits = U64(value);
      return F64((bits | ((bits & kDropped) + kDropped)) & ~kDropped);
    };
    const Of<double> wide = to_sticky_double(x);
    return round_to_f32(round(wide.part[0]), round(wide.part[1]));
  }
}

// An integer is no NaN, and a byte needs no rounding.
template <class From>
TDSL_INLINE I32 to_bf16(F32 values) {
  const U32 bits = U32(values);
  if constexpr (sizeof(From) == 1) return I32(bits);
  U32 rounded = bits + 0x7fff + (bits >> 16 & 1);
  if constexpr (!std::is_integral_v<From>) rounded |= U32(values != values);
  return I32(rounded & 0xffff0000);
}

}  // namespace simd

template <class To, class From, int N>
TDSL_INLINE Vec<To, N> cast(Vec<From, N> x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, bool>) {
    return select(x, Vec<To, N>(tdsl::cast<To>(1)), Vec<To, N>(tdsl::cast<To>(0)));
  } else if constexpr (std::is_same_v<To, float>) {
    return simd::make<To>(simd::to_float(x));
  } else if constexpr (detail::kIsHalf<From>) {
    return cast<To>(cast<float>(x));
  } else if constexpr (std::is_same_v<To, bool>) {
    return x != Vec<From, N>(0);
  } else if constexpr (std::is_same_v<To, bf16>) {
    return simd::make<To>(simd::to_bf16<From>(simd::to_sticky_float(x)));
  } else if constexpr (std::is_same_v<To, f16>) {
    return simd::make<To>(simd::to_f16(simd::to_sticky_float(x)));
  } else if constexpr (std::is_same_v<To, double>) {
    return simd::to_double(x);
  } else if constexpr (std::is_floating_point_v<From>) {
    return simd::float_to_integer<To>(x);
  } else {
    return simd::integer_to_integer<To>(x);
  }
}

template <class To, class From, int N>
TDSL_INLINE Vec<To, N> bitcast(Vec<From, N> x) {
  static_assert(sizeof(To) == sizeof(From), "bitcast needs types of one width");
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, c64>) {
    const auto re = cast<uint64_t>(bitcast<uint32_t>(x.re)), im = cast<uint64_t>(bitcast<uint32_t>(x.im));
    return bitcast<To>(re | shift_left(im, Vec<uint64_t, N>(32)));
  } else if constexpr (std::is_same_v<To, c64>) {
    return complex(simd::make<float>(simd::F32(simd::halves<0>(x.part[0], x.part[1]))),
                   simd::make<float>(simd::F32(simd::halves<1>(x.part[0], x.part[1]))));
  } else if constexpr (sizeof(To) >= 4) {
    TDSL_RETURN_PARTS(simd::Of<To>, simd::Register<To>(x.part[p]));
  } else if constexpr (std::is_same_v<From, f16>) {
    return bitcast<To>(simd::make<uint16_t>(simd::unpack(x.part[0])));
  } else if constexpr (std::is_same_v<To, f16>) {
    return simd::make<To>(simd::pack<uint16_t>(bitcast<uint16_t>(x).part[0]));
  } else if constexpr (std::is_same_v<From, bf16>) {
    return bitcast<To>(simd::make<uint16_t>(simd::I32(simd::U32(x.part[0]) >> 16)));
  } else if constexpr (std::is_same_v<To, bf16>) {
    return simd::make<To>(simd::I32(simd::U32(x.part[0]) << 16));
  } else if constexpr (std::is_same_v<To, bool> || std::is_same_v<From, bool>) {
    return cast<To>(x);
  } else {
    return simd::make<To>(simd::wrap<To>(x.part[0]));
  }
}

template <int N>
TDSL_INLINE Vec<float, N> tf32(Vec<float, N> x) {
  const auto bits = simd::U32(x.part[0]);
  return simd::make<float>(
      simd::F32(((bits + 0xfff + (bits >> 13 & 1)) | simd::U32(isnan(x).part[0])) & ~0x1fffu));
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
