#include "compiler/interpret/doubt.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <vector>

namespace tdslc::interpret {
namespace {

using tensor::Op;
using tensor::Scalar;
using Operands = std::span<const Doubted>;

// A function's 4 ulp, and the reference's own rounding.
constexpr double kFunctionUlps = 4.5;
// A complex operation is a few real ones.
constexpr double kComplexUlps = 8;
// Long sums are blocked, so their error stops growing.
constexpr int64_t kLongestRun = 1024;
// What tensor cores, or an f32 in narrower pieces, lose in a sum however short, in roundings.
constexpr double kRoundingsOfAProduct = 8;

struct Format {
  double epsilon, smallest_normal, largest;
  double smallest() const { return epsilon * smallest_normal; }
};

constexpr Format kTf32 = {0x1p-10, FLT_MIN, FLT_MAX};

Format format_of(Type type) {
  const Type part = part_of(type);
  if (part == Type::F16) return {0x1p-10, 0x1p-14, 65504};
  if (part == Type::BF16) return {0x1p-7, FLT_MIN, FLT_MAX};
  return part == Type::F32 ? Format{FLT_EPSILON, FLT_MIN, FLT_MAX} : Format{DBL_EPSILON, DBL_MIN, DBL_MAX};
}

bool is_inexact(Type type) { return is_float(part_of(type)); }
bool is_finite(const Scalar& x) { return std::isfinite(x.real) && std::isfinite(x.imag); }
bool is_nan(const Scalar& x) { return std::isnan(x.real) || std::isnan(x.imag); }
double size_of(const Scalar& x) { return x.imag == 0 ? std::abs(x.real) : std::hypot(x.real, x.imag); }
bool may_be_zero(const Doubted& x) { return size_of(x.value) <= x.doubt.radius; }
bool is_zero(const Doubted& x) { return x.doubt.is_certain() && size_of(x.value) == 0; }

double distance(const Scalar& a, const Scalar& b) {
  if (a.integer != b.integer) return INFINITY;
  if ((a.real == b.real && a.imag == b.imag) || (is_nan(a) && is_nan(b))) return 0;
  return is_finite(a) && is_finite(b) ? size_of({0, a.real - b.real, a.imag - b.imag}) : INFINITY;
}

// Equal radii come of one computation, whose value every comparison sees alike.
bool are_twins(const Doubted& a, const Doubted& b) {
  return a.doubt.radius == b.doubt.radius && !a.doubt.is_unknown() && distance(a.value, b.value) == 0;
}

bool are_apart(const Doubted& a, const Doubted& b) {
  return distance(a.value, b.value) > a.doubt.radius + b.doubt.radius;
}

// The ends of a real value's interval, or the corners of the square round a complex value's disc.
std::vector<Scalar> corners_of(Type type, const Scalar& x, double radius) {
  if (radius == 0 || !is_finite(x)) return {x};
  const auto ends = [&](double part) {
    return std::array{std::nextafter(part - radius, -INFINITY), std::nextafter(part + radius, INFINITY)};
  };
  std::vector<Scalar> corners;
  for (const double real : ends(x.real)) {
    if (!is_complex(type)) corners.push_back({0, real});
    for (size_t k = 0; is_complex(type) && k < 2; ++k) corners.push_back({0, real, ends(x.imag)[k]});
  }
  return corners;
}

// How far the result moves as the operands do, each by its radius and so many ulp more.
double spread_of(Op op, Type type, Operands operands, double ulps) {
  const Type wide = is_complex(type) ? Type::C128 : Type::F64;
  std::array<std::vector<Scalar>, 3> corners = {{{{}}, {{}}, {{}}}};
  std::array<Scalar, 3> centre = {};
  for (size_t k = 0; k < operands.size(); ++k) {
    centre[k] = operands[k].value;
    const double moved = ulps > 0 ? ulps * format_of(type).epsilon * size_of(centre[k]) : 0;
    corners[k] = corners_of(type, centre[k], operands[k].doubt.radius + moved);
  }
  const Scalar result = compute(op, wide, centre[0], centre[1], centre[2]);
  double spread = 0;
  for (const Scalar& a : corners[0]) {
    for (const Scalar& b : corners[1]) {
      for (const Scalar& c : corners[2])
        spread = std::max(spread, distance(compute(op, wide, a, b, c), result));
    }
  }
  return spread;
}

// Adds the result's own rounding. An overflow may move, so nothing is known near one.
Doubt rounded(Type type, Operands operands, const Scalar& result, double spread, double ulps) {
  const Format format = format_of(type);
  if (is_finite(result)) {
    const double radius = spread + ulps * (format.epsilon * size_of(result) + format.smallest());
    return size_of(result) + radius < format.largest ? Doubt{radius} : kUnknown;
  }
  const bool overflows = !is_nan(result) && std::ranges::all_of(operands, [](const Doubted& operand) {
    return is_finite(operand.value) && !is_zero(operand);
  });
  return spread > 0 || overflows || is_complex(type) ? kUnknown : Doubt{};
}

// For a function with steps. The operand's radius keeps different computations from looking like twins.
Doubt stepped(const Doubted& operand, double step) { return {step == 0 ? 0 : step + operand.doubt.radius}; }

Doubt narrowed(const Doubted& operand, double step, const Format& format) {
  Doubt doubt = stepped(operand, step);
  if (!operand.doubt.is_certain()) {
    doubt.slack = operand.doubt.slack + operand.doubt.radius + format.epsilon * size_of(operand.value) +
                  format.smallest();
  }
  return doubt;
}

Doubt doubt_of_cast(Type to, Type from, const Doubted& x, const Scalar& result) {
  if (x.doubt.is_certain()) return {0, is_inexact(to) ? x.doubt.slack : 0};
  if (from == Type::Bool && is_inexact(to)) return {1};
  if (x.doubt.is_unknown()) return kUnknown;
  if (to == Type::Bool) return may_be_zero(x) ? kUnknown : Doubt{};
  if (is_inexact(to) && bytes_of(part_of(to)) >= bytes_of(part_of(from)) && bytes_of(to) > 2) return x.doubt;
  double step = 0;
  for (const Scalar& corner : corners_of(from, x.value, x.doubt.radius))
    step = std::max(step, distance(tensor::convert(to, Type::C128, corner), result));
  return is_inexact(to) ? narrowed(x, step, format_of(to)) : Doubt{step};
}

Doubt doubt_of_extreme(const Doubted& a, const Doubted& b, const Scalar& result) {
  if (are_twins(a, b) || are_apart(a, b)) return {(distance(a.value, result) == 0 ? a : b).doubt.radius};
  // Just above both radii, so that it is the twin of neither.
  return {std::nextafter(std::max(a.doubt.radius, b.doubt.radius), INFINITY)};
}

Doubt doubt_of_product(Type type, Operands operands, const Scalar& result) {
  const auto& [a, a_doubt] = operands[0];
  const auto& [b, b_doubt] = operands[1];
  // A term that a mask makes 0 may be skipped, whatever its other factors.
  if (is_zero(operands[0]) || is_zero(operands[1])) return is_finite(result) ? Doubt{} : kUnknown;
  const bool is_mixed_sum = a_doubt.is_mixed_sum || b_doubt.is_mixed_sum;
  if (!is_finite(result)) {
    if (is_mixed_sum && !is_nan(result)) return kUnknown;
    return {rounded(type, operands, result, spread_of(Op::Mul, type, operands, 0), 0).radius, INFINITY};
  }
  const double spread = size_of(a) * b_doubt.radius + (size_of(b) + b_doubt.radius) * a_doubt.radius;
  Doubt doubt = rounded(type, operands, result, spread, is_complex(type) ? 3 : 1);
  doubt.slack = size_of(a) * b_doubt.slack + (size_of(b) + b_doubt.slack) * a_doubt.slack;
  doubt.is_mixed_sum = is_mixed_sum;
  return doubt;
}

// Whether the corners say nothing: a pole or a jump may lie between them, or a zero's sign would count.
bool is_erratic(Op op, Type type, Operands operands) {
  const Doubted& a = operands.front();
  const Doubted& b = operands.back();
  switch (op) {
    case Op::Div:
      return may_be_zero(b) ? !(is_zero(a) && is_zero(b))
                            : size_of(b.value) < format_of(type).smallest_normal;  // its reciprocal overflows
    case Op::FloorDiv:
    case Op::Mod:
      return may_be_zero(b) ||
             4 * (a.doubt.radius + std::abs(a.value.real / b.value.real) * b.doubt.radius) > size_of(b.value);
    case Op::Rsqrt:
      return may_be_zero(a);
    case Op::Pow:
    case Op::Atan2:
      return may_be_zero(a) && b.value.real <= b.doubt.radius;
    case Op::Copysign:
      return may_be_zero(b) || is_nan(b.value);
    case Op::Tan:
    case Op::Lgamma:
      return a.doubt.radius + format_of(type).epsilon * size_of(a.value) > 0.01;
    default:
      return is_complex(type) && op == Op::Exp && a.doubt.radius > 0.5;
  }
}

Doubt doubt_of_floats(Op op, Type type, Operands operands, const Scalar& result) {
  const Doubted& a = operands.front();
  const Doubted& b = operands.back();
  const Format format = format_of(type);
  switch (op) {
    case Op::Neg:
    case Op::Conj:
    case Op::Real:
    case Op::Imag:
      return a.doubt;
    case Op::Complex:
      return {is_finite(result) ? a.doubt.radius + b.doubt.radius : INFINITY};
    case Op::Min:
    case Op::Max:
      return doubt_of_extreme(a, b, result);
    case Op::Equal:
    case Op::NotEqual:
      if (are_twins(a, b)) return {};
      [[fallthrough]];
    case Op::Less:
    case Op::LessEqual:
      return are_apart(a, b) || a.doubt.radius + b.doubt.radius == 0 ? Doubt{} : kUnknown;
    case Op::IsNan:
    case Op::IsInf:
    case Op::IsFinite:
      return {};
    case Op::Sign:
    case Op::Floor:
    case Op::Ceil:
    case Op::Round:
    case Op::Trunc:
      return stepped(a, spread_of(op, type, operands, 0));
    case Op::Tf32:
      return narrowed(a, spread_of(op, type, operands, 0), kTf32);
    case Op::Add:
    case Op::Sub: {
      const double spread = a.doubt.radius + b.doubt.radius;
      if (is_zero(a) || is_zero(b)) return {spread};
      // A recurrence or a reducer that is regrouped rounds other partial sums, as large as these operands.
      const double cancelled = std::max(std::max(size_of(a.value), size_of(b.value)) - size_of(result), 0.0);
      return rounded(type, operands, result, is_finite(result) ? spread + format.epsilon * cancelled : 0, 1);
    }
    case Op::Mul:
      return doubt_of_product(type, operands, result);
    default:
      break;
  }
  if (is_erratic(op, type, operands)) return kUnknown;
  if (is_complex(type)) {
    const double spread = op == Op::Abs ? a.doubt.radius : spread_of(op, type, operands, 1);
    const bool is_ordinary = is_finite(a.value) && is_finite(b.value);
    return is_ordinary ? rounded(type, operands, result, spread + format.smallest_normal, kComplexUlps)
                       : kUnknown;
  }
  switch (op) {
    case Op::Abs:
    case Op::Copysign:
      return {a.doubt.radius};
    case Op::Mod:
      // Where the quotient steps, the remainder's extremes lie between the corners.
      if (spread_of(Op::FloorDiv, type, operands, 0) > 0)
        return rounded(type, operands, result, size_of(b.value) + b.doubt.radius, 1);
      [[fallthrough]];
    case Op::Fma:
    case Op::Sqrt:
    case Op::FloorDiv:
      return rounded(type, operands, result, spread_of(op, type, operands, 0), 1);
    case Op::Div: {
      if (is_zero(a)) return {};
      Doubt doubt = rounded(type, operands, result, spread_of(op, type, operands, 0), 2.5);
      doubt.slack = is_finite(result) ? a.doubt.slack / size_of(b.value) : INFINITY;
      doubt.is_mixed_sum = a.doubt.is_mixed_sum;
      return doubt;
    }
    case Op::Pow: {
      // Moving a whole exponent would leave a negative base without a power.
      const double growth = is_zero(a) ? 0 : size_of(b.value) * (1 + std::abs(std::log(size_of(a.value))));
      return rounded(type, operands, result, spread_of(op, type, operands, 0),
                     kFunctionUlps + (std::isfinite(growth) ? growth : 0));
    }
    case Op::Sin:
    case Op::Cos:
      if (is_finite(a.value) && a.doubt.radius + format.epsilon * size_of(a.value) > 0.5) return {2};
      [[fallthrough]];
    default: {
      const bool may_flush = (op == Op::Exp || op == Op::Exp2) && is_finite(a.value);
      if (is_finite(result) && size_of(result) == 0 && !is_finite(a.value)) return {};
      const double spread = spread_of(op, type, operands, 1) + (may_flush ? format.smallest_normal : 0);
      return rounded(type, operands, result, spread, kFunctionUlps);
    }
  }
}

}  // namespace

Doubt doubt_of(Op op, Type type, Type operand_type, Operands operands, const Scalar& result) {
  const Doubted& first = operands.front();
  if (op == Op::StopGrad) return first.doubt;
  if (op == Op::Cast) return doubt_of_cast(type, operand_type, first, result);
  if (op == Op::Select) {
    const size_t taken = first.value.integer != 0 ? 1 : 2;
    return first.doubt.is_certain() ? operands[taken].doubt
                                    : doubt_of_choice(type, operands[taken], operands[3 - taken]);
  }
  const auto decides = [&](const Doubted& operand) {
    return operand.doubt.is_certain() && (operand.value.integer != 0) == (op == Op::Or);
  };
  if (type == Type::Bool && (op == Op::And || op == Op::Or) && std::ranges::any_of(operands, decides))
    return {};
  if (std::ranges::any_of(operands, &Doubt::is_unknown, &Doubted::doubt)) return kUnknown;
  if (op == Op::Normal) return rounded(type, {}, result, 0, 2 * kFunctionUlps);
  if (!is_inexact(operand_type)) return {};
  if (op != Op::Bitcast) return doubt_of_floats(op, operand_type, operands, result);
  const bool has_free_bits = first.value.real == 0 || is_nan(first.value) || is_complex(operand_type);
  return first.doubt.is_certain() && !has_free_bits ? Doubt{} : kUnknown;
}

Doubt doubt_of_choice(Type type, const Doubted& taken, const Doubted& other) {
  const double radius = std::max(taken.doubt.radius, distance(taken.value, other.value) + other.doubt.radius);
  if (radius > 0 && !is_inexact(type)) return kUnknown;
  return {radius == 0 ? 0 : std::nextafter(radius, INFINITY), std::max(taken.doubt.slack, other.doubt.slack)};
}

void DoubtOfSum::add(const Doubted& term) {
  are_positive_ &= term.value.real > 0 && !term.doubt.is_mixed_sum;
  are_negative_ &= term.value.real < 0 && !term.doubt.is_mixed_sum;
  if (is_zero(term) && term.doubt.slack == 0) return;
  ++terms_;
  radius_ += term.doubt.radius;
  has_nan_ |= is_nan(term.value);
  has_infinite_factor_ |= std::isinf(term.doubt.slack);
  if (!is_finite(term.value)) return;
  radius_ += term.doubt.slack;
  magnitude_ += size_of(term.value);
}

Doubt DoubtOfSum::total(Type type, const Scalar& sum, bool is_blocked) const {
  const Format format = format_of(type);
  if (!(magnitude_ + radius_ < format.largest)) return kUnknown;
  // Infinities of both signs may all come of one factor, which can be moved out of the sum.
  if (is_nan(sum) && has_infinite_factor_ && !has_nan_) return kUnknown;
  if (!is_finite(sum)) return is_complex(type) ? kUnknown : Doubt{};
  const auto run = static_cast<double>(is_blocked ? std::min(terms_, kLongestRun) : terms_);
  const double flushed = is_blocked ? 0 : run * format.smallest_normal;
  return {.radius = radius_ + (run + kRoundingsOfAProduct) * format.epsilon / 2 * magnitude_ + flushed,
          .is_mixed_sum = !are_positive_ && !are_negative_};
}

void DoubtOfProduct::add(const Doubted& factor) {
  const double size = size_of(factor.value);
  if (is_finite(factor.value) && size > 0) (size > 1 ? growth_ : decay_) *= size;
}

Doubt DoubtOfProduct::total(Type type, Doubt in_order) const {
  const Format format = format_of(type);
  if (growth_ >= format.largest) return kUnknown;
  if (decay_ < format.smallest_normal) in_order.radius += format.smallest_normal * growth_;
  return in_order;
}

bool admits(const Doubted& wanted, const Scalar& got) {
  return distance(wanted.value, got) <= wanted.doubt.radius;
}

}  // namespace tdslc::interpret
