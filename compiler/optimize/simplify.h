// Simplifies values by what is known of their indices.
#pragma once

#include <set>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

class Simplifier {
 public:
  explicit Simplifier(const tensor::Function& function);

  tensor::Value operator()(tensor::Value value, const sym::Facts& facts) const;

  // Whether the facts alone keep every read in bounds, and there is nothing to check.
  bool is_safe(tensor::Value value, const sym::Facts& facts) const;

 private:
  tensor::Value simplify_node(tensor::Value node, const sym::Facts& facts) const;
  tensor::Value simplify_reduction(tensor::Value node, sym::Facts facts) const;
  tensor::Value relax_guard(tensor::Value read, const sym::Facts& facts) const;
  bool is_in_bounds(tensor::Value read, const std::vector<tensor::Value>& given, sym::Facts facts) const;

  const tensor::Function& function_;
  // Tensors that are read while they are written: a guard also says which of their cells are complete.
  std::set<tensor::TensorId> in_progress_;
};

}  // namespace tdslc::optimize
