"""Sizes and structures that reach the schedules which the other topics miss."""


from functools import partial

import case
import numpy as np
from case import Topic, randn

CASES = Topic()
runs = CASES.runs
integers = partial(case.integers, dtype=np.int32)


def f32(values):
    return np.asarray(values, np.float32)


def recurrence(a, x):
    h = x.astype(np.float64)
    for t in range(1, len(h)):
        h[t] += a[t] * h[t - 1]
    return h


x, start = integers("drive", -9, 10, 2, 8200), integers("starts", 0, 900, 2, 8200) == 0
segments = x.copy()
for t in range(1, 8200):
    segments[:, t] += np.where(start[:, t], 0, segments[:, t - 1])
runs(
    "associative_scans_along_the_last_axis",
    """
    export def f(x: i32[B, L], start: bool[B, L]) -> (segments, parity, least) {
      scan t { segments[b, t] = start[b, t] ? x[b, t] : (segments[b, t - 1] ?? 0) + x[b, t] }
      scan t { parity[b, t] = (parity[b, t - 1] ?? 5) ^ x[b, t] }
      scan reverse t { least[b, t] = min(least[b, t + 1] ?? 7, x[b, t] * i32(t)) }
    }
    """,
    {"x": x, "start": start},
    {
        "segments": segments,
        "parity": np.bitwise_xor.accumulate(x, 1) ^ 5,
        "least": np.minimum(np.minimum.accumulate((x * np.arange(8200, dtype=np.int32))[:, ::-1], 1), 7)[:, ::-1],
    },
)

# The second lane's gains overflow in any chunk, while its state stays tiny and then grows back.
a, x = np.tanh(randn("gains", 4100, 3)), randn("drive", 4100, 3)
a[:, 1], x[:, 1] = 1, 0
a[2050:2054, 1], x[0, 1] = 2.0**50, 2.0**-120
h = f32(recurrence(a, x))
runs(
    "linear_recurrences_in_chunks_along_either_axis",
    """
    export def f(a: f32[L, D], x: f32[L, D]) -> (down: f32[L, D], along: f32[D, L]) {
      scan t { down[t, d] = a[t, d] * (down[t - 1, d] ?? 0) + x[t, d] }
      scan t { along[d, t] = a[t, d] * (along[d, t - 1] ?? 0) + x[t, d] }
    }
    """,
    {"a": a, "x": x},
    {"down": h, "along": h.T},
)

# A chunk's product of gains underflows to 0. The states are infinite by a term, by a sum, and until a reset.
a, x = np.full((4100, 3), 0.25, np.float32), randn("drive", 4100, 3)
x[5, 0], x[6:8, 1], x[9, 2] = -np.inf, 3e38, np.inf
resets = np.zeros((4100, 3), bool)
resets[3000, 2] = True
h = x.copy()
with np.errstate(over="ignore"):
    for t in range(1, len(h)):
        h[t] += np.where(resets[t], 0, a[t] * h[t - 1])
runs(
    "an_infinite_state_outlasts_small_gains",
    """
    export def f(a: f32[L, D], x: f32[L, D], resets: bool[L, D]) -> (down: f32[L, D], along: f32[D, L]) {
      scan t { down[t, d] = resets[t, d] ? x[t, d] : a[t, d] * (down[t - 1, d] ?? 0) + x[t, d] }
      scan t { along[d, t] = resets[t, d] ? x[t, d] : a[t, d] * (along[d, t - 1] ?? 0) + x[t, d] }
    }
    """,
    {"a": a, "x": x, "resets": resets},
    {"down": h, "along": h.T},
)

x = randn("aligned", 1040, 64) + 3
e = np.exp(x.astype(np.float64) - x.max(0))
spread = np.abs(x - x.astype(np.float64).mean()).mean()
runs(
    "dependent_reductions_down_columns_and_over_everything",
    """
    export def f(x: f32[M, N]) -> (columns: f32[M, N], scaled: f32[M, N]) {
      e[i, j] = exp(x[i, j] - max[k](x[k, j]))
      columns[i, j] = e[i, j] / sum[k](e[k, j])
      mu = mean[i, j](x[i, j])
      scaled = (x - mu) / mean[i, j](abs(x[i, j] - mu))
    }
    """,
    {"x": x},
    {"columns": f32(e / e.sum(0)), "scaled": f32((x - x.astype(np.float64).mean()) / spread)},
)

x = integers("wide", -9, 10, 1030, 2100, dtype=np.int8)
runs(
    "long_columns_in_several_strips",
    "export def f(x: i8[M, N]) -> (total, best) { total[j] = sum[i](x[i, j]); best[j] = argmax[i](x[i, j]) }",
    {"x": x},
    {"total": x.sum(0, dtype=np.int32), "best": x.argmax(0)},
)

x = randn("rows", 37, 264)
runs(
    "aligned_rows_updated_in_place",
    """
    export def f(inout x: f32[M, N], inout count: i32[M]) -> (found: bool[M]) {
      t[i, j] = tanh(x[i, j]) * 0.3 + x[i, j]
      found[i] = any[j](t[i, j] == max[k](t[i, k]))
      count[i] += i32(sum[j](x[i, j] > 0))
      x[i, j] -= mean[k](x[i, k])
    }
    """,
    {"x": x, "count": np.ones(37, np.int32)},
    {
        "found": np.ones(37, bool),
        "count": (1 + (x > 0).sum(1)).astype(np.int32),
        "x": f32(x - x.astype(np.float64).mean(1, keepdims=True)),
    },
)

x = integers("heads", -99, 99, 3, 37, 16)
runs(
    "reshapes_and_merged_heads",
    """
    from std.tensor import reshape
    export def f(x: i32[H, L, D]) -> (merged, reshaped) {
      merged[t, (h, d)] = x[h, t, d]
      reshaped = reshape(x, [D, H * L])
    }
    """,
    {"x": x},
    {"merged": x.transpose(1, 0, 2).reshape(37, 48), "reshaped": x.reshape(16, 111)},
    max_kernels=2,
)

pixels, weights = integers("pixels", 0, 256, 131072, dtype=np.uint8), integers("weights", -4, 5, 131072)
top = np.full(256, -9, np.int32)
np.maximum.at(top, pixels, weights * (np.arange(131072) % 1000))
runs(
    "histograms_of_many_points",
    """
    export def f(pixels: u8[N], weights: i32[N]) -> (total: f32[256], top: i32[256]) {
      total = 0.5
      total[pixels[i]] += f32(weights[i])
      top = -9
      top[pixels[i]] max= weights[i] * i32(i % 1000)
    }
    """,
    {"pixels": pixels, "weights": weights},
    {"total": f32(np.bincount(pixels, weights) + 0.5), "top": top},
    tol=0,
)

a, b = integers("a", 0, 9, 37), integers("b", 0, 9, 37)
u, v = a, b
for _ in range(3):
    for _ in range(3):
        u, v = np.roll(v, -1) + u, u
    u = u[::-1] % 11
runs(
    "nested_loops_that_swap_two_states",
    """
    export def f(inout u: i32[N], v0: i32[N], ROUNDS: size) -> (v: i32[N]) {
      v = v0
      repeat outer in 0..ROUNDS {
        repeat inner in 0..ROUNDS {
          next[i] = v[(i + 1) % N] + u[i]
          v = u
          u = next
        }
        u[i] = u[N - 1 - i] % 11
      }
    }
    """,
    {"u": a, "v0": b, "ROUNDS": 3},
    {"u": u, "v": v},
)

# NVIDIA's assembler loses a negation where it fuses two signed maxima, however they were written.
for kind, dtype in {"i32": np.int32, "i16": np.int16, "i8": np.int8}.items():
    x = integers("negated", -100, 100, 3, 64).astype(dtype)
    x[np.arange(3), np.arange(3)] = np.iinfo(dtype).min
    a, b, c = x.astype(np.int32)
    runs(
        f"extremes_of_negated_{kind}",
        """
        def larger(a, b) = a > b ? a : b
        export def f(x: T[3, N]) -> (greatest, least, reduced, chosen, magnitude) {
          greatest[i] = max(max(-x[0, i], x[1, i]), x[2, i])
          least[i] = min(min(x[0, i], x[1, i] * -1), x[2, i])
          reduced[i] = max[k](-x[k, i])
          chosen[i] = larger(larger(T(-x[0, i]), x[1, i]), x[2, i])
          magnitude[i] = max(max(x[2, i], -x[2, i]), x[1, i])
        }
        """.replace("T", kind),
        {"x": x},
        {
            "greatest": np.max([-a, b, c], 0),
            "least": np.min([a, -b, c], 0),
            "reduced": np.max([-a, -b, -c], 0),
            "chosen": np.max([-x[0], x[1], x[2]], 0),
            "magnitude": np.max([c, -c, b], 0),
        },
    )

a, b = integers("outward", -900, 900, 70, 45), integers("onward", -900, 900, 45, 130)
a[3, 4] = np.iinfo(np.int32).max
runs(
    "tropical_products_of_integers",
    """
    export def f(a: i32[M, K], b: i32[K, N]) -> (shortest, longest, against) {
      shortest[i, j] = min[k](a[i, k] + b[k, j])
      longest[i, j] = max[k](a[i, k] + b[k, j])
      against[i, j] = max[k](-(a[i, k] + b[k, j]))
    }
    """,
    {"a": a, "b": b},
    {
        "shortest": (a[:, :, None] + b).min(1),
        "longest": (a[:, :, None] + b).max(1),
        "against": (-(a[:, :, None] + b)).max(1),
    },
)
