// Evaluates a contraction's operands into the layouts that its register tiles read.
#include <algorithm>
#include <utility>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/domain.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;

// Lines of a block lie far apart, and each is too short for the processor to foresee.
constexpr int64_t kLinesAhead = 5;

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

std::optional<Expr> plain_offset(VariantBuilder& variant, tensor::TensorId tensor,
                                 std::span<const Value> subscripts) {
  if (!std::ranges::all_of(subscripts, [](Value subscript) { return subscript.as_index().has_value(); }))
    return std::nullopt;
  return variant.offset(tensor, subscripts);
}

Packer::Packer(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch steps,
               const NanWatch& watch)
    : builder_(builder), blocking_(blocking), batch_(batch), steps_(steps), watch_(watch) {}

// Stores whole vectors, but reads only the lanes that there is room for. `outer` is the index that moves on
// to the next line.
void Packer::pack_vector(const Values& side, const sym::Substitution& at, Expr room, Expr outer,
                         const Planes& to) {
  for (const Value node : tensor::postorder(side, &Value::has_reads)) {
    if (node.op() != tensor::Op::Read || !node.uses(outer)) continue;
    const std::optional<Expr> offset = plain_offset(builder_.variant(), node.id(), node.subscripts());
    if (!offset || node.subscripts().back().uses(outer)) continue;
    const Expr ahead = sym::substitute(sym::substitute(*offset, {{outer, outer + kLinesAhead}}), at);
    builder_.emit(Prefetch{{builder_.memory_of(node.id()), sym::substitute(ahead, {{builder_.lane(), 0}})}});
  }

  Values packed;
  builder_.with_lanes(room, [&] {
    for (const Value value : side) packed.push_back(builder_.evaluate(tensor::substitute(value, at)));
  });
  for (size_t plane = 0; plane < side.size(); ++plane) {
    builder_.store(builder_.access(to.memories[plane], to.offset + builder_.lane()), packed[plane]);
    watch_.see(packed[plane]);
  }
}

// Packs one row of a, or one lane of b, with its steps side by side.
void Packer::pack_line(const Values& side, const sym::Substitution& line, Expr outer, const Planes& to) {
  for_each_piece(builder_, blocking_.roles.k, steps_, line,
                 [&](const sym::Substitution& at, Expr place, Expr room) {
                   pack_vector(side, at, room, outer, to + place);
                 });
}

void Packer::pad_lines(const Values& side, Expr begin, Expr end, const Planes& to) {
  builder_.loop("padding", begin, end, 1, [&](Expr line) {
    builder_.loop("step", 0, steps_.count, blocking_.lanes, [&](Expr step) {
      const Expr offset = to.offset + line * blocking_.a_stride + step + builder_.lane();
      for (size_t plane = 0; plane < side.size(); ++plane) {
        builder_.store(builder_.access(to.memories[plane], offset), tensor::number(side[plane].type(), 0));
      }
    });
  });
}

void Packer::pack_a(Stretch rows, const Planes& to, const Planes& staging) {
  const plan::Contraction& roles = blocking_.roles;
  if (blocking_.a_runs_along_k) {
    for_each_point(builder_, roles.m, rows, batch_, [&](const sym::Substitution& row, Expr place) {
      pack_line(roles.a, row, roles.m.back().index, to + place * blocking_.a_stride);
    });
  } else {
    const Expr stride = a_staging_stride(blocking_);
    for_each_point(builder_, roles.k, steps_, batch_, [&](const sym::Substitution& step, Expr line) {
      for_each_piece(builder_, roles.m, rows, step, [&](const sym::Substitution& at, Expr place, Expr room) {
        pack_vector(roles.a, at, room, roles.k.back().index, staging + (line * stride + place));
      });
    });
    turn(builder_, to, blocking_.a_stride, staging, stride, steps_.count, rows.count);
  }
  pad_lines(roles.a, rows.count, sym::ceildiv(rows.count, blocking_.strip_rows) * blocking_.strip_rows, to);
}

void Packer::pack_b(Stretch columns, const Planes& to, const Planes& staging) {
  const plan::Contraction& roles = blocking_.roles;
  if (!blocking_.b_runs_along_k) {
    for_each_point(builder_, roles.k, steps_, batch_, [&](const sym::Substitution& step, Expr line) {
      for_each_column(
          builder_, blocking_, columns, step, [&](const sym::Substitution& at, Expr place, Expr room) {
            const Planes column = column_in(builder_, blocking_, to, place);
            pack_vector(roles.b, at, room, roles.k.back().index, column + line * blocking_.panel_width());
          });
    });
    return;
  }
  const Expr last = roles.n.back().index;
  for_each_column(builder_, blocking_, columns, batch_,
                  [&](const sym::Substitution& at, Expr place, Expr room) {
                    const Expr inside = builder_.let("inside", sym::min(room, blocking_.lanes));
                    builder_.loop("line", 0, inside, 1, [&](Expr lane) {
                      sym::Substitution line = at;
                      line[last] = line[last] - builder_.lane() + lane;
                      pack_line(roles.b, line, last, staging + lane * blocking_.a_stride);
                    });
                    pad_lines(roles.b, inside, blocking_.lanes, staging);
                    turn(builder_, column_in(builder_, blocking_, to, place), blocking_.panel_width(),
                         staging, blocking_.a_stride, blocking_.lanes, steps_.count);
                  });
}

}  // namespace tdslc::loops
