#include "compiler/emit/opencl_dialect.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <ranges>

#include "compiler/tensor/scalar.h"

namespace tdslc::emit {

using tensor::Op;
using tensor::Value;

namespace {

// Its keywords beyond C++'s, and the built-in functions that kernels call.
constexpr std::string_view kReserved =
    "global local constant kernel generic pipe uniform read_only write_only read_write complex imaginary "
    "vec_step ptrdiff_t intptr_t uintptr_t event_t sampler_t queue_t ndrange_t clk_event_t reserve_id_t "
    "image1d_t image1d_array_t image1d_buffer_t image2d_t image2d_array_t image2d_depth_t image3d_t "
    "lane barrier get_group_id get_local_id popcount clz";
constexpr std::string_view kScalarTypes =
    "bool char uchar short ushort int uint long ulong half float double quad";

auto words_of(std::string_view text) {
  return std::views::split(text, ' ') |
         std::views::transform([](auto word) { return std::string(word.begin(), word.end()); });
}

// Whether OpenCL C has the operation under the language's name, with its meaning.
bool is_built_in(Op op) {
  return op == Op::Pow ||
         (op >= Op::IsNan && op <= Op::Fma && op != Op::Round && op != Op::Tf32 && op != Op::Lgamma);
}

bool is_half(Type type) { return type == Type::F16 || type == Type::BF16; }

std::string converted(Type to, const std::string& text) {
  return fmt::format("({})({})", opencl_type(to), text);
}

std::string cast(Type to, Type from, const std::string& text) {
  if (to == from) return text;
  if (is_half(from)) return cast(to, Type::F32, fmt::format("tdsl_from_{}({})", name_of(from), text));
  if (to == Type::Bool) return fmt::format("(bool)({})", text);
  if (is_half(to)) {
    if (from == Type::F32 || bytes_of(from) <= 2) return fmt::format("tdsl_to_{}({})", name_of(to), text);
    const Type wide = is_float(from) ? from : is_signed(from) ? Type::I64 : Type::U64;
    return fmt::format("tdsl_to_{}(tdsl_to_odd_{}({}))", name_of(to), opencl_type(wide), text);
  }
  if (is_integer(to) && is_float(from)) return fmt::format("convert_{}_sat({})", opencl_type(to), text);
  return converted(to, text);
}

std::string float_literal(Type type, double value) {
  if (std::isfinite(value)) return finite_literal(type, value);
  const std::string name = std::isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY";
  return type == Type::F32 ? name : converted(type, name);
}

class OpenClDialect : public Dialect {
 public:
  std::string literal(Value constant) const override {
    const Type type = constant.type();
    if (type == Type::Bool) return constant.integer() != 0 ? "true" : "false";
    if (type == Type::I32) return signed_literal(constant.integer());
    if (type == Type::U32) return fmt::format("{}U", constant.integer());
    if (type == Type::U64) return fmt::format("{}UL", static_cast<uint64_t>(constant.integer()));
    if (is_integer(type)) return fmt::to_string(constant.integer());
    if (is_half(type)) return fmt::format("{:#06x}", tensor::to_bits(type, tensor::scalar_of(constant)));
    const std::string real = float_literal(part_of(type), constant.number().real());
    if (!is_complex(type)) return real;
    return converted(type, real + ", " + float_literal(part_of(type), constant.number().imag()));
  }

  std::string index_literal(int64_t value) const override {
    const std::string text = signed_literal(value);
    return value < 0 ? converted(Type::I64, text) : text + "L";
  }

  std::string call(Op op, Type result, Type operand, std::vector<std::string> arguments) const override {
    switch (op) {
      case Op::Cast:
        return cast(result, operand, arguments[0]);
      case Op::Bitcast:
        return fmt::format("as_{}({})", opencl_type(result), converted(operand, arguments[0]));
      case Op::Select:
        return converted(result, fmt::format("tdsl_select({})", fmt::join(arguments, ", ")));
      case Op::Popcount:
      case Op::Clz:
        return fmt::format("(int){}({})", name_of(op), converted(operand, arguments[0]));
      case Op::Complex:
        return converted(result, arguments[0] + ", " + arguments[1]);
      case Op::Real:
      case Op::Imag:
        return fmt::format("({}).{}", arguments[0], op == Op::Real ? 'x' : 'y');
      case Op::RandomBits:
      case Op::Uniform:
      case Op::Normal:
        arguments.insert(arguments.begin() + 1, 5 - arguments.size(), "0xffffffffL");
        break;
      default:
        break;
    }
    const bool is_mended = operand == Type::F64 && (op == Op::Exp || op == Op::Sinh || op == Op::Cosh);
    if (is_built_in(op) && !is_mended) return fmt::format("{}({})", name_of(op), fmt::join(arguments, ", "));
    return fmt::format("tdsl_{}_{}({})", name_of(op), opencl_type(widened(operand)),
                       fmt::join(arguments, ", "));
  }
};

Names reserved_names() {
  Names names;
  for (const std::string& word : words_of(kReserved)) names.fresh(word);
  for (const std::string& type : words_of(kScalarTypes)) {
    for (const char* length : {"", "2", "3", "4", "8", "16"}) names.fresh(type + length);
  }
  for (auto op = Op::Pow; op <= Op::Fma; op = static_cast<Op>(static_cast<int>(op) + 1)) {
    if (is_built_in(op)) names.fresh(name_of(op));
  }
  for (const char* prefix : {"tdsl_", "as_", "convert_", "cl_", "CL_", "CLK_"}) names.avoid_prefix(prefix);
  return names;
}

}  // namespace

std::string_view opencl_type(Type type) {
  constexpr std::string_view kTypes[] = {"uchar",  "char",   "short",  "int",    "long",
                                         "uchar",  "ushort", "uint",   "ulong",  "ushort",
                                         "ushort", "float",  "double", "float2", "double2"};
  return kTypes[static_cast<size_t>(type)];
}

Scope opencl_scope() {
  static const OpenClDialect dialect;
  static const Names reserved = reserved_names();
  Scope scope(dialect);
  scope.names() = reserved;
  return scope;
}

}  // namespace tdslc::emit
