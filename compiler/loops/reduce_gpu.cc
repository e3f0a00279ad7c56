// Reductions on a GPU. Where memory runs along the reduced axes, a group of threads shares a row. Where it
// runs across them, a thread has a vector of rows to itself. Few rows are cut into pieces over many blocks.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/accumulator.h"
#include "compiler/loops/reduce.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using tensor::boolean;
using tensor::index;

namespace {

constexpr int64_t kLargestGroup = 512;  // leaves each thread 128 registers
constexpr int64_t kValuesInRegisters = 32;

struct Schedule {
  bool along_inner = true;
  int64_t lanes = 1;
  int64_t depth = 1;       // vectors that a thread has in flight
  sym::Expr group = 1;     // threads of a block that share a row
  sym::Expr pieces = 1;    // groups that share a row
  bool keeps_row = false;  // the group's vectors in flight are the whole row
};

class Lowering {
 public:
  Lowering(VariantBuilder& variant, const Rows& rows, const Schedule& schedule, const std::string& role)
      : rows_(rows),
        schedule_(schedule),
        builder_(variant, role, schedule.lanes),
        stride_(schedule.group * schedule.pieces) {}

  void launch(const Partials* partials = nullptr) {
    VariantBuilder& variant = builder_.variant();
    Axes grid = rows_.axes;
    if (!schedule_.along_inner) grid.back().extent = sym::floordiv(grid.back().extent, schedule_.lanes);
    grid.insert(grid.begin(), {sym::Expr::new_index("piece"), schedule_.pieces});
    const sym::Expr groups = variant.define("groups", count_points(grid));
    const sym::Expr threads = variant.define("threads", sym::max(schedule_.group, variant.tile(128, 64)));
    const sym::Expr in_block = variant.define("groups_in_block", sym::floordiv(threads, schedule_.group));

    const auto place = builder_.split(builder_.thread(), {{sym::Expr::new_index("group"), 0},
                                                          {sym::Expr::new_index("member"), schedule_.group}});
    member_ = in_block == 1 ? builder_.thread() : place[1];
    const sym::Expr group =
        builder_.let("group", builder_.block() * in_block + (in_block == 1 ? 0 : place[0]));
    const Value exists = sym::mod(groups, in_block) == 0 ? boolean(true) : less(group, groups);
    if (schedule_.group == 1) {
      builder_.branch(exists, [&] { build(builder_.split(group, grid), boolean(true), partials); });
    } else {
      // A group past the end still meets the others at shuffles and barriers, over an empty row.
      build(builder_.split(exists.is(1) ? group : sym::min(group, groups - 1), grid), exists, partials);
    }
    builder_.kernel().max_threads = static_cast<int>(variant.threads_up_to(kLargestGroup));
    builder_.launch_gpu(sym::ceildiv(groups, in_block), threads, describe());
  }

 private:
  std::string describe() const {
    const std::string vectors = fmt::format("{} by {} values", schedule_.depth, schedule_.lanes);
    const std::string pieces = schedule_.pieces == 1 ? "" : "; rows are cut into pieces";
    if (!schedule_.along_inner)
      return fmt::format("{}; a thread walks down {} at a time{}", rows_.describe(), vectors, pieces);
    const std::string group = schedule_.group.constant() ? sym::to_string(schedule_.group) : "a group of";
    return fmt::format("{}; {} threads {} {} each{}", rows_.describe(), group,
                       schedule_.keeps_row ? "keep a row in registers," : "stream a row, at a time", vectors,
                       pieces);
  }

  void build(std::vector<sym::Expr> coordinates, Value exists, const Partials* partials) {
    const sym::Expr piece = schedule_.pieces == 1 ? 0 : coordinates.front();
    coordinates.erase(coordinates.begin());
    if (!schedule_.along_inner) coordinates.back() = coordinates.back() * schedule_.lanes + builder_.lane();
    const Point point = point_at(rows_.axes, coordinates);
    const Rows row = rows_.at(builder_, point);
    slots_ = row.inner;
    if (schedule_.along_inner) slots_.back().extent = sym::floordiv(slots_.back().extent, schedule_.lanes);
    count_ = builder_.let("vectors", tensor::select(exists, index(count_points(slots_)), index(0)));
    first_ = builder_.let("first", piece * schedule_.group + member_);
    const Value writes_row = both(exists, equal(member_, 0));

    if (partials != nullptr) {
      const Values states = sweep(row.passes[0]);
      return builder_.branch(writes_row,
                             [&] { store(builder_, at(point, partials->outputs(rows_, piece, states))); });
    }
    Replacements known;
    for (const Pass& linked : row.passes) {
      for (const Pass& pass : schedule_.keeps_row ? linked.unlinked() : std::vector{linked}) {
        for (const auto& [placeholder, value] : pass.finish(sweep(pass.with(known)), less(0, count_)))
          known[placeholder] = value;
      }
    }
    if (!row.row_outputs.empty())
      builder_.branch(writes_row, [&] { store(builder_, replace(row.row_outputs, known)); });
    if (!row.element_outputs.empty()) store_elements(replace(row.element_outputs, known));
  }

  // The thread's vectors from one slot on.
  Layout layout_from(sym::Expr start, bool may_overrun) {
    Layout layout;
    for (int64_t k = 0; k < schedule_.depth; ++k) {
      const sym::Expr slot = start + first_ + stride_ * k;
      std::vector<sym::Expr> coordinates =
          slots_.size() == 1 ? std::vector{slot} : builder_.split(slot, slots_);
      if (schedule_.along_inner) coordinates.back() = coordinates.back() * schedule_.lanes + builder_.lane();
      layout.push_back(point_at(slots_, coordinates));
      if (may_overrun && !at_most(start + stride_ * (k + 1), count_).is(1))
        layout.back().is_inside = less(slot, count_);
    }
    return layout;
  }

  // Whole steps of the row go through `loop`, and what is left through `rest`.
  void stream(const Values& values, const std::function<void(sym::Expr end, sym::Expr step)>& loop,
              const std::function<void(const Layout&)>& rest) {
    builder_.branch(less(0, count_), [&] {
      std::vector<sym::Expr> indices;
      for (const plan::Axis& axis : slots_) indices.push_back(axis.index);
      builder_.hoist(values, indices);
      const sym::Expr step = builder_.let("step", stride_ * schedule_.depth);
      const sym::Expr end = builder_.split(count_, {{sym::Expr::new_index("steps"), 0},
                                                    {sym::Expr::new_index("left"), step}})[0] *
                            step;
      loop(end, step);
      builder_.branch(less(end, count_), [&] { rest(layout_from(end, true)); });
    });
  }

  Values reduce_points(const Pass& pass, const Layout& layout) {
    return pass.reduce_piece([&](const Folds& folds) {
      const Values states = fold_points(builder_, folds, layout);
      return schedule_.along_inner ? merge_lanes(builder_, folds, states) : states;
    });
  }

  Values sweep(const Pass& pass) {
    if (schedule_.keeps_row)
      return merge_threads(builder_, pass.reducer(), reduce_points(pass, whole_row()), schedule_.group);
    Accumulator states(builder_, pass.reducer(), !schedule_.along_inner);
    stream(
        pass.unlinked().front().terms(),
        [&](sym::Expr end, sym::Expr step) {
          states.add_loop(slots_.back().index.name(), 0, end, step,
                          [&](sym::Expr start) { return reduce_points(pass, layout_from(start, false)); });
        },
        [&](const Layout& layout) { states.add(reduce_points(pass, layout)); });
    return merge_threads(builder_, pass.reducer(), states.get(), schedule_.group);
  }

  void store_elements(const Outputs& outputs) {
    if (schedule_.keeps_row) {
      for (const Point& point : whole_row()) store(builder_, at(point, outputs));
      return;
    }
    stream(
        values_of(outputs),
        [&](sym::Expr end, sym::Expr step) {
          builder_.loop(slots_.back().index.name(), 0, end, step,
                        [&](sym::Expr start) { store(builder_, layout_from(start, false), outputs); });
        },
        [&](const Layout& layout) { store(builder_, layout, outputs); });
  }

  // Made once, so that every pass finds the values that the earlier ones loaded.
  const Layout& whole_row() {
    if (whole_row_.empty()) whole_row_ = layout_from(0, true);
    return whole_row_;
  }

  const Rows& rows_;
  Schedule schedule_;
  Builder builder_;
  sym::Expr stride_;  // between one thread's slots
  sym::Expr member_, first_, count_;
  Axes slots_;  // the row's axes, in vectors
  Layout whole_row_;
};

// The vectors of a row, if they are along it, and how many a thread loads at once.
Schedule choose_vectors(VariantBuilder& variant, const Rows& rows, bool along_inner) {
  Schedule schedule{.along_inner = along_inner};
  Values values = rows.terms();
  for (const Outputs* outputs : {&rows.row_outputs, &rows.element_outputs})
    std::ranges::copy(values_of(*outputs), std::back_inserter(values));
  Axes all = rows.axes;
  all.insert(all.end(), rows.inner.begin(), rows.inner.end());
  const plan::Axis& along = along_inner ? rows.inner.back() : rows.axes.back();
  const std::vector<Touch> touches = rows.touches(variant);
  if (can_vectorize(values, along.index)) schedule.lanes = choose_gpu_lanes(variant, touches, all, along);

  const bool is_narrow =
      std::ranges::any_of(touches, [](const Touch& touch) { return bytes_of(touch.type) < 4; });
  schedule.depth = along_inner && (schedule.lanes > 1 || !rows.bounds.empty()) ? 4
                   : is_narrow && schedule.lanes == 1                          ? 16
                                                                               : 8;
  if (rows.passes.size() > 1 || !rows.element_outputs.empty())
    schedule.depth = std::min<int64_t>(schedule.depth, 8);
  schedule.depth = is_large(rows.terms())
                       ? 1
                       : variant.tile(variant.tuned("reduce_vectors", schedule.depth, {2, 4, 8}), 2);
  return schedule;
}

sym::Expr count_vectors(const Rows& rows, const Schedule& schedule) {
  Axes slots = rows.inner;
  if (schedule.along_inner) slots.back().extent = sym::floordiv(slots.back().extent, schedule.lanes);
  return count_points(slots);
}

void choose_group(VariantBuilder& variant, const Rows& rows, int64_t most, Schedule& schedule) {
  constexpr int64_t kThreadsOfASector = 8;
  if (!schedule.along_inner) return;
  if (!rows.has_one_length()) {
    schedule.group = rows.bounds.empty() ? 32 : kThreadsOfASector;
    return;
  }
  const sym::Expr vectors = count_vectors(rows, schedule);
  const sym::Expr wanted =
      sym::max(sym::ceildiv(vectors, schedule.depth), sym::min(vectors, variant.tile(kThreadsOfASector, 1)));
  schedule.group = variant.define_power_of_two("group", sym::min(wanted, most));
  if (const auto depth = sym::ceildiv(vectors, schedule.group).constant())
    schedule.depth = std::clamp<int64_t>(*depth, 1, schedule.depth);
}

void launch_streaming(VariantBuilder& variant, const Rows& rows, Schedule schedule, const std::string& role) {
  const int64_t most = variant.tuned("row_threads", rows.element_outputs.empty() ? 256 : kLargestGroup,
                                     {32, 128, 256, kLargestGroup});
  choose_group(variant, rows, variant.tile(variant.threads_up_to(most), 64), schedule);
  Lowering(variant, rows, schedule, role).launch();
}

void launch_kept_rows(VariantBuilder& variant, const Rows& rows) {
  if (!rows.has_one_length() || is_large(rows.terms())) return variant.decline();
  Schedule schedule = choose_vectors(variant, rows, true);
  schedule.keeps_row = true;
  schedule.depth = variant.tile(
      std::min<int64_t>(variant.tuned("row_values", kValuesInRegisters, {16, 64}) / schedule.lanes, 8), 2);
  const int64_t most = variant.tile(variant.threads_up_to(kLargestGroup), 64);
  variant.assume_at_most(1, count_points(rows.inner));
  variant.assume_at_most(count_points(rows.inner), most * schedule.depth * schedule.lanes);
  choose_group(variant, rows, most, schedule);
  Lowering(variant, rows, schedule, "").launch();
}

void launch_pieces(VariantBuilder& variant, const Rows& rows, bool along_inner) {
  if (!rows.has_one_length()) return variant.decline();
  const sym::Expr length = count_points(rows.inner);
  variant.assume_at_most(count_points(rows.axes),
                         along_inner ? variant.tile(128, 5) : variant.tile(131072, 64));
  variant.assume_at_most(along_inner ? variant.tile(32768, 512) : variant.tile(256, 16), length);
  Schedule schedule = choose_vectors(variant, rows, along_inner);
  schedule.group = along_inner ? variant.tile(256, 32) : 1;

  // As many threads as are sure to run at once, since a second wave would leave most of the GPU idle.
  const sym::Expr threads_wanted = variant.program().processors * variant.tile(along_inner ? 1024 : 512, 64);
  const sym::Expr threads_of_a_piece = along_inner ? count_points(rows.axes) * schedule.group
                                                   : sym::floordiv(count_points(rows.axes), schedule.lanes);
  const sym::Expr most = sym::floordiv(count_vectors(rows, schedule), schedule.group * schedule.depth * 2);
  schedule.pieces = variant.define(
      "pieces", sym::max(sym::min(sym::floordiv(threads_wanted, threads_of_a_piece), most), 1));
  launch_in_pieces(
      variant, rows, schedule.pieces,
      [&](const Rows& pass, const Partials& partials) {
        Lowering(variant, pass, schedule, "pieces").launch(&partials);
      },
      [&](const Rows& merging) { launch_streaming(variant, merging, {.depth = 4}, "merge"); });
}

}  // namespace

void lower_reduce_gpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  using enum ChoiceBuilder::Strides;
  const bool along_inner = kernel.runs_along_inner;
  const bool sweeps_again =
      kernel.passes.size() > 1 || std::ranges::any_of(kernel.outputs, &plan::Output::spans_inner);
  for (const auto strides : {Contiguous, Any}) {
    // What a contraction leaves is thin, and not worth the code of every variant.
    if (kernel.contraction && strides == Contiguous) continue;
    choice.add(strides, [&](VariantBuilder& variant) {
      launch_pieces(variant, rows_of(variant, kernel), along_inner);
    });
    if (strides == Contiguous && along_inner && sweeps_again) {
      choice.add(strides,
                 [&](VariantBuilder& variant) { launch_kept_rows(variant, rows_of(variant, kernel)); });
    }
    choice.add(strides, [&](VariantBuilder& variant) {
      const Rows rows = rows_of(variant, kernel);
      launch_streaming(variant, rows, choose_vectors(variant, rows, along_inner), "streaming");
    });
  }
}

}  // namespace tdslc::loops
