// Random numbers as pure functions of a seed and up to four counters. This definition never changes.
//
// Seeds and counters are taken as unsigned 64-bit numbers; lo(x) and hi(x) are the 32-bit halves of x, and
// philox(key, block) is Philox4x32-10.
//
//  1. Pad the counters on the left to four, (a, b, c, d), with 0xffffffff. Let q = d >> 2 and w = d & 3.
//  2. key = (lo(seed), hi(seed)), block = (lo(q), lo(c), lo(b), lo(a)), rest = (hi(q), hi(c), hi(b), hi(a)).
//  3. If any word of rest is not 0, then block ^= philox((~lo(seed), ~hi(seed)), rest), word by word.
//  4. r = philox(key, block), four words numbered from 0.
//
//  random_bits = r[w]
//  uniform     = (r[w] >> 8) * 2^-24
//  normal      = sqrt(-2 * log(u)) * (w is even ? cos(2 * pi * t) : sin(2 * pi * t)), to a few ulp, where
//                u = ((r[w & 2] >> 8) + 1) * 2^-24 and t = (r[w | 1] >> 8) * 2^-24
//
// The overloads for vectors come with cpu/vec.h and cuda/vec.h.
#pragma once

#include <cmath>
#include <cstdint>

#include "runtime/numbers.h"

namespace tdsl {
namespace philox {

constexpr uint32_t kMultiplier0 = 0xd2511f53, kMultiplier1 = 0xcd9e8d57;
constexpr uint32_t kKeyStep0 = 0x9e3779b9, kKeyStep1 = 0xbb67ae85;
constexpr int kRounds = 10;
constexpr int64_t kAbsentCounter = 0xffffffff;

struct Block {
  uint32_t word[4];
};

TDSL_HOST_DEVICE TDSL_INLINE uint32_t low(uint64_t x) { return static_cast<uint32_t>(x); }
TDSL_HOST_DEVICE TDSL_INLINE uint32_t high(uint64_t x) { return static_cast<uint32_t>(x >> 32); }

TDSL_HOST_DEVICE inline Block encrypt(uint64_t key, Block x) {
  uint32_t key0 = low(key), key1 = high(key);
  for (int round = 0; round < kRounds; ++round) {
    const uint64_t first = uint64_t{kMultiplier0} * x.word[0];
    const uint64_t second = uint64_t{kMultiplier1} * x.word[2];
    x = {{high(second) ^ x.word[1] ^ key0, low(second), high(first) ^ x.word[3] ^ key1, low(first)}};
    key0 += kKeyStep0;
    key1 += kKeyStep1;
  }
  return x;
}

// Step 1: the padded counters.
struct Counters {
  uint64_t a, b, c, d;
};

template <class... Given>
TDSL_HOST_DEVICE TDSL_INLINE Counters pad(Given... given) {
  constexpr int n = sizeof...(given);
  static_assert(n <= 4, "a random number takes at most four counters");
  const uint64_t all[] = {kAbsentCounter, kAbsentCounter, kAbsentCounter, kAbsentCounter,
                          static_cast<uint64_t>(given)...};
  return {all[n], all[n + 1], all[n + 2], all[n + 3]};
}

// Steps 2 to 4.
TDSL_HOST_DEVICE inline Block draw(uint64_t seed, Counters at) {
  const uint64_t q = at.d >> 2;
  Block block = {{low(q), low(at.c), low(at.b), low(at.a)}};
  if (high(q | at.c | at.b | at.a) != 0) {
    const Block hash = encrypt(~seed, {{high(q), high(at.c), high(at.b), high(at.a)}});
    for (int i = 0; i < 4; ++i) block.word[i] ^= hash.word[i];
  }
  return encrypt(seed, block);
}

// Selects rather than subscripts, so that the block stays in registers.
TDSL_HOST_DEVICE TDSL_INLINE uint32_t pick(Block r, uint64_t w) {
  const uint32_t even = w & 2 ? r.word[2] : r.word[0];
  const uint32_t odd = w & 2 ? r.word[3] : r.word[1];
  return w & 1 ? odd : even;
}

TDSL_HOST_DEVICE TDSL_INLINE float to_uniform(uint32_t bits) {
  return static_cast<float>(bits >> 8) * 0x1p-24f;
}

// The angle, in units of 2^-24 turns, is folded into [-1/4, 1/4] turn exactly, which keeps results near 0
// accurate.
TDSL_HOST_DEVICE inline float to_normal(Block r, uint64_t w) {
  const float radius = ::sqrtf(-2 * ::logf(to_uniform(pick(r, w & 2)) + 0x1p-24f));
  const uint32_t as_cosine = (pick(r, w | 1) >> 8) - (w & 1 ? 1u << 22 : 0);
  const int32_t from_half_turn = static_cast<int32_t>(as_cosine & 0xffffff) - (1 << 23);
  const int32_t folded = (from_half_turn < 0 ? -from_half_turn : from_half_turn) - (1 << 22);
#ifdef __CUDA_ARCH__
  return radius * ::sinpif(static_cast<float>(folded) * 0x1p-23f);
#else
  return radius * ::sinf(static_cast<float>(folded) * (3.14159265358979f * 0x1p-23f));
#endif
}

}  // namespace philox

template <class... Counter>
TDSL_HOST_DEVICE inline uint32_t random_bits(int64_t seed, Counter... counters) {
  const philox::Counters at = philox::pad(counters...);
  return philox::pick(philox::draw(static_cast<uint64_t>(seed), at), at.d);
}

template <class... Counter>
TDSL_HOST_DEVICE inline float uniform(int64_t seed, Counter... counters) {
  return philox::to_uniform(random_bits(seed, counters...));
}

template <class... Counter>
TDSL_HOST_DEVICE inline float normal(int64_t seed, Counter... counters) {
  const philox::Counters at = philox::pad(counters...);
  return philox::to_normal(philox::draw(static_cast<uint64_t>(seed), at), at.d);
}

}  // namespace tdsl
