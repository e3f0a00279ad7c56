// The element types of the language.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tdslc {

enum class Type : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128 };

// The spelling in source: "bool", "bf16", ...
std::string_view name_of(Type type);
std::optional<Type> type_named(std::string_view name);

int bytes_of(Type type);
bool is_signed(Type type);    // i8 to i64
bool is_unsigned(Type type);  // u8 to u64
bool is_integer(Type type);   // either of those, and not bool
bool is_float(Type type);     // real floats only
bool is_complex(Type type);

// The type that arithmetic works in: f32 for 16-bit floats, i32 for 8- and 16-bit integers.
Type widened(Type type);
// The type of a complex type's parts. Any other type is its own.
Type part_of(Type type);

}  // namespace tdslc
