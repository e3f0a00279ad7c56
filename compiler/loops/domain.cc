#include "compiler/loops/domain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using namespace tensor;

namespace {

constexpr int64_t kWidestAccess = 16;  // bytes
constexpr size_t kLargeBody = 160;     // nodes

// The indices that are used other than as a subscript.
std::set<sym::Expr> computed_with(Values roots, const Outputs& outputs) {
  for (const plan::Output& output : outputs) {
    roots.insert(roots.end(), {output.value, output.condition});
    std::ranges::copy_if(output.subscripts, std::back_inserter(roots), [](Value v) { return !v.as_index(); });
  }
  std::set<sym::Expr> indices;
  const auto add = [&](Value value) {
    if (value.as_index()) indices.insert(value.free_indices().begin(), value.free_indices().end());
  };
  std::ranges::for_each(roots, add);
  for (const Value node : postorder(roots)) {
    if (node.op() != Op::Read) std::ranges::for_each(node.operands(), add);
  }
  return indices;
}

Values index_subscripts(std::span<const Value> subscripts) {
  Values kept;
  for (const Value subscript : subscripts) kept.push_back(subscript.as_index() ? subscript : index(0));
  return kept;
}

}  // namespace

sym::Expr count_points(const Axes& axes) {
  sym::Expr points = 1;
  for (const plan::Axis& axis : axes) points = points * axis.extent;
  return points;
}

Axes without_last(Axes axes) {
  if (!axes.empty()) axes.pop_back();
  return axes;
}

std::string describe(const Axes& axes) {
  std::vector<std::string> parts;
  for (const plan::Axis& axis : axes)
    parts.push_back(axis.index.name() + " < " + sym::to_string(axis.extent));
  return axes.empty() ? "one point" : fmt::format("{}", fmt::join(parts, ", "));
}

Values direct_reads(const Values& values) {
  Values reads = postorder(values, [](Value node) { return node.has_reads() && node.op() != Op::Reduce; });
  std::erase_if(reads, [](Value node) { return node.op() != Op::Read; });
  return reads;
}

std::optional<sym::Expr> Touch::slope(sym::Expr index) const {
  const auto linear = sym::linear_in(offset, index);
  return linear ? std::optional(linear->slope) : std::nullopt;
}

std::vector<Touch> touches_of(VariantBuilder& variant, const Values& values, const Outputs& outputs) {
  Values roots = values_of(outputs);
  roots.insert(roots.end(), values.begin(), values.end());
  const Values reads = direct_reads(roots);
  const std::unordered_set<Value> direct(reads.begin(), reads.end());
  std::vector<Touch> touches;
  for (const Value node : postorder(roots, &Value::has_reads)) {
    // A scan may keep its states in registers.
    if (node.op() != Op::Read || variant.program().plan.buffer_of[node.id()] < 0) continue;
    touches.push_back(
        {node.id(), node.type(), variant.offset(node.id(), node.subscripts()), node, !direct.contains(node)});
  }
  for (const plan::Output& output : outputs) {
    if (!output.is_stored) continue;
    touches.push_back({output.tensor,
                       output.value.type(),
                       variant.offset(output.tensor, std::span(output.subscripts)),
                       {}});
  }
  return touches;
}

void merge_axes(VariantBuilder& variant, Axes& axes, const std::vector<Value*>& values, Outputs& outputs) {
  if (axes.size() < 2) return;
  Values roots;
  for (const Value* value : values) roots.push_back(*value);
  const std::set<sym::Expr> computed = computed_with(roots, outputs);

  // A subscript that holds data moves only through its own reads, which are among these.
  std::vector<Touch> touches;
  for (const plan::Output& output : outputs) {
    touches.push_back({.offset = variant.offset(output.tensor, index_subscripts(output.subscripts))});
  }
  std::ranges::copy(values_of(outputs), std::back_inserter(roots));
  for (const Value node : postorder(roots, &Value::has_reads)) {
    if (node.op() == Op::Read)
      touches.push_back({.offset = variant.offset(node.id(), index_subscripts(node.subscripts()))});
  }

  sym::Substitution merged;
  for (size_t inner = axes.size() - 1; inner > 0; --inner) {
    const plan::Axis outer = axes[inner - 1];
    const auto steps_as_one = [&](const Touch& touch) {
      const auto far = touch.slope(outer.index);
      const auto near = touch.slope(axes[inner].index);
      return far && near && !near->uses(outer.index) && *far == *near * axes[inner].extent;
    };
    if (computed.contains(outer.index) || computed.contains(axes[inner].index) ||
        !std::ranges::all_of(touches, steps_as_one)) {
      continue;
    }
    merged[outer.index] = 0;
    axes[inner].extent = axes[inner].extent * outer.extent;
    axes.erase(axes.begin() + static_cast<ptrdiff_t>(inner) - 1);
  }
  for (Value* value : values) *value = substitute(*value, merged);
  outputs = at(Point{merged}, outputs);
}

bool can_vectorize(const Values& values, sym::Expr index) {
  return std::ranges::none_of(postorder(values, &Value::has_reductions), [&](Value node) {
    return node.op() == Op::Reduce && std::ranges::any_of(node.reduction().ranges, [&](const Range& range) {
             return range.begin.uses(index) || range.end.uses(index) || range.begin.has_variables() ||
                    range.end.has_variables();
           });
  });
}

int64_t cost_of_point(const Values& values) {
  double cost = 1;
  for (const Value value : values) cost += optimize::cost_of(value);
  return static_cast<int64_t>(std::min(cost, 1e6));
}

bool is_large(const Values& values) {
  return std::ranges::any_of(values, &Value::has_reductions) || postorder(values).size() > kLargeBody;
}

int64_t aligned_elements(Type type, int64_t lanes) { return std::min(lanes, kWidestAccess / bytes_of(type)); }

std::optional<std::vector<sym::Expr>> sizes_that_align(sym::Expr offset, int64_t elements) {
  // What multiplies each product of indices.
  std::map<sym::Expr, sym::Expr> factor_of = {{1, offset.constant_term()}};
  for (const sym::Term& term : offset.terms()) {
    sym::Expr indices = 1;
    sym::Expr sizes = term.coefficient;
    for (const sym::Expr factor : term.factors)
      (factor.uses_indices() ? indices : sizes) = (factor.uses_indices() ? indices : sizes) * factor;
    factor_of[indices] = factor_of[indices] + sizes;
  }
  std::vector<sym::Expr> multiples;
  for (const auto& [indices, factor] : factor_of) {
    const Value is_multiple = equal(sym::mod(factor, elements), 0);
    // `N + 1` could be a multiple, but then the rows of N elements would not be.
    if (factor.constant_term() % elements != 0 || is_multiple.is(0)) return std::nullopt;
    if (!is_multiple.is(1)) multiples.push_back(factor);
  }
  std::ranges::stable_sort(multiples, {}, [](sym::Expr size) { return size.variables().size(); });
  return multiples;
}

std::vector<Touch> largest_along(const std::vector<Touch>& touches, const Axes& all,
                                 const plan::Axis& along) {
  const auto reach = [&](const Touch& touch) {
    return std::ranges::count_if(all, [&](const plan::Axis& axis) { return touch.offset.uses(axis.index); });
  };
  std::vector<Touch> largest;
  for (const Touch& touch : touches) {
    if (touch.slope(along.index) != 1) continue;
    if (!largest.empty() && reach(touch) > reach(largest.front())) largest.clear();
    if (largest.empty() || reach(touch) == reach(largest.front())) largest.push_back(touch);
  }
  return largest;
}

int64_t choose_gpu_lanes(VariantBuilder& variant, const std::vector<Touch>& touches, const Axes& all,
                         const plan::Axis& along) {
  if (!variant.is_contiguous() || along.extent.uses_indices()) return 1;
  const std::vector<Touch> largest = largest_along(touches, all, along);
  int64_t lanes = largest.empty() ? 1 : kWidestAccess;
  for (const Touch& touch : largest) lanes = aligned_elements(touch.type, lanes);
  const auto fits = [&] {
    return sizes_that_align(along.extent, lanes) && std::ranges::all_of(largest, [&](const Touch& touch) {
             return sizes_that_align(touch.offset - along.index, lanes).has_value();
           });
  };
  while (lanes > 1 && !fits()) lanes /= 2;
  if (lanes > 1) variant.assume_multiple(along.extent, lanes);
  return lanes;
}

void for_each_vector(Builder& builder, const std::string& name, sym::Expr begin, sym::Expr end, bool peels,
                     const std::function<void(sym::Expr)>& body) {
  const sym::Expr lanes = builder.lanes();
  const auto masked = [&](sym::Expr first) {
    builder.with_lanes(end - first, [&] { body(first + builder.lane()); });
  };
  if (lanes == 1) return builder.loop(name, begin, end, 1, body);
  if (!peels) return builder.loop(name, begin, end, lanes, masked);
  const sym::Expr rest = builder.let("rest", end - sym::mod(end - begin, lanes));
  builder.loop(name, begin, rest, lanes, [&](sym::Expr first) { body(first + builder.lane()); });
  builder.branch(less(rest, end), [&] { masked(rest); });
}

}  // namespace tdslc::loops
