// forward_values()
#include <algorithm>
#include <map>
#include <utility>

#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::apply;
using tensor::index;

// What a cellwise assignment puts into one cell, and whether it does.
struct Written {
  Value value, is_written;
};

Written written_at(const Assignment& definition, Value cell) {
  std::map<Expr, Value> at;
  for (const Loop& loop : definition.loops) {
    const std::span<const Value> subscripts = definition.target.subscripts();
    at[loop.index] = cell[std::ranges::find(subscripts, index(loop.index)) - subscripts.begin()];
  }
  Value is_written = tensor::boolean(true);
  for (const Loop& loop : definition.loops) {
    is_written = both(is_written, apply(Op::LessEqual, {loop.begin, at[loop.index]}));
    is_written = both(is_written, apply(Op::Less, {at[loop.index], loop.end}));
  }
  for (size_t axis = 0; axis < cell.subscripts().size(); ++axis)
    is_written = both(is_written, apply(Op::Equal, {substitute(definition.target[axis], at), cell[axis]}));
  return {substitute(definition.value, at), both(is_written, substitute(definition.condition, at))};
}

// `max(x[0], max[j in 1..n](x[j]))` as `max[j](x[j])`, where the read of x[0] shows that n is not 0.
Value with_first_term(const Program& program, Value first, Value rest) {
  tensor::Reduction reduction = rest[0].reduction();
  tensor::Range& range = reduction.ranges[0];
  const Value term = reduction.terms[0];
  if (reduction.ranges.size() != 1 || !range.begin.is(1) || term.op() != Op::Read ||
      substitute(term, sym::Substitution{{range.index, 0}}) != first) {
    return {};
  }
  range.begin = index(0);
  return is_range_implied(program, range, {term}) ? state(reduce(std::move(reduction)), 0) : Value();
}

// A reduction starts from its identity anyway.
Value without_start(const Program& program, Value node) {
  const bool may_fold = node.op() == Op::Add || node.op() == Op::Sub || node.op() == Op::Mul ||
                        node.op() == Op::Max || node.op() == Op::Min;
  if (!may_fold || node[1].op() != Op::State) return node;
  const tensor::Reducer& reducer = node[1][0].reduction().reducer;
  if (reducer.merge[0].op() != (node.op() == Op::Sub ? Op::Add : node.op())) return node;
  if (node[0] == reducer.start[0]) return node.op() == Op::Sub ? apply(Op::Neg, {node[1]}) : node[1];
  const Value longer = node.op() != Op::Sub ? with_first_term(program, node[0], node[1]) : Value();
  return longer ? longer : node;
}

class Forwarder {
 public:
  Forwarder(const Program& program, Steps& root) : program_(program), root_(root) {}

  bool simplify(Steps& steps, const sym::Facts& facts) {
    bool has_changed = false;
    for (size_t at = 0; at < steps.size();) {
      Step& step = steps[at];
      if (step.kind == Step::Kind::Repeat)
        has_changed = simplify(step.body, facts_inside(step, facts)) || has_changed;
      const bool is_gone = is_dead(step) || (step.kind == Step::Kind::Assign && forward(steps, at, facts));
      if (is_gone) steps.erase(steps.begin() + static_cast<int>(at));
      has_changed = has_changed || is_gone;
      at += is_gone ? 0 : 1;
    }
    return has_changed;
  }

 private:
  static sym::Facts facts_inside(const Step& step, sym::Facts facts) {
    for (const Loop& axis : step.axes) assume_in(facts, axis);
    return facts;
  }

  bool is_local(int array) const { return program_.arrays[array].role == Array::Role::Local; }

  // Whether anything outside `within` reads the array.
  static bool is_read_outside(const Steps& steps, int array, std::span<const Step> within) {
    return std::ranges::any_of(steps, [&](const Step& step) {
      const auto is_it = [&](const Step& each) { return &each == &step; };
      if (std::ranges::any_of(within, is_it) || !step.reads(array)) return false;
      return step.kind == Step::Kind::Assign || Step{.kind = step.kind, .axes = step.axes}.reads(array) ||
             is_read_outside(step.body, array, within);
    });
  }

  bool is_dead(const Step& step) const {
    return !step.any_assignment([&](const Assignment& each) {
      const bool runs_once = !root_.empty() && &step >= root_.data() && &step <= &root_.back();
      const std::span<const Step> unseen =
          runs_once ? std::span<const Step>(root_.data(), &step + 1) : std::span<const Step>();
      return !each.condition.is(0) &&
             (!is_local(each.array()) || is_read_outside(root_, each.array(), unseen));
    });
  }

  // Gives the step's reads of the definition's cells their values. Counts them, or gives nothing if one may
  // or may not be of such a cell.
  std::optional<int> substitute_in(Step& step, const Assignment& definition, const sym::Facts& facts) const {
    std::optional<int> count = 0;
    for (Step& inner : step.body) {
      const std::optional<int> more = substitute_in(inner, definition, facts_inside(step, facts));
      count = count && more ? std::optional(*count + *more) : std::nullopt;
    }
    if (step.kind != Step::Kind::Assign)
      return Step{.kind = step.kind, .axes = step.axes}.reads(definition.array()) ? std::nullopt : count;
    if (!step.reads(definition.array())) return 0;

    const bool covers = covers_array(program_, definition);
    rewrite_in_place(step.assignment, facts, [&](Value node, const Place& place) {
      if (node.op() != Op::Read || node.id() != definition.array()) return without_start(program_, node);
      const Written written = written_at(definition, node);
      const std::optional<bool> is_written = covers ? true : place.decide(written.is_written);
      // A read through data is checked against the array's extents.
      const bool is_checked = std::ranges::any_of(node.subscripts(), &Value::has_reads);
      count =
          count && is_written && !is_checked ? std::optional(*count + (*is_written ? 1 : 0)) : std::nullopt;
      return is_written == true ? written.value : node;
    });
    step.assignment.lines.insert(definition.lines.begin(), definition.lines.end());
    return count;
  }

  // Whether `later` writes all that `definition` does. If only its condition is in the way, that becomes a
  // choice.
  bool overwrites(Assignment& later, const Assignment& definition, const sym::Facts& facts) const {
    if (!is_cellwise(later)) return false;
    const Place place = Place{facts_in(facts, definition)}.under(definition.condition);
    const auto does = [&] { return place.decide(written_at(later, definition.target).is_written) == true; };
    if (!later.condition.has_reads() && (covers_array(program_, later) || does())) return true;
    later.value = select(std::exchange(later.condition, tensor::boolean(true)), later.value, later.target);
    return does();
  }

  bool forward(Steps& steps, size_t at, const sym::Facts& facts) {
    const Assignment& definition = steps[at].assignment;
    const int array = definition.array();
    if (!is_cellwise(definition) || program_.arrays[array].is_needed) return false;
    const Values inputs = definition.reads();
    // Which cells it writes may depend on data, which then must not change.
    const Values deciders =
        Assignment{.target = definition.target, .value = definition.condition, .loops = definition.loops}
            .reads();
    bool is_undecidable = std::ranges::count(deciders, array, &Value::id) > 0;
    Steps changed;
    int reads = 0, reads_by_others = 0;
    bool is_stale = false, is_overwritten = false;
    for (size_t next = at + 1; next < steps.size() && !is_overwritten; ++next) {
      Step& step = changed.emplace_back(steps[next]);
      const bool is_assign = step.kind == Step::Kind::Assign;
      const bool spoils = std::ranges::any_of(inputs, [&](Value input) { return step.writes(input.id()); });
      const bool redecides =
          std::ranges::any_of(deciders, [&](Value each) { return step.writes(each.id()); });
      const bool had_reads =
          step.reads(array) || (is_assign && step.assignment.condition.has_reads() && step.writes(array));
      if (had_reads && (is_undecidable || (redecides && !is_assign))) return false;
      is_undecidable = is_undecidable || redecides;
      is_overwritten = step.writes(array);
      if (is_overwritten && (!is_assign || !overwrites(step.assignment, definition, facts))) return false;
      const std::optional<int> count = substitute_in(step, definition, facts);
      if (!count || (*count > 0 && (is_stale || (spoils && !is_assign)))) return false;
      reads += *count;
      reads_by_others += is_overwritten ? 0 : *count;
      is_stale = is_stale || spoils;
    }
    if (!is_overwritten) {
      const bool runs_once = &steps == &root_;
      if (!is_local(array) || (!runs_once && is_read_outside(root_, array, std::span(steps).subspan(at + 1))))
        return false;
      // A later round may read what this one left.
      const auto still_reads = [&](const Step& step) { return step.reads(array); };
      if (!runs_once && std::ranges::any_of(changed, still_reads)) return false;
    }
    if (!pays(definition, reads, reads_by_others, std::span(steps).subspan(at + 1, changed.size()), changed))
      return false;
    std::ranges::move(changed, steps.begin() + static_cast<int>(at) + 1);
    return true;
  }

  // A local that the C names stays, if it is a whole array and not just copied.
  bool pays(const Assignment& definition, int reads, int reads_by_others, std::span<const Step> later,
            const Steps& changed) const {
    const auto is_scatter = [&](const Step& step) {
      return step.any_assignment([&](const Assignment& each) {
        return !is_cellwise(each) && std::ranges::includes(each.lines, definition.lines);
      });
    };
    // A scatter's reads imply its ranges.
    if (reads > 0 && !definition.loops.empty() && std::ranges::any_of(changed, is_scatter)) return false;
    const Value value = definition.value;
    if (reads == 0 || !value.has_reads() || value.op() == Op::Read) return true;
    const bool is_cheap = reads == 1 || (!value.has_reductions() && postorder(value).size() <= 8);
    const Array& array = program_.arrays[definition.array()];
    const auto is_copy = [&](const Step& step) {
      return step.kind == Step::Kind::Assign && step.assignment.value.op() == Op::Read &&
             step.assignment.value.id() == definition.array();
    };
    return is_cheap && (reads_by_others == 0 || (reads == 1 && std::ranges::any_of(later, is_copy)) ||
                        (array.is_scalar && (array.is_anonymous || !covers_array(program_, definition))));
  }

  const Program& program_;
  Steps& root_;
};

}  // namespace

void forward_values(const Program& program, Steps& steps) {
  Forwarder forwarder(program, steps);
  for (bool has_changed = true; has_changed;) has_changed = forwarder.simplify(steps, program.facts);
}

}  // namespace tdslc::lift
