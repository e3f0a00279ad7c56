#include "compiler/driver/elements.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "compiler/driver/failure.h"

namespace tdslc::driver {
namespace {

std::string format_real(Type type, long double value) {
  if (std::isnan(value)) return "nan";
  if (type == Type::F64) return fmt::format("{}", static_cast<double>(value));
  if (type == Type::F32) return fmt::format("{}", static_cast<float>(value));
  return fmt::format("{:.{}g}", static_cast<double>(value), type == Type::F16 ? 5 : 4);
}

void append_axis(const Array& array, size_t axis, int64_t prefix, bool abridge, std::string& text) {
  if (axis == array.shape.size()) {
    text += format_number(array.type, element(array, prefix));
    return;
  }
  constexpr int64_t kEdge = 3;
  const int64_t extent = array.shape[axis];
  const std::string separator = axis + 1 == array.shape.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
  text += '[';
  for (int64_t at = 0; at < extent; ++at) {
    if (at > 0) text += separator;
    if (abridge && at == kEdge && extent > 2 * kEdge + 1) {
      text += "..." + separator;
      at = extent - kEdge;
    }
    append_axis(array, axis + 1, prefix * extent + at, abridge, text);
  }
  text += ']';
}

}  // namespace

int64_t bytes_for(Type type, std::span<const int64_t> shape) {
  if (std::ranges::count(shape, 0) > 0) return 0;
  int64_t bytes = bytes_of(type);
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) {
      fail(fmt::format("{}[{}] does not fit in memory", name_of(type), fmt::join(shape, ", ")));
    }
  }
  return bytes;
}

Number element(const Array& array, int64_t at) {
  const tensor::Scalar value = interpret::get(array, at);
  if (array.type == Type::U64) return static_cast<uint64_t>(value.integer);
  return is_exact(array.type) ? Number(value.integer) : Number(value.real, value.imag);
}

bool is_exact(Type type) { return !is_float(type) && !is_complex(type); }

long double lowest_of(Type integer) { return is_signed(integer) ? -highest_of(integer) - 1 : 0; }

long double highest_of(Type integer) {
  return integer == Type::Bool ? 1 : UINT64_MAX >> (64 - 8 * bytes_of(integer) + is_signed(integer));
}

double epsilon_of(Type type) {
  if (type == Type::BF16) return 0x1p-7;
  if (type == Type::F16) return 0x1p-10;
  return part_of(type) == Type::F32 ? 0x1p-23 : 0x1p-52;
}

Array assigned(Array array, Type to, const std::string& parameter) {
  const Type from = array.type;
  if (from == to) return array;
  const bool needs_cast =
      to == Type::Bool || (is_complex(from) && !is_complex(to)) || (is_float(from) && is_integer(to));
  if (needs_cast) {
    fail(fmt::format("{} takes {} values, and {} values do not convert to those without a cast", parameter,
                     name_of(to), name_of(from)));
  }
  const int64_t count = is_integer(to) ? element_count(array) : 0;
  for (int64_t at = 0; at < count; ++at) {
    const Number value = element(array, at);
    if (value.real() < lowest_of(to) || value.real() > highest_of(to)) {
      fail(fmt::format("{}{} is {}, which does not fit in {}", parameter,
                       array.shape.empty() ? "" : format_position(array, at), format_number(from, value),
                       name_of(to)));
    }
  }
  return interpret::converted(array, to);
}

void in_parallel(int64_t count, const std::function<void(int64_t begin, int64_t end)>& body) {
  const int64_t pieces =
      std::clamp<int64_t>(count >> 18, 1, std::max(1U, std::thread::hardware_concurrency()));
  std::vector<std::jthread> threads;
  for (int64_t piece = 1; piece < pieces; ++piece) {
    threads.emplace_back(std::cref(body), count * piece / pieces, count * (piece + 1) / pieces);
  }
  body(0, count / pieces);
}

std::string format_number(Type type, Number value) {
  if (type == Type::Bool) return value.real() != 0 ? "true" : "false";
  if (is_signed(type)) return fmt::to_string(static_cast<int64_t>(value.real()));
  if (is_unsigned(type)) return fmt::to_string(static_cast<uint64_t>(value.real()));
  if (is_float(type)) return format_real(type, value.real());
  return fmt::format("{}{}{}j", format_real(part_of(type), value.real()), value.imag() < 0 ? '-' : '+',
                     format_real(part_of(type), std::abs(value.imag())));
}

std::string format_position(const Array& array, int64_t at) {
  std::vector<int64_t> position(array.shape.size());
  for (size_t axis = position.size(); axis-- > 0; at /= array.shape[axis])
    position[axis] = at % array.shape[axis];
  return fmt::format("[{}]", fmt::join(position, ", "));
}

std::string format_type(const Array& array) {
  if (array.shape.empty()) return std::string(name_of(array.type));
  return fmt::format("{}[{}]", name_of(array.type), fmt::join(array.shape, ", "));
}

std::string format_elements(const Array& array) {
  if (array.bytes.empty()) return "[]";
  std::string text;
  append_axis(array, 0, 0, element_count(array) > 1000, text);
  return text;
}

}  // namespace tdslc::driver
