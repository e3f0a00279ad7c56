// The language's arithmetic on single values, for folding constants and for the interpreters.
#pragma once

#include <cstdint>

#include "compiler/base/type.h"
#include "compiler/tensor/value.h"

namespace tdslc::tensor {

// A value of any element type, which is kept elsewhere. The members that the type does not use are 0.
struct Scalar {
  int64_t integer = 0;  // an integer or bool; a u64 keeps its bits
  double real = 0;      // a float, exactly
  double imag = 0;
};

int64_t wrap(Type type, int64_t value);    // into an integer type or bool
double round_to(Type type, double value);  // to a float type, to nearest even

// As the language casts.
Scalar convert(Type to, Type from, const Scalar& value);

// The bits in memory, for any type but c128. NaNs keep theirs.
uint64_t to_bits(Type type, const Scalar& value);
Scalar from_bits(Type type, uint64_t bits);

// An operation from Add to Conj, whose first operand has the given type. It ignores operands that it lacks.
Scalar compute(Op op, Type type, const Scalar& a, const Scalar& b = {}, const Scalar& c = {});

// Between a Scalar and a constant node.
Scalar scalar_of(Value constant);
Value constant(Type type, const Scalar& value);

}  // namespace tdslc::tensor
