#include "compiler/loops/contract_gpu_boxes.h"

#include <algorithm>
#include <cmath>

#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

constexpr size_t kMostMapAxes = 5;
constexpr int64_t kLongestSide = 256;
constexpr int64_t kLongestStep = 8;
// Coordinates have 32 bits, and go a little past the end.
constexpr int64_t kLargestExtent = int64_t{1} << 30;

// How many times its true length an axis becomes. An unknown one is taken to be short.
double growth(sym::Expr extent, int64_t side) {
  const auto known = extent.constant();
  if (!known) return 1 + static_cast<double>(side - 1) / 64;
  return static_cast<double>((*known + side - 1) / side * side) / static_cast<double>(*known);
}

class BoxAnalysis {
 public:
  BoxAnalysis(VariantBuilder& variant, TensorId tensor)
      : variant_(variant),
        shape_(variant.program().plan.function.tensors[tensor].shape),
        access_{.tensor = tensor} {}

  // Subscripts that the guard speaks of are windows: the map has their axes whole, and its bounds do the
  // guard's work. The others add up to one offset, and the map has an axis for each index in that.
  bool split_subscripts(std::span<const Value> subscripts, Value guard, const Axes& all) {
    sym::Facts in_bounds = variant_.facts();
    for (const plan::Axis& axis : all) in_bounds.assume_range(axis.index, 0, axis.extent);
    for (size_t axis = 0; axis < subscripts.size(); ++axis) {
      const auto subscript = subscripts[axis].as_index();
      if (!subscript) return false;
      const sym::Expr stride = variant_.stride(access_.tensor, axis);
      if (std::ranges::any_of(subscripts[axis].free_indices(),
                              [&](sym::Expr index) { return guard.uses(index); })) {
        windows_.push_back({*subscript, {shape_[axis], stride}});
        in_bounds.assume_range(*subscript, 0, shape_[axis]);
      } else {
        access_.origin = access_.origin + *subscript * stride;
      }
    }
    return decide(in_bounds, guard) == true;
  }

  bool add_axis(const plan::Axis& axis, int64_t side, const Axes& all) {
    const auto uses_axes = [&](sym::Expr expr) {
      return std::ranges::any_of(all, [&](const plan::Axis& any) { return expr.uses(any.index); });
    };
    const auto linear = sym::linear_in(access_.origin, axis.index);
    if (!linear || uses_axes(linear->slope)) return false;
    access_.origin = linear->rest;
    const auto moves = [&](const Window& window) { return window.subscript.uses(axis.index); };
    const auto window_count = std::ranges::count_if(windows_, moves);
    if (linear->slope != 0 && (window_count == 0 || side == 1))
      return add({axis.extent, linear->slope, side}, axis.index);
    if (side == 1) return true;
    if (linear->slope != 0 || window_count != 1 || access_.axes.empty()) return false;

    Window& window = *std::ranges::find_if(windows_, moves);
    const auto in_window = sym::linear_in(window.subscript, axis.index);
    const int64_t step = in_window ? in_window->slope.constant().value_or(0) : 0;
    if (window.is_added || step < 1 || step > kLongestStep || step * side > kLongestSide) return false;
    window.is_added = true;
    return add({window.axis.extent, window.axis.stride, side, step}, window.subscript);
  }

  std::optional<BoxAccess> finish() {
    for (const Window& window : windows_) {
      if (!window.is_added && !add(window.axis, window.subscript)) return std::nullopt;
    }
    const auto is_possible = [&](Value condition) { return variant_.is_possible(condition); };
    const bool fits = access_.axes.size() <= kMostMapAxes && is_aligned(access_.origin) &&
                      std::ranges::all_of(access_.conditions, is_possible);
    return fits ? std::optional(access_) : std::nullopt;
  }

 private:
  struct Window {
    sym::Expr subscript;
    TensorMap::Axis axis;
    bool is_added = false;
  };

  bool is_aligned(sym::Expr offset) {
    const Type type = variant_.program().plan.function.tensors[access_.tensor].type;
    return require_aligned(variant_, offset, 16 / bytes_of(type), access_.conditions);
  }

  bool add(const TensorMap::Axis& axis, sym::Expr coordinate) {
    if (axis.stride.uses_indices() || (access_.axes.empty() ? axis.stride != 1 : !is_aligned(axis.stride)))
      return false;
    access_.conditions.insert(access_.conditions.end(), {at_most(0, axis.stride), at_most(1, axis.extent),
                                                         at_most(axis.extent, kLargestExtent)});
    access_.axes.push_back(axis);
    access_.coordinates.push_back(coordinate);
    return true;
  }

  VariantBuilder& variant_;
  std::vector<sym::Expr> shape_;
  BoxAccess access_;
  std::vector<Window> windows_;
};

Axes grid_of(const Boxes& boxes) {
  Axes grid = boxes.axes;
  for (size_t axis = 0; axis < grid.size(); ++axis)
    grid[axis].extent = sym::ceildiv(grid[axis].extent, boxes.sides[axis]);
  return grid;
}

}  // namespace

Boxes Boxes::along_last(const Axes& axes, int64_t points) {
  Boxes boxes{axes, std::vector<int64_t>(axes.size(), 1)};
  boxes.sides.back() = points;
  return boxes;
}

Boxes Boxes::fitted(const Axes& axes, int64_t points) {
  Boxes boxes{axes, std::vector<int64_t>(axes.size(), 1)};
  for (int64_t size = 1; size < points; size *= 2) {
    const auto cost_of_doubling = [&](size_t axis) {
      return growth(axes[axis].extent, 2 * boxes.sides[axis]) / growth(axes[axis].extent, boxes.sides[axis]);
    };
    size_t best = axes.size() - 1;
    for (size_t axis = best; axis-- > 0;) {
      if (cost_of_doubling(axis) < cost_of_doubling(best)) best = axis;
    }
    boxes.sides[best] *= 2;
  }
  return boxes;
}

Boxes Boxes::parts(int64_t points) const {
  Boxes smaller = *this;
  for (size_t axis = axes.size(); axis-- > 0;) {
    smaller.sides[axis] = std::min(sides[axis], points);
    points /= smaller.sides[axis];
  }
  return smaller;
}

sym::Expr Boxes::count() const { return count_points(grid_of(*this)); }

Point Boxes::corner(Builder& builder, sym::Expr box) const {
  std::vector<sym::Expr> coordinates = builder.split(box, grid_of(*this));
  for (size_t axis = 0; axis < axes.size(); ++axis) coordinates[axis] = coordinates[axis] * sides[axis];
  return point_at(axes, coordinates);
}

Point Boxes::inside(Builder& builder, const Point& corner, sym::Expr point, int64_t tile) const {
  Axes within;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (sides[axis] > 1) within.push_back({axes[axis].index, sides[axis]});
  }
  Point placed = corner;
  const std::vector<sym::Expr> offsets =
      within.size() == 1 ? std::vector{point} : builder.split(point, within);
  for (size_t axis = 0; axis < within.size(); ++axis) {
    placed.coordinates[within[axis].index] = corner.coordinates.at(within[axis].index) + offsets[axis];
  }
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (sym::mod(axes[axis].extent, sides[axis]) == 0 && (axis > 0 || sym::mod(count(), tile) == 0)) continue;
    placed.is_inside =
        both(placed.is_inside, less(placed.coordinates.at(axes[axis].index), axes[axis].extent));
  }
  return placed;
}

std::optional<BoxAccess> as_box_access(VariantBuilder& variant, TensorId tensor,
                                       std::span<const Value> subscripts, Value guard, const Boxes& line,
                                       const Boxes& across, const Axes& others) {
  // The order of the axes with sides above 1 is that of a box in shared memory.
  Boxes ordered{others, std::vector<int64_t>(others.size(), 1)};
  for (const Boxes* boxes : {&across, &line}) {
    ordered.axes.insert(ordered.axes.end(), boxes->axes.begin(), boxes->axes.end());
    ordered.sides.insert(ordered.sides.end(), boxes->sides.begin(), boxes->sides.end());
  }
  BoxAnalysis analysis(variant, tensor);
  if (!analysis.split_subscripts(subscripts, guard, ordered.axes)) return std::nullopt;
  // Those come first, as a copy slows down over an axis along which it takes one cell.
  for (const bool is_long : {true, false}) {
    for (size_t axis = ordered.axes.size(); axis-- > 0;) {
      if ((ordered.sides[axis] > 1) != is_long) continue;
      if (!analysis.add_axis(ordered.axes[axis], ordered.sides[axis], ordered.axes)) return std::nullopt;
    }
  }
  return analysis.finish();
}

Values BoxAccess::coordinates_at(const Point& corner) const {
  Values placed;
  for (const sym::Expr coordinate : coordinates)
    placed.push_back(index(sym::substitute(coordinate, corner.coordinates)));
  return placed;
}

int add_map(Builder& builder, const BoxAccess& access) {
  for (const Value condition : access.conditions) builder.variant().assume(condition);
  builder.variant().assume_aligned(access.tensor);
  std::vector<TensorMap>& maps = builder.kernel().matrix_needs.maps;
  maps.push_back({{builder.memory_of(access.tensor), access.origin}, access.axes});
  return static_cast<int>(maps.size()) - 1;
}

}  // namespace tdslc::loops::gpu
