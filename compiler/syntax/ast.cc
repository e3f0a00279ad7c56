#include "compiler/syntax/ast.h"

#include <array>

namespace tdslc::syntax {

std::string_view spelling_of(Operator op) {
  static constexpr std::array<std::string_view, 23> kSpellings = {
      "or", "and", "not", "<", "<=", ">", ">=", "==", "!=", "|", "^", "&",
      "<<", ">>",  "+",   "-", "*",  "/", "//", "%",  "-",  "~", "**"};
  return kSpellings.at(static_cast<size_t>(op));
}

void walk(const Expression& root, const std::function<bool(const Expression&)>& visit) {
  if (!visit(root)) return;
  for (const Expression& operand : root.operands) walk(operand, visit);
}

const Expression& name_of_target(const Expression& target) {
  return target.is(Expression::Kind::Subscript) ? target.operands[0] : target;
}

std::vector<const Expression*> expressions_read_by(const Statement& statement) {
  std::vector<const Expression*> found;
  for (const Statement::Axis& axis : statement.axes) {
    for (const Expression& end : axis.index.operands) found.push_back(&end);
  }
  if (statement.type && statement.type->shape) {
    for (const Expression& extent : *statement.type->shape) found.push_back(&extent);
  }
  for (const Expression& value : statement.values) found.push_back(&value);
  if (statement.condition) found.push_back(&*statement.condition);
  return found;
}

}  // namespace tdslc::syntax
