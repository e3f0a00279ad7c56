#include "compiler/emit/expression.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/base/error.h"
#include "compiler/emit/foreign.h"

namespace tdslc::emit {

using tensor::Op;
using tensor::Value;

std::string signed_literal(int64_t value) {
  // The most negative number has no literal: its magnitude does not fit.
  const bool is_lowest =
      value == std::numeric_limits<int64_t>::min() || value == std::numeric_limits<int32_t>::min();
  return is_lowest ? fmt::format("({} - 1)", value + 1) : fmt::to_string(value);
}

std::string finite_literal(Type type, double value) {
  std::string digits = type == Type::F32 ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
  if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
  return type == Type::F32 ? digits + "f" : digits;
}

namespace {

std::string float_literal(Type type, double value) {
  if (std::isnan(value)) return fmt::format("tdsl::not_a_number<{}>()", cpp_type(type));
  if (std::isinf(value)) return fmt::format("{}tdsl::infinity<{}>()", value < 0 ? "-" : "", cpp_type(type));
  return finite_literal(type, value);
}

std::string cpp_literal(Value constant) {
  const Type type = constant.type();
  if (type == Type::Bool) return constant.integer() != 0 ? "true" : "false";
  if (type == Type::I32) return signed_literal(constant.integer());
  if (type == Type::U32) return fmt::format("{}U", constant.integer());
  if (type == Type::U64) return fmt::format("uint64_t{{{}U}}", static_cast<uint64_t>(constant.integer()));
  if (is_integer(type)) return fmt::format("{}{{{}}}", cpp_type(type), constant.integer());
  const std::string real = float_literal(widened(part_of(type)), constant.number().real());
  if (is_complex(type))
    return fmt::format("{}{{{}, {}}}", cpp_type(type), real,
                       float_literal(part_of(type), constant.number().imag()));
  return widened(type) == type ? real : fmt::format("{}({})", cpp_type(type), real);
}

class CppDialect : public Dialect {
 public:
  std::string literal(Value constant) const override { return cpp_literal(constant); }
  std::string index_literal(int64_t value) const override { return "int64_t{" + signed_literal(value) + "}"; }
  std::string call(Op op, Type result, Type /*operand*/, std::vector<std::string> arguments) const override {
    const std::string to = op == Op::Cast || op == Op::Bitcast ? fmt::format("<{}>", cpp_type(result)) : "";
    return fmt::format("tdsl::{}{}({})", name_of(op), to, fmt::join(arguments, ", "));
  }
};

}  // namespace

const Dialect& cpp_dialect() {
  static const CppDialect dialect;
  return dialect;
}

std::string Scope::Text::at_least(Precedence wanted) const {
  return precedence >= wanted ? text : "(" + text + ")";
}

const std::string& Scope::bind(sym::Expr variable, bool is_natural) {
  if (is_natural) naturals_.insert(variable);
  return variables_[variable] = names_.fresh(variable.name());
}

void Scope::bind(sym::Expr variable, const std::string& text) { variables_[variable] = text; }

void Scope::bind(Value leaf, std::string text, bool is_vector) {
  leaves_[leaf] = {std::move(text), is_vector};
}

bool Scope::is_natural(sym::Expr expr) const {
  const auto is_natural_atom = [&](sym::Expr factor) {
    const sym::Atom& atom = *factor.atom();
    switch (atom.kind) {
      case sym::Atom::Kind::Size:
        return true;
      case sym::Atom::Kind::Index:
        return naturals_.contains(factor);
      case sym::Atom::Kind::Mod:
        return is_natural(atom.right);
      case sym::Atom::Kind::Max:
        return is_natural(atom.left) || is_natural(atom.right);
      default:
        return is_natural(atom.left) && is_natural(atom.right);
    }
  };
  return expr.constant_term() >= 0 && std::ranges::all_of(expr.terms(), [&](const sym::Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, is_natural_atom);
         });
}

bool Scope::is_vector(Value value) const {
  if (const auto leaf = leaves_.find(value); leaf != leaves_.end()) return leaf->second.second;
  return std::ranges::any_of(value.operands(), [&](Value operand) { return is_vector(operand); });
}

std::string Scope::operator()(sym::Expr expr, bool divides_naturals) const {
  return print(expr, divides_naturals).text;
}
std::string Scope::operator()(Value value) const { return print(value).text; }
std::string Scope::operand(Value value) const { return print(value).at_least(Precedence::Unary); }

Scope::Text Scope::print(sym::Expr expr, bool divides_naturals) const {
  if (expr.atom() != nullptr) return print_atom(expr, divides_naturals);
  if (expr.terms().empty())
    return {signed_literal(expr.constant_term()),
            expr.constant_term() < 0 ? Precedence::Unary : Precedence::Primary};
  std::vector<sym::Term> terms(expr.terms().begin(), expr.terms().end());
  if (expr.constant_term() != 0) terms.push_back({expr.constant_term(), {}});
  std::ranges::stable_partition(terms, [](const sym::Term& term) { return term.coefficient > 0; });

  std::string text;
  for (const sym::Term& term : terms) {
    const bool subtracts = term.coefficient < 0 && term.coefficient != std::numeric_limits<int64_t>::min();
    const int64_t magnitude = subtracts ? -term.coefficient : term.coefficient;
    std::vector<std::string> factors;
    if (magnitude != 1 || term.factors.empty()) factors.push_back(signed_literal(magnitude));
    const bool is_alone = factors.empty() && term.factors.size() == 1 && !subtracts;
    for (const sym::Expr factor : term.factors) {
      factors.push_back(
          print_atom(factor, divides_naturals).at_least(is_alone ? Precedence::Product : Precedence::Unary));
    }
    text += fmt::format("{}{}", text.empty() ? (subtracts ? "-" : "") : (subtracts ? " - " : " + "),
                        fmt::join(factors, " * "));
  }
  return {text, terms.size() == 1 ? Precedence::Product : Precedence::Sum};
}

Scope::Text Scope::print_typed(sym::Expr expr, bool divides_naturals) const {
  const auto constant = expr.constant();
  return constant ? Text{dialect_->index_literal(*constant)} : print(expr, divides_naturals);
}

Scope::Text Scope::print_atom(sym::Expr expr, bool divides_naturals) const {
  using enum sym::Atom::Kind;
  if (expr.is_variable()) {
    const auto found = variables_.find(expr);
    if (found == variables_.end())
      throw InternalError("generated code uses '" + expr.name() + "' out of its scope");
    return {found->second};
  }
  const sym::Atom& atom = *expr.atom();
  const bool divides = atom.kind == FloorDiv || atom.kind == Mod;
  if (divides && (divides_naturals || (is_natural(atom.left) && is_natural(atom.right - 1)))) {
    return {fmt::format("{} {} {}", print(atom.left, divides_naturals).at_least(Precedence::Product),
                        atom.kind == Mod ? '%' : '/',
                        print(atom.right, divides_naturals).at_least(Precedence::Unary)),
            Precedence::Product};
  }
  const Op op = atom.kind == FloorDiv ? Op::FloorDiv
                : atom.kind == Mod    ? Op::Mod
                : atom.kind == Min    ? Op::Min
                                      : Op::Max;
  return {dialect_->call(
      op, Type::I64, Type::I64,
      {print_typed(atom.left, divides_naturals).text, print_typed(atom.right, divides_naturals).text})};
}

Scope::Text Scope::print(Value value) const {
  if (const auto leaf = leaves_.find(value); leaf != leaves_.end()) return {leaf->second.first};
  switch (value.op()) {
    case Op::Constant: {
      const std::string text = dialect_->literal(value);
      return {text, text[0] == '-' ? Precedence::Unary : Precedence::Primary};
    }
    case Op::Index:
      return print_typed(value.index(), false);
    case Op::Variable:
    case Op::Read:
    case Op::Checked:
    case Op::Reduce:
    case Op::State:
      throw InternalError(fmt::format("generated code has no name for a {}", name_of(value.op())));
    case Op::Foreign: {
      std::vector<std::string> arguments = {foreign_lambda(tensor::foreign_function(value.id()))};
      for (const Value operand : value.operands()) arguments.push_back(print(operand).text);
      std::rotate(arguments.begin() + 1, arguments.end() - 1, arguments.end());
      return {fmt::format("tdsl::call<{}>({})", cpp_type(value.type()), fmt::join(arguments, ", "))};
    }
    case Op::Select:
      // The runtime keeps a choice of short integers from a fault of NVIDIA's assembler.
      if (is_vector(value) || (is_integer(value.type()) && bytes_of(value.type()) <= 4))
        return print_call(value);
      return {fmt::format("{} ? {} : {}", print(value[0]).at_least(Precedence::Logic),
                          print(value[1]).at_least(Precedence::Logic),
                          print(value[2]).at_least(Precedence::Logic)),
              Precedence::Conditional};
    case Op::And:
    case Op::Or:
    case Op::Xor:
    case Op::Not:
      return print_logic(value);
    case Op::Equal:
    case Op::NotEqual:
    case Op::Less:
    case Op::LessEqual:
      return print_comparison(value);
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
    case Op::Neg:
      if (is_float(value.type())) return print_arithmetic(value);
      [[fallthrough]];
    default:
      return print_call(value);
  }
}

Scope::Text Scope::print_logic(Value value) const {
  const bool is_bool = value.type() == Type::Bool;
  if (value.op() == Op::Not)
    return {(is_bool ? "!" : "~") + print(value[0]).at_least(Precedence::Primary), Precedence::Unary};
  const bool short_circuits = is_bool && !is_vector(value) && value.op() != Op::Xor;
  const std::string_view symbol = value.op() == Op::And  ? (short_circuits ? "&&" : "&")
                                  : value.op() == Op::Or ? (short_circuits ? "||" : "|")
                                  : is_bool              ? "!="
                                                         : "^";
  const auto side = [&](Value operand) {
    const bool chains = operand.op() == value.op() && value.op() != Op::Xor;
    const Text text = print(operand);
    return chains ? text.text : text.at_least(short_circuits ? Precedence::Comparison : Precedence::Primary);
  };
  return {fmt::format("{} {} {}", side(value[0]), symbol, side(value[1])), Precedence::Logic};
}

Scope::Text Scope::print_comparison(Value value) const {
  const std::string_view symbol = value.op() == Op::Equal      ? "=="
                                  : value.op() == Op::NotEqual ? "!="
                                  : value.op() == Op::Less     ? "<"
                                                               : "<=";
  const auto side = [&](Value operand) {
    const Text text = operand.as_index() ? print(operand.index(), false) : print(operand);
    return text.at_least(operand.type() == Type::Bool ? Precedence::Primary : Precedence::Sum);
  };
  return {fmt::format("{} {} {}", side(value[0]), symbol, side(value[1])), Precedence::Comparison};
}

Scope::Text Scope::print_arithmetic(Value value) const {
  if (value.op() == Op::Neg) return {"-" + print(value[0]).at_least(Precedence::Primary), Precedence::Unary};
  const bool is_sum = value.op() == Op::Add || value.op() == Op::Sub;
  const Precedence own = is_sum ? Precedence::Sum : Precedence::Product;
  const char symbol = value.op() == Op::Add   ? '+'
                      : value.op() == Op::Sub ? '-'
                      : value.op() == Op::Mul ? '*'
                                              : '/';
  return {fmt::format("{} {} {}", print(value[0]).at_least(own), symbol,
                      print(value[1]).at_least(is_sum ? Precedence::Product : Precedence::Unary)),
          own};
}

Scope::Text Scope::print_call(Value value) const {
  std::vector<std::string> arguments;
  for (const Value operand : value.operands()) arguments.push_back(print(operand).text);
  return {dialect_->call(value.op(), value.type(), value[0].type(), std::move(arguments))};
}

}  // namespace tdslc::emit
