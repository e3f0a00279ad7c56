// Loads and stores of a thread's vector. Strides and offsets count elements. A lane that is masked off
// touches no memory, and loads 0.
#pragma once

#include "runtime/cuda/vec_arithmetic.h"
#include "runtime/cuda/vec_cast.h"

namespace tdsl {
inline namespace vec_cuda {
namespace packed {

// The bytes of one access.
template <class T, int N>
constexpr int kAccessBytes = N * sizeof(T) < 16 ? N * sizeof(T) : 16;

template <int Bytes>
struct __attribute__((may_alias, aligned(Bytes))) Access {
  static constexpr int kWords = (Bytes + 3) / 4;
  detail::UnsignedOfSize<(Bytes < 4 ? Bytes : 4)> word[kWords];
};

// nvcc may store a structure's words one by one, but never splits an integer.
__extension__ using Bytes16 = unsigned __int128;
template <int Bytes>
struct __attribute__((may_alias)) Whole {
  std::conditional_t<Bytes == 16, Bytes16, detail::UnsignedOfSize<(Bytes < 8 ? Bytes : 8)>> bits;
};

// A vector's bytes, as the words of its accesses.
template <class T, int N>
struct Words {
  uint32_t word[(N * sizeof(T) + 3) / 4];
};

template <class T, int N>
TDSL_SCALAR bool is_one_run(const T* address, int64_t stride, Vec<bool, N> mask) {
  return stride == 1 && !any(!mask) && reinterpret_cast<uintptr_t>(address) % kAccessBytes<T, N> == 0;
}

}  // namespace packed

// These two need an address aligned to the vector's size, or to 16 bytes if that is less.

template <int N, class T>
TDSL_SCALAR Vec<T, N> load(const T* from) {
  if constexpr (std::is_same_v<T, bool>) {
    return cast<bool>(load<N>(reinterpret_cast<const uint8_t*>(from)));
  } else {
    using Access = packed::Access<packed::kAccessBytes<T, N>>;
    packed::Words<T, N> words;
    TDSL_UNROLL
    for (int a = 0; a < static_cast<int>(N * sizeof(T) / sizeof(Access)); ++a) {
      const Access access = reinterpret_cast<const Access*>(from)[a];
      TDSL_UNROLL
      for (int w = 0; w < Access::kWords; ++w) words.word[a * Access::kWords + w] = access.word[w];
    }
    return tdsl::bitcast<Vec<T, N>>(words);
  }
}

template <class T, int N>
TDSL_SCALAR void store(T* to, Vec<T, N> v) {
  if constexpr (std::is_same_v<T, bool>) {
    store(reinterpret_cast<uint8_t*>(to), cast<uint8_t>(v));
  } else {
    using Access = packed::Access<packed::kAccessBytes<T, N>>;
    using Whole = packed::Whole<sizeof(Access)>;
    packed::Words<T, N> words;
    memcpy(&words, &v, sizeof words);
    TDSL_UNROLL
    for (int a = 0; a < static_cast<int>(N * sizeof(T) / sizeof(Access)); ++a) {
      Access access;
      TDSL_UNROLL
      for (int w = 0; w < Access::kWords; ++w) access.word[w] = words.word[a * Access::kWords + w];
      reinterpret_cast<Whole*>(to)[a] = tdsl::bitcast<Whole>(access);
    }
  }
}

// The rest take any element-aligned address.

template <int N, class T>
TDSL_SCALAR Vec<T, N> load(const T* from, int64_t stride, Vec<bool, N> mask) {
  if (packed::is_one_run(from, stride, mask)) return load<N>(from);
  TDSL_RETURN_LANES(T, mask[i] ? from[i * stride] : T());
}

template <class T, int N>
TDSL_SCALAR void store(T* to, Vec<T, N> v, int64_t stride, Vec<bool, N> mask) {
  if (packed::is_one_run(to, stride, mask)) return store(to, v);
  TDSL_UNROLL
  for (int i = 0; i < N; ++i) {
    if (mask[i]) to[i * stride] = v[i];
  }
}

template <int N, class T>
TDSL_SCALAR Vec<T, N> load(const T* from, int64_t stride) {
  return load<N>(from, stride, Vec<bool, N>(true));
}

template <class T, int N>
TDSL_SCALAR void store(T* to, Vec<T, N> v, int64_t stride) {
  store(to, v, stride, Vec<bool, N>(true));
}

// A run of `memory`, which has `count` elements, shifted out of the aligned accesses that cover it.
template <int N, class T>
TDSL_SCALAR Vec<T, N> load_within(const T* memory, int64_t offset, int64_t count) {
  constexpr int kWords = N * sizeof(T) / 4;
  constexpr int kAccessElements = 16 / sizeof(T);
  const auto skew = static_cast<uint32_t>(reinterpret_cast<uintptr_t>(memory + offset) % 16);
  const int64_t first = offset - static_cast<int64_t>(skew / sizeof(T));
  if (first < 0 || first + N + kAccessElements > count) return load<N>(memory + offset, 1);
  uint32_t words[kWords + 4];
  TDSL_UNROLL
  for (int a = 0; a <= kWords / 4; ++a) {
    const packed::Access<16> access = reinterpret_cast<const packed::Access<16>*>(memory + first)[a];
    TDSL_UNROLL
    for (int w = 0; w < 4; ++w) words[4 * a + w] = access.word[w];
  }
  TDSL_UNROLL
  for (int w = 0; w < kWords + 2; ++w) words[w] = (skew & 8) != 0 ? words[w + 2] : words[w];
  TDSL_UNROLL
  for (int w = 0; w < kWords + 1; ++w) words[w] = (skew & 4) != 0 ? words[w + 1] : words[w];
  packed::Words<T, N> run;
  TDSL_UNROLL
  for (int w = 0; w < kWords; ++w)
    run.word[w] = static_cast<uint32_t>((uint64_t{words[w + 1]} << 32 | words[w]) >> (skew % 4 * 8));
  return tdsl::bitcast<Vec<T, N>>(run);
}

template <class T, int N>
TDSL_SCALAR Vec<T, N> gather(const T* from, Vec<int64_t, N> offsets, Vec<bool, N> mask) {
  TDSL_RETURN_LANES(T, mask[i] ? from[offsets[i]] : T());
}

// Of lanes with one offset, the last wins.
template <class T, int N>
TDSL_SCALAR void scatter(T* to, Vec<int64_t, N> offsets, Vec<T, N> v, Vec<bool, N> mask) {
  TDSL_UNROLL
  for (int i = 0; i < N; ++i) {
    if (mask[i]) to[offsets[i]] = v[i];
  }
}

}  // namespace vec_cuda
}  // namespace tdsl
