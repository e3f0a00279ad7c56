// The interned storage behind Value. Only the builders use it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "compiler/tensor/scalar.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

struct Node {
  Op op = Op::Constant;
  Type type = Type::Bool;
  std::vector<Value> operands;
  int id = 0;
  sym::Expr index;
  Scalar constant;
  std::unique_ptr<Reduction> reduction;

  // These follow from the members above.
  std::vector<sym::Expr> free_indices;
  bool has_reads = false, has_checks = false, has_reductions = false, has_variables = false;
  size_t hash = 0;
  size_t age = 0;

  mutable std::string name;

  static Value intern(Node node);
};

}  // namespace tdslc::tensor
