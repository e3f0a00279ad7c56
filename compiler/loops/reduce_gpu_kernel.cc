// The kernel of a Reduce schedule on a GPU. Where memory runs along the reduced axes, neighbouring threads
// share a row. Where it runs across them, they have neighbouring vectors of rows.
#include <fmt/format.h>

#include <algorithm>

#include "compiler/loops/accumulator.h"
#include "compiler/loops/reduce_gpu.h"
#include "compiler/loops/reduce_gpu_staging.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::gpu {

using tensor::boolean;
using tensor::index;

namespace {

plan::Axis axis(const std::string& name, sym::Expr extent) { return {sym::Expr::new_index(name), extent}; }

class Lowering {
 public:
  Lowering(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule, const std::string& role)
      : rows_(rows),
        schedule_(schedule),
        threads_(variant.define("threads", schedule.threads)),
        in_block_(variant.define_power_of_two(
            "groups_in_block",
            schedule.threads == schedule.group ? 1 : sym::floordiv(threads_, schedule.group))),
        builder_(variant, role, std::max(schedule.lanes, schedule.staged_lanes)),
        stride_(schedule.group * schedule.pieces) {
    if (schedule.peeled) builder_.assume_no_multiples();
    const bool is_outer = schedule.along_inner;
    const auto place = builder_.split(builder_.thread(),
                                      {axis(is_outer ? "group" : "member", 0),
                                       is_outer ? axis("member", schedule.group) : axis("group", in_block_)});
    const sym::Expr thread = builder_.thread();
    own_group_ = in_block_ == 1 ? 0 : schedule.group == 1 ? thread : place[is_outer ? 0 : 1];
    member_ = schedule.group == 1 ? 0 : in_block_ == 1 ? thread : place[is_outer ? 1 : 0];
    if (schedule.staged_lanes != 0) {
      staging_.emplace(builder_, rows, schedule.most_threads, schedule.most_threads * schedule.staged_values);
      rounds_ = variant.define("rounds", sym::floordiv(schedule.group * schedule.staged_values,
                                                       sym::max(rows.inner[0].extent, 1)));
    }
  }

  void launch(const Partials* partials) {
    if (staging_) {
      for_rows_from(builder_.let("first_row", builder_.block() * in_block_ * rounds_),
                    [&](const Point& row, Value exists) { reduce_row(row, 0, exists); });
      return finish(sym::ceildiv(rows_.axes[0].extent, in_block_ * rounds_), "");
    }
    Axes grid = rows_.axes;
    if (!schedule_.along_inner) grid.back().extent = sym::floordiv(grid.back().extent, schedule_.lanes);
    const auto piece_at = static_cast<ptrdiff_t>(schedule_.is_cluster ? grid.size() : 0);
    if (schedule_.pieces != 1) grid.insert(grid.begin() + piece_at, axis("piece", schedule_.pieces));
    const sym::Expr groups = builder_.variant().define("groups", count_points(grid));
    const auto build_group = [&](sym::Expr group, Value exists) {
      std::vector<sym::Expr> coordinates = builder_.split(group, grid);
      const sym::Expr piece = schedule_.pieces == 1 ? 0 : coordinates[piece_at];
      if (schedule_.pieces != 1) coordinates.erase(coordinates.begin() + piece_at);
      if (!schedule_.along_inner) coordinates.back() = coordinates.back() * schedule_.lanes + builder_.lane();
      const Point point = point_at(rows_.axes, coordinates);
      partials != nullptr ? reduce_piece(point, piece, exists, *partials)
                          : static_cast<void>(reduce_row(point, piece, exists));
    };

    if (schedule_.is_cluster) {
      builder_.kernel().matrix_needs.cluster = static_cast<int>(*schedule_.pieces.constant());
      builder_.emit(Matrix{.op = Matrix::Op::SyncCluster});
    }
    const sym::Expr group = builder_.let("group", builder_.block() * in_block_ + own_group_);
    const Value exists = sym::mod(groups, in_block_) == 0 ? boolean(true) : less(group, groups);
    if (schedule_.group == 1) {
      builder_.branch(exists, [&] { build_group(group, boolean(true)); });
    } else {
      // A group past the end still meets the others at shuffles and barriers, over an empty row.
      build_group(exists.is(1) ? group : sym::min(group, groups - 1), exists);
    }
    finish(sym::ceildiv(groups, in_block_), "");
  }

  void launch_carrying(const Carried& carried) {
    const sym::Expr block = builder_.block();
    const auto place = builder_.split(block, {axis("team", 0), axis("piece", schedule_.pieces)});
    const sym::Expr team = schedule_.pieces == 1 ? block : place[0];
    const sym::Expr piece = schedule_.pieces == 1 ? 0 : place[1];
    const tensor::Reducer reducer = tuple_of(carried.folds);
    std::vector<Accumulator> columns;
    columns.reserve(schedule_.depth + count_ends());
    for (int64_t k = 0; k < schedule_.depth + count_ends(); ++k)
      columns.emplace_back(builder_, reducer, k < schedule_.depth && schedule_.lanes > 1);

    const sym::Expr at_once = in_block_ * rounds_;
    const sym::Expr first =
        builder_.let("first_row", sym::floordiv(team, rows_apart()) * rows_apart() * at_once +
                                      sym::mod(team, rows_apart()));
    schedule_.ahead = builder_.let("step", carried.teams * at_once);
    builder_.loop("rows", first, rows_.axes[0].extent, schedule_.ahead, [&](sym::Expr from) {
      for_rows_from(from, [&](const Point& row, Value exists) {
        Replacements known;
        if (carried.is_alone) {
          hold_row(row, piece, exists);
        } else {
          known = reduce_row(row, piece, exists);
        }
        Folds folds = Pass{carried.folds}.with(known).folds;
        for (Fold& fold : folds) fold.terms = at(row, fold.terms);
        for (size_t k = 0; k < columns.size(); ++k) columns[k].add(fold_points(builder_, folds, {cell(k)}));
      });
      // Otherwise a later merge keeps this row's readers of shared memory ahead of the next row's writers.
      if (sweeps_ == 1 && !staging_) builder_.emit(Barrier{});
    });

    enter_row({{{rows_.axes[0].index, first}}}, piece, boolean(true));
    for (size_t k = 0; k < columns.size(); ++k) {
      const Values states = merge_across(builder_, reducer, columns[k].get(), schedule_.group,
                                         in_block_ == 1 ? schedule_.group : threads_, schedule_.most_threads);
      const sym::Expr column = cell(k).coordinates.at(rows_.inner[0].index);
      Outputs outputs;
      for (size_t state = 0; state < states.size(); ++state)
        outputs.push_back({carried.partials[state], {index(team), index(column)}, states[state]});
      builder_.branch(both(equal(own_group_, 0), cell(k).is_inside), [&] { store(builder_, outputs); });
    }
    builder_.kernel().resident_blocks =
        static_cast<int>(kLargestGroup / threads_.constant().value_or(schedule_.most_threads));
    finish(carried.teams * schedule_.pieces,
           "; they carry the reductions down their columns from row to row");
  }

 private:
  // Rows that are a multiple of the lanes apart start alike, so a thread has the same columns of each.
  int64_t rows_apart() const { return schedule_.peeled ? schedule_.lanes : 1; }

  // This group's share of the rows that a block takes at once.
  void for_rows_from(sym::Expr first, const std::function<void(const Point&, Value exists)>& body) {
    const plan::Axis& down = rows_.axes[0];
    const auto take = [&](sym::Expr row) {
      const bool may_overrun = in_block_ * rounds_ != 1;
      body({{{down.index,
              builder_.let(down.index.name(), may_overrun ? sym::min(row, down.extent - 1) : row)}}},
           may_overrun ? less(row, down.extent) : boolean(true));
    };
    if (!staging_) return take(first + own_group_ * rows_apart());
    staging_->fill(first, in_block_ * rounds_);
    if (schedule_.ahead != 0) staging_->prefetch(schedule_.ahead);
    builder_.loop("round", 0, rounds_, 1,
                  [&](sym::Expr round) { take(first + round * in_block_ + own_group_); });
    staging_->drain();
  }

  void finish(sym::Expr blocks, const std::string& remark) {
    builder_.kernel().max_threads = static_cast<int>(schedule_.most_threads);
    builder_.launch_gpu(blocks, threads_, rows_.describe() + "; " + describe() + remark);
  }

  std::string describe() const {
    const std::string vectors = fmt::format("{} by {} values", schedule_.depth, schedule_.lanes);
    const std::string group = schedule_.group.constant() ? sym::to_string(schedule_.group) : "a group of";
    const std::string pieces = schedule_.is_cluster    ? fmt::format("; a cluster of {} blocks shares it",
                                                                     sym::to_string(schedule_.pieces))
                               : schedule_.pieces == 1 ? ""
                                                       : "; rows are cut into pieces";
    if (!schedule_.along_inner) {
      return fmt::format("{} down {} at a time{}",
                         schedule_.group == 1 ? "a thread walks" : group + " threads walk", vectors, pieces);
    }
    return fmt::format("{} threads {} {} each{}{}", group,
                       schedule_.keeps_row ? "keep a row in registers," : "stream a row, at a time", vectors,
                       pieces,
                       schedule_.peeled ? "; its ends are peeled"
                       : staging_       ? "; rows pass through shared memory"
                                        : "");
  }

  // The cells in no vector that a thread may have. A symbolic group has a thread for each.
  int64_t count_ends() const {
    const int64_t most = 2 * schedule_.lanes - 2;
    return schedule_.peeled ? (most - 1) / stride_.constant().value_or(most) + 1 : 0;
  }

  // Of a kept row: its vectors, and then its ends.
  const Point& cell(size_t k) const {
    return k < whole_row_.size() ? whole_row_[k] : ends_[k - whole_row_.size()];
  }

  // Works out which cells of the row at a point this thread takes.
  Rows enter_row(const Point& point, sym::Expr piece, Value exists) {
    Rows row = rows_.at(builder_, point);
    slots_ = row.inner;
    first_ = builder_.let("first", piece * schedule_.group + member_);
    if (schedule_.peeled) {
      peel(point, exists);
    } else {
      if (schedule_.along_inner) slots_.back().extent = sym::floordiv(slots_.back().extent, schedule_.lanes);
      fewest_ = count_ = count_if(exists, "vectors", count_points(slots_));
    }
    if (schedule_.keeps_row) whole_row_ = layout_from(0, true);
    return row;
  }

  sym::Expr count_if(Value exists, const std::string& name, sym::Expr count) {
    return builder_.let(name, tensor::select(exists, index(count), index(0)));
  }

  void peel(const Point& point, Value exists) {
    const int64_t lanes = schedule_.lanes;
    const sym::Expr length = slots_[0].extent;
    const sym::Expr start = sym::substitute(*schedule_.peeled, point.coordinates);
    // In this form the start cancels out of an offset, and leaves what is plainly aligned.
    head_ = builder_.let("aligned", sym::ceildiv(start, lanes)) * lanes - start;
    count_ = count_if(exists, "vectors", sym::floordiv(length - builder_.let("head", head_), lanes));
    fewest_ = exists.is(1) ? sym::floordiv(length - lanes + 1, lanes) : 0;
    const sym::Expr ends = count_if(exists, "ends", length - count_ * lanes);
    ends_.clear();
    for (int64_t k = 0; k < count_ends(); ++k) {
      const sym::Expr end = first_ + stride_ * k;
      const sym::Expr column = builder_.let(
          slots_[0].index.name(), tensor::select(less(end, head_), index(end), index(end + count_ * lanes)));
      ends_.push_back({{{slots_[0].index, column}}, less(end, ends)});
    }
  }

  void reduce_piece(const Point& point, sym::Expr piece, Value exists, const Partials& partials) {
    const Values states = sweep(enter_row(point, piece, exists).passes[0]);
    builder_.branch(both(exists, equal(member_, 0)),
                    [&] { store(builder_, at(point, partials.outputs(rows_, piece, states))); });
  }

  // Enters a row, and loads it if it is kept.
  Rows hold_row(const Point& point, sym::Expr piece, Value exists) {
    Rows row = enter_row(point, piece, exists);
    if (staging_) {
      staging_->recall(point, whole_row_);
    } else if (schedule_.keeps_row) {
      load_row(row);
      prefetch_row(point);
    }
    return row;
  }

  // Stores the row's outputs, and gives the values of its placeholders.
  Replacements reduce_row(const Point& point, sym::Expr piece, Value exists) {
    const Rows row = hold_row(point, piece, exists);
    const Value has_terms = less(0, count_points(row.inner));
    Replacements known;
    for (const Pass& linked : row.passes) {
      for (const Pass& pass : schedule_.merges_often ? linked.unlinked() : std::vector{linked}) {
        for (const auto& [placeholder, value] : pass.finish(sweep(pass.with(known)), has_terms))
          known[placeholder] = value;
      }
    }
    if (!row.row_outputs.empty())
      builder_.branch(both(exists, equal(first_, 0)),
                      [&] { store(builder_, replace(row.row_outputs, known)); });
    const Outputs elements = replace(row.element_outputs, known);
    if (!elements.empty()) staging_ ? staging_->put(point, whole_row_, elements) : store_elements(elements);
    return known;
  }

  // The plain reads that the rows do not share, which come from far away.
  std::vector<Touch> own_reads(const Rows& rows) {
    std::vector<Touch> touches = rows.touches(builder_.variant());
    std::erase_if(touches, [&](const Touch& touch) {
      const auto is_used = [&](const plan::Axis& any) { return touch.offset.uses(any.index); };
      return !touch.read || touch.is_nested ||
             std::ranges::any_of(touch.read.operands(), &Value::has_reads) || touch.read.has_variables() ||
             !is_used(rows.inner.back()) || touch.read.free_indices().size() <= rows.inner.size();
    });
    return touches;
  }

  // Later passes would only ask for their cells after a merge.
  void load_row(const Rows& row) {
    Values reads;
    for (const Touch& touch : own_reads(row)) {
      for (const Layout* layout : {&whole_row_, &ends_}) {
        for (const Point& point : *layout) reads.push_back(at(point, touch.read));
      }
    }
    for (const Value read : direct_reads(values_of(row.element_outputs))) {
      const auto is_used = [&](const plan::Axis& any) { return read.uses(any.index); };
      if (std::ranges::none_of(row.inner, is_used) && !read.has_variables() && !read.has_reductions())
        reads.push_back(read);
    }
    builder_.prefetch(reads);
  }

  void prefetch_row(Point point) {
    if (schedule_.ahead == 0 || rows_.inner.size() > 1) return;
    const plan::Axis& down = rows_.axes.back();
    const plan::Axis& along = rows_.inner.back();
    const sym::Expr row = point.coordinates[down.index] = point.coordinates.at(down.index) + schedule_.ahead;
    for (const Touch& touch : own_reads(rows_)) {
      for (int64_t k = 0; k < schedule_.depth && touch.slope(along.index) == 1 && touch.read.guard().is(1);
           ++k) {
        const sym::Expr column = point.coordinates[along.index] = (first_ + stride_ * k) * schedule_.lanes;
        const Access line = {builder_.memory_of(touch.tensor),
                             sym::substitute(touch.offset, point.coordinates)};
        builder_.branch(both(less(row, down.extent), less(column, along.extent)),
                        [&] { builder_.emit(Prefetch{line}); });
      }
    }
  }

  // The thread's vectors from one slot on.
  Layout layout_from(sym::Expr start, bool may_overrun) {
    Layout layout;
    for (int64_t k = 0; k < schedule_.depth; ++k) {
      const sym::Expr slot = start + first_ + stride_ * k;
      std::vector<sym::Expr> coordinates =
          slots_.size() == 1 ? std::vector{slot} : builder_.split(slot, slots_);
      if (schedule_.along_inner)
        coordinates.back() = head_ + coordinates.back() * schedule_.lanes + (staging_ ? 0 : builder_.lane());
      layout.push_back(point_at(slots_, coordinates));
      if (may_overrun && !at_most(start + stride_ * (k + 1), fewest_).is(1))
        layout.back().is_inside = less(slot, count_);
    }
    return layout;
  }

  // Whole steps of the row go through `loop`, and what is left through `rest`.
  void stream(const Values& values, const std::function<void(sym::Expr end, sym::Expr step)>& loop,
              const std::function<void(const Layout&)>& rest) {
    builder_.branch(less(0, count_), [&] {
      std::vector<sym::Expr> indices;
      for (const plan::Axis& slot : slots_) indices.push_back(slot.index);
      builder_.hoist(values, indices);
      const sym::Expr step = builder_.let("step", stride_ * schedule_.depth);
      const sym::Expr end = builder_.split(count_, {axis("steps", 0), axis("left", step)})[0] * step;
      loop(end, step);
      builder_.branch(less(end, count_), [&] { rest(layout_from(end, true)); });
    });
  }

  Values reduce_vectors(const Pass& pass, const Layout& layout) {
    return pass.reduce_piece([&](const Folds& folds) {
      const Values states = fold_points(builder_, folds, layout);
      return schedule_.along_inner && !staging_ ? merge_lanes(builder_, folds, states) : states;
    });
  }

  Values reduce_ends(const Pass& pass) {
    return pass.reduce_piece([&](const Folds& folds) { return fold_points(builder_, folds, ends_); });
  }

  Values sweep(const Pass& pass) {
    ++sweeps_;
    if (!schedule_.is_cluster) return sweep_in_block(pass);
    // A block's part is one piece, so that the cluster merges just once.
    const Values states = schedule_.keeps_row
                              ? pass.reduce_piece([&](const Folds& folds) { return sweep_in_block({folds}); })
                              : sweep_in_block(pass);
    return merge_cluster(builder_, pass.reducer(), states, *schedule_.pieces.constant());
  }

  Values sweep_in_block(const Pass& pass) {
    const tensor::Reducer reducer = pass.reducer();
    Values states = schedule_.keeps_row ? reduce_vectors(pass, whole_row_) : reduce_stream(pass);
    if (schedule_.keeps_row && !ends_.empty()) states = merged(reducer, states, reduce_ends(pass));
    if (schedule_.group == 1) return states;
    if (!schedule_.along_inner)
      return merge_across(builder_, reducer, states, in_block_, threads_, schedule_.most_threads);
    return merge_threads(builder_, reducer, states, schedule_.group);
  }

  Values reduce_stream(const Pass& pass) {
    Accumulator states(builder_, pass.reducer(), !schedule_.along_inner);
    if (!ends_.empty()) states.add(reduce_ends(pass));
    stream(
        pass.unlinked().front().terms(),
        [&](sym::Expr end, sym::Expr step) {
          states.add_loop(slots_.back().index.name(), 0, end, step,
                          [&](sym::Expr start) { return reduce_vectors(pass, layout_from(start, false)); });
        },
        [&](const Layout& layout) { states.add(reduce_vectors(pass, layout)); });
    return states.get();
  }

  void store_elements(const Outputs& outputs) {
    store(builder_, ends_, outputs);
    if (schedule_.keeps_row) {
      for (const Point& point : whole_row_) store(builder_, at(point, outputs));
      return;
    }
    // What is finished with makes room in the cache for what is still to be read again.
    const Value spares = boolean(schedule_.is_cluster);
    if (schedule_.is_cluster) builder_.spare_the_cache();
    stream(
        values_of(outputs),
        [&](sym::Expr end, sym::Expr step) {
          // Backwards, as the end of the row is likeliest to be in the cache still.
          builder_.loop(slots_.back().index.name(), 0, end, step, [&](sym::Expr done) {
            store(builder_, layout_from(end - step - done, false), outputs, spares);
          });
        },
        [&](const Layout& layout) { store(builder_, layout, outputs, spares); });
  }

  const Rows& rows_;
  RowSchedule schedule_;
  sym::Expr threads_, in_block_;  // a block's threads and groups
  Builder builder_;
  sym::Expr stride_;  // between one thread's slots
  sym::Expr own_group_, member_, first_;
  Axes slots_;                // the row's axes, in vectors
  sym::Expr count_, fewest_;  // the row's slots, and how many there are sure to be
  sym::Expr head_;            // the cells before the first slot
  Layout ends_;               // scalars: the cells in no slot
  Layout whole_row_;          // made once, so that every pass finds the values that the earlier ones loaded
  std::optional<Staging> staging_;
  sym::Expr rounds_ = 1;  // the staged rows that a group takes in turn
  int sweeps_ = 0;
};

}  // namespace

void launch_rows(VariantBuilder& variant, const Rows& rows, const RowSchedule& schedule,
                 const std::string& role, const Partials* partials, const Carried* carried) {
  Lowering lowering(variant, rows, schedule, role);
  carried != nullptr ? lowering.launch_carrying(*carried) : lowering.launch(partials);
}

}  // namespace tdslc::loops::gpu
