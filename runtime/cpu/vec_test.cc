#include "runtime/cpu/vec.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/vec_checks_test.h"

namespace tdsl::checks {
namespace {

using Cpu = OnHost<kLanes>;

TEST(CpuVec, ArithmeticIsTheScalars) { EXPECT_EQ(arithmetic<Cpu>(), ""); }
TEST(CpuVec, CastsAreTheScalars) { EXPECT_EQ(casts<Cpu>(), ""); }
TEST(CpuVec, FunctionsKeepTheirBounds) { EXPECT_EQ(functions<Cpu>(), ""); }
TEST(CpuVec, LanesGoWhereTheyShould) { EXPECT_EQ(lanes_and_memory<Cpu>(), ""); }
TEST(CpuVec, RandomNumbersAreTheScalars) { EXPECT_EQ(random_numbers<Cpu>(), ""); }

TEST(CpuVec, FunctionsAreExactAtTheirPlainestPoints) {
  using V = Vec<float, kLanes>;
  EXPECT_EQ(lane(exp(V(0)), 0), 1);
  EXPECT_EQ(lane(exp(V(-HUGE_VALF)), 0), 0);
  EXPECT_EQ(lane(exp2(V(-126)), 0), 0x1p-126f);
  EXPECT_EQ(lane(tanh(V(-20)), 0), -1);
  EXPECT_TRUE(std::signbit(lane(tanh(V(-0.0f)), 0)));
}

// Vectors of small numbers take a shorter way, so each lane in turn holds one near that way's limit.
template <class From, class To>
void expect_casts_near(int64_t limit) {
  for (int place = 0; place < kLanes; ++place) {
    for (const int64_t value :
         {limit - 1, limit, limit + 1, limit + 0x10001, 1 - limit, -limit, -limit - 1}) {
      Vec<From, kLanes> x(cast<From>(3));
      set_lane(x, place, cast<From>(value));
      const To wanted = cast<To>(cast<From>(value));
      EXPECT_EQ(bitcast<detail::Bits<To>>(lane(cast<To>(x), place)), bitcast<detail::Bits<To>>(wanted))
          << value;
    }
  }
}

TEST(CpuVec, CastsOfSmallNumbersAreTheScalars) {
  for (const int bits : {8, 23, 24, 31, 32}) {
    const int64_t limit = int64_t{1} << bits;
    expect_casts_near<int32_t, bf16>(limit);
    expect_casts_near<uint32_t, f16>(limit);
    expect_casts_near<int64_t, float>(limit);
    expect_casts_near<uint64_t, bf16>(limit);
    expect_casts_near<float, int64_t>(limit);
    expect_casts_near<float, uint64_t>(limit);
  }
}

TEST(CpuVec, FirstLanesTakesAnyCount) {
  EXPECT_FALSE(any(first_lanes<kLanes>(INT64_MIN + 1)));
  EXPECT_FALSE(any(!first_lanes<kLanes>(int64_t{1} << 40)));
}

template <class T>
class CpuVecOf : public testing::Test {};
using Widths = testing::Types<bool, int8_t, f16, bf16, float, int64_t, c64>;
TYPED_TEST_SUITE(CpuVecOf, Widths);

TYPED_TEST(CpuVecOf, TransposesAndStreamsAtAnyAlignment) {
  const TypeParam* in = operands<TypeParam>()->at + kCount / 2;
  for (const int shift : {0, 1}) {
    TypeParam* out = results<TypeParam>().at + shift;
    Vec<TypeParam, kLanes> rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = load<kLanes>(in + i * kLanes);
    transpose(rows);
    for (int i = 0; i < kLanes; ++i) stream(out + i * kLanes, rows[i]);
    stream_fence();
    for (int i = 0; i < kLanes * kLanes; ++i) {
      ASSERT_EQ(memcmp(out + i, in + i % kLanes * kLanes + i / kLanes, sizeof(TypeParam)), 0) << i;
    }
  }
}

template <class T>
class CpuNarrowVecOf : public testing::Test {};
using NarrowTypes = testing::Types<bool, int8_t, uint8_t, int16_t, uint16_t, f16, bf16>;
TYPED_TEST_SUITE(CpuNarrowVecOf, NarrowTypes);

TYPED_TEST(CpuNarrowVecOf, StoresFourVectorsInOrder) {
  TypeParam in[4 * kLanes];
  for (int i = 0; i < 4 * kLanes; ++i) in[i] = cast<TypeParam>(i % 3 * (i * 997 - 9000));
  const auto vector = [&](int number) { return load<kLanes>(in + number * kLanes); };
  for (const int shift : {0, 1}) {
    for (const bool streams : {false, true}) {
      alignas(64) TypeParam out[4 * kLanes + 1] = {};
      store_four(streams, out + shift, vector(0), vector(1), vector(2), vector(3));
      stream_fence();
      EXPECT_EQ(memcmp(out + shift, in, sizeof(in)), 0);
    }
  }
}

TYPED_TEST(CpuVecOf, MaskedLanesTouchNoMemory) {
  const size_t page = sysconf(_SC_PAGESIZE);
  auto* pages =
      static_cast<char*>(mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_NONE), 0);
  auto* last = reinterpret_cast<TypeParam*>(pages + page) - 1;
  const TypeParam value = sample<TypeParam>(0, 9);
  const auto mask = first_lanes<kLanes>(1);
  store(last, Vec<TypeParam, kLanes>(value), 1, mask);
  EXPECT_EQ(value_of(lane(load<kLanes>(last, 1, mask), 0)), value_of(value));
  EXPECT_EQ(value_of(lane(gather(last, iota<kLanes>(0), mask), 1)), 0);
  munmap(pages, 2 * page);
}

}  // namespace
}  // namespace tdsl::checks
