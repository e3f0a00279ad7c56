"""Products whose tiles flow into running reductions and further products."""


from functools import partial

import numpy as np
from case import Topic, bf16, randn

CASES = Topic()
# One chain is two kernels: its tiles, and the merge of a row's shares.
runs = partial(CASES.runs, max_kernels=2)
# Weights that are rounded to bf16 against a running maximum, and then a result that is rounded too.
ROUNDED = 2.5 * 2**-7


def f32(values):
    return np.asarray(values, np.float32)


def brain(label, *shape):
    return bf16(randn(label, *shape))


def softmax(scores):
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def scores_of(q, k):
    return q.astype(np.float64) @ k.swapaxes(-1, -2)


def ages(rows, columns):
    return np.arange(rows)[:, None] - np.arange(columns)


GROUPED = """
    from std.nn import attention
    export def f(q: T[B, H, L, D], k: T[B, G, S, D], v: T[B, G, S, E]) -> (y) {
      y = attention(q, k, v, causal = true)
    }
"""
for name, kind, length, keys, depth, width in [
    ("short_heads", "bf16", 150, 290, 40, 24),
    ("long_heads", "bf16", 70, 70, 72, 128),
    ("odd_heads", "bf16", 9, 140, 13, 7),
    ("decoding", "bf16", 1, 2300, 16, 16),
    ("f32", "f32", 67, 131, 19, 70),
]:
    q, k, v = brain("q", 1, 4, length, depth), brain("k", 1, 2, keys, depth), brain("v", 1, 2, keys, width)
    s = scores_of(q, k.repeat(2, 1)) / np.sqrt(depth)
    y = softmax(np.where(ages(length, keys) >= length - keys, s, -np.inf)) @ v.repeat(2, 1)
    runs(
        f"grouped_heads_{name}",
        GROUPED.replace("T[", f"{kind}["),
        {"q": q, "k": k, "v": v},
        {"y": bf16(y) if kind == "bf16" else f32(y)},
        max_kernels=5,
        tol=ROUNDED if kind == "bf16" else 2e-5,
    )

q, k, v = brain("q", 2, 140, 32), brain("k", 2, 32, 200), brain("v", 2, 80, 200)
s = scores_of(q, k.swapaxes(1, 2)) / 4
runs(
    "normalised_before_the_product_with_transposed_operands",
    """
    export def f(q: bf16[B, L, 32], k: bf16[B, 32, S], v: bf16[B, 80, S]) -> (y: f32[B, L, 80], lse: f32[B, L]) {
      s[b, i, j] = sum[d](q[b, i, d] * k[b, d, j]) / 4
      top[b, i] = max[j](s[b, i, j])
      total[b, i] = sum[j](exp(s[b, i, j] - top[b, i]))
      p[b, i, j] = bf16(exp(s[b, i, j] - top[b, i]) / total[b, i])
      y[b, i, e] = sum[j](p[b, i, j] * v[b, e, j])
      lse[b, i] = top[b, i] + log(total[b, i])
    }
    """,
    {"q": q, "k": k, "v": v},
    {"y": f32(softmax(s) @ v.swapaxes(1, 2)), "lse": f32(np.log(np.exp(s).sum(2)))},
    max_kernels=6,
    tol=ROUNDED,
)

q, k, v = (randn(label, 2, 200, 64, dtype=np.float16) for label in "qkv")
slope, age = f32([0.5, 0.01]), ages(200, 200)
weights = 1 / (1 + np.exp(-(scores_of(q, k) / 8 - slope[:, None, None] * age)))
runs(
    "sigmoid_weights_in_a_window",
    """
    export def f(q: f16[H, L, 64], k: f16[H, L, 64], v: f16[H, L, 64], slope: f32[H]) -> (y: f32[H, L, 64]) {
      s[h, i, j] = sum[d](q[h, i, d] * k[h, j, d]) / 8 - slope[h] * f32(i - j)
      y[h, i, e] = sum[j](0 <= i - j < 70 ? f16(1 / (1 + exp(-s[h, i, j]))) * v[h, j, e] : 0)
    }
    """,
    {"q": q, "k": k, "v": v, "slope": slope},
    {"y": f32(np.where((age >= 0) & (age < 70), weights.astype(np.float16), 0).astype(np.float64) @ v)},
    max_kernels=5,
    tol=2e-3,
)

LENGTHS = """
    export def f(q: T[B, R, 16], k: T[B, S, 16], v: T[B, S, 16], length: i32[B]) -> (y: f32[B, R, 16]) {
      s[b, r, j] = j < length[b] ? sum[d](q[b, r, d] * k[b, j, d]) : -inf
      p[b, r, j] = exp(s[b, r, j] - max[n](s[b, r, n]))
      y[b, r, e] = sum[j](T(p[b, r, j]) * v[b, j, e]) / sum[j](p[b, r, j])
    }
"""
q, k, v = brain("q", 4, 3, 16), brain("k", 4, 2100, 16), brain("v", 4, 2100, 16)
length = np.array([1, 1500, 9999, -3], np.int32)  # the last row has no key, and so is NaN
y = f32(softmax(np.where(np.arange(2100) < length[:, None, None], scores_of(q, k), -np.inf)) @ v)
for kind, tol in [("bf16", ROUNDED), ("f32", 2e-5)]:
    source = LENGTHS.replace("T[", f"{kind}[").replace("T(", f"{kind}(")
    runs(f"lengths_from_data_{kind}", source, {"q": q, "k": k, "v": v, "length": length}, {"y": y}, max_kernels=5, tol=tol)

PAGED = """
    export def f(q: bf16[B, G, 4, 64], k: bf16[P, S, G, 64], v: bf16[P, S, G, 64], page: i32[B, T], length: i32[B])
        -> (y: f32[B, G, 4, 64]) {
      s[b, g, h, j in 0..S * T] = j < length[b] ? sum[d](q[b, g, h, d] * k[page[b, j // S], j % S, g, d]) / 8 : -inf
      p[b, g, h, j] = exp(s[b, g, h, j] - max[n](s[b, g, h, n]))
      y[b, g, h, d] = sum[j](bf16(p[b, g, h, j]) * v[page[b, j // S], j % S, g, d]) / sum[j](p[b, g, h, j])
    }
"""
for name, size, pages in [("short", 16, 11), ("long", 128, 3), ("odd", 12, 7)]:
    q, k, v = brain("q", 2, 2, 4, 64), brain("k", 30, size, 2, 64), brain("v", 30, size, 2, 64)
    page = (np.arange(2 * pages, dtype=np.int32).reshape(2, pages) * 7 + 1) % 29
    k[29], v[29], length = np.nan, np.nan, np.array([size * pages, size + 3], np.int32)
    keys, values = (each[page].reshape(2, -1, 2, 64).swapaxes(1, 2) for each in (k, v))
    s = np.where(np.arange(size * pages) < length[:, None, None, None], scores_of(q, keys) / 8, -np.inf)
    inputs = {"q": q, "k": k, "v": v, "page": page, "length": length}
    runs(f"{name}_pages", PAGED, inputs, {"y": f32(softmax(s) @ values)}, max_kernels=5, tol=ROUNDED)
    if name == "short":
        stray = inputs | {"page": np.where(page == page[0, 9], 31, page).astype(np.int32)}
        runs("a_page_out_of_range", PAGED, stray, {}, max_kernels=0, refused="31")

q, k, v = brain("q", 1, 5, 16), brain("k", 1, 150, 16), brain("v", 1, 150, 16)
bias = np.zeros((5, 150), np.float32)
bias[0], bias[1, :140], bias[2, 77], bias[3, 149] = -1e30, -np.inf, np.nan, np.inf
runs(
    "huge_and_infinite_biases",
    """
    export def f(q: bf16[B, L, 16], k: bf16[B, S, 16], v: bf16[B, S, 16], bias: f32[L, S]) -> (y: f32[B, L, 16]) {
      s[b, i, j] = (sum[d](q[b, i, d] * k[b, j, d]) + bias[i, j]) * 0.3
      p[b, i, j] = exp(s[b, i, j] - max[n](s[b, i, n]))
      y[b, i, e] = sum[j](bf16(p[b, i, j]) * v[b, j, e]) / sum[j](p[b, i, j])
    }
    """,
    {"q": q, "k": k, "v": v, "bias": bias},
    {"y": f32(softmax((scores_of(q, k) + bias) * 0.3) @ v)},
    max_kernels=5,
    tol=ROUNDED,
)

x, w, label = brain("x", 70, 328) / 8, brain("w", 300, 328), np.arange(70) * 4
s = scores_of(x, w)
runs(
    "deep_scores_with_a_gathered_one",
    """
    export def f(x: bf16[M, D], w: bf16[V, D], label: i64[M]) -> (loss: f32[M]) {
      logit[i, v] = sum[d](x[i, d] * w[v, d])
      loss[i] = logsumexp[v](logit[i, v]) - logit[i, label[i]]
    }
    """,
    {"x": x, "w": w, "label": label},
    {"loss": f32(np.log(np.exp(s).sum(1)) - s[np.arange(70), label])},
    max_kernels=6,  # two copies of strided operands, the chain, its merge, and the picked score in two steps
)

# Small integers tie often, and their products are exact.
x, c = np.round(brain("x", 80, 16)), np.round(brain("c", 2200, 16))
x[7, 0], x[9], c[:, 1], c[[1300, 1500], 2] = np.nan, 0, 1, 0
x[11, 1], x[12, 2], c[:1300, 2], c[1301:1500, 2] = np.inf, np.inf, 1, 1
with np.errstate(invalid="ignore"):
    s = (x[:, None] * c).sum(2)
runs(
    "positions_of_ties_and_nan",
    """
    export def f(x: bf16[N, 16], c: bf16[K, 16]) -> (least, greatest, top) {
      s[i, k] = sum[d](x[i, d] * c[k, d])
      least[i] = argmin[k](s[i, k])
      greatest[i] = argmax[k](s[i, k])
      top[i] = max[k](s[i, k])
    }
    """,
    {"x": x, "c": c},
    {"least": s.argmin(1), "greatest": s.argmax(1), "top": f32(s.max(1))},
    max_kernels=4,
    tol=0,
)

x, y = randn("x", 70, 21, dtype=np.float64) + 100, randn("y", 210, 21, dtype=np.float64) + 100
runs(
    "scores_that_are_no_products",
    """
    export def f(x: f64[M, 21], y: f64[N, 21]) -> (nearest, mean_of) {
      distance[i, j] = sum[d](abs(x[i, d] - y[j, d]))
      nearest[i] = min[j](distance[i, j])
      mean_of[i, e] = sum[j](exp(-distance[i, j] / 8) * y[j, e])
    }
    """,
    {"x": x, "y": y},
    {"nearest": abs(x[:, None] - y).sum(2).min(1), "mean_of": np.exp(-abs(x[:, None] - y).sum(2) / 8) @ y},
    max_kernels=3,
    tol=1e-12,
)

x, y, charge = randn("x", 75, 3), randn("y", 2100, 3), abs(randn("charge", 2100))
gap = x[:, None].astype(np.float64) - y
inverse = 1 / np.sqrt((gap**2).sum(2) + 0.01)
runs(
    "a_potential_and_its_field",
    """
    export def f(x: f32[M, 3], y: f32[N, 3], charge: f32[N]) -> (potential: f32[M], field: f32[M, 3]) {
      inverse[i, j] = rsqrt(sum[d]((x[i, d] - y[j, d]) ** 2) + 0.01)
      potential[i] = sum[j](charge[j] * inverse[i, j])
      field[i, d] = sum[j](charge[j] * inverse[i, j] ** 3 * (x[i, d] - y[j, d]))
    }
    """,
    {"x": x, "y": y, "charge": charge},
    {"potential": f32(inverse @ charge), "field": f32(((charge * inverse**3)[..., None] * gap).sum(1))},
    tol=1e-4,
)

x = np.round(randn("x", 300) * 20).astype(np.int32)
runs(
    "counts_under_a_mask_that_guards_a_read",
    """
    export def f(x: i32[N]) -> (inversions, has_twin) {
      inversions[i in 0..N] = sum[j in 0..N](i < j ? i32(x[i + 1] > x[j]) : 0)
      has_twin[i in 0..N] = any[j in 0..N](i < j and x[i] == x[j])
    }
    """,
    {"x": x},
    {
        "inversions": np.triu(np.roll(x, -1)[:, None] > x, 1).sum(1, dtype=np.int32),
        "has_twin": np.triu(x[:, None] == x, 1).any(1),
    },
    max_kernels=0,
)

q, k, v, g = (brain(label, 2, 130, 64) / 2 for label in ["q", "k", "v", "g"])
p = np.where(ages(130, 130) >= 0, np.exp(scores_of(q, k) / 8), 0)
runs(
    "two_scores_and_two_products",
    """
    export def f(q: bf16[B, L, 64], k: bf16[B, L, 64], v: bf16[B, L, 64], g: bf16[B, L, 64]) -> (dk, dv) {
      p[b, i, j] = j <= i ? exp(sum[d](q[b, i, d] * k[b, j, d]) / 8) : 0
      ds[b, i, j] = p[b, i, j] * sum[d](g[b, i, d] * v[b, j, d])
      dv[b, j, d] = sum[i](bf16(p[b, i, j]) * g[b, i, d])
      dk[b, j, d] = sum[i](bf16(ds[b, i, j]) * q[b, i, d])
    }
    """,
    {"q": q, "k": k, "v": v, "g": g},
    {"dk": f32(bf16(p * scores_of(g, v)).swapaxes(1, 2) @ q), "dv": f32(bf16(p).swapaxes(1, 2) @ g)},
    max_kernels=8,
    tol=2e-3,
)

runs(
    "no_columns",
    """
    export def f(q: f32[B, L, D], k: f32[B, S, D], v: f32[B, S, D]) -> (y, top) {
      s[b, i, j] = sum[d](q[b, i, d] * k[b, j, d])
      top[b, i] = max[j](s[b, i, j])
      p[b, i, j] = exp(s[b, i, j] - top[b, i])
      y[b, i, e] = sum[j](p[b, i, j] / sum[n](p[b, i, n]) * v[b, j, e])
    }
    """,
    {"q": randn("q", 2, 3, 5), "k": randn("k", 2, 0, 5), "v": randn("v", 2, 0, 5)},
    {"y": np.zeros((2, 3, 5), np.float32), "top": np.full((2, 3), -np.inf, np.float32)},
    max_kernels=3,
)

# The totals come from passes of their own, so the skipped terms alone make a row NaN.
q, k, v = brain("q", 2, 200, 64), brain("k", 2, 140, 64), brain("v", 2, 140, 64)
lengths = np.array([100, 0], np.int32)
is_seen = (ages(200, 140) >= 60) & (ages(200, 140) < 90) & (np.arange(140) < lengths[:, None, None])
CASES.runs(
    "rows_that_see_nothing",
    """
    export def f(q: bf16[B, L, 64], k: bf16[B, S, 64], v: bf16[B, S, 64], lengths: i32[B]) -> (y) {
      seen[b, i in 0..L, j in 0..S] = j <= i - 60 and j > i - 90 and j < lengths[b]
      s[b, i, j] = seen[b, i, j] ? sum[d](q[b, i, d] * k[b, j, d]) / 8 : -inf
      @stored top[b, i] = max[j](s[b, i, j])
      p[b, i, j] = exp(s[b, i, j] - top[b, i])
      @stored total[b, i] = sum[j](p[b, i, j])
      y[b, i, e] = sum[j](bf16(p[b, i, j] / total[b, i]) * v[b, j, e])
    }
    """,
    {"q": q, "k": k, "v": v, "lengths": lengths},
    {"y": f32(softmax(np.where(is_seen, scores_of(q, k) / 8, -np.inf)) @ v)},
    tol=ROUNDED,
)
