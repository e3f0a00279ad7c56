// The orders of contraction that are worth compiling, where the best one depends on the sizes.
#pragma once

#include <string>
#include <vector>

#include "compiler/tensor/function.h"

namespace tdslc::optimize {

// The sums of products that a function computes, first to last.
struct Order {
  struct Sum {
    std::string text;
    std::vector<sym::Expr> cells, terms;  // the extents of the result, and those summed over
    int multiplications = 1;              // in a term
  };
  std::vector<Sum> sums;

  // What orders are compared by, as a sum of products: multiplications, and a charge for each cell.
  std::vector<std::vector<sym::Expr>> work() const;
};

struct OrderedFunction {
  tensor::Function function;
  Order order;  // empty if there was no chain to order
};

// What order_contractions() makes at typical sizes, and then up to three others, each of which does several
// times less work at some sizes.
std::vector<OrderedFunction> orders_of(const tensor::Function& function);

}  // namespace tdslc::optimize
