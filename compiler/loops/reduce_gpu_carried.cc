// On a GPU the blocks that carry columns are persistent, and keep the states in registers.
#include "compiler/loops/carried.h"
#include "compiler/loops/reduce_gpu.h"

namespace tdslc::loops {

namespace {

constexpr int64_t kLongestSum = 1024;  // of rows, in one running state

}  // namespace

void launch_carried_gpu(VariantBuilder& variant, const Rows& rows, const Rows& columns) {
  const std::optional<Folds> folds = folds_at_cell(rows, columns);
  if (!folds) return variant.decline();
  const int64_t bytes = bytes_of_states(*folds);

  const sym::Expr height = rows.axes[0].extent;
  variant.assume_at_most(variant.tile(1024, 4), height);
  const int64_t values = variant.tuned("carried_values", bytes > 8 ? 8 : 16, {8, 16, 32});
  const gpu::RowSchedule schedule = gpu::keep_rows(variant, rows, values);
  // An SM has registers for one block of 512 threads, two of 256 or four of 128.
  const sym::Expr length = rows.inner[0].extent;
  sym::Expr resident = 1;
  for (const int64_t threads : {256, 128})
    resident =
        resident * (1 + sym::min(sym::floordiv(variant.tile(threads, 0) * values, sym::max(length, 1)), 1));
  gpu::Carried carried{*folds, variant.define("blocks", sym::max(variant.program().processors * resident,
                                                                 sym::ceildiv(height, kLongestSum)))};

  const Rows merging = merging_blocks(variant, columns, carried.blocks, carried.partials);
  gpu::launch_rows(variant, rows, schedule, "carrying", nullptr, &carried);
  gpu::launch_shared_columns(variant, merging, "merge");
}

}  // namespace tdslc::loops
