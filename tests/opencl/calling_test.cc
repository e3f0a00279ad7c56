// Calls generated OpenCL code as a user's program does, on the first device that there is.
#include <dlfcn.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "runtime/opencl/program.h"
#include "tests/opencl/kernels.tdsl.h"

namespace {

// These make the device seem a lesser one, through the two functions below.
bool hides_extensions = false;
std::string text_before_source;
std::atomic<int> programs_made = 0;

}  // namespace

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* value, size_t* bytes) {
  static const auto real = reinterpret_cast<decltype(&clGetDeviceInfo)>(dlsym(RTLD_NEXT, "clGetDeviceInfo"));
  return real(device, hides_extensions && name == CL_DEVICE_EXTENSIONS ? CL_DEVICE_PROFILE : name, room,
              value, bytes);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* /*lengths*/, cl_int* error) {
  static const auto real =
      reinterpret_cast<decltype(&clCreateProgramWithSource)>(dlsym(RTLD_NEXT, "clCreateProgramWithSource"));
  ++programs_made;
  std::vector<const char*> all = {text_before_source.c_str()};
  all.insert(all.end(), texts, texts + count);
  return real(context, count + 1, all.data(), nullptr, error);
}

namespace {

using tdsl::Status;
using testing::ElementsAre;
using testing::HasSubstr;
using Floats = std::vector<float>;

Floats counting(size_t count) {
  Floats values(count);
  std::iota(values.begin(), values.end(), 0.0f);
  return values;
}

void expect_ok(const Status& status) { EXPECT_TRUE(status.ok()) << status.message(); }

void expect_error(const Status& status, Status::Code code, const std::string& message) {
  EXPECT_EQ(status.code(), code);
  EXPECT_THAT(status.message(), HasSubstr(message));
}

class OpenClTest : public testing::Test {
 protected:
  void SetUp() override {
    hides_extensions = false;
    text_before_source = "\n";
    programs_made = 0;
    cl_platform_id platform = nullptr;
    ASSERT_EQ(clGetPlatformIDs(1, &platform, nullptr), CL_SUCCESS) << "no OpenCL driver is installed";
    ASSERT_EQ(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device_, nullptr), CL_SUCCESS);
    context_ = clCreateContext(nullptr, 1, &device_, nullptr, nullptr, nullptr);
    target_.queue = new_queue();
  }

  void TearDown() override {
    if (context_ == nullptr) return;
    for (cl_command_queue queue : queues_) {
      clFinish(queue);
      clReleaseCommandQueue(queue);
    }
    for (cl_mem each : buffers_) clReleaseMemObject(each);
    tdsl::release_programs(context_);
    clReleaseContext(context_);
  }

  cl_command_queue new_queue(cl_command_queue_properties properties = 0) {
    return queues_.emplace_back(clCreateCommandQueue(context_, device_, properties, nullptr));
  }

  template <class T>
  cl_mem buffer(std::vector<T> values) {
    return buffers_.emplace_back(
        clCreateBuffer(context_, CL_MEM_COPY_HOST_PTR, values.size() * sizeof(T), values.data(), nullptr));
  }

  Floats read(cl_mem from) const {
    Floats values(tdsl::opencl::bytes_of(from) / sizeof(float));
    EXPECT_EQ(clEnqueueReadBuffer(target_.queue, from, CL_TRUE, 0, values.size() * sizeof(float),
                                  values.data(), 0, nullptr, nullptr),
              CL_SUCCESS);
    return values;
  }

  cl_device_id device_ = nullptr;
  cl_context context_ = nullptr;
  tdsl::OpenCl target_;
  std::vector<cl_command_queue> queues_;
  std::vector<cl_mem> buffers_;
};

TEST_F(OpenClTest, TakesOffsetsAndStrides) {
  cl_mem x = buffer(counting(12));
  cl_mem y = buffer(Floats(6, -1));
  expect_ok(kernels::add(target_, {x, {1, 4}, 4}, {x, {1, 4}, 8}, {y, {1, 4}}));
  EXPECT_THAT(read(y), ElementsAre(12, 14, 16, 18, -1, -1));
  expect_ok(kernels::add(target_, {x, {1, 4}, 1}, {x, {1, 4}, 2}, 10, {y, {1, 4}, 1}));
  EXPECT_THAT(read(y), ElementsAre(12, 21, 32, 43, 54, -1));
  expect_ok(kernels::add(target_, {x, {2, 3}, {-1, -2}, 11}, {x, {2, 3}, {0, 1}, 0}, 100, {y, {2, 3}}));
  EXPECT_THAT(read(y), ElementsAre(11, 109, 207, 10, 108, 206));
  expect_ok(kernels::add(target_, {nullptr, {0, 4}}, {nullptr, {0, 4}}, {nullptr, {0, 4}}));
}

TEST_F(OpenClTest, WorksInMisalignedHostMemory) {
  Floats host = counting(9);
  cl_mem x = buffers_.emplace_back(clCreateBuffer(context_, CL_MEM_USE_HOST_PTR, 32, &host[1], nullptr));
  cl_mem y = buffer(Floats(8));
  expect_ok(kernels::add(target_, {x, {1, 8}}, {x, {1, 8}}, {y, {1, 8}}));
  EXPECT_THAT(read(y), ElementsAre(2, 4, 6, 8, 10, 12, 14, 16));
}

TEST_F(OpenClTest, RefusesViewsThatLeaveTheirBuffers) {
  cl_mem x = buffer(counting(4));
  cl_mem y = buffer(Floats(4));
  expect_error(kernels::mirror(target_, {x, {4}}, {y, {4}, 1}), Status::kInvalidArgument,
               "'y' spans the bytes 4..20, but its buffer has 16");
  expect_error(kernels::mirror(target_, {x, {4}, {-1}, 2}, {y, {4}}), Status::kInvalidArgument,
               "'x' spans the bytes -4..12");
  expect_error(kernels::mirror(target_, {nullptr, {4}}, {y, {4}}), Status::kInvalidArgument,
               "'x' has no buffer");
}

TEST_F(OpenClTest, RefusesOverlapEvenThroughSubBuffers) {
  cl_mem whole = buffer(counting(1028));
  const cl_buffer_region last_four = {4096, 16};
  cl_mem part =
      buffers_.emplace_back(clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &last_four, nullptr));
  expect_error(kernels::mirror(target_, {whole, {4}}, {whole, {4}, 3}), Status::kInvalidArgument,
               "'y' is written, and overlaps 'x'");
  expect_error(kernels::mirror(target_, {part, {4}}, {whole, {4}, 1021}), Status::kInvalidArgument,
               "'y' is written, and overlaps 'x'");
  expect_ok(kernels::mirror(target_, {whole, {2}, {2}, 0}, {whole, {2}, {2}, 1}));
  const Floats after = read(whole);
  EXPECT_THAT(Floats(after.begin(), after.begin() + 4), ElementsAre(0, 4, 2, 0));
}

TEST_F(OpenClTest, UsesTheScratchThatItIsGiven) {
  cl_mem x = buffer(counting(3));
  cl_mem y = buffer(Floats(3));
  const size_t bytes = kernels::mirror_sizes(target_, {3}).scratch_bytes;
  target_.scratch = buffer(std::vector<char>(bytes - 1));
  expect_error(kernels::mirror(target_, {x, {3}}, {y, {3}}), Status::kOutOfMemory, "bytes of scratch");
  target_.scratch = buffer(std::vector<char>(bytes));
  expect_ok(kernels::mirror(target_, {x, {3}}, {y, {3}}));
  EXPECT_THAT(read(y), ElementsAre(4, 2, 0));
  EXPECT_THAT(read(target_.scratch), testing::Contains(4));
}

TEST_F(OpenClTest, RecordsASubscriptOutOfRange) {
  cl_mem x = buffer(counting(4));
  cl_mem at = buffer(std::vector<int64_t>{3, 1, -7});
  cl_mem y = buffer(Floats(3));
  expect_error(kernels::gather(target_, {x, {4}}, {at, {2}}, {y, {2}}), Status::kInvalidArgument,
               "tdsl::OpenClFault");
  tdsl::OpenClFault fault(context_);
  target_.fault = fault.get();
  expect_ok(kernels::gather(target_, {x, {4}}, {at, {3}}, {y, {3}}));
  expect_error(fault.read(target_.queue), Status::kOutOfRange,
               "subscript -7 is out of range 0..4 on axis 0 of 'x'");
  expect_ok(kernels::gather(target_, {x, {4}}, {at, {2}}, {y, {2}, 1}));
  expect_ok(fault.read(target_.queue));
  EXPECT_EQ(read(y)[1], 3);
}

TEST_F(OpenClTest, NeedsAQueueThatRunsInOrder) {
  expect_error(kernels::add_init({}), Status::kInvalidArgument, "give tdsl::OpenCl a queue");
  expect_error(kernels::add_init({new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)}),
               Status::kInvalidArgument, "the queue must run in order");
}

TEST_F(OpenClTest, BuildsOnceForManyThreads) {
  constexpr int kThreads = 6;
  cl_mem x = buffer(counting(4));
  std::vector<cl_mem> results;
  std::vector<std::thread> threads;
  for (int k = 0; k < kThreads; ++k) {
    results.push_back(buffer(Floats(4)));
    threads.emplace_back([x, k, y = results.back(), queue = new_queue()] {
      for (int round = 0; round < 50; ++round)
        expect_ok(
            kernels::add(tdsl::OpenCl{queue}, {x, {1, 4}}, {x, {1, 4}}, static_cast<float>(k), {y, {1, 4}}));
      clFinish(queue);
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(programs_made, 1);
  for (int k = 0; k < kThreads; ++k)
    EXPECT_THAT(read(results[k]), ElementsAre(0, k + 1, 2 * k + 2, 3 * k + 3));
}

TEST_F(OpenClTest, BuildsAheadAndAgainAfterRelease) {
  expect_ok(kernels::mirror_init(target_));
  EXPECT_EQ(programs_made, 1);
  expect_ok(kernels::mirror(target_, {buffer(counting(3)), {3}}, {buffer(Floats(3)), {3}}));
  EXPECT_EQ(programs_made, 1);
  tdsl::release_programs(context_);
  expect_ok(kernels::mirror_init(target_));
  EXPECT_EQ(programs_made, 2);
}

TEST_F(OpenClTest, RefusesOnlyTheExportsThatNeedWhatTheDeviceLacks) {
  hides_extensions = true;
  text_before_source = "#undef cl_khr_fp64\n#undef cl_khr_int64_base_atomics\n#define double no_such_type\n";
  const Status refusal = kernels::thirds_init(target_);
  expect_error(refusal, Status::kDeviceError, "needs f64 (cl_khr_fp64), which the OpenCL device");
  EXPECT_THAT(refusal.message(), testing::StartsWith("thirds#"));
  expect_error(kernels::count_init(target_), Status::kDeviceError, "needs 64-bit atomics");
  expect_ok(kernels::mirror_init(target_));
}

TEST_F(OpenClTest, AFailedBuildGivesItsLog) {
  text_before_source = "#error the driver's complaint\n";
  std::string log;
  const Status status = kernels::mirror_init(target_, &log);
  expect_error(status, Status::kDeviceError, "OpenCL could not build mirror#");
  EXPECT_THAT(status.message(), HasSubstr("the driver's complaint"));
  EXPECT_THAT(log, HasSubstr("the driver's complaint"));
}

}  // namespace
