// On a GPU the blocks that carry columns are persistent, and keep the states in registers.
#include "compiler/loops/carried.h"
#include "compiler/loops/reduce_gpu.h"

namespace tdslc::loops::gpu {

namespace {

constexpr int64_t kLongestSum = 1024;  // of rows, in one running state

// The blocks that the GPU holds at once. An SM has registers for one block of 512 threads, two of 256 or four
// of 128.
sym::Expr count_resident(VariantBuilder& variant, const RowSchedule& schedule, sym::Expr length) {
  const sym::Expr vectors = sym::max(sym::ceildiv(sym::floordiv(length, schedule.lanes), schedule.pieces), 1);
  sym::Expr blocks = variant.program().processors;
  for (const int64_t threads : {256, 128})
    blocks = blocks * (1 + sym::min(sym::floordiv(variant.tile(threads, 0) * schedule.depth, vectors), 1));
  return blocks;
}

// The teams of blocks, each of which takes its own rows.
sym::Expr count_teams(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule) {
  constexpr int64_t kRowsForPartials = 32;  // so that those are a small part of the traffic
  const sym::Expr height = rows.axes[0].extent;
  const sym::Expr length = sym::max(rows.inner[0].extent, 1);
  const sym::Expr resident = variant.define("resident", count_resident(variant, schedule, length));
  const int64_t groups = schedule.staged_lanes != 0 ? 8 : 1;  // at least
  sym::Expr waves = sym::ceildiv(height * schedule.pieces, resident * groups * kLongestSum);
  // Teams of several blocks do not fill a wave exactly, which matters less the more waves there are.
  if (schedule.pieces != 1) {
    const sym::Expr affordable = sym::floordiv(height * schedule.pieces, resident * kRowsForPartials);
    waves = sym::max(waves, sym::min(affordable, 4));
  }
  const int64_t alike = schedule.peeled ? schedule.lanes : 1;
  return variant.define(
      "teams", sym::max(sym::floordiv(sym::max(waves, 1) * resident, schedule.pieces * alike), 1) * alike);
}

int64_t choose_values(VariantBuilder& variant, const Folds& folds) {
  return variant.tuned("carried_values", bytes_of_states(folds) > 8 ? 8 : 16, {8, 16, 32});
}

void launch_and_merge(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule,
                      const Rows& columns, Carried carried) {
  if (variant.is_declined()) return;
  carried.teams = count_teams(variant, rows, schedule);
  const Rows merging = merging_blocks(variant, columns, carried.teams, carried.partials);
  launch_rows(variant, rows, schedule, "carrying", nullptr, &carried);
  launch_shared_columns(variant, merging, "merge");
}

}  // namespace

void launch_carried(VariantBuilder& variant, const Rows& rows, const Rows& columns, Keeping keeping) {
  const std::optional<Folds> folds = folds_at_cell(rows, columns);
  if (!folds) return variant.decline();
  variant.assume_at_most(variant.tile(1024, 4), rows.axes[0].extent);
  const RowSchedule schedule = keep_rows(variant, rows, keeping, choose_values(variant, *folds));
  launch_and_merge(variant, rows, schedule, columns, {*folds});
}

void launch_odd_columns(VariantBuilder& variant, const Rows& columns) {
  const Pass& pass = columns.passes[0];
  if (!variant.is_cuda() || !columns.is_plane() || columns.passes.size() > 1 || !pass.links.empty() ||
      !columns.element_outputs.empty() || bytes_of_states(pass.folds) > kMostCarriedBytes) {
    return variant.decline();
  }
  const Rows rows{.axes = columns.inner, .inner = columns.axes, .passes = {pass}};
  variant.assume_at_most(variant.tile(128, 4), rows.axes[0].extent);
  const RowSchedule schedule = keep_rows(variant, rows, Keeping::Pieces, choose_values(variant, pass.folds));
  launch_and_merge(variant, rows, schedule, columns, {.folds = pass.folds, .is_alone = true});
}

}  // namespace tdslc::loops::gpu
