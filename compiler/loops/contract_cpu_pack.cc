// Evaluates a contraction's operands into the layouts that its register tiles read.
#include <utility>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/domain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;

// A run of the last axis, begin <= index < end, whose index 0 would have the given place in the stretch.
using RunVisitor = std::function<void(const sym::Substitution& at, Expr begin, Expr end, Expr place)>;

// One loop an axis but the last, so that nothing is divided for each run.
void for_each_run(Builder& builder, std::span<const Axis> axes, Expr begin, Expr end, Expr place,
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
    for_each_run(builder, axes.subspan(1), inner_begin, inner_end, place + index * inner, at, visit);
  });
}

// Visits a stretch of points in vectors, in order. One that ends a run overhangs the next run's places.
void for_each_piece(Builder& builder, const std::vector<Axis>& axes, Stretch stretch,
                    const sym::Substitution& outer, const VectorVisitor& visit) {
  const auto visit_run = [&](sym::Substitution at, Expr begin, Expr end, Expr place) {
    builder.loop(axes.back().index.name(), begin, end, builder.lanes(), [&](Expr first) {
      at[axes.back().index] = first + builder.lane();
      visit(at, place + first, end - first);
    });
  };
  for_each_run(builder, axes, stretch.begin, stretch.begin + stretch.count, -stretch.begin, outer, visit_run);
}

void for_each_point(Builder& builder, const std::vector<Axis>& axes, Stretch stretch,
                    const sym::Substitution& outer,
                    const std::function<void(const sym::Substitution& at, Expr place)>& visit) {
  const auto visit_run = [&](sym::Substitution at, Expr begin, Expr end, Expr place) {
    builder.loop(axes.back().index.name(), begin, end, 1, [&](Expr index) {
      at[axes.back().index] = index;
      visit(at, place + index);
    });
  };
  for_each_run(builder, axes, stretch.begin, stretch.begin + stretch.count, -stretch.begin, outer, visit_run);
}

// Stores whole vectors, but reads only the lanes that there is room for.
void pack_vector(Builder& builder, const Values& values, const sym::Substitution& at, Expr room,
                 const Planes& to) {
  std::vector<Access> places;
  for (const int memory : to.memories) places.push_back(builder.access(memory, to.offset + builder.lane()));
  builder.with_lanes(room, [&] {
    for (size_t plane = 0; plane < values.size(); ++plane) {
      builder.store(places[plane], tensor::substitute(values[plane], at));
    }
  });
}

void pack_zeros(Builder& builder, const Values& values, const Planes& to) {
  for (size_t plane = 0; plane < values.size(); ++plane) {
    builder.store(builder.access(to.memories[plane], to.offset + builder.lane()),
                  tensor::number(values[plane].type(), 0));
  }
}

// Packs one row of a, or one lane of b, with its steps side by side.
void pack_steps(Builder& builder, const CpuBlocking& blocking, const Values& values,
                const sym::Substitution& line, Stretch steps, const Planes& to) {
  for_each_piece(builder, blocking.roles.k, steps, line,
                 [&](const sym::Substitution& at, Expr place, Expr room) {
                   pack_vector(builder, values, at, room, to + place);
                 });
}

void pad_lines(Builder& builder, const CpuBlocking& blocking, const Values& values, Expr begin, Expr end,
               Stretch steps, const Planes& to) {
  builder.loop("padding", begin, end, 1, [&](Expr line) {
    builder.loop("step", 0, steps.count, blocking.lanes,
                 [&](Expr step) { pack_zeros(builder, values, to + (line * blocking.a_stride + step)); });
  });
}

void turn(Builder& builder, const Planes& to, Expr to_stride, const Planes& from, Expr from_stride, Expr rows,
          Expr columns) {
  for (size_t plane = 0; plane < to.memories.size(); ++plane) {
    builder.emit(CopyTransposed{builder.access(to.memories[plane], to.offset),
                                builder.access(from.memories[plane], from.offset), to_stride, from_stride,
                                rows, columns});
  }
}

Expr a_staging_stride(const CpuBlocking& blocking) { return blocking.group_rows + blocking.lanes; }

Planes column_in(Builder& builder, const CpuBlocking& blocking, const Planes& slab, Expr column) {
  const Expr place = builder.let("column", column);
  const Expr panel = builder.let("panel", sym::floordiv(place, blocking.panel_vectors));
  return slab + (panel * blocking.panel_stride + (place - panel * blocking.panel_vectors) * blocking.lanes);
}

}  // namespace

sym::Substitution with_point(Builder& builder, sym::Substitution at, const std::vector<Axis>& axes,
                             Expr point) {
  if (axes.empty()) return at;
  const std::vector<Expr> coordinates = builder.split(point, axes);
  for (size_t axis = 0; axis < axes.size(); ++axis) at[axes[axis].index] = coordinates[axis];
  return at;
}

void for_each_column(Builder& builder, const CpuBlocking& blocking, Stretch columns, sym::Substitution at,
                     const VectorVisitor& visit) {
  std::vector<Axis> axes = blocking.roles.n;
  const Expr extent = std::exchange(axes.back().extent, blocking.run_vectors);
  for_each_point(builder, axes, columns, at, [&](sym::Substitution point, Expr place) {
    Expr& index = point[axes.back().index];
    const Expr first = index * blocking.lanes;
    index = first + builder.lane();
    visit(point, place, extent - first);
  });
}

Expr a_staging_size(const CpuBlocking& blocking) {
  return blocking.a_runs_along_k ? 0 : blocking.most_depth * a_staging_stride(blocking);
}

Expr b_staging_size(const CpuBlocking& blocking) {
  return blocking.b_runs_along_k ? blocking.lanes * blocking.a_stride : 0;
}

void pack_a(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch rows,
            Stretch steps, const Planes& to, const Planes& staging) {
  const plan::Contraction& roles = blocking.roles;
  if (blocking.a_runs_along_k) {
    for_each_point(builder, roles.m, rows, batch, [&](const sym::Substitution& row, Expr place) {
      pack_steps(builder, blocking, roles.a, row, steps, to + place * blocking.a_stride);
    });
  } else {
    const Expr stride = a_staging_stride(blocking);
    for_each_point(builder, roles.k, steps, batch, [&](const sym::Substitution& step, Expr line) {
      for_each_piece(builder, roles.m, rows, step, [&](const sym::Substitution& at, Expr place, Expr room) {
        pack_vector(builder, roles.a, at, room, staging + (line * stride + place));
      });
    });
    turn(builder, to, blocking.a_stride, staging, stride, steps.count, rows.count);
  }
  const Expr padded = sym::ceildiv(rows.count, blocking.strip_rows) * blocking.strip_rows;
  pad_lines(builder, blocking, roles.a, rows.count, padded, steps, to);
}

void pack_b(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch columns,
            Stretch steps, const Planes& to, const Planes& staging) {
  const plan::Contraction& roles = blocking.roles;
  if (blocking.b_runs_along_k) {
    for_each_column(
        builder, blocking, columns, batch, [&](const sym::Substitution& at, Expr place, Expr room) {
          const Expr inside = builder.let("inside", sym::min(room, blocking.lanes));
          builder.loop("line", 0, inside, 1, [&](Expr lane) {
            sym::Substitution line = at;
            Expr& index = line[roles.n.back().index];
            index = index - builder.lane() + lane;
            pack_steps(builder, blocking, roles.b, line, steps, staging + lane * blocking.a_stride);
          });
          pad_lines(builder, blocking, roles.b, inside, blocking.lanes, steps, staging);
          turn(builder, column_in(builder, blocking, to, place), blocking.panel_width(), staging,
               blocking.a_stride, blocking.lanes, steps.count);
        });
  } else {
    for_each_point(builder, roles.k, steps, batch, [&](const sym::Substitution& step, Expr line) {
      for_each_column(builder, blocking, columns, step,
                      [&](const sym::Substitution& at, Expr place, Expr room) {
                        pack_vector(builder, roles.b, at, room,
                                    column_in(builder, blocking, to, place) + line * blocking.panel_width());
                      });
    });
  }
}

}  // namespace tdslc::loops
