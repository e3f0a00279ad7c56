// What generated code checks before it writes anything.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "runtime/order.h"
#include "runtime/overlap.h"
#include "runtime/scalar.h"
#include "runtime/sequence.h"
#include "runtime/tdsl.h"

// `tdslc run --trace` defines this, to time each kernel.
#ifndef TDSL_KERNEL_DONE
#define TDSL_KERNEL_DONE(name) ((void)0)
#endif

namespace tdsl {

inline Status wrong_extent(const char* function, const char* argument, int axis, int64_t extent,
                           const char* shape, int64_t wanted) {
  return Status::error(Status::kInvalidArgument, "%s: axis %d of '%s' has extent %lld, but %s asks for %lld",
                       function, axis, argument, static_cast<long long>(extent), shape,
                       static_cast<long long>(wanted));
}

// `cause` is the size itself, or the argument that bound it.
inline Status negative_size(const char* function, const char* size, int64_t value, const char* cause,
                            int64_t given) {
  return Status::error(Status::kInvalidArgument, "%s: the size %s would be %lld, as %s is %lld", function,
                       size, static_cast<long long>(value), cause, static_cast<long long>(given));
}

template <int64_t... Shape>
Extents<sizeof...(Shape)> as_extents(Sequence<Shape...> /*shape*/) {
  return {Shape...};
}

template <int64_t... Map>
Extents<sizeof...(Map)> reorder_new_to_old(const Extents<sizeof...(Map)>& extents, Sequence<Map...> map) {
  static_assert(decltype(map)::is_permutation());
  return {extents[Map]...};
}

// Keeps the arithmetic on scratch sizes from overflowing.
inline bool is_beyond_any_memory(std::initializer_list<int64_t> shape) {
  double cells = 1;
  for (const int64_t extent : shape) cells *= static_cast<double>(extent);
  return cells > 0x1p50;
}

// Checks the arguments' addresses, and that each one written has its memory to itself.
template <class Footprints = std::initializer_list<Footprint>>
Status check_memory(const char* function, const Footprints& arguments) {
  for (const Footprint& one : arguments) {
    if (one.is_empty()) continue;
    if (one.begin == 0)
      return Status::error(Status::kInvalidArgument, "%s: '%s' is a null pointer", function, one.name);
    if (!one.is_written) continue;
    if (overlaps_itself(one)) {
      return Status::error(Status::kInvalidArgument,
                           "%s: '%s' is written, but its strides make its elements overlap", function,
                           one.name);
    }
    for (const Footprint& other : arguments) {
      if (&one == &other || !overlap(one, other)) continue;
      return Status::error(Status::kInvalidArgument, "%s: '%s' is written, and overlaps '%s'", function,
                           one.name, other.name);
    }
  }
  return {};
}

// Scratch is used from its first address that is a multiple of this.
constexpr size_t kScratchAlignment = 256;

inline size_t with_room_to_align(int64_t bytes) {
  return bytes == 0 ? 0 : static_cast<size_t>(bytes) + kScratchAlignment;
}

template <class T>
T* in_scratch(void* scratch, int64_t offset) {
  const uintptr_t to_boundary = (0 - reinterpret_cast<uintptr_t>(scratch)) % kScratchAlignment;
  return reinterpret_cast<T*>(static_cast<char*>(scratch) + (scratch == nullptr ? 0 : to_boundary + offset));
}

inline Status check_scratch(const Scratch& given, size_t needed) {
  if (given.bytes >= needed) return {};
  return Status::error(Status::kOutOfMemory, "the call needs %zu bytes of scratch, and was given %zu", needed,
                       given.bytes);
}

inline bool is_aligned(const void* address) { return reinterpret_cast<uintptr_t>(address) % 16 == 0; }

inline int64_t power_of_two_at_least(int64_t value) {
  int64_t power = 1;
  while (power < value) power *= 2;
  return power;
}

template <class T>
void exchange(T*& a, T*& b) {
  T* const first = a;
  a = b;
  b = first;
}

template <class T>
TDSL_HOST_DEVICE constexpr T infinity() {
  return static_cast<T>(__builtin_huge_val());
}

template <class T>
TDSL_HOST_DEVICE inline T not_a_number() {
  return static_cast<T>(bitcast<float>(0x7fc00000));
}

}  // namespace tdsl
