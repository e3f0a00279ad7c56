// Reverse mode, from Tensor IR to Tensor IR.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/tensor/function.h"

namespace tdslc::gradient {

struct Seed {
  tensor::TensorId result = 0;
  std::optional<tensor::TensorId> cotangent;  // of the result's shape; none stands for 1
};

struct Request {
  size_t first = 0;                      // the block's statements from here on compute the results
  std::vector<tensor::TensorId> inputs;  // distinct float tensors from before those statements
  std::vector<Seed> seeds;
  sym::Facts facts;  // that hold throughout the block
};

// Thrown where a path from an input to a result leads through something that has no derivative.
struct Obstacle {
  std::string what;  // "a complex value"
  tensor::Origin origin;
};

// Appends statements to the block, and gives a new tensor with each input's gradient. The statements that
// were there may be cut into more, which define the same tensors.
std::vector<tensor::TensorId> differentiate(tensor::Function& function, std::vector<tensor::Statement>& block,
                                            const Request& request);

}  // namespace tdslc::gradient
