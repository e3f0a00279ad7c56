// What entry.h does for pointers, for OpenCL's buffers: the checks on arguments, and scratch memory.
#pragma once

#include <algorithm>
#include <vector>

#include "runtime/entry.h"
#include "runtime/opencl/status.h"

namespace tdsl {
namespace opencl {

// The bytes of a buffer that a view touches.
struct BufferFootprint : Footprint {
  template <class T, int Rank>
  BufferFootprint(const char* argument, const BufferView<T, Rank>& view)
      : Footprint(argument, view.layout()), buffer(view.data().buffer) {
    move(view.data().offset * element);
  }

  void move(int64_t bytes) {
    begin += bytes;
    end += bytes;
  }

  cl_mem buffer;
};

inline Status check_bounds(const char* function, const BufferFootprint& view) {
  const auto bytes = static_cast<long long>(bytes_of(view.buffer));
  if (view.begin >= 0 && view.end <= bytes) return {};
  return Status::error(Status::kInvalidArgument,
                       "%s: '%s' spans the bytes %lld..%lld, but its buffer has %lld", function, view.name,
                       static_cast<long long>(view.begin), static_cast<long long>(view.end), bytes);
}

// As check_memory, and that each view lies inside its buffer.
inline Status check_buffers(const char* function, std::initializer_list<BufferFootprint> arguments) {
  // Each allocation is given addresses of its own, which its sub-buffers share.
  constexpr int64_t kApart = int64_t{1} << 48;
  std::vector<cl_mem> allocations;
  std::vector<Footprint> placed;
  for (BufferFootprint view : arguments) {
    if (view.is_empty()) continue;
    if (view.buffer == nullptr)
      return Status::error(Status::kInvalidArgument, "%s: '%s' has no buffer", function, view.name);
    if (Status status = check_bounds(function, view); !status.ok()) return status;
    cl_mem parent = info<cl_mem>(clGetMemObjectInfo, view.buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
    allocations.push_back(parent != nullptr ? parent : view.buffer);
    const auto first = std::find(allocations.begin(), allocations.end(), allocations.back());
    view.move((first - allocations.begin() + 1) * kApart +
              static_cast<int64_t>(info<size_t>(clGetMemObjectInfo, view.buffer, CL_MEM_OFFSET)));
    placed.push_back(view);
  }
  return check_memory(function, placed);
}

// A device aligns its own memory, but may work straight in the host's under CL_MEM_USE_HOST_PTR.
inline bool starts_aligned(cl_mem buffer) {
  return buffer == nullptr || is_aligned(info<void*>(clGetMemObjectInfo, buffer, CL_MEM_HOST_PTR));
}

}  // namespace opencl

template <class T>
bool is_aligned(BufferPointer<T> pointer) {
  return pointer.offset * sizeof(T) % 16 == 0 && opencl::starts_aligned(pointer.buffer);
}

template <class T>
BufferPointer<T> in_scratch(cl_mem scratch, int64_t offset) {
  return {scratch, offset / static_cast<int64_t>(sizeof(T))};
}

template <class T>
void exchange(BufferPointer<T>& a, BufferPointer<T>& b) {
  std::swap(a, b);
}

// The caller's scratch buffer, or a new one, which OpenCL frees when the queued work is done with it.
class OpenClScratch {
 public:
  OpenClScratch() = default;
  ~OpenClScratch() {
    if (is_owned_) clReleaseMemObject(buffer_);
  }
  OpenClScratch(const OpenClScratch&) = delete;
  OpenClScratch& operator=(const OpenClScratch&) = delete;

  Status acquire(const OpenCl& target, size_t bytes) {
    if (bytes == 0) return {};
    buffer_ = target.scratch;
    if (!opencl::starts_aligned(buffer_))
      return Status::error(Status::kInvalidArgument,
                           "the scratch buffer's host memory must start on 16 bytes");
    if (buffer_ != nullptr) return check_scratch({nullptr, opencl::bytes_of(buffer_)}, bytes);
    cl_int error = CL_SUCCESS;
    buffer_ = clCreateBuffer(opencl::context_of(target.queue), CL_MEM_READ_WRITE, bytes, nullptr, &error);
    is_owned_ = error == CL_SUCCESS;
    return opencl::status_of(error, "allocate scratch memory");
  }

  cl_mem data() const { return buffer_; }

 private:
  cl_mem buffer_ = nullptr;
  bool is_owned_ = false;
};

}  // namespace tdsl
