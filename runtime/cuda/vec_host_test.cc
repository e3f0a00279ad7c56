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
TEST(CudaVecOnHost, RandomNumbersAreTheScalars) { EXPECT_EQ(random_numbers<OnHost<8>>(), ""); }

}  // namespace
}  // namespace tdsl::checks
