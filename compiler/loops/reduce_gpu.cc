// The variants of a reduction on a GPU, and their schedules.
#include "compiler/loops/reduce_gpu.h"

#include <algorithm>

#include "compiler/loops/reduce_gpu_staging.h"
#include "compiler/optimize/cost.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

namespace gpu {

namespace {

constexpr int64_t kValuesInRegisters = 32;
constexpr int64_t kMostKeptVectors = 8;
constexpr int64_t kThreadsOfALine = 8;
constexpr int64_t kColumnThreads = 256;

// Whether rows start on a vector.
enum class Starts : uint8_t {
  Aligned,   // assumed where sizes allow it, and otherwise vectors are shorter
  Anywhere,  // declined where sizes show that they are aligned
  Either,    // whichever serves all sizes
};

Values all_values(const Rows& rows) {
  Values values = rows.terms();
  for (const Outputs* outputs : {&rows.row_outputs, &rows.element_outputs})
    std::ranges::copy(values_of(*outputs), std::back_inserter(values));
  return values;
}

Axes all_axes(const Rows& rows) {
  Axes all = rows.axes;
  all.insert(all.end(), rows.inner.begin(), rows.inner.end());
  return all;
}

// Fills in the lanes and the start of rows that are worth peeling, and not known to be aligned.
void peel(VariantBuilder& variant, const Rows& rows, RowSchedule& schedule) {
  const plan::Axis& along = rows.inner.back();
  if (!variant.is_contiguous() || rows.inner.size() > 1 || !rows.has_one_length()) return;
  const std::vector<Touch> largest = largest_along(rows.touches(variant), all_axes(rows), along);
  if (largest.empty()) return;
  int64_t lanes = 16;
  for (const Touch& touch : largest) lanes = aligned_elements(touch.type, lanes);
  const sym::Expr start = largest[0].offset - along.index;
  const auto is_known = [&](sym::Expr variable) {
    return !variable.uses_indices() || std::ranges::count(rows.axes, variable, &plan::Axis::index) > 0;
  };
  const auto is_aligned = [&](sym::Expr offset) {
    return sizes_that_align(offset, lanes) == std::vector<sym::Expr>();
  };
  const Value is_long = at_most(variant.tile(16, 2) * lanes, along.extent);
  if ((is_aligned(start) && is_aligned(along.extent)) || !std::ranges::all_of(start.variables(), is_known) ||
      !variant.is_possible(is_long)) {
    return;
  }
  variant.assume(is_long);
  schedule.lanes = lanes;
  schedule.peeled = start;
}

// The vectors of a row, if they are along it, and how many a thread loads at once.
RowSchedule choose_vectors(VariantBuilder& variant, const Rows& rows, bool along_inner, Starts starts) {
  RowSchedule schedule{.along_inner = along_inner, .most_threads = variant.threads_up_to(kLargestGroup)};
  const plan::Axis& along = along_inner ? rows.inner.back() : rows.axes.back();
  const std::vector<Touch> touches = rows.touches(variant);
  if (can_vectorize(all_values(rows), along.index)) {
    // Where the length is known, so is whether the aligned variant would serve.
    if (along_inner && (starts != Starts::Aligned || along.extent.constant())) peel(variant, rows, schedule);
    if (!schedule.peeled) schedule.lanes = choose_gpu_lanes(variant, touches, all_axes(rows), along);
  }
  if (starts == Starts::Anywhere && (!schedule.peeled || along.extent.constant())) variant.decline();

  const bool is_narrow =
      std::ranges::any_of(touches, [](const Touch& touch) { return bytes_of(touch.type) < 4; });
  schedule.depth = along_inner && (schedule.lanes > 1 || !rows.bounds.empty()) ? 4
                   : is_narrow && schedule.lanes == 1                          ? 16
                                                                               : 8;
  if (!along_inner && schedule.lanes > 1 && largest_along(touches, all_axes(rows), along).size() > 1)
    schedule.depth = 4;
  // Each load in flight holds a register, and its address two.
  const auto is_streamed = [&](const Touch& touch) { return touch.offset.uses(rows.inner.back().index); };
  if (!along_inner && schedule.lanes == 1 && std::ranges::count_if(touches, is_streamed) > 2)
    schedule.depth = 4;
  if (rows.passes.size() > 1 || !rows.element_outputs.empty())
    schedule.depth = std::min<int64_t>(schedule.depth, 8);
  schedule.depth = is_large(rows.terms())
                       ? 1
                       : variant.tile(variant.tuned("reduce_vectors", schedule.depth, {2, 4, 8}), 2);
  return schedule;
}

sym::Expr count_vectors(const Rows& rows, const RowSchedule& schedule) {
  Axes slots = rows.inner;
  if (schedule.along_inner) slots.back().extent = sym::floordiv(slots.back().extent, schedule.lanes);
  return count_points(slots);
}

// The threads of a block that share a row which lies along them, or one piece of it.
void choose_group(VariantBuilder& variant, const Rows& rows, int64_t most, RowSchedule& schedule) {
  if (rows.has_one_length()) {
    const sym::Expr vectors = sym::ceildiv(count_vectors(rows, schedule), schedule.pieces);
    // Loads meet again in the level 1 cache, but stores must fill their sectors at once.
    const auto is_narrow = [&](const plan::Output& output) {
      return schedule.lanes == 1 || schedule.lanes * bytes_of(output.value.type()) < 16;
    };
    const int64_t together = std::ranges::any_of(rows.element_outputs, is_narrow) ? kThreadsOfALine : 2;
    const sym::Expr fewest = schedule.peeled && !vectors.constant()
                                 ? 2 * schedule.lanes
                                 : sym::min(vectors, variant.tile(together, 1));
    const sym::Expr wanted =
        sym::max(sym::ceildiv(vectors, schedule.depth), schedule.is_cluster ? kWarp : fewest);
    schedule.group = variant.define_power_of_two("group", sym::min(wanted, most));
    if (const auto depth = sym::ceildiv(vectors, schedule.group).constant())
      schedule.depth = std::clamp<int64_t>(*depth, 1, schedule.depth);
  } else {
    schedule.group = rows.bounds.empty() ? kWarp : kThreadsOfALine;
  }
  schedule.threads = schedule.is_cluster ? schedule.group : sym::max(schedule.group, variant.tile(128, 64));
}

// Neighbouring threads take up to `width` neighbouring vectors of rows, and the block's others share those.
void share_columns(VariantBuilder& variant, const Rows& rows, int64_t width, RowSchedule& schedule) {
  const sym::Expr vectors = sym::floordiv(count_points(rows.axes), schedule.lanes);
  schedule.threads = schedule.most_threads = variant.tile(kColumnThreads, kWarp);
  schedule.group = variant.define(
      "group",
      sym::floordiv(schedule.threads, variant.define_power_of_two("width", sym::min(vectors, width))));
}

// How many rows a group takes at once: to keep enough loads in flight, or to share those that all rows make.
int64_t choose_jam(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule) {
  constexpr size_t kLargestBody = 60;  // nodes
  if (!variant.is_contiguous() || rows.axes.empty() || !rows.has_one_length() ||
      tensor::postorder(all_values(rows)).size() > kLargestBody) {
    return 1;
  }
  int64_t own_bytes = 0;
  int64_t shared_bytes = 0;
  for (const Touch& touch : touches_of(variant, rows.terms(), {})) {
    if (!touch.offset.uses(rows.inner.back().index)) continue;
    (touch.offset.uses(rows.axes.back().index) ? own_bytes : shared_bytes) += bytes_of(touch.type);
  }
  const int64_t in_flight = std::max<int64_t>(own_bytes, 1) * schedule.lanes * schedule.depth;
  const bool is_short = count_vectors(rows, schedule).constant().has_value() && in_flight <= 32;
  const int64_t usual = shared_bytes >= own_bytes && !schedule.keeps_row ? 4
                        : !is_short                                      ? 1
                        : in_flight <= 16                                ? 4
                                                                         : 2;
  const int64_t count =
      variant.tile(variant.tuned("rows_at_once", usual, {1, 2, 4, 8}), std::min<int64_t>(usual, 2));
  // Where the rows turn out to be few, jamming them is still better than the variants that follow.
  const sym::Expr height = rows.axes.back().extent;
  const int64_t alike = schedule.peeled ? schedule.lanes : 1;
  const Value has_enough = height.constant()
                               ? at_most(variant.tile(1024, std::max<int64_t>(alike, 2)) * count, height)
                           : schedule.peeled ? at_most(alike, height)
                                             : tensor::boolean(true);
  if (count == 1 || !variant.is_possible(has_enough)) return 1;
  variant.assume(has_enough);
  return count;
}

void launch_jammed(VariantBuilder& variant, const Rows& rows, RowSchedule schedule, const std::string& role) {
  const int64_t count = choose_jam(variant, rows, schedule);
  // Misaligned loads take more registers, and so do addresses that are not known in advance.
  if (count > 1 && (schedule.peeled || !schedule.group.constant()) && !schedule.keeps_row)
    schedule.depth = std::min<int64_t>(schedule.depth, 2);
  // Rows that are peeled together must start alike.
  launch_rows(variant, count == 1 ? rows : jammed(rows, count, schedule.peeled ? schedule.lanes : 1),
              schedule, role);
}

void launch_streaming(VariantBuilder& variant, const Rows& rows, bool along_inner, Starts starts) {
  RowSchedule schedule = choose_vectors(variant, rows, along_inner, starts);
  schedule.threads = variant.tile(128, 64);
  if (!along_inner) return launch_rows(variant, rows, schedule, "streaming");
  const int64_t most = variant.tuned("row_threads", rows.element_outputs.empty() ? 256 : kLargestGroup,
                                     {32, 128, 256, kLargestGroup});
  choose_group(variant, rows, variant.tile(variant.threads_up_to(most), 64), schedule);
  launch_jammed(variant, rows, schedule, "streaming");
}

RowSchedule keep(VariantBuilder& variant, const Rows& rows, RowSchedule schedule, int64_t depth) {
  schedule.keeps_row = true;
  schedule.merges_often = !schedule.is_cluster || variant.tuned("cluster_merges_often", 0, {1}) == 1;
  schedule.depth = variant.tile(depth, 2);
  const int64_t most = variant.tile(schedule.most_threads, 64);
  variant.assume_at_most(1, count_points(rows.inner));
  variant.assume_at_most(count_points(rows.inner), schedule.pieces * most * schedule.depth * schedule.lanes);
  choose_group(variant, rows, most, schedule);
  return schedule;
}

bool can_keep(const Rows& rows) { return rows.has_one_length() && !is_large(rows.terms()); }

int64_t kept_vectors(int64_t values, int64_t lanes) {
  return std::max<int64_t>(std::min(values / lanes, 2 * kMostKeptVectors) / (lanes <= 2 ? 2 : 1), 1);
}

int64_t choose_kept_values(const VariantBuilder& variant) {
  return variant.tuned("row_values", kValuesInRegisters, {16, 64});
}

// That a row has no aligned vectors worth having. Where its length is known, half a vector is.
Value is_misaligned(sym::Expr length, int64_t lanes) {
  return less(0, sym::mod(length, length.constant() ? std::max<int64_t>(lanes / 2, 1) : lanes));
}

RowSchedule stage(VariantBuilder& variant, const Rows& rows, int64_t values) {
  constexpr int64_t kMostLanes = 8;
  const std::vector<Touch> runs = runs_of(variant, rows);
  const int64_t threads = variant.tile(128, 64);
  RowSchedule schedule{.threads = threads, .most_threads = threads, .keeps_row = true, .merges_often = true};
  int64_t whole_lanes = 16;
  for (const Touch& run : runs) whole_lanes = aligned_elements(run.type, whole_lanes);
  schedule.staged_lanes = std::min(whole_lanes, kMostLanes);
  if (!variant.is_cuda() || runs.empty() || runs.size() > 8 || schedule.staged_lanes < 4) variant.decline();
  schedule.staged_values = variant.tile(runs.size() <= 4 ? 16 : 8, kMostLanes);  // 32 KB a block at most

  const sym::Expr length = count_points(rows.inner);
  schedule.depth =
      variant.tile(std::min({values, schedule.staged_values, int64_t{length.constant() ? 16 : 8}}), 2);
  variant.assume_at_most(variant.tile(1024, 4), count_points(rows.axes));
  variant.assume_at_most(length,
                         std::min<int64_t>(threads / kMostLanes * schedule.depth, 16 * whole_lanes) - 1);
  // Where the length is not known, a row of a vector or two would leave most of a thread's slots empty.
  const Value is_tiny = length.constant() ? tensor::boolean(false) : at_most(length, variant.tile(16, 0));
  variant.assume_at_most(1, length);
  variant.assume(tensor::either(is_tiny, is_misaligned(length, whole_lanes)));
  schedule.group = variant.define_power_of_two("group", sym::ceildiv(length, schedule.depth));
  schedule.depth = sym::ceildiv(length, schedule.group).constant().value_or(schedule.depth);
  return schedule;
}

// For rows that are longer than one block's registers hold.
RowSchedule share_in_cluster(VariantBuilder& variant, const Rows& rows, int64_t values) {
  if (!variant.is_cuda()) variant.decline();
  variant.assume_compute_capability(90);
  RowSchedule schedule = choose_vectors(variant, rows, true, Starts::Either);
  const int64_t vectors = variant.tile(kLargestGroup * kept_vectors(values, schedule.lanes), 128);
  variant.assume_at_most(vectors * schedule.lanes + 1, count_points(rows.inner));
  schedule.is_cluster = true;
  schedule.pieces = variant.tile(variant.tuned("cluster_blocks", 8, {2, 4}), 4);
  return schedule;
}

RowSchedule keep_in_pieces(VariantBuilder& variant, const Rows& rows, int64_t values) {
  RowSchedule schedule = choose_vectors(variant, rows, true, Starts::Either);
  if (!schedule.peeled || schedule.lanes < 8 || schedule.lanes > values) variant.decline();
  const sym::Expr length = count_points(rows.inner);
  variant.assume(is_misaligned(length, schedule.lanes));
  schedule.keeps_row = true;
  schedule.depth = variant.tile(kept_vectors(values, schedule.lanes), 2);
  const int64_t threads = variant.tile(kColumnThreads, 64);
  schedule.pieces = variant.define(
      "pieces", sym::max(sym::ceildiv(sym::floordiv(length, schedule.lanes), threads * schedule.depth), 1));
  choose_group(variant, rows, threads, schedule);
  return schedule;
}

void launch_kept_rows(VariantBuilder& variant, const Rows& rows, Keeping keeping) {
  RowSchedule schedule = keep_rows(variant, rows, keeping, choose_kept_values(variant));
  if (variant.is_declined()) return;
  if (keeping == Keeping::Staged) return launch_rows(variant, rows, schedule, "staged");
  if (keeping != Keeping::Cluster) return launch_jammed(variant, rows, schedule, "");
  // While a cluster merges and stores, memory would be idle.
  const int64_t ahead = variant.tuned("cluster_threads_ahead", 512, {0, 256, 1024});
  if (!rows.axes.empty())
    schedule.ahead = variant.define(
        "ahead", sym::floordiv(variant.program().processors * ahead, schedule.group * schedule.pieces));
  launch_rows(variant, rows, schedule, "cluster");
}

// Rows that are too long for a cluster's registers too. So few are under way at once that later sweeps find
// them in the level 2 cache.
void launch_streaming_clusters(VariantBuilder& variant, const Rows& rows) {
  if (!rows.has_one_length()) return variant.decline();
  const int64_t values = choose_kept_values(variant);
  RowSchedule schedule = share_in_cluster(variant, rows, values);
  const int64_t kept = variant.tile(kLargestGroup * kept_vectors(values, schedule.lanes), 128);
  variant.assume_at_most(schedule.pieces * kept * schedule.lanes + 1, count_points(rows.inner));
  variant.assume_at_most(variant.tile(32, 2), count_points(rows.axes));
  if (variant.is_declined()) return;
  schedule.threads = schedule.group = schedule.most_threads =
      variant.tile(variant.tuned("cluster_threads", kLargestGroup, {256, 1024}), 64);
  if (schedule.lanes == 4 && schedule.depth == 4) schedule.depth = 8;
  launch_rows(variant, rows, schedule, "cluster_streaming");
}

void launch_pieces(VariantBuilder& variant, const Rows& rows, bool along_inner) {
  if (!rows.has_one_length()) return variant.decline();
  const sym::Expr length = count_points(rows.inner);
  variant.assume_at_most(count_points(rows.axes),
                         along_inner ? variant.tile(128, 5) : variant.tile(131072, 64));
  variant.assume_at_most(along_inner ? variant.tile(32768, 512) : variant.tile(256, 16), length);
  RowSchedule schedule = choose_vectors(variant, rows, along_inner, Starts::Aligned);
  const int64_t threads = variant.tile(kColumnThreads, kWarp);
  const int64_t width = along_inner ? 1 : variant.tile(variant.tuned("column_threads", 32, {8, 16}), 4);
  if (along_inner) {
    schedule.threads = schedule.group = threads;
  } else {
    share_columns(variant, rows, width, schedule);
  }

  // One wave of blocks.
  const sym::Expr wanted =
      variant.program().processors *
      variant.tuned("piece_blocks", along_inner || schedule.lanes == 1 ? 4 : 2, {2, 4, 8, 16});
  const sym::Expr of_a_piece =
      sym::ceildiv(count_points(rows.axes), along_inner ? 1 : width * schedule.lanes);
  const sym::Expr most = sym::floordiv(count_vectors(rows, schedule), threads / width * schedule.depth * 2);
  schedule.pieces = variant.define("pieces", sym::max(sym::min(sym::floordiv(wanted, of_a_piece), most), 1));
  if (schedule.pieces == 1) return launch_rows(variant, rows, schedule, "");
  launch_in_pieces(
      variant, rows, schedule.pieces,
      [&](const Rows& pass, const Partials& partials) {
        launch_rows(variant, pass, schedule, "pieces", &partials);
      },
      [&](const Rows& merging) {
        if (!along_inner) return launch_shared_columns(variant, merging, "merge");
        RowSchedule one_by_one{.depth = 4, .most_threads = variant.threads_up_to(kLargestGroup)};
        choose_group(variant, merging, threads, one_by_one);
        launch_rows(variant, merging, one_by_one, "merge");
      });
}

// The kernel at the first point of an axis.
plan::Kernel without_axis(plan::Kernel kernel, sym::Expr index) {
  const Point first = {{{index, 0}}};
  std::erase_if(kernel.axes, [&](const plan::Axis& axis) { return axis.index == index; });
  kernel.outputs = at(first, kernel.outputs);
  for (Value& reduction : kernel.passes[0].reductions) reduction = at(first, reduction);
  return kernel;
}

}  // namespace

RowSchedule keep_rows(VariantBuilder& variant, const Rows& rows, Keeping keeping, int64_t values) {
  if (!can_keep(rows)) {
    variant.decline();
    return {};
  }
  if (keeping == Keeping::Staged) return stage(variant, rows, values);
  if (keeping == Keeping::Pieces) return keep_in_pieces(variant, rows, values);
  const RowSchedule schedule =
      keeping == Keeping::Cluster
          ? share_in_cluster(variant, rows, values)
          : choose_vectors(variant, rows, true,
                           keeping == Keeping::Aligned ? Starts::Aligned : Starts::Anywhere);
  return keep(variant, rows, schedule, kept_vectors(values, schedule.lanes));
}

void launch_shared_columns(VariantBuilder& variant, const Rows& rows, const std::string& role) {
  const int64_t threads = variant.tile(kColumnThreads, kWarp);
  RowSchedule schedule{
      .along_inner = false, .depth = variant.tile(8, 2), .threads = threads, .most_threads = threads};
  schedule.group = variant.define_power_of_two(
      "group", sym::min(sym::ceildiv(count_points(rows.inner), 2 * schedule.depth), threads / 2));
  launch_rows(variant, rows, schedule, role);
}

void launch_small(VariantBuilder& variant, const Rows& rows, bool along_inner, const std::string& role) {
  if (!can_keep(rows)) return variant.decline();
  RowSchedule schedule = choose_vectors(variant, rows, along_inner, Starts::Aligned);
  if (!along_inner) {
    share_columns(variant, rows, variant.tuned("small_column_threads", 4, {2, 8}), schedule);
    return launch_rows(variant, rows, schedule, role);
  }
  schedule = keep(variant, rows, schedule, kept_vectors(choose_kept_values(variant), schedule.lanes));
  const bool has_many = variant.is_possible(at_most(variant.tile(2048, 8), count_points(rows.axes)));
  const int64_t count = variant.tuned("small_rows_at_once", has_many ? 2 : 1, {1, 2, 4});
  launch_rows(variant, count == 1 ? rows : jammed(rows, count, schedule.peeled ? schedule.lanes : 1),
              schedule, role);
}

void lower_single_row(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  choice.add(ChoiceBuilder::Strides::Contiguous, [&](VariantBuilder& variant) {
    const plan::Axis& m = kernel.contraction->m[0];
    if (!variant.is_possible(equal(m.extent, 1))) return variant.decline();
    variant.assume_one(m.extent);
    const Rows rows = rows_of(variant, without_axis(kernel, m.index));
    const auto runs_across = [&](const Touch& touch) {
      return touch.slope(rows.axes.back().index) == 1 && touch.offset.uses(rows.inner.back().index);
    };
    std::ranges::any_of(rows.touches(variant), runs_across)
        ? launch_pieces(variant, rows, false)
        : launch_streaming(variant, rows, true, Starts::Aligned);
  });
}

}  // namespace gpu

void lower_reduce_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  using enum ChoiceBuilder::Strides;
  using gpu::Starts;
  const bool along_inner = kernel.runs_along_inner;
  const bool sweeps_again =
      kernel.passes.size() > 1 || std::ranges::any_of(kernel.outputs, &plan::Output::spans_inner);
  const auto add = [&](ChoiceBuilder::Strides strides, auto launch, auto... arguments) {
    choice.add(strides,
               [&](VariantBuilder& variant) { launch(variant, rows_of(variant, kernel), arguments...); });
  };
  // What a contraction leaves is thin, and not worth the code of every variant.
  if (!kernel.contraction) {
    if (along_inner && sweeps_again) {
      using enum gpu::Keeping;
      for (const gpu::Keeping keeping : {Staged, Aligned, Peeled, Cluster})
        add(Contiguous, gpu::launch_kept_rows, keeping);
      add(Contiguous, gpu::launch_streaming_clusters);
    }
    // Short rows of a known length do as well when a group takes several at once.
    const auto is_known = [](const tensor::Range& range) { return range.end.is_constant(); };
    if (along_inner && !sweeps_again && !std::ranges::all_of(kernel.inner, is_known))
      add(Contiguous, gpu::launch_kept_rows, gpu::Keeping::Staged);
    if (!along_inner) add(Contiguous, gpu::launch_odd_columns);
    add(Contiguous, gpu::launch_pieces, along_inner);
    add(Contiguous, gpu::launch_streaming, along_inner, Starts::Aligned);
  }
  add(Any, gpu::launch_pieces, along_inner);
  if (!kernel.contraction && along_inner) add(Contiguous, gpu::launch_streaming, true, Starts::Anywhere);
  add(Any, gpu::launch_streaming, along_inner, Starts::Aligned);
}

}  // namespace tdslc::loops
