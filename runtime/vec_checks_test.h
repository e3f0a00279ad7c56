// Checks of a target's vectors against the scalars and against the C library's long double functions.
// Include a vec.h first. Each check returns its first few failures as text, and needs no test framework, so
// that it also runs under an emulator or on a bare GPU machine.
#pragma once

#include "runtime/vec_samples_test.h"

namespace tdsl::checks {

#define TDSL_CHECKED(Name, ...)                                                  \
  struct Name {                                                                  \
    template <class V>                                                           \
    TDSL_HOST_DEVICE auto operator()([[maybe_unused]] V a, [[maybe_unused]] V b, \
                                     [[maybe_unused]] V c) const {               \
      return __VA_ARGS__;                                                        \
    }                                                                            \
  }

TDSL_CHECKED(Plus, a + b);
TDSL_CHECKED(Minus, a - b);
TDSL_CHECKED(Times, a* b);
TDSL_CHECKED(Over, a / b);
TDSL_CHECKED(Negative, -a);
TDSL_CHECKED(And, V(a& b));
TDSL_CHECKED(Or, V(a | b));
TDSL_CHECKED(Xor, V(a ^ b));
TDSL_CHECKED(Complement, ~a);
TDSL_CHECKED(Not, !a);
TDSL_CHECKED(Equal, a == b);
TDSL_CHECKED(NotEqual, a != b);
TDSL_CHECKED(Less, a < b);
TDSL_CHECKED(LessEqual, a <= b);
TDSL_CHECKED(Fma, tdsl::fma(a, b, c));
TDSL_CHECKED(Select, tdsl::select(tdsl::cast<bool>(a), b, c));
TDSL_CHECKED(Turn,
             tdsl::select(tdsl::real(a) < tdsl::imag(a), b, tdsl::complex(tdsl::imag(c), tdsl::real(c))));
TDSL_CHECKED(RandomBits, tdsl::random_bits(a, b, c) ^ tdsl::random_bits(c));
TDSL_CHECKED(Uniform, tdsl::uniform(a, b, c, a, b));
TDSL_CHECKED(Neg, tdsl::neg(a));
TDSL_CHECKED(Abs, tdsl::abs(a));
TDSL_CHECKED(Sign, tdsl::sign(a));
TDSL_CHECKED(Popcount, tdsl::popcount(a));
TDSL_CHECKED(Clz, tdsl::clz(a));
TDSL_CHECKED(Isnan, tdsl::isnan(a));
TDSL_CHECKED(Isinf, tdsl::isinf(a));
TDSL_CHECKED(Isfinite, tdsl::isfinite(a));
TDSL_CHECKED(Floor, tdsl::floor(a));
TDSL_CHECKED(Ceil, tdsl::ceil(a));
TDSL_CHECKED(Round, tdsl::round(a));
TDSL_CHECKED(Trunc, tdsl::trunc(a));
TDSL_CHECKED(Tf32, tdsl::tf32(a));
TDSL_CHECKED(Sqrt, tdsl::sqrt(a));
TDSL_CHECKED(Add, tdsl::add(a, b));
TDSL_CHECKED(Sub, tdsl::sub(a, b));
TDSL_CHECKED(Mul, tdsl::mul(a, b));
TDSL_CHECKED(Floordiv, tdsl::floordiv(a, b));
TDSL_CHECKED(Mod, tdsl::mod(a, b));
TDSL_CHECKED(Min, tdsl::min(a, b));
TDSL_CHECKED(Max, tdsl::max(a, b));
TDSL_CHECKED(ShiftLeft, tdsl::shift_left(a, b));
TDSL_CHECKED(ShiftRight, tdsl::shift_right(a, b));
TDSL_CHECKED(Copysign, tdsl::copysign(a, b));
template <class To>
TDSL_CHECKED(Cast, tdsl::cast<To>(a));
template <class To>
TDSL_CHECKED(Bitcast, tdsl::bitcast<To>(a));

template <class Target>
std::string arithmetic() {
  return run_all({
      same_as_scalars<Target, Floats, Plus, Minus, Times, Over, Negative, Fma, Sqrt, Copysign, Isnan, Isinf,
                      Isfinite, Floor, Ceil, Round, Trunc>,
      same_as_scalars<Target, Types<float>, Tf32>,
      same_as_scalars<Target, Floats, Equal, NotEqual, Less, LessEqual, Abs, Sign, Min, Max, Floordiv, Mod>,
      same_as_scalars<Target, Integers, Equal, NotEqual, Less, LessEqual, Abs, Sign, Min, Max, Floordiv, Mod>,
      same_as_scalars<Target, Integers, Add, Sub, Mul, Neg, And, Or, Xor, Complement, ShiftLeft, ShiftRight,
                      Popcount, Clz>,
      same_as_scalars<Target, NarrowIntegers, Popcount, Clz>,
      same_as_scalars<Target, Types<bool>, And, Or, Xor, Not, Equal, NotEqual, Less, LessEqual>,
      same_as_scalars<Target, Reals, Select>,
      same_as_scalars<Target, Types<c64, c128>, Turn>,
  });
}

template <class Target, class... To>
std::string casts_to(Types<To...>) {
  return same_as_scalars<Target, Reals, Cast<To>...>();
}

template <class Target, class... T>
std::string bitcasts_among() {
  return same_as_scalars<Target, Types<T...>, Bitcast<T>...>();
}

template <class Target>
std::string casts() {
  return casts_to<Target>(Reals()) +
         run_all({bitcasts_among<Target, int8_t, uint8_t>,
                  bitcasts_among<Target, int16_t, uint16_t, f16, bf16>,
                  bitcasts_among<Target, int32_t, float>, bitcasts_among<Target, uint64_t, double, c64>});
}

// The language's bound: 4 ulp, plus the effect of two roundings of the argument.
template <class T>
std::string within_bound(const char* name, long double (*exact)(long double, long double), bool may_flush) {
  using Limits = std::numeric_limits<T>;
  const Array<T>* in = operands<T>();
  Report report(name);
  for (int i = 0; i < kCount; ++i) {
    const long double a = in[0].at[i], b = in[1].at[i], got = results<T>().at[i];
    const long double wanted = exact(a, b);
    if (got == static_cast<T>(wanted) || (got != got && wanted != wanted)) continue;
    long double low = wanted, high = wanted;
    for (const long double nudged :
         {exact(a + a * Limits::epsilon(), b), exact(a - a * Limits::epsilon(), b)}) {
      low = std::fmin(low, nudged);
      high = std::fmax(high, nudged);
    }
    const int exponent = std::clamp(std::ilogb(wanted), Limits::min_exponent - 1, Limits::max_exponent);
    const long double slack = 4 * std::ldexp(static_cast<long double>(Limits::epsilon()), exponent);
    const bool near = (low - slack <= got && got <= high + slack) || got == static_cast<T>(low) ||
                      got == static_cast<T>(high);
    report.expect(wanted == wanted && (near || (may_flush && got == 0 && low < Limits::min())), a, b, got,
                  wanted);
  }
  return report.text();
}

template <class Target, class Op>
std::string accurate() {
  Target::run(OnVectors<Target::kLanes, Op>(), operands<float>(), &results<float>());
  Target::run(OnVectors<Target::kLanes, Op>(), operands<double>(), &results<double>());
  return within_bound<float>(Op::kSingle, Op::exact, Op::kMayFlush) +
         within_bound<double>(Op::kDouble, Op::exact, Op::kMayFlush);
}

#define TDSL_ACCURATE(Name, may_flush, call, reference)                                           \
  TDSL_CHECKED(Name##Call, tdsl::call);                                                           \
  struct Name : Name##Call {                                                                      \
    static constexpr const char* kSingle = "f32 " #call;                                          \
    static constexpr const char* kDouble = "f64 " #call;                                          \
    static constexpr bool kMayFlush = may_flush;                                                  \
    static long double exact(long double a, [[maybe_unused]] long double b) { return reference; } \
  }

TDSL_ACCURATE(Exp, true, exp(a), std::exp(a));
TDSL_ACCURATE(Exp2, true, exp2(a), std::exp2(a));
TDSL_ACCURATE(Rsqrt, false, rsqrt(a), 1 / std::sqrt(a));
TDSL_ACCURATE(Cbrt, false, cbrt(a), std::cbrt(a));
TDSL_ACCURATE(Expm1, false, expm1(a), std::expm1(a));
TDSL_ACCURATE(Log, false, log(a), std::log(a));
TDSL_ACCURATE(Log2, false, log2(a), std::log2(a));
TDSL_ACCURATE(Log10, false, log10(a), std::log10(a));
TDSL_ACCURATE(Log1p, false, log1p(a), std::log1p(a));
TDSL_ACCURATE(Sin, false, sin(a), std::sin(a));
TDSL_ACCURATE(Cos, false, cos(a), std::cos(a));
TDSL_ACCURATE(Tan, false, tan(a), std::tan(a));
TDSL_ACCURATE(Asin, false, asin(a), std::asin(a));
TDSL_ACCURATE(Acos, false, acos(a), std::acos(a));
TDSL_ACCURATE(Atan, false, atan(a), std::atan(a));
TDSL_ACCURATE(Sinh, false, sinh(a), std::sinh(a));
TDSL_ACCURATE(Cosh, false, cosh(a), std::cosh(a));
TDSL_ACCURATE(Tanh, false, tanh(a), std::tanh(a));
TDSL_ACCURATE(Erf, false, erf(a), std::erf(a));
TDSL_ACCURATE(Erfc, false, erfc(a), std::erfc(a));
TDSL_ACCURATE(Lgamma, false, lgamma(a), std::lgamma(a));
// Some x86 powl give infinity for (-inf) ** -2^63.
TDSL_ACCURATE(Pow, false, pow(a, b), std::isinf(a) ? std::pow(double(a), double(b)) : std::pow(a, b));
TDSL_ACCURATE(Atan2, false, atan2(a, b), std::atan2(a, b));
TDSL_ACCURATE(Hypot, false, hypot(a, b), std::hypot(a, b));
TDSL_ACCURATE(Divide, false, divide(a, b), a / b);

#undef TDSL_ACCURATE
#undef TDSL_CHECKED

template <class Target, class... Op>
std::string all_accurate() {
  return run_all({accurate<Target, Op>...});
}

template <class Target>
std::string functions() {
  return all_accurate<Target, Exp, Exp2, Rsqrt, Cbrt, Expm1, Log, Log2, Log10, Log1p, Sin, Cos, Tan, Asin,
                      Acos, Atan, Sinh, Cosh, Tanh, Erf, Erfc, Lgamma, Pow, Atan2, Hypot, Divide>();
}

// Runs a body that fills each vector's cells with one that computes the same from scalars, and compares.
template <class Target, class Out, class In, class Body>
std::string same_as_model(long double tolerance = 0) {
  std::fill_n(results<Out>().at, kCount, Out());
  Target::run(Body(), operands<In>(), &results<Out>());
  const Array<In>* in = operands<In>();
  Report report(__PRETTY_FUNCTION__);
  for (int i = 0; i < kCount; i += Target::kLanes) {
    Out model[Target::kLanes] = {};
    Body::model(i, in[0].at, in[1].at, model);
    for (int k = 0; k < Target::kLanes; ++k) {
      const long double got = value_of(results<Out>().at[i + k]), wanted = value_of(model[k]);
      if (!(std::fabs(got - wanted) <= tolerance * std::fabs(wanted)) || std::isinf(wanted))
        report.expect_equal(i, k, got, wanted);
    }
  }
  return report.text();
}

// Each vector takes its own way of loading and of storing, stride and mask.
template <int N>
struct Moves {
  static TDSL_HOST_DEVICE int choice(int i, int which, int among) { return random_bits(0, i, which) % among; }
  static TDSL_HOST_DEVICE int from(int i) { return kCount / 2 + choice(i, 0, 64); }
  static TDSL_HOST_DEVICE int stride(int i) { return choice(i, 1, 2) ? 1 : choice(i, 2, 7) - 3; }
  static TDSL_HOST_DEVICE int count(int i) { return choice(i, 3, 2 * N + 2) - 2; }
  static TDSL_HOST_DEVICE bool is_on(int i, int k) { return (k < count(i)) != (k == choice(i, 4, 3 * N)); }

  template <class T>
  TDSL_HOST_DEVICE void operator()(int i, const T* a, const T*, const T*, T* out) const {
    using Offsets = Vec<int64_t, N>;
    const Vec<bool, N> mask = first_lanes<N>(count(i)) ^ (iota<N>(0) == Offsets(choice(i, 4, 3 * N)));
    const int load_way = choice(i, 5, 3), store_way = choice(i, 6, 6);
    Vec<T, N> v = load_way == 0 ? load<N>(a + from(i), stride(i))
                  : load_way == 1
                      ? load<N>(a + from(i), stride(i), mask)
                      : gather(a, add(Offsets(from(i)), mul(iota<N>(0), Offsets(stride(i)))), mask);
    set_lane(v, choice(i, 7, N), lane(v, choice(i, 8, N)));
    if (store_way < 2) store(out + i + store_way * (N - 1), v, 1 - 2 * store_way);
    if (store_way == 2 || store_way == 3)
      store(out + i + store_way % 2 * (N - 1), v, 5 - 2 * store_way, mask);
    if (store_way == 4) scatter(out + i, shift_right(iota<N>(0), Offsets(1)), v, mask);
    if (store_way == 5) store(out + i, select(any(mask), v, Vec<T, N>(a[i])));
  }

  template <class T>
  static void model(int i, const T* a, const T*, T* out) {
    const int store_way = choice(i, 6, 6);
    T v[N];
    bool some = false;
    for (int k = 0; k < N; ++k) {
      v[k] = choice(i, 5, 3) == 0 || is_on(i, k) ? a[from(i) + k * stride(i)] : T();
      some |= is_on(i, k);
    }
    v[choice(i, 7, N)] = v[choice(i, 8, N)];
    for (int k = 0; k < N; ++k) {
      if (store_way == 5) {
        out[k] = some ? v[k] : a[i];
      } else if (store_way < 2 || is_on(i, k)) {
        out[store_way == 4 ? k / 2 : store_way % 2 ? N - 1 - k : k] = v[k];
      }
    }
  }
};

// Float sums are of small whole numbers, which any order adds exactly.
template <int N>
struct Reductions {
  template <class T>
  TDSL_HOST_DEVICE void operator()(int i, const T* a, const T*, const T*, T* out) const {
    const Vec<T, N> v = load<N>(a + i);
    out[i] = i / N % 2 ? reduce_min(v) : reduce_max(v);
    out[i + 1] = reduce_add(cast<T>(cast<int16_t>(v)));
  }

  template <class T>
  static void model(int i, const T* a, const T*, T* out) {
    out[0] = a[i];
    for (int k = 0; k < N; ++k) {
      out[0] = i / N % 2 ? tdsl::min(out[0], a[i + k]) : tdsl::max(out[0], a[i + k]);
      out[1] = tdsl::add(out[1], cast<T>(cast<int16_t>(a[i + k])));
    }
  }
};

template <class Target, class... T>
std::string moves_of(Types<T...>) {
  std::string failures;
  ((failures += same_as_model<Target, T, T, Moves<Target::kLanes>>()), ...);
  return failures;
}

template <class Target, class... T>
std::string reductions_of(Types<T...>) {
  std::string failures;
  ((failures += same_as_model<Target, T, T, Reductions<Target::kLanes>>()), ...);
  return failures;
}

template <class Target>
std::string lanes_and_memory() {
  return moves_of<Target>(Types<bool, int8_t, uint16_t, f16, bf16, float, int64_t, c64, c128>()) +
         reductions_of<Target>(Types<float, double, int32_t, uint64_t>());
}

template <int N, bool Normal>
struct Runs {
  TDSL_HOST_DEVICE void operator()(int i, const int64_t* a, const int64_t* b, const int64_t*,
                                   float* out) const {
    if (!Normal) return store(out + i, uniform_run<N>(a[i], b[i + 1], b[i]));
    if (i / N % 2) return store(out + i, normal_run<N>(a[i], b[i + 1], b[i]));
    store(out + i, normal(Vec<int64_t, N>(a[i]), Vec<int64_t, N>(b[i + 1]), iota<N>(b[i])));
  }

  static void model(int i, const int64_t* a, const int64_t* b, float* out) {
    for (int k = 0; k < N; ++k) {
      const int64_t last = tdsl::add<int64_t>(b[i], k);
      out[k] = Normal ? normal(a[i], b[i + 1], last) : uniform(a[i], b[i + 1], last);
    }
  }
};

template <class Target>
std::string random_numbers() {
  std::string failures = same_as_scalars<Target, Types<int64_t>, RandomBits, Uniform>();
  failures += same_as_model<Target, float, int64_t, Runs<Target::kLanes, false>>();
  return failures + same_as_model<Target, float, int64_t, Runs<Target::kLanes, true>>(0x1p-21);
}

}  // namespace tdsl::checks
