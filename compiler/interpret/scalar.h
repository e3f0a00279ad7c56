// One operation on single values.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "compiler/tensor/scalar.h"

namespace tdslc::interpret {

using tensor::Scalar;

// Any operation from Select on. `type` is the result's, and `operand_type` that of the first operand.
Scalar evaluate(tensor::Op op, Type type, Type operand_type, std::span<const Scalar> operands);
// The node's operation, on these values of its operands.
Scalar evaluate(tensor::Value node, std::span<const Scalar> operands);

// Philox4x32-10.
std::array<uint32_t, 4> philox(std::array<uint32_t, 2> key, std::array<uint32_t, 4> block);

}  // namespace tdslc::interpret
