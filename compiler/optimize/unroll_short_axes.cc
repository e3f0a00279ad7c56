#include <algorithm>

#include "compiler/optimize/cost.h"
#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr int64_t kMostCells = 4;
constexpr double kCostWorthSharing = 16;

class Unroller {
 public:
  explicit Unroller(const Function& function) : function_(function) {}

  void unroll(Definition& definition) {
    const std::vector<sym::Expr>& shape = function_.tensors[definition.tensor].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t cells = shape[axis].constant().value_or(0);
      if (cells < 2 || cells > kMostCells) continue;
      const Value before = definition.value;
      definition.value = rewrite_outside_reductions(
          before, [&](Value node) { return unrolled(node, definition.indices[axis], cells); },
          [](Value node) { return node; });
      if (definition.value != before) break;
    }
    if (!definition.value.has_reductions()) work_[definition.tensor] = work_of(definition.value);
  }

 private:
  // With that of the pointwise locals that it reads.
  double work_of(Value value) const {
    double work = cost_of(value);
    for (const Value read : reads_in(value)) work += work_.contains(read.id()) ? work_.at(read.id()) : 0;
    return std::min(work, kCostWorthSharing);
  }

  Value unrolled(Value node, sym::Expr own, int64_t cells) const {
    if (node.op() != Op::State || !node.uses(own) || node.free_indices().size() < 2) return node;
    const Value term = node[0].reduction().terms[0];
    const auto is_shared_work = [&](Value part) {
      return !part.uses(own) && part.free_indices().size() + 1 == term.free_indices().size() &&
             !part.has_reductions() && work_of(part) >= kCostWorthSharing;
    };
    if (std::ranges::none_of(postorder(term, [&](Value part) { return part.uses(own); }), is_shared_work)) return node;

    const auto at = [&](int64_t cell) { return substitute(node, sym::Substitution{{own, cell}}); };
    Value result = at(cells - 1);
    for (int64_t cell = cells - 2; cell >= 0; --cell)
      result = select(apply(Op::Equal, {index(own), index(cell)}), at(cell), result);
    return result;
  }

  const Function& function_;
  std::map<TensorId, double> work_;
};

}  // namespace

void unroll_short_axes(Function& function) {
  Unroller unroller(function);
  for_each_body(function, [&](Body& body, const sym::Facts&) {
    for (Statement& statement : body) {
      if (auto* definition = std::get_if<Definition>(&statement)) unroller.unroll(*definition);
    }
  });
}

}  // namespace tdslc::optimize
