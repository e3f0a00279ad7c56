#include "compiler/loops/domain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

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

std::optional<sym::Expr> Touch::slope(sym::Expr index) const {
  const auto linear = sym::linear_in(offset, index);
  return linear ? std::optional(linear->slope) : std::nullopt;
}

std::vector<Touch> touches_of(VariantBuilder& variant, const Values& values, const Outputs& outputs) {
  Values roots = values_of(outputs);
  roots.insert(roots.end(), values.begin(), values.end());
  std::vector<Touch> touches;
  for (const Value node : postorder(roots, &Value::has_reads)) {
    if (node.op() == Op::Read)
      touches.push_back({node.id(), node.type(), variant.offset(node.id(), node.subscripts()), node});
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

Value should_stream(VariantBuilder& variant, const Values& values, const Outputs& outputs, sym::Expr cells) {
  const std::vector<int>& buffer_of = variant.program().plan.buffer_of;
  int64_t bytes = 0;
  for (const plan::Output& output : outputs) {
    if (output.base) return boolean(false);
    bytes += bytes_of(output.value.type());
  }
  // Memory that is written in place is in the cache already.
  for (const Touch& touch : touches_of(variant, values, outputs)) {
    const auto is_overwritten = [&](const plan::Output& output) {
      return output.tensor != touch.tensor && buffer_of[output.tensor] == buffer_of[touch.tensor];
    };
    if (touch.read && std::ranges::any_of(outputs, is_overwritten)) return boolean(false);
  }
  const int64_t larger_than_caches =
      variant.tile(variant.tuned("streaming_megabytes", 16, {1, 1024}) << 20, 256);
  return variant.is_contiguous() ? at_most(larger_than_caches, cells * bytes) : boolean(false);
}

std::vector<Touch> upcoming(VariantBuilder& variant, const Values& values, sym::Expr index,
                            std::optional<sym::Expr> distance) {
  if (!variant.is_contiguous() || is_large(values)) return {};
  const int64_t bytes_ahead = variant.tuned("prefetch_bytes", 2048, {512, 8192});
  const auto cells = [&](const Touch& touch) {
    return optimize::typical(variant.program().plan.function.tensors[touch.tensor].shape);
  };
  std::map<TensorId, Touch> leading;
  double most_cells = 0;
  for (const Touch& touch : touches_of(variant, values, {})) {
    if (touch.slope(index) != 1 ||
        std::ranges::any_of(touch.read.subscripts(), [](Value v) { return !v.as_index(); }))
      continue;
    most_cells = std::max(most_cells, cells(touch));
    Touch& known = leading.try_emplace(touch.tensor, touch).first->second;
    const sym::Expr gap = touch.offset - known.offset;
    if (!gap.uses_indices() && sym::evaluate(gap, [](sym::Expr) { return 1024; }) > 0) known = touch;
  }
  std::vector<Touch> lines;
  for (auto& [tensor, touch] : leading) {
    touch.offset = touch.offset + distance.value_or(bytes_ahead / bytes_of(touch.type));
    if (4 * cells(touch) >= most_cells) lines.push_back(touch);
  }
  return lines;
}

void fetch(Builder& builder, const std::vector<Touch>& lines, const sym::Substitution& at) {
  if (builder.lanes() == 1) return;
  for (const Touch& line : lines) {
    builder.emit(Prefetch{{builder.memory_of(line.tensor),
                           sym::substitute(sym::substitute(line.offset, at), {{builder.lane(), 0}})}});
  }
}

void store_run(Builder& builder, const Outputs& outputs, sym::Expr index, sym::Expr begin, sym::Expr end,
               Value streams, const std::vector<Touch>& ahead) {
  const auto store_at = [&](sym::Expr coordinate, Value bypasses) {
    store(builder, at(Point{{{index, coordinate}}}, outputs), bypasses);
  };
  const auto cached = [&](sym::Expr coordinate) {
    fetch(builder, ahead, {{index, coordinate}});
    store_at(coordinate, boolean(false));
  };
  const bool peels = !is_large(values_of(outputs));
  builder.hoist(values_of(outputs), {index});
  if (streams.is(0) || builder.lanes() == 1 || !peels)
    return for_each_vector(builder, index.name(), begin, end, peels, cached);

  // A line must be written by one kind of store alone, so the edges are as wide as that takes.
  const plan::Output streamed = at(Point{{{index, begin}}}, outputs.back());
  const int64_t line = std::max(16, 64 / bytes_of(streamed.value.type()));
  const Access start = builder.access(streamed.tensor, streamed.subscripts, boolean(true));
  const sym::Expr to_line = sym::Expr::new_index("to_line");
  builder.emit(LetDistanceToLine{to_line, start});
  // An edge's line is read before it is written, which would hold up the stores behind it.
  builder.emit(Prefetch{{start.memory, start.offset + 3 * (end - begin)}});
  const sym::Expr head = builder.let(
      "head", select(streams, tensor::index(sym::min(begin + to_line, end)), tensor::index(begin)));
  const sym::Expr tail = builder.let("tail", end - sym::mod(end - head, line));
  builder.loop(index.name() + "_line", head, tail, line, [&](sym::Expr from) {
    for (const Touch& touch : ahead) {
      for (int64_t offset = 0; offset < line; offset += 64 / bytes_of(touch.type))
        fetch(builder, {touch}, {{index, from + offset}});
    }
    const auto store_vector = [&](sym::Expr vector) {
      store_at(from + vector * builder.lanes() + builder.lane(), streams);
    };
    const sym::Expr vectors = sym::floordiv(line, builder.lanes());
    // Beside a conversion of bytes, even counting the vectors takes time.
    constexpr int64_t kLightWork = 16;
    cost_of_point(values_of(outputs)) <= kLightWork ? builder.unrolled("vector", vectors, store_vector)
                                                    : builder.loop("vector", 0, vectors, 1, store_vector);
  });
  builder.loop("edge", 0, 2, 1, [&](sym::Expr edge) {
    const sym::Expr from =
        builder.let("from", select(equal(edge, 0), tensor::index(begin), tensor::index(tail)));
    const sym::Expr to = builder.let("to", select(equal(edge, 0), tensor::index(head), tensor::index(end)));
    for_each_vector(builder, index.name(), from, to, false, cached);
  });
}

}  // namespace tdslc::loops
