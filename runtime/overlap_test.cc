#include "runtime/overlap.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace tdsl {
namespace {

template <class T>
std::set<const char*> bytes_of(const View<T, 2>& view) {
  std::set<const char*> bytes;
  for (int64_t i = 0; i < view.extent(0); ++i) {
    for (int64_t j = 0; j < view.extent(1); ++j) {
      for (size_t k = 0; k < sizeof(T); ++k) bytes.insert(reinterpret_cast<const char*>(&view(i, j)) + k);
    }
  }
  return bytes;
}

TEST(Overlap, AgreesWithListingTheBytes) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) {
    return int64_t{low} + static_cast<int64_t>(random() % (high - low + 1));
  };
  static float memory[512];
  int overlapping = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    const View<float, 2> a(memory + between(240, 270), {between(0, 4), between(0, 4)},
                           {between(-12, 12), between(-5, 5)});
    const View<int16_t, 2> b(reinterpret_cast<int16_t*>(memory) + between(480, 540),
                             {between(0, 4), between(0, 4)}, {between(-24, 24), between(-9, 9)});
    bool expected = false;
    for (const char* byte : bytes_of(b)) expected |= bytes_of(a).count(byte) > 0;
    overlapping += expected ? 1 : 0;
    ASSERT_EQ(overlap({"a", a}, {"b", b}), expected) << "trial " << trial;
    if (bytes_of(a).size() < a.size() * sizeof(float)) {
      ASSERT_TRUE(overlaps_itself({"a", a})) << "trial " << trial;
    }
  }
  EXPECT_GT(overlapping, 500);
}

TEST(Overlap, HalvesOfALargeMatrixAreApart) {
  constexpr int64_t kRows = 300;
  static float memory[kRows * 1000];
  const View<float, 2> left(memory, {kRows, 500}, {1000, 1});
  EXPECT_FALSE(overlap({"left", left}, {"right", View<float, 2>(memory + 500, {kRows, 500}, {1000, 1})}));
  EXPECT_TRUE(overlap({"left", left}, {"right", View<float, 2>(memory + 499, {kRows, 500}, {1000, 1})}));
  EXPECT_FALSE(overlaps_itself({"left", left}));
  EXPECT_FALSE(overlaps_itself({"turned", View<float, 2>(memory, {1000, kRows}, {1, 1000})}));
}

}  // namespace
}  // namespace tdsl
