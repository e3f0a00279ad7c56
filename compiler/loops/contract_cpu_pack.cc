// Evaluates a contraction's operands into the layouts that its register tiles read.
#include "compiler/loops/contract_cpu.h"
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

Expr a_staging_stride(const CpuBlocking& blocking) { return blocking.group_rows + blocking.lanes; }

Planes column_in(Builder& builder, const CpuBlocking& blocking, const Planes& slab, Expr column) {
  const std::vector<Expr> place = builder.split(
      column, {{Expr::new_index("panel"), 0}, {Expr::new_index("vector"), blocking.panel_vectors}});
  return slab + (place[0] * blocking.panel_stride + place[1] * blocking.lanes);
}

}  // namespace

Expr a_staging_size(const CpuBlocking& blocking) {
  return blocking.a_runs_along_k || blocking.packs_a_by_step()
             ? 0
             : blocking.most_depth * a_staging_stride(blocking);
}

Expr b_staging_size(const CpuBlocking& blocking) {
  return blocking.b_runs_along_k ? blocking.lanes * blocking.a_stride : 0;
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

  const auto pack = [&](bool is_whole) {
    Values packed;
    const auto evaluate = [&] {
      for (const Value value : side) packed.push_back(builder_.evaluate(tensor::substitute(value, at)));
    };
    is_whole ? evaluate() : builder_.with_lanes(room, evaluate);
    for (size_t plane = 0; plane < side.size(); ++plane) {
      builder_.store(builder_.access(to.memories[plane], to.offset + builder_.lane()), packed[plane]);
      watch_.see(packed[plane]);
    }
  };
  const Value is_whole = is_large(side) ? tensor::boolean(false) : at_most(blocking_.lanes, room);
  builder_.branch(is_whole, [&] { pack(true); }, [&] { pack(false); });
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
    const bool is_final = blocking_.packs_a_by_step();
    const Expr stride = is_final ? blocking_.group_rows : a_staging_stride(blocking_);
    for_each_point(builder_, roles.k, steps_, batch_, [&](const sym::Substitution& step, Expr line) {
      for_each_piece(builder_, roles.m, rows, step, [&](const sym::Substitution& at, Expr place, Expr room) {
        pack_vector(roles.a, at, room, roles.k.back().index,
                    (is_final ? to : staging) + (line * stride + place));
      });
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
      slab.for_each_column(step, [&](const sym::Substitution& at, Expr place, Expr room) {
        const Planes column = column_in(builder_, blocking_, to, place);
        pack_vector(roles.b, at, room, roles.k.back().index, column + line * blocking_.panel_width());
      });
    });
    return;
  }
  const Expr last = roles.n.back().index;
  slab.for_each_column(batch_, [&](const sym::Substitution& at, Expr place, Expr room) {
    const Expr inside = builder_.let("inside", sym::min(room, blocking_.lanes));
    builder_.loop("line", 0, inside, 1, [&](Expr lane) {
      sym::Substitution line = at;
      line[last] = line[last] - builder_.lane() + lane;
      pack_line(roles.b, line, last, staging + lane * blocking_.a_stride);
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
