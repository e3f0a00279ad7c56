// Loops that count.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/lift/reader.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

using tensor::index;

constexpr const char* kCountingHelp = "write it as for (int i = begin; i < end; i++)";

const CNode& without_casts(const CNode& node) {
  return node.is(CNode::Kind::Cast) ? without_casts(node[0]) : node;
}

// `p = p->next`, or `p = *p`.
bool follows_pointer(const CNode& node) {
  if (!node.is(CNode::Kind::Assign, "=") || !node.type.is_pointer) return false;
  const CNode& source = without_casts(node[1]);
  const bool loads = source.is(CNode::Kind::Member) || source.is(CNode::Kind::Subscript) ||
                     source.is(CNode::Kind::Unary, "*");
  const auto is_itself = [&](const CNode& each) {
    return each.is(CNode::Kind::Variable) && each.id == node[0].id;
  };
  return loads && source.type.is_pointer && source.find(is_itself) != nullptr;
}

bool is_counter(Value value, Expr counter) {
  return value == index(counter) ||
         (value.op() == Op::Cast && is_integer(value.type()) && is_counter(value[0], counter));
}

Value plus(Value value, int64_t amount) {
  return tensor::apply(Op::Add, {tensor::cast(Type::I64, value), index(amount)});
}

}  // namespace

void Reader::read_loop(const CNode& loop) {
  if (const CNode* chase = loop.find(follows_pointer)) {
    refuse(chase->location,
           "this is a pointer chase: each iteration's data is found only by the one before it",
           "keep the elements in an array");
  }
  if (loop.is(Kind::For)) {
    read_statement(loop[0], false);
    return read_counted(loop, loop[1], loop[2], statements_of(loop[3]));
  }
  std::vector<const CNode*> body = statements_of(loop[1]);
  const bool continues =
      loop.find([](const CNode& node) { return node.is(Kind::Jump, "continue"); }) != nullptr;
  if (loop.is(Kind::Do) || body.empty() || continues || variable_changed_by(*body.back()) < 0)
    refuse(loop.location, "how often this loop runs is not known when it starts", kCountingHelp);
  const CNode& step = *body.back();
  body.pop_back();
  read_counted(loop, loop[0], step, body);
}

// The first value of the counter that fails the test, were it to move by ones.
Value Reader::end_of(const CNode& test, Expr counter, int64_t stride, Value start) {
  const size_t emitted = program_.assignments.size();
  const Value condition = truth_of(test);
  Value end;
  for (const Value part : flatten(condition, Op::And)) {
    Value limit;
    const std::optional<Expr> slack = slack_of(part);
    const auto linear = slack ? sym::linear_in(*slack, counter) : std::nullopt;
    const int64_t slope = linear ? linear->slope.constant().value_or(0) : 0;
    const bool compares = part.op() == Op::Less || part.op() == Op::LessEqual;
    const size_t own = stride > 0 ? 0 : 1;
    if (slope != 0 && (slope < 0) == (stride > 0)) {
      limit =
          index(slope < 0 ? sym::floordiv(linear->rest, -slope) + 1 : sym::ceildiv(-linear->rest, slope) - 1);
    } else if (compares && is_counter(part[own], counter) && !part[1 - own].uses(counter)) {
      limit = plus(part[1 - own], part.op() == Op::Less ? 0 : stride > 0 ? 1 : -1);
    } else if (part.op() == Op::NotEqual && std::abs(stride) == 1 && part[0] == index(counter) &&
               part[1].as_index() && !part[1].uses(counter) && start.as_index() &&
               facts_.proves_nonnegative((part[1].index() - start.index()) * stride)) {
      limit = part[1];
    }
    if (!limit || program_.assignments.size() != emitted)
      refuse(test.location, "this test is no bound on the loop's counter, so it is an early exit",
             kCountingHelp);
    end = end ? tensor::apply(stride > 0 ? Op::Min : Op::Max, {end, limit}) : limit;
  }
  return end;
}

void Reader::read_counted(const CNode& loop, const CNode& test, const CNode& step,
                          const std::vector<const CNode*>& body) {
  // In `i-- > 0`, the test is the step too.
  const bool steps_in_test =
      step.is(Kind::None) && test.is(Kind::Binary, ">") && without_casts(test[0]).is(Kind::Unary, "x--");
  const CNode& stepping = steps_in_test ? without_casts(test[0]) : step;
  const int id = variable_changed_by(stepping);
  const auto is_tested = [&](const CNode& node) { return node.is(Kind::Variable) && node.id == id; };
  if (id < 0 || !bindings_.contains(id) || bindings_[id].array < 0 || !is_integer(type_of(stepping)) ||
      test.find(is_tested) == nullptr)
    refuse(loop.location, "this loop does not step and test one integer counter", kCountingHelp);
  for (const CNode* statement : body) {
    if (const CNode* change = change_of(id, *statement))
      refuse(change->location, "this changes the counter of a loop that is running");
  }
  const Type type = type_of(stepping);
  const Value start = subscript_of(stepping[0]);
  const Expr counter = Expr::new_index(file_.variables[id].name);
  forget_changed_in(loop);
  const std::map<int, Binding> before = bindings_;

  const size_t emitted = program_.assignments.size();
  bindings_[id] = {.array = before.at(id).array, .known = index(counter)};
  assign(stepping);
  program_.assignments.resize(emitted);
  const sym::Substitution sizes(program_.named_sizes.begin(), program_.named_sizes.end());
  const Value next = std::exchange(bindings_[id].known, index(counter));
  const int64_t stride = next ? sym::substitute(next.index() - counter, sizes).constant().value_or(0) : 0;
  if (stride == 0) refuse(stepping.location, "the counter does not move by a constant", kCountingHelp);

  const sym::Facts outer = facts_;
  if (is_unsigned(type)) facts_.assume_nonnegative(counter);
  if (start.as_index()) facts_.assume_nonnegative((counter - start.index()) * stride);
  const Value stop = steps_in_test ? plus(subscript_of(test[1]), -1) : end_of(test, counter, stride, start);
  facts_ = outer;
  if (stop.uses(counter)) refuse(test.location, "this test is no bound on the loop's counter", kCountingHelp);
  if (is_unsigned(type) && stride < 0 && !steps_in_test &&
      !(stop.as_index() && facts_.proves_nonnegative(stop.index() + 1 + stride)))
    refuse(test.location, "the unsigned counter may wrap round below 0");

  Loop range{{counter, start, stop}};
  if (stride == -1) range = {{counter, plus(stop, 1), plus(start, steps_in_test ? 0 : 1)}, true};
  if (std::abs(stride) > 1) {
    if (!start.as_index() || !stop.as_index())
      refuse(loop.location, "a loop whose ends depend on data must count by ones");
    const Expr distance = stride > 0 ? stop.index() - start.index() : start.index() - stop.index();
    range = {{counter, index(0), index(sym::ceildiv(distance, std::abs(stride)))}};
    bindings_[id].known = index(start.index() + counter * stride);
  }
  in_loop(range, loop.location, [&] { read_block(body, true); });
  bindings_ = before;
}

void Reader::in_loop(const Loop& loop, const Location& location, const std::function<void()>& body) {
  std::vector<Assignment>& all = program_.assignments;
  const size_t first = all.size();
  const sym::Facts outer = facts_;
  assume_in(facts_, loop);
  loops_.push_back(loop);
  body();
  loops_.pop_back();
  facts_ = outer;

  Values ends = reads_in(loop.begin);
  for (const Value read : reads_in(loop.end)) ends.push_back(read);
  for (Assignment& assignment : std::span(all).subspan(first)) {
    if (std::ranges::count(ends, assignment.array(), &Value::id) > 0)
      refuse(location, fmt::format("this loop changes '{}', which its ends depend on",
                                   program_.arrays[assignment.array()].name));
    assignment.loops.insert(assignment.loops.begin(), loop);
    assignment.scope.insert(assignment.scope.begin(), scopes_);
  }
  ++scopes_;
}

}  // namespace tdslc::lift
