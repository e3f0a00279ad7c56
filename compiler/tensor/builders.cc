// The builders of every node but the operations of apply().
#include <algorithm>
#include <limits>

#include "compiler/base/error.h"
#include "compiler/tensor/foreign.h"
#include "compiler/tensor/node.h"

namespace tdslc::tensor {
namespace {

void expect(bool holds, const char* fault) {
  if (!holds) throw InternalError(fault);
}

bool has_type(Value value, Type type) { return value && value.type() == type; }

// Whether a cast from `narrow` to `wide` and back changes no value.
bool survives(Type narrow, Type wide) {
  if (narrow == Type::Bool) return true;
  if (is_integer(narrow)) return is_integer(wide) && bytes_of(wide) >= bytes_of(narrow);
  if (is_complex(narrow)) return wide == Type::C128;
  return wide == Type::F32 ? bytes_of(narrow) == 2
                           : wide >= Type::F64 && bytes_of(part_of(wide)) >= bytes_of(narrow);
}

bool is_of_nothing(const Reduction& reduction) {
  return reduction.guard.is(0) || std::ranges::any_of(reduction.ranges, [](const Range& range) {
           return apply(Op::LessEqual, {range.end, range.begin}).is(1);
         });
}

// The start of a maximum, or of a minimum.
Value extreme(Type type, bool lowest) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (type == Type::Bool) return boolean(!lowest);
  return number(type, lowest ? -kInfinity : kInfinity);
}

Reducer position_reducer(Reducer::Kind kind, Type type) {
  const bool is_max = kind == Reducer::Kind::ArgMax;
  const Value a = variable(type, 0);
  const Value at_a = variable(Type::I64, 1);
  const Value b = variable(type, 2);
  const Value at_b = variable(Type::I64, 3);
  const Value is_earlier = apply(Op::Less, {at_b, at_a});
  Value b_wins = either(is_max ? apply(Op::Less, {a, b}) : apply(Op::Less, {b, a}),
                        both(apply(Op::Equal, {a, b}), is_earlier));
  if (is_float(type)) {
    b_wins = either(b_wins, both(apply(Op::IsNan, {b}), either(negated(apply(Op::IsNan, {a})), is_earlier)));
  }
  const Value none = index(-1);
  b_wins = both(apply(Op::NotEqual, {at_b, none}), either(apply(Op::Equal, {at_a, none}), b_wins));
  return {kind,
          is_max ? "argmax" : "argmin",
          {extreme(type, is_max), none},
          {select(b_wins, b, a), select(b_wins, at_b, at_a)}};
}

Value rebuilt(Value value, std::vector<Value> operands) {
  switch (value.op()) {
    case Op::Read: {
      const Value guard = operands.back();
      operands.pop_back();
      return read(value.id(), value.type(), std::move(operands), guard);
    }
    case Op::Foreign: {
      const Value guard = operands.back();
      operands.pop_back();
      return call_foreign(foreign_function(value.id()), std::move(operands), guard);
    }
    case Op::Checked:
      return checked(operands[0], operands[1], operands[2], value.id());
    case Op::Reduce: {
      Reduction reduction = value.reduction();
      auto next = operands.begin();
      for (Range& range : reduction.ranges) {
        range.begin = *next++;
        range.end = *next++;
      }
      for (Value& term : reduction.terms) term = *next++;
      reduction.guard = *next;
      return reduce(std::move(reduction));
    }
    case Op::State:
      return state(operands[0], value.id());
    case Op::Select:
      return select(operands[0], operands[1], operands[2]);
    case Op::Cast:
      return cast(value.type(), operands[0]);
    case Op::Bitcast:
      return bitcast(value.type(), operands[0]);
    default:
      return apply(value.op(), std::move(operands));
  }
}

}  // namespace

Scalar scalar_of(Value constant) {
  if (constant.type() <= Type::U64) return {constant.integer()};
  return {0, constant.number().real(), constant.number().imag()};
}

Value constant(Type type, const Scalar& value) {
  if (type == Type::I64) return index(value.integer);
  return Node::intern({.op = Op::Constant, .type = type, .constant = value});
}

Value integer(Type type, int64_t value) { return constant(type, convert(type, Type::I64, {value})); }

Value number(Type type, std::complex<double> value) {
  return constant(type, convert(type, Type::C128, {0, value.real(), value.imag()}));
}

Value boolean(bool value) {
  static const Value yes = constant(Type::Bool, {1});
  static const Value no = constant(Type::Bool, {0});
  return value ? yes : no;
}

Value index(sym::Expr expr) { return Node::intern({.op = Op::Index, .type = Type::I64, .index = expr}); }

Value variable(Type type, int number) {
  return Node::intern({.op = Op::Variable, .type = type, .id = number});
}

Value read(TensorId tensor, Type type, std::vector<Value> subscripts, Value guard) {
  for (const Value subscript : subscripts) expect(has_type(subscript, Type::I64), "a subscript is no i64");
  expect(has_type(guard, Type::Bool), "a read's guard is no bool");
  if (guard.is(0)) return integer(type, 0);
  subscripts.push_back(guard);
  return Node::intern({.op = Op::Read, .type = type, .operands = std::move(subscripts), .id = tensor});
}

Value checked(Value value, Value ok, Value subscript, int site) {
  expect(value && has_type(ok, Type::Bool), "a check's condition is no bool");
  expect(has_type(subscript, Type::I64) || has_type(subscript, Type::U64),
         "a checked subscript is no i64 or u64");
  if (ok.is(1)) return value;
  return Node::intern(
      {.op = Op::Checked, .type = value.type(), .operands = {value, ok, subscript}, .id = site});
}

Value reduce(Reduction reduction) {
  const Reducer& reducer = reduction.reducer;
  const size_t states = reducer.start.size();
  expect(states > 0 && reducer.merge.size() == states && reduction.terms.size() == states,
         "a reduction's start, merge and terms differ in length");
  if (!reduction.guard) reduction.guard = boolean(true);
  expect(reduction.guard.type() == Type::Bool, "a reduction's guard is no bool");

  Node node{.op = Op::Reduce, .type = reducer.start[0].type()};
  for (const Range& range : reduction.ranges) {
    expect(range.index.is_variable() && range.index.uses_indices(), "a reduction runs over what is no index");
    expect(has_type(range.begin, Type::I64) && has_type(range.end, Type::I64), "an end of a range is no i64");
    node.operands.insert(node.operands.end(), {range.begin, range.end});
  }
  for (size_t i = 0; i < states; ++i) {
    const Type type = reducer.start[i].type();
    expect(reducer.start[i].is_constant(), "a reducer's start is no constant");
    expect(has_type(reducer.merge[i], type) && has_type(reduction.terms[i], type),
           "a reduction's start, merge and term differ in type");
    node.operands.push_back(reduction.terms[i]);
  }
  node.operands.push_back(reduction.guard);
  node.reduction = std::make_unique<Reduction>(std::move(reduction));
  return Node::intern(std::move(node));
}

Value state(Value reduce, int number) {
  const std::vector<Value>& start = reduce.reduction().reducer.start;
  expect(number >= 0 && static_cast<size_t>(number) < start.size(),
         "a reduction has no state of that number");
  if (is_of_nothing(reduce.reduction())) return start[number];
  return Node::intern({.op = Op::State, .type = start[number].type(), .operands = {reduce}, .id = number});
}

Value select(Value condition, Value yes, Value no) {
  expect(has_type(condition, Type::Bool), "a select's condition is no bool");
  expect(yes && has_type(no, yes.type()), "the sides of a select differ in type");
  if (condition.is_constant()) return condition.is(1) ? yes : no;
  if (yes == no) return yes;
  if (yes.type() == Type::Bool && yes.is_constant() && no.is_constant())
    return yes.is(1) ? condition : negated(condition);
  return Node::intern({.op = Op::Select, .type = yes.type(), .operands = {condition, yes, no}});
}

Value cast(Type to, Value value) {
  if (value.type() == to) return value;
  if (value.is_constant()) return constant(to, convert(to, value.type(), scalar_of(value)));
  if (value.op() == Op::Cast && value[0].type() == to && survives(to, value.type())) return value[0];
  if (value.op() == Op::Complex && to != Type::Bool && !is_complex(to)) return cast(to, value[0]);
  return Node::intern({.op = Op::Cast, .type = to, .operands = {value}});
}

Value bitcast(Type to, Value value) {
  expect(bytes_of(to) == bytes_of(value.type()), "a bitcast changes the width");
  if (value.type() == to) return value;
  if (value.is_constant()) return constant(to, from_bits(to, to_bits(value.type(), scalar_of(value))));
  if (value.op() == Op::Bitcast && value.type() != Type::Bool) return bitcast(to, value[0]);
  return Node::intern({.op = Op::Bitcast, .type = to, .operands = {value}});
}

Value both(Value a, Value b) { return apply(Op::And, {a, b}); }
Value either(Value a, Value b) { return apply(Op::Or, {a, b}); }
Value negated(Value condition) { return apply(Op::Not, {condition}); }

Value in_range(Value subscript, sym::Expr extent) {
  return both(apply(Op::LessEqual, {index(0), subscript}), apply(Op::Less, {subscript, index(extent)}));
}

Reducer builtin_reducer(Reducer::Kind kind, Type type) {
  const auto simple = [&](const char* name, Value start, Op op) {
    return Reducer{kind, name, {start}, {apply(op, {variable(type, 0), variable(type, 1)})}};
  };
  switch (kind) {
    case Reducer::Kind::Sum:
      return simple("sum", integer(type, 0), Op::Add);
    case Reducer::Kind::Prod:
      return simple("prod", integer(type, 1), Op::Mul);
    case Reducer::Kind::Max:
      return simple("max", extreme(type, true), Op::Max);
    case Reducer::Kind::Min:
      return simple("min", extreme(type, false), Op::Min);
    case Reducer::Kind::Any:
      return simple("any", boolean(false), Op::Or);
    case Reducer::Kind::All:
      return simple("all", boolean(true), Op::And);
    case Reducer::Kind::ArgMax:
    case Reducer::Kind::ArgMin:
      return position_reducer(kind, type);
    case Reducer::Kind::Custom:
      break;
  }
  throw InternalError("a custom reducer is not built in");
}

Value with_operands(Value value, std::vector<Value> operands) {
  expect(operands.size() == value.operands().size(), "a node is rebuilt with another number of operands");
  if (std::ranges::equal(operands, value.operands())) return value;
  const Value result = rebuilt(value, std::move(operands));
  result.suggest_name(value.name());
  return result;
}

}  // namespace tdslc::tensor
