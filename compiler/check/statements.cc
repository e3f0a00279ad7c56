#include "compiler/check/statements.h"

#include <algorithm>
#include <map>

#include "compiler/check/calls.h"
#include "compiler/check/definitions.h"
#include "compiler/check/derived.h"
#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/repeat.h"
#include "compiler/check/scan.h"
#include "compiler/check/updates.h"

namespace tdslc::check {
namespace {

using syntax::Statement;

// For each name, the last statement of a block that writes it.
using LastWrites = std::map<std::string, const Statement*>;

void add_inout_arguments(const Module& module, const Expression& call, std::vector<std::string>& names) {
  const std::optional<Symbol> callee =
      call.is(Expression::Kind::Call) ? find_symbol(module, call.operands[0]) : std::nullopt;
  if (!callee || callee->definition == nullptr) return;
  const std::vector<syntax::Parameter>& parameters = callee->definition->parameters;
  for (size_t position = 0; position + 1 < call.operands.size(); ++position) {
    const Expression& argument = call.operands[position + 1];
    const bool is_named = argument.is(Expression::Kind::Named);
    const Expression& value = is_named ? argument.operands[0] : argument;
    for (size_t k = 0; k < parameters.size(); ++k) {
      const bool is_its = is_named ? parameters[k].name.text == argument.text : k == position;
      if (is_its && parameters[k].is_inout && value.is(Expression::Kind::Name)) names.push_back(value.text);
    }
  }
}

void check_require(Builder& builder, Frame& frame, const Statement& statement) {
  for (const Expression& each : statement.values) {
    Context context(builder, frame);
    const Operand condition = evaluate_scalar(context, each, "what is required");
    expect_bool(condition, "what is required", each.location);
    const Value value = condition.value;
    if (value.has_reads() || value.has_reductions() || value.has_checks() || !value.free_indices().empty()) {
      fail(each.location, "'require' is checked on entry, so it takes conditions on sizes alone",
           "to take a size as an argument, declare it as 'N: size'");
    }
    builder.require(value, say("'{}' requires {}", frame.function.definition->name.text, each),
                    each.location);
  }
}

void check_call(Builder& builder, Frame& frame, const Expression& call) {
  Context context(builder, frame);
  const std::optional<Symbol> callee = tensor_function_called(context, call);
  if (!callee) evaluate(context, call);
  if (!callee || !result_names(*callee).empty()) {
    fail(call.location, say("the result of '{}' is not used", call.operands[0]),
         "assign it to a name, or to '_' to drop it");
  }
  call_tensor_function(context, *callee, call, true);
}

bool is_defined(Frame& frame, const Expression& target) {
  const Variable* variable = frame.find(syntax::name_of_target(target).text);
  if (variable != nullptr && variable->is_faulty) throw Failure{};
  return variable != nullptr && variable->object.has_value();
}

// The values of `a, b = f(x)` or `a = ...`, one a target.
std::vector<Operand> whole_values(Context& context, const Statement& statement) {
  const Expression& value = statement.values[0];
  const size_t count = statement.targets.size();
  const std::optional<Symbol> callee = tensor_function_called(context, value);
  if (!callee) {
    Operand operand = evaluate_operand(context, value);
    if (count > 1)
      fail(value.location, "several names take the results of one call",
           "give each value a statement of its own");
    return {std::move(operand)};
  }
  if (const size_t given = result_names(*callee).size(); given != count) {
    fail(statement.location,
         say("'{}' has {}, but the left side has {}", value.operands[0], counted(given, "result"),
             counted(count, "name")),
         count < given ? "'_' drops a result" : "");
  }
  std::vector<Operand> results = call_tensor_function(context, *callee, value, true);
  for (Operand& result : results) result.source = &value;
  return results;
}

void check_assignment(Builder& builder, Frame& frame, const Statement& statement,
                      const LastWrites& last_writes) {
  const Expression& first = statement.targets[0];
  const bool is_plain = statement.combine == Statement::Combine::None && !statement.condition;
  const auto is_name = [](const Expression& target) { return target.is(Expression::Kind::Name); };
  if (statement.targets.size() > 1 &&
      (!is_plain || statement.type || !std::ranges::all_of(statement.targets, is_name))) {
    fail(statement.location,
         "several results are assigned to bare names, with '=' and without a type or a condition");
  }
  if (!is_plain || !is_name(first)) {
    if (is_defined(frame, first)) return check_update(builder, frame, statement);
    return check_indexed_definition(builder, frame, statement);
  }

  Context context(builder, frame);
  const std::vector<Operand> values = whole_values(context, statement);
  for (size_t k = 0; k < values.size(); ++k) {
    const Expression& target = statement.targets[k];
    if (target.text == "_") continue;
    if (std::ranges::count(statement.targets, target.text, &Expression::text) > 1) {
      fail(target.location, say("'{}' is twice on the left", target.text));
    }
    if (is_defined(frame, target)) {
      overwrite_whole(context, statement, target, values[k]);
    } else {
      define_whole(context, statement, target, values[k], last_writes.at(target.text) != &statement);
    }
  }
}

void check_statement(Builder& builder, Frame& frame, const Statement& statement,
                     const LastWrites& last_writes) {
  builder.count_statement(statement.location);
  builder.origin = frame.origin_of(statement);
  switch (statement.kind) {
    case Statement::Kind::Assignment:
      return check_assignment(builder, frame, statement, last_writes);
    case Statement::Kind::Call:
      return check_call(builder, frame, statement.values[0]);
    case Statement::Kind::Require:
      return check_require(builder, frame, statement);
    case Statement::Kind::Scan:
      return check_scan(builder, frame, statement);
    case Statement::Kind::Repeat:
      return check_repeat(builder, frame, statement);
  }
}

void declare_result(Builder& builder, Frame& frame, const syntax::Parameter& result) {
  if (const Variable* other = frame.find(result.name.text)) {
    fail(result.name.location, say("'{}' is the name of both a result and a size or type", result.name.text),
         "", {{other->location, "the other is here"}});
  }
  Variable variable{Variable::Role::Result, result.name.location};
  if (result.type) {
    Context context(builder, frame);
    variable.declared = declared_by(context, *result.type, result.name.text);
    if (!variable.declared.shape) variable.declared.shape.emplace();
  }
  frame.variables[result.name.text] = variable;
}

}  // namespace

std::vector<std::string> names_written(const Module& module, const Statement& statement) {
  std::vector<std::string> names;
  for (const Expression& target : statement.targets) names.push_back(syntax::name_of_target(target).text);
  for (const Expression& value : statement.values) add_inout_arguments(module, value, names);
  for (const Statement& inner : statement.body) {
    const std::vector<std::string> more = names_written(module, inner);
    names.insert(names.end(), more.begin(), more.end());
  }
  return names;
}

bool check_block(Builder& builder, Frame& frame, std::span<const Statement> block) {
  const Module& module = *frame.function.module;
  LastWrites last_writes;
  for (const Statement& statement : block) {
    for (const std::string& name : names_written(module, statement)) last_writes[name] = &statement;
  }
  bool is_sound = true;
  for (const Statement& statement : block) {
    try {
      catching_overflow(statement.location, [&] { check_statement(builder, frame, statement, last_writes); });
    } catch (const Failure& failure) {
      report(builder, frame, failure);
      if (failure.is_fatal) throw Failure{std::nullopt, true};
      is_sound = false;
      for (const std::string& name : names_written(module, statement)) {
        Variable& variable = frame.variables[name];
        variable.scanned = nullptr;
        variable.is_faulty = !variable.object;
      }
    }
  }
  return is_sound;
}

std::vector<Operand> check_body(Builder& builder, Frame& frame) {
  const syntax::Definition& function = *frame.function.definition;
  try {
    for (const syntax::Parameter& result : function.results) declare_result(builder, frame, result);
  } catch (const Failure& failure) {
    report(builder, frame, failure);
    throw Failure{};
  }
  if (!check_block(builder, frame, function.body)) throw Failure{};

  std::vector<Operand> results;
  std::vector<std::string> locals;
  for (const auto& [name, variable] : frame.variables) {
    if (variable.role == Variable::Role::Local) locals.push_back(name);
  }
  for (const syntax::Parameter& result : function.results) {
    if (const Operand* value = frame.find(result.name.text)->operand()) {
      results.push_back(*value);
      continue;
    }
    const std::string near = closest(result.name.text, locals);
    report(builder, frame,
           {Diagnostic{Severity::Error, result.name.location,
                       say("the result '{}' is never defined", result.name.text),
                       near.empty() ? "" : say("the body defines '{}'; is that misspelt?", near)}});
  }
  if (results.size() < function.results.size()) throw Failure{};
  return results;
}

}  // namespace tdslc::check
