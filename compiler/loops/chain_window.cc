// Turns a chain's conditions on indices into bounds on its columns.
#include <algorithm>
#include <cmath>

#include "compiler/loops/chain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;

namespace {

// Far outside any tensor, and far from overflowing when indices are added.
constexpr int64_t kFarthestBound = int64_t{1} << 61;

// Whether a product with a factor of 0 makes the value 0.
bool vanishes(Value root, Value vanishing) {
  std::unordered_map<Value, bool> is_zero;
  for (const Value node : postorder(root, [](Value v) { return v.op() != Op::Read; })) {
    const auto zero = [&](size_t operand) { return is_zero.at(node[operand]); };
    switch (node.op()) {
      case Op::Mul:
        is_zero[node] = zero(0) || zero(1);
        break;
      case Op::Add:
      case Op::Sub:
        is_zero[node] = zero(0) && zero(1);
        break;
      case Op::Select:
        is_zero[node] = zero(1) && zero(2);
        break;
      case Op::Div:
      case Op::Neg:
      case Op::Cast:
        is_zero[node] = zero(0);
        break;
      case Op::Exp:
        is_zero[node] = (node[0].op() == Op::Sub ? node[0][0] : node[0]).is(-INFINITY);
        break;
      default:
        is_zero[node] = node.is(0) || node == vanishing;
    }
  }
  return is_zero.at(root);
}

bool adds_nothing(const Problem& problem, const Pass& pass) {
  return std::ranges::all_of(pass.folds, [&](const Fold& fold) {
    // A leader's term of -inf is checked as any maximum's is, and makes the relative term 0.
    return fold.reducer.kind == Reducer::Kind::Sum ? vanishes(fold.terms[0], problem.relative)
                                                   : fold.terms == fold.reducer.start;
  });
}

class BoundReader {
 public:
  BoundReader(Problem& problem, const sym::Facts& facts) : problem_(problem), facts_(facts) {}

  // Adds the bound that says `comparison` has this truth, if there is one.
  bool add(Value comparison, bool truth) {
    const auto left = as_expr(comparison[0]);
    const auto right = as_expr(comparison[1]);
    if (!left || !right) return false;
    const sym::Expr holds = *right - *left - (comparison.op() == Op::Less ? 1 : 0);  // if not negative
    const auto linear = sym::linear_in(truth ? holds : -holds - 1, problem_.column.index);
    if (!linear || (linear->slope != 1 && linear->slope != -1)) return false;
    const sym::IndexRange rows[] = {{problem_.row.index, 0, problem_.row.extent}};
    if (!sym::bounds_of(linear->rest, rows, facts_)) return false;

    Window& window = problem_.window;
    if (datum_) window.data.push_back(*datum_);
    linear->slope == 1 ? window.begins.push_back(-linear->rest) : window.ends.push_back(linear->rest + 1);
    return true;
  }

 private:
  // A sum of indices and at most one number that is the same for all cells.
  std::optional<sym::Expr> as_expr(Value value) {
    if (const auto expr = value.as_index()) return expr;
    if (value.uses(problem_.row.index) || value.uses(problem_.column.index)) {
      if (value.op() != Op::Add && value.op() != Op::Sub) return std::nullopt;
      const auto left = as_expr(value[0]);
      const auto right = as_expr(value[1]);
      if (!left || !right) return std::nullopt;
      return value.op() == Op::Add ? *left + *right : *left - *right;
    }
    if (datum_ || value.has_variables() || value.has_checks()) return std::nullopt;
    datum_ = {sym::Expr::new_index("bound"),
              apply(Op::Max, {apply(Op::Min, {value, index(kFarthestBound)}), index(-kFarthestBound)})};
    return datum_->first;
  }

  Problem& problem_;
  const sym::Facts& facts_;
  std::optional<std::pair<sym::Expr, Value>> datum_;
};

}  // namespace

void find_window(Problem& problem, const sym::Facts& facts) {
  // Taking one comparison out may change the guards in another, so the search starts again.
  for (bool found = true; found;) {
    found = false;
    for (const Value node : postorder(problem.pass.terms())) {
      const bool is_order = node.op() == Op::Less || node.op() == Op::LessEqual;
      if (found || !is_order || node[0].type() != Type::I64 || !node.uses(problem.column.index)) continue;
      for (const bool truth : {true, false}) {
        if (found || !adds_nothing(problem, problem.pass.with({{node, boolean(!truth)}}))) continue;
        found = BoundReader(problem, facts).add(node, truth);
        if (found) problem.pass = problem.pass.with({{node, boolean(truth)}});
      }
    }
  }
}

}  // namespace tdslc::loops::chain
