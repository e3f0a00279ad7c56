// Blocks, branches and jumps.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "compiler/lift/reader.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::lift {
namespace {

// Each pair of them is tested for dependences.
constexpr size_t kMostAssignments = 2000;

bool ends_in_jump(const CNode& statement) {
  const std::vector<const CNode*> inner = statements_of(statement);
  return !inner.empty() && inner.back()->is(CNode::Kind::Jump);
}

}  // namespace

std::vector<const CNode*> statements_of(const CNode& statement) {
  if (statement.is(CNode::Kind::None)) return {};
  if (!statement.is(CNode::Kind::Block)) return {&statement};
  std::vector<const CNode*> statements;
  for (const CNode& child : statement.children) statements.push_back(&child);
  return statements;
}

void Reader::emit(Value target, Value value, const Location& location) {
  if (program_.assignments.size() == kMostAssignments)
    refuse(frames_[0].function->location,
           fmt::format("with its calls inlined, it has more than {} assignments", kMostAssignments));
  if (program_.arrays[target.id()].role == Array::Role::Constant) refuse(location, "this changes a constant");
  Assignment& assignment =
      program_.assignments.emplace_back(Assignment{target, tensor::cast(target.type(), value)});
  if (location.file) assignment.lines = {frames_.size() > 1 ? frames_[1].call_line : location.line};
}

// `is_last` says that the function, or this round of its innermost loop, ends with these statements.
void Reader::read_block(const std::vector<const CNode*>& statements, bool is_last) {
  for (auto each = statements.begin(); each != statements.end(); ++each) {
    const CNode& statement = **each;
    const bool skips_the_rest =
        is_last && statement.is(Kind::If) && (ends_in_jump(statement[1]) || ends_in_jump(statement[2]));
    if (!skips_the_rest) {
      read_statement(statement, is_last && each + 1 == statements.end());
      continue;
    }
    const auto side = [&](size_t which) {
      std::vector<const CNode*> all = statements_of(statement[which]);
      if (!ends_in_jump(statement[which])) all.insert(all.end(), each + 1, statements.end());
      read_block(all, true);
    };
    branch(truth_of(statement[0]), statement.location, [&] { side(1); }, [&] { side(2); });
    return;
  }
}

void Reader::read_statement(const CNode& statement, bool is_last) {
  switch (statement.kind) {
    case Kind::None:
    case Kind::Block:
      return read_block(statements_of(statement), is_last);
    case Kind::Declare:
      return declare(statement);
    case Kind::For:
    case Kind::While:
    case Kind::Do:
      return read_loop(statement);
    case Kind::If:
      branch(
          truth_of(statement[0]), statement.location, [&] { read_statement(statement[1], is_last); },
          [&] { read_statement(statement[2], is_last); });
      return;
    case Kind::Jump:
      return read_jump(statement, is_last);
    default:
      return read_effect(statement);
  }
}

void Reader::read_effect(const CNode& expression) {
  if (expression.is(Kind::Binary, ",") || (expression.is(Kind::Cast) && expression.type.is_void)) {
    for (const CNode& part : expression.children) read_effect(part);
  } else if (expression.is(Kind::Unary) && expression.text.starts_with('x')) {
    assign(expression);
  } else if (!expression.is(Kind::Variable)) {
    value_of(expression);
  }
}

void Reader::read_jump(const CNode& jump, bool is_last) {
  const bool is_in_loop = loops_.size() > frames_.back().outer_loops;
  if (is_in_loop && jump.text != "continue") {
    refuse(jump.location,
           fmt::format("this '{}' is an early exit: which iterations run depends on what earlier ones found",
                       jump.text),
           "let every iteration run, and put the work under a condition");
  }
  if (!is_last || jump.text == "goto")
    refuse(jump.location, fmt::format("this '{}' skips more than the rest of an 'if' can", jump.text),
           "write it with 'if' and 'else'");
  if (jump.text != "return" || jump[0].is(Kind::None)) return;
  if (jump[0].type.is_void && !jump[0].type.is_pointer) return read_effect(jump[0]);
  const Value value = value_of(jump[0]);
  if (frames_.back().result < 0) refuse(jump.location, "only a number can be returned");
  emit(read_of(program_, frames_.back().result), value, jump.location);
}

// One assignment on each side to one cell, or on one side to a cell that the condition reads, is a choice of
// values.
bool Reader::merge_branches(Value condition, size_t first, size_t middle) {
  std::vector<Assignment>& all = program_.assignments;
  if (middle != first + 1 || all.size() > middle + 1) return false;
  const auto is_plain = [](const Assignment& each) { return each.loops.empty() && each.condition.is(1); };
  Assignment& yes = all[first];
  const Assignment& no = all.back();
  if (!is_plain(yes) || !is_plain(no) || yes.target != no.target) return false;
  // Where the condition does not always read the cell, it may not exist.
  const auto is_unconditional = [](Value node) {
    return node.op() != Op::And && node.op() != Op::Or && node.op() != Op::Select;
  };
  if (&no == &yes && std::ranges::count(postorder(condition, is_unconditional), yes.target) == 0)
    return false;

  yes.value =
      arithmetic_.choice(condition, yes.value, &no == &yes ? yes.target : no.value, yes.target.type());
  yes.lines.insert(no.lines.begin(), no.lines.end());
  all.resize(middle);
  return true;
}

Value Reader::branch(Value condition, const Location& location, const std::function<void()>& yes,
                     const std::function<void()>& no, bool is_used_later) {
  if (condition.is_constant()) {
    condition.is(1) ? yes() : no();
    return condition;
  }
  std::vector<Assignment>& all = program_.assignments;
  const std::map<int, Binding> before = bindings_;
  const sym::Facts outer = facts_;
  const auto read_side = [&](Value holds, const std::function<void()>& side) {
    tensor::assume(facts_, holds);
    side();
    facts_ = outer;
    return std::exchange(bindings_, before);
  };
  const size_t first = all.size();
  const std::map<int, Binding> after_yes = read_side(condition, yes);
  size_t middle = all.size();
  const std::map<int, Binding> after_no = read_side(negated(condition), no);

  for (auto& [id, binding] : bindings_) {
    const Binding &a = after_yes.at(id), &b = after_no.at(id);
    binding.spoiled_by = a.spoiled_by != nullptr ? a.spoiled_by : b.spoiled_by;
    if (a.pointer != b.pointer) binding.pointer.reset();
    binding.known = a.known == b.known ? a.known : Value();
    if (!a.known || !b.known || binding.known) continue;
    const Value chosen = arithmetic_.choice(condition, a.known, b.known, *file_.variables[id].type.element);
    if (chosen.op() == Op::Index) binding.known = chosen;
  }
  if (!is_used_later && merge_branches(condition, first, middle)) return condition;

  const auto is_changed = [&](Value read) {
    return std::ranges::count(all.begin() + first, all.end(), read.id(), &Assignment::array) > 0;
  };
  const bool is_alone = !is_used_later && all.size() == first + 1 && all.back().loops.empty();
  size_t begin = first;
  if (!is_alone && std::ranges::any_of(reads_in(condition), is_changed)) {
    condition = snapshot(condition, location);
    std::rotate(all.begin() + first, all.end() - 1, all.end());
    ++begin;
    ++middle;
  }
  for (size_t k = begin; k < all.size(); ++k) {
    all[k].condition = both(k < middle ? condition : negated(condition), all[k].condition);
    all[k].scope.insert(all[k].scope.begin(), scopes_ + (k < middle ? 0 : 1));
  }
  scopes_ += 2;
  return condition;
}

}  // namespace tdslc::lift
