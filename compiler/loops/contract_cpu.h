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

#include "compiler/loops/stream_cpu.h"

namespace tdslc::loops {

// With fewer, moving the operands and results between the cores' caches takes longer than a thread saves.
constexpr int64_t kStepsWorthAThread = 1 << 20;

// The points begin <= point < begin + count of some axes, in row-major order.
struct Stretch {
  sym::Expr begin, count;

  sym::Expr end() const { return begin + count; }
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
  // One of b and the results is adjacent along the last n axis, and the other along the axis before it. The
  // columns then go through those two axes in small patches, so that both use whole cache lines.
  bool is_crossed = false;

  // Known when the generated code is compiled.
  sym::Expr lanes;
  sym::Expr strip_rows;       // of a register tile
  int64_t panel_vectors = 1;  // of a register tile
  sym::Expr group_rows;       // of a, packed at once, at most
  sym::Expr slab_vectors;     // of b, likewise
  int64_t most_depth = 0;     // steps of k, packed at once
  sym::Expr a_stride;         // between packed rows

  // Worked out on entry.
  sym::Expr run_vectors;   // in a run of the last n axis
  sym::Expr panel_stride;  // between packed panels, each of which is [step][vector][lane]
  sym::Expr group_height;  // rows of a, packed at once

  // A group of a with few steps fits the cache as it is read, [step][row], and is not turned to [row][step].
  bool packs_a_by_step() const { return !a_runs_along_k && most_depth <= 64; }
  sym::Expr panel_width() const { return panel_vectors * lanes; }
  // A strip's states are [column][row][lane], so that a tile's lie together.
  sym::Expr place_of_state(sym::Expr row, sym::Expr column) const {
    return (column * strip_rows + row) * lanes;
  }
};

// The strips of every band of every piece of every batch element are units that stand in one line. Workers
// take them in turns that get shorter, so that cores of unequal speed end together.
struct CpuShares {
  sym::Expr rows, columns, steps, strips;
  sym::Expr depth;                // steps packed at once
  sym::Expr bands, band_columns;  // a band is as wide as a block, and has all the rows
  sym::Expr slab_columns, block_strips;
  sym::Expr keeps_a, keeps_states;  // 0 or 1
  sym::Expr strip_states;           // in one slab
  sym::Expr units, workers, turns;
  sym::Expr takers;  // tasks in a turn

  // The first worker's blocks, and the distance to the next one's.
  Planes a, b, a_staging, b_staging, states;
  sym::Expr worker_size;
};

// Completes the blocking, and allocates the blocks.
CpuShares share_out(Builder& builder, CpuBlocking& blocking, sym::Expr pieces);
Stretch units_of_task(Builder& builder, const CpuShares& shares, sym::Expr task);
// The length of each of the fewest equal parts that are no longer than `most`, as a multiple of `unit`.
sym::Expr even_part(sym::Expr whole, sym::Expr most, sym::Expr unit);

// Sets all but what is worked out on entry.
CpuBlocking choose_blocking(VariantBuilder& variant, const plan::Kernel& kernel);
// Declines all but small products of known sizes.
void launch_small_product(VariantBuilder& variant, const plan::Kernel& kernel);
// Whether the steps are a factor of both the rows and the columns, and so never worth cutting into pieces.
bool has_few_steps(const plan::Contraction& roles);
// The State nodes of all products, in order.
Values states_of(const plan::Contraction& roles);
// The direct read of a side that has the most indices, if there is one.
Value largest_read(const Values& side);
// The offset of a cell, unless a subscript holds data.
std::optional<sym::Expr> plain_offset(VariantBuilder& variant, tensor::TensorId tensor,
                                      std::span<const Value> subscripts);

// Loops over a stretch of points, which is not empty, and adds their coordinates to `outer`.
void for_each_point(Builder& builder, const Axes& axes, Stretch stretch, const sym::Substitution& outer,
                    const std::function<void(const sym::Substitution& at, sym::Expr place)>& visit);

// A run of the last axis, begin <= index < end, whose index 0 would have the given place in the stretch.
using RunVisitor =
    std::function<void(const sym::Substitution& at, sym::Expr begin, sym::Expr end, sym::Expr place)>;
void for_each_run(Builder& builder, const Axes& axes, Stretch stretch, const sym::Substitution& outer,
                  const RunVisitor& visit);

// A vector's coordinates, its place in the stretch, and the count of points from its first to its run's end.
using VectorVisitor = std::function<void(const sym::Substitution& at, sym::Expr place, sym::Expr room)>;

// The columns of a slab. Their coordinates are worked out once, for all of its steps and rows.
class Slab {
 public:
  Slab(Builder& builder, const CpuBlocking& blocking, Stretch columns);
  sym::Expr vectors() const { return columns_.count; }
  // How many of the first columns are known to have no lane past the end of their run.
  sym::Expr whole_vectors() const;
  void visit_column(sym::Expr place, sym::Substitution outer, const VectorVisitor& visit) const;
  void for_each_column(const sym::Substitution& outer, const VectorVisitor& visit) const;

 private:
  sym::Substitution crossed_column(sym::Expr column) const;

  Builder& builder_;
  const CpuBlocking& blocking_;
  Stretch columns_;
  std::vector<int> coordinates_;  // a memory for each n axis, unless there is just one
};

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

// Memory that will soon be packed: `runs` runs of `length` elements, `pitch` apart.
struct Patch {
  int memory = 0;
  sym::Expr offset, pitch, runs, length;
};
// Fetches the runs that fall to one tile, so that memory works while the tiles do.
void fetch_runs(Builder& builder, const Patch& patch, Stretch runs);

// Elements that a side needs to turn its values round, if it is not read in the direction it is packed in.
sym::Expr a_staging_size(const CpuBlocking& blocking, sym::Expr rows);
sym::Expr b_staging_size(const CpuBlocking& blocking);

// Evaluates the sides for one batch element and one block of steps, and pads them to whole tiles.
class Packer {
 public:
  Packer(Builder& builder, const CpuBlocking& blocking, const sym::Substitution& batch, Stretch steps,
         const NanWatch& watch);
  void pack_a(Stretch rows, const Planes& to, const Planes& staging);
  void pack_b(const Slab& slab, const Planes& to, const Planes& staging);

  // A guess at what the next group or slab reads. It has no runs if there is none.
  Patch a_after(Stretch rows);
  Patch b_after(const Slab& slab);

 private:
  Patch patch_after(const Values& side, const plan::Axis& own, sym::Substitution first, sym::Expr count,
                    bool runs_along_k);
  void fetch_ahead(const Values& side, const sym::Substitution& at, sym::Expr outer);
  void pack_vector(const Values& side, const sym::Substitution& at, sym::Expr room, const Planes& to);
  void pack_line(const Values& side, const Axes& axes, Stretch stretch, const sym::Substitution& line,
                 sym::Expr outer, const Planes& to);
  void pack_step(const Slab& slab, const sym::Substitution& step, const Planes& to);
  void pad_lines(const Values& side, sym::Expr begin, sym::Expr end, const Planes& to);

  Builder& builder_;
  const CpuBlocking& blocking_;
  const sym::Substitution& batch_;
  Stretch steps_;
  const NanWatch& watch_;
};

// Where a strip's operands and states are.
struct Strip {
  Planes a, b, states;
  sym::Expr rows, vectors, steps;
  Value is_first;             // the states hold nothing yet
  std::optional<int> a_rows;  // a memory with the offset of each row of a, if those are not packed
  // If this holds, whole tiles give their states to `write` and not to memory.
  Value is_direct = tensor::boolean(false);
  std::function<void(sym::Expr row, sym::Expr column, const Values& states)> write;
};
// Reduces the steps into the states. `prefetch` is given each panel's number before its tile starts.
void multiply_strip(Builder& builder, const CpuBlocking& blocking, const Strip& strip, const NanWatch& watch,
                    const std::function<void(sym::Expr panel)>& prefetch);

// Takes finished strips to the kernel's outputs. If k is cut into pieces, their states go to scratch instead.
class ResultWriter {
 public:
  ResultWriter(Builder& builder, const CpuBlocking& blocking, const plan::Kernel& kernel, sym::Expr pieces);

  // Where the cells are. Both come before the tiles that fetch them.
  void note_columns(const Slab& slab);
  void note_rows(const sym::Substitution& batch, Stretch rows);
  void fetch(sym::Expr rows, sym::Expr panel);
  void write(const sym::Substitution& batch, sym::Expr piece, Stretch rows, const Slab& slab,
             const Planes& states);
  // Whether whole vectors can go straight from a tile's registers, so that memory takes them while the next
  // tile works.
  Value takes_registers() const;
  void write_register(sym::Expr row, sym::Expr column, const Values& states);
  // Follows the launch of the tiles.
  void launch_merge();

 private:
  void plan_offsets();
  Value fills_whole_lines();
  sym::Expr row_part() const;
  Outputs outputs_of(const Values& states) const;
  std::optional<sym::Expr> slope_of_plain_store(const Outputs& outputs) const;
  void store_whole(const plan::Output& output, sym::Expr row, sym::Expr column);
  void write_vector(const Outputs& outputs, sym::Expr row, sym::Expr column, sym::Expr room);

  Builder& builder_;
  const CpuBlocking& blocking_;
  const plan::Kernel& kernel_;
  sym::Expr pieces_, is_split_;             // the second is 0 or 1
  std::vector<tensor::TensorId> partials_;  // by state
  // The first output's, if it is a row's part plus a column's part.
  std::optional<sym::Expr> offset_;
  int row_offsets_ = 0, column_offsets_ = 0;  // memories
  Value streams_;
};

}  // namespace tdslc::loops
