// The first statement to write a tensor, which fixes its type and shape.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/check/left_side.h"
#include "compiler/check/scope.h"

namespace tdslc::check {

// `name` is what has the type.
Declared declared_by(Context& context, const syntax::TypeSyntax& type, const std::string& name);

// `y = value`. A local that is never updated may stay an untyped scalar.
void define_whole(Context& context, const syntax::Statement& statement, const Expression& target,
                  const Operand& value, bool is_updated_later);
// `y[i, j] = ...`
void check_indexed_definition(Builder& builder, Frame& frame, const syntax::Statement& statement);

// An indexed definition, step by step, so that a scan can take several through each step together.
class IndexedDefinition {
 public:
  // `outer` is a survey, with the scan's indices if there are any.
  IndexedDefinition(const Context& outer, const syntax::Statement& statement, const Declared& declared);

  // What the statement and the function's signature say about the target.
  static Declared declaration(Context& context, const syntax::Statement& statement, const Expression& target);

  const Expression& name() const { return syntax::name_of_target(statement_.targets[0]); }
  const Axes& axes() const { return axes_; }

  // Notes the subscripts, and gives a value of the right side's type.
  Operand survey();
  // Once the ranges are inferred. `outer_ranges` are the scan's.
  Shape settle_shape(const std::vector<tensor::Range>& outer_ranges);
  // The right side.
  Operand evaluate();
  TensorId add_tensor(Type type);
  tensor::Definition define(TensorId tensor, const Operand& value);

 private:
  Context context_;
  const syntax::Statement& statement_;
  Declared declared_;
  std::vector<sym::Expr> indices_;
  Axes axes_;
  Shape shape_;
};

// Makes the name stand for the tensor from now on.
void bind_tensor(Context& context, const Expression& name, TensorId tensor);

}  // namespace tdslc::check
