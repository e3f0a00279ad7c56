#include "compiler/gradient/slopes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "compiler/gradient/gradient.h"
#include "compiler/tensor/foreign.h"

namespace tdslc::gradient {

using namespace tensor;

namespace {

using Shares = std::vector<std::pair<Value, Adjoint>>;

Value call(Op op, Value x) { return apply(op, {x}); }

// By reflection to x >= 1/2, eight steps of the recurrence, and the asymptotic series.
Value digamma(Value x) {
  constexpr int kSteps = 8;
  // B(2k) / 2k for the Bernoulli numbers B, from k = 7 down.
  constexpr std::array kSeries = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                  1.0 / 252, -1.0 / 120,     1.0 / 12};
  const auto of = [&](double constant) { return constant_like(x, constant); };
  const Value is_reflected = apply(Op::Less, {x, of(0.5)});
  const Value near = select(is_reflected, of(1) - x, x);
  const Value far = near + of(kSteps);
  const Value step = of(1) / (far * far);
  Value series;
  for (const double term : kSeries) series = (series ? series + of(term) : of(term)) * step;
  Value result = call(Op::Log, far) - of(0.5) / far - series;
  for (int k = kSteps; k-- > 0;) result = result - of(1) / (near + of(k));
  const Value pi = of(std::numbers::pi);
  return result - or_zero(is_reflected, pi / call(Op::Tan, pi * (x - call(Op::Round, x))));
}

// `g` times the slope of y = op(x).
Value times_slope(Value g, Op op, Value x, Value y) {
  const auto of = [&](double constant) { return constant_like(x, constant); };
  const Value one = of(1);
  // clang-format off
  switch (op) {
    case Op::Abs: return g * call(Op::Sign, x);
    case Op::Sqrt: return g * (of(0.5) / y);
    case Op::Rsqrt: return -(g * (of(0.5) * y * y * y));
    case Op::Cbrt: return g / (of(3) * y * y);
    case Op::Exp: return g * y;
    case Op::Exp2: return g * y * of(std::numbers::ln2);
    case Op::Expm1: return g * call(Op::Exp, x);
    case Op::Log: return g / x;
    case Op::Log2: return g / x * of(std::numbers::log2e);
    case Op::Log10: return g / x * of(std::numbers::log10e);
    case Op::Log1p: return g / (one + x);
    case Op::Sin: return g * call(Op::Cos, x);
    case Op::Cos: return -(g * call(Op::Sin, x));
    case Op::Tan: return g * (one + y * y);
    case Op::Asin: return g * call(Op::Rsqrt, (one - x) * (one + x));
    case Op::Acos: return -(g * call(Op::Rsqrt, (one - x) * (one + x)));
    case Op::Atan: return g / (one + x * x);
    case Op::Sinh: return g * call(Op::Cosh, x);
    case Op::Cosh: return g * call(Op::Sinh, x);
    case Op::Tanh: return g * (one - y * y);
    case Op::Erf: return g * (of(2 * std::numbers::inv_sqrtpi) * call(Op::Exp, -(x * x)));
    case Op::Erfc: return -(g * (of(2 * std::numbers::inv_sqrtpi) * call(Op::Exp, -(x * x))));
    case Op::Lgamma: return g * digamma(x);
    default: throw InternalError("no slope is known for " + std::string(name_of(op)));
  }
  // clang-format on
}

bool is_finite_constant(Value value) { return value.is_constant() && std::isfinite(value.number().real()); }

Adjoint times(const Adjoint& adjoint, Value factor) {
  const Value product = adjoint.value * factor;
  return is_finite_constant(factor) ? adjoint.with_finite_slope(product) : adjoint.with_slope(product);
}

Shares through_quotient(Value node, Value result, const Adjoint& adjoint) {
  const Value divisor = node[1];
  const Value part = adjoint.value / divisor;
  if (is_finite_constant(divisor) && !divisor.is(0)) return {{node[0], adjoint.with_finite_slope(part)}};
  Shares shares = {{node[0], adjoint.with_slope(part)}};
  // Once `exp(u)` overflows in a divisor `c + exp(u)`, the quotient is still fine, but the chain rule would
  // multiply 0 by infinity.
  for (size_t k = 0; divisor.op() == Op::Add && k < 2; ++k) {
    const Value power = divisor[k];
    if (power.op() != Op::Exp || !divisor[1 - k].is_constant()) continue;
    const Value weight = select(call(Op::IsInf, power), constant_like(power, 1), power / divisor);
    shares.emplace_back(power[0], adjoint.with_slope(-(adjoint.value * result * weight)));
    return shares;
  }
  shares.emplace_back(divisor, adjoint.with_slope(-(part * result)));
  return shares;
}

Shares through_power(Value node, Value result, const Adjoint& adjoint) {
  const Value base = node[0];
  const Value exponent = node[1];
  const Value lower = apply(Op::Pow, {base, exponent - constant_like(base, 1)});
  return {{base, times(adjoint, exponent * lower).only_where(negated(equals(exponent, 0)))},
          {exponent, times(adjoint, result * call(Op::Log, base)).only_where(negated(equals(base, 0)))}};
}

// `max(a, b, c)` is a chain that leans left, and its ties share equally.
Shares through_extreme(Value node, const Adjoint& adjoint) {
  std::vector<Value> operands;
  Value rest = node;
  for (; rest.op() == node.op(); rest = rest[0]) operands.push_back(rest[1]);
  operands.push_back(rest);
  const auto keeps_up = [&](Value operand, Value with) {
    return negated(node.op() == Op::Max ? apply(Op::Less, {operand, with})
                                        : apply(Op::Less, {with, operand}));
  };
  const Value one = constant_like(node, 1);
  if (operands.size() == 2) {
    const Value share = select(apply(Op::Equal, {node[0], node[1]}), constant_like(node, 0.5), one);
    const Adjoint each = adjoint.with_finite_slope(adjoint.value * share);
    return {{node[0], each.only_where(keeps_up(node[0], node[1]))},
            {node[1], each.only_where(keeps_up(node[1], node[0]))}};
  }
  Value count;
  for (const Value operand : operands) {
    const Value is_tied = or_zero(keeps_up(operand, node), one);
    count = count ? count + is_tied : is_tied;
  }
  const Adjoint each = adjoint.with_finite_slope(adjoint.value / count);
  Shares shares;
  for (const Value operand : operands) shares.emplace_back(operand, each.only_where(keeps_up(operand, node)));
  return shares;
}

}  // namespace

std::span<const Value> moving_operands(Value node) {
  if (!is_float(part_of(node.type()))) return {};
  switch (node.op()) {
    case Op::Read:
    case Op::Bitcast:
    case Op::FloorDiv:
    case Op::Sign:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc:
    case Op::StopGrad:
      return {};
    case Op::Copysign:
      return node.operands().first(1);
    default:
      return node.operands();
  }
}

Shares shares_of(Value node, Value result, const Adjoint& adjoint) {
  if (std::ranges::any_of(node.operands(), is_complex, &Value::type)) throw Obstacle{"a complex value"};
  const Value g = adjoint.value;
  switch (node.op()) {
    case Op::Checked:
      // The gradient reports a subscript out of range, as the function does.
      return {{node[0], adjoint.only_where(checked(boolean(true), node[1], node[2], node.id()))}};
    case Op::Foreign:
      throw Obstacle{"the C++ function '" + foreign_function(node.id()).name + "'"};
    case Op::Select:
      return {{node[1], adjoint.only_where(node[0])}, {node[2], adjoint.only_where(negated(node[0]))}};
    case Op::Cast:
      return {{node[0], adjoint.with_finite_slope(cast(widened(node[0].type()), g))}};
    case Op::Tf32:
      return {{node[0], adjoint}};
    case Op::Neg:
      return {{node[0], adjoint.with_finite_slope(-g)}};
    case Op::Add:
      return {{node[0], adjoint}, {node[1], adjoint}};
    case Op::Sub:
      return {{node[0], adjoint}, {node[1], adjoint.with_finite_slope(-g)}};
    case Op::Mul:
      if (node[0] == node[1]) return {{node[0], times(times(adjoint, constant_like(g, 2)), node[0])}};
      return {{node[0], times(adjoint, node[1])}, {node[1], times(adjoint, node[0])}};
    case Op::Fma:
      return {{node[0], times(adjoint, node[1])}, {node[1], times(adjoint, node[0])}, {node[2], adjoint}};
    case Op::Div:
      return through_quotient(node, result, adjoint);
    case Op::Mod:
      return {{node[0], adjoint}, {node[1], times(adjoint, -apply(Op::FloorDiv, {node[0], node[1]}))}};
    case Op::Pow:
      return through_power(node, result, adjoint);
    case Op::Min:
    case Op::Max:
      return through_extreme(node, adjoint);
    case Op::Atan2: {
      const Value length = apply(Op::Hypot, {node[0], node[1]});
      return {{node[0], times(adjoint, node[1] / length / length)},
              {node[1], times(adjoint, -(node[0] / length / length))}};
    }
    case Op::Hypot:
      return {{node[0], times(adjoint, node[0] / result)}, {node[1], times(adjoint, node[1] / result)}};
    case Op::Copysign:
      return {{node[0], times(adjoint, call(Op::Sign, node[0]) * call(Op::Sign, result))}};
    default:
      return {{node[0], adjoint.with_slope(times_slope(g, node.op(), node[0], result))}};
  }
}

}  // namespace tdslc::gradient
