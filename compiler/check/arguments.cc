#include "compiler/check/arguments.h"

#include <algorithm>
#include <utility>

#include "compiler/check/conditions.h"
#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/parameters.h"
#include "compiler/check/sequences.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;
using syntax::Parameter;

struct Argument {
  const Parameter* parameter = nullptr;
  Location location;
  Object object;

  const Operand& operand() const { return std::get<Operand>(object); }
};

[[noreturn]] void fail_on(const Parameter& parameter, const Location& location, std::string message,
                          std::string help = "") {
  fail(location, std::move(message), std::move(help),
       {{parameter.name.location, "the parameter is declared here"}});
}

std::string declared_shape(const Parameter& parameter) {
  std::string text;
  for (const Expression& extent : extents_of(parameter))
    text += (text.empty() ? "" : ", ") + words_for(extent);
  return "[" + text + "]";
}

class Binder {
 public:
  Binder(Builder& builder, Frame& callee) : builder_(builder), frame_(callee), context_(builder, callee) {}

  void add(const Parameter& parameter, const Location& location, Object object) {
    const ParameterKind kind = kind_of(parameter);
    const bool wants_type = kind == ParameterKind::Type;
    if (wants_type ? !std::holds_alternative<Type>(object) : !std::holds_alternative<Operand>(object)) {
      fail_on(parameter, location,
              say("the parameter '{}' takes {}, but is given {}", parameter.name.text,
                  wants_type ? "a type" : "a value", describe(object)));
    }
    if (kind == ParameterKind::Size) {
      const sym::Expr size = expect_size(std::get<Operand>(object), location);
      builder_.require_nonnegative(size, say("the size '{}' of '{}'", parameter.name.text, function_name()),
                                   location);
      object = untyped(tensor::index(size));
    }
    if (kind == ParameterKind::Sequence) items_of(std::get<Operand>(object), location);
    if (kind == ParameterKind::Tensor || kind == ParameterKind::Scalar) {
      values_.push_back({&parameter, location, std::move(object)});
    } else {
      bind(parameter.name, std::move(object));
    }
  }

  // Binds what has been added since the last time.
  void bind_values() {
    for (const bool from_untyped : {false, true}) {
      for (const Argument& argument : values_) {
        if (argument.operand().is_untyped == from_untyped) bind_type_variable(argument);
      }
    }
    for (const Argument& argument : values_) bind_value(argument);
    // What one argument binds may be needed to read another's shape.
    while (std::ranges::count_if(values_, [&](const Argument& each) { return bind_pack(each); }) > 0) {
    }
    while (bind_sizes(true) || bind_sizes(false)) {
    }
    for (const Argument& argument : values_) expect_shape(argument);
    values_.clear();
  }

  // A fault in the function's own text is shown with the call that met it.
  template <typename Evaluate>
  auto in_callee(const Evaluate& evaluate) {
    try {
      return evaluate(context_);
    } catch (Failure& failure) {
      add_call_note(failure, frame_);
      throw;
    }
  }

 private:
  const std::string& function_name() const { return frame_.function.definition->name.text; }

  void bind(const syntax::Name& name, Object object, Variable::Role role = Variable::Role::Fixed) {
    frame_.variables[name.text] = {role, name.location, std::move(object)};
  }

  std::vector<const Expression*> unbound_in(const Expression& extent) {
    std::vector<const Expression*> names = shape_variables(frame_.function, extent);
    std::erase_if(names, [&](const Expression* name) { return frame_.find(name->text) != nullptr; });
    return names;
  }

  void bind_type_variable(const Argument& argument) {
    const syntax::Name& element = argument.parameter->type->element;
    if (is_type_variable(frame_.function, element) && frame_.find(element.text) == nullptr) {
      bind(element, default_type(argument.operand()));
    }
  }

  void bind_value(const Argument& argument) {
    const Parameter& parameter = *argument.parameter;
    const Type type =
        in_callee([&](Context& context) { return evaluate_type(context, parameter.type->element); });
    Operand value = passed_as(context_, argument.operand(), type, parameter, argument.location);
    // A constant or an index stays one, for the sake of proofs.
    const bool is_simple = value.is_scalar() && (value.value.is_constant() || value.value.op() == Op::Index);
    if (!is_simple)
      value = builder_.whole(builder_.materialize(value, parameter.name.text, argument.location).tensor);
    bind(parameter.name, value, parameter.is_inout ? Variable::Role::Inout : Variable::Role::Input);
  }

  // How many axes an entry of a shape stands for; unknown for a pack that is not bound yet.
  std::optional<size_t> axes_of(const Expression& extent) {
    if (!extent.is(Kind::Splice)) return 1;
    if (!unbound_in(extent).empty()) return std::nullopt;
    return in_callee([&](Context& context) { return evaluate_shape(context, {&extent, 1}).size(); });
  }

  bool bind_pack(const Argument& argument) {
    const Expression* pack = nullptr;
    size_t before = 0;
    size_t known = 0;
    for (const Expression& extent : extents_of(*argument.parameter)) {
      if (const std::optional<size_t> axes = axes_of(extent)) {
        known += *axes;
        continue;
      }
      if (pack != nullptr || !extent.operands[0].is(Kind::Name)) return false;
      pack = extent.operands.data();
      before = known;
    }
    const Shape& shape = argument.operand().shape;
    if (pack != nullptr ? known > shape.size() : known != shape.size()) {
      fail_on(*argument.parameter, argument.location,
              say("the parameter '{}' of '{}' has {}{}, but is given {}", argument.parameter->name.text,
                  function_name(), pack != nullptr ? "at least " : "", counted(known, "axis", "axes"),
                  describe(argument.object)));
    }
    if (pack == nullptr) return false;
    const std::span<const sym::Expr> extents = std::span(shape).subspan(before, shape.size() - known);
    bind({pack->text, pack->location}, make_sequence(context_, extents, true, pack->location));
    return true;
  }

  // Names that stand alone come first: they need no division.
  bool bind_sizes(bool only_bare) {
    bool has_bound = false;
    for (const Argument& argument : values_) {
      size_t axis = 0;
      for (const Expression& extent : extents_of(*argument.parameter)) {
        const std::optional<size_t> axes = axes_of(extent);
        if (!axes) break;
        const std::vector<const Expression*> unknown = unbound_in(extent);
        if (unknown.size() == 1 && (!only_bare || extent.is(Kind::Name)) &&
            axis < argument.operand().shape.size()) {
          has_bound |= solve(argument, extent, *unknown[0], argument.operand().shape[axis]);
        }
        axis += *axes;
      }
    }
    return has_bound;
  }

  bool solve(const Argument& argument, const Expression& extent, const Expression& name, sym::Expr actual) {
    const sym::Expr unknown = sym::Expr::new_size(name.text);
    bind({name.text, name.location}, untyped(tensor::index(unknown)));
    const auto linear =
        sym::linear_in(in_callee([&](Context& context) { return evaluate_size(context, extent); }), unknown);
    frame_.variables.erase(name.text);
    if (!linear || linear->slope == 0) return false;

    const sym::Expr whole = actual - linear->rest;
    const std::optional<sym::Expr> size =
        linear->slope == 1 ? whole : exact_quotient(whole, linear->slope, builder_.facts);
    if (!size) {
      fail_on(
          *argument.parameter, argument.location,
          say("the parameter '{}' has the extent {}, but the argument's {} is not known to have that form",
              argument.parameter->name.text, extent, actual),
          whole.constant() ? "" : say("add 'require {} == 0'", sym::mod(whole, linear->slope)));
    }
    if (*size != actual) {
      builder_.require_nonnegative(*size, say("the size '{}' of '{}'", name.text, function_name()),
                                   argument.location);
    }
    bind({name.text, name.location}, untyped(tensor::index(*size)));
    return true;
  }

  void expect_shape(const Argument& argument) {
    const Parameter& parameter = *argument.parameter;
    for (const Expression& extent : extents_of(parameter)) {
      for (const Expression* name : unbound_in(extent)) {
        fail(name->location, say("'{}' does not follow from the arguments' shapes", name->text),
             say("pass it: add a parameter '{}: {}'", name->text, extent.is(Kind::Splice) ? "seq" : "size"),
             {{frame_.call, say("in '{}', called here", function_name())}});
      }
    }
    const Shape wanted =
        in_callee([&](Context& context) { return evaluate_shape(context, extents_of(parameter)); });
    const Shape& actual = argument.operand().shape;
    if (equal_shapes(builder_.facts, wanted, actual)) return;
    std::string help;
    for (size_t axis = 0; wanted.size() == actual.size() && axis < wanted.size(); ++axis) {
      if ((wanted[axis] - actual[axis]).constant()) continue;
      help = say("if they are equal, add 'require {} == {}'", wanted[axis], actual[axis]);
    }
    const std::string declared = declared_shape(parameter);
    fail_on(
        parameter, argument.location,
        say("the parameter '{}' of '{}' has the shape {}{}, but the argument has {}", parameter.name.text,
            function_name(), declared, declared == words_for(wanted) ? "" : say(", here {}", wanted), actual),
        help);
  }

  Builder& builder_;
  Frame& frame_;
  Context context_;
  std::vector<Argument> values_;
};

}  // namespace

Operand passed_as(Context& context, const Operand& argument, Type type, const Parameter& parameter,
                  const Location& location) {
  if (argument.is_untyped) {
    return {assigned(context, argument, type, say("the parameter '{}'", parameter.name.text), location),
            false, argument.shape};
  }
  if (argument.type() == type) return argument;
  const std::string& written = parameter.type->element.text;
  fail_on(parameter, location,
          say("the parameter '{}' has the element type {}{}, but the argument has {}", parameter.name.text,
              written, written == name_of(type) ? "" : say(", here {}", type), argument.type()),
          parameter.is_inout ? "" : cast_advice(argument, type));
}

void bind_arguments(Builder& builder, Frame& callee, const std::vector<const Expression*>& written,
                    const std::vector<std::optional<Object>>& arguments) {
  const std::vector<Parameter>& parameters = callee.function.definition->parameters;
  Binder binder(builder, callee);
  const auto add_default = [&](const Parameter& parameter) {
    const Expression& value = *parameter.default_value;
    binder.add(parameter, value.location,
               binder.in_callee([&](Context& context) { return evaluate(context, value); }));
  };
  // A scalar's default may use sizes, and so comes last. Any other may be needed for the shapes.
  for (size_t k = 0; k < parameters.size(); ++k) {
    if (arguments[k]) {
      binder.add(parameters[k], written[k]->location, *arguments[k]);
    } else if (kind_of(parameters[k]) != ParameterKind::Scalar) {
      add_default(parameters[k]);
    }
  }
  binder.bind_values();
  for (size_t k = 0; k < parameters.size(); ++k) {
    if (arguments[k] || kind_of(parameters[k]) != ParameterKind::Scalar) continue;
    add_default(parameters[k]);
    binder.bind_values();
  }
}

}  // namespace tdslc::check
