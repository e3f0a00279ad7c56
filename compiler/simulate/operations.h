// Scalar operations on the bits that registers hold.
#pragma once

#include <span>

#include "compiler/simulate/warp.h"
#include "compiler/tensor/scalar.h"

namespace tdslc::simulate {

constexpr size_t kMostOperands = 5;  // a seed and four counters

// Acts on all 32 threads, so it must be defined for any bits. It ignores the operands that it does not take.
using WarpOperation = void (*)(Register& result, const Register& a, const Register& b, const Register& c);

// A direct implementation of a common operation, or null. `operand` is the type of the last operand.
WarpOperation fast_operation(tensor::Op op, Type result, Type operand);

// Any operation on real values, as the reference interpreter does it.
uint64_t apply_to_bits(tensor::Op op, Type result, std::span<const Type> types,
                       std::span<const uint64_t> bits);

// The bits of a real value.
uint64_t bits_of(Type type, const tensor::Scalar& value);
uint64_t bits_of(tensor::Value constant);

}  // namespace tdslc::simulate
