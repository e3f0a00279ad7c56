// Reductions on a CPU. Vectors run along a row, or across a strip of rows whose states stay in cache. Few
// rows are cut into pieces, whose number depends on the sizes alone, so that results do not on the threads.
#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/loops/accumulator.h"
#include "compiler/loops/carried.h"
#include "compiler/loops/contract_cpu.h"
#include "compiler/loops/reduce.h"
#include "compiler/loops/stream_cpu.h"
#include "compiler/loops/unswitch.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops {

using tensor::boolean;
using tensor::Op;

namespace {

constexpr int64_t kColumnsInRegisters = 128;

sym::Expr choose_lanes(VariantBuilder& variant, const Rows& rows, const Axes& along) {
  if (along.empty() || along.back().extent.constant().value_or(4) < 4) return 1;
  Values values = rows.terms();
  for (const Outputs* outputs : {&rows.row_outputs, &rows.element_outputs})
    std::ranges::copy(values_of(*outputs), std::back_inserter(values));
  return can_vectorize(values, along.back().index) ? variant.program().cpu_lanes : 1;
}

sym::Expr cost_of_row(const Rows& rows) {
  const sym::Expr length = rows.has_one_length() ? count_points(rows.inner) : 64;
  return (length + 8) * (cost_of_point(rows.terms()) + cost_of_point(values_of(rows.element_outputs)));
}

// Calls the body at each point of the axes, in order.
void for_each_point(Builder& builder, std::span<const plan::Axis> axes, Point point,
                    const std::function<void(const Point&)>& body) {
  if (axes.empty()) return body(point);
  builder.loop(axes[0].index.name(), 0, axes[0].extent, 1, [&](sym::Expr coordinate) {
    point.coordinates[axes[0].index] = coordinate;
    for_each_point(builder, axes.subspan(1), point, body);
  });
}

// The rows with their first inner axis cut down to one piece of it.
Rows piece_of(Builder& builder, Rows row, sym::Expr piece, sym::Expr length) {
  plan::Axis& cut = row.inner.front();
  const sym::Expr begin = builder.let("begin", piece * length);
  cut.extent = sym::min(length, cut.extent - begin);
  row.bounds.clear();
  return row.at(builder, Point{{{cut.index, cut.index + begin}}});
}

struct Pieces {
  sym::Expr count = 1, length;
  const Partials* partials = nullptr;
};

// A costly value that both a sweep and the elements need. The sweep keeps it for them.
Value worth_keeping(const Rows& rows) {
  if (rows.inner.size() != 1 || !rows.has_one_length()) return {};
  const Values in_terms = tensor::postorder(rows.terms());
  const auto is_shared = [&](Value node) { return std::ranges::count(in_terms, node) > 0; };
  for (const Value node : tensor::postorder(values_of(rows.element_outputs),
                                            [&](Value v) { return !is_shared(v) && v.op() != Op::Reduce; })) {
    if (is_shared(node) && node.uses(rows.inner[0].index) && is_float(node.type()) &&
        cpu_cost_of_point({node}) > 16)
      return node;
  }
  return {};
}

class RowLowering {
 public:
  RowLowering(VariantBuilder& variant, const Rows& rows, const std::string& role)
      : rows_(rows), builder_(variant, role, choose_lanes(variant, rows, rows.inner)) {}

  void keep(Value value, int64_t capacity) {
    kept_ = value;
    kept_memory_ = builder_.allocate(Memory::Space::Private, value.name().empty() ? "kept" : value.name(),
                                     value.type(), capacity);
  }

  // Also writes these at each element. A thread then takes whole blocks of rows, in order.
  void carry(Outputs states, sym::Expr block_rows) {
    carried_ = std::move(states);
    block_rows_ = block_rows;
  }

  void launch(const Pieces& pieces = {}) {
    VariantBuilder& variant = builder_.variant();
    const bool is_plain =
        builder_.lanes() == 1 || is_large(rows_.terms()) || (!variant.is_contiguous() && pieces.count == 1);
    depth_ = is_plain ? 0 : 4;
    Axes grid = rows_.axes;
    grid.push_back({sym::Expr::new_index("piece"), pieces.count});
    builder_.tasks("task", [&](sym::Expr task) {
      const std::vector<sym::Expr> coordinates = builder_.split(task, grid);
      const Point point = point_at(rows_.axes, coordinates);
      if (pieces.partials == nullptr) return build_row(point);
      const Rows piece = piece_of(builder_, rows_.at(builder_, point), coordinates.back(), pieces.length);
      const Values states =
          piece.passes[0].reduce_piece([&](const Folds& folds) { return sweep(piece.inner, folds); });
      store(builder_, at(point, pieces.partials->outputs(rows_, coordinates.back(), states)));
    });
    const std::string schedule =
        rows_.describe() +
        (builder_.lanes() == 1 ? "" : "; vectors along " + rows_.inner.back().index.name()) +
        (pieces.count == 1 ? "" : "; rows are cut into pieces");
    if (!carried_.empty())
      return builder_.launch_cpu_in_runs(count_points(grid), block_rows_,
                                         schedule + "; blocks of rows carry their columns' states");
    builder_.launch_cpu(count_points(grid), sym::floordiv(cost_of_row(rows_), pieces.count), schedule);
  }

 private:
  std::vector<Stream> streams_at(const Point& row) const {
    if (rows_.inner.size() != 1 || !rows_.has_one_length()) return {};
    Axes walked = rows_.axes;
    walked.push_back(rows_.inner[0]);
    std::vector<Stream> streams = streams_in(builder_.variant(), rows_.terms(), walked);
    for (Stream& stream : streams) stream.offset = sym::substitute(stream.offset, row.coordinates);
    return streams;
  }

  // The outputs, in groups that are each written in one sweep. Only a group's last can bypass the cache, so
  // outputs go singly if that repeats little work.
  std::vector<Outputs> element_sweeps(Value streams) const {
    const Outputs& all = rows_.element_outputs;
    if (all.empty()) return {};
    std::vector<Outputs> singly;
    int64_t cost = 0;
    for (const plan::Output& output : all) cost += cost_of_elements(singly.emplace_back(1, output));
    // What may stream is not written in place, so no output's sweep sees another's stores.
    return kept_ && !streams.is(0) && cost <= cost_of_elements(all) + 8 ? singly : std::vector<Outputs>{all};
  }

  int64_t cost_of_elements(const Outputs& outputs) const {
    const Replacements kept =
        kept_ ? Replacements{{kept_, builder_.read_of(kept_memory_, 0)}} : Replacements();
    return cpu_cost_of_point(values_of(replace(outputs, kept)));
  }

  // For each sweep over a row, what it fetches of the next: a share by its cost, so that memory is never
  // idle.
  std::vector<std::vector<Stream>> share_out_next_row(const Point& point,
                                                      const std::vector<int64_t>& costs) const {
    if (costs.size() == 1) return {streams_at(point)};
    const plan::Axis& last = rows_.inner.back();
    const int64_t total = std::accumulate(costs.begin(), costs.end(), int64_t{0});
    constexpr int64_t kParts = 16;
    std::vector<std::vector<Stream>> shares;
    int64_t before = 0;
    for (const int64_t cost : costs) {
      const int64_t begin = kParts * before / total, end = kParts * (before += cost) / total;
      const sym::Expr place = sym::floordiv(begin * last.extent + (end - begin) * last.index, kParts);
      shares.push_back(begin == end ? std::vector<Stream>() : streams_at(point));
      for (Stream& stream : shares.back())
        stream.offset = sym::substitute(stream.offset, {{last.index, place}}) + last.extent;
    }
    return shares;
  }

  void build_row(const Point& point) {
    const Rows row = rows_.at(builder_, point);
    const plan::Axis& last = row.inner.back();
    const Value kept = kept_ ? at(point, kept_) : Value();
    const sym::Expr cells = count_points(rows_.axes) * count_points(rows_.inner);
    const Value streams = should_stream(builder_.variant(), rows_.terms(), rows_.element_outputs, cells);
    std::vector<Outputs> writes = element_sweeps(streams);
    if (!carried_.empty()) {
      writes.resize(std::max<size_t>(writes.size(), 1));
      writes.back().insert(writes.back().begin(), carried_.begin(), carried_.end());
    }
    std::vector<int64_t> costs;
    for (const Pass& linked : row.passes) {
      for (const Pass& pass : linked.unlinked()) costs.push_back(cpu_cost_of_point(pass.terms()));
    }
    for (const Outputs& outputs : writes) costs.push_back(cost_of_elements(outputs));
    const std::vector<std::vector<Stream>> shares = share_out_next_row(point, costs);
    auto share = shares.begin();

    Replacements known;
    for (const Pass& linked : row.passes) {
      for (const Pass& pass : linked.unlinked()) {
        const bool keeps =
            kept && !known.contains(kept) && std::ranges::count(tensor::postorder(pass.terms()), kept) > 0;
        keeping_ = keeps ? tensor::replace(kept, known) : Value();
        ahead_ = *share++;
        known.merge(pass.finish(sweep(row.inner, pass.with(known).folds), boolean(true)));
        if (keeps) known[kept] = builder_.read_of(kept_memory_, last.index);
      }
    }
    store(builder_, replace(row.row_outputs, known));
    std::map<tensor::TensorId, plan::Output> placed;
    for (const Outputs& outputs : {row.element_outputs, at(point, carried_)}) {
      for (const plan::Output& output : outputs) placed.emplace(output.tensor, replace(output, known));
    }
    for (Outputs& outputs : writes) {
      for (plan::Output& output : outputs) output = placed.at(output.tensor);
      for_each_point(builder_, without_last(row.inner), {}, [&](const Point& outer) {
        builder_.branch(less(0, last.extent), [&] {
          store_run(builder_, at(outer, outputs), last.index, 0, last.extent, streams, *share);
        });
      });
      ++share;
    }
  }

  Values sweep(const Axes& inner, const Folds& folds) {
    return merge_lanes(builder_, folds, sweep_from(inner, 0, folds, {}));
  }

  Values sweep_from(const Axes& inner, size_t level, Folds folds, Point outer) {
    const plan::Axis& axis = inner[level];
    Accumulator states(builder_, tuple_of(folds), true);
    if (level + 1 < inner.size()) {
      states.add_loop(axis.index.name(), 0, axis.extent, 1, [&](sym::Expr coordinate) {
        outer.coordinates[axis.index] = coordinate;
        return sweep_from(inner, level + 1, folds, outer);
      });
      return states.get();
    }
    for (Fold& fold : folds) fold.terms = at(outer, fold.terms);
    const sym::Expr lanes = builder_.lanes();
    const auto fold_vectors = [&](sym::Expr first, int64_t count, bool is_masked) {
      Layout layout;
      for (int64_t k = 0; k < count; ++k) {
        const sym::Expr coordinate = first + lanes * k + builder_.lane();
        layout.push_back({{{axis.index, coordinate}},
                          is_masked && lanes != 1 ? less(coordinate, axis.extent) : boolean(true)});
      }
      for (const Stream& stream : ahead_) {
        for (int64_t k = 0; k < count; ++k) {
          // A vector has at most 16 lanes.
          const int64_t bytes = k * bytes_of(stream.type);
          if (16 * bytes % kCacheLine != 0) continue;
          builder_.branch(8 * bytes % kCacheLine == 0 ? boolean(true) : less(8, lanes),
                          [&] { fetch(builder_, {stream}, layout[k].coordinates); });
        }
      }
      const Values folded = fold_points(builder_, folds, layout);
      for (const Point& point : layout) {
        if (keeping_)
          builder_.store(builder_.access(kept_memory_, point.coordinates.at(axis.index)),
                         at(point, keeping_));
      }
      return folded;
    };
    builder_.branch(less(0, axis.extent), [&] {
      builder_.hoist(Pass{folds}.terms(), {axis.index});
      const sym::Expr rest =
          depth_ == 0 ? 0 : builder_.let("rest", axis.extent - sym::mod(axis.extent, lanes * depth_));
      const auto masked = [&](sym::Expr first) { return fold_vectors(first, 1, true); };
      if (depth_ == 0) return states.add_loop(axis.index.name(), 0, axis.extent, lanes, masked);
      states.add_loop(axis.index.name(), 0, rest, lanes * depth_,
                      [&](sym::Expr first) { return fold_vectors(first, depth_, false); });
      builder_.loop(axis.index.name(), rest, axis.extent, lanes,
                    [&](sym::Expr first) { states.add(masked(first)); });
    });
    return states.get();
  }

  const Rows& rows_;
  Builder builder_;
  int64_t depth_ = 0;          // whole vectors a step; 0 for masked ones alone
  std::vector<Stream> ahead_;  // what the sweep in hand fetches
  Outputs carried_;
  sym::Expr block_rows_;
  Value kept_, keeping_;
  int kept_memory_ = 0;
};

// A task walks down a strip of the last axis, a few rows at a time, so that it reads memory in order.
class ColumnLowering {
 public:
  ColumnLowering(VariantBuilder& variant, const Rows& rows, const std::string& role)
      : rows_(rows),
        builder_(variant, role, choose_lanes(variant, rows, rows.axes)),
        column_(rows.axes.back().index) {}

  // A strip is some pages wide, and its states fit the second-level cache.
  static int64_t strip_of(const VariantBuilder& variant) { return variant.tile(4096, 32); }

  // Short rows that data picks each wait for memory. With no stores between them, many wait at once.
  void launch_in_registers() {
    VariantBuilder& variant = builder_.variant();
    if (builder_.lanes() == 1 || is_large(rows_.terms()) || !reads_picked_rows(rows_.terms(), column_))
      return variant.decline();
    variant.assume_at_most(rows_.axes.back().extent, kColumnsInRegisters);
    variant.assume_multiple(rows_.axes.back().extent, 16);
    is_in_registers_ = true;
    launch();
  }

  void launch(const Pieces& pieces = {}) {
    VariantBuilder& variant = builder_.variant();
    is_unrolled_ = !is_large(rows_.terms()) && (variant.is_contiguous() || pieces.count != 1);
    const int64_t strip = is_in_registers_ ? kColumnsInRegisters : strip_of(variant);
    Axes grid = rows_.axes;
    grid.back() = {sym::Expr::new_index("strip"), sym::ceildiv(rows_.axes.back().extent, strip)};
    grid.insert(grid.begin(), {sym::Expr::new_index("piece"), pieces.count});
    builder_.tasks("task", [&](sym::Expr task) {
      std::vector<sym::Expr> coordinates = builder_.split(task, grid);
      const sym::Expr piece = coordinates.front();
      coordinates.erase(coordinates.begin());
      const sym::Expr left = grid.back().extent == 1 ? 0 : coordinates.back() * strip;
      width_ = builder_.let("width", sym::min(strip, rows_.axes.back().extent - left));
      coordinates.back() = left + column_;
      const Point point = point_at(rows_.axes, coordinates);
      if (pieces.partials == nullptr) return build_strip(rows_.at(builder_, point));
      const Rows part = piece_of(builder_, rows_.at(builder_, point), piece, pieces.length);
      // The states are by the column within the strip already.
      const Values states = sweep(part.inner, part.passes[0]);
      Outputs outputs = at(point, pieces.partials->outputs(rows_, piece, states));
      for (size_t k = 0; k < states.size(); ++k) outputs[k].value = states[k];
      write(outputs);
    });
    builder_.launch_cpu(
        count_points(grid),
        sym::floordiv(cost_of_row(rows_), pieces.count) * sym::min(strip, rows_.axes.back().extent),
        rows_.describe() + "; strips of " + column_.name() +
            (pieces.count == 1 ? "" : "; rows are cut into pieces"));
  }

 private:
  void build_strip(const Rows& strip) {
    Replacements known;
    for (const Pass& pass : strip.passes)
      known.merge(pass.finish(sweep(strip.inner, pass.with(known)), less(0, count_points(strip.inner))));
    if (!strip.row_outputs.empty()) write(replace(strip.row_outputs, known));
    if (strip.element_outputs.empty()) return;
    for_each_point(builder_, strip.inner, {},
                   [&](const Point& row) { write(at(row, replace(strip.element_outputs, known))); });
  }

  void for_each_column(bool peels, const std::function<void(sym::Expr)>& body) {
    if (!is_in_registers_) return for_each_vector(builder_, column_.name(), 0, width_, peels, body);
    const sym::Expr lanes = builder_.lanes();
    builder_.unrolled("vector", sym::floordiv(kColumnsInRegisters, lanes), [&](sym::Expr vector) {
      builder_.branch(less(vector * lanes, width_), [&] { body(vector * lanes + builder_.lane()); });
    });
  }

  void write(const Outputs& outputs) {
    builder_.hoist(values_of(outputs), {column_});
    for_each_column(is_unrolled_,
                    [&](sym::Expr column) { store(builder_, at(Point{{{column_, column}}}, outputs)); });
  }

  // Gives reads of the strip's states.
  Values sweep(const Axes& inner, const Pass& pass) {
    const tensor::Reducer reducer = pass.reducer();
    std::vector<int> memories;
    Values states;
    for (const Value start : reducer.start) {
      memories.push_back(
          builder_.allocate(Memory::Space::Private, reducer.name, start.type(),
                            is_in_registers_ ? kColumnsInRegisters : strip_of(builder_.variant())));
      states.push_back(builder_.read_of(memories.back(), column_));
    }
    const auto for_each_state = [&](bool peels, const std::function<Values(const Point&)>& next) {
      for_each_column(peels, [&](sym::Expr column) {
        Values values = next(Point{{{column_, column}}});
        for (Value& value : values) value = builder_.evaluate(value);
        for (size_t k = 0; k < values.size(); ++k)
          builder_.store(builder_.access(memories[k], column), values[k]);
      });
    };
    for_each_state(false, [&](const Point&) { return reducer.start; });

    const plan::Axis& down = inner.back();
    const std::function<void(const Point&, sym::Expr, int64_t)> add_rows =
        [&](const Point& outer, sym::Expr first, int64_t count) {
          Layout rows(count, outer);
          Values terms;
          for (int64_t k = 0; k < count; ++k) {
            rows[k].coordinates[down.index] = first + k;
            std::ranges::copy(at(rows[k], pass.unlinked()[0].terms()), std::back_inserter(terms));
          }
          builder_.hoist(terms, {column_});
          if (is_in_registers_) {
            Point start = rows[0];
            start.coordinates[column_] = 0;
            fetch_picked_rows(builder_, pass.terms(), down.index, column_, width_, start);
          }
          const auto add_together = [&] {
            for_each_state(count > 1, [&](const Point& column) {
              for (Point& row : rows) row.coordinates[column_] = column.coordinates.at(column_);
              return merged(reducer, at(column, states), pass.reduce_piece([&](const Folds& folds) {
                return fold_points(builder_, folds, rows);
              }));
            });
          };
          const auto add_singly = [&] {
            builder_.loop(down.index.name(), first, first + count, 1,
                          [&](sym::Expr row) { add_rows(outer, row, 1); });
          };
          // Without a test beside each load, the processor has more of them in flight.
          const Value is_safe = gathers_are_in_bounds(terms, column_);
          if (count > 1) return unswitch(builder_, is_safe, add_together, add_singly);
          unswitch(builder_, is_in_registers_ ? is_safe : boolean(true), add_together, add_together);
        };
    for_each_point(builder_, without_last(inner), {}, [&](const Point& outer) {
      const int64_t depth =
          is_in_registers_ ? 1
                           : builder_.variant().tile(builder_.variant().tuned("column_rows", 8, {4, 16}), 3);
      const sym::Expr rest =
          is_unrolled_ && depth > 1 ? builder_.let("rest", down.extent - sym::mod(down.extent, depth)) : 0;
      builder_.loop(down.index.name(), 0, rest, depth,
                    [&](sym::Expr first) { add_rows(outer, first, depth); });
      builder_.loop(down.index.name(), rest, down.extent, 1, [&](sym::Expr row) { add_rows(outer, row, 1); });
    });
    return states;
  }

  const Rows& rows_;
  Builder builder_;
  sym::Expr column_;  // from the strip's left edge, once a task is known
  sym::Expr width_;
  bool is_unrolled_ = false, is_in_registers_ = false;
};

void launch_rows(VariantBuilder& variant, const Rows& rows, bool along_inner, const std::string& role,
                 const Pieces& pieces = {}) {
  along_inner ? RowLowering(variant, rows, role).launch(pieces)
              : ColumnLowering(variant, rows, role).launch(pieces);
}

void launch_pieces(VariantBuilder& variant, const Rows& rows, bool along_inner) {
  if (!rows.has_one_length()) return variant.decline();
  const sym::Expr first = rows.inner.front().extent;
  const sym::Expr rest = count_points(Axes(rows.inner.begin() + 1, rows.inner.end()));
  // A piece of a row fits the second-level cache. A piece of a strip is long beside its states.
  const int64_t terms = along_inner ? variant.tile(32768, 100) : variant.tile(512, 7);
  variant.assume_at_most(2 * terms, count_points(rows.inner));
  variant.assume_at_most(count_points(rows.axes), along_inner ? 15 : 8 * ColumnLowering::strip_of(variant));
  Pieces pieces{.length = variant.define("piece_length", sym::ceildiv(terms, sym::max(rest, 1)))};
  pieces.count = variant.define("pieces", sym::ceildiv(first, pieces.length));
  launch_in_pieces(
      variant, rows, pieces.count,
      [&](const Rows& pass, const Partials& partials) {
        pieces.partials = &partials;
        launch_rows(variant, pass, along_inner, "pieces", pieces);
      },
      [&](const Rows& merging) { launch_rows(variant, merging, along_inner, "merge"); });
}

void keep_on_stack(VariantBuilder& variant, RowLowering& lowering, const Rows& rows, Value kept) {
  const int64_t capacity = variant.tile(65536 / bytes_of(kept.type()), 64);
  variant.assume_at_most(rows.inner[0].extent, capacity);
  lowering.keep(kept, capacity);
}

void launch_keeping(VariantBuilder& variant, const Rows& rows) {
  const Value kept = worth_keeping(rows);
  if (!kept) return variant.decline();
  RowLowering lowering(variant, rows, "keeping");
  keep_on_stack(variant, lowering, rows, kept);
  lowering.launch();
}

}  // namespace

void launch_carried_cpu(VariantBuilder& variant, const Rows& rows, const Rows& columns) {
  const std::optional<Folds> folds = folds_at_cell(rows, columns);
  if (!folds) return variant.decline();
  const auto [row, height] = rows.axes[0];
  const auto [column, length] = rows.inner[0];
  // The states fit the second-level cache, and a block's running sums are short.
  variant.assume_at_most(length, (256 << 10) / bytes_of_states(*folds));
  variant.assume_at_most(variant.tile(512, 4), height);
  const sym::Expr block_rows =
      variant.define("block_rows", sym::min(sym::max(sym::ceildiv(height, 64), variant.tile(32, 3)), 1024));
  std::vector<tensor::TensorId> partials;
  const Rows merging =
      merging_blocks(variant, columns, variant.define("blocks", sym::ceildiv(height, block_rows)), partials);

  const tensor::Reducer reducer = tuple_of(*folds);
  const sym::Expr block = sym::floordiv(row, block_rows);
  Values earlier;
  for (size_t k = 0; k < partials.size(); ++k)
    earlier.push_back(select(equal(sym::mod(row, block_rows), 0), reducer.start[k],
                             variant.read(partials[k], {block, column})));
  Outputs states;
  for (const Value state : merged(reducer, earlier, Pass{*folds}.terms()))
    states.push_back({partials[states.size()], {tensor::index(block), tensor::index(column)}, state});

  RowLowering lowering(variant, rows, "carrying");
  if (const Value kept = worth_keeping(rows)) keep_on_stack(variant, lowering, rows, kept);
  lowering.carry(std::move(states), block_rows);
  lowering.launch();
  launch_rows(variant, merging, false, "merge");
}

void lower_reduce_cpu(ChoiceBuilder& choice, const plan::Kernel& kernel) {
  using enum ChoiceBuilder::Strides;
  const bool along_inner = kernel.runs_along_inner;
  const auto pieces = [&](VariantBuilder& variant) {
    launch_pieces(variant, rows_of(variant, kernel), along_inner);
  };
  const auto whole = [&](VariantBuilder& variant) {
    launch_rows(variant, rows_of(variant, kernel), along_inner, "");
  };
  // What a contraction leaves is thin, and not worth the code of every variant.
  if (!kernel.contraction && (kernel.inner.size() > 1 || !along_inner)) choice.add(Contiguous, pieces);
  if (!kernel.contraction || !has_few_steps(*kernel.contraction)) choice.add(Any, pieces);
  if (along_inner)
    choice.add(Contiguous,
               [&](VariantBuilder& variant) { launch_keeping(variant, rows_of(variant, kernel)); });
  if (!along_inner) {
    choice.add(Contiguous, [&](VariantBuilder& variant) {
      const Rows rows = rows_of(variant, kernel);
      ColumnLowering(variant, rows, "picked").launch_in_registers();
    });
  }
  choice.add(Contiguous, whole);
  choice.add(Any, whole);
}

}  // namespace tdslc::loops
