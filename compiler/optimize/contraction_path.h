// The cheapest order in which to multiply the operands of a sum of products, two at a time.
#pragma once

#include <cstdint>
#include <vector>

namespace tdslc::optimize {

// Bit n stands for axis n.
using AxisSet = uint64_t;

struct Network {
  std::vector<double> extents;  // by axis
  std::vector<AxisSet> operands;
  AxisSet result = 0;  // every other axis is summed over

  double points(AxisSet axes) const;
};

// A tree whose first nodes are the operands, and whose last is the result. Each node sums over the axes that
// nothing outside it uses.
struct ContractionPath {
  struct Node {
    int left = -1, right = -1;  // none for an operand
    AxisSet kept = 0, summed = 0;
  };
  std::vector<Node> nodes;
  double cost = 0;  // multiplications, and a charge for each cell of an intermediate
};

constexpr int kCostOfCell = 8;  // in multiplications

// The cost of a step that visits some points and stores some cells.
double step_cost(double points, double cells);

// Optimal for up to 12 operands, and greedy beyond. Of equal orders, it takes the operands as they are
// listed.
ContractionPath find_path(const Network& network);

}  // namespace tdslc::optimize
