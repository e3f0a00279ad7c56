#include "compiler/lift/program.h"

#include <algorithm>

#include "compiler/tensor/traverse.h"

namespace tdslc::lift {

using tensor::index;

void refuse(const Location& location, std::string reason, std::string help) {
  throw Refusal{{Severity::Error, location, std::move(reason), std::move(help)}};
}

void Loop::shift(int64_t sign, Expr offset) {
  const Expr first = begin.index(), stop = end.index();
  begin = tensor::index(sign > 0 ? first + offset : offset - stop + 1);
  end = tensor::index(sign > 0 ? stop + offset : offset - first + 1);
  reverse = reverse != (sign < 0);
}

Values Assignment::reads() const {
  Values roots = {value, condition};
  roots.insert(roots.end(), target.subscripts().begin(), target.subscripts().end());
  for (const Loop& loop : loops) roots.insert(roots.end(), {loop.begin, loop.end});
  Values nodes = postorder(roots, &Value::has_reads);
  std::erase_if(nodes, [](Value node) { return node.op() != Op::Read; });
  return nodes;
}

bool Assignment::reads(int array) const { return std::ranges::count(reads(), array, &Value::id) > 0; }

void Assignment::transform(const std::function<Value(Value)>& change) {
  for (Value* part : {&target, &value, &condition}) *part = change(*part);
  for (Loop& loop : loops) {
    loop.begin = change(loop.begin);
    loop.end = change(loop.end);
  }
}

void Assignment::substitute(Expr index, Expr with) {
  transform([&](Value part) { return tensor::substitute(part, sym::Substitution{{index, with}}); });
}

void Step::transform(const std::function<Value(Value)>& change) {
  if (kind == Kind::Assign) assignment.transform(change);
  for (Loop& axis : axes) {
    axis.begin = change(axis.begin);
    axis.end = change(axis.end);
  }
  for (Step& inner : body) inner.transform(change);
}

bool Step::any_assignment(const std::function<bool(const Assignment&)>& test) const {
  if (kind == Kind::Assign) return test(assignment);
  return std::ranges::any_of(body, [&](const Step& inner) { return inner.any_assignment(test); });
}

bool Step::reads(int array) const {
  const auto is_in = [&](Value end) { return std::ranges::count(reads_in(end), array, &Value::id) > 0; };
  if (kind == Kind::Assign) return assignment.reads(array);
  return std::ranges::any_of(axes, [&](const Loop& axis) { return is_in(axis.begin) || is_in(axis.end); }) ||
         std::ranges::any_of(body, [&](const Step& inner) { return inner.reads(array); });
}

bool Step::writes(int array) const {
  return any_assignment([&](const Assignment& each) { return each.array() == array; });
}

int Program::add(Array array) {
  arrays.push_back(std::move(array));
  return static_cast<int>(arrays.size()) - 1;
}

void Program::require_nonnegative(Expr of_sizes) {
  if (facts.proves_nonnegative(of_sizes)) return;
  requirements.push_back(of_sizes);
  facts.assume_nonnegative(of_sizes);
}

Expr Program::extent_for(Expr end) const { return facts.proves_nonnegative(end) ? end : sym::max(end, 0); }

size_t shared_loops(const Assignment& a, const Assignment& b) {
  return std::ranges::mismatch(a.loops, b.loops, {}, &Loop::index, &Loop::index).in1 - a.loops.begin();
}

void assume_in(sym::Facts& facts, const tensor::Range& range) {
  if (const auto begin = range.begin.as_index()) facts.assume_nonnegative(range.index - *begin);
  if (const auto end = range.end.as_index()) facts.assume_nonnegative(*end - range.index - 1);
}

sym::Facts facts_in(sym::Facts outer, const Assignment& assignment) {
  for (const Loop& loop : assignment.loops) assume_in(outer, loop);
  tensor::assume(outer, assignment.condition);
  return outer;
}

std::optional<sym::Bounds> bounds_in(Expr expr, const std::vector<Loop>& loops, const sym::Facts& facts) {
  std::vector<sym::IndexRange> ranges;
  std::vector<Expr> unbounded;
  for (const Loop& loop : loops) {
    if (loop.begin.as_index() && loop.end.as_index()) {
      ranges.push_back({loop.index, loop.begin.index(), loop.end.index()});
    } else {
      unbounded.push_back(loop.index);
    }
  }
  const std::optional<sym::Bounds> bounds = sym::bounds_of(expr, ranges, facts);
  const auto is_left = [&](Expr each) { return bounds->lowest.uses(each) || bounds->highest.uses(each); };
  return bounds && std::ranges::none_of(unbounded, is_left) ? bounds : std::nullopt;
}

Value less(Expr a, Expr b) { return tensor::apply(Op::Less, {index(a), index(b)}); }
Value at_most(Expr a, Expr b) { return tensor::apply(Op::LessEqual, {index(a), index(b)}); }

std::optional<Expr> slack_of(Value comparison) {
  if (comparison.op() != Op::Less && comparison.op() != Op::LessEqual) return std::nullopt;
  if (!comparison[0].as_index() || !comparison[1].as_index()) return std::nullopt;
  return comparison[1].index() - comparison[0].index() - (comparison.op() == Op::Less ? 1 : 0);
}

Value read_of(const Program& program, int array, Values subscripts) {
  return tensor::read(array, program.arrays[array].type, std::move(subscripts));
}

Value replace_reads(Value root, int array, const std::function<Value(Value)>& replacement) {
  return rewrite(root, [&](Value node) {
    return node.op() == Op::Read && node.id() == array ? replacement(node) : node;
  });
}

bool is_cellwise(const Assignment& assignment) {
  const std::span<const Value> subscripts = assignment.target.subscripts();
  const auto is_plain = [&](const Loop& loop) {
    return std::ranges::count(subscripts, index(loop.index)) > 0;
  };
  return assignment.combine == Assignment::Combine::None && std::ranges::all_of(assignment.loops, is_plain) &&
         std::ranges::all_of(subscripts, [](Value subscript) { return subscript.op() == Op::Index; });
}

bool covers_array(const Program& program, const Assignment& assignment) {
  const std::vector<Expr>& shape = program.arrays[assignment.array()].shape;
  if (!is_cellwise(assignment) || !assignment.condition.is(1) || assignment.loops.size() != shape.size())
    return false;
  return std::ranges::all_of(assignment.loops, [&](const Loop& loop) {
    const std::span<const Value> subscripts = assignment.target.subscripts();
    const Expr extent = shape[std::ranges::find(subscripts, index(loop.index)) - subscripts.begin()];
    return loop.begin.is(0) && loop.end.as_index() &&
           (program.facts.proves_equal(loop.end.index(), extent) || sym::max(loop.end.index(), 0) == extent);
  });
}

bool is_range_implied(const Program& program, const tensor::Range& range, const Values& values, Value target,
                      const std::set<int>& unshaped) {
  if (!range.begin.is(0) || !range.end.as_index()) return false;
  const auto may_guard = [&](Value node) {
    return (node.op() == Op::Select || node.op() == Op::And || node.op() == Op::Or) &&
           node[0].uses(range.index);
  };
  Values all = postorder(values), unguarded = postorder(values, std::not_fn(may_guard));
  if (target) {
    all.push_back(target);
    unguarded.push_back(target);
  }
  std::set<std::pair<int, size_t>> plain, computed;  // arrays and axes
  for (const Value node : all) {
    for (size_t axis = 0; node.op() == Op::Read && axis < node.subscripts().size(); ++axis) {
      if (node[axis] != index(range.index)) {
        if (node[axis].uses(range.index)) computed.emplace(node.id(), axis);
      } else if (!program.facts.proves_equal(program.arrays[node.id()].shape[axis], range.end.index())) {
        return false;
      } else if ((node == target || !unshaped.contains(node.id())) &&
                 std::ranges::count(unguarded, node) > 0) {
        plain.emplace(node.id(), axis);
      }
    }
  }
  return std::ranges::any_of(plain, [&](const auto& axis) { return !computed.contains(axis); });
}

Place Place::under(Value condition) const {
  Place inner = *this;
  tensor::assume(inner.facts, condition);
  for (const Value conjunct : flatten(condition, Op::And)) inner.conditions.push_back(conjunct);
  return inner;
}

std::optional<bool> Place::decide(Value condition) const {
  if (under(condition).facts.is_contradictory()) return false;
  std::optional<bool> all = true;
  for (const Value conjunct : flatten(condition, Op::And)) {
    if (conjunct.is(1) || std::ranges::count(conditions, conjunct) > 0) continue;
    const std::optional<bool> truth = tensor::decide(facts, conjunct);
    if (truth == false || conjunct.is(0) || std::ranges::count(conditions, negated(conjunct)) > 0)
      return false;
    if (!truth) all = std::nullopt;
  }
  return all;
}

Value rewrite_in_place(Value root, const Place& place,
                       const std::function<Value(Value, const Place&)>& rule) {
  const auto changes_place = [&](Value node) -> Value {
    const bool is_logic = node.type() == Type::Bool && (node.op() == Op::And || node.op() == Op::Or);
    if (node.op() == Op::Select || is_logic) {
      const Value first = rewrite_in_place(node[0], place, rule);
      Values operands = {
          first, rewrite_in_place(node[1], place.under(node.op() == Op::Or ? negated(first) : first), rule)};
      if (!is_logic) operands.push_back(rewrite_in_place(node[2], place.under(negated(first)), rule));
      return rule(with_operands(node, std::move(operands)), place);
    }
    if (node.op() != Op::Reduce) return {};
    tensor::Reduction reduction = node.reduction();
    Place inner = place;
    for (tensor::Range& range : reduction.ranges) {
      range.begin = rewrite_in_place(range.begin, inner, rule);
      range.end = rewrite_in_place(range.end, inner, rule);
      assume_in(inner.facts, range);
    }
    reduction.terms[0] = rewrite_in_place(reduction.terms[0], inner, rule);
    return reduce(std::move(reduction));
  };
  return rewrite(std::span(&root, 1), [&](Value node) { return rule(node, place); }, changes_place)[0];
}

void rewrite_in_place(Assignment& assignment, const sym::Facts& outer,
                      const std::function<Value(Value, const Place&)>& rule) {
  Place place{outer};
  for (Loop& loop : assignment.loops) {
    loop.begin = rewrite_in_place(loop.begin, place, rule);
    loop.end = rewrite_in_place(loop.end, place, rule);
    assume_in(place.facts, loop);
  }
  assignment.condition = rewrite_in_place(assignment.condition, place, rule);
  place = place.under(assignment.condition);
  assignment.value = rewrite_in_place(assignment.value, place, rule);
  Values operands(assignment.target.operands().begin(), assignment.target.operands().end());
  for (Value& operand : operands) operand = rewrite_in_place(operand, place, rule);
  assignment.target = with_operands(assignment.target, std::move(operands));
}

}  // namespace tdslc::lift
