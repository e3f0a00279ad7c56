// A tensor argument: a pointer, extents and strides.
#pragma once

#include <array>
#include <cstdint>
#include <type_traits>

namespace tdsl {

template <int Rank>
using Extents = std::array<int64_t, Rank>;

// Owns nothing. Strides count elements; they may be negative, and 0 for an input.
template <class T, int Rank>
class View {
 public:
  View() = default;

  // Contiguous and row-major.
  View(T* data, const Extents<Rank>& extents) : data_(data), extents_(extents) {
    uint64_t stride = 1;  // unsigned, so that absurd extents reach the call's checks
    for (int axis = Rank - 1; axis >= 0; --axis) {
      strides_[axis] = static_cast<int64_t>(stride);
      stride *= static_cast<uint64_t>(extents[axis]);
    }
  }

  View(T* data, const Extents<Rank>& extents, const Extents<Rank>& strides)
      : data_(data), extents_(extents), strides_(strides) {}

  template <int R = Rank, std::enable_if_t<R == 0, int> = 0>
  explicit View(T* data) : data_(data) {}

  template <class U, std::enable_if_t<std::is_same_v<const U, T> && !std::is_const_v<U>, int> = 0>
  // NOLINTNEXTLINE(google-explicit-constructor): a writable view serves wherever an input is wanted.
  View(const View<U, Rank>& other) : View(other.data(), other.extents(), other.strides()) {}

  T* data() const { return data_; }
  const Extents<Rank>& extents() const { return extents_; }
  const Extents<Rank>& strides() const { return strides_; }
  int64_t extent(int axis) const { return extents_[axis]; }
  int64_t stride(int axis) const { return strides_[axis]; }

  int64_t size() const {
    int64_t count = 1;
    for (const int64_t extent : extents_) count *= extent;
    return count;
  }

  bool is_contiguous() const {
    int64_t expected = 1;
    for (int axis = Rank - 1; axis >= 0; --axis) {
      if (extents_[axis] != 1 && strides_[axis] != expected) return false;
      expected *= extents_[axis];
    }
    return true;
  }

  // An element of a view of host memory. Subscripts are not checked.
  template <class... Subscripts>
  T& operator()(Subscripts... subscripts) const {
    static_assert(sizeof...(Subscripts) == Rank, "give one subscript an axis");
    const Extents<Rank> at{static_cast<int64_t>(subscripts)...};
    int64_t offset = 0;
    for (int axis = 0; axis < Rank; ++axis) offset += at[axis] * strides_[axis];
    return data_[offset];
  }

 private:
  T* data_ = nullptr;
  Extents<Rank> extents_{};
  Extents<Rank> strides_{};
};

}  // namespace tdsl
