// Loops over stretches of a contraction's rows, steps and columns on a CPU.
#include "compiler/loops/contract_cpu.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;

constexpr int64_t kPatchElements = 32;  // along the last axis of crossed columns

// One loop an axis but the last, so that nothing is divided for each run.
void walk_runs(Builder& builder, std::span<const Axis> axes, Expr begin, Expr end, Expr place,
               sym::Substitution at, const RunVisitor& visit) {
  if (axes.size() == 1) return visit(at, begin, end, place);
  const std::string& name = axes[0].index.name();
  const Expr inner = builder.let(name + "_points", count_points({axes.begin() + 1, axes.end()}));
  const Expr first = builder.let(name + "_first", sym::floordiv(begin, inner));
  const Expr last = builder.let(name + "_end", sym::ceildiv(end, inner));
  builder.loop(name, first, last, 1, [&](Expr index) {
    at[axes[0].index] = index;
    const Expr inner_begin = builder.let("begin", sym::max(begin - index * inner, 0));
    const Expr inner_end = builder.let("end", sym::min(end - index * inner, inner));
    walk_runs(builder, axes.subspan(1), inner_begin, inner_end, place + index * inner, at, visit);
  });
}

}  // namespace

void for_each_run(Builder& builder, const Axes& axes, Stretch stretch, const sym::Substitution& outer,
                  const RunVisitor& visit) {
  walk_runs(builder, axes, stretch.begin, stretch.end(), -stretch.begin, outer, visit);
}

void for_each_point(Builder& builder, const Axes& axes, Stretch stretch, const sym::Substitution& outer,
                    const std::function<void(const sym::Substitution& at, Expr place)>& visit) {
  const auto visit_run = [&](sym::Substitution at, Expr begin, Expr end, Expr place) {
    builder.loop(axes.back().index.name(), begin, end, 1, [&](Expr index) {
      at[axes.back().index] = index;
      visit(at, place + index);
    });
  };
  for_each_run(builder, axes, stretch, outer, visit_run);
}

Slab::Slab(Builder& builder, const CpuBlocking& blocking, Stretch columns)
    : builder_(builder), blocking_(blocking), columns_(columns) {
  Axes axes = blocking.roles.n;
  if (axes.size() == 1) return;
  axes.back().extent = blocking.run_vectors;
  for (const Axis& axis : axes) {
    coordinates_.push_back(builder.allocate(Memory::Space::Private, axis.index.name() + "_of_column",
                                            Type::I64, blocking.slab_vectors));
  }
  const auto note = [&](const sym::Substitution& at, Expr place) {
    for (size_t axis = 0; axis < axes.size(); ++axis)
      builder.store(builder.access(coordinates_[axis], place), tensor::index(at.at(axes[axis].index)));
  };
  if (!blocking.is_crossed) {
    for_each_point(builder, axes, columns, {}, note);
    return;
  }
  builder.loop("place", 0, columns.count, 1,
               [&](Expr place) { note(crossed_column(columns.begin + place), place); });
}

// The plane of the last two axes is cut into narrow bands, of which the last may be narrower still.
sym::Substitution Slab::crossed_column(Expr column) const {
  const Axes& axes = blocking_.roles.n;
  const Axis& down = axes[axes.size() - 2];
  const Expr run = blocking_.run_vectors;
  const Expr width = sym::floordiv(kPatchElements, blocking_.lanes);
  Axes planes(axes.begin(), axes.end() - 2);
  planes.push_back({Expr::new_index("in_plane"), down.extent * run});
  const std::vector<Expr> coordinates = builder_.split(column, planes);
  const Expr left = builder_.let("left", sym::floordiv(coordinates.back(), down.extent * width) * width);
  const std::vector<Expr> in_band = builder_.split(coordinates.back() - left * down.extent,
                                                   {down, {axes.back().index, sym::min(width, run - left)}});
  sym::Substitution at = point_at(without_last(planes), coordinates).coordinates;
  at[down.index] = in_band[0];
  at[axes.back().index] = left + in_band[1];
  return at;
}

Expr Slab::whole_vectors() const {
  const Expr extent = blocking_.roles.n.back().extent;
  if (coordinates_.empty())
    return sym::min(columns_.count, sym::floordiv(extent, blocking_.lanes) - columns_.begin);
  return columns_.count * (1 - sym::min(sym::mod(extent, blocking_.lanes), 1));
}

void Slab::visit_column(Expr place, sym::Substitution outer, const VectorVisitor& visit) const {
  const Axes& axes = blocking_.roles.n;
  outer[axes.back().index] = columns_.begin + place;
  for (size_t axis = 0; axis < coordinates_.size(); ++axis) {
    outer[axes[axis].index] =
        builder_.let(axes[axis].index.name(), builder_.load(builder_.access(coordinates_[axis], place)));
  }
  const Expr first = outer[axes.back().index] * blocking_.lanes;
  outer[axes.back().index] = first + builder_.lane();
  visit(outer, place, axes.back().extent - first);
}

void Slab::for_each_column(const sym::Substitution& outer, const VectorVisitor& visit) const {
  builder_.loop("column", 0, columns_.count, 1, [&](Expr place) { visit_column(place, outer, visit); });
}

}  // namespace tdslc::loops
