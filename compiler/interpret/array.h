// A tensor's data in the compiler's own memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/base/type.h"

namespace tdslc::interpret {

// Contiguous and row-major, with each element laid out as generated code has it.
struct Array {
  Type type = Type::F32;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

// By parameter or result name. A scalar has rank 0, and a size is an i64 of rank 0.
using Arrays = std::map<std::string, Array>;

}  // namespace tdslc::interpret
