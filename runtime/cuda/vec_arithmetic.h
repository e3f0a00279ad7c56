// Operations on a thread's vector that are the scalar ones in each lane, and reductions across its lanes.
#pragma once

#include "runtime/cuda/vec_type.h"

namespace tdsl {
inline namespace vec_cuda {

// min and max, where no operand is a negation: see select in scalar.h.
TDSL_SCALAR int32_t lesser(int32_t a, int32_t b) { return b < a ? b : a; }
TDSL_SCALAR int32_t greater(int32_t a, int32_t b) { return b > a ? b : a; }

#define TDSL_UNARY(Result, name)                 \
  template <class T, int N>                      \
  TDSL_SCALAR Vec<Result, N> name(Vec<T, N> x) { \
    TDSL_RETURN_LANES(Result, tdsl::name(x[i])); \
  }

#define TDSL_BINARY(name)                                \
  template <class T, int N>                              \
  TDSL_SCALAR Vec<T, N> name(Vec<T, N> a, Vec<T, N> b) { \
    TDSL_RETURN_LANES(T, tdsl::name(a[i], b[i]));        \
  }

#define TDSL_PREFIX(op)                            \
  template <class T, int N>                        \
  TDSL_SCALAR Vec<T, N> operator op(Vec<T, N> x) { \
    TDSL_RETURN_LANES(T, op x[i]);                 \
  }

#define TDSL_INFIX(Result, op)                                       \
  template <class T, int N>                                          \
  TDSL_SCALAR Vec<Result, N> operator op(Vec<T, N> a, Vec<T, N> b) { \
    TDSL_RETURN_LANES(Result, a[i] op b[i]);                         \
  }

// As a tree, so that the chain of dependent instructions is short.
#define TDSL_REDUCTION(name, merge)                                                  \
  template <class T, int N>                                                          \
  TDSL_SCALAR T name(Vec<T, N> v) {                                                  \
    if constexpr (N == 1) {                                                          \
      return v[0];                                                                   \
    } else {                                                                         \
      Vec<T, N / 2> pairs = {};                                                      \
      TDSL_UNROLL                                                                    \
      for (int i = 0; i < N / 2; ++i) pairs.set(i, tdsl::merge(v[i], v[i + N / 2])); \
      return name(pairs);                                                            \
    }                                                                                \
  }

TDSL_PREFIX(-)
TDSL_PREFIX(~)
TDSL_PREFIX(!)
TDSL_INFIX(T, +)
TDSL_INFIX(T, -)
TDSL_INFIX(T, *)
TDSL_INFIX(T, /)
TDSL_INFIX(T, &)
TDSL_INFIX(T, |)
TDSL_INFIX(T, ^)
TDSL_INFIX(bool, ==)
TDSL_INFIX(bool, !=)
TDSL_INFIX(bool, <)
TDSL_INFIX(bool, <=)
TDSL_INFIX(bool, >)
TDSL_INFIX(bool, >=)
TDSL_UNARY(T, neg)
TDSL_UNARY(T, abs)
TDSL_UNARY(T, sign)
TDSL_UNARY(T, floor)
TDSL_UNARY(T, ceil)
TDSL_UNARY(T, round)
TDSL_UNARY(T, trunc)
TDSL_UNARY(T, tf32)
TDSL_UNARY(T, sqrt)
TDSL_UNARY(T, rsqrt)
TDSL_UNARY(T, cbrt)
TDSL_UNARY(T, exp)
TDSL_UNARY(T, exp2)
TDSL_UNARY(T, expm1)
TDSL_UNARY(T, log)
TDSL_UNARY(T, log2)
TDSL_UNARY(T, log10)
TDSL_UNARY(T, log1p)
TDSL_UNARY(T, sin)
TDSL_UNARY(T, cos)
TDSL_UNARY(T, tan)
TDSL_UNARY(T, asin)
TDSL_UNARY(T, acos)
TDSL_UNARY(T, atan)
TDSL_UNARY(T, sinh)
TDSL_UNARY(T, cosh)
TDSL_UNARY(T, tanh)
TDSL_UNARY(T, erf)
TDSL_UNARY(T, erfc)
TDSL_UNARY(T, lgamma)
TDSL_UNARY(bool, isnan)
TDSL_UNARY(bool, isinf)
TDSL_UNARY(bool, isfinite)
TDSL_UNARY(int32_t, popcount)
TDSL_UNARY(int32_t, clz)
TDSL_BINARY(add)
TDSL_BINARY(sub)
TDSL_BINARY(mul)
TDSL_BINARY(divide)
TDSL_BINARY(floordiv)
TDSL_BINARY(mod)
TDSL_BINARY(pow)
TDSL_BINARY(min)
TDSL_BINARY(max)
TDSL_BINARY(shift_left)
TDSL_BINARY(shift_right)
TDSL_BINARY(atan2)
TDSL_BINARY(hypot)
TDSL_BINARY(copysign)
TDSL_REDUCTION(reduce_add, add)
TDSL_REDUCTION(reduce_min, min)
TDSL_REDUCTION(reduce_max, max)

#undef TDSL_UNARY
#undef TDSL_BINARY
#undef TDSL_PREFIX
#undef TDSL_INFIX
#undef TDSL_REDUCTION

template <class T, int N>
TDSL_SCALAR Vec<T, N> fma(Vec<T, N> a, Vec<T, N> b, Vec<T, N> c) {
  TDSL_RETURN_LANES(T, tdsl::fma(a[i], b[i], c[i]));
}

}  // namespace vec_cuda
}  // namespace tdsl
