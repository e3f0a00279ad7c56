// The most that this OpenCL device can move and compute, for `tdslc bench`.
#include "runtime/opencl/kernel.h"

namespace {

constexpr int64_t kItems = 256, kGroupsOfAUnit = 64;
constexpr int64_t kChains = 16, kSteps = 1024;  // as in the source

constexpr tdsl::opencl::Program kProgram = {"ceilings", false, false, R"opencl(
kernel void copy(global uint4* memory, long middle) {
  memory[middle + get_global_id(0)] = memory[get_global_id(0)];
}

kernel void multiply(global float16* memory, float factor) {
  float16 chains = memory[get_global_id(0)];
#pragma unroll 32
  for (int step = 0; step < 1024; ++step) chains = mad(chains, factor, 0.5f);
  memory[get_global_id(0)] = chains;
}
)opencl"};

}  // namespace

// Each gives the bytes that it moves, or the operations that it does.

extern "C" double tdslc_copy(cl_command_queue queue, cl_mem memory, size_t bytes) {
  const auto middle = static_cast<int64_t>(bytes / 2 / sizeof(cl_uint4));
  tdsl::opencl::Queue launches({queue}, kProgram);
  launches.launch("copy", {middle / kItems, kItems}, memory, middle);
  return launches.ok() ? static_cast<double>(bytes) : 0;
}

extern "C" double tdslc_multiply_f32(cl_command_queue queue, cl_mem memory, size_t /*bytes*/) {
  const int64_t groups = tdsl::count_processors(tdsl::OpenCl{queue}) * kGroupsOfAUnit;
  tdsl::opencl::Queue launches({queue}, kProgram);
  launches.launch("multiply", {groups, kItems}, memory, 0.999f);
  return launches.ok() ? 2.0 * static_cast<double>(groups * kItems * kChains * kSteps) : 0;
}
