// What needs no GPU to go wrong: packing, masks and shared random blocks. vec_test.cu runs the rest.
#include <gtest/gtest.h>

#include "runtime/cuda/vec.h"
#include "runtime/vec_checks_test.h"

namespace tdsl::checks {
namespace {

TEST(CudaVecOnHost, PackedCastsAreTheScalars) {
  using Packed = Types<int8_t, uint8_t, int16_t, uint16_t, f16, bf16, float>;
  EXPECT_EQ((same_as_scalars<OnHost<16>, Packed, Cast<float>, Cast<bf16>, Cast<int8_t>>()), "");
}

TEST(CudaVecOnHost, LanesGoWhereTheyShould) { EXPECT_EQ(lanes_and_memory<OnHost<2>>(), ""); }

template <class T>
void check_every_run() {
  alignas(16) T memory[96];
  for (int i = 0; i < 96; ++i) memory[i] = static_cast<T>(i * 259 + 1);
  for (int start = 0; start < 16; ++start) {
    for (int offset = 0; offset + 16 <= 70; ++offset) {
      const auto run = load_within<16>(memory + start, offset, 70);
      for (int i = 0; i < 16; ++i) ASSERT_EQ(run[i], memory[start + offset + i]) << start << " " << offset;
    }
  }
}

TEST(CudaVecOnHost, ARunMayStartAnywhere) {
  check_every_run<uint8_t>();
  check_every_run<uint16_t>();
}

TEST(CudaVecOnHost, RandomNumbersAreTheScalars) { EXPECT_EQ(random_numbers<OnHost<8>>(), ""); }

}  // namespace
}  // namespace tdsl::checks
