// Loop IR for a GPU's tensor cores, and for the asynchronous copies that feed them.
#pragma once

#include <vector>

#include "compiler/tensor/value.h"

namespace tdslc::loops {

struct Matrix {
  enum class Op : uint8_t { MultiplyAdd };
  struct Address {
    int memory = 0;
    sym::Expr offset;
  };

  Op op = Op::MultiplyAdd;
  std::vector<int> results;  // mutable variables, which it may also read
  std::vector<tensor::Value> arguments;
  std::vector<Address> reads, writes;
  std::vector<int> options;  // known when compiling
};

// What a kernel's Matrix statements ask of its launch.
struct MatrixNeeds {};

}  // namespace tdslc::loops
