// All that a caller of generated OpenCL code needs. It includes no OpenCL header.
#pragma once

#include <string>

#include "runtime/tdsl.h"

// What a cl_command_queue and a cl_mem point to.
struct _cl_command_queue;
struct _cl_mem;

namespace tdsl {

// Runs on the queue's device, and returns when the work is queued. The queue must run its commands in order.
struct OpenCl {
  _cl_command_queue* queue = nullptr;
  _cl_mem* scratch = nullptr;  // with none, the call takes what it needs
  // A function with subscripts that depend on data needs one: see OpenClFault.
  _cl_mem* fault = nullptr;
};

// An element's place in a buffer.
template <class T>
struct BufferPointer {
  _cl_mem* buffer = nullptr;
  int64_t offset = 0;  // in elements
};

// A View of an OpenCL buffer. It owns nothing. The offset is that of the element whose subscripts are all 0.
template <class T, int Rank>
class BufferView : private View<T, Rank> {
  using Layout = View<T, Rank>;

 public:
  BufferView() = default;

  // Contiguous and row-major.
  BufferView(_cl_mem* buffer, const Extents<Rank>& extents, int64_t offset = 0)
      : Layout(nullptr, extents), data_{buffer, offset} {}

  BufferView(_cl_mem* buffer, const Extents<Rank>& extents, const Extents<Rank>& strides, int64_t offset)
      : Layout(nullptr, extents, strides), data_{buffer, offset} {}

  template <class U, std::enable_if_t<std::is_same_v<const U, T> && !std::is_const_v<U>, int> = 0>
  // NOLINTNEXTLINE(google-explicit-constructor): a writable view serves wherever an input is wanted.
  BufferView(const BufferView<U, Rank>& other)
      : Layout(other.layout()), data_{other.data().buffer, other.data().offset} {}

  BufferPointer<T> data() const { return data_; }
  const Layout& layout() const { return *this; }  // with a null pointer

  using Layout::extent;
  using Layout::extents;
  using Layout::is_contiguous;
  using Layout::size;
  using Layout::stride;
  using Layout::strides;

 private:
  BufferPointer<T> data_;
};

}  // namespace tdsl
