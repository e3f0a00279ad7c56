#include "compiler/check/entry.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "compiler/check/conditions.h"
#include "compiler/check/conversion.h"
#include "compiler/check/derived.h"
#include "compiler/check/expressions.h"
#include "compiler/check/parameters.h"
#include "compiler/syntax/print.h"
#include "compiler/tensor/verify.h"

namespace tdslc::check {
namespace {

using ParameterIs = tensor::Parameter::Kind;

class EntryChecker {
 public:
  EntryChecker(Builder& builder, Frame& frame, Symbol entry)
      : builder_(builder),
        frame_(frame),
        context_(builder, frame),
        entry_(entry),
        source_(*frame.function.definition),
        function_(builder.function) {}

  void check() {
    const syntax::Definition& head = *entry_.definition;
    function_.name = head.name.text;
    function_.comment = head.comment;
    function_.location = head.name.location;
    builder_.origin = {head.name.location, head.name.text};
    for (const syntax::Attribute& attribute : head.attributes) set_max_kernels(*attribute.argument);
    declare_sizes();
    for (const syntax::Parameter& parameter : source_.parameters) add_parameter(parameter);
    bind_sizes();

    const std::vector<Operand> results = check_derived_body(
        builder_, frame_, entry_, [&](const tensor::Tensor& wanted) { return add_cotangent(wanted); });
    const std::vector<std::string> names = result_names(entry_);
    for (size_t k = 0; k < results.size(); ++k) function_.results.push_back({names[k], results[k].tensor});
    for (tensor::Parameter& parameter : function_.parameters) {
      if (parameter.kind == ParameterIs::Inout)
        parameter.updated = frame_.find(parameter.name)->operand()->tensor;
    }
    function_.signature = signature();
  }

 private:
  void set_max_kernels(const Expression& argument) {
    Frame own{entry_};
    Context context(builder_, own);
    const std::optional<int64_t> count = evaluate_operand(context, argument).as_constant();
    if (!count || *count < 1) fail(argument.location, "'@max_kernels' takes a constant of 1 or more");
    function_.max_kernels = static_cast<int>(std::min<int64_t>(*count, std::numeric_limits<int>::max()));
  }

  sym::Expr declare_size(const std::string& name, const Location& location) {
    const sym::Expr size = sym::Expr::new_size(name);
    frame_.variables[name] = {Variable::Role::Fixed, location, untyped(tensor::index(size))};
    return size;
  }

  void declare_sizes() {
    for (const syntax::Parameter& parameter : source_.parameters) {
      if (kind_of(parameter) == ParameterKind::Size)
        declare_size(parameter.name.text, parameter.name.location);
      for (const Expression& extent : extents_of(parameter)) {
        for (const Expression* name : shape_variables(frame_.function, extent)) {
          if (frame_.find(name->text) == nullptr)
            unbound_.emplace(declare_size(name->text, name->location), name->location);
        }
      }
    }
  }

  void add_parameter(const syntax::Parameter& written) {
    const auto& [name, location] = written.name;
    tensor::Parameter parameter{.kind = ParameterIs::Input, .name = name, .location = location};
    if (kind_of(written) == ParameterKind::Size) {
      if (written.default_value && entry_.definition->is_exported)
        fail(written.default_value->location, "an export's size cannot have a default");
      parameter.kind = ParameterIs::Size;
      parameter.size = frame_.find(name)->operand()->value.index();
      function_.parameters.push_back(parameter);
      return;
    }
    if (written.is_inout) parameter.kind = ParameterIs::Inout;
    if (kind_of(written) == ParameterKind::Scalar) parameter.kind = ParameterIs::Scalar;
    const Type type = evaluate_type(context_, written.type->element);
    parameter.tensor =
        builder_.add_tensor({name, type, evaluate_shape(context_, extents_of(written))}, location);
    if (written.default_value) {
      const Location& place = written.default_value->location;
      const Operand value = evaluate_scalar(context_, *written.default_value, "a default");
      parameter.default_value = assigned(context_, value, type, say("the parameter '{}'", name), place);
      if (!parameter.default_value.is_constant() && entry_.definition->is_exported)
        fail(place, "the default of an export's parameter must be a constant");
    }
    frame_.variables[name] = {written.is_inout ? Variable::Role::Inout : Variable::Role::Input, location,
                              builder_.whole(parameter.tensor)};
    function_.parameters.push_back(parameter);
  }

  TensorId add_cotangent(const tensor::Tensor& wanted) {
    const TensorId tensor = function_.add(wanted);
    function_.parameters.push_back({.name = wanted.name, .tensor = tensor, .location = function_.location});
    return tensor;
  }

  // A size is best read from an axis that is just that size, and worst by dividing by another size.
  enum class Reading : uint8_t { Plain, ConstantScale, AnyScale };

  bool bind_from(int parameter, int axis, sym::Expr extent, Reading reading) {
    const auto is_unbound = [&](sym::Expr size) { return unbound_.contains(size); };
    if (std::ranges::count_if(extent.variables(), is_unbound) != 1) return false;
    const sym::Expr size = *std::ranges::find_if(extent.variables(), is_unbound);
    const std::optional<sym::Linear> linear = sym::linear_in(extent, size);
    if (!linear || (reading == Reading::Plain && extent != size) ||
        (reading == Reading::ConstantScale && !linear->slope.constant())) {
      return false;
    }
    function_.bindings.push_back({size, parameter, axis, linear->rest, linear->slope});
    unbound_.erase(size);
    return true;
  }

  bool bind_any(Reading reading) {
    bool has_bound = false;
    for (size_t k = 0; k < function_.parameters.size(); ++k) {
      if (function_.parameters[k].kind == ParameterIs::Size) continue;
      const Shape& shape = function_.tensors[function_.parameters[k].tensor].shape;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        has_bound |= bind_from(static_cast<int>(k), static_cast<int>(axis), shape[axis], reading);
      }
    }
    return has_bound;
  }

  void bind_sizes() {
    while (bind_any(Reading::Plain) || bind_any(Reading::ConstantScale) || bind_any(Reading::AnyScale)) {
    }
    for (const auto& [size, location] : unbound_) {
      fail(location, say("the size '{}' does not follow from the arguments' shapes", size),
           say("an extent binds a size if it has no other unknown, as in 2 * {} + 1; or add a parameter '{}: "
               "size'",
               size, size));
    }
    for (const tensor::Parameter& parameter : function_.parameters) {
      if (parameter.kind == ParameterIs::Size) continue;
      for (const sym::Expr extent : function_.tensors[parameter.tensor].shape) {
        if (builder_.facts.proves_less(extent, 0)) {
          fail(parameter.location, say("an extent of '{}' is {}, which is negative", parameter.name, extent));
        }
        // It equals an argument's extent.
        if (!builder_.facts.proves_nonnegative(extent)) builder_.assume(is_nonnegative(extent));
      }
    }
  }

  std::string declaration(const std::string& name, TensorId id) const {
    return name + ": " + type_text(function_.tensors[id].type, function_.tensors[id].shape);
  }

  std::string signature() const {
    std::string text;
    for (size_t k = 0; k < function_.parameters.size(); ++k) {
      const tensor::Parameter& parameter = function_.parameters[k];
      if (k > 0) text += ", ";
      if (parameter.kind == ParameterIs::Inout) text += "inout ";
      text += parameter.kind == ParameterIs::Size ? parameter.name + ": size"
                                                  : declaration(parameter.name, parameter.tensor);
      const bool is_tensor = parameter.kind == ParameterIs::Input || parameter.kind == ParameterIs::Inout;
      if (is_tensor && function_.tensors[parameter.tensor].shape.empty()) text += "[]";
      if (k >= source_.parameters.size()) continue;
      if (const auto& value = source_.parameters[k].default_value) text += " = " + syntax::to_string(*value);
    }
    std::string results;
    for (const tensor::Result& result : function_.results)
      results += (results.empty() ? "" : ", ") + declaration(result.name, result.tensor);
    return say("export def {}({}){}", function_.name, text, results.empty() ? "" : " -> (" + results + ")");
  }

  Builder& builder_;
  Frame& frame_;
  Context context_;
  Symbol entry_;
  const syntax::Definition& source_;  // the entry itself, or what its derivations start from
  tensor::Function& function_;
  std::map<sym::Expr, Location> unbound_;
};

}  // namespace

std::optional<tensor::Function> check_entry(Symbol function, Diagnostics& diagnostics,
                                            std::set<const syntax::Definition*>& called) {
  Builder builder(diagnostics);
  Frame frame{body_of(function)};
  bool is_sound = true;
  try {
    catching_overflow(function.definition->name.location,
                      [&] { EntryChecker(builder, frame, function).check(); });
  } catch (const Failure& failure) {
    report(builder, frame, failure);
    is_sound = false;
  }
  called.merge(builder.called);
  if (!is_sound) return std::nullopt;
  tensor::Function checked = builder.finish();
  if (function.definition->is_exported) tensor::verify(checked);
  return checked;
}

void check_constant(Symbol constant, Diagnostics& diagnostics, std::set<const syntax::Definition*>& called) {
  Builder builder(diagnostics);
  Frame frame{constant};
  Context context(builder, frame);
  builder.constants[constant.definition] = std::nullopt;
  try {
    const Expression& value = *constant.definition->value;
    catching_overflow(value.location, [&] { evaluate(context, value); });
  } catch (const Failure& failure) {
    report(builder, frame, failure);
  }
  called.merge(builder.called);
}

}  // namespace tdslc::check
