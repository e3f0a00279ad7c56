#include "compiler/check/object.h"

#include <algorithm>

#include "compiler/check/failure.h"

namespace tdslc::check {

sym::Expr axis_index(size_t axis) {
  static const std::vector<sym::Expr> kAxes = [] {
    std::vector<sym::Expr> axes;
    for (size_t k = 0; k < kMostRank; ++k)
      axes.push_back(sym::Expr::new_index(std::string(1, "ijklmnpqrstuvwab"[k])));
    return axes;
  }();
  return kAxes.at(axis);
}

std::optional<sym::Expr> Operand::as_size() const {
  if (!is_scalar()) return std::nullopt;
  if (value.op() == Op::Constant && is_integer(type()) && (type() != Type::U64 || value.integer() >= 0)) {
    return sym::Expr(value.integer());
  }
  const std::optional<sym::Expr> expr = value.as_index();
  return expr && !expr->uses_indices() ? expr : std::nullopt;
}

std::optional<int64_t> Operand::as_constant() const {
  const std::optional<sym::Expr> size = as_size();
  return size ? size->constant() : std::nullopt;
}

Operand untyped(Value value) { return {value, true}; }

std::string type_words(const Operand& operand) {
  if (!operand.is_untyped) return words_for(operand.type());
  if (is_complex(operand.type())) return "an untyped complex number";
  return is_float(operand.type()) ? "an untyped float" : "an untyped integer";
}

std::string type_text(Type type, const Shape& shape) {
  return shape.empty() ? words_for(type) : say("{}{}", type, shape);
}

std::string describe(const Object& object) {
  if (const auto* operand = std::get_if<Operand>(&object)) {
    if (operand->is_scalar())
      return operand->is_untyped ? type_words(*operand) : say("a scalar of type {}", operand->type());
    if (operand->is_untyped) return say("a literal of shape {}", operand->shape);
    return "a tensor " + type_text(operand->type(), operand->shape);
  }
  if (const auto* symbol = std::get_if<Symbol>(&object)) {
    if (symbol->definition == nullptr) return "a module";
    return symbol->is(syntax::Definition::Kind::Reducer) ? "a reducer" : "a function";
  }
  if (std::holds_alternative<Type>(object)) return "a type";
  return std::holds_alternative<Builtin>(object) ? "a built-in function" : "a string";
}

bool is_constant_tensor(const Operand& operand) {
  const auto is_plain = [](Value value) {
    return !value.has_reads() && !value.has_variables() && !value.has_checks();
  };
  if (operand.cells) {
    return std::ranges::all_of(*operand.cells, [&](const Operand& cell) {
      return is_plain(cell.value) && cell.value.free_indices().empty();
    });
  }
  size_t axes = 0;
  for (size_t axis = 0; axis < operand.shape.size(); ++axis)
    axes += static_cast<size_t>(operand.value.uses(axis_index(axis)));
  return is_plain(operand.value) && axes == operand.value.free_indices().size();
}

}  // namespace tdslc::check
