// apply(): the types of operations, and the folds that are exact for NaN, infinities and signed zeros.
#include <algorithm>
#include <cmath>

#include "compiler/base/error.h"
#include "compiler/tensor/index_arithmetic.h"
#include "compiler/tensor/node.h"

namespace tdslc::tensor {
namespace {

constexpr size_t kMostRandomOperands = 5;

bool is_among(Op op, std::initializer_list<Op> ops) { return std::ranges::find(ops, op) != ops.end(); }
bool is_between(Op op, Op first, Op last) { return op >= first && op <= last; }
bool is_random(Op op) { return is_between(op, Op::RandomBits, Op::Normal); }

bool takes_count(Op op, size_t count) {
  if (is_random(op)) return count >= 1 && count <= kMostRandomOperands;
  if (op == Op::Fma) return count == 3;
  const bool is_binary =
      is_between(op, Op::Add, Op::Mod) || is_between(op, Op::Min, Op::Xor) ||
      is_between(op, Op::Equal, Op::LessEqual) ||
      is_among(op, {Op::ShiftLeft, Op::ShiftRight, Op::Atan2, Op::Hypot, Op::Copysign, Op::Complex});
  return op >= Op::Add && count == (is_binary ? 2 : 1);
}

bool takes_type(Op op, Type type) {
  if (op == Op::StopGrad) return true;
  if (is_random(op)) return type == Type::I64;
  if (op == Op::Popcount || op == Op::Clz) return is_integer(type);
  if (type != widened(type)) return false;
  if (op == Op::Equal || op == Op::NotEqual) return true;
  if (type == Type::Bool) return is_between(op, Op::And, Op::Not);
  if (is_complex(type)) {
    return is_between(op, Op::Add, Op::Div) || is_between(op, Op::Real, Op::Conj) ||
           is_among(op, {Op::Neg, Op::Abs, Op::Pow, Op::Sqrt, Op::Exp, Op::Log});
  }
  if (is_integer(type)) return op <= Op::IsFinite && op != Op::Div && op != Op::Pow;
  return !is_between(op, Op::And, Op::Clz) && op <= Op::Complex && (op != Op::Tf32 || type == Type::F32);
}

Type result_type(Op op, const std::vector<Value>& operands) {
  const auto is_allowed = [&](Value operand) { return operand && operand.type() == operands[0].type(); };
  if (!takes_count(op, operands.size()) || !std::ranges::all_of(operands, is_allowed) ||
      !takes_type(op, operands[0].type())) {
    std::string message = std::string(name_of(op)) + " does not take operands of these types:";
    for (const Value operand : operands)
      message += " " + std::string(operand ? name_of(operand.type()) : "none");
    throw InternalError(message);
  }
  const Type type = operands[0].type();
  if (is_between(op, Op::Equal, Op::IsFinite)) return Type::Bool;
  if (op == Op::Popcount || op == Op::Clz) return Type::I32;
  if (is_random(op)) return op == Op::RandomBits ? Type::U32 : Type::F32;
  if (op == Op::Complex) return type == Type::F32 ? Type::C64 : Type::C128;
  return is_among(op, {Op::Abs, Op::Real, Op::Imag}) ? part_of(type) : type;
}

bool rounds_once(Op op, Type type) {
  if (is_complex(type))
    return is_among(op, {Op::Add, Op::Sub, Op::Neg, Op::Equal, Op::NotEqual, Op::Real, Op::Imag, Op::Conj});
  return (op <= Op::Sqrt && op != Op::Pow) || is_between(op, Op::Copysign, Op::Complex);
}

// Whether `x op value` is always x.
bool is_right_identity(Op op, Value value) {
  const Type type = value.type();
  if (!value.is_constant() || is_complex(type)) return false;
  if (is_float(type)) {
    const bool is_negative = std::signbit(value.number().real());
    if (op == Op::Add || op == Op::Sub) return value.is(0) && is_negative == (op == Op::Add);
    return value.is(1) && is_among(op, {Op::Mul, Op::Div, Op::Pow});
  }
  if (op == Op::And) return value.integer() == wrap(type, -1);
  if (op == Op::Mul || op == Op::FloorDiv) return value.is(1);
  return value.is(0) && is_among(op, {Op::Add, Op::Sub, Op::Or, Op::Xor, Op::ShiftLeft, Op::ShiftRight});
}

// Whether `x op value` is always that value.
bool absorbs(Op op, Value value) {
  if (!value.is_constant() || value.type() > Type::U64) return false;
  if (op == Op::Or) return value.integer() == wrap(value.type(), -1);
  return (op == Op::And || op == Op::Mul) && value.is(0);
}

Value folded_binary(Op op, Value a, Value b) {
  if (is_right_identity(op, b) || absorbs(op, a)) return a;
  const bool commutes = is_among(op, {Op::Add, Op::Mul, Op::And, Op::Or, Op::Xor});
  if ((commutes && is_right_identity(op, a)) || absorbs(op, b)) return b;
  if (a == b && is_among(op, {Op::And, Op::Or, Op::Min, Op::Max})) return a;
  if (a == b && a.type() <= Type::U64 && is_between(op, Op::Equal, Op::LessEqual)) {
    return boolean(op == Op::Equal || op == Op::LessEqual);
  }
  if (op == Op::And || op == Op::Or) {
    if (a.op() == op && (a[0] == b || a[1] == b)) return a;
    if (b.op() == op && (b[0] == a || b[1] == a)) return b;
  }
  return {};
}

Value folded_unary(Op op, Value a) {
  if (a.op() == op && is_among(op, {Op::Not, Op::Neg, Op::Conj})) return a[0];
  if (a.op() == Op::Complex && (op == Op::Real || op == Op::Imag)) return a[op == Op::Real ? 0 : 1];
  if (op == Op::StopGrad && (a.is_constant() || a.op() == Op::Index || a.op() == op)) return a;
  if (is_integer(a.type()) && is_between(op, Op::IsNan, Op::IsFinite)) return boolean(op == Op::IsFinite);
  if (op != Op::Not) return {};
  if (a.op() == Op::Equal || a.op() == Op::NotEqual) {
    return apply(a.op() == Op::Equal ? Op::NotEqual : Op::Equal, {a[0], a[1]});
  }
  if ((a.op() == Op::Less || a.op() == Op::LessEqual) && is_integer(a[0].type())) {
    return apply(a.op() == Op::Less ? Op::LessEqual : Op::Less, {a[1], a[0]});
  }
  return {};
}

// No value if nothing folds.
Value folded(Op op, Type type, const std::vector<Value>& operands) {
  if (is_random(op)) return {};
  const Value first = operands.front();
  const Value last = operands.back();
  if (std::ranges::all_of(operands, &Value::is_constant)) {
    if (rounds_once(op, first.type())) {
      const Value second = operands[std::min<size_t>(1, operands.size() - 1)];
      return constant(type, compute(op, first.type(), scalar_of(first), scalar_of(second), scalar_of(last)));
    }
  } else if (first.op() == Op::Index && last.op() == Op::Index) {
    if (const std::optional<Value> symbolic = apply_to_indices(op, first.index(), last.index()))
      return *symbolic;
  }
  if (operands.size() == 1) return folded_unary(op, first);
  return operands.size() == 2 ? folded_binary(op, first, last) : Value();
}

}  // namespace

Value apply(Op op, std::vector<Value> operands) {
  const Type type = result_type(op, operands);
  if (const Value simpler = folded(op, type, operands)) return simpler;
  return Node::intern({.op = op, .type = type, .operands = std::move(operands)});
}

}  // namespace tdslc::tensor
