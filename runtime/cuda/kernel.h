// All that generated CUDA always includes.
#pragma once

#include "runtime/cuda/atomic.h"
#include "runtime/cuda/launch.h"
#include "runtime/cuda/vec.h"

namespace tdsl {
inline namespace vec_cuda {

// Under Launches::kOverlap, lets the next kernel start.
__device__ TDSL_INLINE void release_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Waits until the earlier kernels have ended, and all that they wrote can be read.
__device__ TDSL_INLINE void await_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Starts to bring an element's line to the level 2 cache.
template <class T>
__device__ TDSL_INLINE void prefetch(const T* data, int64_t offset) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(data + offset)));
}

// As load(), for memory that will not be read again: its lines are the first to leave the cache.
template <int N, class T>
__device__ TDSL_INLINE Vec<T, N> load_once(const T* from) {
  if constexpr (N * sizeof(T) == sizeof(uint4) && !std::is_same_v<T, bool>) {
    return tdsl::bitcast<Vec<T, N>>(__ldcs(reinterpret_cast<const uint4*>(from)));
  } else {
    return load<N>(from);
  }
}

// As store(), for memory that will not be read soon.
template <class T, int N>
__device__ TDSL_INLINE void stream(T* to, Vec<T, N> v) {
  if constexpr (N * sizeof(T) == sizeof(uint4) && !std::is_same_v<T, bool>) {
    uint4 words;
    memcpy(&words, &v, sizeof words);
    __stcs(reinterpret_cast<uint4*>(to), words);
  } else {
    store(to, v);
  }
}

// Applies a 32-bit shuffle to a value of any type.
template <class T, class Shuffle>
__device__ TDSL_INLINE T shuffle_words(T value, Shuffle shuffle) {
  uint32_t words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = shuffle(word);
  memcpy(&value, words, sizeof value);
  return value;
}

template <class T>
__device__ TDSL_INLINE T shuffle_xor(T value, int64_t distance) {
  return shuffle_words(value,
                       [=](uint32_t word) { return __shfl_xor_sync(~0U, word, static_cast<int>(distance)); });
}

template <class T>
__device__ TDSL_INLINE T shuffle_up(T value, int64_t distance) {
  return shuffle_words(
      value, [=](uint32_t word) { return __shfl_up_sync(~0U, word, static_cast<unsigned>(distance)); });
}

// The site is the host's address of its text, which the device only passes on.
template <class T>
__device__ TDSL_INLINE void check(Fault* fault, const char* site, bool ok, T subscript, int64_t extent) {
  if (ok || atomicExch(&fault->happened, 1) != 0) return;
  fault->is_unsigned = std::is_unsigned_v<T>;
  fault->subscript = static_cast<int64_t>(subscript);
  fault->extent = extent;
  fault->site = site;
}

template <class T, int N>
__device__ TDSL_INLINE void check(Fault* fault, const char* site, Vec<bool, N> ok, Vec<T, N> subscripts,
                                  int64_t extent) {
  T first = 0;
#pragma unroll
  for (int i = N - 1; i >= 0; --i) first = lane(ok, i) ? first : lane(subscripts, i);
  check(fault, site, !any(!ok), first, extent);
}

}  // namespace vec_cuda
}  // namespace tdsl
