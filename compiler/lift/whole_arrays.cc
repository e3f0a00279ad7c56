// on_whole_arrays()
#include <algorithm>
#include <utility>

#include "compiler/check/injective.h"
#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using Combine = Assignment::Combine;
using tensor::apply;
using tensor::index;
using tensor::Reducer;

struct Operation {
  Op op;
  Reducer::Kind reducer;
};

Operation operation_of(Combine combine) {
  switch (combine) {
    case Combine::Subtract:
      return {Op::Sub, Reducer::Kind::Sum};
    case Combine::Multiply:
      return {Op::Mul, Reducer::Kind::Prod};
    case Combine::Max:
      return {Op::Max, Reducer::Kind::Max};
    case Combine::Min:
      return {Op::Min, Reducer::Kind::Min};
    default:
      return {Op::Add, Reducer::Kind::Sum};
  }
}

Value all_of(const Values& conditions) {
  Value all = tensor::boolean(true);
  for (const Value condition : conditions) all = both(all, condition);
  return all;
}

class Widener {
 public:
  Widener(Program& program, Assignment assignment, const std::vector<Loop>& serial)
      : program_(program), it_(std::move(assignment)), outer_(program.facts) {
    for (const Loop& loop : serial) assume_in(outer_, loop);
    std::erase_if(it_.loops,
                  [&](const Loop& loop) { return std::ranges::count(serial, loop.index, &Loop::index) > 0; });
    // Statements that shared a loop no longer do.
    for (Loop& loop : it_.loops) {
      const Expr own = Expr::new_index(loop.index.name());
      it_.substitute(std::exchange(loop.index, own), own);
    }
  }

  std::optional<Steps> run() {
    for (size_t k = it_.loops.size(); k-- > 0;) join_tiles(k);
    make_subscripts_plain();
    if (!make_box() || !reduce()) return std::nullopt;
    Assignment plain = it_;
    plain.combine = Combine::None;
    if (!is_cellwise(plain)) return as_scatter();
    if (it_.combine != Combine::None) {
      const Value old = cast(it_.value.type(), it_.target);
      plain.value = cast(it_.target.type(), apply(operation_of(it_.combine).op, {old, it_.value}));
    }
    return Steps{{.assignment = std::move(plain)}};
  }

 private:
  bool is_own(Expr variable) const { return std::ranges::count(it_.loops, variable, &Loop::index) > 0; }
  bool uses_own(Value value) const {
    return std::ranges::any_of(value.free_indices(), [&](Expr each) { return is_own(each); });
  }
  bool is_plain(const Loop& loop) const {
    return std::ranges::count(it_.target.subscripts(), index(loop.index)) > 0;
  }

  void shift(Loop& loop, int64_t sign, Expr offset) {
    it_.substitute(loop.index, (loop.index - offset) * sign);
    loop.shift(sign, offset);
  }

  // A loop over tiles and the loop inside a tile, as one. TDSL chooses its own tiles.
  void join_tiles(size_t outer) {
    const Loop tiles = it_.loops[outer];
    const auto is_inside = [&](const Loop& loop) {
      return loop.begin.uses(tiles.index) || loop.end.uses(tiles.index);
    };
    const auto inner = std::ranges::find_if(it_.loops, is_inside);
    if (std::ranges::count_if(it_.loops, is_inside) != 1 || it_.target.uses(tiles.index) ||
        it_.value.uses(tiles.index) || it_.condition.uses(tiles.index) || !tiles.begin.as_index() ||
        !tiles.end.as_index() || !inner->begin.as_index() || !inner->end.as_index()) {
      return;
    }
    const Expr begin = inner->begin.index(), end = inner->end.index();
    const auto begin_of = [&](Expr tile) { return sym::substitute(begin, {{tiles.index, tile}}); };
    const Expr next = begin_of(tiles.index + 1), last = begin_of(tiles.end.index());
    if ((next - begin).constant().value_or(0) <= 0) return;
    std::vector<Expr> limits = {last};
    if (const sym::Atom* least = end.atom(); least != nullptr && least->kind == sym::Atom::Kind::Min)
      limits = {least->left, least->right};
    sym::Facts facts = outer_;
    assume_in(facts, tiles);
    for (const Expr limit : limits) {
      if (limit.uses(tiles.index) || !facts.proves_equal(end, sym::min(next, limit))) continue;
      inner->begin = index(begin_of(tiles.begin.index()));
      inner->end = index(outer_.proves_at_most(limit, last) ? limit : sym::min(limit, last));
      it_.loops.erase(it_.loops.begin() + static_cast<int>(outer));
      return;
    }
  }

  // `y[i + 1] = f(i)` as `y[i] = f(i - 1)`.
  void make_subscripts_plain() {
    for (Loop& loop : it_.loops) {
      for (size_t axis = 0; axis < it_.target.subscripts().size(); ++axis) {
        if (is_plain(loop) || !it_.target[axis].as_index() || !loop.begin.as_index() || !loop.end.as_index())
          continue;
        const std::optional<sym::Linear> linear = sym::linear_in(it_.target[axis].index(), loop.index);
        if (linear && (linear->slope == 1 || linear->slope == -1) && !uses_own(index(linear->rest)))
          shift(loop, linear->slope.constant_term(), linear->rest);
      }
    }
  }

  // The ranges of the target's indices come to depend on no other index, and conditions make up for it.
  bool make_box() {
    const std::vector<Loop> exact = it_.loops;
    Values conditions;
    for (Loop& loop : it_.loops) {
      if (!it_.target.uses(loop.index) || (!uses_own(loop.begin) && !uses_own(loop.end))) continue;
      const std::optional<sym::Bounds> bounds = bounds_in(loop.index, exact, outer_);
      if (!bounds) return false;
      if (uses_own(loop.begin)) {
        conditions.push_back(at_most(loop.begin.index(), loop.index));
        loop.begin = index(outer_.proves_nonnegative(bounds->lowest) ? 0 : bounds->lowest);
      }
      if (uses_own(loop.end)) {
        const Expr end = loop.end.index();
        conditions.push_back(end.constant_term() == 1 ? at_most(loop.index, end - 1) : less(loop.index, end));
        loop.end = index(rounded_up(loop.index, bounds->highest + 1));
      }
    }
    it_.condition = both(all_of(conditions), it_.condition);
    return true;
  }

  Expr rounded_up(Expr own, Expr end) const {
    const std::span<const Value> subscripts = it_.target.subscripts();
    const auto axis = std::ranges::find(subscripts, index(own)) - subscripts.begin();
    if (axis == std::ssize(subscripts)) return end;
    const Expr extent = program_.arrays[it_.array()].shape[axis];
    return outer_.proves_at_most(end, extent) ? extent : end;
  }

  // Whether a condition could become an end of the range.
  bool narrow(tensor::Range& range, Value condition, const sym::Facts& facts) const {
    const std::optional<Expr> slack = slack_of(condition);
    const auto linear = slack ? sym::linear_in(*slack, range.index) : std::nullopt;
    if (!linear || !range.begin.as_index() || !range.end.as_index()) return false;
    if (linear->slope == 1 && facts.proves_at_most(range.begin.index(), -linear->rest)) {
      range.begin = index(-linear->rest);
    } else if (linear->slope == -1 && facts.proves_at_most(linear->rest + 1, range.end.index())) {
      range.end = index(linear->rest + 1);
    } else {
      return false;
    }
    return true;
  }

  // The loops that the target does not use become a reduction.
  bool reduce() {
    const auto reduced = std::ranges::stable_partition(
        it_.loops, [&](const Loop& loop) { return it_.target.uses(loop.index); });
    std::vector<tensor::Range> ranges(reduced.begin(), reduced.end());
    it_.loops.erase(reduced.begin(), reduced.end());
    if (ranges.empty()) return true;
    if (it_.combine == Combine::None) return false;

    Values inner, outer;
    for (const Value condition : flatten(it_.condition, Op::And)) {
      const auto is_used = [&](const tensor::Range& range) { return condition.uses(range.index); };
      const auto last = std::find_if(ranges.rbegin(), ranges.rend(), is_used);
      if (last == ranges.rend()) {
        // A condition on data may be safe to test only after those before it.
        (condition.has_reads() && !inner.empty() ? inner : outer).push_back(condition);
        continue;
      }
      sym::Facts facts = outer_;
      for (const Loop& loop : it_.loops) assume_in(facts, loop);
      for (auto range = last + 1; range != ranges.rend(); ++range) assume_in(facts, *range);
      if (!narrow(*last, condition, facts)) inner.push_back(condition);
    }
    const Reducer reducer = builtin_reducer(operation_of(it_.combine).reducer, it_.value.type());
    it_.value = state(
        tensor::reduce({reducer, std::move(ranges), {select(all_of(inner), it_.value, reducer.start[0])}}),
        0);
    it_.condition = all_of(outer);
    return true;
  }

  // No two iterations meet in a cell, but TDSL must see that too, unless the subscripts are data.
  bool is_plainly_injective() const {
    std::vector<check::Subscript> subscripts;
    for (const Value subscript : it_.target.subscripts()) subscripts.push_back({.value = subscript});
    const std::vector<tensor::Range> ranges(it_.loops.begin(), it_.loops.end());
    sym::Facts facts = outer_;
    for (const Loop& loop : it_.loops) assume_in(facts, loop);
    return check::undetermined_indices(subscripts, ranges, facts).empty();
  }

  // TDSL takes a range only on a plain subscript. Where the other indices' are not implied, the operands
  // become arrays, which imply them.
  std::optional<Steps> as_scatter() {
    const auto is_known = [&](const Loop& loop) {
      Values values(it_.target.subscripts().begin(), it_.target.subscripts().end());
      values.insert(values.end(), {it_.value, it_.condition});
      const bool is_guarded = it_.condition.uses(loop.index);
      return is_plain(loop) || (!is_guarded && is_range_implied(program_, loop, values));
    };
    const bool goes_through_data = it_.combine == Combine::None && !is_plainly_injective();
    if (!goes_through_data && std::ranges::all_of(it_.loops, is_known)) return Steps{{.assignment = it_}};

    Values indices;
    std::vector<Expr> shape;
    for (Loop& loop : it_.loops) {
      if (!loop.begin.as_index() || !loop.end.as_index() ||
          (loop.end.index() - loop.begin.index()).uses_indices())
        return std::nullopt;
      shift(loop, 1, -loop.begin.index());
      loop.end = index(program_.extent_for(loop.end.index()));
      indices.push_back(index(loop.index));
      shape.push_back(loop.end.index());
    }
    Steps steps;
    const auto stored = [&](const char* name, Value value, Value condition) {
      const Value cell = read_of(
          program_, program_.add({.name = name, .type = value.type(), .shape = shape, .is_needed = true}),
          indices);
      steps.push_back({.assignment = {.target = cell,
                                      .value = select(condition, value, tensor::integer(value.type(), 0)),
                                      .loops = it_.loops,
                                      .lines = it_.lines}});
      return cell;
    };
    Values subscripts(it_.target.subscripts().begin(), it_.target.subscripts().end());
    for (Value& subscript : subscripts)
      subscript = subscript.as_index() && !(goes_through_data && uses_own(subscript))
                      ? subscript
                      : stored("at", subscript, it_.condition);
    it_.target = read_of(program_, it_.array(), subscripts);
    it_.value = stored("value", it_.value, it_.condition);
    if (!it_.condition.is(1)) it_.condition = stored("wanted", it_.condition, tensor::boolean(true));
    steps.push_back({.assignment = it_});
    return steps;
  }

  Program& program_;
  Assignment it_;
  sym::Facts outer_;
};

}  // namespace

std::optional<Steps> on_whole_arrays(Program& program, Assignment assignment,
                                     const std::vector<Loop>& serial) {
  return Widener(program, std::move(assignment), serial).run();
}

}  // namespace tdslc::lift
