// Loads and stores of CPU vectors, at any element-aligned address. Strides and offsets count elements.
// A lane that is masked off touches no memory, and loads 0.
#pragma once

#include "runtime/cpu/vec_arithmetic.h"

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// The arithmetic type that has the bits of a T in memory.
template <class T>
using Stored = std::conditional_t<detail::kIsHalf<T> || std::is_same_v<T, bool>, detail::Bits<T>, T>;

// Through memcpy GCC would move a register as an integer, and keep a tile's sums in registers of both kinds.
template <class R>
struct __attribute__((packed, may_alias)) Unaligned {
  R value;
};

template <class R>
TDSL_INLINE R read(const void* from) {
  return static_cast<const Unaligned<R>*>(from)->value;
}

template <bool Stream, class R>
TDSL_INLINE void write(void* to, R value) {
#ifndef TDSL_NEON
  if constexpr (Stream && sizeof(R) == 4) return _mm_stream_si32(static_cast<int*>(to), as<int>(value));
  if constexpr (Stream && sizeof(R) == 8)
    return _mm_stream_si64(static_cast<long long*>(to), as<long long>(value));
  if constexpr (Stream && sizeof(R) == 16)
    return _mm_stream_si128(static_cast<__m128i*>(to), as<__m128i>(value));
#endif
#if defined(TDSL_AVX2) || defined(TDSL_AVX512)
  if constexpr (Stream && sizeof(R) == 32)
    return _mm256_stream_si256(static_cast<__m256i*>(to), as<__m256i>(value));
#endif
#ifdef TDSL_AVX512
  if constexpr (Stream && sizeof(R) == 64)
    return _mm512_stream_si512(static_cast<__m512i*>(to), as<__m512i>(value));
#endif
  static_cast<Unaligned<R>*>(to)->value = value;
}

// Between a register as it lies in memory and as a Vec holds it.

template <class T, class R>
TDSL_INLINE typename Of<T>::Register from_stored(R stored) {
  if constexpr (std::is_same_v<T, bool>) {
    return unpack(stored) > 0;
  } else if constexpr (std::is_same_v<T, bf16>) {
    return unpack_high(stored);
  } else if constexpr (sizeof(T) < 4 && !std::is_same_v<T, f16>) {
    return unpack(stored);
  } else {
    return stored;
  }
}

template <class T, class R>
TDSL_INLINE Register<Stored<T>> to_stored(R held) {
  if constexpr (std::is_same_v<T, bool>) {
    return pack<uint8_t>(-held);
  } else if constexpr (std::is_same_v<T, bf16>) {
    return pack<uint16_t>(I32(U32(held) >> 16));
  } else if constexpr (sizeof(T) < 4 && !std::is_same_v<T, f16>) {
    if constexpr (std::is_same_v<T, int8_t>) {
      // The mask takes the place of the two shifts with which a cast spreads the sign.
      return Register<T>(pack<uint8_t>(held & 0xff));
    } else {
      return pack<Stored<T>>(held);
    }
  } else {
    return held;
  }
}

template <class T>
TDSL_INLINE Of<T> load_contiguous(const T* from) {
  if constexpr (detail::kIsComplex<T>) {
    using Part = decltype(T::re);
    using R = Register<Part>;
    const T* const middle = from + kCount<Part> / 2;
    const auto parts = [&](auto parity) {
      TDSL_RETURN_PARTS(Of<Part>, shuffle<decltype(parity)>(read<R>(from + p * kCount<Part>),
                                                            read<R>(middle + p * kCount<Part>)));
    };
    return complex(parts(Unzip<0>()), parts(Unzip<1>()));
  } else {
    TDSL_RETURN_PARTS(Of<T>, from_stored<T>(read<Register<Stored<T>>>(from + p * kCount<T>)));
  }
}

template <bool Stream, class T>
TDSL_INLINE void store_contiguous(T* to, Of<T> v) {
  if constexpr (detail::kIsComplex<T>) {
    using Part = decltype(T::re);
    for (int p = 0; p < Of<Part>::kParts; ++p, to += kCount<Part>) {
      write<Stream>(to, shuffle<Zip<0>>(v.re.part[p], v.im.part[p]));
      write<Stream>(to + kCount<Part> / 2, shuffle<Zip<1>>(v.re.part[p], v.im.part[p]));
    }
  } else {
    write<Stream>(to, to_stored<T>(v.part[0]));
    if constexpr (Of<T>::kParts == 2) write<Stream>(to + kCount<T>, v.part[1]);
  }
}

// Four vectors in a row. Narrow ones fill whole registers between them, which takes far fewer shuffles.
template <class T>
TDSL_INLINE void store_contiguous(bool streams, T* to, const Of<T> (&four)[4]) {
#ifdef TDSL_AVX2
  if constexpr (sizeof(T) < 4 && !std::is_same_v<T, f16>) {
    I32 bits[4];
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      bits[i] = four[i].part[0];
      if constexpr (std::is_same_v<T, bf16>) bits[i] = I32(U32(bits[i]) >> 16);
      if constexpr (std::is_signed_v<T>) bits[i] &= detail::kHighest<detail::Bits<T>>;
      // GCC would work the vectors out from the last to the first, which throws the processor's fetching off.
      asm("" : "+x"(bits[i]));
    }
    const auto put = [&](T* place, I32 full) {
      streams ? write<true>(place, full) : write<false>(place, full);
    };
    if constexpr (std::is_same_v<T, bool>) {
      put(to, pack<int8_t>(bits[0], bits[1], bits[2], bits[3]) & 0x01010101);
    } else if constexpr (sizeof(T) == 1) {
      put(to, pack<uint8_t>(bits[0], bits[1], bits[2], bits[3]));
    } else {
      put(to, pack<uint16_t>(bits[0], bits[1]));
      put(to + 2 * kLanes, pack<uint16_t>(bits[2], bits[3]));
    }
    return;
  }
#elif defined(TDSL_AVX512)
  if constexpr (sizeof(T) == 2 && !std::is_same_v<T, f16>) {
    using Halves = Vector<uint16_t, 2 * kLanes>;
#pragma GCC unroll 2
    for (int i = 0; i < 4; i += 2) {
      const Halves full = shuffle<Unzip<std::is_same_v<T, bf16>>>(as<Halves>(four[i].part[0]),
                                                                  as<Halves>(four[i + 1].part[0]));
      streams ? write<true>(to + i * kLanes, full) : write<false>(to + i * kLanes, full);
    }
    return;
  }
#endif
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i)
    streams ? store_contiguous<true>(to + i * kLanes, four[i])
            : store_contiguous<false>(to + i * kLanes, four[i]);
}

// Whether one instruction moves the chosen lanes of a register.
#if defined(TDSL_AVX512)
template <class T>
constexpr bool kHasMaskedAccess = !detail::kIsComplex<T>;

template <class T>
TDSL_INLINE bool has_whole_register(uint32_t bits) {
  return (~bits & ((1u << kCount<T>)-1)) == 0;
}

template <int Part, class T>
TDSL_INLINE auto read_masked(const T* from, Of<bool> mask) {
  using R = Register<Stored<T>>;
  const auto bits = static_cast<__mmask16>(mask_bits(mask.part[0]) >> Part * kCount<T>);
  if (__builtin_constant_p(bits) && has_whole_register<T>(bits)) return read<R>(from);
  if constexpr (sizeof(T) == 1) return as<R>(_mm_maskz_loadu_epi8(bits, from));
  if constexpr (sizeof(T) == 2) return as<R>(_mm256_maskz_loadu_epi16(bits, from));
  if constexpr (sizeof(T) == 4) return as<R>(_mm512_maskz_loadu_epi32(bits, from));
  if constexpr (sizeof(T) == 8) return as<R>(_mm512_maskz_loadu_epi64(static_cast<__mmask8>(bits), from));
}

template <int Part, class T, class R>
TDSL_INLINE void write_masked(T* to, R value, Of<bool> mask) {
  const auto bits = static_cast<__mmask16>(mask_bits(mask.part[0]) >> Part * kCount<T>);
  if (__builtin_constant_p(bits) && bits == 0) return;
  if (__builtin_constant_p(bits) && has_whole_register<T>(bits)) return write<false>(to, value);
  if constexpr (sizeof(T) == 1) _mm_mask_storeu_epi8(to, bits, as<__m128i>(value));
  if constexpr (sizeof(T) == 2) _mm256_mask_storeu_epi16(to, bits, as<__m256i>(value));
  if constexpr (sizeof(T) == 4) _mm512_mask_storeu_epi32(to, bits, as<__m512i>(value));
  if constexpr (sizeof(T) == 8) _mm512_mask_storeu_epi64(to, static_cast<__mmask8>(bits), as<__m512i>(value));
}
#elif defined(TDSL_AVX2)
template <class T>
constexpr bool kHasMaskedAccess = sizeof(T) >= 4 && !detail::kIsComplex<T>;

template <int Part, class T>
TDSL_INLINE Register<T> read_masked(const T* from, Of<bool> mask) {
  return as<Register<T>>(
      _mm256_maskload_ps(reinterpret_cast<const float*>(from), as<__m256i>(mask_for<T, Part>(mask))));
}

template <int Part, class T, class R>
TDSL_INLINE void write_masked(T* to, R value, Of<bool> mask) {
  _mm256_maskstore_ps(reinterpret_cast<float*>(to), as<__m256i>(mask_for<T, Part>(mask)), as<__m256>(value));
}
#else
template <class T>
constexpr bool kHasMaskedAccess = false;

template <int Part, class T>
Register<Stored<T>> read_masked(const T* from, Of<bool> mask);
template <int Part, class T, class R>
void write_masked(T* to, R value, Of<bool> mask);
#endif

// Builds registers from their lanes: a wide load of narrow stores to a buffer would stall.
template <class T, class Address, int... I>
TDSL_INLINE Of<T> assemble(Address address, std::integer_sequence<int, I...>) {
  using R = Register<Stored<T>>;
  TDSL_RETURN_PARTS(Of<T>, from_stored<T>(R{read<Stored<T>>(address(p * kCount<T> + I))...}));
}

template <class T, class Address>
TDSL_INLINE Of<T> assemble(Address address) {
  if constexpr (detail::kIsComplex<T>) {
    using Part = decltype(T::re);
    return complex(assemble<Part>([&](int i) { return &address(i)->re; }),
                   assemble<Part>([&](int i) { return &address(i)->im; }));
  } else {
    return assemble<T>(address, Positions<Register<Stored<T>>>());
  }
}

template <class T>
__attribute__((noinline)) Of<T> load_strided(const T* from, int64_t stride) {
  return assemble<T>([&](int i) { return from + i * stride; });
}

// The loops below visit the lanes whose bits are set, in order.

template <class T>
__attribute__((noinline)) Of<T> load_lanes(const T* from, int64_t stride, uint32_t lanes) {
  if (lanes == kAllLanes) return load_strided(from, stride);
  T values[kLanes] = {};
  for (; lanes != 0; lanes &= lanes - 1) {
    const int i = __builtin_ctz(lanes);
    values[i] = from[i * stride];
  }
  return load_contiguous(values);
}

template <class T>
__attribute__((noinline)) void store_lanes(T* to, Of<T> v, int64_t stride, uint32_t lanes) {
  T values[kLanes];
  store_contiguous<false>(values, v);
  for (; lanes != 0; lanes &= lanes - 1) {
    const int i = __builtin_ctz(lanes);
    to[i * stride] = values[i];
  }
}

}  // namespace simd

template <int N, class T>
TDSL_INLINE Vec<T, N> load(const T* from) {
  return simd::load_contiguous(from);
}

template <class T, int N>
TDSL_INLINE void store(T* to, Vec<T, N> v) {
  simd::store_contiguous<false>(to, v);
}

template <int N, class T>
TDSL_INLINE Vec<T, N> load(const T* from, int64_t stride) {
  if (__builtin_expect(stride == 1, true)) return load<N>(from);
  return simd::load_strided(from, stride);
}

template <class T, int N>
TDSL_INLINE void store(T* to, Vec<T, N> v, int64_t stride) {
  if (__builtin_expect(stride == 1, true)) return store(to, v);
  simd::store_lanes(to, v, stride, simd::kAllLanes);
}

template <int N, class T>
TDSL_INLINE Vec<T, N> load(const T* from, int64_t stride, Vec<bool, N> mask) {
  const uint32_t lanes = simd::mask_bits(mask.part[0]);
  if constexpr (simd::kHasMaskedAccess<T>) {
    if (__builtin_expect(stride == 1, true)) {
      TDSL_RETURN_PARTS(simd::Of<T>,
                        simd::from_stored<T>(simd::read_masked<p>(from + p * simd::kCount<T>, mask)));
    }
  } else {
    if (__builtin_expect(stride == 1 && lanes == simd::kAllLanes, true)) return load<N>(from);
  }
  return simd::load_lanes(from, stride, lanes);
}

// A masked store is slow on some processors even when it takes every lane.
template <class T, int N>
TDSL_INLINE void store(T* to, Vec<T, N> v, int64_t stride, Vec<bool, N> mask) {
  const uint32_t lanes = simd::mask_bits(mask.part[0]);
  if (__builtin_expect(stride == 1 && lanes == simd::kAllLanes, true)) return store(to, v);
  if constexpr (simd::kHasMaskedAccess<T>) {
    if (stride == 1) {
      simd::write_masked<0>(to, simd::to_stored<T>(v.part[0]), mask);
      if constexpr (sizeof(T) == 8) simd::write_masked<1>(to + N / 2, v.part[1], mask);
      return;
    }
  }
  simd::store_lanes(to, v, stride, lanes);
}

// Lanes that are masked off read a zero of their own, so that an irregular mask costs no branches.
template <class T, int N>
inline Vec<T, N> gather(const T* from, Vec<int64_t, N> offsets, Vec<bool, N> mask) {
  static const T kZero = {};
  using Addresses = Vec<uint64_t, N>;
  const Addresses unsigned_offsets =
      simd::make<uint64_t>(simd::U64(offsets.part[0]), simd::U64(offsets.part[1]));
  const Addresses wanted =
      Addresses(reinterpret_cast<uintptr_t>(from)) + unsigned_offsets * Addresses(sizeof(T));
  const Addresses addresses = select(mask, wanted, Addresses(reinterpret_cast<uintptr_t>(&kZero)));
  return simd::assemble<T>([&](int i) { return reinterpret_cast<const T*>(lane(addresses, i)); });
}

// Of lanes with one offset, the last wins.
template <class T, int N>
inline void scatter(T* to, Vec<int64_t, N> offsets, Vec<T, N> v, Vec<bool, N> mask) {
  T values[N];
  int64_t places[N];
  store(values, v);
  store(places, offsets);
  for (uint32_t lanes = simd::mask_bits(mask.part[0]); lanes != 0; lanes &= lanes - 1) {
    const int i = __builtin_ctz(lanes);
    to[places[i]] = values[i];
  }
}

// A store that bypasses the caches if its address allows. Call stream_fence() before another thread reads.
template <class T, int N>
TDSL_INLINE void stream(T* to, Vec<T, N> v) {
  constexpr size_t kAlignment = N * sizeof(T) < simd::kBytes ? N * sizeof(T) : simd::kBytes;
  if (__builtin_expect(reinterpret_cast<uintptr_t>(to) % kAlignment == 0, true)) {
    simd::store_contiguous<true>(to, v);
  } else {
    store(to, v);
  }
}

// Four vectors in a row, which bypass the caches if `streams` and their address allows.
template <class T, int N>
TDSL_INLINE void store_four(bool streams, T* to, Vec<T, N> a, Vec<T, N> b, Vec<T, N> c, Vec<T, N> d) {
  simd::store_contiguous<T>(streams & (reinterpret_cast<uintptr_t>(to) % simd::kBytes == 0), to,
                            {a, b, c, d});
}

TDSL_INLINE void stream_fence() {
#ifndef TDSL_NEON
  _mm_sfence();
#endif
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
