// What an expression stands for while it is checked.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/check/modules.h"
#include "compiler/symbolic/expr.h"
#include "compiler/syntax/ast.h"
#include "compiler/tensor/value.h"

namespace tdslc::check {

using syntax::Expression;
using tensor::Op;
using tensor::TensorId;
using tensor::Value;
using Shape = std::vector<sym::Expr>;

constexpr size_t kMostRank = 16;

// The index that stands for an axis in every whole-tensor expression.
sym::Expr axis_index(size_t axis);

// A scalar, or a whole tensor. A whole tensor's value is that of its cell at the axis indices, so
// operations on whole tensors are those on scalars.
struct Operand {
  Value value;
  // An untyped value is carried as i64, f64 or c128; a constant above i64's range as u64.
  bool is_untyped = false;
  Shape shape;
  TensorId tensor = -1;       // if this is exactly one tensor
  bool is_temporary = false;  // a call made that tensor, and nothing else refers to it
  // The cells of a literal, row-major. With one axis, it is also a sequence.
  std::shared_ptr<const std::vector<Operand>> cells;
  const Expression* source = nullptr;  // for messages

  Type type() const { return value.type(); }
  bool is_scalar() const { return shape.empty(); }
  bool is_sequence() const { return cells && shape.size() == 1; }
  // Its value, if it is an integer scalar made of sizes and constants.
  std::optional<sym::Expr> as_size() const;
  std::optional<int64_t> as_constant() const;
};

Operand untyped(Value value);

struct Builtin {
  std::string name;
};

struct Text {
  std::string text;
};

using Object = std::variant<Operand, Type, Symbol, Builtin, Text>;

// Whether its cells are made of constants and sizes alone.
bool is_constant_tensor(const Operand& operand);

// "an f32 scalar", "a tensor bf16[M, N]", "a type"
std::string describe(const Object& object);
// "f32", "an untyped integer"
std::string type_words(const Operand& operand);
// "f32[M, N]"
std::string type_text(Type type, const Shape& shape);

}  // namespace tdslc::check
