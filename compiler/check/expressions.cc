#include "compiler/check/expressions.h"

#include <algorithm>
#include <utility>

#include "compiler/check/builtins.h"
#include "compiler/check/calls.h"
#include "compiler/check/constants.h"
#include "compiler/check/operators.h"
#include "compiler/check/reads.h"
#include "compiler/check/reductions.h"
#include "compiler/check/sequences.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;
using syntax::Operator;

// Keeps calls within calls within brackets from exhausting the stack.
class Deeper {
 public:
  Deeper(Builder& builder, const Location& location) : builder_(builder) {
    constexpr int kDeepest = 16 * syntax::kMostNesting;  // a level may hold operators of every precedence
    if (builder.depth >= kDeepest) {
      fail(location,
           say("with its calls inlined, this is nested more than {} levels deep", syntax::kMostNesting),
           "give a part of it a name");
    }
    ++builder.depth;
  }
  Deeper(const Deeper&) = delete;
  Deeper& operator=(const Deeper&) = delete;
  ~Deeper() { --builder_.depth; }

 private:
  Builder& builder_;
};

Object value_of_symbol(Context& context, Symbol symbol, const Location& use) {
  if (!symbol.is(syntax::Definition::Kind::Constant)) return symbol;
  auto& constants = context.builder.constants;
  if (const auto found = constants.find(symbol.definition); found != constants.end()) {
    if (!found->second)
      fail(use, say("the constant '{}' is defined in terms of itself", symbol.definition->name.text));
    return *found->second;
  }
  int depth = 0;
  for (const Frame* each = context.frame.caller; each != nullptr; each = each->caller) ++depth;
  if (depth > syntax::kMostNesting) {
    fail(use, say("constants and calls are nested more than {} levels deep", syntax::kMostNesting));
  }
  constants[symbol.definition] = std::nullopt;
  context.builder.called.insert(symbol.definition);
  Frame frame{symbol, &context.frame, use};
  Context inner(context.builder, frame);
  inner.forget_place();
  try {
    return *(constants[symbol.definition] = evaluate(inner, *symbol.definition->value));
  } catch (Failure& failure) {
    constants.erase(symbol.definition);
    add_call_note(failure, frame);
    throw;
  }
}

[[noreturn]] void fail_unknown(Context& context, const Expression& name) {
  if (const auto found = context.frame.expired.find(name.text); found != context.frame.expired.end()) {
    fail(name.location, say("'{}' lives for one round of the repeat that defines it", name.text),
         "to keep it, define it before the repeat", {{found->second, "it is defined here"}});
  }
  std::vector<std::string> known;
  for (const IndexBinding& index : context.indices) known.push_back(index.name);
  for (const auto& [each, variable] : context.frame.variables) known.push_back(each);
  for (const std::string& each : context.frame.function.module->names()) known.push_back(each);
  known.insert(known.end(), builtin_names().begin(), builtin_names().end());
  known.insert(known.end(), {"true", "false"});
  std::string help = suggestion(name.text, known);
  if (name.text == "pow") help = "a power is written x ** y";
  if (name.text == "where" || name.text == "select") help = "choose with c ? a : b";
  fail(name.location, say("unknown name '{}'", name.text), help);
}

// Apart from indices.
Object look_up(Context& context, const Expression& name, bool is_called) {
  const Variable* variable = context.frame.find(name.text);
  if (variable != nullptr && variable->is_faulty) throw Failure{};
  if (variable != nullptr && variable->scanned != nullptr) {
    fail(name.location, say("inside its scan, '{}' can only be read cell by cell", name.text),
         "subscript it, and do not pass it to a function of tensors");
  }
  if (variable != nullptr && variable->object) return *variable->object;
  // A result hides a function only once it is defined, so that `mean = mean(x)` can be written.
  if (variable == nullptr || is_called) {
    if (const Symbol* symbol = context.frame.function.module->find(name.text)) {
      Object object = value_of_symbol(context, *symbol, name.location);
      if (variable == nullptr || !std::holds_alternative<Operand>(object)) return object;
    }
    if (std::optional<Object> builtin = find_builtin(name.text)) return *builtin;
  }
  if (variable == nullptr) fail_unknown(context, name);
  fail(name.location, say("'{}' is read before it is defined", name.text),
       "a tensor that reads its own earlier cells needs a 'scan'");
}

Object evaluate_name(Context& context, const Expression& name) {
  if (const IndexBinding* index = context.find_index(name.text)) return index->operand;
  const Variable* variable = context.frame.find(name.text);
  const bool is_tensor =
      variable != nullptr && variable->operand() != nullptr && !variable->operand()->is_scalar();
  for (const Context* outer = context.outer; outer != nullptr && !is_tensor; outer = outer->outer) {
    if (outer->find_index(name.text) == nullptr) continue;
    fail(name.location,
         say("a whole tensor is computed here, which cannot depend on the index '{}'", name.text),
         "give the function one more axis, or write it as a function of scalars");
  }
  return look_up(context, name, false);
}

Object evaluate_member(Context& context, const Expression& member) {
  const Object base = look_up_applied(context, member.operands[0]);
  const auto* symbol = std::get_if<Symbol>(&base);
  if (symbol == nullptr || symbol->definition != nullptr) {
    fail(member.location,
         say("only a module has members, and '{}' is {}", member.operands[0], describe(base)),
         member.text == "shape" ? say("write shape({})", member.operands[0]) : "");
  }
  const Symbol* found = symbol->module->find(member.text);
  if (found == nullptr) {
    fail(member.location, say("the module '{}' has no '{}'", member.operands[0], member.text),
         suggestion(member.text, symbol->module->names()));
  }
  return value_of_symbol(context, *found, member.location);
}

Operand evaluate_binary(Context& context, const Expression& chain) {
  Operand result = evaluate_operand(context, chain.operands[0]);
  for (size_t k = 0; k < chain.operators.size(); ++k) {
    const Operand right = evaluate_operand(context, chain.operands[k + 1]);
    result = apply_binary(context, chain.operators[k].op, result, right, chain.operators[k].location);
  }
  return result;
}

Operand evaluate_comparison(Context& context, const Expression& chain) {
  Under under(context);
  Operand left = evaluate_operand(context, chain.operands[0]);
  Operand result{tensor::boolean(true)};
  for (size_t k = 0; k < chain.operators.size(); ++k) {
    const auto& [op, location] = chain.operators[k];
    Operand right = evaluate_operand(context, chain.operands[k + 1]);
    const Operand link = apply_binary(context, op, left, right, location);
    result = apply_binary(context, Operator::And, result, link, location);
    if (k + 1 < chain.operators.size()) under.add(link.value);
    left = std::move(right);
  }
  return result;
}

Operand evaluate_logical(Context& context, const Expression& chain) {
  const Operator op = chain.operators[0].op;
  Under under(context);
  Operand result{tensor::boolean(op == Operator::And)};
  for (const Expression& each : chain.operands) {
    const Operand operand = evaluate_operand(context, each);
    result = apply_binary(context, op, result, operand, each.location);
    if (&each != &chain.operands.back())
      under.add(op == Operator::And ? operand.value : tensor::negated(operand.value));
  }
  return result;
}

Operand evaluate_conditional(Context& context, const Expression& choice) {
  const Operand condition = evaluate_operand(context, choice.operands[0]);
  expect_bool(condition, "a condition", choice.location);
  const auto side = [&](const Expression& expression, Value taken) {
    const Under under(context, taken);
    return evaluate_operand(context, expression);
  };
  const Operand yes = side(choice.operands[1], condition.value);
  const Operand no = side(choice.operands[2], tensor::negated(condition.value));
  return choose(context, condition, yes, no, choice.location);
}

// With sequences spliced in.
std::vector<Operand> evaluate_items(Context& context, std::span<const Expression> list) {
  constexpr size_t kMostSpliced = 4096;
  std::vector<Operand> items;
  for (const Expression& each : list) {
    if (!each.is(Kind::Splice)) {
      items.push_back(evaluate_operand(context, each));
      continue;
    }
    const Operand sequence = evaluate_operand(context, each.operands[0]);
    for (const Operand& item : items_of(sequence, each.location)) {
      items.push_back(item);
      items.back().source = &each;
    }
    if (items.size() > kMostSpliced)
      fail(each.location, say("splices make this list longer than the limit of {}", kMostSpliced));
  }
  return items;
}

Object evaluate_by_kind(Context& context, const Expression& expression) {
  switch (expression.kind) {
    case Kind::Number:
      return parse_number(expression);
    case Kind::Bool:
      return Operand{tensor::boolean(expression.text == "true")};
    case Kind::String:
      return Text{expression.text};
    case Kind::Name:
      return evaluate_name(context, expression);
    case Kind::ElementType:
      return *type_named(expression.text);
    case Kind::Member:
      return evaluate_member(context, expression);
    case Kind::Unary:
      return apply_unary(context, expression.operators[0].op,
                         evaluate_operand(context, expression.operands[0]), expression.location);
    case Kind::Binary:
      return evaluate_binary(context, expression);
    case Kind::Comparison:
      return evaluate_comparison(context, expression);
    case Kind::Logical:
      return evaluate_logical(context, expression);
    case Kind::Conditional:
      return evaluate_conditional(context, expression);
    case Kind::Default:
      return evaluate_default(context, expression);
    case Kind::Subscript:
      return evaluate_read(context, expression);
    case Kind::Call:
      return evaluate_call(context, expression);
    case Kind::Reduction:
      return evaluate_reduction(context, expression);
    case Kind::List:
      return make_literal(context, evaluate_items(context, expression.operands), expression.location);
    case Kind::Group:
      fail(expression.location, "a group in parentheses can only be a subscript",
           "a list of values takes [ ]");
    case Kind::Ranged:
      fail(expression.location, "a range cannot be written here",
           "write it where the index is introduced: on the left, after a reducer, or in a group");
    case Kind::Slice:
    case Kind::Splice:
    case Kind::Named:
      break;
  }
  fail(expression.location, say("'{}' cannot stand here", expression));
}

}  // namespace

Object evaluate(Context& context, const Expression& expression) {
  const Deeper deeper(context.builder, expression.location);
  Object object = evaluate_by_kind(context, expression);
  if (auto* operand = std::get_if<Operand>(&object)) operand->source = &expression;
  return object;
}

Operand expect_operand(const Object& object, const Location& location) {
  if (const auto* operand = std::get_if<Operand>(&object)) return *operand;
  fail(location, say("expected a value, but found {}", describe(object)));
}

Operand evaluate_operand(Context& context, const Expression& expression) {
  Object object = evaluate(context, expression);
  if (auto* operand = std::get_if<Operand>(&object)) return std::move(*operand);
  fail(expression.location, say("expected a value, but '{}' is {}", expression, describe(object)));
}

void expect_scalar(const Operand& operand, const std::string& what, const Location& location) {
  if (operand.is_scalar()) return;
  fail(location, say("{} must be a scalar, but this is {}", what, describe(operand)),
       "subscript each tensor in it");
}

Operand evaluate_scalar(Context& context, const Expression& expression, const std::string& what) {
  Operand operand = evaluate_operand(context, expression);
  expect_scalar(operand, what, expression.location);
  return operand;
}

Value evaluate_integer(Context& context, const Expression& expression, const std::string& what) {
  const Operand operand = evaluate_scalar(context, expression, what);
  if (!is_integer(operand.type())) {
    fail(expression.location, say("{} must be an integer, but this is {}", what, type_words(operand)),
         operand.is_untyped ? "integers are divided with '//'" : cast_advice(operand, Type::I64));
  }
  return converted(context, operand, Type::I64, expression.location);
}

sym::Expr expect_size(const Operand& operand, const Location& location) {
  if (const std::optional<sym::Expr> size = operand.as_size()) return *size;
  const Location& place = operand.source != nullptr ? operand.source->location : location;
  if (!operand.is_scalar() || !is_integer(operand.type())) {
    fail(place, say("expected a size, but this is {}", describe(operand)),
         operand.is_sequence() ? "splice a sequence with '*'"
                               : "sizes are integers, and are divided with '//'");
  }
  fail(place, "a size is made of sizes and constants, joined by + - * // % min max",
       "to take a size as an argument, declare it as 'N: size'");
}

sym::Expr evaluate_size(Context& context, const Expression& expression) {
  return expect_size(evaluate_operand(context, expression), expression.location);
}

Shape evaluate_shape(Context& context, std::span<const Expression> extents) {
  Shape shape;
  for (const Operand& item : evaluate_items(context, extents)) {
    shape.push_back(expect_size(item, item.source->location));
    if (shape.size() > kMostRank)
      fail(item.source->location, say("this shape's rank is above the limit of {}", kMostRank));
  }
  return shape;
}

Type evaluate_type(Context& context, const syntax::Name& name) {
  if (const std::optional<Type> type = type_named(name.text)) return *type;
  if (context.frame.find(name.text) == nullptr && context.frame.function.module->find(name.text) == nullptr) {
    fail(name.location, say("unknown type '{}'", name.text),
         "the element types are bool, i8 to i64, u8 to u64, f16, bf16, f32, f64, c64 and c128");
  }
  const Object object = look_up(context, {Kind::Name, name.location, name.text}, false);
  if (const Type* type = std::get_if<Type>(&object)) return *type;
  fail(name.location, say("expected a type, but '{}' is {}", name.text, describe(object)));
}

Object look_up_applied(Context& context, const Expression& name) {
  if (!name.is(Kind::Name)) return evaluate(context, name);
  const IndexBinding* index = context.find_index(name.text);
  const bool has_other = context.frame.find(name.text) != nullptr ||
                         context.frame.function.module->find(name.text) != nullptr || find_builtin(name.text);
  if (index != nullptr && (!index->operand.is_scalar() || !has_other)) return index->operand;
  return has_other ? look_up(context, name, true) : evaluate_name(context, name);
}

std::optional<Symbol> find_symbol(const Module& module, const Expression& expression) {
  const Module* holder = &module;
  if (expression.is(Kind::Member)) {
    const std::optional<Symbol> base = find_symbol(module, expression.operands[0]);
    if (!base || base->definition != nullptr) return std::nullopt;
    holder = base->module;
  } else if (!expression.is(Kind::Name)) {
    return std::nullopt;
  }
  const Symbol* symbol = holder->find(expression.text);
  return symbol != nullptr ? std::optional(*symbol) : std::nullopt;
}

}  // namespace tdslc::check
