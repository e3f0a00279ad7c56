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

// What is left of a term that a factor of 0 cancels, or nothing if none does. It is 0, but for what a row's
// own values make of it: a softmax over a row that is wholly masked is NaN.
Value remnant_of(const Problem& problem, Value term) {
  const auto is_of_row = [&](Value value) {
    return !value.has_variables() && !value.has_checks() && !value.uses(problem.column.index);
  };
  std::unordered_map<Value, Value> remnants;
  const auto find = [&](Value node) -> Value {
    const auto of = [&](size_t operand) { return remnants.at(node[operand]); };
    const Value zero = number(node.type(), 0);
    switch (node.op()) {
      case Op::Mul:
        return of(0) ? of(0) : of(1);
      case Op::Add:
      case Op::Sub:
        return of(0) && of(1) ? with_operands(node, {of(0), of(1)}) : Value{};
      case Op::Select:
        if (!of(1) || !of(2)) return {};
        return of(1) == of(2) || is_of_row(node[0]) ? select(node[0], of(1), of(2)) : zero;
      case Op::Div:
        return of(0) && is_of_row(node[1]) ? with_operands(node, {of(0), node[1]}) : of(0);
      case Op::Neg:
      case Op::Cast:
        return of(0) ? with_operands(node, {of(0)}) : Value{};
      case Op::Exp:
        if (!(node[0].op() == Op::Sub ? node[0][0] : node[0]).is(-INFINITY)) return {};
        return is_of_row(node) ? node : zero;
      default:
        return node.is(0) || node == problem.relative ? zero : Value{};
    }
  };
  for (const Value node : postorder(term, [](Value v) { return v.op() != Op::Read; }))
    remnants[node] = find(node);
  return remnants.at(term);
}

bool adds_nothing(const Problem& problem, const Pass& masked) {
  return std::ranges::all_of(masked.folds, [&](const Fold& fold) {
    // A leader's term of -inf is checked as any maximum's is, and makes the relative term 0.
    return fold.reducer.kind == Reducer::Kind::Sum ? static_cast<bool>(remnant_of(problem, fold.terms[0]))
                                                   : fold.terms == fold.reducer.start;
  });
}

Value count_columns(const Problem& problem, const Window& window) {
  sym::Bounds columns = {0, problem.column.extent};
  for (const sym::Expr begin : window.begins) columns.lowest = sym::max(columns.lowest, begin);
  for (const sym::Expr end : window.ends) columns.highest = sym::min(columns.highest, end);
  return substitute(index(sym::max(columns.highest - columns.lowest, 0)),
                    std::map<sym::Expr, Value>(window.data.begin(), window.data.end()));
}

// One remnant stands for all the terms of a row that were in the `wider` window, and are now skipped.
void add_remnants(Problem& problem, const Pass& masked, const Window& wider) {
  const Value skips =
      apply(Op::Less, {count_columns(problem, problem.window), count_columns(problem, wider)});
  Replacements sums;
  for (const Fold& fold : masked.folds) {
    if (fold.reducer.kind != Reducer::Kind::Sum) continue;
    const Value sum = fold.placeholders[0];
    const Value remnant = cast(sum.type(), remnant_of(problem, fold.terms[0]));
    if (!remnant.is(0)) sums[sum] = select(skips, apply(Op::Add, {sum, guarded(remnant, skips)}), sum);
  }
  problem.row_outputs = replace(problem.row_outputs, sums);
  problem.wide_outputs = replace(problem.wide_outputs, sums);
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
        const Pass masked = problem.pass.with({{node, boolean(!truth)}});
        const Window wider = problem.window;
        found = adds_nothing(problem, masked) && BoundReader(problem, facts).add(node, truth);
        if (!found) continue;
        add_remnants(problem, masked, wider);
        problem.pass = problem.pass.with({{node, boolean(truth)}});
        break;
      }
    }
  }
}

}  // namespace tdslc::loops::chain
