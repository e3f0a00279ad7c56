// Where a tensor's elements lie in the memory that a call is given.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "compiler/driver/elements.h"

namespace tdslc::driver {

// Memory starts as NaNs or huge integers, so that a cell that is never written shows.
constexpr std::byte kPoison{0xff};

// All in elements.
struct Layout {
  std::vector<int64_t> strides;
  int64_t offset = 0;  // of the first element
  int64_t cells = 0;   // of the memory
};

using Layouts = std::map<std::string, Layout>;  // by parameter or result name

Layout contiguous_layout(const std::vector<int64_t>& shape);
// With a margin on both sides. An awkward one may be misaligned, padded, reversed or transposed.
Layout random_layout(const std::vector<int64_t>& shape, bool is_awkward, std::mt19937_64& random);

// As a View judges it.
bool is_contiguous(const Layout& layout, const std::vector<int64_t>& shape);

// The memory that holds the array, with poison between the elements.
std::vector<std::byte> spread(const Array& array, const Layout& layout);
// Fills the array from such memory, and tells whether the poison is intact.
bool collect(std::vector<std::byte> memory, const Layout& layout, Array& array);

}  // namespace tdslc::driver
