#include "compiler/simulate/operations.h"

#include <cmath>
#include <type_traits>

#include "compiler/interpret/scalar.h"
#include "compiler/symbolic/integers.h"
#include "runtime/numbers.h"

namespace tdslc::simulate {
namespace {

using tensor::Op;

// The warp-wide form of a function of one, two or three Ts.
template <class T, class Function>
WarpOperation lanewise(Function /*stateless*/) {
  return [](Register& result, const Register& a, const Register& b, const Register& c) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      const T x = from_bits<T>(a[lane]);
      if constexpr (std::is_invocable_v<Function, T>) {
        result[lane] = to_bits(Function()(x));
      } else if constexpr (std::is_invocable_v<Function, T, T>) {
        result[lane] = to_bits(Function()(x, from_bits<T>(b[lane])));
      } else {
        result[lane] = to_bits(Function()(x, from_bits<T>(b[lane]), from_bits<T>(c[lane])));
      }
    }
  };
}

template <class T>
WarpOperation comparison(Op op) {
  switch (op) {
    case Op::Equal:
      return lanewise<T>([](T a, T b) { return a == b; });
    case Op::NotEqual:
      return lanewise<T>([](T a, T b) { return a != b; });
    case Op::Less:
      return lanewise<T>([](T a, T b) { return a < b; });
    case Op::LessEqual:
      return lanewise<T>([](T a, T b) { return a <= b; });
    // A NaN is the one value that differs from itself, and it propagates.
    case Op::Min:
      return lanewise<T>([](T a, T b) { return a < b || a != a ? a : b; });
    case Op::Max:
      return lanewise<T>([](T a, T b) { return a > b || a != a ? a : b; });
    default:
      return nullptr;
  }
}

template <class T>
WarpOperation float_operation(Op op) {
  switch (op) {
    case Op::Add:
      return lanewise<T>([](T a, T b) { return a + b; });
    case Op::Sub:
      return lanewise<T>([](T a, T b) { return a - b; });
    case Op::Mul:
      return lanewise<T>([](T a, T b) { return a * b; });
    case Op::Div:
      return lanewise<T>([](T a, T b) { return a / b; });
    case Op::Fma:
      return lanewise<T>([](T a, T b, T c) { return std::fma(a, b, c); });
    case Op::Neg:
      return lanewise<T>([](T a) { return -a; });
    case Op::Abs:
      return lanewise<T>([](T a) { return std::abs(a); });
    case Op::Exp:
      return lanewise<T>([](T a) { return std::exp(a); });
    case Op::Exp2:
      return lanewise<T>([](T a) { return std::exp2(a); });
    case Op::IsNan:
      return lanewise<T>([](T a) { return std::isnan(a); });
    default:
      return comparison<T>(op);
  }
}

template <class T>
WarpOperation integer_operation(Op op) {
  using U = std::make_unsigned_t<T>;  // which wraps
  switch (op) {
    case Op::Add:
      return lanewise<U>([](U a, U b) { return a + b; });
    case Op::Sub:
      return lanewise<U>([](U a, U b) { return a - b; });
    case Op::Mul:
      return lanewise<U>([](U a, U b) { return a * b; });
    case Op::Fma:
      return lanewise<U>([](U a, U b, U c) { return a * b + c; });
    case Op::And:
      return lanewise<U>([](U a, U b) { return a & b; });
    case Op::Or:
      return lanewise<U>([](U a, U b) { return a | b; });
    case Op::Xor:
      return lanewise<U>([](U a, U b) { return a ^ b; });
    default:
      return comparison<T>(op);
  }
}

bool is_power_of_two(int64_t n) { return n > 0 && (n & (n - 1)) == 0; }

WarpOperation index_operation(Op op) {
  if (op == Op::FloorDiv) {
    return lanewise<int64_t>([](int64_t a, int64_t b) {
      return is_power_of_two(b) ? a >> std::countr_zero(static_cast<uint64_t>(b)) : sym::floor_quotient(a, b);
    });
  }
  if (op == Op::Mod) {
    return lanewise<int64_t>(
        [](int64_t a, int64_t b) { return is_power_of_two(b) ? a & (b - 1) : sym::floor_remainder(a, b); });
  }
  return integer_operation<int64_t>(op);
}

WarpOperation logic_operation(Op op) {
  if (op == Op::Not) return lanewise<uint64_t>([](uint64_t a) { return ~a & 1; });
  return op == Op::And || op == Op::Or || op == Op::Xor ? integer_operation<int64_t>(op) : nullptr;
}

template <class To, class From>
WarpOperation conversion() {
  return lanewise<From>([](From a) { return static_cast<To>(a); });
}

WarpOperation cast_operation(Type to, Type from) {
  if (to == Type::F32 && from == Type::BF16) return conversion<float, tdsl::bf16>();
  if (to == Type::F32 && from == Type::F16) return conversion<float, tdsl::f16>();
  if (to == Type::F32 && from == Type::I8) return conversion<float, int8_t>();
  if (to == Type::F32 && from == Type::F64) return conversion<float, double>();
  if (to == Type::F64 && from == Type::F32) return conversion<double, float>();
  if (to == Type::BF16 && from == Type::F32) return conversion<tdsl::bf16, float>();
  if (to == Type::I64 && from == Type::I32) return conversion<int64_t, int32_t>();
  return nullptr;
}

}  // namespace

WarpOperation fast_operation(Op op, Type result, Type operand) {
  if (op == Op::Cast) return cast_operation(result, operand);
  if (op == Op::Bitcast) return lanewise<uint64_t>([](uint64_t a) { return a; });
  if (op == Op::Select) {
    return lanewise<uint64_t>(
        [](uint64_t condition, uint64_t yes, uint64_t no) { return condition & 1 ? yes : no; });
  }
  switch (operand) {
    case Type::Bool:
      return logic_operation(op);
    case Type::I32:
      return integer_operation<int32_t>(op);
    case Type::U32:
      return integer_operation<uint32_t>(op);
    case Type::I64:
      return index_operation(op);
    case Type::F32:
      return float_operation<float>(op);
    case Type::F64:
      return float_operation<double>(op);
    default:
      return nullptr;
  }
}

uint64_t apply_to_bits(Op op, Type result, std::span<const Type> types, std::span<const uint64_t> bits) {
  std::array<tensor::Scalar, kMostOperands> operands;
  for (size_t place = 0; place < bits.size(); ++place)
    operands.at(place) = tensor::from_bits(types[place], bits[place]);
  return bits_of(result, interpret::evaluate(op, result, types[0], {operands.data(), bits.size()}));
}

uint64_t bits_of(Type type, const tensor::Scalar& value) {
  return tensor::to_bits(type, value) & (~uint64_t{0} >> (64 - 8 * bytes_of(type)));
}

uint64_t bits_of(tensor::Value constant) { return bits_of(constant.type(), tensor::scalar_of(constant)); }

}  // namespace tdslc::simulate
