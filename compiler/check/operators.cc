#include "compiler/check/operators.h"

#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "compiler/check/constants.h"

namespace tdslc::check {
namespace {

using syntax::Operator;

std::string quoted(Operator op) { return say("'{}'", syntax::spelling_of(op)); }

Op operation_of(Operator op) {
  // In the order of Operator. Greater is Less with its sides swapped.
  static constexpr std::array kOperations = {
      Op::Or,       Op::And, Op::Not,      Op::Less, Op::LessEqual, Op::Less,       Op::LessEqual, Op::Equal,
      Op::NotEqual, Op::Or,  Op::Xor,      Op::And,  Op::ShiftLeft, Op::ShiftRight, Op::Add,       Op::Sub,
      Op::Mul,      Op::Div, Op::FloorDiv, Op::Mod,  Op::Neg,       Op::Not,        Op::Pow};
  return kOperations.at(static_cast<size_t>(op));
}

void expect_integer(const Operand& operand, Operator op, const Location& location) {
  if (is_integer(operand.type()) || operand.type() == Type::Bool) return;
  fail(location, say("{} takes integers, but is given {}", quoted(op), type_words(operand)),
       op == Operator::BitXor ? "a power is written '**'"
                              : "cast it to an integer, or see its bits with bitcast(x, u32)");
}

Operand compare(Context& context, Operator op, std::array<Operand, 2> sides, const Location& location) {
  if (op == Operator::Greater || op == Operator::GreaterEqual) std::swap(sides[0], sides[1]);
  const bool is_equality = op == Operator::Equal || op == Operator::NotEqual;
  const bool are_bools = sides[0].type() == Type::Bool && sides[1].type() == Type::Bool;
  const Typing typing = is_equality && are_bools ? Typing{Type::Bool} : arithmetic_type(sides, location);
  if (!is_equality) expect_real(typing, quoted(op), location);
  return apply_in(context, operation_of(op), typing, sides, location);
}

Operand bitwise(Context& context, Operator op, const std::array<Operand, 2>& sides,
                const Location& location) {
  for (const Operand& side : sides) expect_integer(side, op, location);
  const bool are_bools = sides[0].type() == Type::Bool && sides[1].type() == Type::Bool;
  const Typing typing = are_bools ? Typing{Type::Bool} : arithmetic_type(sides, location);
  // As a remainder, a mask of an index can be proved in bounds.
  const std::optional<int64_t> mask = sides[1].as_constant();
  if (op == Operator::BitAnd && typing.type == Type::I64 && sides[0].value.op() == Op::Index && mask &&
      *mask > 0 && *mask < INT64_MAX && std::has_single_bit(static_cast<uint64_t>(*mask) + 1)) {
    return {tensor::index(sym::mod(sides[0].value.index(), *mask + 1)), typing.is_untyped, sides[0].shape};
  }
  return apply_in(context, operation_of(op), typing, sides, location);
}

Operand shift(Context& context, Operator op, const std::array<Operand, 2>& sides, const Location& location) {
  for (const Operand& side : sides) expect_integer(side, op, location);
  const Operand left = as_number(sides[0]);
  const Operand count = as_number(sides[1]);
  const bool is_untyped = left.is_untyped && count.is_untyped;
  const Type type = widened(left.is_untyped && !count.is_untyped ? count.type() : left.type());
  const Value shifted = converted(context, left, type, location);
  Shape shape = common_shape(context, sides, location);

  // As a product or a quotient, a shift of an index can be proved in bounds.
  const std::optional<int64_t> places = count.as_constant();
  if (shifted.op() == Op::Index && places && *places >= 0 && *places < 32) {
    const Value scale = tensor::index(int64_t{1} << *places);
    return {tensor::apply(op == Operator::ShiftLeft ? Op::Mul : Op::FloorDiv, {shifted, scale}), is_untyped,
            std::move(shape)};
  }
  Value by = tensor::cast(type, count.value);
  if (bytes_of(count.type()) > bytes_of(type)) {
    // A count that is out of range must not wrap into it.
    const int width = 8 * bytes_of(type);
    by = tensor::select(tensor::in_range(tensor::cast(Type::I64, count.value), width), by,
                        tensor::integer(type, width));
  }
  return {tensor::apply(operation_of(op), {shifted, by}), is_untyped, std::move(shape)};
}

Value repeated_product(Value base, uint64_t exponent) {
  Value result;
  for (; exponent > 0; exponent >>= 1) {
    if ((exponent & 1) != 0) result = result ? tensor::apply(Op::Mul, {result, base}) : base;
    if (exponent > 1) base = tensor::apply(Op::Mul, {base, base});
  }
  return result ? result : tensor::cast(base.type(), tensor::index(1));
}

// 1 / base ** count. Where that power overflows, the result may still be subnormal, so the base is inverted.
Value inverse_power(Value base, uint64_t count) {
  const Value one = tensor::number(base.type(), 1);
  const Value product = repeated_product(base, count);
  if (count == 1 || is_complex(base.type())) return tensor::apply(Op::Div, {one, product});
  const Value overflows = tensor::apply(Op::IsInf, {product});
  const Value inverse = tensor::apply(Op::Div, {one, tensor::select(overflows, base, product)});
  return tensor::select(overflows, repeated_product(inverse, count), inverse);
}

Operand power(Context& context, const std::array<Operand, 2>& sides, const Location& location) {
  const Typing typing = arithmetic_type(sides, location);
  const Value base = converted(context, sides[0], typing.type, location);
  Shape shape = common_shape(context, sides, location);
  if (is_integer(typing.type)) {
    const std::optional<int64_t> exponent = as_number(sides[1]).as_constant();
    if (!exponent || *exponent < 0) {
      const bool is_literal = sides[0].is_untyped && base.op() == Op::Index && base.is_constant();
      std::string help = "for a float's power, " + cast_advice(sides[0], Type::F32);
      if (is_literal && exponent) help = say("for a float's power, write {}.0", base.index());
      if (is_literal && base.is(2) && !exponent) help = "write 1 << n";
      fail(location, "an integer's '**' takes a constant exponent of 0 or more", help);
    }
    return {repeated_product(base, *exponent), typing.is_untyped, std::move(shape)};
  }
  constexpr double kLargestMultiplied = 32;
  const Value exponent = converted(context, sides[1], typing.type, location);
  const bool is_folded = typing.is_untyped && base.is_constant() && !is_complex(typing.type);
  if (exponent.is_constant() && exponent.number().imag() == 0 && !is_folded) {
    const double count = exponent.number().real();
    if (count == std::trunc(count) && std::abs(count) <= kLargestMultiplied) {
      const auto factors = static_cast<uint64_t>(std::abs(count));
      const Value product = count < 0 ? inverse_power(base, factors) : repeated_product(base, factors);
      return {product, typing.is_untyped, std::move(shape)};
    }
  }
  return apply_in(context, Op::Pow, typing, sides, location);
}

}  // namespace

void expect_bool(const Operand& operand, const std::string& what, const Location& location) {
  if (operand.type() == Type::Bool) return;
  const bool has_source = operand.source != nullptr;
  fail(has_source ? operand.source->location : location,
       say("{} must be bool, but is {}", what, type_words(operand)),
       has_source ? say("compare it: {} != 0", *operand.source) : "compare it with 0");
}

void expect_real(Typing typing, const std::string& what, const Location& location) {
  if (!is_complex(typing.type)) return;
  fail(location, say("{} does not take complex values", what), "take real(...), imag(...) or abs(...) first");
}

Operand apply_in(Context& context, Op op, Typing typing, std::span<const Operand> operands,
                 const Location& location) {
  std::vector<Value> values;
  values.reserve(operands.size());
  for (const Operand& operand : operands)
    values.push_back(converted(context, operand, typing.type, location));
  const Value value =
      typing.is_untyped ? apply_untyped(op, std::move(values)) : tensor::apply(op, std::move(values));
  return {value, typing.is_untyped && value.type() != Type::Bool, common_shape(context, operands, location)};
}

Operand apply_unary(Context& context, Operator op, const Operand& operand, const Location& location) {
  if (op == Operator::Not) {
    expect_bool(operand, "the operand of 'not'", location);
    return {tensor::negated(operand.value), false, operand.shape};
  }
  if (op == Operator::Invert) {
    if (operand.type() == Type::Bool) fail(location, "'~' does not take a bool", "write 'not'");
    expect_integer(operand, op, location);
  }
  const Operand minuend = untyped(tensor::index(op == Operator::Invert ? -1 : 0));
  if (auto folded = fold_integers(Operator::Subtract, minuend, operand, location)) return *folded;
  const std::span one(&operand, 1);
  return apply_in(context, operation_of(op), arithmetic_type(one, location), one, location);
}

Operand apply_binary(Context& context, Operator op, const Operand& left, const Operand& right,
                     const Location& location) {
  if (auto folded = fold_integers(op, left, right, location)) return *folded;
  const std::array sides = {left, right};
  switch (op) {
    case Operator::And:
    case Operator::Or:
      for (const Operand& side : sides) expect_bool(side, "an operand of " + quoted(op), location);
      return {op == Operator::And ? tensor::both(left.value, right.value)
                                  : tensor::either(left.value, right.value),
              false, common_shape(context, sides, location)};
    case Operator::BitAnd:
    case Operator::BitOr:
    case Operator::BitXor:
      return bitwise(context, op, sides, location);
    case Operator::ShiftLeft:
    case Operator::ShiftRight:
      return shift(context, op, sides, location);
    case Operator::Power:
      return power(context, sides, location);
    case Operator::Divide:
      return apply_in(context, Op::Div, float_type(sides, "'/'", location), sides, location);
    case Operator::FloorDivide:
    case Operator::Modulo:
      expect_real(arithmetic_type(sides, location), quoted(op), location);
      [[fallthrough]];
    case Operator::Add:
    case Operator::Subtract:
    case Operator::Multiply:
      return apply_in(context, operation_of(op), arithmetic_type(sides, location), sides, location);
    default:
      return compare(context, op, sides, location);
  }
}

Operand choose(Context& context, const Operand& condition, const Operand& yes, const Operand& no,
               const Location& location) {
  const std::array all = {condition, yes, no};
  const Typing typing = shared_type(std::span(all).subspan(1), location);
  const auto side = [&](const Operand& operand, Value taken) {
    Under under(context);
    if (!context.is_survey) under.add(taken);
    return converted(context, operand, typing.type, location);
  };
  const Value if_true = side(yes, condition.value);
  const Value if_false = side(no, tensor::negated(condition.value));
  return {tensor::select(condition.value, if_true, if_false), typing.is_untyped,
          common_shape(context, all, location)};
}

}  // namespace tdslc::check
