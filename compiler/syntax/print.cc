#include "compiler/syntax/print.h"

#include <array>
#include <span>

namespace tdslc::syntax {
namespace {

using Kind = Expression::Kind;

constexpr int kLoosest = 0;
constexpr int kDefault = 1;  // `??` stands bare only where no operator is beside it
constexpr int kTightest = 20;

int precedence_of(const Expression& expression) {
  // In the order of Operator.
  static constexpr std::array kLevels = {2, 3, 4,  5,  5,  5,  5,  5,  5,  6,  7, 8,
                                         9, 9, 10, 10, 11, 11, 11, 11, 12, 12, 13};
  if (expression.is(Kind::Conditional)) return kLoosest;
  if (expression.is(Kind::Default)) return kDefault;
  return expression.operators.empty() ? kTightest
                                      : kLevels.at(static_cast<size_t>(expression.operators[0].op));
}

std::string at_least(int precedence, const Expression& expression) {
  return precedence_of(expression) < precedence ? "(" + to_string(expression) + ")" : to_string(expression);
}

std::string joined(std::span<const Expression> list) {
  std::string text;
  for (const Expression& each : list) text += (text.empty() ? "" : ", ") + to_string(each);
  return text;
}

std::string chain(const Expression& expression) {
  const int level = precedence_of(expression);
  const bool is_power = expression.operators[0].op == Operator::Power;
  std::string text = at_least(level + 1, expression.operands[0]);
  for (size_t k = 0; k < expression.operators.size(); ++k) {
    text.append(" ").append(spelling_of(expression.operators[k].op)).append(" ");
    text += at_least(is_power ? level - 1 : level + 1, expression.operands[k + 1]);
  }
  return text;
}

std::string to_string(const TypeSyntax& type) {
  return type.element.text + (type.shape ? "[" + joined(*type.shape) + "]" : "");
}

class Dump {
 public:
  std::string text;

  void add(const Definition& definition) {
    static constexpr std::array kKinds = {"const", "scalar function", "function", "derived function",
                                          "reducer"};
    const std::string kind = kKinds.at(static_cast<size_t>(definition.kind));
    line(0, (definition.is_exported ? "export " : "") + kind + " " + definition.name.text);
    add(1, definition.attributes);
    for (const Parameter& each : definition.parameters) add(each.is_inout ? "inout " : "parameter ", each);
    for (const Parameter& each : definition.results) add("result ", each);
    if (definition.identity) add(1, "from", *definition.identity);
    for (const Statement& each : definition.body) add(1, each);
    if (definition.value) add(1, *definition.value);
  }

  void add(const Import& import) {
    line(0, (import.is_header ? "import header " : "import ") + import.module.text);
    for (const Name& name : import.names) line(1, "name " + name.text);
  }

 private:
  void line(size_t depth, const std::string& words) {
    text.append(2 * depth, ' ').append(words).append("\n");
  }

  void add(const std::string& role, const Parameter& parameter) {
    line(1, role + parameter.name.text + (parameter.type ? ": " + to_string(*parameter.type) : ""));
    if (parameter.default_value) add(2, *parameter.default_value);
  }

  void add(size_t depth, const std::vector<Attribute>& attributes) {
    for (const Attribute& attribute : attributes) {
      line(depth, "attribute " + attribute.name.text);
      if (attribute.argument) add(depth + 1, *attribute.argument);
    }
  }

  void add(size_t depth, const Statement& statement) {
    static constexpr std::array kKinds = {"assignment", "call statement", "require", "scan", "repeat"};
    static constexpr std::array kCombines = {"", " +=", " -=", " *=", " max=", " min="};
    line(depth, std::string(kKinds.at(static_cast<size_t>(statement.kind))) +
                    kCombines.at(static_cast<size_t>(statement.combine)));
    add(depth + 1, statement.attributes);
    for (const Statement::Axis& axis : statement.axes)
      add(depth + 1, axis.reverse ? "reverse axis" : "axis", axis.index);
    for (const Expression& target : statement.targets) add(depth + 1, "target", target);
    if (statement.type) line(depth + 1, "type " + to_string(*statement.type));
    for (const Expression& value : statement.values) add(depth + 1, value);
    if (statement.condition) add(depth + 1, "condition", *statement.condition);
    for (const Statement& each : statement.body) add(depth + 1, each);
  }

  void add(size_t depth, const std::string& role, const Expression& expression) {
    line(depth, role);
    add(depth + 1, expression);
  }

  void add(size_t depth, const Expression& expression) {
    static constexpr std::array kKinds = {
        "number",    "bool",       "string",  "name",        "type",    "member",    "unary",
        "binary",    "comparison", "logical", "conditional", "default", "subscript", "call",
        "reduction", "list",       "group",   "slice",       "splice",  "range",     "named"};
    std::string words = kKinds.at(static_cast<size_t>(expression.kind));
    if (!expression.text.empty()) words += " " + expression.text;
    for (const Expression::Sign& sign : expression.operators) words.append(" ").append(spelling_of(sign.op));
    line(depth, words);
    for (const Expression& operand : expression.operands) add(depth + 1, operand);
  }
};

}  // namespace

std::string to_string(const Expression& expression) {
  const std::span<const Expression> operands = expression.operands;
  switch (expression.kind) {
    case Kind::Number:
    case Kind::Bool:
    case Kind::Name:
    case Kind::ElementType:
      return expression.text;
    case Kind::String:
      return "\"" + expression.text + "\"";
    case Kind::Member:
      return at_least(kTightest, operands[0]) + "." + expression.text;
    case Kind::Unary: {
      const Operator op = expression.operators[0].op;
      return std::string(spelling_of(op)) + (op == Operator::Not ? " " : "") +
             at_least(precedence_of(expression), operands[0]);
    }
    case Kind::Binary:
    case Kind::Comparison:
    case Kind::Logical:
      return chain(expression);
    case Kind::Conditional:
      return at_least(kDefault, operands[0]) + " ? " + to_string(operands[1]) + " : " +
             to_string(operands[2]);
    case Kind::Default: {
      const bool is_negated = operands[1].is(Kind::Unary) && operands[1].operators[0].op == Operator::Negate;
      return at_least(kTightest, operands[0]) + " ?? " +
             (is_negated ? "-" + at_least(kTightest, operands[1].operands[0])
                         : at_least(kTightest, operands[1]));
    }
    case Kind::Subscript:
      return at_least(kTightest, operands[0]) + "[" + joined(operands.subspan(1)) + "]";
    case Kind::Call:
      return at_least(kTightest, operands[0]) + "(" + joined(operands.subspan(1)) + ")";
    case Kind::Reduction:
      return to_string(operands[0]) + "[" + joined(operands.subspan(1, operands.size() - 2)) + "](" +
             to_string(operands.back()) + ")";
    case Kind::List:
      return "[" + joined(operands) + "]";
    case Kind::Group:
      return "(" + joined(operands) + ")";
    case Kind::Slice:
      return ":";
    case Kind::Splice:
      return "*" + to_string(operands[0]);
    case Kind::Ranged:
      return expression.text + " in " + to_string(operands[0]) + ".." + to_string(operands[1]);
    case Kind::Named:
      return expression.text + " = " + to_string(operands[0]);
  }
  return "";
}

std::string dump(const Definition& definition) {
  Dump result;
  result.add(definition);
  return result.text;
}

std::string dump(const File& file) {
  Dump result;
  for (const Import& import : file.imports) result.add(import);
  for (const Definition& definition : file.definitions) result.add(definition);
  return result.text;
}

}  // namespace tdslc::syntax
