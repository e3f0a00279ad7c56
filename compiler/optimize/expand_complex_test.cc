#include "compiler/optimize/expand_complex.h"

#include <gtest/gtest.h>

#include <complex>
#include <limits>

#include "compiler/check/check.h"
#include "compiler/interpret/interpret.h"
#include "compiler/tensor/traverse.h"
#include "compiler/tensor/verify.h"

namespace tdslc::optimize {
namespace {

using Complex = std::complex<double>;
using tensor::Op;
using tensor::Value;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

interpret::Array array_of(Type type, const std::vector<Complex>& values) {
  interpret::Array array = interpret::zeros(type, {std::ssize(values)});
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    interpret::set(array, i, tensor::convert(type, Type::C128, {0, values[i].real(), values[i].imag()}));
  }
  return array;
}

Complex at(const interpret::Array& array, int64_t position) {
  const tensor::Scalar value = tensor::convert(Type::C128, array.type, interpret::get(array, position));
  return {value.real, value.imag};
}

tensor::Function checked(const std::string& source) {
  return check::check_text("f.tdsl", source, {}).exports.at(0);
}

tensor::Function expanded(tensor::Function function) {
  expand_complex(function);
  tensor::verify(function);
  for (const tensor::Statement& statement : function.body) {
    for (const Value root : tensor::values_of(statement)) {
      for (const Value node : tensor::postorder(root)) {
        const bool is_built = node == root && (node.op() == Op::Complex || node.op() == Op::Constant);
        if (node.op() == Op::Reduce || !is_complex(node.type()) || is_built) continue;
        EXPECT_EQ(name_of(node.op()), name_of(Op::Read));
      }
    }
  }
  return function;
}

// Compares each result with the reference's, relative to its modulus.
void expect_same(const std::string& source, const interpret::Arrays& arguments, double tolerance) {
  const tensor::Function function = checked(source);
  const interpret::Arrays got = interpret::run(expanded(function), arguments);
  for (const auto& [name, want] : interpret::run(function, arguments)) {
    for (int64_t i = 0; i < interpret::element_count(want); ++i) {
      EXPECT_LE(std::abs(at(got.at(name), i) - at(want, i)), tolerance * std::abs(at(want, i)))
          << name << "[" << i << "] is " << at(got.at(name), i) << ", not " << at(want, i);
    }
  }
}

const std::vector<Complex> kZ = {{1, 2}, {-3, 4}, {0.5, -1}, {-4, 0}, {0, -2}, {2, -1}};
const std::vector<Complex> kW = {{2, -1}, {0, 1}, {-4, 0}, {0.25, 3}, {1, 1}, {2, -1}};

TEST(ExpandComplex, KeepsEveryOperation) {
  for (const auto& [type, tolerance] : {std::pair(Type::C64, 2e-6), std::pair(Type::C128, 4e-15)}) {
    const std::string name(name_of(type));
    expect_same("export def f(z: " + name + "[N], w: " + name + R"([N])
        -> (a, b, c, d, e, g, h, k, l, m, n, o, p, q) {
      a = -z + w - 1; b = z * conj(w) * 2j; c = z / w; d = z / real(z * conj(z)); e = abs(z)
      g = sqrt(z); h = log(z); k = exp(z); l = z ** w; m = z ** 3 + z ** -2
      n[i] = z[i] == w[i] ? z[i] : complex(imag(w[i]), 1)
      o = z != w; p = bool(z - w); q = c128(z) + f64(w)
    })",
                {{"z", array_of(type, kZ)}, {"w", array_of(type, kW)}}, tolerance);
  }
}

TEST(ExpandComplex, KeepsReductionsUpdatesAndScans) {
  expect_same(R"(
    reducer compose(a, b) from 0 = a + b + a * b
    export def f(z: c128[N], w: c128[N]) -> (dot, product, average, own, widest, bins: c128[2], h: c128[N]) {
      dot = sum[i](conj(z[i]) * w[i]); product = prod[i](z[i]); average = mean[i](z[i])
      own = compose[i](w[i]); widest = argmax[i](abs(z[i]))
      bins = 1j
      bins[i % 2] += z[i]
      scan t { h[t] = w[t] * (h[t - 1] ?? 0) + z[t] }
    })",
              {{"z", array_of(Type::C128, kZ)}, {"w", array_of(Type::C128, kW)}}, 4e-15);
}

TEST(ExpandComplex, ASumIsTwoRealSums) {
  const tensor::Function function =
      expanded(checked("export def f(z: c64[N]) -> (y) { y = sum[i](z[i] * z[i]) }"));
  int sums = 0;
  for (const Value node : tensor::postorder(tensor::values_of(function.body.back()))) {
    if (node.op() == Op::Reduce && node.reduction().reducer.kind == tensor::Reducer::Kind::Sum) ++sums;
  }
  EXPECT_EQ(sums, 2);
}

TEST(ExpandComplex, NothingOverflowsOnTheWay) {
  const std::vector<Complex> z = {{3e38, 3e38}, {-3e38, 1e38}, {1e-44, 3e-44}, {1e-30, -1e-30}, {1e25, 1}};
  const std::vector<Complex> w = {{3e38, -3e38}, {1e30, 1e30}, {1, 0}, {1e-30, 2e-30}, {1, 1e25}};
  expect_same("export def f(z: c64[N], w: c64[N]) -> (a, b, c) { a = z / w; b = sqrt(z); c = log(z) }",
              {{"z", array_of(Type::C64, z)}, {"w", array_of(Type::C64, w)}}, 1e-6);
  expect_same("export def f(z: c64[N]) -> (y) { y = exp(z) }", {{"z", array_of(Type::C64, {{88.9, 0.8}})}},
              1e-6);
}

TEST(ExpandComplex, ZerosAndInfinitiesGiveTheirLimits) {
  const interpret::Arrays got = interpret::run(
      expanded(checked(
          "export def f(z: c128[N], w: c128[N]) -> (r, p, e) { r = sqrt(z); p = z ** w; e = exp(z) }")),
      {{"z", array_of(Type::C128, {0, 0, {1, -kInfinity}, 1000})},
       {"w", array_of(Type::C128, {0, {2, 1}, 1, 1})}});
  EXPECT_EQ(at(got.at("r"), 0), Complex(0));
  EXPECT_EQ(at(got.at("r"), 2), Complex(kInfinity, -kInfinity));
  EXPECT_EQ(at(got.at("p"), 0), Complex(1));
  EXPECT_EQ(at(got.at("p"), 1), Complex(0));
  EXPECT_EQ(at(got.at("e"), 3), Complex(kInfinity));
}

}  // namespace
}  // namespace tdslc::optimize
