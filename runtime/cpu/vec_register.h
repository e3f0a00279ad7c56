// Machine registers, and the few operations on them that depend on the instruction set.
//
// xsimd picks the architecture and supplies rounding and mathematics. A register is the compiler's own vector
// type, which xsimd's batches wrap: its operators need no template instantiated, so programs compile sooner.
// For the same reason everything here is a template, which costs nothing until it is used.
#pragma once

#include <cstdint>
#include <utility>

// GCC 12 warns of its own AVX-512 intrinsics.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

#include "runtime/scalar.h"

// Objects built for different instruction sets, and CUDA's, may share a program.
#if defined(__AVX512F__) && defined(__AVX512BW__) && defined(__AVX512DQ__) && defined(__AVX512VL__)
#define TDSL_AVX512
#define TDSL_VEC_NAMESPACE vec_avx512
#elif defined(__AVX2__)
#define TDSL_AVX2
#define TDSL_VEC_NAMESPACE vec_avx2
#elif defined(__SSE2__)
#define TDSL_SSE
#define TDSL_VEC_NAMESPACE vec_sse
#elif defined(__aarch64__)
#define TDSL_NEON
#define TDSL_VEC_NAMESPACE vec_neon
#else
#error "TDSL's CPU code needs x86-64 or AArch64"
#endif

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

#if defined(TDSL_AVX512)
using Arch = xsimd::avx512bw;
#elif defined(TDSL_AVX2) && defined(__FMA__)
using Arch = xsimd::fma3<xsimd::avx2>;
#elif defined(TDSL_AVX2)
using Arch = xsimd::avx2;
#elif defined(__SSE4_1__)
using Arch = xsimd::sse4_1;
#elif defined(TDSL_SSE)
using Arch = xsimd::sse2;
#else
using Arch = xsimd::neon64;
#endif

constexpr int kBytes = static_cast<int>(Arch::alignment());

}  // namespace simd

constexpr int kLanes = simd::kBytes / 4;

namespace simd {

template <class E, int Count>
struct VectorOf {
  typedef E Type __attribute__((vector_size(Count * sizeof(E))));
};
template <class E, int Count>
using Vector = typename VectorOf<E, Count>::Type;

// kLanes elements, or half as many if they have 64 bits.
template <class E>
constexpr int kCount = sizeof(E) == 8 ? kLanes / 2 : kLanes;
template <class E>
using Register = Vector<E, kCount<E>>;

using F32 = Register<float>;
using F64 = Register<double>;
using I32 = Register<int32_t>;
using U32 = Register<uint32_t>;
using I64 = Register<int64_t>;
using U64 = Register<uint64_t>;
using U16 = Register<uint16_t>;

template <class R>
using Element = std::decay_t<decltype(std::declval<R>()[0])>;
template <class R>
constexpr int kLength = sizeof(R) / sizeof(Element<R>);
template <class R>
using Positions = std::make_integer_sequence<int, kLength<R>>;

// The same bits as another vector type.
template <class To, class From>
TDSL_INLINE To as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class R, int... I>
TDSL_INLINE R splat(Element<R> x, std::integer_sequence<int, I...>) {
  return R{(static_cast<void>(I), x)...};
}

template <class R>
TDSL_INLINE R splat(Element<R> x) {
  return splat<R>(x, Positions<R>());
}

// Shuffles: Pattern::source(i, n) is the place of result lane i among the 2n lanes of a and b.

template <class Pattern, class R, int... I>
TDSL_INLINE R shuffle(R a, R b, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(a, b, Pattern::source(I, sizeof...(I))...);
}

template <class Pattern, class R>
TDSL_INLINE R shuffle(R a, R b) {
  return shuffle<Pattern>(a, b, Positions<R>());
}

// The even (0) or odd (1) lanes.
template <int Parity>
struct Unzip {
  static constexpr int source(int i, int) { return 2 * i + Parity; }
};

// The lower (0) or upper (1) halves, interleaved.
template <int Half>
struct Zip {
  static constexpr int source(int i, int n) { return Half * n / 2 + i / 2 + i % 2 * n; }
};

// Lanes of `a` change places with those whose number differs in the bits of Width.
template <int Width>
struct Swap {
  static constexpr int source(int i, int) { return i ^ Width; }
};

// The even (0) or odd (1) blocks of Width lanes, interleaved.
template <int Width, int Parity>
struct Butterfly {
  static constexpr int source(int i, int n) { return (i & ~Width) + Parity * Width + (i & Width ? n : 0); }
};

// The lower (0) or upper (1) two of every four lanes, interleaved.
template <int Half>
struct ZipFours {
  static constexpr int source(int i, int n) { return (i & ~3) + 2 * Half + i % 4 / 2 + i % 2 * n; }
};

template <class R, int... I>
TDSL_INLINE R positions(std::integer_sequence<int, I...>) {
  return R{I...};
}

template <class R>
TDSL_INLINE R positions() {
  return positions<R>(Positions<R>());
}

// A mask has all bits of a lane set or none.

template <class M, class R>
TDSL_INLINE R blend(M mask, R yes, R no) {
#ifdef TDSL_AVX2
  if constexpr (sizeof(R) == 32)
    return as<R>(_mm256_blendv_ps(as<__m256>(no), as<__m256>(yes), as<__m256>(mask)));
#endif
  return mask ? yes : no;
}

template <class M, int... I>
TDSL_INLINE uint32_t constant_mask_bits(M mask, std::integer_sequence<int, I...>) {
  return ((static_cast<uint32_t>(mask[I]) & 1u << I) | ...);
}

// Bit i is set where lane i of the mask is.
template <class M>
TDSL_INLINE uint32_t mask_bits(M mask) {
#if defined(TDSL_AVX512)
  // GCC does not fold the instruction, and a short row of fixed length would compute its empty registers.
  if (__builtin_constant_p(mask)) return constant_mask_bits(mask, Positions<M>());
  return _mm512_movepi32_mask(as<__m512i>(mask));
#elif defined(TDSL_AVX2)
  return static_cast<uint32_t>(_mm256_movemask_ps(as<__m256>(mask)));
#elif defined(TDSL_SSE)
  return static_cast<uint32_t>(_mm_movemask_ps(as<__m128>(mask)));
#else
  return vaddvq_u32(as<uint32x4_t>(mask & I32{1, 2, 4, 8}));
#endif
}

constexpr uint32_t kAllLanes = (1u << kLanes) - 1;

// Both give `b` if either is NaN.

template <class R>
TDSL_INLINE R lesser(R a, R b) {
#ifdef TDSL_AVX2
  if constexpr (std::is_same_v<R, F32>) return _mm256_min_ps(a, b);
  if constexpr (std::is_same_v<R, F64>) return _mm256_min_pd(a, b);
#elif defined(TDSL_AVX512)
  if constexpr (std::is_same_v<R, F32>) return _mm512_maskz_min_ps(0xffff, a, b);
  if constexpr (std::is_same_v<R, F64>) return _mm512_maskz_min_pd(0xff, a, b);
#endif
  return a < b ? a : b;
}

template <class R>
TDSL_INLINE R greater(R a, R b) {
#ifdef TDSL_AVX2
  if constexpr (std::is_same_v<R, F32>) return _mm256_max_ps(a, b);
  if constexpr (std::is_same_v<R, F64>) return _mm256_max_pd(a, b);
#elif defined(TDSL_AVX512)
  if constexpr (std::is_same_v<R, F32>) return _mm512_maskz_max_ps(0xffff, a, b);
  if constexpr (std::is_same_v<R, F64>) return _mm512_maskz_max_pd(0xff, a, b);
#endif
  return a > b ? a : b;
}

// 8- or 16-bit lanes to 32 bits, by their own signedness.
template <class R>
TDSL_INLINE I32 unpack(R packed) {
  [[maybe_unused]] constexpr bool kSigned = std::is_signed_v<Element<R>>;
#if defined(TDSL_AVX512)
  if constexpr (sizeof(R) == 32) {
    const auto words = as<__m256i>(packed);
    return as<I32>(kSigned ? _mm512_maskz_cvtepi16_epi32(0xffff, words)
                           : _mm512_maskz_cvtepu16_epi32(0xffff, words));
  } else {
    const auto bytes = as<__m128i>(packed);
    return as<I32>(kSigned ? _mm512_maskz_cvtepi8_epi32(0xffff, bytes)
                           : _mm512_maskz_cvtepu8_epi32(0xffff, bytes));
  }
#elif defined(TDSL_AVX2)
  if constexpr (sizeof(R) == 16) {
    const auto words = as<__m128i>(packed);
    return as<I32>(kSigned ? _mm256_cvtepi16_epi32(words) : _mm256_cvtepu16_epi32(words));
  } else {
    const __m128i bytes = _mm_cvtsi64_si128(as<long long>(packed));
    return as<I32>(kSigned ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
  }
#else
  return __builtin_convertvector(packed, I32);
#endif
}

// 16-bit lanes to the upper halves of 32-bit ones.
template <class R>
TDSL_INLINE I32 unpack_high(R packed) {
#ifdef TDSL_AVX2
  // A load fills both halves of a register for nothing, which leaves one shuffle.
  const U32 places = positions<U32>() * 0x02020000 + 0x01008080;
  return as<I32>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(as<__m128i>(packed)), as<__m256i>(places)));
#elif defined(TDSL_AVX512)
  return as<I32>(_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, as<__m512i>(positions<U32>() << 16),
                                                _mm512_castsi256_si512(as<__m256i>(packed))));
#else
  return I32(U32(unpack(packed)) << 16);
#endif
}

// The reverse of unpack, of values that E holds.
template <class E>
TDSL_INLINE Register<E> pack(I32 wide) {
#ifdef TDSL_AVX2
  const __m128i low = _mm256_castsi256_si128(as<__m256i>(wide));
  const __m128i high = _mm256_extracti128_si256(as<__m256i>(wide), 1);
  const __m128i words = std::is_signed_v<E> ? _mm_packs_epi32(low, high) : _mm_packus_epi32(low, high);
  if constexpr (sizeof(E) == 2) {
    return as<Register<E>>(words);
  } else {
    const __m128i bytes =
        std::is_signed_v<E> ? _mm_packs_epi16(words, words) : _mm_packus_epi16(words, words);
    return as<Register<E>>(_mm_cvtsi128_si64(bytes));
  }
#else
  return __builtin_convertvector(wide, Register<E>);
#endif
}

#ifdef TDSL_AVX2
// Two or four registers of values that E holds, as one that is full of E.

template <class E>
TDSL_INLINE __m256i pack_halves(I32 a, I32 b) {
  return std::is_same_v<E, uint16_t> ? _mm256_packus_epi32(as<__m256i>(a), as<__m256i>(b))
                                     : _mm256_packs_epi32(as<__m256i>(a), as<__m256i>(b));
}

template <class E>
TDSL_INLINE I32 pack(I32 a, I32 b) {
  return as<I32>(_mm256_permute4x64_epi64(pack_halves<E>(a, b), 0xd8));
}

template <class E>
TDSL_INLINE I32 pack(I32 a, I32 b, I32 c, I32 d) {
  const __m256i first = pack_halves<E>(a, b), second = pack_halves<E>(c, d);
  const __m256i bytes =
      std::is_signed_v<E> ? _mm256_packs_epi16(first, second) : _mm256_packus_epi16(first, second);
  return as<I32>(_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
#endif

// The lower (0) or upper (1) half of 32-bit lanes as 64-bit ones: f32 or i32 to f64, an integer to one of its
// signedness.
template <class To, int Half, class R, int... I>
TDSL_INLINE To extend(R narrow, std::integer_sequence<int, I...>) {
  const auto half = __builtin_shufflevector(narrow, narrow, (Half * kLanes / 2 + I)...);
#if defined(TDSL_AVX512)
  if constexpr (std::is_same_v<R, F32>) return _mm512_maskz_cvtps_pd(0xff, half);
  if constexpr (std::is_same_v<R, I32> && std::is_same_v<To, F64>)
    return _mm512_maskz_cvtepi32_pd(0xff, as<__m256i>(half));
  if constexpr (std::is_same_v<To, I64>) return as<To>(_mm512_maskz_cvtepi32_epi64(0xff, as<__m256i>(half)));
  if constexpr (std::is_same_v<To, U64>) return as<To>(_mm512_maskz_cvtepu32_epi64(0xff, as<__m256i>(half)));
#elif defined(TDSL_AVX2)
  if constexpr (std::is_same_v<R, F32>) return _mm256_cvtps_pd(half);
  if constexpr (std::is_same_v<R, I32> && std::is_same_v<To, F64>)
    return _mm256_cvtepi32_pd(as<__m128i>(half));
  if constexpr (std::is_same_v<To, I64>) return as<To>(_mm256_cvtepi32_epi64(as<__m128i>(half)));
  if constexpr (std::is_same_v<To, U64>) return as<To>(_mm256_cvtepu32_epi64(as<__m128i>(half)));
#endif
  return __builtin_convertvector(half, To);
}

template <class To, int Half, class R>
TDSL_INLINE To extend(R narrow) {
  return extend<To, Half>(narrow, Positions<To>());
}

// The low (0) or high (1) 32 bits of each lane of two registers.
template <int Half, class R>
TDSL_INLINE I32 halves(R first, R second) {
#ifdef TDSL_AVX2
  const __m256 mixed = _mm256_shuffle_ps(as<__m256>(first), as<__m256>(second), Half == 0 ? 0x88 : 0xdd);
  return as<I32>(_mm256_permute4x64_pd(_mm256_castps_pd(mixed), 0xd8));
#else
  return shuffle<Unzip<Half>>(as<I32>(first), as<I32>(second));
#endif
}

template <class H, int... I>
TDSL_INLINE F32 join(H low, H high, std::integer_sequence<int, I...>) {
  return __builtin_shufflevector(low, high, I...);
}

template <class R>
TDSL_INLINE F32 round_to_f32(R first, R second) {
  using Half = Vector<float, kLanes / 2>;
  return join(__builtin_convertvector(first, Half), __builtin_convertvector(second, Half), Positions<F32>());
}

// The 64-bit products of the even lanes.
template <class R>
TDSL_INLINE U64 multiply_even(R a, R b) {
#if defined(TDSL_AVX512)
  return as<U64>(_mm512_maskz_mul_epu32(0xff, as<__m512i>(a), as<__m512i>(b)));
#elif defined(TDSL_AVX2)
  return as<U64>(_mm256_mul_epu32(as<__m256i>(a), as<__m256i>(b)));
#elif defined(TDSL_SSE)
  return as<U64>(_mm_mul_epu32(as<__m128i>(a), as<__m128i>(b)));
#else
  return as<U64>(vmull_u32(vmovn_u64(as<uint64x2_t>(a)), vmovn_u64(as<uint64x2_t>(b))));
#endif
}

template <class R>
TDSL_INLINE F32 from_f16(R bits) {
#if defined(TDSL_AVX512)
  return _mm512_maskz_cvtph_ps(0xffff, as<__m256i>(bits));
#elif defined(TDSL_AVX2) && defined(__F16C__)
  return _mm256_cvtph_ps(as<__m128i>(bits));
#elif defined(TDSL_NEON)
  return as<F32>(vcvt_f32_f16(as<float16x4_t>(bits)));
#else
  F32 values = {};
  for (int i = 0; i < kLanes; ++i) values[i] = detail::from_f16_bits(bits[i]);
  return values;
#endif
}

template <class R>
TDSL_INLINE U16 to_f16(R values) {
#if defined(TDSL_AVX512)
  return as<U16>(_mm512_maskz_cvtps_ph(0xffff, values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TDSL_AVX2) && defined(__F16C__)
  return as<U16>(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TDSL_NEON)
  return as<U16>(vcvt_f16_f32(as<float32x4_t>(values)));
#else
  U16 bits = {};
  for (int i = 0; i < kLanes; ++i) bits[i] = detail::to_f16_bits(values[i]);
  return bits;
#endif
}

template <class R>
TDSL_INLINE xsimd::batch<Element<R>, Arch> to_batch(R values) {
  return as<typename xsimd::batch<Element<R>, Arch>::register_type>(values);
}

template <class E>
TDSL_INLINE Register<E> from_batch(const xsimd::batch<E, Arch>& batch) {
  return as<Register<E>>(batch.data);
}

}  // namespace simd
}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
