// The element types that C++ lacks. They are plain data, the same in host and device code.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define TDSL_HOST_DEVICE __host__ __device__
#else
#define TDSL_HOST_DEVICE
#endif

// For small functions that must vanish into their caller, however large it has grown.
#define TDSL_INLINE inline __attribute__((always_inline))

namespace tdsl {

template <class To, class From>
TDSL_HOST_DEVICE TDSL_INLINE To bitcast(From from) {
  static_assert(sizeof(To) == sizeof(From), "bitcast needs types of one width");
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof to);
  return to;
}

namespace detail {

// Rounds an inexact value to the neighbour whose last bit is set. A second rounding, to at least two bits
// fewer, then gives what rounding the original once would.
TDSL_HOST_DEVICE inline float round_to_odd(double value) {
  const float nearest = static_cast<float>(value);
  const double error = value < 0 ? nearest - value : value - nearest;
  uint32_t bits = bitcast<uint32_t>(nearest);
  if (error < 0) bits = (bits - 1) | 1;
  if (error > 0) bits |= 1;
  return bitcast<float>(bits);
}

TDSL_HOST_DEVICE inline uint16_t to_bf16_bits(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t bits = bitcast<uint32_t>(value);
  const uint32_t rounded = bits + 0x7fff + (bits >> 16 & 1);
  return static_cast<uint16_t>(value != value ? 0x7fff : rounded >> 16);
#endif
}

TDSL_HOST_DEVICE inline uint16_t to_f16_bits(float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  const uint32_t sign = bitcast<uint32_t>(value) >> 16 & 0x8000;
  const uint32_t magnitude = bitcast<uint32_t>(value) & 0x7fffffff;
  uint32_t bits;
  if (magnitude >= 0x47800000) {  // 2^16
    bits = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  } else if (magnitude < 0x38800000) {  // 2^-14; the last place of 0.5 is that of a subnormal f16
    bits = bitcast<uint32_t>(bitcast<float>(magnitude) + 0.5f) - 0x3f000000;
  } else {
    bits = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  }
  return static_cast<uint16_t>(sign | bits);
#endif
}

TDSL_HOST_DEVICE inline float from_f16_bits(uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const uint32_t sign = (bits & 0x8000u) << 16;
  const uint32_t magnitude = bits & 0x7fffu;
  if (magnitude < 0x400) {
    return bitcast<float>(sign | bitcast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24f));
  }
  const uint32_t bias = magnitude >= 0x7c00 ? 0x70000000 : 0x38000000;
  return bitcast<float>(sign | ((magnitude << 13) + bias));
#endif
}

}  // namespace detail

// IEEE binary16. Construction rounds once, to nearest even.
struct f16 {
  uint16_t bits;

  f16() = default;
  TDSL_HOST_DEVICE explicit f16(float value) : bits(detail::to_f16_bits(value)) {}
  TDSL_HOST_DEVICE explicit f16(double value) : f16(detail::round_to_odd(value)) {}
  TDSL_HOST_DEVICE explicit f16(int value) : f16(static_cast<double>(value)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): widening loses nothing.
  TDSL_HOST_DEVICE operator float() const { return detail::from_f16_bits(bits); }
};

// The upper half of an f32. Construction rounds once, to nearest even.
struct bf16 {
  uint16_t bits;

  bf16() = default;
  TDSL_HOST_DEVICE explicit bf16(float value) : bits(detail::to_bf16_bits(value)) {}
  TDSL_HOST_DEVICE explicit bf16(double value) : bf16(detail::round_to_odd(value)) {}
  TDSL_HOST_DEVICE explicit bf16(int value) : bf16(static_cast<double>(value)) {}
  // NOLINTNEXTLINE(google-explicit-constructor): widening loses nothing.
  TDSL_HOST_DEVICE operator float() const { return bitcast<float>(static_cast<uint32_t>(bits) << 16); }
};

// Laid out as std::complex<float> and std::complex<double>.
struct c64 {
  float re, im;
};

struct c128 {
  double re, im;
};

}  // namespace tdsl
