#include "compiler/loops/map.h"

#include <algorithm>

#include "compiler/loops/families.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

namespace {

constexpr size_t kMostTransposedReads = 2;
constexpr double kShortestTransposedAxis = 8;

}  // namespace

plan::Kernel with_merged_axes(VariantBuilder& variant, plan::Kernel kernel) {
  std::vector<Value*> ends;
  for (tensor::Range& range : kernel.inner) ends.insert(ends.end(), {&range.begin, &range.end});
  merge_axes(variant, kernel.axes, ends, kernel.outputs);
  return kernel;
}

std::optional<Transposition> find_transposition(VariantBuilder& variant, const plan::Kernel& kernel) {
  const auto is_long = [](const plan::Axis& axis) {
    return optimize::typical(axis.extent) >= kShortestTransposedAxis;
  };
  if (kernel.axes.size() < 2 || !is_long(kernel.axes.back()) || !kernel.inner.empty() ||
      kernel.family == plan::Family::Scatter || is_large(values_of(kernel.outputs))) {
    return std::nullopt;
  }
  const std::vector<Touch> touches = touches_of(variant, {}, kernel.outputs);
  for (size_t axis = kernel.axes.size() - 1; axis-- > 0;) {
    Transposition found{.axis = axis};
    for (const Touch& touch : touches) {
      const auto across = touch.slope(kernel.axes.back().index);
      if (touch.read && (variant.is_gpu() ? !touch.read.guard().has_reads() : touch.read.guard().is(1)) &&
          std::ranges::all_of(touch.read.subscripts(), [](Value v) { return v.as_index().has_value(); }) &&
          touch.slope(kernel.axes[axis].index) == 1 && across && *across != 0 && *across != 1 &&
          found.reads.size() < kMostTransposedReads) {
        found.reads.push_back(touch);
      }
    }
    if (!found.reads.empty() && is_long(kernel.axes[axis])) return found;
  }
  return std::nullopt;
}

void store_serially(Builder& builder, const plan::Kernel& kernel, Point point, size_t level) {
  if (level == kernel.inner.size()) return store(builder, at(point, kernel.outputs));
  const tensor::Range& range = kernel.inner[level];
  const sym::Expr begin = builder.let("begin", at(point, range.begin));
  const sym::Expr end = builder.let("end", at(point, range.end));
  builder.loop(range.index.name(), begin, end, 1, [&](sym::Expr coordinate) {
    point.coordinates[range.index] = coordinate;
    store_serially(builder, kernel, point, level + 1);
  });
}

void launch_map(VariantBuilder& variant, const plan::Kernel& kernel, const std::string& role) {
  (variant.is_gpu() ? launch_map_gpu : launch_map_cpu)(variant, kernel, role);
}

void lower_map(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  const auto build = [&](VariantBuilder& variant) { launch_map(variant, kernel, ""); };
  constexpr size_t kTooLargeToRepeat = 2000;  // nodes
  if (tensor::postorder(values_of(kernel.outputs)).size() < kTooLargeToRepeat)
    choice.add(ChoiceBuilder::Strides::Contiguous, build);
  choice.add(ChoiceBuilder::Strides::Any, build);
}

}  // namespace tdslc::loops
