// Evaluates a contraction's operands into the layouts that its register tiles read.
#include <algorithm>

#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/unswitch.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {
namespace {

using plan::Axis;
using sym::Expr;

// Lines of a block lie far apart, and each is too short for the processor to foresee.
constexpr int64_t kLinesAhead = 5;

void turn(Builder& builder, const Planes& to, Expr to_stride, const Planes& from, Expr from_stride, Expr rows,
          Expr columns) {
  for (size_t plane = 0; plane < to.memories.size(); ++plane) {
    builder.emit(CopyTransposed{builder.access(to.memories[plane], to.offset),
                                builder.access(from.memories[plane], from.offset), to_stride, from_stride,
                                rows, columns});
  }
}

// A side as it is read in the usual case, and the condition for that.
struct UsualReads {
  Values side;
  Value condition = tensor::boolean(true);
};

// Usually the elements along a tensor's last axis are adjacent, and a line is not one of padding. Tested for
// each vector, that takes longer than the packing does.
UsualReads usual_reads(Builder& builder, const Values& side, Expr along) {
  if (is_large(side)) return {side, tensor::boolean(false)};
  UsualReads usual;
  std::unordered_map<Value, Value> adjacent;
  for (const Value node : tensor::postorder(side, &Value::has_reads)) {
    if (node.op() != tensor::Op::Read || node.subscripts().empty() || !node.subscripts().back().uses(along))
      continue;
    const std::optional<Expr> offset = plain_offset(builder.variant(), node.id(), node.subscripts());
    if (!offset || node.guard().has_reads()) continue;
    const Expr stride = builder.variant().stride(node.id(), node.subscripts().size() - 1);
    if (!stride.is_variable()) continue;
    const bool is_for_line = !node.guard().uses(along);
    usual.condition = tensor::both(usual.condition, equal(stride, 1));
    if (is_for_line) usual.condition = tensor::both(usual.condition, node.guard());
    const Value read = builder.read_of(builder.memory_of(node.id()), sym::substitute(*offset, {{stride, 1}}));
    adjacent[node] = is_for_line ? read : tensor::guarded(read, node.guard());
  }
  for (const Value value : side) usual.side.push_back(tensor::replace(value, adjacent));
  return usual;
}

Planes column_in(Builder& builder, const CpuBlocking& blocking, const Planes& slab, Expr column) {
  const std::vector<Expr> place = builder.split(
      column, {{Expr::new_index("panel"), 0}, {Expr::new_index("vector"), blocking.panel_vectors}});
  return slab + (place[0] * blocking.panel_stride + place[1] * blocking.lanes);
}

}  // namespace

Expr a_staging_size(const CpuBlocking& blocking, Expr rows) {
  return blocking.a_runs_along_k || blocking.packs_a_by_step()
             ? 0
             : blocking.most_depth * (rows + blocking.lanes);
}

Expr b_staging_size(const CpuBlocking& blocking) {
  return blocking.b_runs_along_k ? blocking.lanes * blocking.a_stride : 0;
}

Packer::Packer(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch steps,
               const NanWatch& watch)
    : builder_(builder), blocking_(blocking), batch_(batch), steps_(steps), watch_(watch) {}

// `outer` is the index that moves on to the next line.
void Packer::fetch_ahead(const Values& side, const sym::Substitution& at, Expr outer) {
  for (const Value node : direct_reads(side)) {
    if (!node.uses(outer)) continue;
    const std::optional<Expr> offset = plain_offset(builder_.variant(), node.id(), node.subscripts());
    if (!offset || node.subscripts().back().uses(outer)) continue;
    const Expr ahead = sym::substitute(sym::substitute(*offset, {{outer, outer + kLinesAhead}}), at);
    builder_.emit(Prefetch{{builder_.memory_of(node.id()), sym::substitute(ahead, {{builder_.lane(), 0}})}});
  }
}

// Stores whole vectors, but reads only the lanes that there is room for.
void Packer::pack_vector(const Values& side, const sym::Substitution& at, Expr room, const Planes& to) {
  Values packed;
  const auto evaluate = [&] {
    for (const Value value : side) packed.push_back(builder_.evaluate(tensor::substitute(value, at)));
  };
  room == blocking_.lanes ? evaluate() : builder_.with_lanes(room, evaluate);
  for (size_t plane = 0; plane < side.size(); ++plane) {
    builder_.store(builder_.access(to.memories[plane], to.offset + builder_.lane()), packed[plane]);
    watch_.see(packed[plane]);
  }
}

// Packs a stretch of some axes side by side. A vector that ends a run overhangs the next run's places.
void Packer::pack_line(const Values& side, const Axes& axes, Stretch stretch, const sym::Substitution& line,
                       Expr outer, const Planes& to) {
  const Expr along = axes.back().index, lanes = blocking_.lanes;
  const UsualReads usual = usual_reads(builder_, side, along);
  for_each_run(
      builder_, axes, stretch, line, [&](const sym::Substitution& run, Expr begin, Expr end, Expr place) {
        const auto vector_at = [&](Expr first) {
          sym::Substitution at = run;
          at[along] = first + builder_.lane();
          return at;
        };
        const Value is_usual = tensor::substitute(usual.condition, run);
        const Expr rest =
            builder_.let("rest", tensor::select(is_usual, tensor::index(end - sym::mod(end - begin, lanes)),
                                                tensor::index(begin)));
        unswitch(builder_, is_usual, [&] {
          builder_.loop(along.name(), begin, rest, lanes, [&](Expr first) {
            fetch_ahead(side, vector_at(first), outer);
            pack_vector(usual.side, vector_at(first), lanes, to + (place + first));
          });
        });
        builder_.loop(along.name(), rest, end, lanes, [&](Expr first) {
          fetch_ahead(side, vector_at(first), outer);
          pack_vector(side, vector_at(first), end - first, to + (place + first));
        });
      });
}

// Packs one step of all the columns of b.
void Packer::pack_step(const Slab& slab, const sym::Substitution& step, const Planes& to) {
  const plan::Contraction& roles = blocking_.roles;
  const int64_t width = blocking_.panel_vectors;
  UsualReads usual = usual_reads(builder_, roles.b, roles.n.back().index);
  if (std::ranges::any_of(roles.n, [&](const Axis& axis) { return usual.condition.uses(axis.index); }))
    usual.condition = tensor::boolean(false);
  const Value is_usual = tensor::substitute(usual.condition, step);
  const Expr panels = builder_.let(
      "panels",
      tensor::select(is_usual, tensor::index(sym::floordiv(slab.whole_vectors(), width)), tensor::index(0)));
  unswitch(builder_, is_usual, [&] {
    builder_.loop("panel", 0, panels, 1, [&](Expr panel) {
      for (int64_t vector = 0; vector < width; ++vector) {
        slab.visit_column(panel * width + vector, step, [&](const sym::Substitution& at, Expr, Expr) {
          fetch_ahead(roles.b, at, roles.k.back().index);
          pack_vector(usual.side, at, blocking_.lanes,
                      to + (panel * blocking_.panel_stride + vector * blocking_.lanes));
        });
      }
    });
  });
  builder_.loop("column", panels * width, slab.vectors(), 1, [&](Expr column) {
    slab.visit_column(column, step, [&](const sym::Substitution& at, Expr, Expr room) {
      fetch_ahead(roles.b, at, roles.k.back().index);
      pack_vector(roles.b, at, room, column_in(builder_, blocking_, to, column));
    });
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
      pack_line(roles.a, roles.k, steps_, row, roles.m.back().index, to + place * blocking_.a_stride);
    });
  } else {
    const bool is_final = blocking_.packs_a_by_step();
    const Expr stride = is_final ? blocking_.group_rows : blocking_.group_height + blocking_.lanes;
    for_each_point(builder_, roles.k, steps_, batch_, [&](const sym::Substitution& step, Expr line) {
      pack_line(roles.a, roles.m, rows, step, roles.k.back().index,
                (is_final ? to : staging) + line * stride);
    });
    if (is_final) return;  // what a tile makes of rows past the last is never read
    turn(builder_, to, blocking_.a_stride, staging, stride, steps_.count, rows.count);
  }
  pad_lines(roles.a, rows.count, sym::ceildiv(rows.count, blocking_.strip_rows) * blocking_.strip_rows, to);
}

void Packer::pack_b(const Slab& slab, const Planes& to, const Planes& staging) {
  const plan::Contraction& roles = blocking_.roles;
  if (!blocking_.b_runs_along_k) {
    for_each_point(builder_, roles.k, steps_, batch_, [&](const sym::Substitution& step, Expr line) {
      pack_step(slab, step, to + line * blocking_.panel_width());
    });
    return;
  }
  const Expr last = roles.n.back().index;
  slab.for_each_column(batch_, [&](const sym::Substitution& at, Expr place, Expr room) {
    const Expr inside = builder_.let("inside", sym::min(room, blocking_.lanes));
    builder_.loop("line", 0, inside, 1, [&](Expr lane) {
      sym::Substitution line = at;
      line[last] = line[last] - builder_.lane() + lane;
      pack_line(roles.b, roles.k, steps_, line, last, staging + lane * blocking_.a_stride);
    });
    pad_lines(roles.b, inside, blocking_.lanes, staging);
    turn(builder_, column_in(builder_, blocking_, to, place), blocking_.panel_width(), staging,
         blocking_.a_stride, blocking_.lanes, steps_.count);
  });
}

Patch Packer::a_after(Stretch rows) {
  const plan::Contraction& roles = blocking_.roles;
  const sym::Substitution first = point_at(roles.m, builder_.split(rows.begin, roles.m)).coordinates;
  return patch_after(roles.a, roles.m.back(), first, rows.count, blocking_.a_runs_along_k);
}

Patch Packer::b_after(const Slab& slab) {
  Patch patch;
  if (blocking_.is_crossed) return patch;
  slab.visit_column(0, {}, [&](const sym::Substitution& first, Expr, Expr) {
    patch = patch_after(blocking_.roles.b, blocking_.roles.n.back(), first, slab.vectors() * blocking_.lanes,
                        blocking_.b_runs_along_k);
  });
  return patch;
}

// It takes the side's axes, and those of k, to run on in memory past the ends of the last ones.
Patch Packer::patch_after(const Values& side, const Axis& own, sym::Substitution first, Expr count,
                          bool runs_along_k) {
  const Value read = largest_read(side);
  const std::optional<Expr> offset =
      read ? plain_offset(builder_.variant(), read.id(), read.subscripts()) : std::nullopt;
  const Axes& k = blocking_.roles.k;
  if (!offset || !read.subscripts().back().uses(runs_along_k ? k.back().index : own.index)) return {};
  const std::optional<Expr> pitch = Touch{.offset = *offset}.slope(runs_along_k ? own.index : k.back().index);
  if (!pitch) return {};

  first[own.index] = sym::substitute(first[own.index], {{builder_.lane(), 0}}) + count;
  first.merge(point_at(k, builder_.split(steps_.begin, k)).coordinates);
  first.insert(batch_.begin(), batch_.end());
  return {builder_.memory_of(read.id()), builder_.let("next", sym::substitute(*offset, first)),
          sym::substitute(*pitch, first), runs_along_k ? count : steps_.count,
          runs_along_k ? steps_.count : count};
}

void fetch_runs(Builder& builder, const Patch& patch, Stretch runs) {
  if (patch.runs == 0) return;
  const int64_t line = kCacheLine / bytes_of(builder.kernel().memories[patch.memory].type);
  builder.loop("run", runs.begin, builder.let("end", sym::min(runs.end(), patch.runs)), 1, [&](Expr run) {
    builder.loop("ahead", 0, patch.length, line, [&](Expr ahead) {
      builder.emit(Prefetch{{patch.memory, patch.offset + run * patch.pitch + ahead}});
    });
  });
}

}  // namespace tdslc::loops
