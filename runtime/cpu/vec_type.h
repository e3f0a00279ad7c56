// How a CPU vector is held, and the operations that only move lanes.
#pragma once

#include "runtime/cpu/vec_register.h"

// Returns the Vec of type Result whose register number `p` is the expression.
#define TDSL_RETURN_PARTS(Result, ...) \
  Result result;                       \
  {                                    \
    constexpr int p = 0;               \
    result.part[p] = __VA_ARGS__;      \
  }                                    \
  if constexpr (Result::kParts == 2) { \
    constexpr int p = 1;               \
    result.part[p] = __VA_ARGS__;      \
  }                                    \
  return result

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// A bool is held as a mask, a narrow integer as an i32, and a bf16 as the bits of its f32. An f16's bits stay
// packed, as the conversion instructions take them.
template <class T>
using Held =
    std::conditional_t<std::is_same_v<T, f16>, uint16_t, std::conditional_t<(sizeof(T) < 4), int32_t, T>>;

template <class T>
TDSL_INLINE Held<T> hold(T x) {
  if constexpr (std::is_same_v<T, bool>) {
    return -static_cast<int32_t>(x);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return static_cast<int32_t>(static_cast<uint32_t>(x.bits) << 16);
  } else if constexpr (std::is_same_v<T, f16>) {
    return x.bits;
  } else {
    return x;
  }
}

template <class T>
TDSL_INLINE T release(Held<T> held) {
  if constexpr (detail::kIsHalf<T>) {
    return tdsl::bitcast<T>(static_cast<uint16_t>(std::is_same_v<T, bf16> ? held >> 16 : held));
  } else {
    return static_cast<T>(held);
  }
}

}  // namespace simd

template <class T, int N>
struct Vec {
  static_assert(N == kLanes, "a CPU vector has tdsl::kLanes lanes");
  using Register = simd::Register<simd::Held<T>>;
  static constexpr int kParts = sizeof(T) == 8 ? 2 : 1;

  Register part[kParts];

  Vec() = default;
  TDSL_INLINE explicit Vec(T x) {
    part[0] = simd::splat<Register>(simd::hold(x));
    if constexpr (kParts == 2) part[1] = part[0];
  }
};

template <int N>
struct Vec<c64, N> {
  Vec<float, N> re, im;

  Vec() = default;
  TDSL_INLINE explicit Vec(c64 z) : re(z.re), im(z.im) {}
};

template <int N>
struct Vec<c128, N> {
  Vec<double, N> re, im;

  Vec() = default;
  TDSL_INLINE explicit Vec(c128 z) : re(z.re), im(z.im) {}
};

namespace simd {

template <class T>
using Of = Vec<T, kLanes>;

template <class T>
TDSL_INLINE Of<T> make(typename Of<T>::Register only) {
  Of<T> result;
  result.part[0] = only;
  return result;
}

template <class T>
TDSL_INLINE Of<T> make(typename Of<T>::Register first, typename Of<T>::Register second) {
  Of<T> result;
  result.part[0] = first;
  result.part[1] = second;
  return result;
}

// The mask of register number Part of a vector of T.
template <class T, int Part, int N>
TDSL_INLINE auto mask_for(Vec<bool, N> mask) {
  if constexpr (sizeof(T) == 8) {
    return extend<I64, Part>(mask.part[0]);
  } else if constexpr (std::is_same_v<T, f16>) {
    return pack<int16_t>(mask.part[0]);
  } else {
    return mask.part[0];
  }
}

}  // namespace simd

template <class T, int N>
TDSL_INLINE auto real(Vec<T, N> z) {
  return z.re;
}

template <class T, int N>
TDSL_INLINE auto imag(Vec<T, N> z) {
  return z.im;
}

template <class T, int N>
TDSL_INLINE auto complex(Vec<T, N> re, Vec<T, N> im) {
  Vec<decltype(tdsl::complex(T(), T())), N> z;
  z.re = re;
  z.im = im;
  return z;
}

template <class T, int N>
TDSL_INLINE T lane(Vec<T, N> v, int64_t i) {
  if constexpr (detail::kIsComplex<T>) {
    return {lane(v.re, i), lane(v.im, i)};
  } else if constexpr (sizeof(T) == 8) {
    return v.part[i / (N / 2)][i % (N / 2)];
  } else {
    return simd::release<T>(v.part[0][i]);
  }
}

template <class T, int N>
TDSL_INLINE void set_lane(Vec<T, N>& v, int64_t i, std::common_type_t<T> x) {
  if constexpr (detail::kIsComplex<T>) {
    set_lane(v.re, i, x.re);
    set_lane(v.im, i, x.im);
  } else if constexpr (sizeof(T) == 8) {
    v.part[i / (N / 2)][i % (N / 2)] = x;
  } else {
    v.part[0][i] = simd::hold(x);
  }
}

template <class T, int N>
TDSL_INLINE Vec<T, N> select(Vec<bool, N> mask, Vec<T, N> yes, Vec<T, N> no) {
  if constexpr (detail::kIsComplex<T>) {
    return complex(select(mask, yes.re, no.re), select(mask, yes.im, no.im));
  } else {
    TDSL_RETURN_PARTS(simd::Of<T>, simd::blend(simd::mask_for<T, p>(mask), yes.part[p], no.part[p]));
  }
}

template <int N>
TDSL_INLINE bool any(Vec<bool, N> mask) {
  return simd::mask_bits(mask.part[0]) != 0;
}

template <int N>
TDSL_INLINE Vec<int64_t, N> iota(int64_t first) {
  using Result = Vec<int64_t, N>;
  TDSL_RETURN_PARTS(
      Result, simd::as<simd::I64>((simd::positions<simd::U64>() + p * N / 2) + static_cast<uint64_t>(first)));
}

template <int N>
TDSL_INLINE Vec<bool, N> first_lanes(int64_t count) {
  const auto clamped = static_cast<int32_t>(count < 0 ? 0 : count > N ? N : count);
  return simd::make<bool>(simd::positions<typename Vec<bool, N>::Register>() < clamped);
}

namespace simd {

// Transposes each block of four rows by four lanes, with the shuffles that x86 does in one instruction.
template <class R, int Count>
TDSL_INLINE void transpose_fours(R (&rows)[Count]) {
#pragma GCC unroll 4
  for (int i = 0; i < Count; i += 4) {
    const R low = shuffle<ZipFours<0>>(rows[i], rows[i + 1]),
            high = shuffle<ZipFours<1>>(rows[i], rows[i + 1]);
    const R next_low = shuffle<ZipFours<0>>(rows[i + 2], rows[i + 3]);
    const R next_high = shuffle<ZipFours<1>>(rows[i + 2], rows[i + 3]);
    rows[i] = shuffle<Butterfly<2, 0>>(low, next_low);
    rows[i + 1] = shuffle<Butterfly<2, 1>>(low, next_low);
    rows[i + 2] = shuffle<Butterfly<2, 0>>(high, next_high);
    rows[i + 3] = shuffle<Butterfly<2, 1>>(high, next_high);
  }
}

// Swaps the off-diagonal blocks of Width lanes, then of half as many, and so on.
template <int Width, class R, int Count>
TDSL_INLINE void transpose_square(R (&rows)[Count]) {
  if constexpr (Width == 2 && sizeof(Element<R>) == 4) {
    transpose_fours(rows);
  } else {
#pragma GCC unroll 16
    for (int i = 0; i < Count; ++i) {
      if (i & Width) continue;
      const R upper = rows[i], lower = rows[i | Width];
      rows[i] = shuffle<Butterfly<Width, 0>>(upper, lower);
      rows[i | Width] = shuffle<Butterfly<Width, 1>>(upper, lower);
    }
    if constexpr (Width > 1) transpose_square<Width / 2>(rows);
  }
}

// Transposes the square of register number Part of the rows from First on, and puts it opposite.
template <int First, int Part, class T, int N>
TDSL_INLINE void transpose_block(const Vec<T, N> (&from)[N], Vec<T, N> (&to)[N]) {
  constexpr int kSide = N / Vec<T, N>::kParts;
  typename Vec<T, N>::Register square[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) square[i] = from[First + i].part[Part];
  transpose_square<kSide / 2>(square);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) to[Part * kSide + i].part[First / kSide] = square[i];
}

}  // namespace simd

template <class T, int N>
TDSL_INLINE void transpose(Vec<T, N> (&rows)[N]) {
  if constexpr (detail::kIsComplex<T>) {
    decltype(rows[0].re) re[N], im[N];
    for (int i = 0; i < N; ++i) {
      re[i] = rows[i].re;
      im[i] = rows[i].im;
    }
    transpose(re);
    transpose(im);
    for (int i = 0; i < N; ++i) rows[i] = complex(re[i], im[i]);
  } else if constexpr (sizeof(T) == 8) {
    Vec<T, N> before[N];
#pragma GCC unroll 16
    for (int i = 0; i < N; ++i) before[i] = rows[i];
    simd::transpose_block<0, 0>(before, rows);
    simd::transpose_block<0, 1>(before, rows);
    simd::transpose_block<N / 2, 0>(before, rows);
    simd::transpose_block<N / 2, 1>(before, rows);
  } else {
    simd::transpose_block<0, 0>(rows, rows);
  }
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
