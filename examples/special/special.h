// A user's own C++: functions that TDSL does not have.
#pragma once

#include <cmath>

#ifdef __CUDACC__
#define SPECIAL_FUNCTION __host__ __device__ inline
#else
#define SPECIAL_FUNCTION inline
#endif

namespace special {

constexpr double kRootOfPi = 1.7724538509055160273;

// exp(x * x) * erfc(x), which stays finite where its factors overflow and vanish.
template <class Real>
SPECIAL_FUNCTION Real erfcx(Real x) {
  if (x < 5) return std::exp(x * x) * std::erfc(x);
  Real fraction = x;
  for (int k = 24; k > 0; --k) fraction = x + Real(k) / 2 / fraction;
  return 1 / (Real(kRootOfPi) * fraction);
}

}  // namespace special
