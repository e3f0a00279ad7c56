#include "compiler/loops/chain_work.h"

#include <fmt/format.h>

#include "compiler/base/error.h"
#include "compiler/loops/families.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;
using sym::Expr;

Value Item::is_whole(Expr step) const {
  return both(first_whole == 0 ? boolean(true) : at_most(first_whole, step),
              end_whole == end_step ? boolean(true) : less(step, end_whole));
}

Work::Work(VariantBuilder& variant, const Problem& problem, TileShape tile, int64_t wanted)
    : variant_(variant), problem_(problem), tile_(tile), axes_(problem.batch) {
  const Expr row_tiles = variant.define("row_tiles", sym::ceildiv(problem.row.extent, tile.rows));
  // Even with no width, a row's own results are written.
  const Expr pieces = variant.define(
      "width_pieces", problem.width ? sym::max(1, sym::ceildiv(problem.width->extent, tile.width)) : 1);
  if (!variant.options().fewest_kernels) {
    const int64_t shortest_share = variant.tile(1024, 2 * tile.columns);
    const Expr tiles = sym::max(1, count_points(problem.batch) * row_tiles * pieces);
    // A running total must never dwarf a term.
    const Expr for_accuracy = sym::ceildiv(problem.column.extent, int64_t{1} << 20);
    share_.extent = variant.define(
        "shares",
        sym::max(sym::max(1, for_accuracy), sym::min(sym::floordiv(wanted, tiles),
                                                     sym::floordiv(problem.column.extent, shortest_share))));
  }
  axes_.insert(axes_.end(),
               {share_, {Expr::new_index("piece"), pieces}, {Expr::new_index("tile"), row_tiles}});
  if (share_.extent != 1) add_partials();
}

void Work::add_partials() {
  std::vector<Expr> shape = {share_.extent * sym::min(share_.extent - 1, 1)};
  Values subscripts = {index(share_.index)};
  const auto add_axis = [&](const plan::Axis& axis) {
    shape.push_back(axis.extent);
    subscripts.push_back(index(axis.index));
  };
  for (const plan::Axis& axis : problem_.batch) add_axis(axis);
  add_axis(problem_.row);
  for (size_t fold = 0; fold < problem_.pass.folds.size(); ++fold) {
    if (fold == problem_.count_row_folds()) add_axis(*problem_.width);
    for (const Value state : problem_.pass.folds[fold].placeholders) {
      (fold < problem_.count_row_folds() ? row_partials_ : wide_partials_)
          .push_back({variant_.temporary("partial", state.type(), shape), subscripts, state});
    }
  }
}

Item Work::locate(Builder& builder, Expr number) const {
  std::vector<Expr> place = builder.split(number, axes_);
  for (size_t axis = 0; axis < axes_.size(); ++axis) place[axis] = axes_[axis].extent == 1 ? 0 : place[axis];
  // Under a mask the last rows usually have the most columns, so they go first.
  const Expr tile = problem_.window.is_everything() ? place.back() : axes_.back().extent - 1 - place.back();
  Item item{.point = point_at(without_last(without_last(axes_)), place),
            .first_row = builder.let("first_row", tile * tile_.rows),
            .first_width = place[place.size() - 2] * tile_.width};
  for (const auto& [name, value] : problem_.window.data)
    item.point.coordinates[name] = builder.let(name.name(), at(item.point, value));
  bound_steps(builder, item);
  return item;
}

void Work::bound_steps(Builder& builder, Item& item) const {
  const Expr columns = problem_.column.extent;
  const Expr end_row =
      sym::mod(problem_.row.extent, tile_.rows) == 0
          ? item.first_row + tile_.rows
          : builder.let("end_row", sym::min(item.first_row + tile_.rows, problem_.row.extent));
  const auto over_rows = [&](Expr bound) {
    const sym::IndexRange rows[] = {{problem_.row.index, item.first_row, end_row}};
    const auto bounds = sym::bounds_of(bound, rows, variant_.facts());
    if (!bounds) throw InternalError("a mask's bound has no range over a tile");
    return *bounds;
  };
  // Columns that some row needs, and that every row needs.
  sym::Bounds some = {0, columns};
  sym::Bounds every = some;
  for (const Expr begin : problem_.window.begins) {
    const sym::Bounds bounds =
        over_rows(item.begins.emplace_back(sym::substitute(begin, item.point.coordinates)));
    some.lowest = sym::max(some.lowest, sym::min(bounds.lowest, columns));
    every.lowest = sym::max(every.lowest, bounds.highest);
  }
  for (const Expr end : problem_.window.ends) {
    const sym::Bounds bounds =
        over_rows(item.ends.emplace_back(sym::substitute(end, item.point.coordinates)));
    some.highest = sym::min(some.highest, bounds.highest);
    every.highest = sym::min(every.highest, bounds.lowest);
  }
  item.ends.push_back(columns);
  item.first_step = builder.let("first_step", sym::floordiv(some.lowest, tile_.columns));
  item.end_step = builder.let("end_step", sym::ceildiv(some.highest, tile_.columns));
  item.first_whole = builder.let("first_whole", sym::ceildiv(every.lowest, tile_.columns));
  item.end_whole = builder.let("end_whole", sym::floordiv(every.highest, tile_.columns));
  if (share_.extent == 1) return;

  const bool ends_whole = item.end_whole == item.end_step;
  const Expr each =
      builder.let("steps_each", sym::ceildiv(sym::max(item.end_step - item.first_step, 0), share_.extent));
  item.first_step =
      builder.let("first_step", item.first_step + item.point.coordinates.at(share_.index) * each);
  item.end_step = builder.let("end_step", sym::min(item.first_step + each, item.end_step));
  item.ends.push_back(item.end_step * tile_.columns);
  if (ends_whole) item.end_whole = item.end_step;
}

void Work::for_each(Builder& builder, Expr worker, Expr workers,
                    const std::function<void(const Item&)>& body) const {
  builder.loop("round", 0, sym::ceildiv(count(), workers), 1, [&](Expr round) {
    const Expr number =
        builder.let("item", select(equal(sym::mod(round, 2), 0), index(round * workers + worker),
                                   index((round + 1) * workers - 1 - worker)));
    builder.branch(less(number, count()), [&] { body(locate(builder, number)); });
  });
}

Outputs Work::finished(const Outputs& outputs) const {
  Values states;
  for (const Fold& fold : problem_.pass.folds)
    states.insert(states.end(), fold.placeholders.begin(), fold.placeholders.end());
  return replace(outputs, problem_.pass.finish(states, less(0, problem_.column.extent)));
}

void Work::store(Builder& builder, const std::function<void(const Outputs&, const Outputs&)>& body) const {
  builder.branch(
      less(1, share_.extent), [&] { body(row_partials_, wide_partials_); },
      [&] { body(finished(problem_.row_outputs), finished(problem_.wide_outputs)); });
}

void Work::launch_merge() const {
  if (share_.extent == 1) return;
  const auto launch = [&](Expr) {
    launch_merge(problem_.row_pass(), problem_.row_outputs, false);
    launch_merge(problem_.pass, problem_.wide_outputs, true);
  };
  share_.extent.constant() ? launch(0) : variant_.host_loop("merge", sym::min(share_.extent - 1, 1), launch);
}

void Work::launch_merge(const Pass& pass, const Outputs& outputs, bool is_wide) const {
  if (outputs.empty()) return;
  Outputs partials = row_partials_;
  if (is_wide) partials.insert(partials.end(), wide_partials_.begin(), wide_partials_.end());
  Values terms;
  for (const plan::Output& partial : partials)
    terms.push_back(read(partial.tensor, partial.value.type(), partial.subscripts));
  Replacements merged;
  if (!terms.empty()) {
    const Value all =
        reduce({pass.reducer(), {{share_.index, index(0), index(share_.extent)}}, terms, boolean(true)});
    for (int k = 0; k < std::ssize(terms); ++k) merged[partials[k].value] = state(all, k);
  }
  plan::Kernel kernel{.axes = problem_.batch, .outputs = replace(finished(outputs), merged)};
  kernel.axes.push_back(problem_.row);
  if (is_wide) kernel.axes.push_back(*problem_.width);
  launch_map(variant_, kernel, is_wide ? "merge" : "merge_rows");
}

std::string Work::describe() const {
  if (share_.extent == 1) return "";
  return share_.extent.constant()
             ? fmt::format("; the columns are split {} ways", share_.extent.constant_term())
             : "; the columns are split if tiles are few";
}

}  // namespace tdslc::loops::chain
