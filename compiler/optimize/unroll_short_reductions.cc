#include <algorithm>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr size_t kMostTerms = 9;
constexpr size_t kMostNodes = 256;

// Every point of ranges with constant ends, in order; or nothing, if there are too many.
std::optional<std::vector<sym::Substitution>> few_points(const std::vector<Range>& ranges) {
  std::vector<sym::Substitution> points = {{}};
  for (const Range& range : ranges) {
    if (!range.begin.is_constant() || !range.end.is_constant()) return std::nullopt;
    std::vector<sym::Substitution> longer;
    for (const sym::Substitution& point : points) {
      for (int64_t k = range.begin.index().constant_term(); k < range.end.index().constant_term(); ++k) {
        if (longer.size() == kMostTerms) return std::nullopt;
        longer.push_back(point);
        longer.back()[range.index] = k;
      }
    }
    points = std::move(longer);
  }
  return points;
}

// Whether it runs along rows that fill a vector, each of which is read for one result only.
bool is_along_rows(Value node, size_t terms) {
  constexpr size_t kShortestRow = 8;
  const Reduction& reduction = node.reduction();
  if (terms < kShortestRow || reduction.ranges.size() > 1 || node.free_indices().empty()) return false;
  return std::ranges::any_of(postorder(reduction.terms), [&](Value read) {
    return read.op() == Op::Read && read.subscripts().size() > node.free_indices().size() &&
           read.subscripts().back() == index(reduction.ranges[0].index) &&
           std::ranges::all_of(node.free_indices(), [&](sym::Expr outer) { return read.uses(outer); });
  });
}

Value unroll(Value node) {
  if (node.op() != Op::State) return node;
  const Reduction& reduction = node[0].reduction();
  const Reducer& reducer = reduction.reducer;
  const auto points = few_points(reduction.ranges);
  if (!points || points->size() * postorder(reduction.terms).size() > kMostNodes) return node;
  if (is_along_rows(node[0], points->size())) return node;
  for (const Value term : reduction.terms) {
    if (term.has_reductions() && points->size() > 1) return node;
  }

  std::vector<Value> states = reducer.start;
  for (const sym::Substitution& point : *points) {
    std::vector<Value> terms;
    for (const Value term : reduction.terms)
      terms.push_back(guarded(substitute(term, point), reduction.guard));
    const bool replaces_start = &point == &points->front() && reducer.kind != Reducer::Kind::Custom;
    states = replaces_start ? terms : merged(reducer, states, terms);
  }
  return select(reduction.guard, states[node.id()], reducer.start[node.id()]);
}

}  // namespace

void unroll_short_reductions(Function& function) {
  rewrite_values(function.body, [](Value value) {
    return rewrite(value, unroll, [](Value node) { return node.has_reductions(); });
  });
}

}  // namespace tdslc::optimize
