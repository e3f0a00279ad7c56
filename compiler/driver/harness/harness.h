// What tdslc and the shared objects that it builds agree on. Both compile this file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "runtime/opencl/target.h"
#include "runtime/tdsl.h"

namespace tdslc::harness {

constexpr int kMostAxes = 16;

// A scalar's or a size's data is in host memory, and a tensor's in the target's.
struct Argument {
  void* data = nullptr;
  int64_t extents[kMostAxes] = {};
  int64_t strides[kMostAxes] = {};
  int64_t offset = 0;  // of the first element, in elements
};

struct Call {
  Argument* arguments = nullptr;  // the parameters, then the results
  tdsl::Scratch scratch;
  void* queue = nullptr;
  void* fault = nullptr;
  void (*kernel_done)(void* listener, const char* kernel) = nullptr;
  void* listener = nullptr;
  tdsl::Status status;
};

// `tdslc_sizes_NAME` sets the results' extents and the scratch's size. `tdslc_call_NAME` runs the export.
using SizesFunction = void(Call& call);
using CallFunction = void(Call& call, int64_t times);

inline tdsl::Cpu cpu(const Call& call) { return {call.scratch}; }

inline tdsl::Cuda cuda(const Call& call) {
  return {static_cast<CUstream_st*>(call.queue), call.scratch, static_cast<tdsl::Fault*>(call.fault)};
}

inline tdsl::OpenCl opencl(const Call& call) {
  return {static_cast<_cl_command_queue*>(call.queue), static_cast<_cl_mem*>(call.scratch.data),
          static_cast<_cl_mem*>(call.fault)};
}

template <int Rank>
tdsl::Extents<Rank> first(const int64_t* numbers) {
  tdsl::Extents<Rank> copy{};
  if constexpr (Rank > 0) std::memcpy(copy.data(), numbers, sizeof copy);
  return copy;
}

template <int Rank>
tdsl::Extents<Rank> extents(const Argument& argument) {
  return first<Rank>(argument.extents);
}

template <class T, int Rank>
tdsl::View<T, Rank> view(const Argument& argument) {
  return {static_cast<T*>(argument.data) + argument.offset, extents<Rank>(argument),
          first<Rank>(argument.strides)};
}

template <class T, int Rank>
tdsl::BufferView<T, Rank> buffer_view(const Argument& argument) {
  return {static_cast<_cl_mem*>(argument.data), extents<Rank>(argument), first<Rank>(argument.strides),
          argument.offset};
}

template <class T>
T scalar(const Argument& argument) {
  return *static_cast<const T*>(argument.data);
}

template <class Extents>
void set_extents(Argument& argument, const Extents& extents) {
  for (size_t axis = 0; axis < extents.size(); ++axis) argument.extents[axis] = extents[axis];
}

}  // namespace tdslc::harness
