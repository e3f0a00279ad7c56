#include "compiler/check/reductions.h"

#include <algorithm>
#include <array>
#include <utility>

#include "compiler/check/calls.h"
#include "compiler/check/conditions.h"
#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/packs.h"
#include "compiler/check/subscripts.h"
#include "compiler/check/warnings.h"
#include "compiler/tensor/traverse.h"

namespace tdslc::check {
namespace {

using Kind = tensor::Reducer::Kind;
using tensor::Range;

constexpr std::array<std::string_view, 10> kNames = {"sum", "prod",   "max",    "min",  "any",
                                                     "all", "argmax", "argmin", "mean", "logsumexp"};

// The enclosing conditions, without those that would make the reduction depend on a further index.
Value guard_for(const Context& context, Value unguarded, const std::vector<Range>& ranges) {
  if (!std::ranges::all_of(ranges, [](const Range& range) { return symbolic(range).has_value(); }))
    return context.path;
  Value guard = tensor::boolean(true);
  for (const Value condition : tensor::flatten(context.path, Op::And)) {
    if (std::ranges::includes(unguarded.free_indices(), condition.free_indices()))
      guard = tensor::both(guard, condition);
  }
  return guard;
}

Value reduce(const Context& context, tensor::Reducer reducer, const std::vector<Range>& ranges,
             std::vector<Value> terms, int state = 0) {
  tensor::Reduction reduction{std::move(reducer), ranges, std::move(terms), tensor::boolean(true)};
  if (!context.path.is(1)) reduction.guard = guard_for(context, tensor::reduce(reduction), ranges);
  return tensor::state(tensor::reduce(std::move(reduction)), state);
}

Value reduce(const Context& context, Kind kind, const std::vector<Range>& ranges, Value term) {
  return reduce(context, tensor::builtin_reducer(kind, term.type()), ranges, {term});
}

// A reduction of untyped floats is untyped. One of untyped integers, or of bools, is i64.
Operand widened_term(Context& context, const Operand& term, const Location& location) {
  const Typing typing = arithmetic_type({&term, 1}, location);
  const bool is_open = context.inference != nullptr && context.inference->are_types_open;
  const bool is_counted = typing.is_untyped && is_integer(typing.type) && !is_open;
  return {converted(context, term, is_counted ? Type::I64 : typing.type, location),
          typing.is_untyped && !is_counted};
}

Value count_of(const Context& context, const std::vector<Range>& ranges) {
  Value count = tensor::index(1);
  for (const Range& range : ranges) {
    const auto is_used = [&](const Range& outer) {
      return range.begin.uses(outer.index) || range.end.uses(outer.index);
    };
    if (std::ranges::any_of(ranges, is_used)) return reduce(context, Kind::Sum, ranges, tensor::index(1));
    Value length = tensor::apply(Op::Sub, {range.end, range.begin});
    if (length.op() != Op::Index || !context.builder.facts.proves_nonnegative(length.index())) {
      length = tensor::apply(Op::Max, {length, tensor::index(0)});
    }
    count = tensor::apply(Op::Mul, {count, length});
  }
  return count;
}

Value log_sum_exp(const Context& context, const std::vector<Range>& ranges, Value term) {
  // The maximum stands inside the sum, so it runs over indices of its own.
  sym::Substitution own;
  std::vector<Range> own_ranges;
  for (const Range& range : ranges) {
    own_ranges.push_back({sym::Expr::new_index(range.index.name()), tensor::substitute(range.begin, own),
                          tensor::substitute(range.end, own)});
    own[range.index] = own_ranges.back().index;
  }
  const Value top = reduce(context, Kind::Max, own_ranges, tensor::substitute(term, own));
  const Value total =
      reduce(context, Kind::Sum, ranges, tensor::apply(Op::Exp, {tensor::apply(Op::Sub, {term, top})}));
  return tensor::select(tensor::apply(Op::IsInf, {top}), top,
                        tensor::apply(Op::Add, {top, tensor::apply(Op::Log, {total})}));
}

Operand reduce_builtin(Context& context, const std::string& name, const std::vector<Range>& ranges,
                       const Operand& term, const Location& location) {
  const std::string quoted = say("'{}'", name);
  if (name == "sum") return sum_over(context, ranges, term, location);
  if (name == "any" || name == "all") {
    expect_bool(term, "the operand of " + quoted, location);
    return {reduce(context, name == "any" ? Kind::Any : Kind::All, ranges, term.value)};
  }
  if (name == "mean" || name == "logsumexp") {
    const Typing typing = float_type({&term, 1}, quoted, location);
    const Value value = converted(context, term, typing.type, location);
    if (name == "mean") {
      const Value count = tensor::cast(typing.type, count_of(context, ranges));
      return {tensor::apply(Op::Div, {reduce(context, Kind::Sum, ranges, value), count}), typing.is_untyped};
    }
    expect_real(typing, quoted, location);
    return {log_sum_exp(context, ranges, value), typing.is_untyped};
  }
  const Operand wide = widened_term(context, term, location);
  if (name == "prod") return {reduce(context, Kind::Prod, ranges, wide.value), wide.is_untyped};
  expect_real({wide.type()}, quoted, location);
  if (name == "max" || name == "min") {
    return {reduce(context, name == "max" ? Kind::Max : Kind::Min, ranges, wide.value), wide.is_untyped};
  }
  if (ranges.size() != 1) {
    fail(location, say("{} runs over one index, but is given {}", quoted, ranges.size()),
         "merge the axes first: flat[(i, j)] = x[i, j]");
  }
  const tensor::Reducer reducer =
      tensor::builtin_reducer(name == "argmax" ? Kind::ArgMax : Kind::ArgMin, wide.type());
  return {reduce(context, reducer, ranges, {wide.value, tensor::index(ranges[0].index)}, 1)};
}

Operand reduce_custom(Context& context, Symbol symbol, const std::vector<Range>& ranges, const Operand& term,
                      const Location& location) {
  const syntax::Definition& definition = *symbol.definition;
  const std::string& name = definition.name.text;
  Context plain(context.builder, context.frame);
  plain.forget_place();
  const auto merge_in = [&](Type type) {
    return inline_formula(plain, symbol,
                          {Operand{tensor::variable(type, 0)}, Operand{tensor::variable(type, 1)}}, location);
  };
  const bool is_logical = term.type() == Type::Bool && merge_in(Type::Bool).type() == Type::Bool;
  Operand wide = is_logical ? term : widened_term(context, term, location);
  if (const Operand merged = merge_in(wide.type()); !is_logical && merged.type() != wide.type()) {
    // The state holds what the reducer gives, and is never narrowed to its terms' type.
    const Type type = arithmetic_type(std::array{Operand{wide.value}, merged}, location).type;
    wide.value = tensor::cast(type, wide.value);
  }
  const Value merge =
      assigned(plain, merge_in(wide.type()), wide.type(), say("the state of '{}'", name), location);
  if (merge.has_reductions() || merge.has_reads() || merge.has_checks()) {
    fail(
        location,
        say("the reducer '{}' may compute with its two arguments alone, without reductions or tables", name));
  }

  Frame frame{symbol, &context.frame, location};
  Context inner(context.builder, frame);
  inner.forget_place();
  try {
    const Location& place = definition.identity->location;
    const Operand identity = evaluate_scalar(inner, *definition.identity, "the value after 'from'");
    if (!identity.value.is_constant()) fail(place, "the value after 'from' must be a constant");
    const Value start = is_logical
                            ? tensor::cast(Type::Bool, identity.value)
                            : assigned(inner, identity, wide.type(), say("the state of '{}'", name), place);
    return {reduce(context, {Kind::Custom, name, {start}, {merge}}, ranges, {wide.value}), wide.is_untyped};
  } catch (Failure& failure) {
    add_call_note(failure, frame);
    throw;
  }
}

// Nothing but a reducer can stand here, so no other name hides one.
std::optional<Symbol> custom_reducer(Context& context, const Expression& name) {
  const Module& module = *context.frame.function.module;
  const std::optional<Symbol> symbol = find_symbol(module, name);
  if (symbol && symbol->is(syntax::Definition::Kind::Reducer)) return symbol;
  if (name.is(Expression::Kind::Name) && std::ranges::find(kNames, name.text) != kNames.end())
    return std::nullopt;
  std::vector<std::string> known(kNames.begin(), kNames.end());
  for (const auto& [each, other] : module.symbols) {
    if (other.is(syntax::Definition::Kind::Reducer)) known.push_back(each);
  }
  const bool is_variable = context.frame.find(name.text) != nullptr;
  fail(name.location, say("'{}' is not a reducer", name),
       is_variable ? "a product needs '*'" : suggestion(name.text, known));
}

// One pass over a reduction.
Operand visit(Context& context, const Expression& reduction) {
  const std::optional<Symbol> custom = custom_reducer(context, reduction.operands[0]);
  const std::vector<Introduced> introduced = introduced_by_reduction(reduction);
  const Expression& operand = reduction.operands.back();
  if (context.is_survey) find_pack_lengths(context, introduced, std::array{&operand});

  const size_t outer_indices = context.indices.size();
  const size_t outer_ranges = context.ranges.size();
  for (const Introduced& each : introduced) {
    for (const sym::Expr index : variables_of(context, each)) {
      if (!context.is_survey) {
        enter_range(context, index);
        continue;
      }
      if (each.name->is(Expression::Kind::Ranged)) note_range(context, index, *each.name);
      const IndexInfo& info = context.inference->indices.at(index);
      context.ranges.push_back(info.end ? Range{index, info.begin, info.end}
                                        : Range{index, tensor::index(0), tensor::variable(Type::I64, 0)});
    }
    bind_index(context, each);
  }
  const Operand term = evaluate_scalar(context, operand, "the operand of a reduction");
  std::vector<Range> ranges(context.ranges.begin() + static_cast<ptrdiff_t>(outer_ranges),
                            context.ranges.end());
  context.indices.resize(outer_indices);
  context.ranges.resize(outer_ranges);

  // An empty pack leaves one term.
  if (ranges.empty()) ranges.push_back({sym::Expr::new_index("once"), tensor::index(0), tensor::index(1)});
  return custom ? reduce_custom(context, *custom, ranges, term, reduction.location)
                : reduce_builtin(context, reduction.operands[0].text, ranges, term, reduction.location);
}

}  // namespace

std::span<const std::string_view> reducer_names() { return kNames; }

Operand sum_over(Context& context, const std::vector<Range>& ranges, const Operand& term,
                 const Location& location) {
  const Operand wide = widened_term(context, term, location);
  if (!context.is_survey) warn_of_mixed_product(context, ranges, wide.value, location);
  return {reduce(context, Kind::Sum, ranges, wide.value), wide.is_untyped};
}

Operand evaluate_reduction(Context& context, const Expression& reduction) {
  if (context.inference != nullptr) return visit(context, reduction);
  Inference inference;
  Context inner = context;
  inner.inference = &inference;
  inner.is_survey = true;

  visit(inner, reduction);
  infer_ranges(context.builder, inference);
  inner.is_survey = false;

  return visit(inner, reduction);
}

}  // namespace tdslc::check
