#include "compiler/check/reads.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/check/bounds.h"
#include "compiler/check/conditions.h"
#include "compiler/check/conversion.h"
#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/sequences.h"
#include "compiler/check/subscripts.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

using Kind = Expression::Kind;

// A larger literal of constants becomes a tensor, in which a cell is found without a choice among all.
constexpr int64_t kMostInlinedCells = 16;

const Scanned* scanned_by(Context& context, const Expression& base) {
  const Variable* variable = base.is(Kind::Name) ? context.frame.find(base.text) : nullptr;
  return variable != nullptr && context.scan_axes != nullptr ? variable->scanned : nullptr;
}

// Literals and sequences may use indices. Any other whole-tensor expression is computed first.
Operand evaluate_base(Context& context, const Expression& read) {
  const Expression& base = read.operands[0];
  const bool is_sequence_call = base.is(Kind::Call) && base.operands[0].is(Kind::Name) &&
                                is_sequence_function(base.operands[0].text) &&
                                std::holds_alternative<Builtin>(look_up_applied(context, base.operands[0]));
  if (base.is(Kind::Name) || base.is(Kind::Member) || base.is(Kind::List) || is_sequence_call) {
    const Object object = look_up_applied(context, base);
    if (const auto* operand = std::get_if<Operand>(&object)) return *operand;
    const bool is_reducer = describe(object) == "a reducer" || std::holds_alternative<Builtin>(object);
    fail(base.location, say("'{}' is {}, which cannot be subscripted", base, describe(object)),
         is_reducer ? "a call takes ( ), and a reduction encloses its operand: sum[k](...)" : "");
  }
  if (!context.frame.has_statements()) {
    fail(base.location, "here, only a constant or a literal can be subscripted",
         "subscript the tensors in it");
  }
  return std::get<Operand>(hoist(context, read, [&](Context& closed) -> Object {
    const Operand whole = evaluate_operand(closed, base);
    const bool is_constant = whole.is_untyped && is_constant_tensor(whole);
    if (whole.cells || whole.is_scalar() || is_constant) return whole;
    return closed.builder.materialize(typed(closed, whole, base.location), "temporary", base.location);
  }));
}

std::vector<Value> values_of(std::span<const Subscript> subscripts) {
  std::vector<Value> values;
  for (const Subscript& subscript : subscripts) values.push_back(subscript.value);
  return values;
}

Value cell_at(Context& context, const Operand& base, const std::string& name, const std::vector<Value>& at,
              Value guard) {
  const bool is_fixed = std::ranges::all_of(at, &Value::is_constant);
  if (base.cells && is_fixed) return cell_of(base, at);
  // A survey must see subscripts as subscripts, and not as conditions.
  if (base.tensor >= 0 || (context.is_survey && !is_fixed))
    return tensor::read(base.tensor, base.type(), at, guard);
  if (!is_fixed && sym::product(base.shape).constant().value_or(0) > kMostInlinedCells &&
      is_constant_tensor(base)) {
    const bool is_named = name.find_first_of("[(.") == std::string::npos;
    return tensor::read(context.builder.table(base.value, base.shape, is_named ? name : "table"), base.type(),
                        at, guard);
  }
  if (base.cells) return cell_of(base, at);
  std::map<sym::Expr, Value> with;
  for (size_t axis = 0; axis < at.size(); ++axis) with[axis_index(axis)] = at[axis];
  return tensor::substitute(base.value, with);
}

// Left of `??`, the indices of the computed subscripts are guarded, or all if none is computed.
void guard_by_default(std::span<Access> accesses) {
  std::vector<sym::Expr> computed;
  std::vector<sym::Expr> all;
  for (const Access& access : accesses) {
    const std::span<const sym::Expr> used = access.subscript.free_indices();
    const bool is_plain = access.subscript.op() == Op::Index && access.subscript.index().is_variable();
    all.insert(all.end(), used.begin(), used.end());
    if (!is_plain) computed.insert(computed.end(), used.begin(), used.end());
  }
  const std::vector<sym::Expr>& guarded = computed.empty() ? all : computed;
  for (Access& access : accesses) access.guarded.insert(access.guarded.end(), guarded.begin(), guarded.end());
}

// Whether the cell was written at an earlier step, or at this one by an earlier statement.
bool is_earlier(const Context& context, sym::Facts facts, const Scanned& scanned,
                std::span<const Subscript> subscripts) {
  for (const tensor::Scan::Axis& axis : *context.scan_axes) {
    const auto position = std::ranges::find(*scanned.axes, std::vector{axis.index}) - scanned.axes->begin();
    const std::optional<sym::Expr> step = subscripts[position].value.as_index();
    if (!step) return facts.is_contradictory();
    const sym::Expr distance = axis.reverse ? *step - axis.index : axis.index - *step;
    if (facts.proves_less(0, distance)) return true;
    if (!facts.proves_nonnegative(distance)) return facts.is_contradictory();
    facts.assume_zero(distance);
  }
  return scanned.order < context.scan_order || facts.is_contradictory();
}

// The guard, with whatever makes the read one of an earlier step.
Value guard_as_earlier(Context& context, const Expression& read, const Scanned& scanned,
                       std::span<const Subscript> subscripts, Value guard) {
  sym::Facts facts = context.builder.facts;
  for (const tensor::Range& range : context.ranges) assume_range(facts, range);
  assume_condition(facts, guard);
  if (is_earlier(context, facts, scanned, subscripts)) return guard;
  assume_condition(facts, context.path);
  if (!is_earlier(context, facts, scanned, subscripts)) {
    const tensor::Scan::Axis& axis = context.scan_axes->front();
    fail(read.location, say("'{}' is not provably an earlier step of the scan", read),
         say("a scan may read its own tensors at earlier steps, such as {}, and those of earlier statements "
             "at this step",
             axis.index + (axis.reverse ? 1 : -1)));
  }
  for (const Value condition : conjuncts_of(context.path)) {
    if (!condition.has_reads()) guard = tensor::both(guard, condition);
  }
  return guard;
}

struct Read {
  Operand operand;
  Value in_bounds;  // with a default; no value if a survey takes the default for the read
};

Read read_scanned(Context& context, const Expression& read, const Scanned& scanned, bool has_default) {
  const std::string& name = read.operands[0].text;
  const std::vector<Subscript> subscripts =
      evaluate_subscripts(context, std::span(read.operands).subspan(1), false);
  if (std::ranges::any_of(subscripts, &Subscript::is_slice)) {
    fail(read.location, say("inside its scan, '{}' cannot be sliced", name),
         "write an index in place of each ':'");
  }
  if (scanned.axes) expect_rank(name, scanned.axes->size(), subscripts.size(), read.location);
  if (context.is_survey) {
    const std::span<Access> accesses =
        note_accesses(context, name, subscripts, scanned.shape ? &*scanned.shape : nullptr);
    for (size_t axis = 0; scanned.axes && axis < accesses.size(); ++axis)
      accesses[axis].extent_from = (*scanned.axes)[axis];
    if (has_default) guard_by_default(accesses);
    if (scanned.cell.value.is_constant()) return {scanned.cell};
    return {{tensor::read(-1, scanned.cell.type(), values_of(subscripts))}, tensor::variable(Type::Bool, 0)};
  }
  // A read of a later step says more than the subscript out of bounds that it brings at the last.
  guard_as_earlier(
      context, read, scanned, subscripts,
      has_default ? make_safe(context, name, subscripts, *scanned.shape, true).guard : tensor::boolean(true));
  const Safety safety = make_safe(context, name, subscripts, *scanned.shape, has_default);
  const Value guard = guard_as_earlier(context, read, scanned, subscripts, safety.guard);
  return {{safety.checked(tensor::read(scanned.tensor, scanned.cell.type(), values_of(subscripts), guard))},
          safety.guard};
}

Read read_cell(Context& context, const Expression& read, bool has_default) {
  if (const Scanned* scanned = scanned_by(context, read.operands[0]))
    return read_scanned(context, read, *scanned, has_default);
  const Operand base = evaluate_base(context, read);
  const std::string name = words_for(read.operands[0]);
  const std::vector<Subscript> subscripts =
      evaluate_subscripts(context, std::span(read.operands).subspan(1), false);
  expect_rank(name, base.shape.size(), subscripts.size(), read.location);
  if (base.is_scalar()) return {base, tensor::boolean(true)};
  const Shape slice = slice_shape(context, subscripts, base.shape);
  if (!slice.empty() && context.frame.function.is(syntax::Definition::Kind::ScalarFunction)) {
    fail(read.location, "a function of scalars cannot take a slice");
  }

  Safety safety;
  if (context.is_survey) {
    const std::span<Access> accesses = note_accesses(context, name, subscripts, &base.shape);
    if (has_default) guard_by_default(accesses);
  } else {
    safety = make_safe(context, name, subscripts, base.shape, has_default);
  }
  const Value cell = cell_at(context, base, name, values_of(subscripts), safety.guard);
  return {{safety.checked(cell), base.is_untyped, slice},
          context.is_survey ? tensor::variable(Type::Bool, 0) : safety.guard};
}

}  // namespace

Operand evaluate_read(Context& context, const Expression& read) {
  return read_cell(context, read, false).operand;
}

Operand evaluate_default(Context& context, const Expression& expression) {
  const Expression& left = expression.operands[0];
  if (!left.is(Kind::Subscript)) {
    fail(left.location, "the left of '?\?' must be a subscripted tensor",
         "give the default to the read itself: (x[i - 1] ?? 0)");
  }
  Read read = read_cell(context, left, true);
  read.operand.source = &left;
  const Operand fallback = [&] {
    const Under under(context, context.is_survey ? tensor::boolean(true) : tensor::negated(read.in_bounds));
    return evaluate_operand(context, expression.operands[1]);
  }();
  // A tensor whose type is not known yet adds nothing to its default's.
  const Operand in_bounds{read.in_bounds ? read.in_bounds : tensor::boolean(false), false,
                          read.operand.shape};
  return choose(context, in_bounds, read.operand, fallback, expression.location);
}

std::optional<size_t> rank_of_subscripted(Context& context, const Expression& read) {
  if (const Scanned* scanned = scanned_by(context, read.operands[0])) {
    if (scanned->shape) return scanned->shape->size();
    return scanned->axes ? std::optional(scanned->axes->size()) : std::nullopt;
  }
  return evaluate_base(context, read).shape.size();
}

}  // namespace tdslc::check
