#include "compiler/check/derived.h"

#include <algorithm>
#include <set>
#include <utility>

#include "compiler/check/arguments.h"
#include "compiler/check/calls.h"
#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/parameters.h"
#include "compiler/check/statements.h"
#include "compiler/gradient/gradient.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;
using syntax::Definition;
using Names = std::vector<std::string>;

constexpr int kMostDerivations = 16;

bool is_derived(Symbol symbol) { return symbol.is(Definition::Kind::Derived); }
const Expression& call_of(Symbol derived) { return *derived.definition->value; }
bool is_vjp(Symbol derived) { return call_of(derived).operands[0].text == "vjp"; }
std::span<const Expression> inputs_of(Symbol derived) {
  return std::span(call_of(derived).operands).subspan(2);
}

// Up to the function that it names.
void expect_form(Symbol derived) {
  const syntax::Name& name = derived.definition->name;
  const Expression& call = call_of(derived);
  if (!call.is(Kind::Call) || !call.operands[0].is(Kind::Name) ||
      (call.operands[0].text != "grad" && !is_vjp(derived))) {
    fail(name.location, "a function needs a list of parameters",
         say("for a value, write 'const {} = ...'", name.text));
  }
  const std::string& how = call.operands[0].text;
  if (call.operands.size() < 3) {
    fail(call.location, say("'{}' takes a function, then the parameters to differentiate by", how),
         say("write {}(f, x, w)", how));
  }
  const Expression& function = call.operands[1];
  const std::optional<Symbol> primal = find_symbol(*derived.module, function);
  if (!primal && function.is(Kind::Name))
    fail(function.location, say("unknown function '{}'", function),
         suggestion(function.text, derived.module->names()));
  if (!primal || !is_function_of_tensors(*primal)) {
    fail(function.location,
         say("'{}' takes the name of a function of tensors, which '{}' is not", how, function),
         "differentiate a function with typed parameters and results that calls it");
  }
}

// Which cotangents a `vjp` takes depends on its results' types, so this has all that it might.
Names possible_parameters(Symbol function) {
  Names names;
  if (is_derived(function)) names = possible_parameters(primal_of(function));
  for (const syntax::Parameter& parameter : function.definition->parameters)
    names.push_back(parameter.name.text);
  if (is_derived(function) && is_vjp(function)) {
    for (const std::string& result : result_names(primal_of(function))) names.push_back("d_" + result);
  }
  return names;
}

void expect_inputs(Symbol derived) {
  const Expression& function = call_of(derived).operands[1];
  const Names parameters = possible_parameters(primal_of(derived));
  std::set<std::string> seen;
  for (const Expression& input : inputs_of(derived)) {
    if (!input.is(Kind::Name) || std::ranges::count(parameters, input.text) == 0) {
      fail(input.location, say("'{}' is not a parameter of '{}'", input, function),
           suggestion(input.text, parameters));
    }
    if (!seen.insert(input.text).second) fail(input.location, say("'{}' is listed twice", input));
  }
}

void expect_derivable(Symbol derived) {
  const Location& location = call_of(derived).location;
  std::string chain = derived.definition->name.text;
  int depth = 0;
  for (Symbol each = derived; is_derived(each); each = primal_of(each)) {
    expect_form(each);
    chain += " -> " + primal_of(each).definition->name.text;
    if (primal_of(each).definition == derived.definition)
      fail(location, "this gradient is recursive: " + chain);
    if (++depth > kMostDerivations)
      fail(location, say("a function can be differentiated at most {} times", kMostDerivations));
  }
  const Symbol body = body_of(derived);
  const std::string& name = body.definition->name.text;
  for (const syntax::Parameter& parameter : body.definition->parameters) {
    if (!parameter.type) throw Failure{};
    if (!parameter.is_inout) continue;
    fail(location,
         say("'{}' cannot be differentiated, as it has the inout parameter '{}'", name, parameter.name.text),
         "give the new value as a result");
  }
  if (body.definition->results.empty()) fail(location, say("'{}' has no result to differentiate", name));
  expect_inputs(derived);
  if (const syntax::Parameter* generic = generic_parameter(body);
      generic != nullptr && derived.definition->is_exported) {
    fail(location,
         say("an export needs concrete element types and ranks, but '{}' of '{}' is generic",
             generic->name.text, name),
         "keep this gradient as a plain 'def', and export a function that calls it");
  }
}

// One inlined derived function, whose body is checked already or is about to be.
class Deriver {
 public:
  Deriver(Builder& builder, Frame& frame, const CotangentSource& cotangent)
      : builder_(builder), frame_(frame), cotangent_(cotangent) {
    for (const auto& [name, variable] : frame.variables) taken_.insert(name);
    for (const syntax::Parameter& parameter : frame.function.definition->parameters) {
      const Operand* value = frame.find(parameter.name.text)->operand();
      if (value == nullptr || kind_of(parameter) > ParameterKind::Scalar || !is_float(value->type()))
        continue;
      // A constant has to become a tensor to have a gradient.
      const Operand whole =
          builder.whole(builder.materialize(*value, parameter.name.text, parameter.name.location).tensor);
      frame.find(parameter.name.text)->object = whole;
      parameters_[parameter.name.text] = whole.tensor;
    }
    first_ = builder.block->size();
  }

  std::vector<Operand> results_of(Symbol function) {
    builder_.called.insert(function.definition);
    if (!is_derived(function)) return check_body(builder_, frame_);
    std::vector<Operand> results = results_of(primal_of(function));

    gradient::Request request{.first = first_, .facts = Context(builder_, frame_).facts()};
    for (const Expression& input : inputs_of(function)) {
      if (!parameters_.contains(input.text))
        fail(input.location, say("'{}' is not a float parameter, so it has no gradient", input));
      request.inputs.push_back(parameters_.at(input.text));
    }
    request.seeds = is_vjp(function) ? cotangents_for(function, results) : seed_for(function, results[0]);
    expect_new_results(function);
    if (is_vjp(function)) results.clear();
    for (const TensorId tensor : differentiate(function, request)) results.push_back(builder_.whole(tensor));
    return results;
  }

 private:
  [[noreturn]] static void fail_as_taken(Symbol derived, const std::string& name) {
    fail(call_of(derived).location, say("this gradient needs the name '{}', which is taken", name),
         "rename the parameter or result, or differentiate a function that calls this one");
  }

  void expect_new_results(Symbol derived) const {
    std::set<std::string> taken = taken_;
    for (const std::string& name : result_names(derived)) {
      if (!taken.insert(name).second) fail_as_taken(derived, name);
    }
  }

  std::vector<gradient::Seed> cotangents_for(Symbol derived, const std::vector<Operand>& results) {
    const Names names = result_names(primal_of(derived));
    std::vector<gradient::Seed> seeds;
    for (size_t k = 0; k < results.size(); ++k) {
      if (!is_float(results[k].type())) continue;
      const std::string name = "d_" + names[k];
      if (!taken_.insert(name).second) fail_as_taken(derived, name);
      parameters_[name] = cotangent_({name, results[k].type(), results[k].shape});
      seeds.push_back({results[k].tensor, parameters_.at(name)});
    }
    if (seeds.empty())
      fail(call_of(derived).location,
           say("'{}' has no real float result to differentiate", call_of(derived).operands[1]));
    return seeds;
  }

  static std::vector<gradient::Seed> seed_for(Symbol derived, const Operand& loss) {
    if (loss.is_scalar() && is_float(loss.type())) return {{loss.tensor}};
    fail(call_of(derived).location,
         say("'grad' needs a float of rank 0 as the first result, but '{}' is {}", result_names(derived)[0],
             describe(loss)),
         "sum it, or use 'vjp', which takes a cotangent for each result");
  }

  std::vector<TensorId> differentiate(Symbol derived, const gradient::Request& request) {
    try {
      return gradient::differentiate(builder_.function, *builder_.block, request);
    } catch (const gradient::Obstacle& obstacle) {
      fail(call_of(derived).location,
           say("'{}' cannot be differentiated through {}", call_of(derived).operands[1], obstacle.what),
           "if no gradient should flow there, put 'stop_grad' round what goes in",
           {{obstacle.origin.location, "the path leads through this statement"}});
    }
  }

  Builder& builder_;
  Frame& frame_;
  const CotangentSource& cotangent_;
  size_t first_ = 0;                            // the body's first statement
  std::set<std::string> taken_;                 // by parameters and sizes
  std::map<std::string, TensorId> parameters_;  // those of a float type
};

// The arguments of a call, each with a tensor of its own: `f(x, x)` has two gradients.
class DistinctArguments {
 public:
  explicit DistinctArguments(Context& caller) : caller_(caller) {}

  Object evaluated(const Expression& argument) {
    Object object = evaluate(caller_, argument);
    auto* operand = std::get_if<Operand>(&object);
    if (operand == nullptr || operand->is_untyped || !is_float(operand->type())) return object;
    Builder& builder = caller_.builder;
    if (seen_.contains(operand->tensor) || builder.cells_of_table(operand->tensor)) operand->tensor = -1;
    *operand = builder.materialize(*operand, "argument", argument.location);
    seen_.insert(operand->tensor);
    return object;
  }

 private:
  Context& caller_;
  std::set<TensorId> seen_;
};

struct CotangentArgument {
  const Expression* written = nullptr;
  Object value;
};

// Takes the argument of that name, or else the next one without a name.
TensorId take_cotangent(Context& caller, const Expression& call, std::vector<CotangentArgument>& arguments,
                        const tensor::Tensor& wanted) {
  const auto is_its = [&](const CotangentArgument& each) {
    return !each.written->is(Kind::Named) || each.written->text == wanted.name;
  };
  const auto found = std::ranges::find_if(arguments, is_its);
  if (found == arguments.end()) {
    fail(call.location, say("this call of '{}' lacks the argument '{}'", call.operands[0], wanted.name),
         say("cotangents follow all the parameters, those with defaults too; or name it: {} = ...",
             wanted.name));
  }
  const CotangentArgument argument = *found;
  arguments.erase(found);
  const Location& location = argument.written->location;
  const auto* given = std::get_if<Operand>(&argument.value);
  if (given == nullptr || (!given->is_untyped && given->type() != wanted.type) ||
      !equal_shapes(caller.builder.facts, given->shape, wanted.shape)) {
    fail(location, say("the parameter '{}' of '{}' is {}, but is given {}", wanted.name, call.operands[0],
                       type_text(wanted.type, wanted.shape), describe(argument.value)));
  }
  if (!given->is_untyped) return given->tensor;
  const Value cell = assigned(caller, *given, wanted.type, say("the parameter '{}'", wanted.name), location);
  return caller.builder.materialize({cell, false, given->shape}, wanted.name, location).tensor;
}

}  // namespace

void check_derivation(Symbol derived, Diagnostics& diagnostics) {
  try {
    expect_derivable(derived);
  } catch (const Failure& failure) {
    if (failure.diagnostic) diagnostics.add(*failure.diagnostic);
  }
}

bool is_function_of_tensors(Symbol symbol) {
  return symbol.is(Definition::Kind::TensorFunction) || is_derived(symbol);
}

Symbol primal_of(Symbol derived) { return *find_symbol(*derived.module, call_of(derived).operands[1]); }

Symbol body_of(Symbol function) { return is_derived(function) ? body_of(primal_of(function)) : function; }

Names result_names(Symbol function) {
  Names names;
  for (const syntax::Parameter& result : function.definition->results) names.push_back(result.name.text);
  if (!is_derived(function)) return names;
  if (!is_vjp(function)) names = result_names(primal_of(function));
  for (const Expression& input : inputs_of(function)) names.push_back("d_" + input.text);
  return names;
}

std::vector<Operand> check_derived_body(Builder& builder, Frame& frame, Symbol function,
                                        const CotangentSource& cotangent) {
  return is_derived(function) ? Deriver(builder, frame, cotangent).results_of(function)
                              : check_body(builder, frame);
}

std::vector<Operand> inline_derived(Context& caller, Frame& frame, Symbol function, const Expression& call) {
  std::vector<const Expression*> further;
  const std::vector<const Expression*> matched = match_arguments(*frame.function.definition, call, &further);
  DistinctArguments distinct(caller);
  std::vector<std::optional<Object>> arguments;
  for (const Expression* each : matched)
    arguments.push_back(each != nullptr ? std::optional(distinct.evaluated(*each)) : std::nullopt);
  std::vector<CotangentArgument> cotangents;
  for (const Expression* each : further)
    cotangents.push_back({each, distinct.evaluated(each->is(Kind::Named) ? each->operands[0] : *each)});

  bind_arguments(caller.builder, frame, matched, arguments);
  std::vector<Operand> results = check_derived_body(
      caller.builder, frame, function,
      [&](const tensor::Tensor& wanted) { return take_cotangent(caller, call, cotangents, wanted); });
  if (!cotangents.empty()) {
    const Expression& surplus = *cotangents.front().written;
    fail(surplus.location,
         surplus.is(Kind::Named)
             ? say("'{}' has no parameter '{}', or it is given twice", call.operands[0], surplus.text)
             : say("'{}' is given too many arguments", call.operands[0]));
  }
  return results;
}

}  // namespace tdslc::check
