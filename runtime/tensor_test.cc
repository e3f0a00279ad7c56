#include "runtime/tensor.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>

namespace tdsl {
namespace {

template <class T, int Rank>
std::string printed(const Tensor<T, Rank>& tensor) {
  std::ostringstream stream;
  stream << tensor;
  return stream.str();
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

std::string temporary(const std::string& name) { return testing::TempDir() + name; }

TEST(Tensor, StartsAsZerosAndServesAsAView) {
  Tensor<float, 2> tensor({2, 3});
  const View<float, 2> view = tensor;
  view(1, 2) = 5;
  EXPECT_EQ(printed(tensor), "[[0, 0, 0],\n [0, 0, 5]]");
  EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data()) % 64, 0U);
}

TEST(Tensor, RefusesBadExtents) {
  EXPECT_EQ(error_of([] { Tensor<float, 1>(Extents<1>{-2}); }), "a tensor's extent is -2");
  EXPECT_EQ(error_of([] { Tensor<int, 1>({3}, {1, 2}); }), "2 values for a tensor of 3 elements");
  EXPECT_THROW((Tensor<float, 2>({int64_t{1} << 40, int64_t{1} << 40})), std::bad_alloc);
}

TEST(Tensor, ConvertsAsTheLanguageCasts) {
  const Tensor<float, 1> values({4}, {-1.9f, 300, NAN, 257});
  EXPECT_EQ(printed(values.as<int8_t>()), "[-1, 127, 0, 127]");
  EXPECT_EQ(printed(values.as<bool>()), "[true, true, true, true]");
  EXPECT_EQ(static_cast<float>(values.as<bf16>()(3)), 256);
  EXPECT_EQ(printed(Tensor<c64, 1>({1}, {{1, -2}}).as<c128>()), "[1-2j]");
}

TEST(Tensor, PrintsTheEndsOfLongAxes) {
  Tensor<uint8_t, 1> tensor({2000});
  tensor(1999) = 65;
  EXPECT_EQ(printed(tensor), "[0, 0, 0, ..., 0, 0, 65]");
  EXPECT_EQ(printed(Tensor<double, 0>({}, {0.5})), "0.5");
}

// Holds bytes inverted, so that a read that skips `copy` shows.
constexpr Memory kInverted = {
    [](size_t bytes) { return std::memset(std::malloc(bytes), 0xff, bytes); }, std::free,
    [](void* to, const void* from, size_t bytes) {
      const auto* first = static_cast<const std::byte*>(from);
      std::transform(first, first + bytes, static_cast<std::byte*>(to), [](std::byte each) { return ~each; });
    }};

TEST(Tensor, CopiesThroughAnotherMemory) {
  const Tensor<int32_t, 1> away = Tensor<int32_t, 1>({2}, {1, 2}).to(kInverted);
  EXPECT_EQ(away.data()[0], ~1);
  EXPECT_FALSE(away.as<float>().is_on_host());
  EXPECT_EQ(printed(away.as<float>()), "[1, 2]");
}

TEST(Tensor, SavesAndLoads) {
  const std::string path = temporary("saved.npy");
  Tensor<bf16, 2>({1, 2}, {bf16(1.5), bf16(-2)}).save(path);
  EXPECT_EQ(npy::read(path).element_bytes, 4);
  EXPECT_EQ(printed(Tensor<double, 2>::load(path)), "[[1.5, -2]]");
  EXPECT_EQ(error_of([&] { Tensor<float, 1>::load(path); }), path + ": has rank 2, not 1");
  EXPECT_THAT(error_of([&] { Tensor<int, 2>::load(path); }), testing::HasSubstr("need a cast"));

  Tensor<int64_t, 0>({}, {-1}).save(path);
  EXPECT_EQ(printed(Tensor<int8_t, 0>::load(path)), "-1");
  EXPECT_EQ(error_of([&] { Tensor<uint64_t, 0>::load(path); }),
            path + ": holds -1, which does not fit in this type");
}

TEST(Tensor, NamesAFileThatItCannotWrite) {
  const std::string path = temporary("absent/x.npy");
  EXPECT_EQ(error_of([&] { Tensor<float, 0>().save(path); }), path + ": No such file or directory");
}

}  // namespace
}  // namespace tdsl
