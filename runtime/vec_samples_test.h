// The data and the plumbing of vec_checks_test.h.
//
// A Target has `kLanes`, and `run(body, in, out)`, which calls body(i, a, b, c, out) for each multiple i of
// kLanes below kCount, with the three input arrays and the output in its own memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>
#include <string>
#include <vector>

#include "runtime/random.h"
#include "runtime/scalar.h"

namespace tdsl::checks {

template <class... T>
struct Types {};
using Floats = Types<float, double>;
using Integers = Types<int32_t, uint32_t, int64_t, uint64_t>;
using NarrowIntegers = Types<int8_t, uint8_t, int16_t, uint16_t>;
using Reals = Types<bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t, uint64_t, f16, bf16,
                    float, double>;

constexpr int kCount = 1 << 15;

template <class T>
struct Array {
  alignas(64) T at[kCount];
};

template <int N>
struct OnHost {
  static constexpr int kLanes = N;

  template <class Body, class In, class Out>
  static void run(Body body, const Array<In>* in, Array<Out>* out) {
    for (int i = 0; i < kCount; i += N) body(i, in[0].at, in[1].at, in[2].at, out->at);
  }
};

inline std::vector<long double> edge_values() {
  std::vector<long double> edges = {NAN};
  // clang-format off
  for (const long double x : {0.0L, 0.1L, 0.5L, 0.9L, 1.0L, 1.5L, 2.0L, 2.5L, 3.0L, 7.0L, 31.0L, 32.0L, 63.0L, 64.0L, 87.3L,
                              88.72L, 89.4L, 708.3L, 709.7L, 710.4L, 127.9L, 128.0L, 255.5L, 256.0L,
                              32768.0L, 65519.0L, 65520.0L, 65536.0L, 0x1p31L - 1, 0x1p31L, 0x1p32L - 1, 0x1p32L,
                              0x1p63L - 1, 0x1p63L, 0x1p64L - 1, 0x1p-25L, 0x1p-126L, 0x1p-149L, 0x1p-1074L,
                              0x1.fffffep127L, 1e300L, HUGE_VALL}) {
    // clang-format on
    edges.push_back(x);
    edges.push_back(-x);
  }
  return edges;
}

// Long runs of equal bits put a value on a tie of some narrower type, or just beside it.
inline uint64_t bits_near_a_tie(int operand, int i) {
  const auto draw = [&](int which) { return random_bits(operand, i, which); };
  const uint64_t bits = uint64_t{draw(0)} << 32 | draw(1);
  if (i % 2 == 0) return bits;
  return (bits << draw(2) % 64) + draw(3) % 3 - 1;
}

template <class T>
T sample(int operand, int i) {
  static const std::vector<long double> edges = edge_values();
  const int n = static_cast<int>(edges.size());
  const uint64_t bits = bits_near_a_tie(operand, i);
  const long double edge = edges[(operand == 1 ? i / n : i + operand) % n];
  if constexpr (detail::kIsComplex<T>) {
    return {sample<decltype(T::re)>(operand, i), sample<decltype(T::re)>(operand + 3, i)};
  } else if constexpr (std::is_same_v<T, bool>) {
    return random_bits(operand, i) % 2 == 0;
  } else if constexpr (std::is_integral_v<T>) {
    if (i >= n * n)
      return static_cast<T>(static_cast<int64_t>(bits) >> (i % 3 == 0 ? random_bits(operand, i) % 64 : 0));
    const uint64_t magnitude = std::fabs(edge) < 0x1p64L ? static_cast<uint64_t>(std::fabs(edge)) : 0;
    return static_cast<T>(edge < 0 ? -magnitude : magnitude);
  } else {
    if (i < n * n) return T(static_cast<double>(edge));
    if (i % 5 == 0) return bitcast<T>(static_cast<detail::Bits<T>>(bits));
    const int exponent =
        static_cast<int>(random_bits(operand, i) % (i % 5 == 1 ? 290 : 14)) - (i % 5 == 1 ? 155 : 3);
    return T(std::ldexp(static_cast<double>(static_cast<int64_t>(bits)), exponent - 63));
  }
}

// Three operands. The first two meet in every pair of edge values.
template <class T>
const Array<T>* operands() {
  static const std::vector<Array<T>> arrays = [] {
    std::vector<Array<T>> made(3);
    for (int operand = 0; operand < 3; ++operand) {
      for (int i = 0; i < kCount; ++i) made[operand].at[i] = sample<T>(operand, i);
    }
    return made;
  }();
  return arrays.data();
}

template <class T>
Array<T>& results() {
  static Array<T> array;
  return array;
}

template <class T>
long double value_of(T x) {
  if constexpr (detail::kIsComplex<T>) {
    return x.re + 3.0L * x.im;
  } else {
    return x;
  }
}

// Collects the first few failures of a check.
class Report {
 public:
  explicit Report(const char* check) : check_(check) {}

  __attribute__((noinline)) void expect(bool ok, long double a, long double b, long double got,
                                        long double wanted) {
    if (ok || ++failures_ > 3) return;
    char line[200];
    snprintf(line, sizeof line, ": (%.20Lg, %.20Lg) gives %.20Lg, not %.20Lg\n", a, b, got, wanted);
    text_ += check_ + std::string(line);
  }

  __attribute__((noinline)) void expect_equal(long double a, long double b, long double got,
                                              long double wanted) {
    expect(got == wanted || (got != got && wanted != wanted), a, b, got, wanted);
  }

  const std::string& text() const { return text_; }

 private:
  const char* check_;
  int failures_ = 0;
  std::string text_;
};

template <int N, class Op>
struct OnVectors {
  template <class In, class Out>
  TDSL_HOST_DEVICE void operator()(int i, const In* a, const In* b, const In* c, Out* out) const {
    store(out + i, Op()(load<N>(a + i), load<N>(b + i), load<N>(c + i)));
  }
};

template <class In, class Out>
std::string compare(const char* name, Out (*scalar)(In, In, In)) {
  const Array<In>* in = operands<In>();
  Report report(name);
  for (int i = 0; i < kCount; ++i) {
    const In a = in[0].at[i], b = in[1].at[i];
    report.expect_equal(value_of(a), value_of(b), value_of(results<Out>().at[i]),
                        value_of(scalar(a, b, in[2].at[i])));
  }
  return report.text();
}

template <class Target, class Op, class In>
std::string same_as_scalar() {
  using Out = decltype(Op()(In(), In(), In()));
  Target::run(OnVectors<Target::kLanes, Op>(), operands<In>(), &results<Out>());
  return compare<In, Out>(__PRETTY_FUNCTION__, [](In a, In b, In c) { return Op()(a, b, c); });
}

inline std::string run_all(std::initializer_list<std::string (*)()> checks) {
  std::string failures;
  for (const auto check : checks) failures += check();
  return failures;
}

template <class Target, class Op, class... T>
std::string on_each_type(Types<T...>) {
  return run_all({same_as_scalar<Target, Op, T>...});
}

template <class Target, class Of, class... Op>
std::string same_as_scalars() {
  std::string failures;
  ((failures += on_each_type<Target, Op>(Of())), ...);
  return failures;
}

}  // namespace tdsl::checks
