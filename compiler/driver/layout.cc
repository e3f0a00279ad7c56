#include "compiler/driver/layout.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace tdslc::driver {
namespace {

// Wider than any vector, and a multiple of every alignment.
constexpr int64_t kMargin = 64;

// In bytes.
int64_t address_of(const Array& array, const Layout& layout, int64_t position) {
  int64_t cell = layout.offset;
  for (size_t axis = array.shape.size(); axis-- > 0; position /= array.shape[axis])
    cell += position % array.shape[axis] * layout.strides[axis];
  return cell * bytes_of(array.type);
}

}  // namespace

Layout contiguous_layout(const std::vector<int64_t>& shape) {
  Layout layout{.strides = shape};
  uint64_t cells = 1;  // unsigned, as an empty tensor's other extents may be huge
  for (size_t axis = shape.size(); axis-- > 0; cells *= static_cast<uint64_t>(shape[axis]))
    layout.strides[axis] = static_cast<int64_t>(cells);
  layout.cells = static_cast<int64_t>(cells);
  return layout;
}

Layout random_layout(const std::vector<int64_t>& shape, bool is_awkward, std::mt19937_64& random) {
  const auto sometimes = [&] { return is_awkward && random() % 4 == 0; };
  std::vector<size_t> fastest_first(shape.size());
  std::iota(fastest_first.rbegin(), fastest_first.rend(), 0);
  if (sometimes()) std::ranges::reverse(fastest_first);
  Layout layout{.strides = shape, .offset = kMargin + (sometimes() ? 1 : 0)};
  int64_t stride = sometimes() ? 2 : 1;
  for (const size_t axis : fastest_first) {
    const int64_t extent = std::max<int64_t>(shape[axis], 1);
    const bool is_reversed = sometimes();
    layout.strides[axis] = is_reversed ? -stride : stride;
    if (is_reversed) layout.offset += stride * (extent - 1);
    stride = stride * extent + (sometimes() ? 3 : 0);
  }
  layout.cells = stride + 2 * kMargin + 1;
  return layout;
}

bool is_contiguous(const Layout& layout, const std::vector<int64_t>& shape) {
  const Layout plain = contiguous_layout(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && layout.strides[axis] != plain.strides[axis]) return false;
  }
  return true;
}

std::vector<std::byte> spread(const Array& array, const Layout& layout) {
  const int64_t size = bytes_of(array.type);
  std::vector<std::byte> memory(layout.cells * size, kPoison);
  for (int64_t at = 0; at < element_count(array); ++at)
    std::memcpy(&memory[address_of(array, layout, at)], &array.bytes[at * size], size);
  return memory;
}

bool collect(std::vector<std::byte> memory, const Layout& layout, Array& array) {
  const int64_t size = bytes_of(array.type);
  for (int64_t at = 0; at < element_count(array); ++at) {
    std::byte* const cell = &memory[address_of(array, layout, at)];
    std::memcpy(&array.bytes[at * size], cell, size);
    std::fill_n(cell, size, kPoison);
  }
  return std::ranges::count(memory, kPoison) == std::ssize(memory);
}

}  // namespace tdslc::driver
