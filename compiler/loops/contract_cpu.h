// The parts of a contraction on a CPU, and the blocking that they agree on.
//
// Rows are the points of the m axes, in row-major order. Columns are counted in vectors, each of which lies
// within one run of the last n axis. A thread packs a few hundred steps of k at a time: a slab of b that
// stays in its level-2 cache, and strips of a that pass through level 1. A register tile is one strip by one
// panel.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/loops/builder.h"

namespace tdslc::loops {

// The points begin <= point < begin + count of some axes, in row-major order.
struct Stretch {
  sym::Expr begin, count;
};

// One memory for each value of a side, or for each state, all laid out alike.
struct Planes {
  std::vector<int> memories;
  sym::Expr offset;

  Planes operator+(sym::Expr more) const { return {memories, offset + more}; }
};

struct CpuBlocking {
  plan::Contraction roles;  // with the axes in the order in which they are walked
  // Whether a side is read along k. Otherwise it is read along its own last axis.
  bool a_runs_along_k = true, b_runs_along_k = false;

  // Known when the generated code is compiled.
  sym::Expr lanes;
  sym::Expr strip_rows;       // of a register tile
  int64_t panel_vectors = 1;  // of a register tile
  sym::Expr group_rows;       // of a, packed at once
  sym::Expr slab_vectors;     // of b, packed at once
  int64_t most_depth = 0;     // steps of k, packed at once
  sym::Expr a_stride;         // between packed rows

  // Worked out on entry.
  sym::Expr run_vectors;   // in a run of the last n axis
  sym::Expr panel_stride;  // between packed panels, each of which is [step][vector][lane]

  sym::Expr panel_width() const { return panel_vectors * lanes; }
  sym::Expr slab_width() const { return slab_vectors * lanes; }
};

// A vector's coordinates, its place in the stretch, and the count of points from its first to its run's end.
using VectorVisitor = std::function<void(const sym::Substitution& at, sym::Expr place, sym::Expr room)>;
// Loops over a stretch of columns, which is not empty.
void for_each_column(Builder& builder, const CpuBlocking& blocking, Stretch columns, sym::Substitution at,
                     const VectorVisitor& visit);
// Loops over a stretch of points, which is not empty, and adds their coordinates to `outer`.
void for_each_point(Builder& builder, const std::vector<plan::Axis>& axes, Stretch stretch,
                    const sym::Substitution& outer,
                    const std::function<void(const sym::Substitution& at, sym::Expr place)>& visit);

// Elements that a side needs to turn its values round, if it is not read in the direction it is packed in.
sym::Expr a_staging_size(const CpuBlocking& blocking);
sym::Expr b_staging_size(const CpuBlocking& blocking);

// A minimum or maximum that passes NaN on costs twice as much as one that does not. So the operands are
// tested as they are packed, and tiles take the cheap one unless a term may be NaN.
class NanWatch {
 public:
  // Declares the flag, if the contraction gains by one.
  NanWatch(Builder& builder, const plan::Contraction& roles);
  bool is_kept() const { return static_cast<bool>(flag_); }
  void see(Value operand) const;
  Value may_be_nan() const;

 private:
  Builder& builder_;
  Value flag_;
  // No term is NaN while operands lie strictly between those of these that are set.
  Value lowest_, highest_;
};

// Evaluates the sides for one batch element and one block of steps, and pads them to whole tiles.
class Packer {
 public:
  Packer(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch steps,
         const NanWatch& watch);
  void pack_a(Stretch rows, const Planes& to, const Planes& staging);
  void pack_b(Stretch columns, const Planes& to, const Planes& staging);

 private:
  void pack_vector(const Values& side, const sym::Substitution& at, sym::Expr room, sym::Expr outer,
                   const Planes& to);
  void pack_line(const Values& side, const sym::Substitution& line, sym::Expr outer, const Planes& to);
  void pad_lines(const Values& side, sym::Expr begin, sym::Expr end, const Planes& to);

  Builder& builder_;
  const CpuBlocking& blocking_;
  const sym::Substitution& batch_;
  Stretch steps_;
  const NanWatch& watch_;
};

// Where a strip's operands and states are. The states are [row][slab_width()].
struct Strip {
  Planes a, b, states;
  sym::Expr rows, vectors;
  Stretch steps;
};
// Reduces the steps into the states, which hold the earlier steps' if there were any. `prefetch` is given the
// first column of each panel before its tile starts.
void multiply_strip(Builder& builder, const CpuBlocking& blocking, const Strip& strip, const NanWatch& watch,
                    const std::function<void(sym::Expr column)>& prefetch);

// The offset of a cell, unless a subscript holds data.
std::optional<sym::Expr> plain_offset(VariantBuilder& variant, tensor::TensorId tensor,
                                      std::span<const Value> subscripts);

}  // namespace tdslc::loops
