// How a thread's vector is held, and the operations that only move lanes.
#pragma once

#include "runtime/scalar.h"

#ifdef __CUDA_ARCH__
#define TDSL_UNROLL _Pragma("unroll")
#else
#define TDSL_UNROLL
#endif

// Returns the Vec of N values of type T whose lane `i` is the expression.
#define TDSL_RETURN_LANES(T, ...)                                     \
  Vec<T, N> result = {};                                              \
  TDSL_UNROLL for (int i = 0; i < N; ++i) result.set(i, __VA_ARGS__); \
  return result

namespace tdsl {
inline namespace vec_cuda {

// 8- and 16-bit numbers stay packed in 32-bit words, as they are loaded. A bool is a predicate.
template <class T, int N>
struct Vec {
  static_assert(N > 0 && N <= 16 && (N & (N - 1)) == 0, "a thread's vector has 1, 2, 4, 8 or 16 lanes");
  static constexpr bool kPacked = sizeof(T) < 4 && !std::is_same_v<T, bool>;
  static constexpr int kPerPart = kPacked ? 4 / sizeof(T) : 1;
  static constexpr int kParts = (N + kPerPart - 1) / kPerPart;

  std::conditional_t<kPacked, uint32_t, T> part[kParts];

  Vec() = default;

  TDSL_SCALAR explicit Vec(T x) {
    TDSL_UNROLL
    for (int p = 0; p < kParts; ++p) {
      if constexpr (kPacked) {
        part[p] = tdsl::bitcast<detail::Bits<T>>(x) * (sizeof(T) == 1 ? 0x01010101u : 0x00010001u);
      } else {
        part[p] = x;
      }
    }
  }

  // `i` must be a constant once loops are unrolled, or the vector moves to local memory.
  TDSL_SCALAR T operator[](int i) const {
    if constexpr (kPacked) {
      return tdsl::bitcast<T>(
          static_cast<detail::Bits<T>>(part[i / kPerPart] >> i % kPerPart * detail::kBits<T>));
    } else {
      return part[i];
    }
  }

  TDSL_SCALAR void set(int i, T x) {
    if constexpr (kPacked) {
      const int shift = i % kPerPart * detail::kBits<T>;
      const uint32_t field = uint32_t{detail::kHighest<detail::Bits<T>>} << shift;
      part[i / kPerPart] = (part[i / kPerPart] & ~field) | uint32_t{tdsl::bitcast<detail::Bits<T>>(x)}
                                                               << shift;
    } else {
      part[i] = x;
    }
  }
};

// These two take any `which`, and keep the vector in registers.

template <class T, int N>
TDSL_SCALAR T lane(Vec<T, N> v, int64_t which) {
  T found = v[0];
  TDSL_UNROLL
  for (int i = 1; i < N; ++i) found = i == which ? v[i] : found;
  return found;
}

template <class T, int N>
TDSL_SCALAR void set_lane(Vec<T, N>& v, int64_t which, std::common_type_t<T> x) {
  TDSL_UNROLL
  for (int i = 0; i < N; ++i) v.set(i, i == which ? x : v[i]);
}

template <class T, int N>
TDSL_SCALAR Vec<T, N> select(Vec<bool, N> mask, Vec<T, N> yes, Vec<T, N> no) {
  TDSL_RETURN_LANES(T, tdsl::select<T>(mask[i], yes[i], no[i]));
}

template <int N>
TDSL_SCALAR bool any(Vec<bool, N> mask) {
  bool found = false;
  TDSL_UNROLL
  for (int i = 0; i < N; ++i) found |= mask[i];
  return found;
}

template <int N>
TDSL_SCALAR Vec<int64_t, N> iota(int64_t first) {
  TDSL_RETURN_LANES(int64_t, tdsl::add<int64_t>(first, i));
}

template <int N>
TDSL_SCALAR Vec<bool, N> first_lanes(int64_t count) {
  const auto clamped = static_cast<int32_t>(count < 0 ? 0 : count > N ? N : count);
  TDSL_RETURN_LANES(bool, i < clamped);
}

template <class T, int N>
TDSL_SCALAR Vec<decltype(T::re), N> real(Vec<T, N> z) {
  TDSL_RETURN_LANES(decltype(T::re), z[i].re);
}

template <class T, int N>
TDSL_SCALAR Vec<decltype(T::im), N> imag(Vec<T, N> z) {
  TDSL_RETURN_LANES(decltype(T::im), z[i].im);
}

template <class T, int N>
TDSL_SCALAR auto complex(Vec<T, N> re, Vec<T, N> im) {
  using Complex = std::conditional_t<sizeof(T) == 4, c64, c128>;
  TDSL_RETURN_LANES(Complex, Complex{re[i], im[i]});
}

}  // namespace vec_cuda
}  // namespace tdsl
