#include "compiler/check/definitions.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/subscripts.h"

namespace tdslc::check {
namespace {

using syntax::Statement;

tensor::Tensor tensor_for(Context& context, const Statement& statement, const std::string& name, Type type,
                          Shape shape) {
  // An inlined call's results are temporaries of its caller.
  const Variable* variable = context.frame.find(name);
  const bool is_temporary =
      variable != nullptr && variable->role == Variable::Role::Result && context.frame.caller != nullptr;
  const tensor::Storage storage = storage_of(statement);
  return {name, type, std::move(shape), storage, !is_temporary || storage != tensor::Storage::Free};
}

Operand evaluate_right_side(Context& context, const Statement& statement) {
  context.builder.origin = context.frame.origin_of(statement);
  return evaluate_scalar(context, statement.values[0], "the right side of a statement with subscripts");
}

// The type of an undeclared local is that of its value, and an untyped scalar has none.
void define_untyped(Context& context, const Statement& statement, const Expression& target,
                    const Operand& value) {
  Operand local = untyped(value.value);
  if (storage_of(statement) == tensor::Storage::Stored || value.value.has_reductions()) {
    const TensorId id = context.builder.add_tensor(
        tensor_for(context, statement, target.text, value.type(), {}), target.location);
    context.builder.define(id, value.value);
    if (value.value.has_reads() || value.value.has_reductions())
      local.value = context.builder.whole(id).value;
  }
  local.value.suggest_name(target.text);
  context.frame.variables[target.text] = {Variable::Role::Local, target.location, local};
}

// A local that names a list of sizes can still be used as a sequence.
void keep_as_sequence(Variable& variable, const Operand& value) {
  const auto is_size = [](const Operand& cell) { return cell.value.op() == Op::Index; };
  auto& stored = std::get<Operand>(*variable.object);
  if (!value.is_sequence() || stored.type() != Type::I64 || !std::ranges::all_of(*value.cells, is_size))
    return;
  std::vector<Operand> cells;
  for (const Operand& cell : *value.cells) cells.push_back({cell.value});
  stored.cells = std::make_shared<const std::vector<Operand>>(std::move(cells));
}

[[noreturn]] void fail_as_undefined(Context& context, const Expression& name, const Location& location,
                                    const std::string& why) {
  std::vector<std::string> defined;
  for (const auto& [each, variable] : context.frame.variables) {
    if (variable.object) defined.push_back(each);
  }
  const std::string near = context.frame.find(name.text) == nullptr ? suggestion(name.text, defined) : "";
  const bool has_shape =
      context.frame.find(name.text) != nullptr && context.frame.find(name.text)->declared.shape;
  fail(location, say("'{}' is not defined yet, and {}", name.text, why),
       near.empty()
           ? say("to update it, first define all of it: {}{} = 0", name.text, has_shape ? "" : ": f32[N]")
           : near);
}

}  // namespace

Declared declared_by(Context& context, const syntax::TypeSyntax& type, const std::string& name) {
  Declared declared{evaluate_type(context, type.element)};
  if (!type.shape) return declared;
  declared.shape = evaluate_shape(context, *type.shape);
  for (const sym::Expr extent : *declared.shape) {
    context.builder.require_nonnegative(extent, say("an extent of '{}'", name), type.element.location);
  }
  return declared;
}

Declared IndexedDefinition::declaration(Context& context, const Statement& statement,
                                        const Expression& target) {
  const Expression& name = syntax::name_of_target(target);
  if (statement.combine != Statement::Combine::None)
    fail_as_undefined(context, name, name.location, "an update needs its old value");
  if (statement.condition)
    fail_as_undefined(context, name, statement.condition->location, "only an update can have a condition");
  const Variable* result = context.frame.find(name.text);
  expect_storage_allowed(context.frame, result, statement);
  if (result != nullptr && result->role == Variable::Role::Result && context.frame.open_repeats > 0) {
    fail(
        name.location,
        say("the result '{}' is first defined inside a repeat, where it would live for one round", name.text),
        "define it before the repeat");
  }
  Declared declared = result != nullptr ? result->declared : Declared{};
  if (!statement.type) return declared;

  Context plain(context.builder, context.frame);
  const Declared written = declared_by(plain, *statement.type, name.text);
  if (!declared.type) return written;
  if (written.type != declared.type ||
      (written.shape && !equal_shapes(context.builder.facts, *written.shape, *declared.shape))) {
    fail(statement.type->element.location,
         say("the result '{}' is declared as {}", name.text, type_text(*declared.type, *declared.shape)), "",
         {{result->location, "it is declared here"}});
  }
  return declared;
}

void bind_tensor(Context& context, const Expression& name, TensorId tensor) {
  Variable& variable =
      context.frame.variables.try_emplace(name.text, Variable{Variable::Role::Local, name.location})
          .first->second;
  variable.object = context.builder.whole(tensor);
  variable.scanned = nullptr;
}

void define_whole(Context& context, const Statement& statement, const Expression& target,
                  const Operand& value, bool is_updated_later) {
  Builder& builder = context.builder;
  const Declared declared = IndexedDefinition::declaration(context, statement, target);
  const bool is_local = context.frame.find(target.text) == nullptr;
  if (is_local && !declared.type && value.is_untyped && value.is_scalar() && !is_updated_later) {
    return define_untyped(context, statement, target, value);
  }
  const Shape shape = declared.shape.value_or(value.shape);
  if (!value.is_scalar() && !equal_shapes(builder.facts, shape, value.shape)) {
    fail(statement.values[0].location,
         say("'{}' is declared as {}, but the value has the shape {}", target.text,
             type_text(*declared.type, shape), value.shape),
         shape.size() == value.shape.size()
             ? "sizes are equal only if that can be proved; 'require' adds facts about them"
             : "");
  }
  const Type type = declared.type.value_or(default_type(value));
  const Value cell = assigned(context, value, type, say("'{}'", target.text), statement.values[0].location);
  const tensor::Tensor wanted = tensor_for(context, statement, target.text, type, shape);

  // A call's result needs no copy to get its name.
  if (value.is_temporary && value.type() == type && value.shape == shape &&
      !builder.function.tensors[value.tensor].is_named) {
    builder.function.tensors[value.tensor] = wanted;
    return bind_tensor(context, target, value.tensor);
  }
  const TensorId id = builder.add_tensor(wanted, target.location);
  builder.define(id, cell);
  bind_tensor(context, target, id);
  keep_as_sequence(*context.frame.find(target.text), value);
}

IndexedDefinition::IndexedDefinition(const Context& outer, const Statement& statement,
                                     const Declared& declared)
    : context_(outer), statement_(statement), declared_(declared) {
  const Expression& target = statement.targets[0];
  indices_ = introduce_left_indices(context_, statement,
                                    declared.shape ? std::optional(declared.shape->size()) : std::nullopt);
  std::vector<sym::Expr> used;
  for (const Subscript& subscript : evaluate_subscripts(context_, subscripts_of(target), true)) {
    const sym::Expr index = subscript.value.as_index().value_or(0);
    if (!subscript.is_group && !context_.inference->indices.contains(index)) {
      fail_as_undefined(context_, name(), subscript.location,
                        "a definition's subscripts are indices, packs or groups");
    }
    axes_.push_back(subscript.is_group ? subscript.group : std::vector{index});
    for (const sym::Expr member : axes_.back()) {
      if (std::ranges::find(used, member) != used.end()) {
        fail_as_undefined(context_, name(), subscript.location,
                          say("a definition cannot have the index '{}' twice", member));
      }
      used.push_back(member);
    }
  }
  for (const sym::Expr index : indices_) {
    if (std::ranges::find(used, index) == used.end())
      fail(target.location, say("the index '{}' is on no axis of '{}'", index, name()));
  }
  if (declared.shape) expect_rank(name().text, declared.shape->size(), axes_.size(), target.location);
}

Operand IndexedDefinition::survey() {
  // A survey that fails may be tried again, so it works on a copy.
  Context context = context_;
  const std::vector<Subscript> subscripts =
      evaluate_subscripts(context, subscripts_of(statement_.targets[0]), true);
  if (declared_.shape) {
    for (Access& access : note_accesses(context, name().text, subscripts, &*declared_.shape))
      access.is_defined = true;
  }
  return evaluate_right_side(context, statement_);
}

Shape IndexedDefinition::settle_shape(const std::vector<tensor::Range>& outer_ranges) {
  Builder& builder = context_.builder;
  const Location& location = statement_.targets[0].location;
  builder.origin = context_.frame.origin_of(statement_);
  context_.is_survey = false;
  context_.ranges.insert(context_.ranges.end(), outer_ranges.begin(), outer_ranges.end());
  for (const sym::Expr index : indices_) enter_range(context_, index);

  for (const std::vector<sym::Expr>& members : axes_) {
    sym::Expr extent = 1;
    for (const sym::Expr member : members) {
      const sym::Expr end = extent_of_index(context_, member, "an index of a definition");
      builder.require_nonnegative(end, say("an extent of '{}'", name()), location);
      extent = extent * end;
    }
    if (declared_.shape) {
      const sym::Expr wanted = (*declared_.shape)[shape_.size()];
      const std::string axis = say("axis {} of '{}'", shape_.size(), name());
      if (members.size() != 1) {
        expect_group_covers(context_, {.location = location, .group = members}, wanted, axis);
      } else if (!builder.facts.proves_equal(extent, wanted)) {
        fail(location,
             say("the index '{}' runs over {}, but {} is declared as {}", members[0], extent, axis, wanted),
             "a definition writes every cell; to write a part, first define all of it");
      }
      extent = wanted;
    }
    shape_.push_back(extent);
  }
  return shape_;
}

Operand IndexedDefinition::evaluate() { return evaluate_right_side(context_, statement_); }

TensorId IndexedDefinition::add_tensor(Type type) {
  return context_.builder.add_tensor(tensor_for(context_, statement_, name().text, type, shape_),
                                     name().location);
}

tensor::Definition IndexedDefinition::define(TensorId tensor, const Operand& value) {
  const Type type = context_.builder.function.tensors[tensor].type;
  const Value cell = assigned(context_, value, type, say("'{}'", name()), statement_.values[0].location);
  return definition_over(context_, tensor, axes_, cell);
}

void check_indexed_definition(Builder& builder, Frame& frame, const Statement& statement) {
  Inference inference;
  Context context(builder, frame);
  context.inference = &inference;
  context.is_survey = true;
  const Declared declared = IndexedDefinition::declaration(context, statement, statement.targets[0]);
  IndexedDefinition definition(context, statement, declared);
  definition.survey();
  infer_ranges(builder, inference);
  definition.settle_shape({});
  const Operand value = definition.evaluate();
  const TensorId id = definition.add_tensor(declared.type.value_or(default_type(value)));
  builder.emit(definition.define(id, value));
  bind_tensor(context, definition.name(), id);
}

}  // namespace tdslc::check
