#include "compiler/check/conversion.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "compiler/check/conditions.h"

namespace tdslc::check {
namespace {

using Limits = std::numeric_limits<int64_t>;

int64_t lowest_of(Type type) { return is_signed(type) ? Limits::min() >> (64 - 8 * bytes_of(type)) : 0; }
// No more than an i64 holds.
int64_t highest_of(Type type) {
  if (bytes_of(type) == 8) return Limits::max();
  return Limits::max() >> ((is_signed(type) ? 64 : 63) - 8 * bytes_of(type));
}

bool fits(Value constant, Type type) {
  if (constant.type() == Type::U64) return type == Type::U64;
  const int64_t number = *constant.index().constant();
  return lowest_of(type) <= number && number <= highest_of(type);
}

bool holds_exactly(Type type, const Operand& operand) {
  const Value value = operand.value;
  if (!value.is_constant() || is_complex(value.type())) return false;
  if (is_integer(type)) return is_integer(value.type()) && fits(value, type);
  if (value.type() == Type::U64) return false;
  const double number = tensor::cast(Type::F64, value).number().real();
  const bool is_whole =
      value.type() != Type::I64 || tensor::cast(Type::I64, tensor::cast(Type::F64, value)) == value;
  return std::isnan(number) || (is_whole && tensor::number(type, number).number().real() == number);
}

Type complex_of(Type type) { return part_of(type) == Type::F64 ? Type::C128 : Type::C64; }

// Before widening, as u8 beside u32 is not i32 beside u32.
std::optional<Type> mixed(Type a, Type b) {
  if (a == b) return a;
  if (is_complex(a) || is_complex(b)) return std::max(complex_of(a), complex_of(b));
  if (is_float(a) && is_float(b)) return std::max(widened(a), widened(b));
  if (is_float(a) || is_float(b)) return is_float(a) ? a : b;
  if (is_signed(a) == is_signed(b)) return bytes_of(a) > bytes_of(b) ? a : b;
  const Type with_sign = is_signed(a) ? a : b;
  const Type without = is_signed(a) ? b : a;
  if (without == Type::U64) return std::nullopt;
  return without == Type::U32 ? Type::I64 : std::max(widened(with_sign), Type::I32);
}

Type carrier_of(Type a, Type b) {
  if (is_complex(a) || is_complex(b)) return Type::C128;
  if (is_float(a) || is_float(b)) return Type::F64;
  return a == Type::U64 || b == Type::U64 ? Type::U64 : Type::I64;
}

bool is_typed_number(const Operand& operand) { return !operand.is_untyped && operand.type() != Type::Bool; }

const Operand& first_typed(std::span<const Operand> operands) {
  return *std::ranges::find_if(operands, is_typed_number);
}

// Converts an untyped value. The cast goes to the leaves of a choice, so that a choice between literals
// costs no f64 or i64 arithmetic, and each integer leaf is seen to fit.
class UntypedConversion {
 public:
  UntypedConversion(Context& context, Type to, const Location* must_fit_at)
      : context_(context), to_(to), must_fit_at_(must_fit_at) {}

  Value convert(Value value, int depth = 0) {
    constexpr int kDeepestChoice = 300;
    if (value.type() == to_) return value;
    if (depth > kDeepestChoice) return tensor::cast(to_, value);
    if (const auto found = done_.find(value); found != done_.end()) return found->second;
    const Value result = convert_node(value, depth + 1);
    done_.emplace(value, result);
    return result;
  }

 private:
  Value convert_node(Value value, int depth) {
    if (value.op() == Op::Select) {
      const Value yes = convert_under(value[0], value[1], depth);
      return tensor::select(value[0], yes, convert_under(tensor::negated(value[0]), value[2], depth));
    }
    if (value.op() == Op::Checked)
      return tensor::checked(convert(value[0], depth), value[1], value[2], value.id());
    if (value.op() == Op::Cast && value[0].type() == Type::Bool) return tensor::cast(to_, value[0]);
    if (const Value cells = value.op() == Op::Read ? context_.builder.cells_of_table(value.id()) : Value()) {
      const tensor::Tensor table = context_.builder.function.tensors[value.id()];
      const TensorId id = context_.builder.table(convert(cells, depth), table.shape, table.name);
      return tensor::read(id, to_, {value.subscripts().begin(), value.subscripts().end()}, value.guard());
    }
    if (must_fit_at_ != nullptr && is_integer(to_)) check_fit(value);
    return tensor::cast(to_, value);
  }

  Value convert_under(Value condition, Value value, int depth) {
    if (context_.is_survey || value.op() != Op::Index || value.is_constant()) return convert(value, depth);
    const Under under(context_, condition);
    return convert_node(value, depth);
  }

  void check_fit(Value value) const {
    if (value.is_constant() && !fits(value, to_)) {
      const bool is_large = value.type() == Type::U64;
      const std::string number =
          is_large ? words_for(static_cast<uint64_t>(value.integer())) : words_for(value.index());
      fail(*must_fit_at_, say("the integer {} does not fit in {}", number, to_),
           say("cast the other value to a type that holds it, or write {}({}) to wrap it", to_, number));
    }
    if (value.is_constant() || value.op() != Op::Index || context_.is_survey) return;
    const sym::Expr size = value.index();
    if (size.uses_indices()) return;
    const std::string message = say("{} meets a value of type {}, so it must fit in that type", size, to_);
    for (const sym::Expr slack : {size - lowest_of(to_), highest_of(to_) - size}) {
      if (bytes_of(to_) == 8 && slack != size) continue;
      if (context_.facts().proves_nonnegative(slack)) continue;
      context_.builder.require_quietly(is_nonnegative(slack), message, *must_fit_at_);
    }
  }

  Context& context_;
  Type to_;
  const Location* must_fit_at_;
  std::unordered_map<Value, Value> done_;
};

}  // namespace

Operand as_number(const Operand& operand) {
  if (operand.type() != Type::Bool) return operand;
  return {.value = tensor::cast(Type::I64, operand.value),
          .is_untyped = true,
          .shape = operand.shape,
          .source = operand.source};
}

Type default_type(const Operand& operand) {
  if (!operand.is_untyped) return operand.type();
  if (is_complex(operand.type())) return Type::C64;
  return is_float(operand.type()) ? Type::F32 : Type::I64;
}

std::string cast_advice(const Operand& operand, Type to) {
  return operand.source != nullptr ? say("write {}({})", to, *operand.source) : say("write {}(...)", to);
}

Typing arithmetic_type(std::span<const Operand> operands, const Location& location) {
  std::optional<Type> type;
  Type carrier = Type::I64;
  for (const Operand& operand : operands) {
    if (!is_typed_number(operand)) {
      carrier = carrier_of(carrier, operand.type());
      continue;
    }
    const std::optional<Type> both = type ? mixed(*type, operand.type()) : operand.type();
    if (!both) {
      fail(location, say("no integer type holds both {} and {}", *type, operand.type()),
           "cast one side: " + cast_advice(operand, *type));
    }
    type = both;
  }
  if (!type) return {carrier, true};
  if (is_integer(*type) && !is_integer(carrier)) {
    const Operand& integer = first_typed(operands);
    fail(
        location,
        say("a float literal meets an integer of type {}, and no float precision is guessed", integer.type()),
        cast_advice(integer, Type::F32) + ", or cast it to another float type");
  }
  return {is_complex(carrier) ? complex_of(*type) : widened(*type), false};
}

Typing float_type(std::span<const Operand> operands, const std::string& what, const Location& location) {
  const auto is_typed_float = [](const Operand& each) {
    return is_typed_number(each) && !is_integer(each.type());
  };
  if (std::ranges::any_of(operands, is_typed_number) && std::ranges::none_of(operands, is_typed_float)) {
    const Operand& integer = first_typed(operands);
    fail(location,
         say("{} needs a float, but is given {}, and no float precision is guessed", what, integer.type()),
         cast_advice(integer, Type::F32) + (what == "'/'" ? ", or use '//' to divide integers" : ""));
  }
  const Typing typing = arithmetic_type(operands, location);
  return is_integer(typing.type) ? Typing{Type::F64, true} : typing;
}

Typing shared_type(std::span<const Operand> operands, const Location& location) {
  if (std::ranges::none_of(operands, is_typed_number)) {
    const bool all_bool =
        std::ranges::all_of(operands, [](const Operand& each) { return each.type() == Type::Bool; });
    return all_bool && !operands.empty() ? Typing{Type::Bool, false} : arithmetic_type(operands, location);
  }
  const Type type = first_typed(operands).type();
  const auto shares = [&](const Operand& each) {
    return is_typed_number(each) ? each.type() == type : holds_exactly(type, as_number(each));
  };
  if (widened(type) != type && std::ranges::all_of(operands, shares)) return {type, false};
  return arithmetic_type(operands, location);
}

bool equal_shapes(const sym::Facts& facts, const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b,
                            [&](sym::Expr one, sym::Expr other) { return facts.proves_equal(one, other); });
}

Shape common_shape(const Context& context, std::span<const Operand> operands, const Location& location) {
  Shape shape;
  for (const Operand& operand : operands) {
    if (shape.empty()) shape = operand.shape;
    if (operand.is_scalar() || equal_shapes(context.builder.facts, shape, operand.shape)) continue;
    fail(location, say("whole tensors must have equal shapes, but these are {} and {}", shape, operand.shape),
         shape.size() == operand.shape.size()
             ? "sizes are equal only if that can be proved; 'require' adds facts about them"
             : "nothing is broadcast: use indices, as in y[i, j] = x[i, j] + b[j]");
  }
  return shape;
}

Value converted(Context& context, const Operand& operand, Type to, const Location& location) {
  if (!operand.is_untyped) return tensor::cast(to, operand.value);
  return UntypedConversion(context, to, &location).convert(operand.value);
}

Value cast_value(Context& context, const Operand& operand, Type to) {
  if (!operand.is_untyped) return tensor::cast(to, operand.value);
  return UntypedConversion(context, to, nullptr).convert(operand.value);
}

Value assigned(Context& context, const Operand& operand, Type to, const std::string& target,
               const Location& location) {
  const Type from = operand.type();
  const bool needs_cast = (to == Type::Bool && from != Type::Bool) || (is_complex(from) && !is_complex(to)) ||
                          (is_float(from) && is_integer(to));
  if (needs_cast) {
    std::string help = cast_advice(operand, to);
    if (is_complex(from)) help = "take real(...) or abs(...)";
    if (to == Type::Bool)
      help = operand.value.is_constant() ? "write true or false" : help + ", or compare it with 0";
    fail(location,
         say("{} is {}, and {} does not convert to that without a cast", target, to, type_words(operand)),
         help);
  }
  return converted(context, operand, to, location);
}

Operand typed(Context& context, const Operand& operand, const Location& location) {
  if (!operand.is_untyped) return operand;
  return {.value = converted(context, operand, default_type(operand), location),
          .shape = operand.shape,
          .source = operand.source};
}

}  // namespace tdslc::check
