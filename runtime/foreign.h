// Calls of imported C++ functions. Comes after the target's kernel.h, and before the imported headers.
#pragma once

#include "runtime/cuda_words.h"
#include "runtime/scalar.h"

#ifdef __CUDACC__
#define TDSL_CALLER __device__ __forceinline__
#else
#define TDSL_CALLER TDSL_INLINE
#endif

namespace tdsl {

// The function's result where `is_wanted`. Elsewhere it is not called, and the result is 0.
template <class Result, class Function, class... Arguments>
TDSL_CALLER Result call(Function function, bool is_wanted, Arguments... arguments) {
  return is_wanted ? static_cast<Result>(function(arguments...)) : Result{};
}

template <class Result, class Function, int N, class... Arguments>
TDSL_CALLER Vec<Result, N> call(Function function, Vec<bool, N> is_wanted, Vec<Arguments, N>... arguments) {
  Vec<Result, N> result(Result{});
#ifdef __CUDACC__
#pragma unroll
#endif
  for (int i = 0; i < N; ++i)
    set_lane(result, i, call<Result>(function, lane(is_wanted, i), lane(arguments, i)...));
  return result;
}

}  // namespace tdsl
