#include "compiler/base/type.h"

#include <array>

namespace tdslc {
namespace {

struct Description {
  std::string_view name;
  int bytes;
};

// In the order of the enumeration.
constexpr std::array<Description, 15> kTypes = {{
    {"bool", 1},
    {"i8", 1},
    {"i16", 2},
    {"i32", 4},
    {"i64", 8},
    {"u8", 1},
    {"u16", 2},
    {"u32", 4},
    {"u64", 8},
    {"f16", 2},
    {"bf16", 2},
    {"f32", 4},
    {"f64", 8},
    {"c64", 8},
    {"c128", 16},
}};

}  // namespace

std::string_view name_of(Type type) { return kTypes.at(static_cast<size_t>(type)).name; }

std::optional<Type> type_named(std::string_view name) {
  for (size_t i = 0; i < kTypes.size(); ++i) {
    if (kTypes[i].name == name) return static_cast<Type>(i);
  }
  return std::nullopt;
}

int bytes_of(Type type) { return kTypes.at(static_cast<size_t>(type)).bytes; }
bool is_signed(Type type) { return type >= Type::I8 && type <= Type::I64; }
bool is_unsigned(Type type) { return type >= Type::U8 && type <= Type::U64; }
bool is_integer(Type type) { return is_signed(type) || is_unsigned(type); }
bool is_float(Type type) { return type >= Type::F16 && type <= Type::F64; }
bool is_complex(Type type) { return type == Type::C64 || type == Type::C128; }

Type widened(Type type) {
  if (type == Type::F16 || type == Type::BF16) return Type::F32;
  if (is_integer(type) && bytes_of(type) < 4) return Type::I32;
  return type;
}

Type part_of(Type type) {
  if (type == Type::C64) return Type::F32;
  if (type == Type::C128) return Type::F64;
  return type;
}

}  // namespace tdslc
