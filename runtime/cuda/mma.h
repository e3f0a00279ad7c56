// A warp's tensor-core instructions, and the asynchronous copies that feed them. They need sm_80: built for
// less they do nothing, and the host does not launch their kernels.
//
// Thread 4 * g + t of a warp holds, of a 16 by 8 fragment of sums, the cells (g, 2t), (g, 2t + 1), (g + 8,
// 2t) and (g + 8, 2t + 1). Operands are held in units: a 32-bit word of elements along k, or one f64. Of 16
// rows of `a` by 8 units it holds (g, t), (g + 8, t), (g, t + 4) and (g + 8, t + 4), and of 8 rows of `b`,
// (g, t) and (g, t + 4).
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <type_traits>

#include "runtime/numbers.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
#define TDSL_AMPERE_ASM(...) asm volatile(__VA_ARGS__)
#else
#define TDSL_AMPERE_ASM(...) static_cast<void>(0)
#endif

namespace tdsl {

// Each source file asks about its own code, since each may be built for other GPUs.
namespace {

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
constexpr int kInstructionSet = 90;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr int kInstructionSet = 80;
#else
constexpr int kInstructionSet = 0;
#endif

__host__ __device__ constexpr int marked_bound(int instruction_set) {
  return 32 * (1 + instruction_set / 10);
}

// Never launched: its bound tells the host which build of this file the current device runs.
__global__ void __launch_bounds__(marked_bound(kInstructionSet)) instruction_set_marker() {}

// 80 stands for sm_80 and later, and 90 for sm_90a.
inline bool has_instruction_set(int wanted) {
  cudaFuncAttributes marker = {};
  cudaFuncGetAttributes(&marker, instruction_set_marker);
  return marker.maxThreadsPerBlock >= marked_bound(wanted);
}

}  // namespace

#pragma nv_diagnostic push
#pragma nv_diag_suppress 177, 550

__device__ TDSL_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to fill 4, 8 or 16 aligned bytes of shared memory: with `count` bytes from global memory, then
// zeros.
template <int Bytes>
__device__ TDSL_INLINE void copy_async(void* to, const void* from, int count) {
  if constexpr (Bytes == 16) {
    TDSL_AMPERE_ASM("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" : : "r"(shared_address(to)),
                    "l"(from), "r"(count) : "memory");
  } else {
    TDSL_AMPERE_ASM("cp.async.ca.shared.global [%0], [%1], %2, %3;" : : "r"(shared_address(to)), "l"(from),
                    "n"(Bytes), "r"(count) : "memory");
  }
}

__device__ TDSL_INLINE void commit_copies() { TDSL_AMPERE_ASM("cp.async.commit_group;" : : : "memory"); }

// Until at most Pending of this thread's committed groups are unfinished.
template <int Pending>
__device__ TDSL_INLINE void wait_for_copies() {
  TDSL_AMPERE_ASM("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
}

// Loads four matrices of 8 lines of 16 bytes; thread 8 * i + l points at line l of matrix i. Thread 4 * g + t
// gets word t of line g of each, or if Transposed, the 16-bit elements g of lines 2t and 2t + 1.
template <bool Transposed>
__device__ TDSL_INLINE void load_fragments(uint32_t* to, const void* line) {
  if constexpr (Transposed) {
    TDSL_AMPERE_ASM("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]),
                    "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(line)) : "memory");
  } else {
    TDSL_AMPERE_ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];" : "=r"(to[0]),
                    "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(line)) : "memory");
  }
}

#define TDSL_MMA(shape_and_types, sum, unit, a, b)                                                           \
  TDSL_AMPERE_ASM("mma.sync.aligned." shape_and_types                                                        \
                  " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" : sum(sums[0]),         \
                  sum(sums[1]), sum(sums[2]), sum(sums[3]) : unit(a[0]), unit(a[1]), unit(a[2]), unit(a[3]), \
                  unit(b[0]), unit(b[1]))

// Adds the product of two fragments of elements of type T. An f32 is taken as tf32.
template <class T, class Sum, class Unit>
__device__ TDSL_INLINE void multiply_add(Sum* sums, const Unit* a, const Unit* b) {
  if constexpr (std::is_same_v<T, bf16>) {
    TDSL_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f", "r", a, b);
  } else if constexpr (std::is_same_v<T, f16>) {
    TDSL_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f", "r", a, b);
  } else if constexpr (std::is_same_v<T, int8_t>) {
    TDSL_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r", "r", a, b);
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    TDSL_MMA("m16n8k32.row.col.s32.u8.u8.s32", "+r", "r", a, b);
  } else if constexpr (std::is_same_v<T, float>) {
    const uint32_t a_bits[] = {bitcast<uint32_t>(a[0]), bitcast<uint32_t>(a[1]), bitcast<uint32_t>(a[2]),
                               bitcast<uint32_t>(a[3])};
    const uint32_t b_bits[] = {bitcast<uint32_t>(b[0]), bitcast<uint32_t>(b[1])};
    TDSL_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f", "r", a_bits, b_bits);
  } else {
    static_assert(std::is_same_v<T, double>, "tensor cores do not take this type");
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    TDSL_MMA("m16n8k8.row.col.f64.f64.f64.f64", "+d", "d", a, b);
#else
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      TDSL_AMPERE_ASM(
          "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};" : "+d"(
              sums[i % 2 * 2]),
          "+d"(sums[i % 2 * 2 + 1]) : "d"(a[i]), "d"(b[i / 2]));
    }
#endif
  }
}

#undef TDSL_MMA
#pragma nv_diagnostic pop

}  // namespace tdsl
