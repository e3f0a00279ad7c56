// All that generated C++ includes.
#pragma once

#include "runtime/cpu/launch.h"
#include "runtime/cpu/vec.h"

// Kept apart from its caller, so that its pointers' promises hold and it is compiled once.
#define TDSL_KERNEL __attribute__((noinline))

// Unless told, GCC leaves the long chains of several vectors one after another, where a processor cannot
// overlap them. A register tile would spill if it were told.
#ifdef __clang__
#define TDSL_INTERLEAVED_KERNEL TDSL_KERNEL
#else
#define TDSL_INTERLEAVED_KERNEL __attribute__((noinline, optimize("schedule-insns", "sched-pressure")))
#endif

#define TDSL_APART_BODY __attribute__((always_inline))

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kVectorRegisters = 32;
#else
constexpr int kVectorRegisters = 16;
#endif

// Compiles a loop as a function of its own. Only a copy of its captures can stay in registers across stores.
template <class Body>
TDSL_KERNEL void apart(const Body& body) {
  const Body own = body;
  own();
}

template <class T>
__attribute__((cold, noinline)) void record(Fault* fault, const char* site, T subscript, int64_t extent) {
  if (__atomic_exchange_n(&fault->happened, 1, __ATOMIC_RELAXED) != 0) return;
  fault->is_unsigned = std::is_unsigned_v<T>;
  fault->subscript = static_cast<int64_t>(subscript);
  fault->extent = extent;
  fault->site = site;
}

template <class T>
TDSL_INLINE void check(Fault* fault, const char* site, bool ok, T subscript, int64_t extent) {
  if (!ok) record(fault, site, subscript, extent);
}

template <class T, int N>
TDSL_INLINE void check(Fault* fault, const char* site, Vec<bool, N> ok, Vec<T, N> subscripts,
                       int64_t extent) {
  if (__builtin_expect(!any(!ok), true)) return;
  for (int i = 0; i < N; ++i) check(fault, site, lane(ok, i), lane(subscripts, i), extent);
}

template <class T, int N>
TDSL_INLINE void store_or_stream(bool streams, T* to, Vec<T, N> value) {
  streams ? stream(to, value) : store(to, value);
}

template <class T>
int64_t distance_to_line(const T* address) {
  return static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(address)) % 64 / sizeof(T));
}

// The element need not exist, so its address is worked out as an integer.
template <class T>
TDSL_INLINE uintptr_t address_of(const T* base, int64_t offset) {
  return reinterpret_cast<uintptr_t>(base) + static_cast<uintptr_t>(offset) * sizeof(T);
}

template <class T>
TDSL_INLINE void prefetch(const T* base, int64_t offset) {
  __builtin_prefetch(reinterpret_cast<const void*>(address_of(base, offset)), 0, 2);
}

// The lines of one block fetch those of the next, from its four quarters in turn. A core reads four distant
// streams about a third faster than one.
template <class T>
TDSL_INLINE void prefetch_interleaved(const T* base, int64_t offset) {
  constexpr uintptr_t kBlock = 64 << 10, kQuarter = kBlock / 4, kLine = 64;
  const uintptr_t address = address_of(base, offset);
  const uintptr_t place = (address & 3 * kLine) * (kQuarter / kLine) + address % kBlock / 4;
  __builtin_prefetch(reinterpret_cast<const void*>((address | (kBlock - 1)) + 1 + place), 0, 2);
}

// GCC would fold a load into each instruction that uses it, and a register tile would wait for the loads.
template <class T, int N>
TDSL_INLINE Vec<T, N> in_register(Vec<T, N> v) {
#ifndef TDSL_NEON
  asm("" : "+v"(v.part[0]));
  if constexpr (Vec<T, N>::kParts == 2) asm("" : "+v"(v.part[1]));
#endif
  return v;
}

// a + b, to the same bits. Zen 3 and 4 add on the units that take minima and maxima, and multiply-add on
// others.
template <class T, int N>
TDSL_INLINE Vec<T, N> add_aside(Vec<T, N> a, Vec<T, N> b) {
#if defined(__FMA__) && (defined(__znver3__) || defined(__znver4__))
  return tdsl::fma(a, in_register(Vec<T, N>(T{1})), b);
#else
  return a + b;
#endif
}

// The minimum and maximum of values that are not NaN.
template <class T, int N>
TDSL_INLINE Vec<T, N> lesser(Vec<T, N> a, Vec<T, N> b) {
  TDSL_RETURN_PARTS(simd::Of<T>, simd::lesser(a.part[p], b.part[p]));
}

template <class T, int N>
TDSL_INLINE Vec<T, N> greater(Vec<T, N> a, Vec<T, N> b) {
  TDSL_RETURN_PARTS(simd::Of<T>, simd::greater(a.part[p], b.part[p]));
}

// to[c * to_stride + r] = from[r * from_stride + c], with squares turned in registers. The last square of a
// row or a column overlaps the one before it.
template <class T>
void copy_transposed(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
                     int64_t columns) {
  if (rows < kLanes || columns < kLanes) {
    for (int64_t r = 0; r < rows; ++r) {
      for (int64_t c = 0; c < columns; ++c) to[c * to_stride + r] = from[r * from_stride + c];
    }
    return;
  }
  for (int64_t top = 0; top < rows; top += kLanes) {
    const int64_t r = tdsl::min(top, rows - kLanes);
    for (int64_t left = 0; left < columns; left += kLanes) {
      const int64_t c = tdsl::min(left, columns - kLanes);
      Vec<T, kLanes> square[kLanes];
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k) square[k] = load<kLanes>(from + (r + k) * from_stride + c);
      transpose(square);
#pragma GCC unroll 16
      for (int k = 0; k < kLanes; ++k) store(to + (c + k) * to_stride + r, square[k]);
    }
  }
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
