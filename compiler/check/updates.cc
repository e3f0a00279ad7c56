#include "compiler/check/updates.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/check/bounds.h"
#include "compiler/check/definitions.h"
#include "compiler/check/expressions.h"
#include "compiler/check/injective.h"
#include "compiler/check/operators.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

using syntax::Statement;
using Combine = Statement::Combine;

// The tensor that the statement is about to update.
Operand updated_tensor(Frame& frame, const Statement& statement, const Expression& name) {
  const Variable& variable = *frame.find(name.text);
  if (variable.role == Variable::Role::Input) {
    fail(name.location, say("'{}' is an input, and cannot be updated", name.text),
         "write to a new name, or declare the parameter as 'inout'",
         {{variable.location, "it is declared here"}});
  }
  if (!variable.is_writable()) {
    fail(name.location, say("'{}' is not a tensor, and cannot be assigned to", name.text),
         "choose another name", {{variable.location, "it is introduced here"}});
  }
  if (statement.type) {
    fail(statement.type->element.location,
         say("'{}' is already defined, so this is an update, which takes no type", name.text),
         "for another type or shape, choose another name", {{variable.location, "it is introduced here"}});
  }
  expect_storage_allowed(frame, &variable, statement);
  return *variable.operand();
}

TensorId add_version(Builder& builder, const Statement& statement, TensorId base) {
  const TensorId id = builder.add_version(base);
  tensor::Tensor& version = builder.function.tensors[id];
  const tensor::Storage promised = storage_of(statement);
  if (promised == tensor::Storage::Free) return id;
  if (version.storage != tensor::Storage::Free && version.storage != promised) {
    fail(statement.attributes[0].name.location,
         say("'{}' cannot be both '@virtual' and '@stored'", version.name));
  }
  version.storage = promised;
  return id;
}

void expect_shape(const Context& context, const Operand& value, const Shape& cells, const std::string& name) {
  if (value.is_scalar() || equal_shapes(context.builder.facts, value.shape, cells)) return;
  const Location& location = value.source->location;
  if (cells.empty()) expect_scalar(value, say("what updates a cell of '{}'", name), location);
  fail(location,
       say("this updates cells of '{}' in the shape {}, but has the shape {}", name, cells, value.shape),
       "an update keeps a tensor's shape; for another shape, choose another name");
}

class UpdateChecker {
 public:
  UpdateChecker(Builder& builder, Frame& frame, const Statement& statement)
      : builder_(builder),
        context_(builder, frame),
        statement_(statement),
        target_(statement.targets[0]),
        name_(syntax::name_of_target(target_)),
        base_(updated_tensor(frame, statement, name_)) {}

  void check() {
    if (target_.is(Expression::Kind::Subscript)) {
      context_.inference = &inference_;
      context_.is_survey = true;
      const std::vector<sym::Expr> indices = introduce_left_indices(context_, statement_, base_.shape.size());
      evaluate();
      infer_ranges(builder_, inference_);
      context_.is_survey = false;
      for (const sym::Expr index : indices) enter_range(context_, index);
    }
    evaluate();
    name_slices();

    const TensorId id = add_version(builder_, statement_, base_.tensor);
    if (const std::optional<Axes> axes = covered_axes()) {
      builder_.emit(definition_over(context_, id, *axes, new_cell()));
    } else {
      builder_.emit(scatter(id));
    }
    bind_tensor(context_, name_, id);
  }

 private:
  // One pass over the statement. The condition comes first, as it guards both sides.
  void evaluate() {
    Under under(context_);
    if (statement_.condition) {
      condition_ = evaluate_operand(context_, *statement_.condition);
      expect_bool(condition_, "the condition of an update", statement_.condition->location);
      under.add(condition_.value);
    }
    subscripts_ = evaluate_subscripts(context_, subscripts_of(target_), true);
    for (size_t axis = 0; target_.is(Expression::Kind::Name) && axis < base_.shape.size(); ++axis) {
      subscripts_.push_back(
          {.value = tensor::index(axis_index(axis)), .location = target_.location, .is_slice = true});
    }
    expect_rank(name_.text, base_.shape.size(), subscripts_.size(), target_.location);
    slice_ = slice_shape(context_, subscripts_, base_.shape);
    if (context_.is_survey) {
      note_accesses(context_, name_.text, subscripts_, &base_.shape);
    } else {
      safety_ = make_safe(context_, name_.text, subscripts_, base_.shape, false);
    }
    const Operand value = evaluate_operand(context_, statement_.values[0]);
    expect_shape(context_, value, slice_, name_.text);
    expect_shape(context_, condition_, slice_, name_.text);
    value_ = combinable(value);
  }

  // The value in the type in which it is combined with a cell.
  Value combinable(const Operand& value) {
    const Location& location = statement_.values[0].location;
    const std::string quoted = say("'{}'", name_.text);
    const Type type = base_.type();
    if (statement_.combine == Combine::None) return assigned(context_, value, type, quoted, location);
    if (type == Type::Bool) {
      fail(name_.location, say("{} is bool, and only '=' updates that", quoted),
           say("write {} = true if ...", target_));
    }
    if (!is_integer(as_number(value).type())) assigned(context_, value, type, quoted, location);
    Typing typing = arithmetic_type(std::array{Operand{base_.value}, value}, location);
    const bool is_extreme = statement_.combine == Combine::Max || statement_.combine == Combine::Min;
    if (is_extreme) expect_real(typing, "'max=' or 'min='", location);
    // Integers wrap, so a sum or a product needs no more bits than it keeps.
    if (is_integer(type) && !is_extreme) typing.type = widened(type);
    return converted(context_, value, typing.type, location);
  }

  // Gives the slice's axes indices and ranges, like any others.
  void name_slices() {
    if (slice_.empty()) return;
    const sym::Substitution fresh = fresh_axes(slice_.size());
    for (size_t axis = 0; axis < slice_.size(); ++axis) {
      context_.ranges.push_back({fresh.at(axis_index(axis)), tensor::index(0), tensor::index(slice_[axis])});
    }
    std::vector<Value*> values = {&value_, &condition_.value, &safety_.guard};
    for (Subscript& subscript : subscripts_) values.push_back(&subscript.value);
    for (Safety::Check& check : safety_.checks) values.insert(values.end(), {&check.ok, &check.subscript});
    for (Value* value : values) *value = tensor::substitute(*value, fresh);
  }

  std::vector<tensor::Range> own_ranges() const {
    return {context_.ranges.begin() + static_cast<ptrdiff_t>(builder_.rounds.size()), context_.ranges.end()};
  }

  // The indices of each axis, if the update meets every cell once.
  std::optional<Axes> covered_axes() const {
    std::vector<tensor::Range> unused = own_ranges();
    Axes axes;
    for (const Subscript& subscript : subscripts_) {
      const sym::Expr extent = base_.shape[axes.size()];
      axes.push_back(subscript.is_group ? subscript.group
                                        : std::vector{subscript.value.as_index().value_or(0)});
      for (const sym::Expr index : axes.back()) {
        const auto range = std::ranges::find(unused, index, &tensor::Range::index);
        if (range == unused.end() || !range->begin.is(0) || range->end.op() != Op::Index) return std::nullopt;
        if (!subscript.is_group && !builder_.facts.proves_equal(range->end.index(), extent))
          return std::nullopt;
        unused.erase(range);
      }
    }
    return unused.empty() ? std::optional(axes) : std::nullopt;
  }

  std::vector<Value> subscript_values() const {
    std::vector<Value> values;
    for (const Subscript& subscript : subscripts_) values.push_back(subscript.value);
    return values;
  }

  Value new_cell() const {
    // In the order of Combine.
    static constexpr std::array kOperations = {Op::Select, Op::Add, Op::Sub, Op::Mul, Op::Max, Op::Min};
    const Value old = tensor::read(base_.tensor, base_.type(), subscript_values());
    Value cell = value_;
    if (statement_.combine != Combine::None) {
      const Op op = kOperations.at(static_cast<size_t>(statement_.combine));
      cell = tensor::cast(base_.type(), tensor::apply(op, {tensor::cast(value_.type(), old), value_}));
    }
    return tensor::select(condition_.value, cell, old);
  }

  tensor::Update scatter(TensorId id) const {
    using To = tensor::Update::Combine;
    static constexpr std::array kCombines = {To::Overwrite, To::Add, To::Add, To::Mul, To::Max, To::Min};
    tensor::Update update{id, base_.tensor, own_ranges(), subscript_values(), value_};
    if (statement_.combine == Combine::Subtract) update.value = tensor::apply(Op::Neg, {value_});
    // With checks, the guard holds the condition already.
    update.condition = safety_.checks.empty() ? tensor::both(condition_.value, safety_.guard)
                                              : safety_.checked(safety_.guard);
    update.combine = kCombines.at(static_cast<size_t>(statement_.combine));
    update.origin = builder_.origin;

    const std::vector<sym::Expr> open = undetermined_indices(subscripts_, update.ranges, context_.facts());
    update.is_injective = open.empty();
    for (const sym::Expr index : open) {
      const auto is_through_data = [&](Value subscript) {
        return subscript.uses(index) && (subscript.has_reads() || subscript.op() != Op::Index);
      };
      if (update.combine != To::Overwrite || std::ranges::any_of(update.subscripts, is_through_data))
        continue;
      fail(target_.location,
           say("these subscripts do not determine the index '{}', so a cell of '{}' may be written twice",
               index, name_),
           "combine the values with += *= max= or min=, or define the tensor cell by cell");
    }
    return update;
  }

  Builder& builder_;
  Inference inference_;
  Context context_;
  const Statement& statement_;
  const Expression& target_;
  const Expression& name_;
  Operand base_;

  Operand condition_{tensor::boolean(true)};
  std::vector<Subscript> subscripts_;
  Shape slice_;
  Safety safety_;
  Value value_;
};

}  // namespace

void overwrite_whole(Context& context, const Statement& statement, const Expression& target,
                     const Operand& value) {
  Builder& builder = context.builder;
  const Operand base = updated_tensor(context.frame, statement, target);
  expect_shape(context, value, base.shape, target.text);
  const Value cell =
      assigned(context, value, base.type(), say("'{}'", target.text), statement.values[0].location);
  // A call's result needs no copy to become the new version.
  if (value.is_temporary && value.type() == base.type() && value.shape == base.shape &&
      statement.attributes.empty() && !builder.function.tensors[value.tensor].is_named) {
    builder.function.tensors[value.tensor] = builder.function.tensors[base.tensor];
    return bind_tensor(context, target, value.tensor);
  }
  const TensorId id = add_version(builder, statement, base.tensor);
  builder.define(id, cell);
  bind_tensor(context, target, id);
}

void check_update(Builder& builder, Frame& frame, const Statement& statement) {
  UpdateChecker(builder, frame, statement).check();
}

}  // namespace tdslc::check
