#include "runtime/sequence.h"

#include <gtest/gtest.h>

#include <sstream>

namespace tdsl {
namespace {

constexpr Sequence<10, 20, 30> kTens;
constexpr Sequence<2, 0, 1> kMap;

static_assert(len(kTens) == 3 && len(Sequence<>{}) == 0);
static_assert(front(kTens) == 10 && back(kTens) == 30 && kTens[1] == 20);
static_assert(kTens != kMap && Positions<3>{} == Sequence<0, 1, 2>{});
static_assert(reversed(kTens) == Sequence<30, 20, 10>{} && reversed(Sequence<>{}) == Sequence<>{});
static_assert(pop_front(kTens) == Sequence<20, 30>{} && pop_back(kTens) == Sequence<10, 20>{});
static_assert(pop_back(Sequence<1>{}) == Sequence<>{});
static_assert(push_front<5>(kTens) == Sequence<5, 10, 20, 30>{});
static_assert(push_back<-5>(kTens) == Sequence<10, 20, 30, -5>{});
static_assert(extract(kTens, Sequence<2, 2, 0>{}) == Sequence<30, 30, 10>{});
static_assert(modify<1, 7>(kTens) == Sequence<10, 7, 30>{});
static_assert(reorder_new_to_old(kTens, kMap) == Sequence<30, 10, 20>{});
static_assert(reorder_old_to_new(kTens, kMap) == Sequence<20, 30, 10>{});
static_assert(kMap.is_permutation() && !Sequence<0, 0>::is_permutation() &&
              !Sequence<1, 2>::is_permutation());

TEST(Sequence, TransformsByALambda) {
  EXPECT_EQ(transform(kTens, [](int64_t value) { return value / 10 + 1; }), (Sequence<2, 3, 4>{}));
}

TEST(Sequence, TakesAPositionAtRunTime) {
  int64_t digits = 0;
  for (int at = 0; at < len(kMap); ++at) digits = 10 * digits + kMap[at];
  EXPECT_EQ(digits, 201);
}

TEST(Sequence, Prints) {
  std::ostringstream stream;
  stream << kMap << Sequence<>{};
  EXPECT_EQ(stream.str(), "[2, 0, 1][]");
  testing::internal::CaptureStdout();
  print(Sequence<-1, 4>{});
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "[-1, 4]");
}

}  // namespace
}  // namespace tdsl
