// The most that this CPU can move and compute, for `tdslc bench`.
#include <omp.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(4 * kLanes)));

constexpr int kChains = 12;  // enough to hide the latency of two FMA units
constexpr int kSteps = 1 << 20;

}  // namespace

// Each gives the bytes that it moves, or the operations that it does.

extern "C" double tdslc_copy(void* /*stream*/, char* memory, size_t bytes) {
  const size_t half = bytes / 2;
#pragma omp parallel
  {
    const size_t piece = half / omp_get_num_threads();
    char* from = memory + piece * omp_get_thread_num();
    std::memcpy(from + half, from, piece);
  }
  return static_cast<double>(bytes);
}

extern "C" double tdslc_multiply_f32(void* /*stream*/, char* memory, size_t /*bytes*/) {
  double operations = 0;
#pragma omp parallel reduction(+ : operations)
  {
    Vector chains[kChains];
    for (int chain = 0; chain < kChains; ++chain)
      chains[chain] = Vector{} + static_cast<float>(memory[chain]);
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vector& chain : chains) chain = chain * 0.999f + 0.5f;
    }
    std::memcpy(memory + sizeof chains * (omp_get_thread_num() + 1), chains, sizeof chains);
    operations = 2.0 * kLanes * kChains * kSteps;
  }
  return operations;
}
