// Hopper's copies of whole boxes (TMA), the barriers that they complete, and clusters of blocks.
// Built for anything but sm_90a these do nothing, and the host does not launch their kernels.
#pragma once

#include <cuda.h>
#include <cuda_runtime.h>

#include "runtime/cuda/launch.h"
#include "runtime/cuda/mma.h"

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#define TDSL_HOPPER_ASM(...) asm volatile(__VA_ARGS__)
#define TDSL_CLUSTER(blocks) __cluster_dims__(blocks, 1, 1)
#else
#define TDSL_HOPPER_ASM(...) static_cast<void>(0)
#define TDSL_CLUSTER(blocks)
#endif

namespace tdsl {

// A tensor as box copies see it. In shared memory a box is lines of 128 bytes, in which the 16-byte piece p
// of line l lies at p ^ (l % 8). Cells outside the tensor load 0, and are not stored.
using TensorMap = CUtensorMap;

// A box takes `box` cells of the axis, `step` apart.
struct MapAxis {
  int64_t extent, stride;
  int box, step;
};

// Axes come fastest first, and the first is contiguous.
template <class T, int Rank>
TensorMap tensor_map(Queue& queue, const T* data, const MapAxis (&axes)[Rank]) {
  static const auto encode = [] {
    void* function = nullptr;
    cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
    return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
  }();
  TensorMap map = {};
  if (!queue.note(encode != nullptr ? cudaSuccess : cudaErrorInsufficientDriver)) return map;
  cuuint64_t extents[Rank], strides[Rank];
  cuuint32_t box[Rank], steps[Rank];
  for (int i = 0; i < Rank; ++i) {
    extents[i] = static_cast<cuuint64_t>(axes[i].extent);
    strides[i] = static_cast<cuuint64_t>(axes[i].stride) * sizeof(T);
    box[i] = static_cast<cuuint32_t>(axes[i].box * axes[i].step);
    steps[i] = static_cast<cuuint32_t>(axes[i].step);
  }
  const CUtensorMapDataType type = sizeof(T) == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                                   : sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                    : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  const CUresult result = encode(&map, type, Rank, const_cast<T*>(data), extents, strides + 1, box, steps,
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  queue.note(result == CUDA_SUCCESS ? cudaSuccess : cudaErrorInvalidValue);
  return map;
}

// Without sm_90a the instructions vanish, and leave their operands unused.
#pragma nv_diagnostic push
#pragma nv_diag_suppress 177, 550

// A barrier's phase ends when so many arrivals, and all the bytes that they announced, have come.
__device__ TDSL_INLINE void init_barrier(uint64_t* barrier, int arrivals) {
  TDSL_HOPPER_ASM("mbarrier.init.shared::cta.b64 [%0], %1;" : : "r"(shared_address(barrier)),
                  "r"(arrivals) : "memory");
  TDSL_HOPPER_ASM("fence.mbarrier_init.release.cluster;" : : : "memory");
}

__device__ TDSL_INLINE void arrive_expecting(uint64_t* barrier, int bytes) {
  TDSL_HOPPER_ASM("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" : : "r"(shared_address(barrier)),
                  "r"(bytes) : "memory");
}

// At the barrier of the cluster's block number `rank`.
template <int Blocks>
__device__ TDSL_INLINE void arrive(uint64_t* barrier, int64_t rank) {
  uint32_t address = shared_address(barrier);
  if constexpr (Blocks == 1) {
    TDSL_HOPPER_ASM("mbarrier.arrive.shared::cta.b64 _, [%0];" : : "r"(address) : "memory");
  } else {
    TDSL_HOPPER_ASM("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(static_cast<int>(rank)));
    TDSL_HOPPER_ASM("mbarrier.arrive.shared::cluster.b64 _, [%0];" : : "r"(address) : "memory");
  }
}

// Until the phase of this parity has ended. A new barrier is in phase 0, as if one of parity 1 had just
// ended.
__device__ TDSL_INLINE void wait_for_phase(uint64_t* barrier, int parity) {
  TDSL_HOPPER_ASM(
      "{\n.reg .pred ended;\nagain:\n"
      "mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;\n"
      "@!ended bra again;\n}" : : "r"(shared_address(barrier)),
      "r"(parity) : "memory");
}

__device__ TDSL_INLINE void sync_warp() { __syncwarp(); }

__device__ TDSL_INLINE void prefetch_map(const TensorMap& map) {
  TDSL_HOPPER_ASM("prefetch.tensormap [%0];" : : "l"(&map) : "memory");
}

// Of every thread in the cluster.
__device__ TDSL_INLINE void sync_cluster() {
  TDSL_HOPPER_ASM("barrier.cluster.arrive;\nbarrier.cluster.wait;" : : : "memory");
}

// A whole block calls this with one value, and the next sync_cluster() finds that in slot number `rank` of
// every block. An earlier one must have shown that they have all started.
template <int Blocks, class T>
__device__ TDSL_INLINE void share_with_cluster(T* slots, std::common_type_t<T> value) {
  if (threadIdx.x >= Blocks) return;
  T* slot = slots + blockIdx.x % Blocks;
  TDSL_HOPPER_ASM("mapa.u64 %0, %0, %1;" : "+l"(slot) : "r"(threadIdx.x));
  *slot = value;
}

#define TDSL_BOX_COPY(text)                                                                          \
  TDSL_HOPPER_ASM("cp.async.bulk.tensor." text : : "r"(shared_address(box)), "l"(&map), "r"(signal), \
                  "h"(blocks), "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]) : "memory")
#define TDSL_FOR_RANK(copy)                                         \
  if constexpr (sizeof...(at) == 1) copy("1d", "{%4}");             \
  if constexpr (sizeof...(at) == 2) copy("2d", "{%4, %5}");         \
  if constexpr (sizeof...(at) == 3) copy("3d", "{%4, %5, %6}");     \
  if constexpr (sizeof...(at) == 4) copy("4d", "{%4, %5, %6, %7}"); \
  if constexpr (sizeof...(at) == 5) copy("5d", "{%4, %5, %6, %7, %8}")
#define TDSL_LOAD(rank, at) \
  TDSL_BOX_COPY(rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, " at "], [%2];")
#define TDSL_MULTICAST(rank, at)                                                                         \
  TDSL_BOX_COPY(rank                                                                                     \
                ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, " at \
                "], [%2], %3;")
#define TDSL_STORE(rank, at) TDSL_BOX_COPY(rank ".global.shared::cta.bulk_group [%1, " at "], [%0];")

// Starts to copy a box, whose bytes count towards the barrier. Where the cluster's Blocks all ask for the
// same one, the block of rank `owner` fetches it for all of them.
template <int Blocks, class... Coordinate>
__device__ TDSL_INLINE void load_box(const TensorMap& map, void* box, uint64_t* barrier, unsigned owner,
                                     Coordinate... at) {
  if (blockIdx.x % Blocks != owner) return;
  const int c[5] = {static_cast<int>(at)...};
  const uint32_t signal = shared_address(barrier);
  const uint16_t blocks = (1 << Blocks) - 1;
  if constexpr (Blocks == 1) {
    TDSL_FOR_RANK(TDSL_LOAD);
  } else {
    TDSL_FOR_RANK(TDSL_MULTICAST);
  }
}

// A whole warp calls this on a box that it has written, and one of its threads starts the copy.
template <class... Coordinate>
__device__ TDSL_INLINE void store_box(const TensorMap& map, const void* box, Coordinate... at) {
  const int c[5] = {static_cast<int>(at)...};
  const uint32_t signal = 0;
  const uint16_t blocks = 0;
  TDSL_HOPPER_ASM("fence.proxy.async.shared::cta;" : : : "memory");
  __syncwarp();
  if (threadIdx.x % 32 != 0) return;
  TDSL_FOR_RANK(TDSL_STORE);
  TDSL_HOPPER_ASM("cp.async.bulk.commit_group;" : : : "memory");
}

// A whole warp waits until at most Pending of its boxes are still being read.
template <int Pending>
__device__ TDSL_INLINE void wait_for_stores() {
  TDSL_HOPPER_ASM("cp.async.bulk.wait_group.read %0;" : : "n"(Pending) : "memory");
  __syncwarp();
}

#pragma nv_diagnostic pop

#undef TDSL_BOX_COPY
#undef TDSL_FOR_RANK
#undef TDSL_LOAD
#undef TDSL_MULTICAST
#undef TDSL_STORE

}  // namespace tdsl
