"""std.random against Philox4x32-10 written in NumPy, and against the distributions that it promises."""

import numpy as np
from case import randn
from library_case import library_case

SEED, SHAPE, ABSENT = 77, (5, 3, 7), 0xFFFFFFFF
place = np.arange(np.prod(SHAPE), dtype=np.uint64).reshape(SHAPE)


def bits(stream=ABSENT, word=place % 4):
    """A word of the block for the counters (stream, place)."""
    block = [place // 4, *(np.full_like(place, counter) for counter in (stream, ABSENT, ABSENT))]
    for step in range(10):
        keys = (SEED + step * 0x9E3779B9) & ABSENT, (step * 0xBB67AE85) & ABSENT
        left, right = block[0] * 0xD2511F53, block[2] * 0xCD9E8D57
        block = [right >> 32 ^ block[1] ^ keys[0], right & ABSENT, left >> 32 ^ block[3] ^ keys[1], left & ABSENT]
    return np.choose(word.astype(int), block)


def uniform(stream=ABSENT, word=place % 4):
    return (bits(stream, word) >> 8) * 2.0**-24


def normal(stream):
    radius = np.sqrt(-2 * np.log(uniform(stream, place & 2) + 2.0**-24))
    angle = 2 * np.pi * uniform(stream, place % 4 | 1)
    return radius * np.where(place % 2, np.sin(angle), np.cos(angle))


x = randn("x", *SHAPE)
CASES = [
    library_case("draws", "random", "seed: i64, x: f32[A, B, C]", {"seed": SEED, "x": x},
        {
            "unit = $uniform_between(seed, shape(x), f32)": uniform(0),
            "bounded64 = $uniform_between(seed, [A, B, C], f64, -2, 6)": 8 * uniform(0) - 2,
            "square = $uniform_between(seed, shape(x), c64, 1, 3)": 1 + 1j + 2 * (uniform(0) + 1j * uniform(1)),
            "quarters = $uniform_between(seed, shape(x), f32, -4, 4, fraction_bits = 2)": np.trunc(32 * uniform(0) - 16) / 4,
            "sparse = $uniform_between(seed, shape(x), f32, density = 0.25)": uniform(0) * (uniform(2) < 0.25),
            "bell = $gaussian(seed, shape(x), f32, 3, 0.5)": 3 + 0.5 * normal(0),
            "cloud64 = $gaussian(seed, shape(x), c128, density = 0.75)": (normal(0) + 1j * normal(1)) * (uniform(2) < 0.75),
            "whole = $gaussian(seed, shape(x), f16, deviation = 4, fraction_bits = 0)": np.trunc(4 * normal(0)).astype(np.float16),
            "coins = $bernoulli(seed, shape(x), 0.375)": uniform() < 0.375,
            "dice = $integers(seed, shape(x), i8, -2, 5)": ((bits(1) << 32 | bits(0)) % 7).astype(np.int8) - 2,
            "dropped = $dropout(seed, x, 0.25)": np.where(uniform() < 0.25, 0, x / 0.75),
            "chosen = $sample(seed, x, 2)": np.argmax(x / 2 - np.log(-np.log(uniform())), -1),
            "greedy = $sample(seed, x, temperature = 0)": x.argmax(-1),
        }),
    # With 40000 draws, the tolerance is more than six standard deviations.
    library_case("samples_follow_the_softmax", "random", "seed: i64, logits: f32[K], N: size",
        {"seed": 5, "logits": np.array([np.log(5), -np.inf, np.log(2), np.log(3)], np.float32), "N": 40000},
        {
            """
            share: f32[K] = 0
            rows[n in 0..N, k] = logits[k]
            choice = $sample(seed, rows)
            share[k] = mean[n](f32(choice[n] == k))
            """: np.array([0.5, 0, 0.2, 0.3]),
        }, tol=0.03),
]
