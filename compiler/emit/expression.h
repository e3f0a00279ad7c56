// Index expressions and values as C++, for kernels and for the host.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/emit/names.h"
#include "compiler/tensor/value.h"

namespace tdslc::emit {

// What differs between C++ and OpenCL C. Each text binds at least as tightly as a unary operator.
class Dialect {
 public:
  virtual ~Dialect() = default;
  virtual std::string literal(tensor::Value constant) const = 0;
  virtual std::string index_literal(int64_t value) const = 0;
  // An operation that no operator stands for. `operand` is the first one's type.
  virtual std::string call(tensor::Op op, Type result, Type operand,
                           std::vector<std::string> arguments) const = 0;
};
const Dialect& cpp_dialect();

std::string signed_literal(int64_t value);
std::string finite_literal(Type type, double value);  // of f32 or f64

// The names in one function, and the expressions over them.
class Scope {
 public:
  Scope() = default;
  explicit Scope(const Dialect& dialect) : dialect_(&dialect) {}

  Names& names() { return names_; }

  // Gives a sym variable its identifier. An index that is known not to be negative divides more cheaply.
  const std::string& bind(sym::Expr variable, bool is_natural = false);
  void bind(sym::Expr variable, const std::string& text);
  // Gives a Variable or a Read its text.
  void bind(tensor::Value leaf, std::string text, bool is_vector);

  bool is_natural(sym::Expr expr) const;
  bool is_vector(tensor::Value value) const;

  // `divides_naturals` promises that no dividend is negative, and that every divisor is positive.
  std::string operator()(sym::Expr expr, bool divides_naturals = false) const;
  std::string operator()(tensor::Value value) const;
  // In parentheses, unless it binds as tightly as a name.
  std::string operand(tensor::Value value) const;

 private:
  enum class Precedence : uint8_t { Conditional, Logic, Comparison, Bits, Sum, Product, Unary, Primary };
  struct Text {
    std::string text;
    Precedence precedence = Precedence::Primary;
    std::string at_least(Precedence wanted) const;
  };

  Text print(sym::Expr expr, bool divides_naturals) const;
  Text print_atom(sym::Expr atom, bool divides_naturals) const;
  Text print_typed(sym::Expr expr, bool divides_naturals) const;
  Text print(tensor::Value value) const;
  Text print_logic(tensor::Value value) const;
  Text print_comparison(tensor::Value value) const;
  Text print_arithmetic(tensor::Value value) const;
  Text print_call(tensor::Value value) const;

  const Dialect* dialect_ = &cpp_dialect();
  Names names_;
  std::map<sym::Expr, std::string> variables_;
  std::set<sym::Expr> naturals_;
  std::unordered_map<tensor::Value, std::pair<std::string, bool>> leaves_;
};

}  // namespace tdslc::emit
