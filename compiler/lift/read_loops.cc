// Loops that count.
#include <fmt/format.h>

#include <algorithm>
#include <tuple>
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

bool mentions(const CNode& tree, int variable) {
  return tree.find([&](const CNode& node) {
    return node.is(CNode::Kind::Variable) && node.id == variable;
  }) != nullptr;
}

void add_steps(const CNode& step, std::vector<const CNode*>& body) {
  if (step.is(CNode::Kind::Binary, ",")) {
    for (const CNode& part : step.children) add_steps(part, body);
  } else if (!step.is(CNode::Kind::None)) {
    body.push_back(&step);
  }
}

// The step of the tests `i-- > 0` and `i--`.
const CNode* countdown_in(const CNode& test) {
  const CNode& first = test.is(CNode::Kind::Binary, ">")                               ? test[0]
                       : test.is(CNode::Kind::Cast) && test.type.element == Type::Bool ? test[0]
                                                                                       : test;
  return first.is(CNode::Kind::Unary, "x--") ? &first : nullptr;
}

bool is_counter(Value value, Expr counter, const sym::Facts& facts) {
  if (value.op() != Op::Cast) return value == index(counter);
  const bool keeps_it =
      bytes_of(value.type()) >= 4 && (is_signed(value.type()) || facts.proves_nonnegative(counter));
  return is_integer(value.type()) && keeps_it && is_counter(value[0], counter, facts);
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
  const bool is_for = loop.is(Kind::For);
  if (is_for) read_statement(loop[0], false);
  const CNode& test = loop[is_for ? 1 : 0];
  std::vector<const CNode*> body = statements_of(loop.children.back());
  if (is_for && mentions(test, variable_changed_by(loop[2]))) return read_counted(loop, test, loop[2], body);

  // The step is in the test, or among the last things that a round does.
  const size_t statements = body.size();
  if (is_for) add_steps(loop[2], body);
  const bool continues =
      loop.find([](const CNode& node) { return node.is(Kind::Jump, "continue"); }) != nullptr;
  if (!loop.is(Kind::Do) && countdown_in(test) != nullptr && (!continues || body.size() == statements))
    return read_counted(loop, test, {}, body);
  for (auto step = body.end(); !loop.is(Kind::Do) && !continues && step != body.begin();) {
    const CNode& candidate = **--step;
    const int id = variable_changed_by(candidate);
    if (!mentions(test, id)) continue;
    if (std::any_of(step + 1, body.end(), [&](const CNode* later) { return mentions(*later, id); })) break;
    body.erase(step);
    return read_counted(loop, test, candidate, body);
  }
  refuse(loop.location, "how often this loop runs is not known when it starts", kCountingHelp);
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
    } else if (compares && is_counter(part[own], counter, facts_) && !part[1 - own].uses(counter)) {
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
  const bool steps_in_test = step.is(Kind::None);
  const CNode& stepping = steps_in_test ? *countdown_in(test) : step;
  const int id = variable_changed_by(stepping);
  if (id < 0 || !bindings_.contains(id) || bindings_[id].array < 0 || !is_integer(type_of(stepping)) ||
      !mentions(test, id))
    refuse(loop.location, "this loop does not step and test one integer counter", kCountingHelp);
  for (const CNode* statement : body) {
    if (const CNode* change = change_of(id, *statement))
      refuse(change->location, "this changes the counter of a loop that is running");
  }
  const Type type = type_of(stepping);
  const Value start = subscript_of(stepping[0]);
  if (type == Type::U64 && start.as_index() && arithmetic_.exact(start, type) != start)
    refuse(loop.location, "the unsigned counter may start from a value that has wrapped round below 0");
  const bool is_a_size_too = std::ranges::count(program_.parameters, id, &Parameter::variable) > 0;
  const Expr counter = Expr::new_index(is_a_size_too ? "i" : file_.variables[id].name);
  const bool runs_to_zero = steps_in_test && !test.is(Kind::Binary);
  if (runs_to_zero && !is_unsigned(type) && !(start.as_index() && facts_.proves_nonnegative(start.index())))
    refuse(test.location, "this counter may start below 0, and so never reach it", kCountingHelp);
  std::map<int, Expr> starts = stepping_variables(loop);
  forget_changed_in(loop);
  std::erase_if(starts, [&](const auto& each) {
    const Binding& binding = bindings_.at(each.first);
    return (binding.spoiled_by != nullptr && !binding.pointer) || mentions(test, each.first);
  });
  const Binding spent = bindings_.at(id);

  const size_t emitted = program_.assignments.size();
  bindings_[id] = {.array = spent.array, .known = index(counter)};
  assign(stepping);
  if (program_.assignments.size() != emitted + 1)
    refuse(stepping.location, "this step changes more than the counter", kCountingHelp);
  program_.assignments.resize(emitted);
  const sym::Substitution sizes(program_.named_sizes.begin(), program_.named_sizes.end());
  const Value next = std::exchange(bindings_[id].known, index(counter));
  const int64_t stride = next ? sym::substitute(next.index() - counter, sizes).constant().value_or(0) : 0;
  if (stride == 0) refuse(stepping.location, "the counter does not move by a constant", kCountingHelp);

  const sym::Facts outer = facts_;
  if (is_unsigned(type)) facts_.assume_nonnegative(counter);
  if (start.as_index()) facts_.assume_nonnegative((counter - start.index()) * stride);
  const Value stop = runs_to_zero    ? index(-1)
                     : steps_in_test ? plus(subscript_of(test[1]), -1)
                                     : end_of(test, counter, stride, start);
  facts_ = outer;
  if (stop.uses(counter) || program_.assignments.size() != emitted)
    refuse(test.location, "this test is no bound on the loop's counter", kCountingHelp);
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
  read_rounds(loop, range, body,
              range.begin.as_index() && range.end.as_index() ? starts : std::map<int, Expr>{});
  bindings_[id] = spent;
}

// The integer that a variable holds, or the last subscript of a pointer.
std::optional<Expr> Reader::position_of(int variable) const {
  const Binding& binding = bindings_.at(variable);
  if (binding.spoiled_by != nullptr) return std::nullopt;
  if (!binding.pointer) return binding.known ? binding.known.as_index() : std::nullopt;
  return file_.variables[variable].type.is_pointer && !binding.pointer->subscripts.empty()
             ? binding.pointer->subscripts.back().as_index()
             : std::nullopt;
}

void Reader::move_to(int variable, Expr position) {
  Binding& binding = bindings_.at(variable);
  if (!binding.pointer) return set_variable(variable, index(position), {});
  binding.pointer->subscripts.back() = index(position);
  binding.spoiled_by = nullptr;
}

// Those that the loop moves on from their own values, with where they are now.
std::map<int, Expr> Reader::stepping_variables(const CNode& loop) const {
  std::map<int, Expr> starts;
  loop.find([&](const CNode& node) {
    const int id = variable_changed_by(node);
    if (!bindings_.contains(id) || (node.is(Kind::Assign, "=") && !mentions(node[1], id))) return false;
    if (const std::optional<Expr> start = position_of(id)) starts[id] = *start;
    return false;
  });
  return starts;
}

// A variable that every round moves by the same amount, as in `*p++`, is a function of the counter. A trial
// reading, from unknown positions, finds the amounts.
void Reader::read_rounds(const CNode& loop, const Loop& range, const std::vector<const CNode*>& body,
                         const std::map<int, Expr>& starts) {
  const std::map<int, Binding> before = bindings_;
  std::map<int, Expr> amounts;
  if (!starts.empty()) {
    const auto saved = std::tuple(facts_, loops_, frames_);
    const size_t emitted = program_.assignments.size();
    std::map<int, Expr> unknowns;
    for (const auto& [id, start] : starts) move_to(id, unknowns[id] = Expr::new_index("position"));
    try {
      in_loop(range, loop.location, [&] { read_block(body, true); });
    } catch (const Refusal&) {
      unknowns.clear();  // The real reading will say why, if the reason remains.
    }
    const auto is_outer = [&](Expr each) {
      return std::ranges::count(std::get<1>(saved), each, &Loop::index) > 0;
    };
    for (const auto& [id, unknown] : unknowns) {
      const std::optional<Expr> end = position_of(id);
      if (!end || !std::ranges::all_of(index(*end - unknown).free_indices(), is_outer)) continue;
      std::optional<Pointer> moved = before.at(id).pointer;
      if (moved) moved->subscripts.back() = index(*end);
      if (moved == bindings_.at(id).pointer) amounts[id] = *end - unknown;
    }
    std::tie(facts_, loops_, frames_) = saved;
    program_.assignments.resize(emitted);
    bindings_ = before;
  }
  in_loop(range, loop.location, [&] {
    for (const auto& [id, amount] : amounts) {
      const Expr rounds =
          range.reverse ? range.end.index() - 1 - range.index : range.index - range.begin.index();
      move_to(id, starts.at(id) + amount * rounds);
    }
    read_block(body, true);
  });
  bindings_ = before;
  for (const auto& [id, amount] : amounts)
    move_to(id,
            starts.at(id) + amount * facts_.simplify(sym::max(range.end.index() - range.begin.index(), 0)));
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
