#include "compiler/check/parameters.h"

#include <algorithm>

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;

bool is_declared(Symbol function, const std::string& name) {
  const Symbol* symbol = function.module->find(name);
  return (symbol != nullptr && symbol->is(syntax::Definition::Kind::Constant)) ||
         std::ranges::any_of(function.definition->parameters,
                             [&](const syntax::Parameter& each) { return each.name.text == name; });
}

void add_shape_variables(Symbol function, const Expression& node, std::vector<const Expression*>& found) {
  if (node.is(Kind::Member) || node.is(Kind::Reduction)) return;
  if (node.is(Kind::Name) && !is_declared(function, node.text) &&
      std::ranges::none_of(found, [&](const Expression* each) { return each->text == node.text; })) {
    found.push_back(&node);
  }
  for (const Expression& operand : std::span(node.operands).subspan(node.is(Kind::Call) ? 1 : 0)) {
    add_shape_variables(function, operand, found);
  }
}

}  // namespace

ParameterKind kind_of(const syntax::Parameter& parameter) {
  const syntax::TypeSyntax& type = *parameter.type;
  if (type.shape || parameter.is_inout) return ParameterKind::Tensor;
  if (type.element.text == "size") return ParameterKind::Size;
  if (type.element.text == "type") return ParameterKind::Type;
  return type.element.text == "seq" ? ParameterKind::Sequence : ParameterKind::Scalar;
}

std::span<const Expression> extents_of(const syntax::Parameter& parameter) {
  return parameter.type->shape ? std::span(*parameter.type->shape) : std::span<const Expression>();
}

bool is_type_variable(Symbol function, const syntax::Name& element) {
  // Letters outside ASCII count as capitals: no element type has one.
  const char first = element.text[0];
  return first != '_' && (first < 'a' || first > 'z') && !is_declared(function, element.text);
}

std::vector<const Expression*> shape_variables(Symbol function, const Expression& extent) {
  std::vector<const Expression*> found;
  add_shape_variables(function, extent, found);
  return found;
}

const syntax::Parameter* generic_parameter(Symbol function) {
  const auto is_pack = [&](const Expression& extent) {
    return extent.is(Kind::Splice) && extent.operands[0].is(Kind::Name) &&
           !is_declared(function, extent.operands[0].text);
  };
  for (const syntax::Parameter& parameter : function.definition->parameters) {
    const ParameterKind kind = kind_of(parameter);
    if (kind == ParameterKind::Type || kind == ParameterKind::Sequence ||
        is_type_variable(function, parameter.type->element) ||
        std::ranges::any_of(extents_of(parameter), is_pack)) {
      return &parameter;
    }
  }
  return nullptr;
}

}  // namespace tdslc::check
