// Estimates at typical sizes, in units of one vector lane's addition.
#pragma once

#include <span>

#include "compiler/tensor/value.h"

namespace tdslc::optimize {

// Moving a byte to or from main memory. CPUs and GPUs agree on this within a factor of two.
constexpr double kCostOfByte = 8;

double typical(sym::Expr extent);
double typical(std::span<const sym::Expr> shape);
double typical(const tensor::Range& range);

// One node, without its operands. A read is taken to be in cache.
double cost_of_node(tensor::Value node);
// One evaluation, with shared nodes counted once and reductions at their typical lengths.
double cost_of(tensor::Value value);

// A read, and how often one evaluation of the value around it makes it.
struct CountedRead {
  tensor::Value read;
  double count = 1;
};
std::vector<CountedRead> counted_reads(tensor::Value value);

}  // namespace tdslc::optimize
