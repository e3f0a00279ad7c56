// Prints the scalar DAG as TDSL expressions.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/tensor/names.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

// The nodes to print once under a name, so that the text is neither exponentially long nor too deeply nested.
// Operands come first.
std::vector<Value> parts_to_name(std::span<const Value> roots);

// Without a cast: "2.5", "-inf", "true".
std::string literal_of(Value constant);

class ValuePrinter {
 public:
  // The reducers and scalar functions that the text needs are added to `declarations`, if there are any.
  ValuePrinter(Names& names, std::function<std::string(TensorId)> tensor_name, std::string* declarations)
      : names_(names), tensor_name_(std::move(tensor_name)), declarations_(declarations) {}

  std::string print(Value value) { return text_of(value).text; }
  std::string print_subscript(Value value);
  std::string print_range(const Range& range);  // "i in 0..N"; binds the index

  // From now on, `part` prints as this tensor at these indices.
  void name_part(Value part, std::string tensor, std::vector<sym::Expr> indices);
  // For a part that no tensor can hold: the arithmetic around it prints as a scalar function with locals.
  void outline_part(Value part) { outlined_.insert(part); }
  void forget_parts();

  // Says where a reduction's index needs no range, as its subscripts in the term imply it.
  std::function<bool(const Range& range, Value term)> is_implied;
  // Names a tensor of `true` with the extent that a check's site tests for.
  std::function<std::string(int site)> name_trues;

 private:
  // From loosest to tightest.
  enum class Level : uint8_t {
    Select,
    Or,
    And,
    Not,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Unary,
    Power,
    Primary
  };
  struct Text {
    std::string text;
    Level level = Level::Primary;
    std::string within(Level loosest) const { return level < loosest ? "(" + text + ")" : text; }
  };
  struct NamedPart {
    std::string tensor;
    std::vector<sym::Expr> indices;
  };

  Text text_of(Value value);
  Text text_given(Value value, const std::vector<Value>& conditions);
  Text text_of_node(Value value);
  Text operand_text(Value operand, Value beside);
  Text index_text(sym::Expr expr) const;
  Text select_text(Value value);
  Text infix_text(Value value, const char* symbol, Level level);
  Text operation_text(Value value);
  Text checked_text(Value value);
  Text bare_check_text(Value value);
  Text read_text(Value value);
  Text foreign_text(Value value);
  Text state_text(Value value);
  Text guarded_text(Value guard, const std::function<Text()>& inside, Value otherwise);
  Text outlined_text(Value root);
  std::string list_of(std::span<const Value> values);
  std::string reducer_name(const Reducer& reducer);
  std::vector<Value> open_conjuncts(Value condition) const;
  bool is_arithmetic(Value value) const;

  Names& names_;
  std::function<std::string(TensorId)> tensor_name_;
  std::string* declarations_;
  std::unordered_map<Value, NamedPart> named_;
  std::unordered_set<Value> outlined_;
  std::vector<Value> known_;  // conditions that hold where the text being printed is evaluated
  std::vector<std::pair<Reducer, std::string>> reducers_;
};

}  // namespace tdslc::tensor
