#include "runtime/scalar.h"

#include <gtest/gtest.h>

#include "runtime/random.h"

namespace tdsl {
namespace {

TEST(Numbers, EveryHalfSurvivesARoundTrip) {
  for (uint32_t bits = 0; bits < 0x10000; ++bits) {
    const float half = bitcast<f16>(static_cast<uint16_t>(bits));
    const float brain = bitcast<bf16>(static_cast<uint16_t>(bits));
    ASSERT_TRUE(isnan(half) ? isnan(float(f16(half))) : f16(half).bits == bits) << bits;
    ASSERT_TRUE(isnan(brain) ? isnan(float(bf16(brain))) : bf16(brain).bits == bits) << bits;
  }
}

TEST(Numbers, RoundToNearestEven) {
  EXPECT_EQ(f16(1 + 0x1p-11f), 1);
  EXPECT_EQ(f16(1 + 0x3p-11f), 1 + 0x1p-9f);
  EXPECT_EQ(f16(65519.0f), 65504);
  EXPECT_EQ(f16(65520.0f), HUGE_VALF);
  EXPECT_EQ(f16(0x1p-25f), 0);
  EXPECT_EQ(f16(0x3p-25f), 0x1p-23f);
  EXPECT_EQ(bf16(1 + 0x1p-8f), 1);
  EXPECT_EQ(bf16(-1e39), -HUGE_VALF);
  EXPECT_EQ(tf32(1 + 0x1p-11f), 1);
  EXPECT_EQ(tf32(1 + 0x3p-11f), 1 + 0x1p-9f);
}

TEST(Scalar, CastsRoundOnce) {
  EXPECT_EQ(cast<bf16>(1 + 0x1p-8 + 0x1p-40), 1 + 0x1p-7f);
  EXPECT_EQ(cast<f16>(-1 - 0x3p-11 + 0x1p-40), -1 - 0x1p-10f);
  EXPECT_EQ(cast<bf16>((1 << 30) + (1 << 22) + 1), 0x1.02p30f);
  EXPECT_EQ(cast<bf16>(-(int64_t{1} << 62) - (int64_t{1} << 54) - 1), -0x1.02p62f);
}

TEST(Scalar, CastsToIntegersSaturateOrWrap) {
  EXPECT_EQ(cast<int8_t>(-129.0f), -128);
  EXPECT_EQ(cast<uint8_t>(-0.9f), 0);
  EXPECT_EQ(cast<int32_t>(0x1p31f), INT32_MAX);
  EXPECT_EQ(cast<int64_t>(NAN), 0);
  EXPECT_EQ(cast<uint64_t>(HUGE_VAL), UINT64_MAX);
  EXPECT_EQ(cast<int8_t>(128), -128);
  EXPECT_TRUE(cast<bool>(NAN));
}

TEST(Scalar, DivisionRoundsDown) {
  EXPECT_EQ(floordiv(-7, 2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(mod(7, -2), -1);
  EXPECT_EQ(floordiv(INT32_MIN, -1), INT32_MIN);
  EXPECT_EQ(floordiv(7, 0), 0);
  EXPECT_EQ(mod(7u, 0u), 0u);
  EXPECT_EQ(floordiv(1.0, 0.1), 9);
  EXPECT_EQ(mod(-7.5, 2.0), 0.5);
}

TEST(Scalar, IntegersWrapAndShiftByAnyCount) {
  EXPECT_EQ(add(INT32_MAX, 1), INT32_MIN);
  EXPECT_EQ(abs(INT32_MIN), INT32_MIN);
  EXPECT_EQ(shift_left(-5, 31), INT32_MIN);
  EXPECT_EQ(shift_left(1, 32), 0);
  EXPECT_EQ(shift_right(-5, -1), -1);
  EXPECT_EQ(shift_right(UINT32_MAX, 32u), 0u);
  EXPECT_EQ(popcount(int8_t{-1}), 8);
  EXPECT_EQ(clz(uint16_t{1}), 15);
  EXPECT_EQ(clz(int64_t{0}), 64);
}

TEST(Scalar, NanPropagates) {
  EXPECT_TRUE(isnan(min(NAN, 1.0f)) && isnan(min(1.0f, NAN)));
  EXPECT_TRUE(isnan(max(NAN, 1.0f)) && isnan(max(1.0f, NAN)));
  EXPECT_TRUE(isnan(sign(NAN)));
}

std::vector<uint32_t> words(philox::Block block) { return {block.word, block.word + 4}; }

// The known answers that Random123 publishes.
TEST(Random, IsPhilox) {
  EXPECT_EQ(words(philox::encrypt(0, {})), words({{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}}));
  EXPECT_EQ(words(philox::encrypt(~uint64_t{0}, {{~0u, ~0u, ~0u, ~0u}})),
            words({{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}}));
  EXPECT_EQ(words(philox::encrypt(0x299f31d0a4093822, {{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}})),
            words({{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}}));
}

TEST(Random, PacksCountersAsDocumented) {
  EXPECT_EQ(random_bits(0x299f31d0a4093822, 0x03707344, 0x13198a2e, 0x85a308d3, int64_t{0x243f6a88} * 4 + 2),
            0x5001e420u);
  EXPECT_EQ(random_bits(-1, int64_t{0xffffffff} * 4 + 1), 0x41c83b0eu);
  EXPECT_EQ(random_bits(5), random_bits(5, 0xffffffff));
  philox::Block block = philox::encrypt(~uint64_t{5}, {{0, 1, 0, 0}});
  block.word[0] ^= 2;
  block.word[1] ^= 7;
  block.word[2] ^= ~0u;
  block.word[3] ^= ~0u;
  EXPECT_EQ(random_bits(5, (int64_t{1} << 32) + 7, 11), philox::encrypt(5, block).word[3]);
}

TEST(Random, MakesFloatsAsDocumented) {
  EXPECT_EQ(uniform(0, 0, 0, 0, 1), 0xe169c5p-24f);
  for (int i = 0; i < 1000; i += 2) {
    const double radius = std::sqrt(-2 * std::log(uniform(3, i) + 0x1p-24));
    const double angle = 2 * M_PI * uniform(3, i + 1);
    EXPECT_FLOAT_EQ(normal(3, i), radius * std::cos(angle));
    EXPECT_FLOAT_EQ(normal(3, i + 1), radius * std::sin(angle));
  }
}

}  // namespace
}  // namespace tdsl
