// The Tensor IR function under construction, and what is known about its sizes.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/check/object.h"
#include "compiler/symbolic/facts.h"
#include "compiler/tensor/function.h"

namespace tdslc::check {

// The axis indices, each mapped to a new index of the same name.
sym::Substitution fresh_axes(size_t rank);

class Builder {
 public:
  explicit Builder(Diagnostics& all) : diagnostics(all) {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Diagnostics& diagnostics;
  tensor::Function function;
  sym::Facts facts;       // of sizes, once the entry checks have passed
  tensor::Origin origin;  // of the statement being checked

  std::vector<tensor::Statement>* block = &function.body;  // where statements go
  std::vector<tensor::Range> rounds;                       // of the repeats round that block
  bool may_stop_early = false;                             // one of them has a `while`

  Value path = tensor::boolean(true);  // the conditions round the calls that are being inlined

  std::map<const syntax::Definition*, std::optional<Object>> constants;  // none while it is being evaluated
  std::set<const syntax::Definition*> called;
  int depth = 0;  // of the checker's own recursion

  TensorId add_tensor(tensor::Tensor tensor, const Location& location);
  // A further version of a tensor.
  TensorId add_version(TensorId of);
  Operand whole(TensorId tensor) const;

  template <typename Kind>
  void emit(Kind statement) const {
    block->emplace_back(std::move(statement));
  }
  // Defines a tensor by a value over the axis indices.
  void define(TensorId tensor, Value value);
  // The operand as one tensor: itself, or a new temporary. It must be typed.
  Operand materialize(const Operand& operand, const std::string& name, const Location& location);

  // A tensor of constants, defined once at the start of the function.
  TensorId table(Value cells, const Shape& shape, const std::string& name);
  // The cells that a table was made from, or no value if the tensor is no table.
  Value cells_of_table(TensorId tensor) const;

  // Adds a fact that needs no check of its own.
  void assume(Value condition);
  // Has a condition on sizes checked on entry, unless it is proved. Fails if it is known to be false.
  void require(Value condition, const std::string& message, const Location& location);
  // The same, but later proofs do not use it.
  void require_quietly(Value condition, const std::string& message, const Location& location);
  // `what` is "an extent of 'y'".
  void require_nonnegative(sym::Expr size, const std::string& what, const Location& location);

  // The number of a subscript's check in this statement. Equal reads share one, and so stay equal.
  int site_of(const std::string& tensor, int axis, sym::Expr extent);

  // These count towards the limits on a function's size after inlining.
  void count_statement(const Location& location);
  void count_scalar_call(const Location& location);

  tensor::Function finish();

 private:
  tensor::Definition definition_of(TensorId tensor, Value value) const;

  // A requirement `terms + constant >= 0`, which a later one on the same terms replaces.
  struct LowerBound {
    size_t requirement = 0, assumption = 0;
  };

  std::vector<Value> assumptions_;                // what the facts are made from
  std::map<sym::Expr, LowerBound> lower_bounds_;  // by their terms
  std::set<Value> required_;
  std::map<std::pair<Value, Shape>, TensorId> tables_;
  std::map<TensorId, Value> table_cells_;
  std::vector<tensor::Statement> table_definitions_;
  int statements_ = 0;
  int scalar_calls_ = 0;
};

}  // namespace tdslc::check
