// What a C entry point does round the C++ function: DLPack tensors become views, and a status a code.
#pragma once

#include <algorithm>
#include <cstdio>
#include <type_traits>

#include "runtime/c.h"
#include "runtime/tdsl.h"

namespace tdsl {

static_assert(int{Status::kInvalidArgument} == TDSL_INVALID_ARGUMENT &&
              int{Status::kOutOfRange} == TDSL_OUT_OF_RANGE &&
              int{Status::kOutOfMemory} == TDSL_OUT_OF_MEMORY &&
              int{Status::kDeviceError} == TDSL_DEVICE_ERROR);

namespace detail {

// A caller may have included a dlpack.h from before these had names.
constexpr uint8_t kDlpackComplex = 5, kDlpackBool = 6;
constexpr int kDlpackCpu = 1, kDlpackCuda = 2, kDlpackCudaHost = 3, kDlpackCudaManaged = 13;

template <class T>
constexpr DLDataType dlpack_type() {
  const uint8_t code = std::is_same_v<T, bool>                             ? kDlpackBool
                       : std::is_same_v<T, c64> || std::is_same_v<T, c128> ? kDlpackComplex
                       : std::is_same_v<T, bf16>                           ? uint8_t{kDLBfloat}
                       : !std::is_integral_v<T>                            ? uint8_t{kDLFloat}
                       : std::is_signed_v<T>                               ? uint8_t{kDLInt}
                                                                           : uint8_t{kDLUInt};
  return {code, static_cast<uint8_t>(8 * sizeof(T)), 1};
}

// As the language spells it.
struct TypeName {
  explicit TypeName(DLDataType type) {
    const char* const prefixes[] = {"i", "u", "f", nullptr, "bf", "c"};
    if (type.lanes == 1 && type.code == kDlpackBool && type.bits == 8) {
      std::snprintf(text, sizeof text, "bool");
    } else if (type.lanes == 1 && type.code <= kDlpackComplex && prefixes[type.code] != nullptr) {
      std::snprintf(text, sizeof text, "%s%d", prefixes[type.code], type.bits);
    } else {
      std::snprintf(text, sizeof text, "DLPack's {%d, %d, %d}", type.code, type.bits, type.lanes);
    }
  }
  char text[32];
};

}  // namespace detail

inline int report(tdsl_context* context, const Status& status) {
  if (!status.ok() && context != nullptr) {
    std::snprintf(context->message, sizeof context->message, "%s", status.message());
  }
  return status.code();
}

// Keeps the first complaint about an argument.
class CEntry {
 public:
  template <class T, int Rank>
  View<T, Rank> view(const char* name, const DLTensor* tensor) {
    if (code_ == TDSL_OK) {
      fail_unless(check(name, tensor, detail::dlpack_type<std::remove_const_t<T>>(), Rank, alignof(T)));
    }
    if (code_ != TDSL_OK) return {};
    char* const base = static_cast<char*>(tensor->data);
    T* const data = reinterpret_cast<T*>(base == nullptr ? nullptr : base + tensor->byte_offset);
    Extents<Rank> extents{}, strides{};
    std::copy_n(tensor->shape, Rank, extents.begin());
    if (tensor->strides == nullptr) return {data, extents};
    std::copy_n(tensor->strides, Rank, strides.begin());
    return {data, extents, strides};
  }

  int code() const { return code_; }
  int finish(const Status& status) const { return report(context_, status); }

  // Gives the caller what it has asked for: `shapes` has a pointer, or null, for each result.
  template <int... Ranks>
  int finish(const Sizes<Ranks...>& sizes, std::array<int64_t*, sizeof...(Ranks)> shapes,
             size_t* scratch_bytes) const {
    if (!sizes.status.ok()) return finish(sizes.status);
    auto next = shapes.begin();
    [[maybe_unused]] const auto give = [&next](const auto& extents) {
      if (int64_t* const shape = *next++) std::copy(extents.begin(), extents.end(), shape);
    };
    std::apply([&](const auto&... extents) { (give(extents), ...); }, sizes.results);
    if (scratch_bytes != nullptr) *scratch_bytes = sizes.scratch_bytes;
    return TDSL_OK;
  }

 protected:
  CEntry(const char* function, tdsl_context* context, bool is_on_gpu)
      : context_(context), function_(function), is_on_gpu_(is_on_gpu) {}

  void fail_unless(const Status& status) { code_ = report(context_, status); }
  Scratch scratch() const {
    return context_ ? Scratch{context_->scratch, context_->scratch_bytes} : Scratch{};
  }

  tdsl_context* context_;
  int gpu_ = -1;  // that the tensors are on

 private:
  Status check(const char* name, const DLTensor* tensor, DLDataType type, int rank, size_t alignment) {
    constexpr Status::Code kBad = Status::kInvalidArgument;
    if (tensor == nullptr) return Status::error(kBad, "%s: '%s' is a null pointer", function_, name);
    const DLDataType given = tensor->dtype;
    if (given.code != type.code || given.bits != type.bits || given.lanes != type.lanes) {
      return Status::error(kBad, "%s: '%s' has the element type %s, but must have %s", function_, name,
                           detail::TypeName(given).text, detail::TypeName(type).text);
    }
    if (tensor->ndim != rank) {
      return Status::error(kBad, "%s: '%s' has rank %d, but must have %d", function_, name, tensor->ndim,
                           rank);
    }
    if (rank > 0 && tensor->shape == nullptr)
      return Status::error(kBad, "%s: '%s' has no shape", function_, name);
    if ((reinterpret_cast<uintptr_t>(tensor->data) + tensor->byte_offset) % alignment != 0) {
      return Status::error(kBad, "%s: '%s' is not aligned to %zu bytes", function_, name, alignment);
    }
    return check_device(name, tensor->device);
  }

  Status check_device(const char* name, DLDevice device) {
    const int kind = device.device_type;
    const bool is_reachable = kind == detail::kDlpackCudaManaged ||
                              (is_on_gpu_ ? kind == detail::kDlpackCuda
                                          : kind == detail::kDlpackCpu || kind == detail::kDlpackCudaHost);
    if (!is_reachable) {
      return Status::error(Status::kInvalidArgument, "%s runs on %s, but '%s' is not in its memory",
                           function_, is_on_gpu_ ? "a CUDA device" : "the CPU", name);
    }
    if (kind != detail::kDlpackCuda) return {};
    if (gpu_ >= 0 && gpu_ != device.device_id) {
      return Status::error(Status::kInvalidArgument,
                           "%s: '%s' is on GPU %d, and an earlier argument on GPU %d", function_, name,
                           device.device_id, gpu_);
    }
    gpu_ = device.device_id;
    return {};
  }

  const char* function_;
  bool is_on_gpu_;
  int code_ = TDSL_OK;
};

class CpuEntry : public CEntry {
 public:
  CpuEntry(const char* function, tdsl_context* context) : CEntry(function, context, false) {}

  bool is_ready() const { return code() == TDSL_OK; }
  Cpu target() const { return {scratch()}; }
};

}  // namespace tdsl
