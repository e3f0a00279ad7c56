// Casts of a thread's vector. A GPU converts at a fraction of its arithmetic rate, so the common casts
// convert two lanes at once, or move bits instead.
#pragma once

#include "runtime/cuda/vec_type.h"

namespace tdsl {
inline namespace vec_cuda {
namespace packed {

// Two values rounded to f16 or bf16, the first in the low half.
template <class To>
TDSL_SCALAR uint32_t round_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (std::is_same_v<To, bf16>) {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return To(low).bits | static_cast<uint32_t>(To(high).bits) << 16;
#endif
}

// Field number `which` of a word of 8- or 16-bit integers. It is made unsigned and put into the mantissa
// of 2^23, which is then taken away.
template <class From>
TDSL_SCALAR float integer_to_float(uint32_t word, int which) {
  constexpr uint32_t kBias = std::is_signed_v<From> ? 1u << (detail::kBits<From> - 1) : 0;
  word ^= kBias * (sizeof(From) == 1 ? 0x01010101u : 0x00010001u);
#ifdef __CUDA_ARCH__
  const uint32_t bits =
      __byte_perm(word, 0x4b000000, sizeof(From) == 1 ? 0x7440 + which : 0x7410 + 0x22 * which);
#else
  const uint32_t bits = 0x4b000000 | static_cast<detail::Bits<From> >(word >> which * detail::kBits<From>);
#endif
  return tdsl::bitcast<float>(bits) - (0x1p23f + kBias);
}

template <class From>
TDSL_SCALAR float to_float(uint32_t word, int which) {
  if constexpr (std::is_same_v<From, bf16>) {
    return tdsl::bitcast<float>(which == 0 ? word << 16 : word & 0xffff0000);
  } else if constexpr (std::is_same_v<From, f16>) {
    return detail::from_f16_bits(static_cast<uint16_t>(word >> 16 * which));
  } else {
    return integer_to_float<From>(word, which);
  }
}

}  // namespace packed

template <class To, class From, int N>
TDSL_SCALAR Vec<To, N> cast(Vec<From, N> x) {
  using Source = Vec<From, N>;
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_same_v<From, bool>) {
    TDSL_RETURN_LANES(To, x[i] ? tdsl::cast<To>(1.0f) : To());
  } else if constexpr (Source::kPacked && std::is_same_v<To, float>) {
    TDSL_RETURN_LANES(To, packed::to_float<From>(x.part[i / Source::kPerPart], i % Source::kPerPart));
  } else if constexpr (detail::kIsHalf<From> || (Source::kPacked && detail::kIsHalf<To>)) {
    return cast<To>(cast<float>(x));
  } else if constexpr (std::is_same_v<From, float> && detail::kIsHalf<To> && N > 1) {
    Vec<To, N> result;
    TDSL_UNROLL
    for (int p = 0; p < N / 2; ++p) result.part[p] = packed::round_pair<To>(x[2 * p], x[2 * p + 1]);
    return result;
  } else {
    TDSL_RETURN_LANES(To, tdsl::cast<To>(x[i]));
  }
}

template <class To, class From, int N>
TDSL_SCALAR Vec<To, N> bitcast(Vec<From, N> x) {
  TDSL_RETURN_LANES(To, tdsl::bitcast<To>(x[i]));
}

}  // namespace vec_cuda
}  // namespace tdsl
