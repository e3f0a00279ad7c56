#include "compiler/tensor/print_value.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "compiler/tensor/foreign.h"
#include "compiler/tensor/print.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::tensor {
namespace {

constexpr int64_t kLargestRepeated = 32;  // nodes in a part that is printed at each of its uses
constexpr int kDeepest = 48;

bool is_conjunction(Value value) { return value.op() == Op::And && value.type() == Type::Bool; }

bool is_bare_check(Value value) {
  return value.op() == Op::Checked && value.type() == Type::Bool && value[0].is(1);
}

// In source, `and` would skip a check that follows a false condition.
Value with_checks_first(Value conjunction) {
  std::vector<Value> parts = flatten(conjunction, Op::And);
  if (std::ranges::is_partitioned(parts, is_bare_check)) return conjunction;
  std::ranges::stable_partition(parts, is_bare_check);
  return std::accumulate(parts.begin(), parts.end(), boolean(true), both);
}

// Guards and checks are printed from their structure, and bounds are proved from conditions on indices.
bool can_be_named(Value value) {
  if (value.operands().empty() || value.op() == Op::Read || value.op() == Op::Reduce) return false;
  return value.type() != Type::Bool || value.has_reads() || value.has_variables();
}

std::string float_literal(Type type, double value) {
  if (std::isnan(value)) return "nan";
  std::string text = fmt::format("{}", value);
  if (type != Type::F64 && std::isfinite(value)) {
    // A literal is read as an f64 first.
    const std::string shorter = fmt::format("{}", static_cast<float>(value));
    if (static_cast<float>(std::strtod(shorter.c_str(), nullptr)) == value) text = shorter;
  }
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string typed_literal(Value constant) {
  const Type type = constant.type();
  if (type == Type::Bool) return literal_of(constant);
  if (type == Type::U64 && constant.integer() < 0) return fmt::format("u64(i64({}))", literal_of(constant));
  if (!is_complex(type)) return fmt::format("{}({})", name_of(type), literal_of(constant));
  return fmt::format("complex({}, {})", typed_literal(number(part_of(type), constant.number().real())),
                     typed_literal(number(part_of(type), constant.number().imag())));
}

}  // namespace

std::vector<Value> parts_to_name(std::span<const Value> roots) {
  struct Measure {
    int uses = 0, depth = 1;
    int64_t size = 1;
  };
  const std::vector<Value> order = postorder(roots);
  std::unordered_map<Value, Measure> measures;
  for (const Value root : roots) ++measures[root].uses;
  for (const Value node : order) {
    for (const Value operand : node.operands()) ++measures[operand].uses;
  }
  std::vector<Value> parts;
  for (const Value node : order) {
    Measure& measure = measures[node];
    for (const Value operand : node.operands()) {
      measure.size = std::min(measure.size + measures[operand].size, kLargestRepeated + 1);
      measure.depth = std::max(measure.depth, measures[operand].depth + 1);
    }
    const bool is_repeated = measure.uses > 1 && measure.size > kLargestRepeated && !is_conjunction(node);
    if (can_be_named(node) && (is_repeated || measure.depth > kDeepest)) {
      parts.push_back(node);
      measure = {};
    }
  }
  return parts;
}

std::string literal_of(Value constant) {
  const Type type = constant.type();
  if (type == Type::Bool) return constant.is(1) ? "true" : "false";
  if (is_integer(type)) return sym::to_string(constant.integer());
  const std::string real = float_literal(part_of(type), constant.number().real());
  if (!is_complex(type)) return real;
  return fmt::format("complex({}, {})", real, float_literal(part_of(type), constant.number().imag()));
}

std::string ValuePrinter::print_range(const Range& range) {
  const std::string begin = text_of(range.begin).within(Level::Sum);
  const std::string end = text_of(range.end).within(Level::Sum);
  return fmt::format("{} in {}..{}", names_.bind(range.index), begin, end);
}

void ValuePrinter::name_part(Value part, std::string tensor, std::vector<sym::Expr> indices) {
  named_[part] = {std::move(tensor), std::move(indices)};
}

void ValuePrinter::forget_parts() {
  named_.clear();
  outlined_.clear();
}

bool ValuePrinter::is_arithmetic(Value value) const {
  return value.op() >= Op::Select && !named_.contains(value);
}

ValuePrinter::Text ValuePrinter::text_of(Value value) {
  if (const auto found = named_.find(value); found != named_.end()) {
    std::vector<std::string> subscripts;
    for (const sym::Expr index : found->second.indices) subscripts.push_back(names_.of(index));
    if (subscripts.empty()) return {found->second.tensor};
    return {fmt::format("{}[{}]", found->second.tensor, fmt::join(subscripts, ", "))};
  }
  if (!outlined_.empty() && is_arithmetic(value)) {
    const std::vector<Value> region = postorder(value, [&](Value node) { return is_arithmetic(node); });
    if (std::ranges::any_of(region, [&](Value node) { return outlined_.contains(node); }))
      return outlined_text(value);
  }
  return text_of_node(value);
}

ValuePrinter::Text ValuePrinter::text_given(Value value, const std::vector<Value>& conditions) {
  const size_t before = known_.size();
  known_.insert(known_.end(), conditions.begin(), conditions.end());
  Text text = text_of(value);
  known_.resize(before);
  return text;
}

ValuePrinter::Text ValuePrinter::text_of_node(Value value) {
  switch (value.op()) {
    case Op::Constant:
      return {typed_literal(value)};
    case Op::Index:
      return index_text(value.index());
    case Op::Variable:
      return {fmt::format("v{}", value.id())};
    case Op::Read:
      return read_text(value);
    case Op::Foreign:
      return foreign_text(value);
    case Op::Checked:
      return checked_text(value);
    case Op::Reduce:
    case Op::State:
      return state_text(value);
    case Op::Select:
      return select_text(value);
    case Op::Cast:
      return {fmt::format("{}({})", name_of(value.type()), print(value[0]))};
    case Op::Bitcast:
      return {fmt::format("bitcast({}, {})", print(value[0]), name_of(value.type()))};
    default:
      return operation_text(value);
  }
}

// A literal takes the type of the value that it meets.
ValuePrinter::Text ValuePrinter::operand_text(Value operand, Value beside) {
  const Type type = operand.type();
  const bool is_plain = type == widened(type) && !is_complex(type) && type != Type::U64;
  if (operand.op() != Op::Constant || beside.is_constant() || !is_plain) return text_of(operand);
  const std::string text = literal_of(operand);
  return {text, text[0] == '-' ? Level::Unary : Level::Primary};
}

ValuePrinter::Text ValuePrinter::index_text(sym::Expr expr) const {
  const std::string text = names_.text_of(expr);
  const bool is_call = expr.atom() != nullptr && expr.atom()->kind >= sym::Atom::Kind::Min;
  return {text,
          expr.is_variable() || is_call || expr.constant().value_or(-1) >= 0 ? Level::Primary : Level::Sum};
}

ValuePrinter::Text ValuePrinter::select_text(Value value) {
  const auto side = [&](size_t which, Value condition) {
    return value[which].is_constant() ? operand_text(value[which], value[3 - which])
                                      : text_given(value[which], flatten(condition, Op::And));
  };
  const std::string condition = text_of(value[0]).within(Level::Or);
  const std::string yes = side(1, value[0]).within(Level::Or);
  return {fmt::format("{} ? {} : {}", condition, yes, side(2, negated(value[0])).text), Level::Select};
}

ValuePrinter::Text ValuePrinter::infix_text(Value value, const char* symbol, Level level) {
  const auto tighter = static_cast<Level>(static_cast<int>(level) + 1);
  const bool groups_left = level != Level::Compare && level != Level::Power;
  // A shift has the type of its left operand.
  const Text left = level == Level::Shift ? text_of(value[0]) : operand_text(value[0], value[1]);
  Text right;
  if (level == Level::And || level == Level::Or) {
    right = text_given(value[1], flatten(level == Level::And ? value[0] : negated(value[0]), Op::And));
  } else {
    right = operand_text(value[1], value[0]);
  }
  // A check whose tests are all known has no text.
  if (level == Level::And && (left.text == "true" || right.text == "true"))
    return left.text == "true" ? right : left;
  return {fmt::format("{} {} {}", left.within(groups_left ? level : tighter), symbol, right.within(tighter)),
          level};
}

ValuePrinter::Text ValuePrinter::operation_text(Value value) {
  const bool is_bool = value.type() == Type::Bool;
  // clang-format off
  switch (value.op()) {
    case Op::Add: return infix_text(value, "+", Level::Sum);
    case Op::Sub: return infix_text(value, "-", Level::Sum);
    case Op::Mul: return infix_text(value, "*", Level::Product);
    case Op::Div: return infix_text(value, "/", Level::Product);
    case Op::FloorDiv: return infix_text(value, "//", Level::Product);
    case Op::Mod: return infix_text(value, "%", Level::Product);
    case Op::Pow: return infix_text(value, "**", Level::Power);
    case Op::And: return is_bool ? infix_text(with_checks_first(value), "and", Level::And) : infix_text(value, "&", Level::BitAnd);
    case Op::Or: return is_bool ? infix_text(value, "or", Level::Or) : infix_text(value, "|", Level::BitOr);
    case Op::Xor: return infix_text(value, "^", Level::BitXor);
    case Op::ShiftLeft: return infix_text(value, "<<", Level::Shift);
    case Op::ShiftRight: return infix_text(value, ">>", Level::Shift);
    case Op::Equal: return infix_text(value, "==", Level::Compare);
    case Op::NotEqual: return infix_text(value, "!=", Level::Compare);
    case Op::Less: return infix_text(value, "<", Level::Compare);
    case Op::LessEqual: return infix_text(value, "<=", Level::Compare);
    case Op::Neg: return {"-" + text_of(value[0]).within(Level::Primary), Level::Unary};
    case Op::Not: return {(is_bool ? "not " : "~") + text_of(value[0]).within(Level::Primary), is_bool ? Level::Not : Level::Unary};
    case Op::Min:
    case Op::Max: break;
    default: return {fmt::format("{}({})", name_of(value.op()), list_of(value.operands()))};
  }
  // clang-format on
  const std::string left = operand_text(value[0], value[1]).text;
  return {fmt::format("{}({}, {})", name_of(value.op()), left, operand_text(value[1], value[0]).text)};
}

// Source has no word for a check: a subscript printed without its test of the range is checked again.
ValuePrinter::Text ValuePrinter::checked_text(Value value) {
  if (is_bare_check(value) && name_trues) return bare_check_text(value);
  Value test = value[1];
  while (test.op() == Op::Or) test = test[1];
  std::vector<Value> conditions = flatten(test, Op::And);
  std::erase_if(conditions, [](Value condition) {
    return condition.op() != Op::Less && condition.op() != Op::LessEqual;
  });
  const size_t before = known_.size();
  known_.insert(known_.end(), conditions.begin(), conditions.end());
  Value inner = value[0];
  if (inner.type() == Type::Bool) {  // an update's condition holds the tests too
    const std::vector<Value> open = open_conjuncts(inner);
    inner = std::accumulate(open.begin(), open.end(), boolean(true), both);
  }
  Text text = text_of(inner);
  known_.resize(before);
  return text;
}

// A gradient may check a subscript that it reads nothing through. It is given something to read.
ValuePrinter::Text ValuePrinter::bare_check_text(Value value) {
  const auto read = [&]() -> Text {
    return {fmt::format("{}[{}]", name_trues(value.id()), print_subscript(value[2]))};
  };
  return guarded_text(value[1].op() == Op::Or ? negated(value[1][0]) : boolean(true), read, boolean(true));
}

std::vector<Value> ValuePrinter::open_conjuncts(Value condition) const {
  std::vector<Value> open = flatten(condition, Op::And);
  std::erase_if(open,
                [&](Value part) { return part.is(1) || std::ranges::find(known_, part) != known_.end(); });
  return open;
}

ValuePrinter::Text ValuePrinter::guarded_text(Value guard, const std::function<Text()>& inside,
                                              Value otherwise) {
  const size_t before = known_.size();
  std::vector<std::string> conditions;
  for (const Value conjunct : open_conjuncts(guard)) {
    conditions.push_back(text_of(conjunct).within(Level::Not));
    known_.push_back(conjunct);
  }
  Text text = inside();
  known_.resize(before);
  if (conditions.empty()) return text;
  return {fmt::format("{} ? {} : {}", fmt::join(conditions, " and "), text.text, print(otherwise)),
          Level::Select};
}

// A subscript may have any integer type.
std::string ValuePrinter::print_subscript(Value value) {
  const bool only_widens =
      value.op() == Op::Cast && is_integer(value[0].type()) && bytes_of(value[0].type()) < 8;
  return print(only_widens && value[0].has_reads() ? value[0] : value);
}

ValuePrinter::Text ValuePrinter::read_text(Value value) {
  const auto inside = [&]() -> Text {
    const std::string name = tensor_name_(value.id());
    std::vector<std::string> subscripts;
    for (const Value subscript : value.subscripts()) subscripts.push_back(print_subscript(subscript));
    return {subscripts.empty() ? name : fmt::format("{}[{}]", name, fmt::join(subscripts, ", "))};
  };
  return guarded_text(value.guard(), inside, integer(value.type(), 0));
}

ValuePrinter::Text ValuePrinter::foreign_text(Value value) {
  const ForeignFunction& function = foreign_function(value.id());
  std::string name = function.name;
  const std::string import =
      fmt::format("from \"{}\" import {}\n", function.header.spelling, name.substr(0, name.find(':')));
  if (declarations_ != nullptr && declarations_->find(import) == std::string::npos) *declarations_ += import;
  for (size_t at = 0; (at = name.find("::")) != std::string::npos;) name.replace(at, 2, ".");
  const auto inside = [&]() -> Text {
    return {fmt::format("{}({})", name, list_of(value.operands().first(function.parameters.size())))};
  };
  return guarded_text(value.guard(), inside, integer(value.type(), 0));
}

ValuePrinter::Text ValuePrinter::state_text(Value value) {
  const Reduction& reduction = (value.op() == Op::State ? value[0] : value).reduction();
  const Reducer& reducer = reduction.reducer;
  const int number = value.id();
  const auto inside = [&]() -> Text {
    std::string name = reducer_name(reducer);
    std::span<const Value> terms = reduction.terms;
    const bool is_search = reducer.kind == Reducer::Kind::ArgMax || reducer.kind == Reducer::Kind::ArgMin;
    if (is_search &&
        (number == 0 || (reduction.ranges.size() == 1 && terms[1] == index(reduction.ranges[0].index)))) {
      terms = terms.first(1);
      if (number == 0) name = reducer.kind == Reducer::Kind::ArgMax ? "max" : "min";
    }
    // What is known of an outer index says nothing of an inner one that hides it.
    const std::vector<Value> outside = known_;
    std::vector<std::string> ranges;
    for (const Range& range : reduction.ranges) {
      const bool is_bare = is_implied && is_implied(range, terms[0]);
      ranges.push_back(is_bare ? names_.bind(range.index) : print_range(range));
      std::erase_if(known_, [&](Value condition) { return condition.uses(range.index); });
    }
    const std::string text = fmt::format("{}[{}]({})", name, fmt::join(ranges, ", "), list_of(terms));
    for (const Range& range : reduction.ranges) names_.unbind(range.index);
    known_ = outside;
    return {terms.size() == 1 ? text : fmt::format("{}.{}", text, number)};
  };
  return guarded_text(reduction.guard, inside, reducer.start[number]);
}

std::string ValuePrinter::reducer_name(const Reducer& reducer) {
  if (reducer.kind != Reducer::Kind::Custom || reducer.start.size() != 1 || declarations_ == nullptr)
    return reducer.name;
  for (const auto& [known, name] : reducers_) {
    if (known == reducer) return name;
  }
  const std::string name = names_.fresh(reducer.name);
  ValuePrinter inner(names_, tensor_name_, declarations_);
  for (const Value part : parts_to_name(reducer.merge)) inner.outline_part(part);
  const std::string merge = inner.print(reducer.merge[0]);
  *declarations_ += fmt::format("reducer {}(v0, v1) from {} = {}\n", name, print(reducer.start[0]), merge);
  reducers_.emplace_back(reducer, name);
  return name;
}

ValuePrinter::Text ValuePrinter::outlined_text(Value root) {
  ValuePrinter inner(names_, tensor_name_, declarations_);
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  std::string body;
  for (const Value node : postorder(root, [&](Value value) { return is_arithmetic(value); })) {
    if (node.is_constant()) continue;
    const std::string name = names_.fresh("v");
    if (is_arithmetic(node)) {
      body += fmt::format("  {} = {}\n", name, inner.print(node));
    } else {
      parameters.push_back(name);
      arguments.push_back(print(node));
    }
    inner.name_part(node, name, {});
  }
  const std::string name = names_.fresh("part");
  *declarations_ += fmt::format("def {}({}) = {{\n{}  {}\n}}\n", name, fmt::join(parameters, ", "), body,
                                inner.print(root));
  return {fmt::format("{}({})", name, fmt::join(arguments, ", "))};
}

std::string ValuePrinter::list_of(std::span<const Value> values) {
  std::string text;
  for (const Value value : values) text += (text.empty() ? "" : ", ") + print(value);
  return text;
}

std::string to_string(Value value, const std::function<std::string(TensorId)>& name_of) {
  Names names;
  for (const sym::Expr index : value.free_indices()) names.bind(index);
  ValuePrinter printer(names, name_of, nullptr);
  std::vector<std::string> parts;
  for (const Value part : parts_to_name(std::span(&value, 1))) {
    if (part == value) continue;
    const std::string name = fmt::format("%{}", parts.size() + 1);
    parts.push_back(fmt::format("{} = {}", name, printer.print(part)));
    printer.name_part(part, name, {});
  }
  const std::string text = printer.print(value);
  return parts.empty() ? text : fmt::format("{} where {}", text, fmt::join(parts, "; "));
}

std::string to_string(Value value, const Function& function) {
  return to_string(value, [&](TensorId tensor) { return function.tensors.at(tensor).name; });
}

}  // namespace tdslc::tensor
