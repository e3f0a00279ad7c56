// The random numbers of runtime/random.h, a CPU vector at a time.
#pragma once

#include "runtime/cpu/vec_math.h"
#include "runtime/random.h"

namespace tdsl {
inline namespace TDSL_VEC_NAMESPACE {
namespace simd {

// One Philox block in each lane, and which of its words the lane wants.
struct Blocks {
  U32 word[4];
};

struct Draws {
  Blocks blocks;
  U32 wanted;
};

template <class R>
TDSL_INLINE void multiply_wide(R x, uint32_t by, R& low, R& high) {
  const R even = R(multiply_even(x, splat<R>(by)));
  const R odd = R(multiply_even(R(U64(x) >> 32), splat<R>(by)));
  low = shuffle<Butterfly<1, 0>>(even, odd);
  high = shuffle<Butterfly<1, 1>>(even, odd);
}

template <class R>
Blocks encrypt(R key0, R key1, Blocks x) {
  for (int round = 0; round < philox::kRounds; ++round) {
    R low0, high0, low1, high1;
    multiply_wide(x.word[0], philox::kMultiplier0, low0, high0);
    multiply_wide(x.word[2], philox::kMultiplier1, low1, high1);
    x = {{high1 ^ x.word[1] ^ key0, low1, high0 ^ x.word[3] ^ key1, low0}};
    key0 += philox::kKeyStep0;
    key1 += philox::kKeyStep1;
  }
  return x;
}

template <int Half, class V>
TDSL_INLINE U32 words(V v) {
  return U32(halves<Half>(v.part[0], v.part[1]));
}

template <int N, class... Counter>
Draws draw(Vec<int64_t, N> seed, Counter... counters) {
  constexpr int n = sizeof...(counters);
  static_assert(n <= 4, "a random number takes at most four counters");
  const Vec<int64_t, N> absent(philox::kAbsentCounter);
  const Vec<int64_t, N> all[] = {absent, absent, absent, absent, counters...};
  const auto a = all[n], b = all[n + 1], c = all[n + 2], d = all[n + 3];
  const auto q = shift_right(cast<uint64_t>(d), Vec<uint64_t, N>(2));
  Blocks blocks = {{words<0>(q), words<0>(c), words<0>(b), words<0>(a)}};
  const Blocks rest = {{words<1>(q), words<1>(c), words<1>(b), words<1>(a)}};
  const I32 overflows = (rest.word[0] | rest.word[1] | rest.word[2] | rest.word[3]) != 0;
  if (mask_bits(overflows) != 0) {
    const Blocks hash = encrypt(~words<0>(seed), ~words<1>(seed), rest);
    for (int i = 0; i < 4; ++i) blocks.word[i] ^= hash.word[i] & U32(overflows);
  }
  return {encrypt(words<0>(seed), words<1>(seed), blocks), words<0>(d) & 3};
}

template <class R>
TDSL_INLINE R pick(const Blocks& r, R wanted) {
  const I32 upper = (wanted & 2) != 0;
  return blend((wanted & 1) != 0, blend(upper, r.word[3], r.word[1]), blend(upper, r.word[2], r.word[0]));
}

template <class R>
TDSL_INLINE F32 to_uniform(R bits) {
  return __builtin_convertvector(I32(bits >> 8), F32) * 0x1p-24f;
}

// See philox::to_normal. Taylor's series is enough for the sine of a quarter turn.
template <int N>
Vec<float, N> to_normal(U32 radius_bits, U32 angle_bits, U32 wanted) {
  const Vec<float, N> u = make<float>(to_uniform(radius_bits) + 0x1p-24f);
  const I32 from_half_turn = I32(((angle_bits >> 8) - ((wanted & 1) << 22)) & 0xffffff) - (1 << 23);
  const I32 folded = greater(from_half_turn, -from_half_turn) - (1 << 22);
  const F32 angle = __builtin_convertvector(folded, F32) * (3.14159265358979f * 0x1p-23f);
  const F32 sine = angle * polynomial(angle * angle, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880,
                                      -1.0f / 39916800, 1 / 6227020800.0f);
  return sqrt(Vec<float, N>(-2) * log(u)) * make<float>(sine);
}

// Whether a run is of whole blocks that need no hash.
TDSL_INLINE bool is_plain_run(philox::Counters at) {
  return at.d % 4 == 0 && philox::high(at.d >> 2 | (at.d + kLanes) >> 2 | at.c | at.b | at.a) == 0;
}

// The words of such a run. Each four lanes hold a block, so one multiplication serves a round.
template <int... I>
TDSL_INLINE U32 draw_plain_run(uint64_t seed, philox::Counters at, std::integer_sequence<int, I...>) {
  const uint64_t first[] = {at.d >> 2 | at.c << 32, at.b | at.a << 32};
  const uint64_t multipliers[] = {philox::kMultiplier0, philox::kMultiplier1};
  const uint64_t key_steps[] = {philox::kKeyStep0, philox::kKeyStep1};
  U64 x = {(first[I % 2] + (I % 2 == 0 ? I / 2 : 0))...};
  U32 key = U32(U64{philox::low(seed >> I % 2 * 32)...});
#pragma GCC unroll 10
  for (int round = 0; round < philox::kRounds; ++round) {
    const U32 products = U32(multiply_even(x, U64{multipliers[I % 2]...}));
    x = U64(shuffle<Swap<3>>(products, products)) ^ (x >> 32 ^ U64(key));
    key += U32(U64{key_steps[I % 2]...});
  }
  return U32(x);
}

template <int N>
Draws draw_run(int64_t seed, philox::Counters at) {
  const auto all = [](uint64_t counter) { return Vec<int64_t, N>(static_cast<int64_t>(counter)); };
  return draw(Vec<int64_t, N>(seed), all(at.a), all(at.b), all(at.c), iota<N>(static_cast<int64_t>(at.d)));
}

template <int N>
Vec<float, N> to_normal(const Draws& draws) {
  return to_normal<N>(pick(draws.blocks, draws.wanted & 2), pick(draws.blocks, draws.wanted | 1),
                      draws.wanted);
}

}  // namespace simd

template <int N, class... Counter>
inline Vec<uint32_t, N> random_bits(Vec<int64_t, N> seed, Counter... counters) {
  const simd::Draws draws = simd::draw(seed, counters...);
  return simd::make<uint32_t>(simd::pick(draws.blocks, draws.wanted));
}

template <int N, class... Counter>
inline Vec<float, N> uniform(Vec<int64_t, N> seed, Counter... counters) {
  return simd::make<float>(simd::to_uniform(random_bits(seed, counters...).part[0]));
}

template <int N, class... Counter>
inline Vec<float, N> normal(Vec<int64_t, N> seed, Counter... counters) {
  return simd::to_normal<N>(simd::draw(seed, counters...));
}

// Runs take scalars, and add the lane's number to the last counter.

template <int N, class... Counter>
inline Vec<uint32_t, N> random_bits_run(int64_t seed, Counter... counters) {
  const philox::Counters at = philox::pad(counters...);
  if (simd::is_plain_run(at)) {
    return simd::make<uint32_t>(simd::draw_plain_run(seed, at, std::make_integer_sequence<int, N / 2>()));
  }
  const simd::Draws draws = simd::draw_run<N>(seed, at);
  return simd::make<uint32_t>(simd::pick(draws.blocks, draws.wanted));
}

template <int N, class... Counter>
inline Vec<float, N> uniform_run(int64_t seed, Counter... counters) {
  return simd::make<float>(simd::to_uniform(random_bits_run<N>(seed, counters...).part[0]));
}

template <int N, class... Counter>
inline Vec<float, N> normal_run(int64_t seed, Counter... counters) {
  const philox::Counters at = philox::pad(counters...);
  if (!simd::is_plain_run(at)) return simd::to_normal<N>(simd::draw_run<N>(seed, at));
  const simd::U32 bits = random_bits_run<N>(seed, counters...).part[0];
  return simd::to_normal<N>(simd::shuffle<simd::Butterfly<1, 0>>(bits, bits),
                            simd::shuffle<simd::Butterfly<1, 1>>(bits, bits), simd::positions<simd::U32>());
}

}  // namespace TDSL_VEC_NAMESPACE
}  // namespace tdsl
