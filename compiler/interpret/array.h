// A tensor's data in the compiler's own memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "compiler/base/type.h"
#include "compiler/interpret/doubt.h"
#include "compiler/tensor/scalar.h"

namespace tdslc::interpret {

// Contiguous and row-major, with each element laid out as generated code has it.
struct Array {
  Type type = Type::F32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
  std::vector<Doubt> doubts = {};  // by position, or none if all are certain
};

// By parameter or result name. A scalar has rank 0, and a size is an i64 of rank 0.
using Arrays = std::map<std::string, Array>;

// Throws UserError if the array is too large to allocate.
Array zeros(Type type, std::vector<int64_t> shape);
Array scalar_array(Type type, const tensor::Scalar& value);

int64_t element_count(const Array& array);

// By position in row-major order. The value is of the array's type.
tensor::Scalar get(const Array& array, int64_t position);
void set(Array& array, int64_t position, const tensor::Scalar& value);

Doubt doubt_at(const Array& array, int64_t position);

// The raw bytes at a position, counted in units of T.
template <typename T>
T load(const Array& array, int64_t position) {
  T value;
  std::memcpy(&value, array.bytes.data() + position * sizeof(T), sizeof(T));
  return value;
}

// As the language casts: with one rounding.
Array converted(const Array& array, Type to);

}  // namespace tdslc::interpret
