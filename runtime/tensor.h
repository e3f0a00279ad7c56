// A tensor that owns its memory. It is a convenience: generated code needs only views. Failures throw.
#pragma once

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <limits>
#include <memory>
#include <new>
#include <ostream>
#include <stdexcept>
#include <string>
#include <utility>

#include "runtime/npy.h"
#include "runtime/scalar.h"
#include "runtime/tdsl.h"

namespace tdsl {

inline void check(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

// Where a tensor lives: kHost, or kDevice of runtime/tensor_cuda.h.
struct Memory {
  void* (*allocate_zeros)(size_t bytes);
  void (*release)(void* data);
  void (*copy)(void* to, const void* from, size_t bytes);  // within this memory, or to or from the host's
};

inline constexpr Memory kHost = {
    [](size_t bytes) { return std::memset(::operator new(bytes, std::align_val_t{64}), 0, bytes); },
    [](void* data) { ::operator delete(data, std::align_val_t{64}); },
    [](void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }};

namespace detail {

template <class T>
constexpr bool kHasParts = std::is_same_v<T, c64> || std::is_same_v<T, c128>;

template <class T>
constexpr char kNpyKind = std::is_same_v<T, bool>  ? 'b'
                          : kHasParts<T>           ? 'c'
                          : !std::is_integral_v<T> ? 'f'
                          : std::is_signed_v<T>    ? 'i'
                                                   : 'u';

// As the language casts.
template <class To, class From>
To cast_element(From value) {
  if constexpr (kHasParts<From> && kHasParts<To>) {
    return {cast<decltype(To::re)>(value.re), cast<decltype(To::re)>(value.im)};
  } else if constexpr (kHasParts<From> && std::is_same_v<To, bool>) {
    return value.re != 0 || value.im != 0;
  } else if constexpr (kHasParts<From>) {
    return cast<To>(value.re);
  } else if constexpr (kHasParts<To>) {
    return {cast<decltype(To::re)>(value), 0};
  } else {
    return cast<To>(value);
  }
}

// As the language assigns, if the file's elements are of type From.
template <class To, class From>
void assign_from(const npy::Data& file, const std::string& path, To* to) {
  if (file.kind != kNpyKind<From> || file.element_bytes != sizeof(From)) return;
  constexpr bool kNeedsCast = (std::is_same_v<To, bool> && !std::is_same_v<From, bool>) ||
                              (kHasParts<From> && !kHasParts<To>) ||
                              (std::is_integral_v<To> && !std::is_integral_v<From>);
  if constexpr (kNeedsCast) {
    throw npy::Error(path, "its elements need a cast to this type; load them as they are, and use as<T>()");
  } else {
    for (size_t at = 0; at < file.bytes.size() / sizeof(From); ++at) {
      From value;
      std::memcpy(&value, &file.bytes[at * sizeof value], sizeof value);
      to[at] = cast_element<To>(value);
      if constexpr (std::is_integral_v<To>) {
        if (static_cast<long double>(to[at]) != static_cast<long double>(value)) {
          throw npy::Error(path, "holds " + std::to_string(value) + ", which does not fit in this type");
        }
      }
    }
  }
}

template <class To, class... From>
void assign_from_any(const npy::Data& file, const std::string& path, To* to) {
  (assign_from<To, From>(file, path, to), ...);
}

template <class T>
void print_element(std::ostream& stream, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    stream << (value ? "true" : "false");
  } else if constexpr (kHasParts<T>) {
    stream << value.re << (std::signbit(value.im) ? "" : "+") << value.im << 'j';
  } else {
    stream << +value;
  }
}

}  // namespace detail

// Contiguous and row-major. It moves; `to` copies. It converts to a View, so it is passed to generated code
// as it is.
template <class T, int Rank>
class Tensor {
 public:
  // All zeros.
  explicit Tensor(const Extents<Rank>& extents = {}, const Memory& memory = kHost)
      : extents_(extents),
        memory_(&memory),
        data_(static_cast<T*>(memory.allocate_zeros(checked_bytes(extents))), memory.release) {}

  // On the host, from every element in row-major order.
  Tensor(const Extents<Rank>& extents, std::initializer_list<T> values) : Tensor(extents) {
    if (static_cast<int64_t>(values.size()) != size()) {
      throw std::invalid_argument(std::to_string(values.size()) + " values for a tensor of " +
                                  std::to_string(size()) + " elements");
    }
    std::copy(values.begin(), values.end(), data());
  }

  // To the host. Converts as assignment does in the language, and refuses an integer that does not fit.
  static Tensor load(const std::string& path) {
    const npy::Data file = npy::read(path);
    if (file.shape.size() != Rank) {
      throw npy::Error(path,
                       "has rank " + std::to_string(file.shape.size()) + ", not " + std::to_string(Rank));
    }
    Extents<Rank> extents{};
    for (int axis = 0; axis < Rank; ++axis) extents[axis] = file.shape[axis];
    Tensor tensor(extents);
    detail::assign_from_any<T, bool, int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t,
                            f16, float, double, c64, c128>(file, path, tensor.data());
    return tensor;
  }

  // NumPy has no bf16, which is saved as float32.
  void save(const std::string& path) const {
    if constexpr (std::is_same_v<T, bf16>) {
      as<float>().save(path);
    } else if (!is_on_host()) {
      to(kHost).save(path);
    } else {
      npy::write(path, npy::header(detail::kNpyKind<T>, sizeof(T), {extents_.begin(), extents_.end()}),
                 data(), size() * sizeof(T));
    }
  }

  // A copy in that memory.
  Tensor to(const Memory& memory) const {
    Tensor copy(extents_, memory);
    (is_on_host() ? memory : *memory_).copy(copy.data(), data(), size() * sizeof(T));
    return copy;
  }

  // A copy in the same memory, cast as the language casts. The host does the work.
  template <class U>
  Tensor<U, Rank> as() const {
    if (!is_on_host()) return to(kHost).template as<U>().to(*memory_);
    Tensor<U, Rank> copy(extents_);
    std::transform(data(), data() + size(), copy.data(), detail::cast_element<U, T>);
    return copy;
  }

  bool is_on_host() const { return memory_ == &kHost; }
  const Extents<Rank>& extents() const { return extents_; }
  int64_t extent(int axis) const { return extents_[axis]; }
  int64_t size() const { return view().size(); }

  T* data() { return data_.get(); }
  const T* data() const { return data_.get(); }
  View<T, Rank> view() { return {data(), extents_}; }
  View<const T, Rank> view() const { return {data(), extents_}; }
  // NOLINTBEGIN(google-explicit-constructor): a tensor serves wherever a view is wanted.
  operator View<T, Rank>() { return view(); }
  operator View<const T, Rank>() const { return view(); }
  // NOLINTEND(google-explicit-constructor)

  // An element of a tensor on the host. Subscripts are not checked.
  template <class... Subscripts>
  T& operator()(Subscripts... subscripts) {
    return view()(subscripts...);
  }
  template <class... Subscripts>
  const T& operator()(Subscripts... subscripts) const {
    return view()(subscripts...);
  }

  // Nested lists. A large tensor shows the ends of each axis.
  friend std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
    if (!tensor.is_on_host()) return stream << tensor.to(kHost);
    tensor.print(stream, 0, 0);
    return stream;
  }

 private:
  static size_t checked_bytes(const Extents<Rank>& extents) {
    int64_t bytes = sizeof(T);
    for (const int64_t extent : extents) {
      if (extent < 0) throw std::invalid_argument("a tensor's extent is " + std::to_string(extent));
      if (__builtin_mul_overflow(bytes, extent, &bytes)) throw std::bad_alloc();
    }
    return bytes;
  }

  void print(std::ostream& stream, int axis, int64_t prefix) const {
    if (axis == Rank) return detail::print_element(stream, data()[prefix]);
    constexpr int64_t kEdge = 3;
    const std::string separator = axis + 1 == Rank ? ", " : ",\n" + std::string(axis + 1, ' ');
    stream << '[';
    for (int64_t at = 0; at < extent(axis); ++at) {
      if (at > 0) stream << separator;
      if (at == kEdge && extent(axis) > 2 * kEdge + 1 && size() > 1000) {
        stream << "..." << separator;
        at = extent(axis) - kEdge;
      }
      print(stream, axis + 1, prefix * extent(axis) + at);
    }
    stream << ']';
  }

  Extents<Rank> extents_;
  const Memory* memory_;
  std::unique_ptr<T, void (*)(void*)> data_;
};

}  // namespace tdsl
