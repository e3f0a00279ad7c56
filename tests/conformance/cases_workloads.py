"""Every export of workloads.tdsl, at small and awkward sizes. A case's name starts with the export's."""
from pathlib import Path

import numpy as np
from case import Case, bf16, randn

SOURCE = (Path(__file__).resolve().parents[2] / "benchmarks/workloads.tdsl").read_text(encoding="utf-8")
BF16, F32, F64 = 1e-2, 2e-5, 1e-12
CASES = []


def real(label, *shape, scale=1.0, shift=0.0):
    """Values that f32 holds exactly, as float64."""
    return (randn(label, *shape) * scale + shift).astype(np.float32).astype(np.float64)


def brain(label, *shape, scale=1.0, shift=0.0):
    """Values that bf16 holds exactly, as float64."""
    return bf16(real(label, *shape, scale=scale, shift=shift)).astype(np.float64)


def double(label, *shape):
    return randn(label, *shape, dtype=np.float64)


def integers(seed, low, high, *shape, dtype=np.int64):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def add(entry, sizes, inputs, expect, tol):
    """Unless the program is in f64, float64 arrays are stored as float32."""
    def stored(values):
        return {name: v.astype(np.float32) if tol != F64 and isinstance(v, np.ndarray) and v.dtype == np.float64 else v
                for name, v in values.items()}

    name = f"{entry}_{'x'.join(map(str, sizes))}"
    CASES.append(Case(name, SOURCE, stored(inputs), stored(expect), tol=tol, entry=entry))


def softmax_of(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


# Bound by memory

def copy(n):
    x = real("x", n)
    add("copy", [n], {"x": x}, {"y": x + 1}, 2e-7)


def bias_gelu(m, n):
    x, bias = brain("x", m, n, scale=1.5), brain("bias", n, shift=0.5)
    z = x + bias
    y = 0.5 * z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
    add("bias_gelu", [m, n], {"x": x, "bias": bias}, {"y": bf16(y)}, BF16)


def softmax(m, n):
    x = real("x", m, n, scale=2)
    x[0] += 100  # overflows unless the maximum is taken off
    x[-1, :n // 2] = -np.inf  # a masked prefix
    x = bf16(x).astype(np.float64)
    add("softmax", [m, n], {"x": x}, {"y": bf16(softmax_of(x))}, BF16)


def softmax_wide(m, n):
    x = real("x", m, n, scale=2)
    x[0] -= 200  # underflows unless the maximum is taken off
    x[-1] += np.linspace(0, 10, n)  # the running maximum keeps moving
    x = x.astype(np.float32).astype(np.float64)
    add("softmax_wide", [m, n], {"x": x}, {"y": softmax_of(x)}, F32)


def add_rmsnorm(m, n):
    x, r, w = brain("x", m, n), brain("r", m, n), brain("w", n)
    x[1] /= 2048  # a row in which the epsilon matters
    r[1] /= 2048
    h = bf16(x + r).astype(np.float64)
    y = h / np.sqrt((h**2).mean(1, keepdims=True) + 1e-6) * w
    add("add_rmsnorm", [m, n], {"x": x, "r": r, "w": w}, {"h": h, "y": bf16(y)}, BF16)


def layernorm_bwd(m, n):
    x, dy, w = brain("x", m, n, shift=1), brain("dy", m, n, shift=0.5), brain("w", n, scale=0.5, shift=1)
    x[1] /= 512  # a row in which the epsilon matters
    centred = x - x.mean(1, keepdims=True)
    var = x.var(1, keepdims=True) + 1e-5
    g = dy * w
    d_centred = g / np.sqrt(var) - centred * (g * centred).sum(1, keepdims=True) / (n * var**1.5)
    dx = d_centred - d_centred.mean(1, keepdims=True)
    expect = {"dx": bf16(dx), "dw": (dy * centred / np.sqrt(var)).sum(0), "db": dy.sum(0)}
    add("layernorm_bwd", [m, n], {"x": x, "dy": dy, "w": w}, expect, BF16)


def cross_entropy(m, v):
    x, label = brain("x", m, v, scale=3), integers(1, 0, v, m)
    x[0] = bf16(x[0] + 90)
    label[:2] = 0, v - 1
    loss = np.logaddexp.reduce(x, 1) - x[np.arange(m), label]
    add("cross_entropy", [m, v], {"x": x, "label": label}, {"loss": loss}, F32)


def permute(*sizes):
    x = real("x", *sizes)
    add("permute", sizes, {"x": x}, {"y": x.transpose(3, 1, 0, 2)}, 0)


def column_var(m, n, shift, tol):
    x = real("x", m, n, shift=shift)
    add("column_var", [m, n], {"x": x}, {"mu": x.mean(0), "var": x.var(0)}, tol)


def adamw(n):
    p, g, m, v = real("p", n), real("g", n), real("m", n), real("v", n)
    v = (v + np.copysign(0.25, v)).astype(np.float32).astype(np.float64)
    m1, v1 = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    p1 = p - 1e-3 * (m1 / (np.sqrt(np.abs(v1)) + 1e-8) + 0.01 * p)
    add("adamw", [n], {"p": p, "g": g, "m": m, "v": v}, {"p": p1, "m": m1, "v": v1}, 2e-6)


def stencil(*sizes):
    u = real("u", *sizes)
    y = sum(np.roll(u, step, axis) - u for axis in range(3) for step in (-1, 1))
    add("stencil", sizes, {"u": u}, {"y": y[1:-1, 1:-1, 1:-1]}, F32)


def recurrence(b, length, d):
    a, x = real("a", b, length, d, scale=0.1, shift=0.85), real("x", b, length, d)
    a[:, length // 2, 0] = 0  # a reset, which no division by a running product survives
    h = x.copy()
    for t in range(1, length):
        h[:, t] += a[:, t] * h[:, t - 1]
    add("recurrence", [b, length, d], {"a": a, "x": x}, {"h": h}, F32)


def embedding_bag(v, d, b, length):
    table, ids = real("table", v, d), integers(2, 0, v, b, length)
    ids[0, :3] = 0, v - 1, v - 1
    add("embedding_bag", [v, d, b, length], {"table": table, "ids": ids}, {"y": table[ids].sum(1)}, F32)


def segment_sum(n, d, s, ordered):
    x, segment = real("x", n, d), integers(3, 0, s, n)
    segment[segment == 2] = 3  # segment 2 stays empty
    if ordered:
        segment.sort()
    y = np.stack([x[segment == k].sum(0) for k in range(s)])
    add("segment_sum", [n, d, s], {"x": x, "segment": segment, "S": s}, {"y": y}, F32)


def gemv_int8(n, k):
    w, scale, x = integers(4, -128, 128, n, k, dtype=np.int8), brain("scale", n, scale=0.01), brain("x", k)
    w[0, :2] = -128, 127
    add("gemv_int8", [n, k], {"w": w, "scale": scale, "x": x}, {"y": bf16(scale * (w @ x))}, BF16)


# Contractions

def gemm(entry, m, k, n):
    a, b = brain("a", m, k), brain("b", k, n)
    add(entry, [m, k, n], {"a": a, "b": b}, {"c": bf16(a @ b)}, BF16)


def gemm_f32(m, k, n):
    a, b = real("a", m, k), real("b", k, n)
    add("gemm_f32", [m, k, n], {"a": a, "b": b}, {"c": a @ b}, F32)


def swiglu(m, k, n):
    x, gate, up = brain("x", m, k), brain("gate", n, k, scale=2 / k**0.5), brain("up", n, k, scale=1 / k**0.5)
    z = x @ gate.T
    y = z / (1 + np.exp(-z)) * (x @ up.T)
    add("swiglu", [m, k, n], {"x": x, "gate": gate, "up": up}, {"y": bf16(y)}, BF16)


def conv3x3(n, h, w, c, k):
    # The shifts keep most results above 0, so that their median, and with it the tolerance, is not 0.
    x, weight = brain("x", n, h, w, c, shift=0.3), brain("w", k, 3, 3, c, shift=0.3)
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    y = sum(padded[:, r:r + h, s:s + w] @ weight[:, r, s].T for r in range(3) for s in range(3))
    assert 0.6 < (y > 0).mean() < 0.95
    add("conv3x3", [n, h, w, c, k], {"x": x, "w": weight}, {"y": bf16(np.maximum(y, 0))}, BF16)


def ccsd_t(a, b, c, d, e, f, g):
    t, v = double("t", g, d, a, b), double("v", c, e, g, f)
    y = np.tensordot(t, v, (0, 2)).transpose(1, 2, 3, 0, 4, 5)
    add("ccsd_t", [a, b, c, d, e, f, g], {"t": t, "v": v}, {"y": y}, F64)


def ao2mo(n):
    t, c = double("t", n, n, n, n), double("c", n, n)
    y = t
    for _ in range(4):
        y = np.tensordot(y, c, (0, 0))
    add("ao2mo", [n], {"t": t, "c": c}, {"y": y}, F64)


def min_plus(m, k, n):
    a, b = real("a", m, k, shift=5), real("b", k, n, shift=5)  # all sums are above 0: padding with 0 would win
    a[0] = np.inf  # a node with no edges
    b[::2, 1] = np.inf
    add("min_plus", [m, k, n], {"a": a, "b": b}, {"c": (a[:, :, None] + b).min(1)}, 2e-7)


def tbmm(b, n, m, k):
    x, y = real("x", b, n, m), real("y", b, k, m)
    add("tbmm", [b, n, m, k], {"x": x, "y": y}, {"z": x @ y.transpose(0, 2, 1)}, F32)


# Chains whose middle is never stored

def spectral(e):
    u, d, g = double("u", e, 8, 8, 8), double("d", 8, 8), double("g", e, 3, 8, 8, 8)
    y = np.zeros_like(u)
    for axis in range(3):
        flux = np.moveaxis(g[:, axis], axis + 1, -1) * (np.moveaxis(u, axis + 1, -1) @ d.T)
        y += np.moveaxis(flux @ d, -1, axis + 1)
    add("spectral", [e], {"u": u, "d": d, "g": g}, {"y": y}, F64)


def attention(entry, b, h, length, scale):
    q = brain("q", b, h, length, 128, scale=scale)
    k, v = brain("k", b, h, length, 128), brain("v", b, h, length, 128)
    for i in range(1024, length):  # the oldest key in the window and the first outside it both score highly
        q[:, :, i] = bf16(k[:, :, i - 1023] + k[:, :, i - 1024])
    s = q @ k.swapaxes(2, 3) / np.sqrt(128)
    age = np.arange(length)[:, None] - np.arange(length)
    seen = age >= 0
    if entry == "attention_cap":
        s, seen = 50 * np.tanh(s / 50), seen & (age < 1024)
    o = softmax_of(np.where(seen, s, -np.inf)) @ v
    # Rounding the weights to bf16, against the final or a running maximum, costs up to 1e-2 more.
    add(entry, [b, h, length], {"q": q, "k": k, "v": v}, {"o": bf16(o)}, 2.5 * BF16)


def kmeans(n, k):
    x, c = brain("x", 2 * n, 64), brain("c", k, 64)
    distance = ((x[:, None] - c) ** 2).sum(2)
    best = np.sort(distance, 1)
    clear = np.flatnonzero(best[:, 1] - best[:, 0] > 0.1)[:n]  # no near-ties
    assert len(clear) == n
    add("kmeans", [n, k], {"x": x[clear], "c": c}, {"nearest": distance[clear].argmin(1)}, 0)


def gauss_sum(m, n, shift):
    x, y, b = real("x", m, 3, shift=shift), real("y", n, 3, shift=shift), real("b", n)
    a = np.exp(-((x[:, None] - y) ** 2).sum(2)) @ b
    add("gauss_sum", [m, n], {"x": x, "y": y, "b": b}, {"a": a}, F32)


copy(1)
copy(4099)
bias_gelu(13, 263)
softmax(7, 1031)
softmax(67, 5)
softmax_wide(3, 40009)
add_rmsnorm(11, 523)
layernorm_bwd(37, 131)
layernorm_bwd(263, 7)
cross_entropy(7, 5003)
permute(5, 3, 7, 37)
permute(2, 1, 67, 35)
column_var(1009, 37, 0.5, F32)
column_var(131, 5, 1000, 1e-3)  # the mean of squares less the squared mean is off by 0.1 here
adamw(1031)
stencil(7, 13, 37)
stencil(3, 3, 3)
recurrence(3, 67, 37)
recurrence(1, 2053, 2)
embedding_bag(101, 37, 13, 7)
segment_sum(521, 19, 11, ordered=False)
segment_sum(131, 67, 7, ordered=True)
gemv_int8(37, 1031)
gemm("gemm", 136, 72, 200)
gemm("gemm", 1, 257, 3)
gemm("gemm_odd", 131, 67, 137)
gemm_f32(67, 131, 71)
swiglu(37, 131, 67)
conv3x3(2, 7, 11, 13, 19)
conv3x3(1, 1, 5, 24, 40)
ccsd_t(3, 5, 2, 7, 4, 6, 11)
ao2mo(5)
min_plus(37, 67, 41)
tbmm(11, 13, 37, 17)
spectral(5)
attention("attention", 2, 3, 37, 1.5)
attention("attention", 1, 1, 131, 1.5)
attention("attention_cap", 1, 2, 67, 8)  # scores large enough for the cap to show
attention("attention_cap", 1, 1, 1031, 3)
kmeans(263, 37)
gauss_sum(131, 263, 0)
gauss_sum(5, 1031, 100)  # far from the origin, where expanding the square cancels
