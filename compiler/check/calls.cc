#include "compiler/check/calls.h"

#include <algorithm>
#include <utility>

#include "compiler/check/arguments.h"
#include "compiler/check/builtins.h"
#include "compiler/check/conversion.h"
#include "compiler/check/derived.h"
#include "compiler/check/einsum.h"
#include "compiler/check/expressions.h"
#include "compiler/check/foreign.h"
#include "compiler/check/sequences.h"
#include "compiler/check/statements.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;
using syntax::Definition;

// While it lives, statements are under the conditions round the call.
class InsideCall {
 public:
  explicit InsideCall(const Context& caller)
      : builder_(caller.builder),
        origin_(builder_.origin),
        path_(std::exchange(builder_.path, caller.path)) {}
  InsideCall(const InsideCall&) = delete;
  InsideCall& operator=(const InsideCall&) = delete;
  ~InsideCall() {
    builder_.origin = std::move(origin_);
    builder_.path = path_;
  }

 private:
  Builder& builder_;
  tensor::Origin origin_;
  Value path_;
};

Frame new_frame(Context& context, Symbol function, const Location& call) {
  const std::string& name = function.definition->name.text;
  int depth = 0;
  std::string chain = name;
  for (const Frame* each = &context.frame; each != nullptr; each = each->caller, ++depth) {
    if (each->function.definition != function.definition) continue;
    for (const Frame* link = &context.frame; link != each->caller; link = link->caller) {
      chain.insert(0, link->function.definition->name.text + " -> ");
    }
    fail(call, say("this call is recursive: {}", chain),
         "calls are inlined; iterate with 'scan' or 'repeat'");
  }
  if (depth > syntax::kMostNesting)
    fail(call, say("calls are nested more than {} levels deep", syntax::kMostNesting));
  context.builder.called.insert(function.definition);
  return {function, &context.frame, call};
}

std::vector<Object> evaluate_positional(Context& context, const Expression& call) {
  std::vector<Object> arguments;
  for (const Expression& each : std::span(call.operands).subspan(1)) {
    if (each.is(Kind::Named))
      fail(each.location, say("'{}' takes its arguments by position", call.operands[0]));
    if (each.is(Kind::Splice)) {
      const Operand sequence = evaluate_operand(context, each.operands[0]);
      for (const Operand& item : items_of(sequence, each.location)) arguments.emplace_back(item);
    } else {
      arguments.push_back(evaluate(context, each));
    }
  }
  return arguments;
}

std::vector<std::optional<Object>> evaluate_matched(Context& context,
                                                    const std::vector<const Expression*>& matched) {
  std::vector<std::optional<Object>> arguments;
  arguments.reserve(matched.size());
  for (const Expression* each : matched)
    arguments.push_back(each != nullptr ? std::optional(evaluate(context, *each)) : std::nullopt);
  return arguments;
}

[[noreturn]] void fail_on_count(const Definition& function, size_t given, const Location& location) {
  fail(location,
       say("'{}' takes {}, but is given {}", function.name.text,
           counted(function.parameters.size(), "argument"), given),
       "", {{function.name.location, "it is defined here"}});
}

void bind_formula_parameter(Context& inner, const syntax::Parameter& parameter, Object argument,
                            const Location& call) {
  if (auto* operand = std::get_if<Operand>(&argument)) {
    const Location& place = operand->source != nullptr ? operand->source->location : call;
    *operand = {.value = operand->value, .is_untyped = operand->is_untyped, .source = operand->source};
    if (parameter.type)
      *operand = passed_as(inner, *operand, evaluate_type(inner, parameter.type->element), parameter, place);
  }
  inner.frame.variables[parameter.name.text] = {Variable::Role::Fixed, parameter.name.location,
                                                std::move(argument)};
}

Operand evaluate_formula(Context& inner, const Definition& definition) {
  for (const syntax::Statement& local : definition.body) {
    const Expression& name = local.targets[0];
    Operand value = evaluate_operand(inner, local.values[0]);
    if (!value.cells || local.type)
      expect_scalar(value, "a local of a function of scalars", local.values[0].location);
    if (local.type) {
      value = {assigned(inner, value, evaluate_type(inner, local.type->element), say("'{}'", name),
                        name.location)};
    }
    if (!inner.is_survey) value.value.suggest_name(name.text);
    inner.frame.variables[name.text] = {Variable::Role::Fixed, name.location, std::move(value)};
  }
  return evaluate_scalar(inner, *definition.value, "the value of a function of scalars");
}

Operand call_formula(Context& context, Symbol function, const Expression& call) {
  const auto is_splice = [](const Expression& each) { return each.is(Kind::Splice); };
  if (function.module->header || std::ranges::any_of(call.operands, is_splice)) {
    return call_on_scalars(context, function, evaluate_positional(context, call), call.location);
  }
  return inline_formula(context, function,
                        evaluate_matched(context, match_arguments(*function.definition, call)),
                        call.location);
}

Operand call_for_one_result(Context& context, Symbol function, const Expression& call) {
  const size_t count = result_names(function).size();
  if (count != 1) {
    fail(call.location,
         say("'{}' has {}, so its call cannot be part of an expression", call.operands[0],
             counted(count, "result")),
         count == 0 ? "call it as a statement" : say("name each one: a, b = {}(...)", call.operands[0]));
  }
  return call_tensor_function(context, function, call, false)[0];
}

// The caller's variables that the inout parameters stand for; null for the other parameters.
std::vector<Variable*> inout_variables(Context& context, const Definition& function,
                                       const std::vector<const Expression*>& matched, bool may_update) {
  std::vector<Variable*> variables(matched.size());
  for (size_t k = 0; k < matched.size(); ++k) {
    if (!function.parameters[k].is_inout) continue;
    const Expression& argument = *matched[k];
    const std::string& parameter = function.parameters[k].name.text;
    if (!may_update) {
      fail(
          argument.location,
          say("'{}' updates '{}', so its call cannot be part of an expression", function.name.text, argument),
          "give the call a statement of its own");
    }
    Variable* variable = argument.is(Kind::Name) ? context.frame.find(argument.text) : nullptr;
    if (variable == nullptr || !variable->is_writable()) {
      fail(argument.location,
           say("'{}' cannot be updated, so it cannot be the inout argument '{}'", argument, parameter),
           "pass the name of a local, a result or an inout parameter");
    }
    if (std::ranges::find(variables, variable) != variables.end()) {
      fail(argument.location, say("'{}' is passed as two inout arguments", argument),
           "pass a copy as one of them");
    }
    variables[k] = variable;
  }
  return variables;
}

std::vector<Operand> call_written(Context& context, Frame& frame, const Expression& call, bool may_update) {
  const Definition& definition = *frame.function.definition;
  const std::vector<const Expression*> matched = match_arguments(definition, call);
  const std::vector<std::optional<Object>> arguments = evaluate_matched(context, matched);
  const std::vector<Variable*> updated = inout_variables(context, definition, matched, may_update);
  const InsideCall inside(context);
  bind_arguments(context.builder, frame, matched, arguments);
  std::vector<Operand> results = check_body(context.builder, frame);
  for (size_t k = 0; k < updated.size(); ++k) {
    if (updated[k] != nullptr) updated[k]->object = frame.find(definition.parameters[k].name.text)->object;
  }
  return results;
}

std::vector<Operand> call_derived(Context& context, Frame& frame, Symbol function, const Expression& call) {
  const InsideCall inside(context);
  return inline_derived(context, frame, function, call);
}

}  // namespace

std::vector<const Expression*> match_arguments(const Definition& function, const Expression& call,
                                               std::vector<const Expression*>* further) {
  const std::vector<syntax::Parameter>& parameters = function.parameters;
  std::vector<const Expression*> matched(parameters.size());
  bool has_named = false;
  for (size_t position = 0; position + 1 < call.operands.size(); ++position) {
    const Expression& argument = call.operands[position + 1];
    if (!argument.is(Kind::Named)) {
      if (has_named) fail(argument.location, "an argument without a name cannot follow a named one");
      if (position < parameters.size()) {
        matched[position] = &argument;
        continue;
      }
      if (further == nullptr) fail_on_count(function, call.operands.size() - 1, argument.location);
      further->push_back(&argument);
      continue;
    }
    has_named = true;
    std::vector<std::string> names;
    for (const syntax::Parameter& parameter : parameters) names.push_back(parameter.name.text);
    const size_t k = std::ranges::find(names, argument.text) - names.begin();
    if (k == names.size() && further != nullptr) {
      further->push_back(&argument);
      continue;
    }
    if (k == names.size()) {
      fail(argument.location, say("'{}' has no parameter '{}'", function.name.text, argument.text),
           suggestion(argument.text, names), {{function.name.location, "it is defined here"}});
    }
    if (matched[k] != nullptr)
      fail(argument.location, say("the argument '{}' is given twice", argument.text));
    matched[k] = argument.operands.data();
  }
  for (size_t k = 0; k < parameters.size(); ++k) {
    if (matched[k] != nullptr || parameters[k].default_value) continue;
    fail(call.location,
         say("this call of '{}' lacks the argument '{}'", function.name.text, parameters[k].name.text), "",
         {{parameters[k].name.location, "the parameter is declared here"}});
  }
  return matched;
}

Operand inline_formula(Context& context, Symbol function, const std::vector<std::optional<Object>>& arguments,
                       const Location& location) {
  context.builder.count_scalar_call(location);
  std::vector<Operand> operands;
  for (const std::optional<Object>& argument : arguments) {
    if (argument && std::holds_alternative<Operand>(*argument))
      operands.push_back(std::get<Operand>(*argument));
  }
  Shape shape = common_shape(context, operands, location);

  Frame frame = new_frame(context, function, location);
  Context inner(context.builder, frame);
  inner.ranges = context.ranges;
  inner.path = context.path;
  // Subscripts in the body tell nothing about the caller's indices.
  Inference unused;
  inner.is_survey = context.is_survey;
  if (context.is_survey) inner.inference = &unused;

  const std::vector<syntax::Parameter>& parameters = function.definition->parameters;
  for (size_t k = 0; k < parameters.size(); ++k) {
    if (arguments[k]) bind_formula_parameter(inner, parameters[k], *arguments[k], location);
  }
  try {
    for (size_t k = 0; k < parameters.size(); ++k) {
      if (arguments[k]) continue;
      bind_formula_parameter(inner, parameters[k],
                             evaluate_scalar(inner, *parameters[k].default_value, "a default"), location);
    }
    const Operand result = evaluate_formula(inner, *function.definition);
    return {result.value, result.is_untyped, std::move(shape)};
  } catch (Failure& failure) {
    add_call_note(failure, frame);
    throw;
  }
}

Operand call_on_scalars(Context& context, const Object& function, const std::vector<Object>& arguments,
                        const Location& location) {
  if (const Type* type = std::get_if<Type>(&function)) return call_cast(context, *type, arguments, location);
  if (const auto* builtin = std::get_if<Builtin>(&function))
    return call_builtin(context, builtin->name, arguments, location);
  const auto* symbol = std::get_if<Symbol>(&function);
  if (symbol == nullptr || !symbol->is(Definition::Kind::ScalarFunction))
    fail(location, "expected a function of scalars");
  if (symbol->module->header) return call_cpp_function(context, *symbol, arguments, location);
  const std::vector<syntax::Parameter>& parameters = symbol->definition->parameters;
  const auto has_default = [](const syntax::Parameter& each) { return each.default_value.has_value(); };
  if (arguments.size() > parameters.size() ||
      !std::ranges::all_of(std::span(parameters).subspan(arguments.size()), has_default)) {
    fail_on_count(*symbol->definition, arguments.size(), location);
  }
  std::vector<std::optional<Object>> all(arguments.begin(), arguments.end());
  all.resize(parameters.size());
  return inline_formula(context, *symbol, all, location);
}

std::optional<Symbol> tensor_function_called(Context& context, const Expression& expression) {
  if (!expression.is(Kind::Call)) return std::nullopt;
  const Expression& name = expression.operands[0];
  if (!name.is(Kind::Name) && !name.is(Kind::Member)) return std::nullopt;
  const Object callee = look_up_applied(context, name);
  const auto* symbol = std::get_if<Symbol>(&callee);
  return symbol != nullptr && is_function_of_tensors(*symbol) ? std::optional(*symbol) : std::nullopt;
}

std::vector<Operand> call_tensor_function(Context& context, Symbol function, const Expression& call,
                                          bool may_update) {
  Frame frame = new_frame(context, body_of(function), call.location);
  std::vector<Operand> results = function.is(Definition::Kind::Derived)
                                     ? call_derived(context, frame, function, call)
                                     : call_written(context, frame, call, may_update);
  for (Operand& result : results) result.is_temporary = true;
  return results;
}

Operand evaluate_call(Context& context, const Expression& call) {
  const Expression& name = call.operands[0];
  const Object callee = look_up_applied(context, name);
  const auto* symbol = std::get_if<Symbol>(&callee);
  const auto* builtin = std::get_if<Builtin>(&callee);
  const bool is_einsum = builtin != nullptr && builtin->name == "einsum";

  if (is_einsum || (symbol != nullptr && is_function_of_tensors(*symbol))) {
    if (!context.frame.has_statements()) {
      fail(call.location, say("'{}' works on whole tensors, so only a function of tensors can call it", name),
           "write this function with typed parameters, results and a body in { }");
    }
    return std::get<Operand>(hoist(context, call, [&](Context& closed) -> Object {
      return is_einsum ? evaluate_einsum(closed, call) : call_for_one_result(closed, *symbol, call);
    }));
  }
  if (builtin != nullptr || std::holds_alternative<Type>(callee)) {
    return call_on_scalars(context, callee, evaluate_positional(context, call), call.location);
  }
  if (symbol != nullptr && symbol->is(Definition::Kind::ScalarFunction))
    return call_formula(context, *symbol, call);
  std::string help = symbol != nullptr ? "" : "subscripts take [ ], and a product needs '*'";
  if (symbol != nullptr && symbol->is(Definition::Kind::Reducer)) help = say("write {}[i](x[i])", name);
  if (symbol == nullptr && name.is(Kind::Name) &&
      (find_builtin(name.text) || context.frame.function.module->find(name.text) != nullptr)) {
    help = "it hides the function of that name; rename it";
  }
  fail(name.location, say("'{}' is {}, which cannot be called", name, describe(callee)), help);
}

}  // namespace tdslc::check
