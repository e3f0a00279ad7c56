#include "compiler/optimize/contraction_path.h"

#include <bit>
#include <cstddef>
#include <limits>
#include <utility>

namespace tdslc::optimize {
namespace {

constexpr size_t kMostOptimalOperands = 12;
// Costs are sums of rounded products, so equal orders may differ in their last bits.
constexpr double kClearlyLess = 1 - 1e-12;

class Search {
 public:
  explicit Search(const Network& network) : network_(network) {
    for (size_t operand = 0; operand < network.operands.size(); ++operand) {
      AxisSet outside = network.result;
      for (size_t other = 0; other < network.operands.size(); ++other) {
        if (other != operand) outside |= network.operands[other];
      }
      const AxisSet axes = network.operands[operand];
      open_.push_back(add({-1, -1, axes & outside, axes & ~outside}));
    }
  }

  ContractionPath run() && {
    while (open_.size() > kMostOptimalOperands) join_best_pair();
    solve_subsets();
    build((size_t{1} << open_.size()) - 1);
    return std::move(path_);
  }

 private:
  struct Subset {
    AxisSet axes = 0, kept = 0;
    double cost = 0;
    size_t left = 0;
  };

  double cost_of(AxisSet visited, AxisSet kept) const {
    return step_cost(network_.points(visited), visited == kept ? 0 : network_.points(kept));
  }

  int add(const ContractionPath::Node& node) {
    if (node.left >= 0 || node.summed != 0) path_.cost += cost_of(node.kept | node.summed, node.kept);
    path_.nodes.push_back(node);
    return static_cast<int>(path_.nodes.size()) - 1;
  }

  int join(int left, int right, AxisSet kept) {
    return add({left, right, kept, (path_.nodes[left].kept | path_.nodes[right].kept) & ~kept});
  }

  AxisSet axes_of(size_t place) const { return path_.nodes[open_[place]].kept; }

  AxisSet kept_by_pair(size_t first, size_t second) const {
    AxisSet outside = network_.result;
    for (size_t other = 0; other < open_.size(); ++other) {
      if (other != first && other != second) outside |= axes_of(other);
    }
    return (axes_of(first) | axes_of(second)) & outside;
  }

  // Joins the pair that shrinks the network the most, and of those the cheapest.
  void join_best_pair() {
    std::pair<double, double> best = {std::numeric_limits<double>::infinity(), 0};
    size_t best_first = 0;
    size_t best_second = 1;
    for (size_t first = 0; first < open_.size(); ++first) {
      for (size_t second = first + 1; second < open_.size(); ++second) {
        const double growth = network_.points(kept_by_pair(first, second)) - network_.points(axes_of(first)) -
                              network_.points(axes_of(second));
        const std::pair<double, double> score = {growth, network_.points(axes_of(first) | axes_of(second))};
        if (score >= best) continue;
        best = score;
        best_first = first;
        best_second = second;
      }
    }
    open_[best_first] = join(open_[best_first], open_[best_second], kept_by_pair(best_first, best_second));
    open_.erase(open_.begin() + static_cast<ptrdiff_t>(best_second));
  }

  void solve_subsets() {
    subsets_.resize(size_t{1} << open_.size());
    const size_t all = subsets_.size() - 1;
    for (size_t set = 1; set <= all; ++set) {
      subsets_[set].axes = subsets_[set & (set - 1)].axes | axes_of(std::countr_zero(set));
    }
    for (size_t set = 1; set <= all; ++set) {
      Subset& subset = subsets_[set];
      subset.kept = subset.axes & (network_.result | subsets_[all ^ set].axes);
      if (std::has_single_bit(set)) continue;
      // The last operand goes to the right, and is tried there alone first.
      const size_t rest = set ^ std::bit_floor(set);
      for (size_t left = rest; left != 0; left = (left - 1) & rest) {
        const Subset& first = subsets_[left];
        const Subset& second = subsets_[set ^ left];
        if (subset.left != 0 && first.cost + second.cost >= subset.cost) continue;
        const double cost = first.cost + second.cost + cost_of(first.kept | second.kept, subset.kept);
        if (subset.left != 0 && cost >= subset.cost * kClearlyLess) continue;
        subset.cost = cost;
        subset.left = left;
      }
    }
  }

  int build(size_t set) {
    if (std::has_single_bit(set)) return open_[std::countr_zero(set)];
    const int left = build(subsets_[set].left);
    const int right = build(set ^ subsets_[set].left);
    return join(left, right, subsets_[set].kept);
  }

  const Network& network_;
  ContractionPath path_;
  std::vector<int> open_;  // the nodes that no other has taken yet
  std::vector<Subset> subsets_;
};

}  // namespace

double Network::points(AxisSet axes) const {
  double count = 1;
  for (; axes != 0; axes &= axes - 1) count *= extents[std::countr_zero(axes)];
  return count;
}

double step_cost(double points, double cells) { return points + kCostOfCell * cells; }

ContractionPath find_path(const Network& network) { return Search(network).run(); }

}  // namespace tdslc::optimize
