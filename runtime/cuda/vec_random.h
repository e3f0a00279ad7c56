// The random numbers of runtime/random.h, for each lane of a thread's vector.
#pragma once

#include "runtime/cuda/vec_type.h"
#include "runtime/random.h"

namespace tdsl {
inline namespace vec_cuda {

template <int N, class... Counter>
TDSL_SCALAR Vec<uint32_t, N> random_bits(Vec<int64_t, N> seed, Counter... counters) {
  TDSL_RETURN_LANES(uint32_t, tdsl::random_bits(seed[i], counters[i]...));
}

template <int N, class... Counter>
TDSL_SCALAR Vec<float, N> uniform(Vec<int64_t, N> seed, Counter... counters) {
  TDSL_RETURN_LANES(float, tdsl::uniform(seed[i], counters[i]...));
}

template <int N, class... Counter>
TDSL_SCALAR Vec<float, N> normal(Vec<int64_t, N> seed, Counter... counters) {
  TDSL_RETURN_LANES(float, tdsl::normal(seed[i], counters[i]...));
}

// The blocks of N neighbours along the last counter. One that starts inside a block reaches into one more.
template <int N>
class RandomRun {
 public:
  TDSL_SCALAR RandomRun(int64_t seed, philox::Counters at) : first_(at.d % 4) {
    TDSL_UNROLL
    for (int b = 0; b < kBlocks; ++b, at.d += 4) {
      blocks_[b] = 4 * b < first_ + N ? philox::draw(static_cast<uint64_t>(seed), at) : philox::Block();
    }
  }

  TDSL_SCALAR uint32_t bits(int i) const { return philox::pick(block(i), first_ + i); }
  TDSL_SCALAR float normal(int i) const { return philox::to_normal(block(i), first_ + i); }

 private:
  static constexpr int kBlocks = (N + 3) / 4 + 1;

  TDSL_SCALAR philox::Block block(int i) const {
    const philox::Block own = blocks_[i / 4], next = blocks_[i / 4 + 1];
    return tdsl::select(first_ + i % 4 < 4, own, next);
  }

  int first_;
  philox::Block blocks_[kBlocks];
};

// Runs take scalars, and add the lane's number to the last counter.

template <int N, class... Counter>
TDSL_SCALAR Vec<uint32_t, N> random_bits_run(int64_t seed, Counter... counters) {
  const RandomRun<N> run(seed, philox::pad(counters...));
  TDSL_RETURN_LANES(uint32_t, run.bits(i));
}

template <int N, class... Counter>
TDSL_SCALAR Vec<float, N> uniform_run(int64_t seed, Counter... counters) {
  const RandomRun<N> run(seed, philox::pad(counters...));
  TDSL_RETURN_LANES(float, philox::to_uniform(run.bits(i)));
}

template <int N, class... Counter>
TDSL_SCALAR Vec<float, N> normal_run(int64_t seed, Counter... counters) {
  const RandomRun<N> run(seed, philox::pad(counters...));
  TDSL_RETURN_LANES(float, run.normal(i));
}

}  // namespace vec_cuda
}  // namespace tdsl
