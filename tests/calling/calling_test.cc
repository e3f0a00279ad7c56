// What a caller of generated code may rely on. All values are small integers, so results are exact.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include "kernels.tdsl.h"
#include "other.tdsl.h"

namespace {

using tdsl::Cpu;
using tdsl::Status;
using tdsl::View;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;

constexpr float kUntouched = -12345;

View<float, 1> view_of(Floats& values) { return {values.data(), {static_cast<int64_t>(values.size())}}; }

Floats counting(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0f);
  return values;
}

enum class Layout { Contiguous, Misaligned, Padded, Transposed, Reversed, Sparse };

// A matrix in the middle of a larger buffer.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns, Layout layout)
      : buffer_(8 * (rows + 4) * (columns + 4) + 64, kUntouched) {
    float* middle = buffer_.data() + buffer_.size() / 32 * 16 + (layout == Layout::Misaligned);
    tdsl::Extents<2> strides = {columns, 1};
    if (layout == Layout::Padded) strides = {columns + 3, 1};
    if (layout == Layout::Transposed) strides = {1, rows};
    if (layout == Layout::Reversed) strides = {-columns, -1};
    if (layout == Layout::Sparse) strides = {2 * columns + 1, 2};
    view = {middle, {rows, columns}, strides};
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) view(i, j) = static_cast<float>((5 * i + 3 * j) % 11 - 5);
    }
  }

  int64_t cells_written() const {
    return std::count_if(buffer_.begin(), buffer_.end(), [](float each) { return each != kUntouched; });
  }

  View<float, 2> view;

 private:
  Floats buffer_;
};

class Layouts : public testing::TestWithParam<std::tuple<Layout, Layout>> {
 protected:
  static Layout of_inputs() { return std::get<0>(GetParam()); }
  static Layout of_results() { return std::get<1>(GetParam()); }

  static constexpr tdsl::Extents<2> kShapes[] = {{0, 5}, {5, 0}, {1, 1}, {37, 67}, {64, 128}};
};

TEST_P(Layouts, Map) {
  for (const auto [rows, columns] : kShapes) {
    Matrix a(rows, columns, of_inputs()), b(rows, columns, Layout::Contiguous),
        y(rows, columns, of_results());
    ASSERT_TRUE(kernels::add(Cpu{}, a.view, b.view, 3, y.view).ok());
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) ASSERT_EQ(y.view(i, j), 4 * a.view(i, j)) << i << ", " << j;
    }
    EXPECT_EQ(y.cells_written(), rows * columns);
  }
}

TEST_P(Layouts, Reduction) {
  for (const auto [rows, columns] : kShapes) {
    Matrix x(rows, columns, of_inputs()), y(1, rows, of_results());
    ASSERT_TRUE(kernels::row_sums(Cpu{}, x.view, {y.view.data(), {rows}, {y.view.stride(1)}}).ok());
    for (int64_t i = 0; i < rows; ++i) {
      float sum = 0;
      for (int64_t j = 0; j < columns; ++j) sum += x.view(i, j);
      ASSERT_EQ(y.view(0, i), sum) << i;
    }
    EXPECT_EQ(y.cells_written(), rows);
  }
}

TEST_P(Layouts, Contraction) {
  constexpr int64_t kColumns = 35;
  for (const auto [rows, depth] : kShapes) {
    Matrix a(rows, depth, of_inputs()), b(depth, kColumns, of_inputs()), c(rows, kColumns, of_results());
    ASSERT_TRUE(kernels::product(Cpu{}, a.view, b.view, c.view).ok());
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < kColumns; ++j) {
        float sum = 0;
        for (int64_t k = 0; k < depth; ++k) sum += a.view(i, k) * b.view(k, j);
        ASSERT_EQ(c.view(i, j), sum) << i << ", " << j;
      }
    }
    EXPECT_EQ(c.cells_written(), rows * kColumns);
  }
}

const auto kLayouts = testing::Values(Layout::Contiguous, Layout::Misaligned, Layout::Padded,
                                      Layout::Transposed, Layout::Reversed, Layout::Sparse);
INSTANTIATE_TEST_SUITE_P(All, Layouts, testing::Combine(kLayouts, kLayouts));

TEST(Inputs, MayRepeatByAStrideOfZeroAndOverlapEachOther) {
  Floats x = {1, 2, 3}, y(6);
  ASSERT_TRUE(
      kernels::add(Cpu{}, {x.data(), {2, 3}, {0, 1}}, {x.data(), {2, 3}, {1, 0}}, {y.data(), {2, 3}}).ok());
  EXPECT_THAT(y, ElementsAre(2, 3, 4, 3, 4, 5));
}

TEST(EntryChecks, NameTheSizeAndWriteNothing) {
  Floats x(14), y(13, kUntouched);
  Status status = kernels::mirror(Cpu{}, view_of(x), view_of(y));
  EXPECT_EQ(status.code(), Status::kInvalidArgument);
  EXPECT_THAT(status.message(), AllOf(HasSubstr("13"), HasSubstr("14")));

  x.assign(13, 1);
  status = kernels::accumulate(Cpu{}, view_of(y), view_of(x));
  EXPECT_EQ(status.code(), Status::kInvalidArgument);
  EXPECT_THAT(status.message(), AllOf(HasSubstr("N"), HasSubstr("13")));
  EXPECT_THAT(y, Each(kUntouched));

  EXPECT_EQ(kernels::mirror(Cpu{}, {x.data(), {-1}}, {y.data(), {-1}}).code(), Status::kInvalidArgument);
}

TEST(EntryChecks, RefuseOverlap) {
  Floats memory = counting(8);
  float* data = memory.data();
  for (const Status& status : {kernels::mirror(Cpu{}, {data, {4}}, {data, {4}}),
                               kernels::mirror(Cpu{}, {data, {4}}, {data + 3, {4}}),
                               kernels::mirror(Cpu{}, {data, {4}}, {data + 6, {4}, {-1}}),
                               kernels::accumulate(Cpu{}, {data, {4}}, {data + 2, {4}})}) {
    EXPECT_EQ(status.code(), Status::kInvalidArgument);
    EXPECT_THAT(status.message(), HasSubstr("overlap"));
  }
  EXPECT_EQ(kernels::mirror(Cpu{}, {data, {4}}, {data + 4, {4}, {0}}).code(), Status::kInvalidArgument);
  EXPECT_EQ(memory, counting(8));

  ASSERT_TRUE(kernels::mirror(Cpu{}, {data, {4}}, {data + 4, {4}}).ok());
  EXPECT_THAT(memory, ElementsAre(0, 1, 2, 3, 6, 4, 2, 0));
}

TEST(Sizes, GiveTheResultsExtents) {
  const auto sizes = kernels::product_sizes(Cpu{}, {3, 5}, {5, 7});
  ASSERT_TRUE(sizes.status.ok());
  EXPECT_THAT(std::get<0>(sizes.results), ElementsAre(3, 7));
  EXPECT_EQ(kernels::product_sizes(Cpu{}, {3, 5}, {4, 7}).status.code(), Status::kInvalidArgument);
}

TEST(Scratch, ServesAtAnyAddressAndIsNotOverrun) {
  Floats x = counting(1000), y(1000);
  const size_t bytes = kernels::mirror_sizes(Cpu{}, {1000}).scratch_bytes;
  ASSERT_GE(bytes, 4000U);
  std::vector<char> scratch(bytes + 2, 'x');
  ASSERT_TRUE(kernels::mirror(Cpu{{&scratch[1], bytes}}, view_of(x), view_of(y)).ok());
  EXPECT_EQ(y[0], 1998);
  EXPECT_EQ(scratch.front(), 'x');
  EXPECT_EQ(scratch.back(), 'x');
  EXPECT_LT(std::count(scratch.begin(), scratch.end(), 'x'), static_cast<int64_t>(bytes) - 3000);
}

TEST(Scratch, TooLittleIsRefused) {
  Floats x(1000), y(1000, kUntouched), scratch(100);
  const Status status = kernels::mirror(Cpu{{scratch.data(), 400}}, view_of(x), view_of(y));
  EXPECT_EQ(status.code(), Status::kOutOfMemory);
  EXPECT_THAT(status.message(), HasSubstr("400"));
  EXPECT_THAT(y, Each(kUntouched));
}

TEST(Scratch, AFailedAllocationIsReported) {
  const float x = 3;
  float y = kUntouched;
  for (const int64_t count : {int64_t{1} << 48, int64_t{1} << 62, INT64_MAX}) {
    const Status status = kernels::folded(Cpu{}, {&x, {count}, {0}}, View<float, 0>(&y));
    EXPECT_EQ(status.code(), Status::kOutOfMemory) << status.message();
    EXPECT_EQ(y, kUntouched);
  }
  ASSERT_TRUE(kernels::folded(Cpu{}, {&x, {2}, {0}}, View<float, 0>(&y)).ok());
  EXPECT_EQ(y, 72);
}

TEST(Subscripts, OutOfRangeNameTheStatementAndTheValue) {
  Floats x(10), y(3);
  for (const int64_t wrong : {int64_t{-1}, int64_t{10}, int64_t{1} << 40}) {
    const int64_t at[] = {0, wrong, 9};
    const Status status = kernels::gather(Cpu{}, view_of(x), {at, {3}}, view_of(y));
    EXPECT_EQ(status.code(), Status::kOutOfRange);
    EXPECT_THAT(status.message(), AllOf(HasSubstr("y[i] = x[at[i]]"), HasSubstr(std::to_string(wrong))));
  }
}

// Large enough that a call starts threads of its own.
bool mirrors(size_t count) {
  Floats x = counting(count), y(count);
  bool is_right = kernels::mirror(Cpu{}, view_of(x), view_of(y)).ok();
  for (size_t at = 0; at < count; ++at) is_right &= y[at] == 2 * x[count - 1 - at];
  return is_right;
}

TEST(Threads, MayCallAtOnce) {
  std::atomic<int> right = 0;
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&right, thread] {
      for (int call = 0; call < 5; ++call) right += mirrors(300'000 + 7 * thread);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(right, 30);
}

TEST(Threads, MayCallInsideAnOpenMpRegion) {
  std::atomic<int> right = 0;
#pragma omp parallel for num_threads(3)
  for (int call = 0; call < 6; ++call) right += mirrors(300'000 + call);
  EXPECT_EQ(right, 6);
}

TEST(Libraries, TwoLinkIntoOneProgram) {
  Floats x = {1, 2, 3}, y(3);
  ASSERT_TRUE(kernels::mirror(Cpu{}, view_of(x), view_of(y)).ok());
  EXPECT_THAT(y, ElementsAre(6, 4, 2));
  ASSERT_TRUE(other::mirror(Cpu{}, view_of(x), view_of(y)).ok());
  EXPECT_THAT(y, ElementsAre(9, 4, 1));
}

}  // namespace
