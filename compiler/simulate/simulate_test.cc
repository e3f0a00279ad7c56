// Kernels built by hand: sound ones give their values, and each check catches the fault it is for.
#include "compiler/simulate/simulate.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <set>

#include "compiler/base/error.h"
#include "compiler/simulate/block.h"

namespace tdslc::simulate {
namespace {

using loops::Access;
using loops::Barrier;
using loops::Call;
using loops::If;
using loops::Load;
using loops::Memory;
using loops::Store;
using tensor::index;
using tensor::Op;
using tensor::Value;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kCount = 64;
constexpr int kX = 0;  // memories
constexpr int kY = 1;
constexpr int kShared = 2;
constexpr int kPrivate = 3;

Value less(sym::Expr a, sym::Expr b) { return tensor::apply(Op::Less, {index(a), index(b)}); }
Value real(double value) { return tensor::number(Type::F32, value); }
Value plus(Value a, Value b) { return tensor::apply(Op::Add, {a, b}); }

// A program from x: f32[64], which holds 0, 1, 2, ..., to y: f32[64].
class SimulateTest : public testing::Test {
 protected:
  SimulateTest() {
    program_.target = Target::Cuda;
    tensor::Function& function = program_.plan.function;
    function.parameters = {{.name = "x", .tensor = function.add({"x", Type::F32, {kCount}})}};
    function.results = {{"y", function.add({"y", Type::F32, {kCount}})}};
    function.sites = {{{{}, "y[i] = x[at[i]]"}, "x", 0, kCount}};
    program_.buffers = {{{plan::Buffer::Kind::Input, "x", Type::F32, {kCount}}, {x_stride_}},
                        {{plan::Buffer::Kind::Result, "y", Type::F32, {kCount}}, {y_stride_}}};
    kernel_ = {.name = "under_test", .lanes = 4, .block = block_, .thread = thread_};
    kernel_.memories = {{Memory::Space::Global, "x", Type::F32, 0},
                        {Memory::Space::Global, "y", Type::F32, 1},
                        {Memory::Space::Shared, "tile", Type::F32, -1, kCount},
                        {Memory::Space::Private, "own", Type::F32, -1, 2}};
    kernel_.variables = {{"a"}, {"b"}, {"total", Type::F32, false, true}, {"wide", Type::F32, true}};
  }

  std::vector<float> run(loops::Block body, int blocks = 1, int threads = kCount, uint64_t seed = 0) {
    kernel_.body = std::move(body);
    program_.steps = {loops::Launch{kernel_, blocks, threads}};
    interpret::Array x = interpret::zeros(Type::F32, {kCount});
    for (int i = 0; i < kCount; ++i) interpret::set(x, i, {0, static_cast<double>(i)});
    const interpret::Array y = simulate::run(program_, {{"x", x}}, seed).at("y");
    std::vector<float> values(kCount);
    std::memcpy(values.data(), y.bytes.data(), y.bytes.size());
    return values;
  }

  std::string fault_of(loops::Block body, int blocks = 1, int threads = kCount) {
    try {
      run(std::move(body), blocks, threads);
    } catch (const InternalError& error) {
      EXPECT_THAT(error.what(), HasSubstr("kernel under_test"));
      return error.what();
    }
    return "no fault";
  }

  loops::Block reversal(loops::Block between) const {
    between.insert(between.begin(), {Load{0, {kX, thread_ * x_stride_}}, Store{{kShared, thread_}, a_}});
    between.insert(between.end(),
                   {Load{1, {kShared, kCount - 1 - thread_}}, Store{{kY, thread_ * y_stride_}, b_}});
    return between;
  }

  static Access whole(int memory, sym::Expr offset) {
    return {.memory = memory, .offset = offset, .is_vector = true, .is_whole = true};
  }

  loops::Program program_;
  loops::Kernel kernel_;
  const sym::Expr x_stride_ = sym::Expr::new_size("x_stride");
  const sym::Expr y_stride_ = sym::Expr::new_size("y_stride");
  const sym::Expr block_ = sym::Expr::new_index("block");
  const sym::Expr thread_ = sym::Expr::new_index("thread");
  const sym::Expr i_ = sym::Expr::new_index("i");
  const Value a_ = tensor::variable(Type::F32, 0);
  const Value b_ = tensor::variable(Type::F32, 1);
  const Value total_ = tensor::variable(Type::F32, 2);
  const Value wide_ = tensor::variable(Type::F32, 3);
};

TEST_F(SimulateTest, ABarrierOrdersSharedMemoryUnderEverySeedAndLayout) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    const std::vector<float> y = run(reversal({Barrier{}}), 1, kCount, seed);
    for (int i = 0; i < kCount; ++i) ASSERT_EQ(y[i], kCount - 1 - i) << "seed " << seed;
  }
}

TEST_F(SimulateTest, OddSeedsGiveOtherStrides) {
  const loops::Block body = {Store{{kY, thread_ * y_stride_}, tensor::cast(Type::F32, index(x_stride_))}};
  std::set<float> strides;
  for (uint64_t seed = 1; seed < 32; seed += 2) strides.insert(run(body, 1, kCount, seed)[0]);
  EXPECT_THAT(strides, ElementsAre(-1, 1, 2));
}

TEST_F(SimulateTest, ThreadsLoopAndBranchOnTheirOwn) {
  const loops::For up_to_own = {i_, 0,     thread_,
                                1,  false, {Load{0, {kX, i_}}, loops::Assign{2, plus(total_, a_)}}};
  const If halves = {less(thread_, 40), {Store{{kY, thread_}, total_}}, {Store{{kY, thread_}, real(-1)}}};
  const std::vector<float> y = run({loops::Let{2, real(0)}, up_to_own, halves});
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(y[i], i < 40 ? i * (i - 1) / 2 : -1);
}

TEST_F(SimulateTest, ShufflesStayWithinAWarp) {
  const std::vector<float> y =
      run({Load{0, {kX, thread_}}, Call{1, Call::Function::ShuffleUp, {a_, index(3)}},
           Call{0, Call::Function::ShuffleXor, {b_, index(1)}}, Store{{kY, thread_}, a_}});
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(y[i], (i ^ 1) % 32 < 3 ? i ^ 1 : (i ^ 1) - 3);
}

TEST_F(SimulateTest, AFalseConditionTouchesNothingAndLoadsZero) {
  const std::vector<float> y = run({Load{0, {kX, thread_ + 60, less(thread_, 4)}}, Store{{kY, thread_}, a_}});
  for (int i = 0; i < kCount; ++i) EXPECT_EQ(y[i], i < 4 ? 60 + i : 0);
}

TEST_F(SimulateTest, AtomicsDoNotRaceWithEachOther) {
  const If first_clears = {less(thread_, 1), {Store{{kShared, 0}, real(0)}}};
  EXPECT_THAT(run({first_clears, Barrier{}, Load{0, {kX, thread_}}, loops::Accumulate{{kShared, 0}, a_},
                   Barrier{}, Load{1, {kShared, 0}}, Store{{kY, thread_}, b_}}),
              Each(2016));
}

TEST_F(SimulateTest, UnwrittenMemoryIsPoisoned) {
  const auto is_nan = testing::Truly([](float value) { return std::isnan(value); });
  EXPECT_THAT(run({}), Each(is_nan));
  EXPECT_THAT(run({Load{0, {kShared, thread_}}, Store{{kY, thread_}, plus(a_, real(1))}}), Each(is_nan));
  EXPECT_THAT(run({Load{0, {kPrivate, 1}}, Store{{kY, thread_}, plus(a_, real(1))}}), Each(is_nan));
}

TEST_F(SimulateTest, CatchesAccessesOutOfBounds) {
  EXPECT_THAT(fault_of({Load{0, {kX, thread_ + 1}}}),
              HasSubstr("thread 63 uses x[64], which is out of bounds"));
  EXPECT_THAT(fault_of({Store{{kShared, thread_ - 1}, real(0)}}),
              HasSubstr("tile[-1], which is out of bounds"));
  EXPECT_THAT(fault_of({Store{{kPrivate, 2}, real(0)}}), HasSubstr("own[2], which is out of bounds"));
}

TEST_F(SimulateTest, CatchesMisalignedVectors) {
  EXPECT_EQ(run({Load{3, whole(kX, 4 * thread_)}, Store{whole(kY, 4 * thread_), wide_}}, 1, 16)[63], 63);
  EXPECT_THAT(fault_of({Load{3, whole(kX, 2)}}), HasSubstr("x[2], which is not aligned to 16 bytes"));
}

TEST_F(SimulateTest, CatchesRacesOnSharedMemory) {
  EXPECT_THAT(fault_of(reversal({})), HasSubstr("in a race with a"));
  EXPECT_THAT(fault_of({Store{{kShared, thread_}, real(0)}, Load{0, {kShared, 0}}}, 1, 2),
              HasSubstr("thread 1 reads tile[0] in a race with a write by thread 0"));
  EXPECT_THAT(fault_of({Load{0, {kShared, 0}}, Store{{kShared, 1 - thread_}, a_}}, 1, 2),
              HasSubstr("thread 1 writes tile[0] in a race with a read by thread 0"));
  EXPECT_THAT(
      fault_of({loops::Accumulate{{kShared, 0}, real(1)}, If{less(0, thread_), {Load{0, {kShared, 0}}}}}, 1,
               2),
      HasSubstr("thread 1 reads tile[0] in a race with a write by thread 0"));
}

TEST_F(SimulateTest, CatchesRacesBetweenBlocks) {
  EXPECT_THAT(fault_of({Barrier{}, Store{{kY, thread_}, real(0)}}, 2), HasSubstr("a write by another block"));
  EXPECT_THAT(fault_of({Load{0, {kY, 1 - block_}}, Store{{kY, block_}, a_}}, 2, 1),
              HasSubstr("by another block"));
}

TEST_F(SimulateTest, CatchesDivergence) {
  const char* const message = "does not reach a barrier";
  EXPECT_THAT(fault_of({If{less(thread_, 5), {Barrier{}}}}), HasSubstr(message));
  EXPECT_THAT(fault_of({If{less(thread_, 32), {Barrier{}}}}), HasSubstr(message));
  EXPECT_THAT(fault_of({If{less(thread_, 32), {Barrier{}}, {Barrier{}}}}), HasSubstr(message));
  EXPECT_THAT(fault_of({If{less(thread_, 5), {Call{0, Call::Function::ShuffleXor, {real(1), index(1)}}}}}),
              HasSubstr("thread 5 does not reach a shuffle"));
}

TEST_F(SimulateTest, CatchesBrokenPromises) {
  EXPECT_THAT(fault_of({loops::LetIndex{i_, index(sym::floordiv(thread_ - 1, x_stride_)), true}}),
              HasSubstr("thread 0 finds that i is promised to be natural, but a dividend is negative"));
  EXPECT_THAT(fault_of({loops::For{i_, 0, 4, thread_}}), HasSubstr("a loop's step is not positive"));
  EXPECT_THAT(fault_of({}, 1, 512), HasSubstr("launched with 512 threads"));
  EXPECT_THAT(fault_of({Store{{kX, thread_}, real(0)}}), HasSubstr("it writes x, which is an input"));
  EXPECT_THAT(fault_of({Load{0, {kX, i_}}}), HasSubstr("nothing binds i"));
}

TEST_F(SimulateTest, AFailedCheckIsTheUsersFault) {
  try {
    run({loops::Check{less(thread_, 63), index(thread_ + 1), 0}});
    FAIL() << "the check passed";
  } catch (const UserError& error) {
    EXPECT_THAT(error.what(), HasSubstr("subscript 64 is out of range 0..64"));
    EXPECT_THAT(error.what(), HasSubstr("y[i] = x[at[i]]"));
  }
}

TEST_F(SimulateTest, AnAsynchronousWriteIsSeenOnlyAfterItLandsAndIsAcquired) {
  kernel_.body = {Store{{kShared, 0}, real(0)}};
  const Tape tape = compile(kernel_);
  const std::map<sym::Expr, int64_t> no_sizes;
  uint64_t now = 0;
  Block block(tape, std::vector<Region>(kernel_.memories.size()), kCount, no_sizes, now);
  block.restart(0);
  Warp& producer = block.warps()[0];
  Warp& consumer = block.warps()[1];
  const auto read = [&](const Warp& warp) { return *block.touch(warp, 0, kShared, 0, 1, Block::Use::Read); };

  const std::vector<std::byte> bytes(4, std::byte{7});
  const Block::PendingWrite write = block.start_write(producer, 0, kShared, 0, bytes);
  Clock full = {};
  block.release(producer, full);
  EXPECT_THROW(read(producer), InternalError);
  block.land(write, write.issued);
  EXPECT_THROW(read(consumer), InternalError);
  Block::acquire(consumer, full);
  EXPECT_EQ(read(consumer), std::byte{7});
}

}  // namespace
}  // namespace tdslc::simulate
