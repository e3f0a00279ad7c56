// Combines values into global or shared memory from many threads at once.
#pragma once

#include "runtime/cuda/vec.h"

namespace tdsl {

enum class Combine { kAdd, kMul, kMax, kMin };

namespace detail {

// The type that CUDA's atomic functions take for a T.
template <class T>
using AtomicOf = std::conditional_t<std::is_same_v<T, int64_t>, long long,
                                    std::conditional_t<std::is_same_v<T, uint64_t>, unsigned long long, T>>;

template <Combine How, class T>
__device__ T combined(T cell, T value) {
  if constexpr (How == Combine::kMax) return tdsl::max(cell, value);
  if constexpr (How == Combine::kMin) return tdsl::min(cell, value);
  if constexpr (std::is_floating_point_v<T>) {
    return cell * value;
  } else {
    return tdsl::mul(cell, value);
  }
}

}  // namespace detail

template <Combine How, class T>
__device__ TDSL_INLINE void accumulate(T* to, T value) {
  using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
  if constexpr (detail::kIsComplex<T>) {
    static_assert(How == Combine::kAdd);
    accumulate<How>(&to->re, value.re);
    accumulate<How>(&to->im, value.im);
  } else if constexpr (How == Combine::kAdd) {
    using Sum = std::conditional_t<std::is_floating_point_v<T>, T, Word>;
    atomicAdd(reinterpret_cast<Sum*>(to), static_cast<Sum>(value));
  } else if constexpr (How == Combine::kMax && std::is_integral_v<T>) {
    atomicMax(reinterpret_cast<detail::AtomicOf<T>*>(to), static_cast<detail::AtomicOf<T>>(value));
  } else if constexpr (How == Combine::kMin && std::is_integral_v<T>) {
    atomicMin(reinterpret_cast<detail::AtomicOf<T>*>(to), static_cast<detail::AtomicOf<T>>(value));
  } else {
    Word* const cell = reinterpret_cast<Word*>(to);
    for (Word seen = *static_cast<volatile Word*>(cell);;) {
      const Word next = bitcast<Word>(detail::combined<How>(bitcast<T>(seen), value));
      const Word found = next == seen ? seen : atomicCAS(cell, seen, next);
      if (found == seen) return;
      seen = found;
    }
  }
}

// Into global memory that is aligned as for store().
template <Combine How, class T, int N>
__device__ TDSL_INLINE void accumulate(T* to, Vec<T, N> values) {
#if __CUDA_ARCH__ >= 900
  constexpr bool kTakesFour = How == Combine::kAdd && std::is_same_v<T, float> && N % 4 == 0;
#else
  constexpr bool kTakesFour = false;
#endif
#pragma unroll
  for (int i = 0; i < N; i += kTakesFour ? 4 : 1) {
    if constexpr (kTakesFour) {
      asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(to + i)),
                   "f"(lane(values, i)), "f"(lane(values, i + 1)), "f"(lane(values, i + 2)),
                   "f"(lane(values, i + 3))
                   : "memory");
    } else {
      accumulate<How>(to + i, lane(values, i));
    }
  }
}

template <Combine How, class T, int N>
__device__ TDSL_INLINE void accumulate(T* to, Vec<int64_t, N> offsets, Vec<T, N> values, Vec<bool, N> mask) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (lane(mask, i)) accumulate<How>(to + lane(offsets, i), lane(values, i));
  }
}

}  // namespace tdsl
