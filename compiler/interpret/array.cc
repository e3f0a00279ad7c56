#include "compiler/interpret/array.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "compiler/base/error.h"

namespace tdslc::interpret {
namespace {

static_assert(std::endian::native == std::endian::little,
              "elements are copied to and from the low bytes of a word");

}  // namespace

Array zeros(Type type, std::vector<int64_t> shape) {
  const auto refusal = [&](const char* reason) {
    return UserError(
        fmt::format("error: a tensor of {}[{}] {}", name_of(type), fmt::join(shape, ", "), reason));
  };
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    throw refusal("has a negative extent");
  int64_t bytes = std::ranges::count(shape, 0) > 0 ? 0 : bytes_of(type);
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) throw refusal("does not fit in memory");
  }
  try {
    return {type, shape, std::vector<std::byte>(bytes)};
  } catch (const std::bad_alloc&) {
    throw refusal("does not fit in memory");
  }
}

Array scalar_array(Type type, const tensor::Scalar& value) {
  Array array = zeros(type, {});
  set(array, 0, value);
  return array;
}

int64_t element_count(const Array& array) {
  return static_cast<int64_t>(array.bytes.size()) / bytes_of(array.type);
}

tensor::Scalar get(const Array& array, int64_t position) {
  switch (array.type) {
    case Type::C128:
      return {0, load<double>(array, 2 * position), load<double>(array, 2 * position + 1)};
    case Type::F64:
      return {0, load<double>(array, position)};
    case Type::F32:
      // Widening would change a signalling NaN's bits.
      if (const auto value = load<float>(array, position); !std::isnan(value)) return {0, value};
      [[fallthrough]];
    case Type::I32:
    case Type::U32:
      return tensor::from_bits(array.type, load<uint32_t>(array, position));
    case Type::F16:
    case Type::BF16:
    case Type::I16:
    case Type::U16:
      return tensor::from_bits(array.type, load<uint16_t>(array, position));
    case Type::Bool:
    case Type::I8:
    case Type::U8:
      return tensor::from_bits(array.type, load<uint8_t>(array, position));
    default:
      return tensor::from_bits(array.type, load<uint64_t>(array, position));
  }
}

void set(Array& array, int64_t position, const tensor::Scalar& value) {
  const int size = bytes_of(array.type);
  std::byte* const place = array.bytes.data() + position * size;
  if (array.type == Type::C128) {
    std::memcpy(place, &value.real, sizeof(double));
    std::memcpy(place + sizeof(double), &value.imag, sizeof(double));
  } else {
    const uint64_t bits = tensor::to_bits(array.type, value);
    std::memcpy(place, &bits, size);
  }
}

Doubt doubt_at(const Array& array, int64_t position) {
  return array.doubts.empty() ? Doubt{} : array.doubts[position];
}

Array converted(const Array& array, Type to) {
  if (array.type == to) return array;
  Array result = zeros(to, array.shape);
  const int64_t count = element_count(array);
  for (int64_t i = 0; i < count; ++i) set(result, i, tensor::convert(to, array.type, get(array, i)));
  for (int64_t i = 0; i < std::ssize(array.doubts); ++i) {
    const Doubted operand = {get(array, i), array.doubts[i]};
    result.doubts.push_back(doubt_of(tensor::Op::Cast, to, array.type, {&operand, 1}, get(result, i)));
  }
  return result;
}

}  // namespace tdslc::interpret
