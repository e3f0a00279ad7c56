#include "compiler/lift/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace tdslc::lift {
namespace {

using tensor::apply;
using tensor::cast;
using tensor::index;

// A larger unsigned factor is that of a hash, which is meant to wrap.
constexpr int64_t kLargestUnsignedFactor = 1 << 16;
constexpr int64_t kLargestOffset = 1 << 30;

bool are_indices(Value a, Value b) { return a.op() == Op::Index && b.op() == Op::Index; }

std::optional<Expr> index_in(Value value) {
  if (value.op() == Op::Constant) return Expr(value.integer());
  return value.op() == Op::Cast && value.type() == Type::I32 ? value[0].as_index() : value.as_index();
}

std::optional<Op> float_function(const std::string& name) {
  static const std::map<std::string, Op, std::less<>> kFunctions = [] {
    std::map<std::string, Op, std::less<>> table = {
        {"fabs", Op::Abs}, {"abs", Op::Abs},    {"fmax", Op::Max},        {"fmin", Op::Min}, {"max", Op::Max},
        {"min", Op::Min},  {"rint", Op::Round}, {"nearbyint", Op::Round}, {"pow", Op::Pow}};
    for (int op = static_cast<int>(Op::IsNan); op <= static_cast<int>(Op::Fma); ++op)
      table.emplace(name_of(static_cast<Op>(op)), static_cast<Op>(op));
    table.erase("tf32");
    return table;
  }();
  auto found = kFunctions.find(name);
  if (found == kFunctions.end() && name.ends_with('f'))
    found = kFunctions.find(name.substr(0, name.size() - 1));
  return found == kFunctions.end() ? std::nullopt : std::optional(found->second);
}

// C's `round` takes a half away from zero.
Value rounded_away(Value x) {
  const double almost_half = x.type() == Type::F32 ? std::nextafter(0.5F, 0.0F) : std::nextafter(0.5, 0.0);
  return apply(Op::Trunc,
               {apply(Op::Add, {x, apply(Op::Copysign, {tensor::number(x.type(), almost_half), x})})});
}

}  // namespace

std::optional<Op> extreme_picked(Value condition, Value yes, Value no) {
  if (condition.op() != Op::Less && condition.op() != Op::LessEqual) return std::nullopt;
  if (condition[0] == yes && condition[1] == no) return Op::Min;
  if (condition[0] == no && condition[1] == yes) return Op::Max;
  return std::nullopt;
}

// Of sizes alone, it is required if it cannot be proved.
bool Arithmetic::is_nonnegative(Expr expr) {
  if (facts_.proves_nonnegative(expr)) return true;
  if (expr.uses_indices() || facts_.proves_at_most(expr, 0)) return false;
  program_.require_nonnegative(expr);
  facts_.assume_nonnegative(expr);
  return true;
}

Expr Arithmetic::in_numbers(Expr expr) const {
  return sym::substitute(expr, sym::Substitution(program_.named_sizes.begin(), program_.named_sizes.end()));
}

bool Arithmetic::may_be_meant_to_wrap(Expr expr, Type type) const {
  expr = in_numbers(expr);
  const auto is_large = [](const sym::Term& term) {
    return std::abs(term.coefficient) > kLargestUnsignedFactor;
  };
  return std::ranges::any_of(expr.terms(), is_large) ||
         (bytes_of(type) < 8 && std::abs(expr.constant_term()) > kLargestOffset);
}

Value Arithmetic::exact(Value value, Type type) {
  if (value.op() != Op::Index) return cast(type, value);
  const bool is_exact = is_signed(type) || (is_unsigned(type) && !may_be_meant_to_wrap(value.index(), type) &&
                                            is_nonnegative(value.index()));
  return is_exact ? value : cast(type, value);
}

Value Arithmetic::truth(Value value, Type type) {
  if (value.type() == Type::Bool) return value;
  if (value.op() == Op::Cast && value[0].type() == Type::Bool) return value[0];
  value = exact(value, type);
  value = cast(widened(value.type()), value);
  return apply(Op::NotEqual, {value, tensor::integer(value.type(), 0)});
}

Value Arithmetic::converted(Value value, Type from, Type to) {
  if (to == Type::Bool) return truth(value, from);
  if (value.op() != Op::Index) return cast(to, value);
  const bool may_not_fit = to == Type::I32 && from != to;
  if (may_not_fit && may_be_meant_to_wrap(value.index(), to)) {
    value = cast(to, value);
    return value.is_constant() ? cast(Type::I64, value) : value;
  }
  if (!is_integer(to) || bytes_of(to) > bytes_of(from)) value = exact(value, from);
  return value.op() == Op::Index && is_integer(to) && bytes_of(to) >= 4 ? value : cast(to, value);
}

Value Arithmetic::unary(std::string_view sign, Value value, Type type) {
  if (sign == "!") return negated(truth(value, type));
  if (sign == "+") return value;
  if (value.op() == Op::Index) return index(-value.index() - (sign == "~" ? 1 : 0));
  return apply(sign == "-" ? Op::Neg : Op::Not, {cast(type, value)});
}

Value Arithmetic::compared(std::string_view sign, Value a, Value b, Type type) {
  a = exact(a, type);
  b = exact(b, type);
  if (!are_indices(a, b)) {
    a = cast(type, a);
    b = cast(type, b);
  }
  if (sign == "==" || sign == "!=") return apply(sign == "==" ? Op::Equal : Op::NotEqual, {a, b});
  if (sign[0] == '>') std::swap(a, b);
  return apply(sign.size() == 1 ? Op::Less : Op::LessEqual, {a, b});
}

// C rounds toward zero, and TDSL down.
Value Arithmetic::divided(bool wants_remainder, Value a, Value b, Type type) {
  a = exact(a, type);
  b = exact(b, type);
  if (are_indices(a, b) && is_nonnegative(a.index()) && is_nonnegative(b.index()))
    return index(wants_remainder ? sym::mod(a.index(), b.index()) : sym::floordiv(a.index(), b.index()));
  a = cast(type, a);
  b = cast(type, b);
  const Value remainder = apply(Op::Mod, {a, b});
  const Value down = wants_remainder ? remainder : apply(Op::FloorDiv, {a, b});
  if (is_unsigned(type)) return down;
  const Value zero = tensor::integer(type, 0);
  const Value signs_differ = apply(Op::Less, {apply(Op::Xor, {a, b}), zero});
  return select(
      both(signs_differ, apply(Op::NotEqual, {remainder, zero})),
      wants_remainder ? apply(Op::Sub, {down, b}) : apply(Op::Add, {down, tensor::integer(type, 1)}), down);
}

Value Arithmetic::binary(std::string_view sign, Value a, Value b, Type type) {
  static const std::map<std::string_view, Op> kOps = {
      {"+", Op::Add}, {"-", Op::Sub}, {"*", Op::Mul},        {"/", Op::Div},        {"&", Op::And},
      {"|", Op::Or},  {"^", Op::Xor}, {"<<", Op::ShiftLeft}, {">>", Op::ShiftRight}};
  if (is_integer(type) && (sign == "/" || sign == "%")) return divided(sign == "%", a, b, type);
  const auto found = kOps.find(sign);
  if (found == kOps.end()) return compared(sign, a, b, type);
  const Op op = found->second;
  if (are_indices(a, b) && op <= Op::Mul) {
    const Value result = apply(op, {a, b});
    if (result.op() == Op::Index) return result;
  }
  const int64_t count = are_indices(a, b) ? b.index().constant().value_or(-1) : -1;
  if (op == Op::ShiftLeft && count >= 0 && count < 16) return index(a.index() * (int64_t{1} << count));
  if (op == Op::ShiftRight && count >= 0 && count < 32 && exact(a, type) == a)
    return index(sym::floordiv(a.index(), int64_t{1} << count));
  return apply(op, {cast(type, a), cast(type, b)});
}

Value Arithmetic::choice(Value condition, Value yes, Value no, Type type) {
  if (condition.is_constant()) return condition.is(1) ? yes : no;
  if (const std::optional<Op> op = extreme_picked(condition, yes, no); op && is_integer(type))
    return apply(*op, {yes, no});
  // Narrow integers are compared as wider ones.
  if (is_integer(type) && yes.type() == type && no.type() == type && widened(type) != type) {
    const Value a = cast(widened(type), yes), b = cast(widened(type), no);
    if (const std::optional<Op> op = extreme_picked(condition, a, b)) return cast(type, apply(*op, {a, b}));
  }
  // `x >= n ? n - 1 : x`, for data.
  if (condition.op() == Op::LessEqual && condition[1] == no && type == Type::I32 && no.type() == type) {
    const std::optional<Expr> limit = index_in(condition[0]), last = index_in(yes);
    if (limit && last && *limit == *last + 1) return apply(Op::Min, {no, cast(type, yes)});
  }
  // `i >= n ? n - 1 : i`, and the other ways to clamp an index.
  if (const std::optional<Expr> slack = slack_of(condition); slack && are_indices(yes, no)) {
    sym::Facts holds = facts_, fails = facts_;
    holds.assume_nonnegative(*slack);
    fails.assume_nonnegative(-*slack - 1);
    const Expr gain = yes.index() - no.index();
    if (holds.proves_nonnegative(gain) && fails.proves_nonnegative(-gain))
      return index(sym::max(yes.index(), no.index()));
    if (holds.proves_nonnegative(-gain) && fails.proves_nonnegative(gain))
      return index(sym::min(yes.index(), no.index()));
  }
  if (yes.type() == Type::Bool && no.type() == Type::Bool) return select(condition, yes, no);
  return select(condition, cast(type, yes), cast(type, no));
}

Value Arithmetic::library_call(std::string name, Values arguments, const std::vector<Type>& types,
                               Type result) {
  constexpr std::string_view kBuiltin = "__builtin_";
  if (name.starts_with(kBuiltin)) name.erase(0, kBuiltin.size());
  if (arguments.empty()) return {};
  if (is_integer(result) && is_integer(types[0])) {
    const Value first = exact(arguments[0], types[0]);
    if (name == "abs" || name == "labs" || name == "llabs")
      return first.as_index() ? index(sym::max(first.index(), -first.index())) : apply(Op::Abs, {first});
    if ((name == "min" || name == "max") && arguments.size() == 2) {
      const Value second = exact(arguments[1], types[1]);
      const Op op = name == "min" ? Op::Min : Op::Max;
      if (are_indices(first, second)) return apply(op, {first, second});
      return cast(result, apply(op, {cast(widened(result), first), cast(widened(result), second)}));
    }
  }
  if (name == "isinf_sign" && is_float(types[0])) {
    const Value x = arguments[0];
    return select(apply(Op::IsInf, {x}), cast(result, apply(Op::Sign, {x})), tensor::integer(result, 0));
  }
  if ((name == "fmod" || name == "fmodf") && arguments.size() == 2) {
    const Value x = converted(arguments[0], types[0], result), y = converted(arguments[1], types[1], result);
    return apply(Op::Copysign, {apply(Op::Mod, {apply(Op::Abs, {x}), apply(Op::Abs, {y})}), x});
  }
  const std::optional<Op> op = float_function(name);
  const bool is_test = op >= Op::IsNan && op <= Op::IsFinite;
  const Type type = is_test ? types[0] : result;
  const bool is_binary = op == Op::Min || op == Op::Max || op == Op::Pow || op == Op::Atan2 ||
                         op == Op::Hypot || op == Op::Copysign;
  if (!op || !is_float(type) || arguments.size() != (op == Op::Fma ? 3U : is_binary ? 2U : 1U)) return {};
  for (size_t k = 0; k < arguments.size(); ++k) arguments[k] = converted(arguments[k], types[k], type);
  if (name == "round" || name == "roundf") return rounded_away(arguments[0]);
  if (op == Op::Min || op == Op::Max) program_.assumptions.insert(kNoNaN);
  return apply(*op, std::move(arguments));
}

}  // namespace tdslc::lift
