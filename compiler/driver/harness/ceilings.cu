// The most that this GPU can move and compute, for `tdslc bench`.
#include <cuda_runtime.h>

#include <cstddef>

namespace {

constexpr int kThreads = 256, kBlocks = 8192;
constexpr int kChains = 8, kSteps = 2048;

__global__ void copy(const uint4* from, uint4* to) {
  const size_t at = size_t{blockIdx.x} * kThreads + threadIdx.x;
  to[at] = from[at];
}

__global__ void multiply_f32(float* memory, float factor) {
  float chains[kChains];
  for (int chain = 0; chain < kChains; ++chain) chains[chain] = static_cast<float>(threadIdx.x + chain);
#pragma unroll 32
  for (int step = 0; step < kSteps; ++step) {
#pragma unroll
    for (float& chain : chains) chain = fmaf(chain, factor, 0.5f);
  }
  float sum = 0;
  for (const float chain : chains) sum += chain;
  memory[blockIdx.x * kThreads + threadIdx.x] = sum;
}

__global__ void multiply_bf16(float* memory, unsigned operand) {
  float sum = 0;
#if __CUDA_ARCH__ >= 800
  float chains[kChains][4] = {};
  for (int step = 0; step < kSteps / 4; ++step) {
#pragma unroll
    for (float* c : chains) {
      asm volatile(
          "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, "
          "{%0,%1,%2,%3};"
          : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
          : "r"(operand));
    }
  }
  for (const float* c : chains) sum += c[0] + c[1] + c[2] + c[3];
#endif
  memory[blockIdx.x * kThreads + threadIdx.x] = sum;
}

}  // namespace

// Each gives the bytes that it moves, or the operations that it does.

extern "C" double tdslc_copy(cudaStream_t stream, char* memory, size_t bytes) {
  copy<<<bytes / 2 / sizeof(uint4) / kThreads, kThreads, 0, stream>>>(
      reinterpret_cast<const uint4*>(memory), reinterpret_cast<uint4*>(memory + bytes / 2));
  return static_cast<double>(bytes);
}

extern "C" double tdslc_multiply_f32(cudaStream_t stream, char* memory, size_t /*bytes*/) {
  multiply_f32<<<kBlocks, kThreads, 0, stream>>>(reinterpret_cast<float*>(memory), 0.999f);
  return 2.0 * kBlocks * kThreads * kChains * kSteps;
}

extern "C" double tdslc_multiply_bf16(cudaStream_t stream, char* memory, size_t /*bytes*/) {
  multiply_bf16<<<kBlocks, kThreads, 0, stream>>>(reinterpret_cast<float*>(memory), 0x3c003c00);
  return 2.0 * 16 * 8 * 16 * kBlocks * (kThreads / 32) * kChains * (kSteps / 4);
}
