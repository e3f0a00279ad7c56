// find_scans(). A scan defines new tensors, so each assignment of the loop's body makes a version of its
// array, which holds the version before it wherever the assignment does not write.
#include <algorithm>
#include <map>

#include "compiler/lift/passes.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::apply;
using tensor::index;

class ScanMaker {
 public:
  ScanMaker(Program& program, const Step& loop, const sym::Facts& outer) : program_(program), facts_(outer) {
    const Step* inner = &loop;
    for (loops_ = loop.axes; inner->body.size() == 1 && inner->body[0].kind == Step::Kind::Repeat;) {
      inner = inner->body.data();
      loops_.push_back(inner->axes[0]);
    }
    body_ = inner->body;
  }

  // The scan, then the copies of its tensors into the arrays.
  std::optional<Steps> make() {
    const auto is_simple = [](const Step& step) {
      return step.kind == Step::Kind::Assign && is_cellwise(step.assignment);
    };
    const auto is_of_sizes = [](const Loop& loop) { return loop.begin.as_index() && loop.end.as_index(); };
    if (!std::ranges::all_of(body_, is_simple) || !std::ranges::all_of(loops_, is_of_sizes))
      return std::nullopt;
    align_with_cells();
    if (!find_axes()) return std::nullopt;

    Step scan{Step::Kind::Scan, {}, axes_};
    for (const Loop& axis : axes_) assume_in(facts_, axis);
    std::vector<int> versions;
    for (const Step& step : body_) versions.push_back(add_version(step.assignment.array()));
    for (size_t k = 0; k < body_.size(); ++k) {
      const std::optional<Assignment> definition = definition_of(body_[k].assignment, versions[k]);
      if (!definition) return std::nullopt;
      scan.body.push_back({.assignment = *definition});
      written_.at(body_[k].assignment.array()).current = versions[k];
    }
    Steps steps = {std::move(scan)};
    for (const auto& [array, written] : written_) steps.push_back({.assignment = copy_back(array, written)});
    return steps;
  }

 private:
  struct Written {
    // For each of the scan's axes, that of the array. None for a scalar that is carried from step to step,
    // whose versions have the scan's axis as their last.
    std::vector<size_t> axes;
    int current = -1, last = -1;  // versions
  };

  // `x[i + 1] = f(x[i])` as `x[i] = f(x[i - 1])`.
  void align_with_cells() {
    for (Loop& loop : loops_) {
      for (const Value subscript : body_.back().assignment.target.subscripts()) {
        const std::optional<sym::Linear> linear = sym::linear_in(subscript.index(), loop.index);
        if (!linear || (linear->slope != 1 && linear->slope != -1) || linear->rest.uses_indices()) continue;
        const Expr old = (loop.index - linear->rest) * linear->slope;
        for (Step& step : body_) step.assignment.substitute(loop.index, old);
        for (Loop& other : loops_) {
          for (Value* end : {&other.begin, &other.end})
            *end = substitute(*end, sym::Substitution{{loop.index, old}});
        }
        loop.shift(linear->slope.constant_term(), linear->rest);
        break;
      }
    }
  }

  bool find_axes() {
    std::vector<std::optional<Expr>> extents(loops_.size());
    for (const Step& step : body_) {
      const Value target = step.assignment.target;
      const Array& array = program_.arrays[target.id()];
      std::vector<size_t> axes;
      for (size_t k = 0; k < loops_.size(); ++k) {
        const size_t axis =
            std::ranges::find(target.subscripts(), index(loops_[k].index)) - target.subscripts().begin();
        if (axis == array.shape.size()) continue;
        if (!facts_.proves_equal(extents[k].value_or(array.shape[axis]), array.shape[axis])) return false;
        extents[k] = array.shape[axis];
        axes.push_back(axis);
      }
      const bool is_carried = axes.empty() && loops_.size() == 1 && array.is_scalar;
      // With a subscript from an outer loop, the scan would make the whole array for one row.
      const auto is_bound_here = [&](Expr each) {
        return std::ranges::count(loops_, each, &Loop::index) +
                   std::ranges::count(step.assignment.loops, each, &Loop::index) >
               0;
      };
      if ((axes.size() != loops_.size() && !is_carried) ||
          !std::ranges::all_of(target.free_indices(), is_bound_here) ||
          written_.try_emplace(target.id(), Written{axes}).first->second.axes != axes) {
        return false;
      }
    }
    sym::Facts inside = facts_;
    for (const Loop& loop : loops_) assume_in(inside, loop);
    for (size_t k = 0; k < loops_.size(); ++k) {
      const Loop& loop = loops_[k];
      // The scan has no steps outside the arrays.
      if (extents[k] && !inside.proves_in_range(loop.index, *extents[k])) {
        const auto always_writes = [&](const Step& step) {
          return step.assignment.condition.is(1) && !written_.at(step.assignment.array()).axes.empty();
        };
        if (std::ranges::none_of(body_, always_writes) || loop.end.index().uses_indices() ||
            !inside.proves_nonnegative(loop.index) ||
            program_.facts.proves_less(*extents[k], loop.end.index())) {
          return false;
        }
        program_.require_nonnegative(*extents[k] - loop.end.index());
      }
      if (!extents[k] && (loop.end.index().uses_indices() || !facts_.proves_nonnegative(loop.begin.index())))
        return false;
      axes_.push_back(
          {{loop.index, index(0), index(extents[k].value_or(program_.extent_for(loop.end.index())))},
           loop.reverse});
    }
    return true;
  }

  int add_version(int of) {
    Array version = program_.arrays[of];
    if (version.role != Array::Role::Local) version.name += "_next";
    version.role = Array::Role::Local;
    version.is_scalar = false;
    if (written_.at(of).axes.empty()) version.shape.push_back(axes_[0].end.index());
    return written_.at(of).last = program_.add(std::move(version));
  }

  Value version_at(int version, Value read, std::optional<Expr> step = std::nullopt) const {
    Values subscripts(read.subscripts().begin(), read.subscripts().end());
    if (step) subscripts.push_back(index(*step));
    return read_of(program_, version, std::move(subscripts));
  }

  // What the C would read there, now. No value if it is not known whether that cell's step has been.
  Value read_now(Value read, const Place& place) const {
    const Written& written = written_.at(read.id());
    if (written.axes.empty()) {
      const Loop& axis = axes_[0];
      if (written.current >= 0) return version_at(written.current, read, axis.index);
      const Expr before = axis.index + (axis.reverse ? 1 : -1);
      return select(axis.reverse ? less(before, axis.end.index()) : less(0, axis.index),
                    version_at(written.last, read, before), read);
    }
    for (size_t k = 0; k < axes_.size(); ++k) {
      const std::optional<Expr> step = read[written.axes[k]].as_index();
      if (!step) return {};
      const Expr ahead = (*step - axes_[k].index) * (axes_[k].reverse ? -1 : 1);
      if (place.facts.proves_less(ahead, 0)) return version_at(written.last, read);
      if (place.facts.proves_less(0, ahead)) return read;
      if (!place.facts.proves_zero(ahead)) return {};
    }
    return written.current >= 0 ? version_at(written.current, read) : read;
  }

  std::optional<Assignment> definition_of(const Assignment& assignment, int version) const {
    Assignment definition{.lines = assignment.lines};
    Values conditions, cell;
    for (const std::vector<Loop>* loops : {&loops_, &assignment.loops}) {
      for (const Loop& loop : *loops) {
        conditions.push_back(apply(Op::LessEqual, {loop.begin, index(loop.index)}));
        conditions.push_back(apply(Op::Less, {index(loop.index), loop.end}));
      }
    }
    for (const Value subscript : assignment.target.subscripts()) {
      const bool is_own = subscript.index().is_variable() && subscript.index().uses_indices() &&
                          std::ranges::count(cell, subscript) == 0;
      const Expr extent = program_.arrays[version].shape[cell.size()];
      const Expr own = is_own ? subscript.index() : Expr::new_index("j");
      cell.push_back(index(own));
      if (!is_own) conditions.push_back(apply(Op::Equal, {cell.back(), subscript}));
      if (std::ranges::count(axes_, own, &Loop::index) == 0)
        definition.loops.push_back({{own, index(0), index(extent)}});
    }
    const Place everywhere{facts_in(facts_, definition)};
    Value is_written = tensor::boolean(true);
    for (const Value condition : conditions)
      is_written = everywhere.decide(condition) == true ? is_written : both(is_written, condition);

    const Value old = read_of(program_, assignment.array(), cell);
    bool is_known = true;
    definition.value = rewrite_in_place(select(both(is_written, assignment.condition), assignment.value, old),
                                        everywhere, [&](Value node, const Place& place) {
                                          if (node.op() != Op::Read || !written_.contains(node.id()))
                                            return node;
                                          const Value now = read_now(node, place);
                                          is_known = is_known && now;
                                          return now ? now : node;
                                        });
    const bool is_carried = written_.at(assignment.array()).axes.empty();
    definition.target = version_at(version, old, is_carried ? std::optional(axes_[0].index) : std::nullopt);
    return is_known ? std::optional(definition) : std::nullopt;
  }

  Assignment copy_back(int array, const Written& written) const {
    Assignment copy;
    Values cell;
    for (const Expr extent : program_.arrays[array].shape) {
      copy.loops.push_back(
          {{Expr::new_index(std::string(1, static_cast<char>('i' + cell.size()))), index(0), index(extent)}});
      cell.push_back(index(copy.loops.back().index));
    }
    copy.target = read_of(program_, array, cell);
    const Expr steps = axes_[0].end.index();
    copy.value =
        !written.axes.empty()
            ? version_at(written.last, copy.target)
            : select(less(0, steps), version_at(written.last, copy.target, axes_[0].reverse ? 0 : steps - 1),
                     copy.target);
    return copy;
  }

  Program& program_;
  sym::Facts facts_;
  std::vector<Loop> loops_, axes_;  // as the C has them, and from 0 over the arrays' whole axes
  Steps body_;
  std::map<int, Written> written_;  // by array
};

void find_scans_in(Program& program, Steps& steps, const sym::Facts& facts) {
  Steps all;
  for (Step& step : steps) {
    const bool is_repeat = step.kind == Step::Kind::Repeat;
    if (const std::optional<Steps> scan = is_repeat ? ScanMaker(program, step, facts).make() : std::nullopt) {
      all.insert(all.end(), scan->begin(), scan->end());
      continue;
    }
    sym::Facts inside = facts;
    for (const Loop& axis : step.axes) assume_in(inside, axis);
    find_scans_in(program, step.body, inside);
    all.push_back(std::move(step));
  }
  steps = std::move(all);
}

// A scan's tensor that is only copied into an array, which nothing has used yet, is that array.
bool define_in_place(const Program& program, Steps& steps, size_t at) {
  const Assignment copy = steps[at].assignment;
  if (steps[at].kind != Step::Kind::Assign || copy.value.op() != Op::Read || !covers_array(program, copy) ||
      !std::ranges::equal(copy.value.subscripts(), copy.target.subscripts())) {
    return false;
  }
  const int version = copy.value.id();
  const auto is_its_scan = [&](const Step& step) {
    return step.kind == Step::Kind::Scan && step.writes(version);
  };
  const auto touches_array = [&](const Step& step) { return step.touches(copy.array()); };
  const auto touches_version = [&](const Step& step) { return step.touches(version); };
  const auto before = std::span(steps).first(at);
  if (std::ranges::none_of(before, is_its_scan) || std::ranges::any_of(before, touches_array) ||
      std::ranges::any_of(std::span(steps).subspan(at + 1), touches_version) ||
      program.arrays[version].role != Array::Role::Local ||
      program.arrays[version].shape != program.arrays[copy.array()].shape) {
    return false;
  }
  const auto renamed = [&](Value read) {
    return read_of(program, copy.array(), {read.subscripts().begin(), read.subscripts().end()});
  };
  for (Step& step : before) step.transform([&](Value part) { return replace_reads(part, version, renamed); });
  steps.erase(steps.begin() + static_cast<int>(at));
  return true;
}

}  // namespace

void find_scans(Program& program, Steps& steps) {
  find_scans_in(program, steps, program.facts);
  forward_values(program, steps);
  for (size_t at = 0; at < steps.size();) at += define_in_place(program, steps, at) ? 0 : 1;
}

}  // namespace tdslc::lift
