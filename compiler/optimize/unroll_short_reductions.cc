#include <algorithm>
#include <span>

#include "compiler/optimize/passes.h"
#include "compiler/optimize/walk.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::optimize {

using namespace tensor;

namespace {

constexpr size_t kMostTerms = 9;
constexpr size_t kMostTermsOfWindow = 32;
constexpr size_t kMostNodes = 256;
constexpr size_t kMostNodesOfWindow = 512;

// Every point of ranges with constant ends, in order; or nothing, if there are too many.
std::optional<std::vector<sym::Substitution>> few_points(const std::vector<Range>& ranges, size_t most) {
  std::vector<sym::Substitution> points = {{}};
  for (const Range& range : ranges) {
    if (!range.begin.is_constant() || !range.end.is_constant()) return std::nullopt;
    std::vector<sym::Substitution> longer;
    for (const sym::Substitution& point : points) {
      for (int64_t k = range.begin.index().constant_term(); k < range.end.index().constant_term(); ++k) {
        if (longer.size() == most) return std::nullopt;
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

// As in `i + r`, or a clamp of that, but not the disjoint blocks of `16 * i + r`.
bool slides(Value subscript, sym::Expr inner, sym::Expr outer) {
  if (!subscript.as_index() || !subscript.uses(inner) || !subscript.uses(outer)) return false;
  const auto linear = sym::linear_in(subscript.index(), outer);
  return !linear || linear->slope == 1;
}

// Whether it is a stencil: neighbouring results read the same cells, which no other results read.
bool is_window(Value node) {
  const std::span<const sym::Expr> outer = node.free_indices();
  return std::ranges::any_of(postorder(node.reduction().terms), [&](Value read) {
    const auto is_side = [&](const Range& range) {
      return std::ranges::any_of(read.subscripts(), [&](Value subscript) {
        return std::ranges::any_of(outer,
                                   [&](sym::Expr index) { return slides(subscript, range.index, index); });
      });
    };
    return read.op() == Op::Read && std::ranges::all_of(node.reduction().ranges, is_side) &&
           std::ranges::all_of(outer, [&](sym::Expr index) { return read.uses(index); });
  });
}

Value unroll(Value node) {
  if (node.op() != Op::State) return node;
  const Reduction& reduction = node[0].reduction();
  const Reducer& reducer = reduction.reducer;
  const bool is_stencil = is_window(node[0]);
  const auto points = few_points(reduction.ranges, is_stencil ? kMostTermsOfWindow : kMostTerms);
  if (!points ||
      points->size() * postorder(reduction.terms).size() > (is_stencil ? kMostNodesOfWindow : kMostNodes))
    return node;
  if (is_along_rows(node[0], points->size())) return node;
  for (const Value term : reduction.terms) {
    if (term.has_reductions() && points->size() > 1) return node;
  }

  // A window's rows are reduced first, since its neighbours above and below have the same rows.
  const size_t row =
      is_stencil && reduction.ranges.size() > 1 && !points->empty()
          ? *(reduction.ranges.back().end.index() - reduction.ranges.back().begin.index()).constant()
          : 1;
  std::vector<Value> states = reducer.start;
  for (size_t first = 0; first < points->size(); first += row) {
    std::vector<Value> part;
    for (const sym::Substitution& point : std::span(*points).subspan(first, row)) {
      std::vector<Value> terms;
      for (const Value term : reduction.terms)
        terms.push_back(guarded(substitute(term, point), reduction.guard));
      part = part.empty() ? terms : merged(reducer, part, terms);
    }
    states = first == 0 && reducer.kind != Reducer::Kind::Custom ? part : merged(reducer, states, part);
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
