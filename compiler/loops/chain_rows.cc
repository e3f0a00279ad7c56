#include "compiler/loops/chain_rows.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "compiler/loops/accumulator.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::loops::chain {

using namespace tensor;
using sym::Expr;

namespace {

bool finds_position(const Fold& fold) {
  return fold.reducer.kind == Reducer::Kind::ArgMax || fold.reducer.kind == Reducer::Kind::ArgMin;
}

bool is_follower(const Problem& problem, size_t fold) {
  return std::ranges::count(problem.pass.links, fold, &plan::Link::follower) > 0;
}

}  // namespace

// One slot's part in one step. Its values are functions of the index `cell_`.
class RowStates::Step {
 public:
  Step(RowStates& rows, const Item& item, Expr step, Expr slot, bool is_edge)
      : rows_(rows),
        builder_(rows.builder_),
        problem_(rows.problem_),
        layout_(rows.layout_),
        slot_(slot),
        first_(builder_.let("first_column", step * layout_.tile_columns + layout_.first_column)),
        count_(rows.is_gpu_
                   ? layout_.cells
                   : builder_.let("cells", sym::min(layout_.cells, problem_.column.extent - first_))),
        point_(rows.row_at(item, slot)) {
    Expr& column = point_.coordinates[problem_.column.index] = first_ + layout_.column(cell_);
    if (is_edge) {
      counts_ = within(item);
      if (problem_.window.is_everything()) {
        column = sym::min(column, problem_.column.extent - 1);
      } else {
        point_.is_inside = counts_;
      }
    }
    for (size_t k = 0; k < problem_.scores.size(); ++k)
      known_[problem_.scores[k].reduction] =
          builder_.read_of(layout_.scores[k].memory, place(layout_.scores[k]));
    for (size_t k = 0; k < problem_.row_values.size(); ++k)
      known_[problem_.row_values[k].placeholder] = builder_.load(rows.state_at(rows.row_values_[k], slot));
  }

  void run() {
    for (const Problem::Part& tangent : problem_.tangents) take_tanh(tangent);
    const size_t leader = problem_.relative ? problem_.pass.links[0].leader : problem_.pass.folds.size();
    if (problem_.relative) lead(leader);
    std::vector<size_t> others;
    for (size_t fold = 0; fold < problem_.count_row_folds(); ++fold) {
      if (finds_position(problem_.pass.folds[fold])) {
        find_position(fold);
      } else if (fold != leader) {
        others.push_back(fold);
      }
    }
    follow(others);
  }

 private:
  bool as_vectors() const { return !rows_.is_gpu_; }
  Expr place(const CellArray& array) const { return array.offset(slot_, cell_); }
  Value at_cell(Value value, Expr cell) const { return substitute(value, sym::Substitution{{cell_, cell}}); }
  void for_each_cell(const std::string& name, Expr count, const std::function<void(Expr)>& body) {
    rows_.repeat(name, count, body, counts_.is(1) && builder_.variant().is_contiguous());
  }
  Value offset_of(Expr cell) const { return cast(Type::I32, index(layout_.column(cell))); }

  // Tested in 32 bits, against offsets that a GPU's compiler knows.
  Value within(const Item& item) {
    const auto as_offset = [&](const std::vector<Expr>& bounds, Expr (*tightest)(Expr, Expr)) {
      Expr bound = bounds[0];
      for (const Expr other : bounds) bound = tightest(bound, other);
      bound = sym::substitute(bound, point_.coordinates) - first_;
      return builder_.evaluate(cast(Type::I32, index(sym::min(sym::max(bound, 0), layout_.tile_columns))));
    };
    const Value is_before_end = apply(Op::Less, {offset_of(cell_), as_offset(item.ends, sym::min)});
    if (item.begins.empty()) return is_before_end;
    return both(apply(Op::LessEqual, {as_offset(item.begins, sym::max), offset_of(cell_)}), is_before_end);
  }

  Value term_of(size_t fold, size_t state = 0) const {
    const Fold& own = problem_.pass.folds[fold];
    const Value term = tensor::replace(at(point_, own.terms[state]), known_);
    // With a name it is computed before the choice, where a GPU would otherwise branch at each cell.
    if (!counts_.is(1) && !term.operands().empty()) term.suggest_name("term");
    // The leader's -inf has already made a relative term 0.
    return own.terms[state] == problem_.relative ? term : select(counts_, term, own.reducer.start[state]);
  }

  // A GPU's exact division branches, which would keep the cells' instructions apart.
  Value evaluate_at(Value value, Expr cell) {
    value = at_cell(value, cell);
    for (const Value node : rows_.is_gpu_ ? postorder(value) : Values{}) {
      if (node.op() == Op::Div && node.type() == Type::F32 && node.uses(cell))
        builder_.remember(node, builder_.call(Call::Function::Divide, {node[0], node[1]}));
    }
    return builder_.evaluate(value);
  }

  Values states_of(size_t fold) {
    Values states;
    for (const int memory : rows_.states_[fold])
      states.push_back(builder_.load(rows_.state_at(memory, slot_)));
    return states;
  }

  void set_states(size_t fold, Values states) {
    for (Value& state : states) state = builder_.evaluate(state);
    for (size_t k = 0; k < states.size(); ++k)
      builder_.store(rows_.state_at(rows_.states_[fold][k], slot_), states[k]);
  }

  // A value of each cell, kept for a later sweep.
  Value allocate_cells(const std::string& name, Type type) {
    const Expr lanes = as_vectors() ? builder_.lanes() : 1;
    return builder_.read_of(builder_.allocate(Memory::Space::Private, name, type, layout_.cells * lanes),
                            cell_ * lanes + (as_vectors() ? builder_.lane() : 0));
  }
  void keep(Value cells, Expr cell, Value value) {
    builder_.store(builder_.access(-1 - cells.id(), at_cell(cells[0], cell).index()), value);
  }

  struct Extreme {
    Value value;
    Value term;  // as kept
  };
  Extreme find_extreme(Value term, Reducer::Kind kind, bool of_magnitudes = false) {
    const Value terms = allocate_cells("terms", term.type());
    builder_.hoist({term}, {cell_});
    // Several running extremes, so that an instruction need not wait for the one before it.
    const Reducer reducer = builtin_reducer(kind, term.type());
    const int64_t runs = rows_.is_gpu_ && layout_.cells % 16 == 0 ? 4 : 1;
    const Expr each = sym::floordiv(count_, runs);
    Accumulator extreme(builder_, reducer, as_vectors());
    const auto take_run = [&](Expr run, Accumulator& into) {
      for_each_cell("cell", each, [&](Expr own) {
        const Expr cell = builder_.let("cell", run * each + own);
        const Value value = evaluate_at(term, cell);
        keep(terms, cell, value);
        into.add({of_magnitudes ? apply(Op::Abs, {value}) : value});
      });
    };
    if (runs == 1) {
      take_run(0, extreme);
    } else {
      builder_.unrolled("run", runs, [&](Expr run) {
        Accumulator of_run(builder_, reducer, false);
        take_run(run, of_run);
        extreme.add(of_run.get());
      });
    }
    return {extreme.get()[0], terms};
  }

  // Near 0 it takes a third of the instructions, and a cell's neighbours are usually of its size.
  void take_tanh(const Problem::Part& tangent) {
    const Extreme largest =
        find_extreme(tensor::replace(at(point_, tangent.value), known_), Reducer::Kind::Max, true);
    const auto replace_terms = [&](Value result) {
      rows_.repeat("cell", count_, [&](Expr cell) { keep(largest.term, cell, at_cell(result, cell)); });
    };
    const Value is_far = negated(apply(Op::Less, {largest.value, number(Type::F32, kNearZero)}));
    builder_.branch(
        builder_.call(Call::Function::Any, {is_far}), [&] { replace_terms(apply(Op::Tanh, {largest.term})); },
        [&] { replace_terms(tanh_near_zero(largest.term)); });
    known_[tangent.placeholder] = largest.term;
  }

  // The difference comes first: scaled apart, large terms would leave a rounding error in the exponent.
  Value exponential(Value term, Value shift) const {
    const bool is_f32 = term.type() == Type::F32;
    const Value scale = number(term.type(), problem_.leader_scale * (is_f32 ? std::numbers::log2e : 1));
    return apply(is_f32 ? Op::Exp2 : Op::Exp, {apply(Op::Mul, {apply(Op::Sub, {term, shift}), scale})});
  }

  void lead(size_t fold) {
    const Reducer& reducer = problem_.pass.folds[fold].reducer;
    const Extreme own = find_extreme(term_of(fold), Reducer::Kind::Max);
    // A product adds up the weights of several threads, so they must be relative to one maximum.
    const Values of_step =
        problem_.width ? merge_threads(builder_, reducer, {own.value}, layout_.threads) : Values{own.value};
    const Values old = states_of(fold);
    const Value maximum = builder_.evaluate(merged(reducer, old, of_step)[0]);
    set_states(fold, {maximum});
    const Value shift = builder_.evaluate(as_shift(maximum));
    rescaling_ = builder_.evaluate(exponential(old[0], shift));
    if (problem_.width) builder_.store(rows_.state_at(rows_.rescalings_, slot_), rescaling_);
    known_[problem_.relative] = exponential(own.term, shift);
  }

  // Finding the extreme and then its first place takes fewer instructions than carrying both along.
  void find_position(size_t fold) {
    const Reducer& reducer = problem_.pass.folds[fold].reducer;
    const Extreme best = find_extreme(
        term_of(fold), reducer.kind == Reducer::Kind::ArgMax ? Reducer::Kind::Max : Reducer::Kind::Min);
    const Value offset = builder_.declare("offset", integer(Type::I32, 0), as_vectors());
    const auto search = [&](Value is_found) {
      for_each_cell("from_last", count_, [&](Expr from_last) {
        const Expr cell = builder_.let("cell", count_ - 1 - from_last);
        builder_.assign(offset, select(at_cell(is_found, cell), offset_of(cell), builder_.get(offset)));
      });
    };
    const Value is_equal = apply(Op::Equal, {best.term, best.value});
    const Value has_nan = is_float(best.value.type())
                              ? builder_.call(Call::Function::Any, {apply(Op::IsNan, {best.value})})
                              : boolean(false);
    builder_.branch(
        has_nan, [&] { search(either(is_equal, apply(Op::IsNan, {best.term}))); }, [&] { search(is_equal); });
    const Value position = apply(Op::Add, {index(first_), cast(Type::I64, builder_.get(offset))});
    set_states(fold, merged(reducer, states_of(fold), {best.value, builder_.evaluate(position)}));
  }

  // One sweep for the remaining folds and the weights. A step is added up by itself, so that sums are
  // blocked.
  void follow(const std::vector<size_t>& folds) {
    std::vector<Accumulator> of_step;
    Values values;
    for (const size_t fold : folds) {
      of_step.emplace_back(builder_, problem_.pass.folds[fold].reducer, as_vectors());
      for (size_t state = 0; state < rows_.states_[fold].size(); ++state)
        values.push_back(term_of(fold, state));
    }
    for (size_t k = 0; k < layout_.weights.size(); ++k)
      values.push_back(term_of(problem_.count_row_folds() + k));
    builder_.hoist(values, {cell_});
    for_each_cell("cell", count_, [&](Expr cell) {
      Values leaves;
      for (const Value value : values) leaves.push_back(evaluate_at(value, cell));
      auto next = leaves.begin();
      for (size_t k = 0; k < folds.size(); ++k) {
        const auto first = std::exchange(next, next + std::ssize(rows_.states_[folds[k]]));
        of_step[k].add(Values(first, next));
      }
      for (const CellArray& weights : layout_.weights)
        builder_.store(builder_.access(weights.memory, weights.offset(slot_, cell)), *next++);
    });
    for (size_t k = 0; k < folds.size(); ++k) {
      Values old = states_of(folds[k]);
      if (is_follower(problem_, folds[k])) old[0] = apply(Op::Mul, {old[0], rescaling_});
      set_states(folds[k], merged(problem_.pass.folds[folds[k]].reducer, old, of_step[k].get()));
    }
  }

  RowStates& rows_;
  Builder& builder_;
  const Problem& problem_;
  const CellLayout& layout_;
  Expr slot_, first_, count_;
  Expr cell_ = Expr::new_index("cell");
  Point point_;
  Value counts_ = boolean(true);
  Replacements known_;
  Value rescaling_;
};

RowStates::RowStates(Builder& builder, const Problem& problem, const Work& work, CellLayout layout)
    : builder_(builder),
      problem_(problem),
      work_(work),
      layout_(std::move(layout)),
      is_gpu_(builder.variant().is_gpu()) {
  const Expr count = layout_.slots * (is_gpu_ ? 1 : builder.lanes());
  for (const Fold& fold : problem.row_pass().folds) {
    std::vector<int>& states = states_.emplace_back();
    for (const Value start : fold.reducer.start)
      states.push_back(
          builder.allocate(Memory::Space::Private, "row_" + fold.reducer.name, start.type(), count));
  }
  for (const Problem::Part& part : problem.row_values)
    row_values_.push_back(builder.allocate(Memory::Space::Private, "row_value", part.value.type(), count));
  if (problem.relative)
    rescalings_ = builder.allocate(Memory::Space::Private, "rescaling", problem.relative.type(), count);
}

Access RowStates::state_at(int memory, Expr slot) {
  return builder_.access(memory, is_gpu_ ? slot : slot * builder_.lanes() + builder_.lane());
}

void RowStates::repeat(const std::string& name, Expr count, const std::function<void(Expr)>& body,
                       bool is_tight) {
  if (is_gpu_) return builder_.unrolled(name, count, body);
  is_tight ? builder_.tight_loop(name, 0, count, 1, body) : builder_.loop(name, 0, count, 1, body);
}

// Rows past the last repeat it.
Point RowStates::row_at(const Item& item, Expr slot) {
  const Expr row = sym::min(item.first_row + layout_.row(slot), problem_.row.extent - 1);
  Point point = item.point;
  point.coordinates[problem_.row.index] = is_gpu_ ? builder_.let(problem_.row.index.name(), row) : row;
  return point;
}

void RowStates::begin(const Item& item) {
  repeat("slot", layout_.slots, [&](Expr slot) {
    const Point row = row_at(item, slot);
    for (size_t k = 0; k < row_values_.size(); ++k)
      builder_.store(state_at(row_values_[k], slot), at(row, problem_.row_values[k].value));
    if (problem_.relative && problem_.width && !is_gpu_)
      builder_.store(state_at(rescalings_, slot), number(problem_.relative.type(), 0));
    for (size_t fold = 0; fold < states_.size(); ++fold) {
      for (size_t k = 0; k < states_[fold].size(); ++k)
        builder_.store(state_at(states_[fold][k], slot), problem_.pass.folds[fold].reducer.start[k]);
    }
  });
}

void RowStates::fold(const Item& item, Expr step) {
  // A CPU's loops stop at the last column.
  const Value is_whole = !is_gpu_ && problem_.window.is_everything() ? boolean(true) : item.is_whole(step);
  builder_.branch(is_whole, [&] { fold(item, step, false); }, [&] { fold(item, step, true); });
}

void RowStates::fold_edge(const Item& item, Expr step) { fold(item, step, true); }

void RowStates::fold(const Item& item, Expr step, bool is_edge) {
  repeat("slot", used_slots(item), [&](Expr slot) { Step(*this, item, step, slot, is_edge).run(); });
}

Expr RowStates::used_slots(const Item& item) const {
  if (is_gpu_) return layout_.slots;
  return sym::min(layout_.slots, sym::ceildiv(problem_.row.extent - item.first_row, builder_.lanes()));
}

Value RowStates::rescaling(size_t product, Expr slot) {
  if (!is_follower(problem_, problem_.count_row_folds() + product)) return {};
  return builder_.load(state_at(rescalings_, slot));
}

Replacements RowStates::final_states(Expr slot) {
  const Pass pass = problem_.row_pass();
  Values states;
  Values placeholders;
  for (size_t fold = 0; fold < states_.size(); ++fold) {
    for (const int memory : states_[fold]) states.push_back(builder_.load(state_at(memory, slot)));
    if (problem_.relative && fold == problem_.pass.links[0].leader)
      states.back() = apply(Op::Mul, {states.back(), number(states.back().type(), problem_.leader_scale)});
    std::ranges::copy(pass.folds[fold].placeholders, std::back_inserter(placeholders));
  }
  if (states.empty()) return {};
  // With products the threads already agree on the maximum, and so need not rescale.
  states = merge_threads(builder_, problem_.width ? tuple_of(pass.folds) : pass.reducer(), states,
                         layout_.threads);
  Replacements leaves;
  for (size_t k = 0; k < states.size(); ++k) leaves[placeholders[k]] = builder_.evaluate(states[k]);
  return leaves;
}

void RowStates::store(const Item& item, int64_t tile_width, const Widths& widths) {
  repeat("slot", used_slots(item), [&](Expr slot) {
    const Replacements states = final_states(slot);
    Point row = item.point;
    const Expr coordinate = row.coordinates[problem_.row.index] = item.first_row + layout_.row(slot);
    const Value exists = less(coordinate, problem_.row.extent);
    if (!is_gpu_) row.is_inside = exists;
    const auto store_outputs = [&](const Outputs& row_outputs, const Outputs& wide_outputs) {
      const Value is_first = is_gpu_ ? equal(sym::mod(builder_.thread(), layout_.threads), 0) : boolean(true);
      builder_.branch(both(is_first, equal(item.first_width, 0)),
                      [&] { loops::store(builder_, replace(at(row, row_outputs), states)); });
      if (wide_outputs.empty()) return;
      widths(slot, wide_outputs, [&](Expr place, const Values& sums) {
        Replacements known = states;
        for (size_t k = 0; k < sums.size(); ++k) known[problem_.product(k).placeholders[0]] = sums[k];
        Point point = row;
        const Expr along = point.coordinates[problem_.width->index] = item.first_width + place;
        // A vector's lanes are all inside the width, or all outside.
        const Value is_inside =
            problem_.width->extent == tile_width
                ? boolean(true)
                : less(sym::substitute(along, {{builder_.lane(), 0}}), problem_.width->extent);
        builder_.branch(is_inside, [&] { loops::store(builder_, replace(at(point, wide_outputs), known)); });
      });
    };
    builder_.branch(is_gpu_ ? exists : boolean(true), [&] { work_.store(builder_, store_outputs); });
  });
}

}  // namespace tdslc::loops::chain
