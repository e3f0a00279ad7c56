// Operands with overlapping windows, such as `x[2 * p + r, c]`, that tensor cores cannot read in place. A
// copy of the operand would hold each cell once for every window that it lies in. So the copy is of what the
// windows slide over, with its padding written out, and the operand becomes a plain read of that.
#include <algorithm>

#include "compiler/loops/contract_gpu.h"
#include "compiler/loops/families.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using namespace tensor;

namespace {

// One axis of a copy, and where the problem's indices are on it.
struct Place {
  plan::Axis axis;
  sym::Expr subscript;
};

// A side's operands over the axes of their copies.
struct Sources {
  std::vector<Place> places;
  Values values;
};

Axes used_by(sym::Expr subscript, Axes axes) {
  std::erase_if(axes, [&](const plan::Axis& axis) { return !subscript.uses(axis.index); });
  return axes;
}

int64_t slope_of(sym::Expr subscript, const plan::Axis& axis) {
  const auto linear = sym::linear_in(subscript, axis.index);
  return linear ? linear->slope.constant().value_or(0) : 0;
}

// Makes one place of the two indices of a window, if the values use them in no other way.
bool slide(VariantBuilder& variant, plan::Axis fine, plan::Axis coarse, sym::Expr subscript,
           Sources& sources) {
  if (std::abs(slope_of(subscript, fine)) != 1) std::swap(fine, coarse);
  const int64_t direction = slope_of(subscript, fine);
  const int64_t step = slope_of(subscript, coarse);
  // With gaps between the windows, the copy would read cells that the operand does not.
  const Value has_no_gaps = at_most(std::abs(step), fine.extent);
  if (std::abs(direction) != 1 || step == 0 || !variant.is_possible(has_no_gaps)) return false;
  variant.assume(has_no_gaps);

  const sym::Expr lowest =
      std::min<int64_t>(direction, 0) * (fine.extent - 1) + std::min<int64_t>(step, 0) * (coarse.extent - 1);
  const Place place = {{sym::Expr::new_index("cell"), fine.extent + std::abs(step) * (coarse.extent - 1)},
                       direction * fine.index + step * coarse.index - lowest};
  const sym::Substitution onto = {{fine.index, direction * (place.axis.index + lowest)}, {coarse.index, 0}};
  for (Value& value : sources.values) {
    const Value slid = substitute(value, onto);
    if (substitute(slid, sym::Substitution{{place.axis.index, place.subscript}}) != value) return false;
    value = slid;
  }
  std::erase_if(sources.places, [&](const Place& other) { return other.subscript == coarse.index; });
  const auto own = std::ranges::find(sources.places, fine.index, &Place::subscript);
  if (own == sources.places.end()) return false;
  *own = place;
  return true;
}

std::optional<Sources> sources_of(VariantBuilder& variant, const Problem& problem, size_t side) {
  Sources sources;
  for (const Axes* axes : {&problem.batch, &problem.sides[side].axes, &problem.k}) {
    for (const plan::Axis& axis : *axes) sources.places.push_back({axis, axis.index});
  }
  for (const Operand& operand : problem.sides[side].operands) sources.values.push_back(operand.value);
  for (const sym::Expr window : windows_in(problem, side)) {
    const Axes along = used_by(window, problem.sides[side].axes);
    const Axes within = used_by(window, problem.k);
    const auto is_left = [&](Value value) { return value.uses(within[0].index); };
    if (std::ranges::none_of(sources.values, is_left)) continue;
    if (along.size() > 1 || within.size() > 1 || !slide(variant, within[0], along[0], window, sources))
      return std::nullopt;
  }
  return sources;
}

// Writes the copies, with `last` as their last axis, and gives reads of them. Lines are filled up with zeros.
Values copy(VariantBuilder& variant, Sources sources, const plan::Axis& last, sym::Expr line) {
  std::erase_if(sources.places, [&](const Place& place) { return place.subscript == last.index; });
  sources.places.push_back({{last.index, line}, last.index});
  plan::Kernel kernel{.family = plan::Family::Map};
  std::vector<sym::Expr> shape;
  std::vector<sym::Expr> subscripts;
  Values cell;
  for (const Place& place : sources.places) {
    kernel.axes.push_back(place.axis);
    shape.push_back(place.axis.extent);
    subscripts.push_back(place.subscript);
    cell.push_back(index(place.axis.index));
  }
  const Value is_real = line == last.extent ? boolean(true) : less(last.index, last.extent);
  Values reads;
  for (const Value value : sources.values) {
    const TensorId tensor =
        variant.temporary(name_of_operand(variant, value) + "_padded", value.type(), shape);
    kernel.outputs.push_back(
        {tensor, cell, select(is_real, guarded(value, is_real), number(value.type(), 0))});
    reads.push_back(variant.read(tensor, subscripts));
  }
  launch_map_gpu(variant, kernel, "pad_" + name_of_operand(variant, sources.values[0]));
  return reads;
}

}  // namespace

std::vector<sym::Expr> windows_in(const Problem& problem, size_t side) {
  std::vector<sym::Expr> windows;
  for (const Operand& operand : problem.sides[side].operands) {
    for (const Value node : postorder(operand.value)) {
      if (node.op() != Op::Read) continue;
      for (const Value subscript : node.subscripts()) {
        const sym::Expr expr = subscript.as_index().value_or(0);
        const Axes along = used_by(expr, problem.sides[side].axes);
        const Axes within = used_by(expr, problem.k);
        if (along.empty() || within.empty()) continue;
        const auto is_tiled = [&](const plan::Axis& outer, const plan::Axis& inner) {
          const auto linear = sym::linear_in(expr, outer.index);
          return linear &&
                 at_most(inner.extent * std::max<int64_t>(std::abs(slope_of(expr, inner)), 1), linear->slope)
                     .is(1);
        };
        if (!is_tiled(along[0], within[0]) && !is_tiled(within[0], along[0])) windows.push_back(expr);
      }
    }
  }
  return windows;
}

std::optional<size_t> longest_outside_windows(const Problem& problem, const Axes& axes) {
  std::vector<sym::Expr> windows = windows_in(problem, 0);
  std::ranges::copy(windows_in(problem, 1), std::back_inserter(windows));
  std::optional<size_t> longest;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (std::ranges::any_of(windows, [&](sym::Expr window) { return window.uses(axes[axis].index); }))
      continue;
    if (!longest || optimize::typical(axes[axis].extent) >= optimize::typical(axes[*longest].extent))
      longest = axis;
  }
  return longest;
}

bool copy_under_windows(VariantBuilder& variant, Problem& problem, Type element, bool can_transpose) {
  const auto along_k = longest_outside_windows(problem, problem.k);
  std::array<Sources, 2> sources;
  std::array<bool, 2> runs_along_k = {};
  for (const size_t side : {0, 1}) {
    const Side& own = problem.sides[side];
    const auto found = sources_of(variant, problem, side);
    const bool can_run_across = can_transpose && longest_outside_windows(problem, {own.axes.back()});
    runs_along_k[side] = !can_run_across || (own.operands[0].runs_along_k && along_k);
    if (!found || (runs_along_k[side] && !along_k)) return false;
    sources[side] = *found;
  }

  for (const size_t side : {0, 1}) {
    if (runs_along_k[side] && !windows_in(problem, side).empty()) runs_along_k = {true, true};
  }

  const auto padded = [&](const plan::Axis& axis) {
    const int64_t piece = 16 / bytes_of(element);
    return sym::ceildiv(axis.extent, piece) * piece;
  };
  const bool has_lines_along_k = runs_along_k[0] || runs_along_k[1];
  if (has_lines_along_k) std::rotate(&problem.k[*along_k], &problem.k[*along_k] + 1, &problem.k.back() + 1);
  std::vector<Value*> operands;
  for (const size_t side : {0, 1}) {
    const plan::Axis last = (runs_along_k[side] ? problem.k : problem.sides[side].axes).back();
    const Values reads = copy(variant, sources[side], last, padded(last));
    for (size_t which = 0; which < reads.size(); ++which) {
      Operand& operand = problem.sides[side].operands[which];
      operand = {reads[which], runs_along_k[side]};
      operands.push_back(&operand.value);
    }
  }
  // With their zeros, the lines of one window are one long line.
  if (runs_along_k[0] && runs_along_k[1]) {
    problem.k.back().extent = padded(problem.k.back());
    merge_axes(variant, problem.k, operands, problem.outputs);
  }
  return true;
}

}  // namespace tdslc::loops::gpu
