#include "compiler/check/builtins.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <numbers>
#include <span>

#include "compiler/check/expressions.h"
#include "compiler/check/operators.h"
#include "compiler/check/reductions.h"
#include "compiler/check/sequences.h"

namespace tdslc::check {
namespace {

struct Call {
  Context& context;
  const std::string& name;
  Op op;
  std::span<const Operand> arguments;
  const Location& location;

  std::string quoted() const { return say("'{}'", name); }
  Operand apply(Typing typing) const { return apply_in(context, op, typing, arguments, location); }
};

Operand float_or_complex_function(const Call& call) {
  return call.apply(float_type(call.arguments, call.quoted(), call.location));
}

Operand float_function(const Call& call) {
  const Typing typing = float_type(call.arguments, call.quoted(), call.location);
  expect_real(typing, call.quoted(), call.location);
  return call.apply(typing);
}

Operand absolute(const Call& call) {
  const Operand& x = call.arguments[0];
  if (x.value.op() == Op::Index)
    return {tensor::index(sym::max(x.value.index(), -x.value.index())), x.is_untyped, x.shape};
  return call.apply(arithmetic_type(call.arguments, call.location));
}

Operand sign(const Call& call) {
  const Typing typing = arithmetic_type(call.arguments, call.location);
  expect_real(typing, call.quoted(), call.location);
  return call.apply(typing);
}

// min and max of any number, and clamp(x, low, high) as min(max(x, low), high).
Operand extreme(const Call& call) {
  const Typing typing = arithmetic_type(call.arguments, call.location);
  expect_real(typing, call.quoted(), call.location);
  Operand result = call.arguments[0];
  for (size_t k = 1; k < call.arguments.size(); ++k) {
    const Op op = call.name == "clamp" && k == 1 ? Op::Max : call.op;
    result = apply_in(call.context, op, typing, std::array{result, call.arguments[k]}, call.location);
  }
  return result;
}

// real, imag and conj take real floats too, so that one function serves both kinds.
Operand complex_part(const Call& call) {
  const Typing typing = float_type(call.arguments, call.quoted(), call.location);
  if (is_complex(typing.type)) return call.apply(typing);
  const Operand& x = call.arguments[0];
  const Value value = call.op == Op::Imag ? tensor::number(typing.type, 0)
                                          : converted(call.context, x, typing.type, call.location);
  return {value, typing.is_untyped, x.shape};
}

void expect_integers(const Call& call) {
  for (const Operand& argument : call.arguments) {
    if (is_integer(as_number(argument).type())) continue;
    fail(argument.source != nullptr ? argument.source->location : call.location,
         say("{} takes integers, but is given {}", call.quoted(), type_words(argument)),
         cast_advice(argument, Type::I64));
  }
}

Operand count_bits(const Call& call) {
  expect_integers(call);
  const Operand x = as_number(call.arguments[0]);
  return {tensor::apply(call.op, {x.value}), false, x.shape};
}

Operand random_number(const Call& call) {
  expect_integers(call);
  std::vector<Value> words;
  for (const Operand& argument : call.arguments) words.push_back(tensor::cast(Type::I64, argument.value));
  return {tensor::apply(call.op, words), false, common_shape(call.context, call.arguments, call.location)};
}

Operand tf32(const Call& call) {
  const Operand& x = call.arguments[0];
  return {tensor::apply(Op::Tf32, {cast_value(call.context, x, Type::F32)}), false, x.shape};
}

Operand stop_gradient(const Call& call) {
  const Operand& x = call.arguments[0];
  return {x.is_untyped ? x.value : tensor::apply(Op::StopGrad, {x.value}), x.is_untyped, x.shape};
}

struct Function {
  Op op;
  Operand (*check)(const Call&);
  size_t least = 1, most = 1;  // arguments
};

const std::map<std::string, Function>& functions() {
  static const std::map<std::string, Function> kFunctions = [] {
    constexpr size_t kAny = std::numeric_limits<size_t>::max();
    std::map<std::string, Function> table = {{"clamp", {Op::Min, extreme, 3, 3}}};
    const auto add = [&](std::initializer_list<Op> ops, Operand (*check)(const Call&), size_t least,
                         size_t most) {
      for (const Op op : ops) table.emplace(tensor::name_of(op), Function{op, check, least, most});
    };
    add({Op::Floor, Op::Ceil,  Op::Round, Op::Trunc, Op::Rsqrt,  Op::Cbrt,  Op::Exp2,  Op::Expm1,   Op::Log2,
         Op::Log10, Op::Log1p, Op::Sin,   Op::Cos,   Op::Tan,    Op::Asin,  Op::Acos,  Op::Atan,    Op::Sinh,
         Op::Cosh,  Op::Tanh,  Op::Erf,   Op::Erfc,  Op::Lgamma, Op::IsNan, Op::IsInf, Op::IsFinite},
        float_function, 1, 1);
    add({Op::Atan2, Op::Hypot, Op::Copysign, Op::Complex}, float_function, 2, 2);
    add({Op::Fma}, float_function, 3, 3);
    add({Op::Sqrt, Op::Exp, Op::Log}, float_or_complex_function, 1, 1);
    add({Op::Abs}, absolute, 1, 1);
    add({Op::Sign}, sign, 1, 1);
    add({Op::Min, Op::Max}, extreme, 2, kAny);
    add({Op::Real, Op::Imag, Op::Conj}, complex_part, 1, 1);
    add({Op::Popcount, Op::Clz}, count_bits, 1, 1);
    add({Op::RandomBits, Op::Uniform, Op::Normal}, random_number, 1, 5);
    add({Op::Tf32}, tf32, 1, 1);
    add({Op::StopGrad}, stop_gradient, 1, 1);
    return table;
  }();
  return kFunctions;
}

Operand bitcast(const std::vector<Object>& arguments, const Location& location) {
  const Type* to = arguments.size() == 2 ? std::get_if<Type>(&arguments[1]) : nullptr;
  if (to == nullptr) fail(location, "'bitcast' takes a value and an element type", "write bitcast(x, u32)");
  const Operand x = expect_operand(arguments[0], location);
  if (x.is_untyped) {
    fail(location, say("'bitcast' needs a typed value, but is given {}", type_words(x)),
         cast_advice(x, is_integer(x.type()) ? Type::U32 : Type::F32) + ", or cast it to another type");
  }
  if (x.type() == Type::Bool || *to == Type::Bool)
    fail(location, "'bitcast' does not take bool", "cast with u8(x) or bool(x)");
  if (bytes_of(x.type()) != bytes_of(*to)) {
    fail(location, say("'bitcast' needs types of one width, but {} has {} bits and {} has {}", x.type(),
                       8 * bytes_of(x.type()), *to, 8 * bytes_of(*to)));
  }
  return {tensor::bitcast(*to, x.value), false, x.shape};
}

[[noreturn]] void fail_on_count(const std::string& name, const Function& function, size_t given,
                                const Location& location) {
  if (function.check == random_number) {
    fail(location,
         say("'{}' takes a seed and up to four counters, but is given {}", name, counted(given, "argument")));
  }
  const bool is_open = function.most > function.least;
  fail(location,
       say("'{}' takes {}{}, but is given {}", name, counted(function.least, "argument"),
           is_open ? " or more" : "", given),
       is_open ? say("to reduce over an index, write {}[i](x[i])", name) : "");
}

}  // namespace

const std::vector<std::string>& builtin_names() {
  static const std::vector<std::string> kNames = [] {
    std::vector<std::string> names = {"inf", "nan", "pi", "bitcast", "einsum", "grad", "vjp"};
    for (const auto& [name, function] : functions()) names.push_back(name);
    for (const std::string_view name : sequence_function_names()) names.emplace_back(name);
    for (const std::string_view name : reducer_names()) names.emplace_back(name);
    std::ranges::sort(names);
    return names;
  }();
  return kNames;
}

std::optional<Object> find_builtin(const std::string& name) {
  using Limits = std::numeric_limits<double>;
  if (name == "inf") return untyped(tensor::number(Type::F64, Limits::infinity()));
  if (name == "nan") return untyped(tensor::number(Type::F64, Limits::quiet_NaN()));
  if (name == "pi") return untyped(tensor::number(Type::F64, std::numbers::pi));
  if (std::ranges::binary_search(builtin_names(), name)) return Builtin{name};
  return std::nullopt;
}

Operand call_builtin(Context& context, const std::string& name, const std::vector<Object>& arguments,
                     const Location& location) {
  if (is_sequence_function(name)) return call_sequence_function(context, name, arguments, location);
  if (name == "bitcast") return bitcast(arguments, location);
  if (name == "grad" || name == "vjp") {
    fail(location, say("'{}' defines a function, so it stands at the top level", name),
         say("write 'def g = {}(f, x)', and call g", name));
  }
  if (name == "einsum") fail(location, "'einsum' is not a function of scalars");
  const auto found = functions().find(name);
  if (found == functions().end()) {
    fail(location, say("'{}' is a reducer, and names the indices that it runs over", name),
         say("write {}[i](x[i])", name));
  }
  const Function& function = found->second;
  if (arguments.size() < function.least || arguments.size() > function.most) {
    fail_on_count(name, function, arguments.size(), location);
  }
  std::vector<Operand> operands;
  operands.reserve(arguments.size());
  for (const Object& argument : arguments) operands.push_back(expect_operand(argument, location));
  return function.check({context, name, function.op, operands, location});
}

Operand call_cast(Context& context, Type to, const std::vector<Object>& arguments, const Location& location) {
  if (arguments.size() != 1)
    fail(location, say("a cast takes 1 argument, but is given {}", arguments.size()));
  const Operand x = expect_operand(arguments[0], location);
  return {cast_value(context, x, to), false, x.shape};
}

}  // namespace tdslc::check
