"""Whole programs from several fields, each checked against NumPy in float64."""
import itertools

import numpy as np
from case import Case, bf16, randn

CASES = []


def real(label, *shape, scale=1.0, shift=0.0):
    """Values that f32 holds exactly, as float64."""
    return (randn(label, *shape) * scale + shift).astype(np.float32).astype(np.float64)


def brain(label, *shape, scale=1.0, shift=0.0):
    """Values that bf16 holds exactly, as float64."""
    return bf16(real(label, *shape, scale=scale, shift=shift)).astype(np.float64)


def wave(label, *shape):
    return real(label + ".re", *shape) + 1j * real(label + ".im", *shape)


def integers(seed, low, high, *shape, dtype=np.int32):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def single(**values):
    """The same values, with float64 and complex128 arrays in single precision."""
    narrow = {"float64": np.float32, "complex128": np.complex64}
    return {name: np.asarray(v, narrow.get(v.dtype.name, v.dtype)) if hasattr(v, "dtype") else v
            for name, v in values.items()}


def program(function):
    """Adds a case named after `function`, which returns its source, inputs, results and tolerance."""
    source, inputs, expect, tol = function()
    CASES.append(Case(function.__name__, source, inputs, expect, tol=tol))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def csr(dense):
    rows, col = np.nonzero(dense)
    ptr = np.searchsorted(rows, np.arange(len(dense) + 1))
    return ptr.astype(np.int32), col.astype(np.int32), dense[rows, col]


# Language models

@program
def llama_block():
    source = """
# A decoder block: RMSNorm, rotary positions, causal grouped-query attention, SwiGLU.
const HEAD = 8
const HALF = HEAD // 2

def silu(x) = x / (1 + exp(-x))

def rmsnorm(x: f32[*B, D], w: bf16[D], eps: f32 = 1e-5) -> (y: f32[*B, D]) {
  y[*b, d] = x[*b, d] * rsqrt(mean[e](x[*b, e] ** 2) + eps) * w[d]
}

def linear(x: f32[*B, K], w: bf16[N, K]) -> (y: f32[*B, N]) { y[*b, n] = sum[k](x[*b, k] * w[n, k]) }

def heads(x: f32[L, HEAD * H]) -> (y: f32[L, H, HEAD]) { y[t, h, d] = x[t, (h, d)] }

def rope(x: f32[L, H, HEAD]) -> (y: f32[L, H, HEAD]) {
  angle[t in 0..L, d in 0..HEAD] = f32(t) * 10000 ** (-f32(d % HALF) / HALF)
  turned[t, h, d in 0..HEAD] = d < HALF ? -x[t, h, d + HALF] : x[t, h, d - HALF]
  y[t, h, d] = x[t, h, d] * cos(angle[t, d]) + turned[t, h, d] * sin(angle[t, d])
}

export def block(x: f32[L, D], norm1: bf16[D], wq: bf16[HEAD * H, D], wk: bf16[HEAD * G, D], wv: bf16[HEAD * G, D],
                 wo: bf16[D, HEAD * H], norm2: bf16[D], gate: bf16[F, D], up: bf16[F, D], down: bf16[D, F])
    -> (y: f32[L, D]) {
  require H % G == 0
  a = rmsnorm(x, norm1)
  q = rope(heads(linear(a, wq)))
  k = rope(heads(linear(a, wk)))
  v = heads(linear(a, wv))
  s[h, i, j] = j <= i ? sum[d](q[i, h, d] * k[j, h // (H // G), d]) / sqrt(HEAD) : -inf
  p[h, i, j] = exp(s[h, i, j] - max[n](s[h, i, n]))
  o[i, (h, d)] = sum[j](p[h, i, j] * v[j, h // (H // G), d]) / sum[j](p[h, i, j])
  r = x + linear(o, wo)
  m = rmsnorm(r, norm2, eps = 1e-6)
  y = r + linear(silu(linear(m, gate)) * linear(m, up), down)
}
"""
    length, d, h, g, f = 13, 29, 6, 2, 43
    x = real("x", length, d)
    shapes = {"wq": (8 * h, d), "wk": (8 * g, d), "wv": (8 * g, d), "wo": (d, 8 * h),
              "gate": (f, d), "up": (f, d), "down": (d, f)}
    w = {name: brain(name, *shape, scale=shape[1] ** -0.5) for name, shape in shapes.items()}
    w |= {name: brain(name, d, scale=0.2, shift=1) for name in ("norm1", "norm2")}

    def norm(z, weight, eps):
        return z / np.sqrt((z * z).mean(1, keepdims=True) + eps) * weight

    def rope(z):
        z = (z[..., :4] + 1j * z[..., 4:]) * np.exp(1j * np.outer(np.arange(length), 1e4 ** (-np.arange(4) / 4)))
        return np.concatenate([z.real, z.imag], -1)

    a = norm(x, w["norm1"], 1e-5)
    q, k, v = ((a @ w[name].T).reshape(length, -1, 8).swapaxes(0, 1) for name in ("wq", "wk", "wv"))
    s = rope(q) @ rope(k).repeat(h // g, 0).swapaxes(1, 2) / np.sqrt(8)
    o = softmax(np.where(np.tri(length, dtype=bool), s, -np.inf)) @ v.repeat(h // g, 0)
    r = x + o.swapaxes(0, 1).reshape(length, -1) @ w["wo"].T
    m = norm(r, w["norm2"], 1e-6)
    z = m @ w["gate"].T
    return source, single(x=x, **w), single(y=r + (z * sigmoid(z) * (m @ w["up"].T)) @ w["down"].T), 1e-4


@program
def paged_decode():
    source = """
# One decoding step: append each sequence's key and value to a paged cache, then attend over its own length.
def append(inout cache: T[P, S, G, D], page: i32[B], slot: i32[B], new: T[B, G, D]) {
  cache[page[b], slot[b], g, d] *= 0    # `=` would need a proof that no two sequences share a slot
  cache[page[b], slot[b], g, d] += new[b, g, d]
}

export def decode(q: bf16[B, H, D], k: bf16[B, G, D], v: bf16[B, G, D], table: i32[B, M], length: i32[B],
                  inout keys: bf16[P, S, G, D], inout values: bf16[P, S, G, D]) -> (o: bf16[B, H, D]) {
  require H % G == 0
  page[b] = table[b, length[b] // S]
  slot[b] = length[b] % S
  append(keys, page, slot, k)
  append(values, page, slot, v)
  s[b, h, t in 0..M * S] = t <= length[b] ?
    sum[d](q[b, h, d] * keys[table[b, t // S], t % S, h // (H // G), d]) / sqrt(D) : -inf
  p[b, h, t] = exp(s[b, h, t] - max[u](s[b, h, u]))
  o[b, h, d] = sum[t in 0..length[b] + 1](p[b, h, t] * values[table[b, t // S], t % S, h // (H // G), d]) /
               sum[t](p[b, h, t])
}
"""
    q, k, v = brain("q", 4, 6, 19), brain("k", 4, 2, 19), brain("v", 4, 2, 19)
    keys, values = brain("keys", 11, 5, 2, 19), brain("values", 11, 5, 2, 19)
    table = np.array([[7, 2, 9], [4, -1, -1], [0, 10, -1], [7, 5, 1]], np.int32)  # page 7 is a shared prefix
    length = np.array([14, 0, 5, 11], np.int32)
    new_keys, new_values, o = keys.copy(), values.copy(), np.zeros_like(q)
    for b, n in enumerate(length):
        new_keys[table[b, n // 5], n % 5], new_values[table[b, n // 5], n % 5] = k[b], v[b]
    for b, h in np.ndindex(4, 6):
        past = [cache[table[b]].reshape(15, 2, 19)[:length[b] + 1, h // 3] for cache in (new_keys, new_values)]
        o[b, h] = softmax(past[0] @ q[b, h] / np.sqrt(19)) @ past[1]
    inputs = single(q=q, k=k, v=v, table=table, length=length, keys=keys, values=values)
    return source, inputs, single(o=bf16(o), keys=new_keys, values=new_values), 1e-2


@program
def int4_matmul():
    source = """
# Weights of 4 bits, eight to a word, with a scale and a zero point for each group of 32.
export def matmul_int4(x: f16[M, 32 * G], packed: u32[N, 4 * G], scale: f16[N, G], zero: u8[N, G]) -> (y: f16[M, N]) {
  code[n, (word, nibble in 0..8)] = i32((packed[n, word] >> u32(4 * nibble)) & 0xf)
  w[n, k]: f16 = (code[n, k] - zero[n, k // 32]) * scale[n, k // 32]
  y[m, n] = sum[k](x[m, k] * w[n, k])
}
"""
    x, scale = randn("x", 5, 96).astype(np.float16), (0.02 + 0.01 * abs(randn("scale", 37, 3))).astype(np.float16)
    code, zero = integers(1, 0, 16, 37, 96), integers(2, 5, 11, 37, 3, dtype=np.uint8)
    packed = (code.reshape(37, 12, 8) @ 16 ** np.arange(8)).astype(np.uint32)
    w = ((code - zero.repeat(32, 1)) * scale.astype(np.float64).repeat(32, 1)).astype(np.float16)
    y = (x.astype(np.float64) @ w.astype(np.float64).T).astype(np.float16)
    return source, {"x": x, "packed": packed, "scale": scale, "zero": zero}, {"y": y}, 2e-3


@program
def mixture_of_experts():
    source = """
# Each token goes to its two best experts; `load` counts the tokens that each expert got.
def silu(x) = x / (1 + exp(-x))

export def moe(x: f32[L, D], router: f32[E, D], up: f32[E, F, D], down: f32[E, D, F])
    -> (y: f32[L, D], pick: i64[L, 2], load: i32[E]) {
  logit[t, e] = sum[d](x[t, d] * router[e, d])
  first[t] = argmax[e](logit[t, e])
  pick[t, k] = k == 0 ? first[t] : argmax[e](e == first[t] ? -inf : logit[t, e])
  weight[t, k] = exp(logit[t, pick[t, k]] - logit[t, first[t]])
  hidden[t, k, f] = silu(sum[d](x[t, d] * up[pick[t, k], f, d]))
  y[t, d] = sum[k, f](weight[t, k] * hidden[t, k, f] * down[pick[t, k], d, f]) / sum[k](weight[t, k])
  load = 0
  load[pick[t, k]] += 1
}
"""
    x, router = real("x", 23, 17), real("router", 7, 17, scale=0.3)
    up, down = real("up", 7, 29, 17, scale=0.3), real("down", 7, 17, 29, scale=0.2)
    logit = x @ router.T
    assert np.diff(np.sort(logit)[:, -3:]).min() > 1e-3
    pick, y = np.argsort(-logit)[:, :2], np.zeros_like(x)
    for t in range(23):
        for e, weight in zip(pick[t], softmax(logit[t, pick[t]]), strict=True):
            z = up[e] @ x[t]
            y[t] += weight * down[e] @ (z * sigmoid(z))
    load = np.bincount(pick.ravel(), minlength=7).astype(np.int32)
    return source, single(x=x, router=router, up=up, down=down), single(y=y, pick=pick, load=load), 5e-5


@program
def top_k():
    source = """
# The K largest of each row, in order, earlier ones first among equals: an element's place is how many beat it.
export def top_k(x: f32[B, N], K: size) -> (value: f32[B, K], index: i64[B, K]) {
  require K <= N
  place[b, i] = sum[j](x[b, j] > x[b, i] or (x[b, j] == x[b, i] and j < i))
  index[b, k] = sum[i](place[b, i] == k ? i : 0)
  value[b, k] = x[b, index[b, k]]
}
"""
    x = np.round(real("x", 3, 101) * 4) / 4
    index = np.argsort(-x, kind="stable")[:, :11]
    return source, single(x=x, K=11), single(value=np.take_along_axis(x, index, 1), index=index), 0


@program
def mamba_scan():
    source = """
# A selective state-space layer, which resumes from `state` and leaves its last state there.
def silu(x) = x / (1 + exp(-x))
def softplus(x) = x > 20 ? x : log1p(exp(x))

export def selective_scan(u: f32[B, L, D], delta: f32[B, L, D], a_log: f32[D, N], into: f32[B, L, N],
                          out: f32[B, L, N], skip: f32[D], z: f32[B, L, D], inout state: f32[B, D, N])
    -> (y: f32[B, L, D]) {
  dt = softplus(delta)
  scan t {
    h[b, t, d, n] = exp(-dt[b, t, d] * exp(a_log[d, n])) * (h[b, t - 1, d, n] ?? state[b, d, n]) +
                    dt[b, t, d] * into[b, t, n] * u[b, t, d]
  }
  y[b, t, d] = (sum[n](h[b, t, d, n] * out[b, t, n]) + skip[d] * u[b, t, d]) * silu(z[b, t, d])
  state[b, d, n] = h[b, L - 1, d, n]
}
"""
    u, delta, z = real("u", 2, 37, 11), real("delta", 2, 37, 11, shift=-2), real("z", 2, 37, 11)
    a_log, into, out = real("a_log", 11, 5), real("into", 2, 37, 5), real("out", 2, 37, 5)
    skip, state = real("skip", 11), real("state", 2, 11, 5)
    h, y = state, np.zeros_like(u)
    for t in range(37):
        dt = np.logaddexp(0, delta[:, t, :, None])
        h = np.exp(-dt * np.exp(a_log)) * h + dt * u[:, t, :, None] * into[:, t, None]
        y[:, t] = (h * out[:, t, None]).sum(2)
    inputs = single(u=u, delta=delta, a_log=a_log, into=into, out=out, skip=skip, z=z, state=state)
    return source, inputs, single(y=(y + skip * u) * z * sigmoid(z), state=h), 5e-5


@program
def lstm():
    source = """
# An LSTM layer; the weights' rows hold the input, forget, cell and output gates in turn.
def sigmoid(x) = 1 / (1 + exp(-x))

export def lstm(x: f32[L, B, D], wx: f32[4 * H, D], wh: f32[4 * H, H], bias: f32[4 * H], h0: f32[B, H], c0: f32[B, H])
    -> (h: f32[L, B, H], c_last: f32[B, H]) {
  scan t {
    z[t, b, g] = sum[d](x[t, b, d] * wx[g, d]) + sum[k]((h[t - 1, b, k] ?? h0[b, k]) * wh[g, k]) + bias[g]
    c[t, b, j] = sigmoid(z[t, b, H + j]) * (c[t - 1, b, j] ?? c0[b, j]) +
                 sigmoid(z[t, b, j]) * tanh(z[t, b, 2 * H + j])
    h[t, b, j] = sigmoid(z[t, b, 3 * H + j]) * tanh(c[t, b, j])
  }
  c_last[b, j] = c[L - 1, b, j]
}
"""
    x, wx, wh = real("x", 13, 3, 7), real("wx", 44, 7, scale=0.4), real("wh", 44, 11, scale=0.3)
    bias, h0, c0 = real("bias", 44), real("h0", 3, 11), real("c0", 3, 11)
    h, c = [h0], c0
    for step in x:
        i, f, g, o = np.split(step @ wx.T + h[-1] @ wh.T + bias, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h.append(sigmoid(o) * np.tanh(c))
    return source, single(x=x, wx=wx, wh=wh, bias=bias, h0=h0, c0=c0), single(h=np.stack(h[1:]), c_last=c), 5e-5


# Vision

@program
def depthwise_conv():
    source = """
# A depthwise convolution whose stride and dilation are arguments; the result's shape is inferred.
export def depthwise(x: f32[N, H, W, C], w: f32[R, S, C], bias: f32[C], STRIDE: size, DILATION: size) -> (y) {
  require STRIDE >= 1
  z[n, p, q, c] = sum[r, s](x[n, STRIDE * p + DILATION * r, STRIDE * q + DILATION * s, c] * w[r, s, c])
  y[n, p, q, c] = clamp(z[n, p, q, c] + bias[c], 0, 6)
}
"""
    x, w, bias = real("x", 2, 17, 20, 5), real("w", 3, 2, 5), real("bias", 5, shift=2)
    windows = np.lib.stride_tricks.sliding_window_view(x, (7, 4), (1, 2))[:, ::2, ::2, :, ::3, ::3]
    y = np.clip(np.einsum("npqcrs,rsc->npqc", windows, w) + bias, 0, 6)
    return source, single(x=x, w=w, bias=bias, STRIDE=2, DILATION=3), single(y=y), 2e-5


@program
def grouped_conv():
    source = """
# A 3 x 3 convolution in 3 groups, with stride 2 and padding 1, channels first.
export def grouped(x: f32[N, 3 * C, H, W], w: f32[3 * K, C, 3, 3]) -> (y: f32[N, 3 * K, (H + 1) // 2, (W + 1) // 2]) {
  y[n, k, p, q] = sum[c, r, s]((x[n, k // K * C + c, 2 * p + r - 1, 2 * q + s - 1] ?? 0) * w[k, c, r, s])
}
"""
    x, w = real("x", 2, 15, 11, 14), real("w", 21, 5, 3, 3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    y = np.einsum("ngcpqrs,gkcrs->ngkpq", windows.reshape(2, 3, 5, 6, 7, 3, 3), w.reshape(3, 7, 5, 3, 3))
    return source, single(x=x, w=w), single(y=y.reshape(2, 21, 6, 7)), 2e-5


@program
def transposed_conv():
    source = """
# Upsampling by 2 with a 4 x 4 kernel and padding 1: each result gathers the taps that land on it.
export def upsample(x: f32[N, H, W, C], w: f32[4, 4, C, K]) -> (y: f32[N, 2 * H, 2 * W, K]) {
  y[n, p, q, k] = sum[r, s, c]((p + 1 - r) % 2 == 0 and (q + 1 - s) % 2 == 0 ?
                               (x[n, (p + 1 - r) // 2, (q + 1 - s) // 2, c] ?? 0) * w[r, s, c, k] : 0)
}
"""
    x, w, y = real("x", 2, 5, 7, 11), real("w", 4, 4, 11, 3), np.zeros((2, 12, 16, 3))
    for r, s in np.ndindex(4, 4):
        y[:, r:r + 10:2, s:s + 14:2] += x @ w[r, s]
    return source, single(x=x, w=w), single(y=y[:, 1:-1, 1:-1]), 2e-5


@program
def max_pool_with_indices():
    source = """
# 3 x 3 pooling with stride 2 and padding 1, and where in its plane each maximum came from.
export def pool(x: f32[C, H, W]) -> (y, index) {
  window[c, p in 0..(H + 1) // 2, q in 0..(W + 1) // 2, (r in 0..3, s in 0..3)] =
    x[c, 2 * p + r - 1, 2 * q + s - 1] ?? -inf
  y[c, p, q] = max[k](window[c, p, q, k])
  at[c, p, q] = argmax[k](window[c, p, q, k])
  index[c, p, q] = (2 * p + at[c, p, q] // 3 - 1) * W + 2 * q + at[c, p, q] % 3 - 1
}
"""
    x, index = real("x", 3, 13, 18, shift=-3), np.zeros((3, 7, 9), np.int64)
    flat, cells = x.reshape(3, -1), np.arange(13 * 18).reshape(13, 18)
    for c, p, q in np.ndindex(3, 7, 9):
        window = cells[max(2 * p - 1, 0):2 * p + 2, max(2 * q - 1, 0):2 * q + 2].ravel()
        index[c, p, q] = window[flat[c, window].argmax()]
    return source, single(x=x), single(y=flat[np.arange(3)[:, None, None], index], index=index), 0


@program
def group_norm():
    source = """
# Group normalisation and SiLU, as in a diffusion model's residual block.
export def group_norm(x: f32[N, C, H, W], w: f32[C], bias: f32[C], G: size, eps: f32 = 1e-5) -> (y: f32[N, C, H, W]) {
  require C % G == 0
  part[n, g in 0..G, k, i, j] = x[n, (g, k), i, j]
  mu[n, g] = mean[k, i, j](part[n, g, k, i, j])
  rstd[n, g] = rsqrt(mean[k, i, j]((part[n, g, k, i, j] - mu[n, g]) ** 2) + eps)
  z[n, c, i, j] = (x[n, c, i, j] - mu[n, c // (C // G)]) * rstd[n, c // (C // G)] * w[c] + bias[c]
  y = z / (1 + exp(-z))
}
"""
    x, w, bias = real("x", 2, 15, 7, 11, scale=0.01, shift=0.02), real("w", 15), real("bias", 15)
    part = x.reshape(2, 3, -1)
    z = ((part - part.mean(2, keepdims=True)) / np.sqrt(part.var(2, keepdims=True) + 1e-5)).reshape(x.shape)
    z = z * w[:, None, None] + bias[:, None, None]
    return source, single(x=x, w=w, bias=bias, G=3), single(y=z * sigmoid(z)), 5e-5


@program
def bilinear_resize():
    source = """
# A model's input stage: resize bytes with half-pixel centres, scale to 0..1, put the channels first.
def tent(x) = max(1 - abs(x), 0)

export def resize(image: u8[H, W, C], P: size, Q: size) -> (y: f32[C, P, Q]) {
  row[p in 0..P] = clamp((f32(p) + 0.5) * H / P - 0.5, 0, H - 1)
  col[q in 0..Q] = clamp((f32(q) + 0.5) * W / Q - 0.5, 0, W - 1)
  top = i64(row)
  left = i64(col)
  y[c, p, q] = sum[r in 0..2, s in 0..2](tent(row[p] - (top[p] + r)) * tent(col[q] - (left[q] + s)) *
                                         (image[top[p] + r, left[q] + s, c] ?? 0)) / 255
}
"""
    image = integers(3, 0, 256, 13, 29, 3, dtype=np.uint8)

    def resized(old, new):
        at = (np.arange(new) + 0.5) * old / new - 0.5
        return np.stack([np.interp(at, np.arange(old), unit) for unit in np.eye(old)], 1)

    y = np.einsum("ph,qw,hwc->cpq", resized(13, 31), resized(29, 17), image / 255)
    return source, {"image": image, "P": 31, "Q": 17}, single(y=y), 5e-5


@program
def harris_corners():
    source = """
# Sobel gradients of a byte image, and the Harris response over 3 x 3 windows.
def box(x: f32[H, W]) -> (y) { y[i, j] = sum[r in 0..3, s in 0..3](x[i + r, j + s]) }

export def harris(image: u8[H, W], k: f32 = 0.04) -> (gx: i16[H - 2, W - 2], gy: i16[H - 2, W - 2], response) {
  gx[i, j] = sum[r in 0..3]((r == 1 ? 2 : 1) * (image[i + r, j + 2] - image[i + r, j]))
  gy[i, j] = sum[s in 0..3]((s == 1 ? 2 : 1) * (image[i + 2, j + s] - image[i, j + s]))
  dx = f32(gx) / 1020
  dy = f32(gy) / 1020
  xx = box(dx * dx)
  yy = box(dy * dy)
  response = xx * yy - box(dx * dy) ** 2 - k * (xx + yy) ** 2
}
"""
    image = integers(4, 0, 256, 19, 37, dtype=np.uint8)

    def filtered(x, taps):
        return (np.lib.stride_tricks.sliding_window_view(x, (3, 3)) * taps).sum((2, 3))

    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    gx, gy = filtered(image, sobel), filtered(image, sobel.T)
    xx, yy, xy = (filtered(z / 1020**2, 1) for z in (gx * gx, gy * gy, gx * gy))
    expect = single(gx=gx.astype(np.int16), gy=gy.astype(np.int16), response=xx * yy - xy**2 - 0.04 * (xx + yy) ** 2)
    return source, {"image": image}, expect, 5e-5


@program
def histogram_equalisation():
    source = """
# Spreads a byte image's levels by its cumulative histogram, in integers throughout.
export def equalise(image: u8[H, W]) -> (y: u8[H, W]) {
  count: i32[256] = 0
  count[image[i, j]] += 1
  scan v { upto[v] = (upto[v - 1] ?? 0) + count[v] }
  darkest = min[v](upto[v] > 0 ? upto[v] : H * W)
  span = H * W - darkest
  level[v] = u8(clamp(((upto[v] - darkest) * 255 + span // 2) // span, 0, 255))
  y[i, j] = level[image[i, j]]
}
"""
    image = np.clip(randn("image", 37, 53) * 20 + 140, 0, 255).astype(np.uint8)
    upto = np.searchsorted(np.sort(image.ravel()), image, side="right")
    y = np.floor((upto - upto.min()) * 255 / (image.size - upto.min()) + 0.5).astype(np.uint8)
    return source, {"image": image}, {"y": y}, 0


# Sparse data

@program
def csr_spmv():
    source = """
# y = alpha A x + beta y, with A in compressed rows.
export def spmv(ptr: i32[M + 1], col: i32[Z], val: f32[Z], x: f32[N], alpha: f32, beta: f32, inout y: f32[M]) {
  y[i] = alpha * sum[p in ptr[i]..ptr[i + 1]](val[p] * x[col[p]]) + beta * y[i]
}
"""
    a = real("a", 67, 131) * (randn("pattern", 67, 131) > 1.3)
    a[[0, 30, 66]], a[5] = 0, real("full", 131)  # empty rows and a full one
    (ptr, col, val), x, y = csr(a), real("x", 131), real("y", 67)
    inputs = single(ptr=ptr, col=col, val=val, x=x, alpha=1.5, beta=-0.25, y=y)
    return source, inputs, single(y=1.5 * a @ x - 0.25 * y), 2e-5


@program
def stream_compaction():
    source = """
# Packs the elements above a threshold at the front, in order, and says how many there are.
export def compact(x: f32[N], threshold: f32) -> (kept: f32[N], count: i64) {
  keep = x > threshold
  scan i { upto[i]: i64 = (upto[i - 1] ?? 0) + keep[i] }
  kept = 0
  kept[keep[i] ? upto[i] - 1 : 0] += keep[i] ? x[i] : 0    # the others add nothing to cell 0
  count = sum[i](keep[i])
}
"""
    x = real("x", 1031)
    kept = x[x > 0.25]
    expect = single(kept=np.pad(kept, (0, 1031 - len(kept))), count=np.int64(len(kept)))
    return source, single(x=x, threshold=0.25), expect, 0


@program
def conjugate_gradients():
    source = """
# Conjugate gradients on compressed rows. Step 0 sets up; once the residual is small the steps change nothing.
export def cg(ptr: i32[N + 1], col: i32[Z], val: f64[Z], rhs: f64[N], tol: f64, STEPS: size)
    -> (solution: f64[N], steps: i64) {
  scan t in 0..STEPS + 1 {
    going[t]: bool = t > 0 and rr[t - 1] > tol * tol
    ap[t, i in 0..N]: f64 = t > 0 ? sum[e in ptr[i]..ptr[i + 1]](val[e] * p[t - 1, col[e]]) : 0
    alpha[t]: f64 = t > 0 and going[t] ? rr[t - 1] / sum[i in 0..N](p[t - 1, i] * ap[t, i]) : 0
    x[t, i in 0..N]: f64 = t > 0 ? x[t - 1, i] + alpha[t] * p[t - 1, i] : 0
    r[t, i in 0..N]: f64 = t > 0 ? r[t - 1, i] - alpha[t] * ap[t, i] : rhs[i]
    rr[t]: f64 = sum[i](r[t, i] ** 2)
    p[t, i in 0..N]: f64 = t > 0 ? r[t, i] + rr[t] / rr[t - 1] * p[t - 1, i] : rhs[i]
  }
  solution[i] = x[STEPS, i]
  steps = sum[t](going[t])
}
"""
    links = np.triu(randn("pattern", 41, 41) > 1.2, 1) * abs(real("links", 41, 41))
    a = np.diag(4 + (links + links.T).sum(1)) - links - links.T
    (ptr, col, val), rhs = csr(a), real("rhs", 41)
    basis = (rhs / np.linalg.norm(rhs))[:, None]
    while True:  # an iterate is the Galerkin solution in the Krylov space so far
        x = basis @ np.linalg.solve(basis.T @ a @ basis, basis.T @ rhs)
        residual = np.linalg.norm(rhs - a @ x)
        assert abs(residual / 1e-3 - 1) > 0.01
        if residual <= 1e-3:
            break
        basis = np.linalg.qr(np.column_stack([basis, a @ basis[:, -1]]))[0]
    assert basis.shape[1] < 17
    inputs = {"ptr": ptr, "col": col, "val": val, "rhs": rhs, "tol": 1e-3, "STEPS": 17}
    return source, inputs, {"solution": x, "steps": np.array(basis.shape[1], np.int64)}, 1e-9


@program
def finite_element_assembly():
    source = """
# The Laplacian's stiffness matrix on linear triangles, added into a given compressed-row pattern, and the load.
export def assemble(xy: f64[V, 2], tri: i32[E, 3], force: f64[E], ptr: i32[V + 1], col: i32[Z])
    -> (val: f64[Z], load: f64[V]) {
  edge[e, a in 0..3, d] = xy[tri[e, (a + 2) % 3], d] - xy[tri[e, (a + 1) % 3], d]
  area[e] = abs(edge[e, 0, 0] * edge[e, 1, 1] - edge[e, 0, 1] * edge[e, 1, 0]) / 2
  slot[e, a, b] = argmin[p in ptr[tri[e, a]]..ptr[tri[e, a] + 1]](abs(col[p] - tri[e, b]))
  val = 0
  val[slot[e, a, b]] += sum[d](edge[e, a, d] * edge[e, b, d]) / (4 * area[e])
  load = 0
  load[tri[e, a]] += force[e] * area[e] / 3
}
"""
    xy = np.array(list(np.ndindex(5, 7))) + real("jitter", 35, 2, scale=0.1)
    corners = [7 * i + j for i, j in np.ndindex(4, 6)]
    tri = np.array([t for n in corners for t in ([n, n + 1, n + 8], [n, n + 7, n + 8])], np.int32)
    force, stiffness, load = real("force", len(tri)), np.zeros((35, 35)), np.zeros(35)
    for nodes, f in zip(tri, force, strict=True):
        frame = np.column_stack([np.ones(3), xy[nodes]])
        area, slopes = abs(np.linalg.det(frame)) / 2, np.linalg.inv(frame)[1:]
        stiffness[np.ix_(nodes, nodes)] += area * slopes.T @ slopes
        load[nodes] += f * area / 3
    ptr, col, val = csr(stiffness)
    return source, {"xy": xy, "tri": tri, "force": force, "ptr": ptr, "col": col}, {"val": val, "load": load}, 1e-11


# Physics and linear algebra

@program
def n_body():
    source = """
# One symplectic Euler step of softened gravity, in place, and the potential energy before it.
export def step(inout pos: f32[N, 3], inout vel: f32[N, 3], mass: f32[N], dt: f32, soft: f32) -> (energy: f32) {
  gap[i, j, d] = pos[j, d] - pos[i, d]
  near[i, j] = i == j ? 0 : rsqrt(sum[d](gap[i, j, d] ** 2) + soft * soft)
  vel[i, d] += dt * sum[j](mass[j] * gap[i, j, d] * near[i, j] ** 3)
  pos += dt * vel
  energy = -sum[i, j](mass[i] * mass[j] * near[i, j]) / 2    # `near` still means the old positions
}
"""
    pos, vel, mass = real("pos", 67, 3), real("vel", 67, 3), abs(real("mass", 67, scale=0.1))
    new_vel, energy = vel.copy(), 0
    for i, j in itertools.combinations(range(67), 2):
        gap = pos[j] - pos[i]
        r = np.sqrt(gap @ gap + 0.25**2)
        new_vel[i] += 0.125 * mass[j] * gap / r**3
        new_vel[j] -= 0.125 * mass[i] * gap / r**3
        energy -= mass[i] * mass[j] / r
    expect = single(pos=pos + 0.125 * new_vel, vel=new_vel, energy=energy)
    return source, single(pos=pos, vel=vel, mass=mass, dt=0.125, soft=0.25), expect, 2e-5


@program
def heat_equation():
    source = """
# Explicit time steps on a plate whose edge keeps its temperature.
export def heat(start: f32[H, W], alpha: f32, STEPS: size) -> (end: f32[H, W]) {
  scan t in 0..STEPS + 1 {
    u[t, i, j] = t > 0 and 0 < i < H - 1 and 0 < j < W - 1 ?
      (1 - 4 * alpha) * u[t - 1, i, j] +
      alpha * (u[t - 1, i - 1, j] + u[t - 1, i + 1, j] + u[t - 1, i, j - 1] + u[t - 1, i, j + 1]) :
      start[i, j]
  }
  end[i, j] = u[STEPS, i, j]
}
"""
    start = real("start", 19, 23)
    u = start.copy()
    for _ in range(11):
        u[1:-1, 1:-1] += 0.1875 * (np.diff(u, 2, 0)[:, 1:-1] + np.diff(u, 2, 1)[1:-1])
    return source, single(start=start, alpha=0.1875, STEPS=11), single(end=u), 2e-5


@program
def tridiagonal_solve():
    source = """
# The Thomas algorithm on a batch of systems: eliminate forwards, substitute backwards.
export def thomas(lower: f64[B, N], diag: f64[B, N], upper: f64[B, N], rhs: f64[B, N]) -> (x: f64[B, N]) {
  scan i {
    pivot[b, i] = diag[b, i] - lower[b, i] * (c[b, i - 1] ?? 0)
    c[b, i]: f64 = upper[b, i] / pivot[b, i]
    d[b, i] = (rhs[b, i] - lower[b, i] * (d[b, i - 1] ?? 0)) / pivot[b, i]
  }
  scan reverse i { x[b, i] = d[b, i] - c[b, i] * (x[b, i + 1] ?? 0) }
}
"""
    lower, upper, rhs, diag = real("lower", 5, 37), real("upper", 5, 37), real("rhs", 5, 37), real("d", 5, 37, shift=7)
    x = [np.linalg.solve(np.diag(diag[b]) + np.diag(lower[b, 1:], -1) + np.diag(upper[b, :-1], 1), rhs[b])
         for b in range(5)]
    return source, {"lower": lower, "diag": diag, "upper": upper, "rhs": rhs}, {"x": np.stack(x)}, 1e-11


@program
def cholesky_solve():
    source = """
# Factors a batch of positive definite matrices column by column, then solves with the factor.
export def cholesky(a: f64[B, N, N], rhs: f64[B, N]) -> (l: f64[B, N, N], x: f64[B, N], logdet: f64[B]) {
  scan j {
    rest[b, i, j] = a[b, i, j] - sum[k in 0..j](l[b, i, k] * l[b, j, k])
    l[b, i, j] = i >= j ? rest[b, i, j] / sqrt(rest[b, j, j]) : 0
  }
  scan i { z[b, i] = (rhs[b, i] - sum[k in 0..i](l[b, i, k] * z[b, k])) / l[b, i, i] }
  scan reverse i { x[b, i] = (z[b, i] - sum[k in i + 1..N](l[b, k, i] * x[b, k])) / l[b, i, i] }
  logdet[b] = 2 * sum[i](log(l[b, i, i]))
}
"""
    root, rhs = real("root", 3, 13, 29), real("rhs", 3, 13)
    a = root @ root.swapaxes(1, 2)
    expect = {"l": np.linalg.cholesky(a), "x": np.linalg.solve(a, rhs[..., None])[..., 0],
              "logdet": np.linalg.slogdet(a)[1]}
    return source, {"a": a, "rhs": rhs}, expect, 1e-10


@program
def dmrg_environment():
    source = """
# The two contractions of a DMRG sweep: apply the effective Hamiltonian to a site, and grow the left environment.
export def site(left: c128[A, W, A], mpo: f64[W, S, S, V], right: c128[B, V, B], psi: c128[A, S, B])
    -> (h_psi: c128[A, S, B], grown: c128[B, V, B], energy: f64) {
  h_psi[a, s, b] = sum[x, w, t, v, y](left[a, w, x] * psi[x, t, y] * mpo[w, s, t, v] * right[b, v, y])
  grown = einsum("awx,asb,wstv,xty->bvy", left, conj(psi), mpo, psi)
  energy = real(sum[a, s, b](conj(psi[a, s, b]) * h_psi[a, s, b]))
}
"""
    left, right, psi, mpo = wave("left", 7, 5, 7), wave("right", 11, 3, 11), wave("psi", 7, 2, 11), real("w", 5, 2, 2, 3)
    half = np.tensordot(np.tensordot(left, psi, (2, 0)), mpo, ([1, 2], [0, 2]))  # a, y, s, v
    h_psi = np.tensordot(half, right, ([1, 3], [2, 1]))
    grown = np.tensordot(psi.conj(), half, ([0, 1], [0, 2])).transpose(0, 2, 1)
    expect = {"h_psi": h_psi, "grown": grown, "energy": np.array((grown * right).sum().real)}
    return source, {"left": left, "mpo": mpo, "right": right, "psi": psi}, expect, 1e-11


# Signals and sequences

@program
def short_time_dft():
    source = """
# Hann-windowed frames of N samples, 5 apart, and the lower half of each one's spectrum.
export def stft(x: f32[L], N: size) -> (spectrum) {
  window[n in 0..N] = 0.5 - 0.5 * cos(2 * pi * f32(n) / N)
  turn[k in 0..N // 2 + 1, n in 0..N] = exp(-2j * pi * f32(k * n % N) / N)
  spectrum[f, k] = sum[n](x[5 * f + n] * window[n] * turn[k, n])
}
"""
    x = real("x", 131)
    frames = np.lib.stride_tricks.sliding_window_view(x, 23)[::5]
    return source, single(x=x, N=23), single(spectrum=np.fft.rfft(frames * np.hanning(24)[:-1])), 2e-5


@program
def radix2_fft():
    source = """
# A self-sorting FFT of N = 2 ** STAGES points: stage s holds the transforms of 2 ** s points, side by side.
def even(k, span) = k // span * (span // 2) + k % (span // 2)
def twiddle(k, span) = exp(complex(0, -2 * pi * f32(k % span) / f32(span)))

export def fft(x: c64[B, N], STAGES: size) -> (y: c64[B, N]) {
  scan s in 0..STAGES + 1 {
    z[b, s, k] = s == 0 ? x[b, k] :
      z[b, s - 1, even(k, 1 << s)] + twiddle(k, 1 << s) * z[b, s - 1, even(k, 1 << s) + N // 2]
  }
  y[b, k] = z[b, STAGES, k]
}
"""
    x = wave("x", 3, 128)
    return source, single(x=x, STAGES=7), single(y=np.fft.fft(x)), 2e-5


@program
def viterbi():
    source = """
# The likeliest states of a hidden Markov model, from log probabilities: score forwards, trace backwards.
export def viterbi(start: f32[S], move: f32[S, S], emit: f32[S, V], seen: i32[B, L])
    -> (path: i64[B, L], best: f32[B]) {
  scan t {
    score[b, t, s] = emit[s, seen[b, t]] + (t == 0 ? start[s] : max[r](score[b, t - 1, r] + move[r, s]))
  }
  best[b] = max[s](score[b, L - 1, s])
  scan reverse t { path[b, t] = argmax[s](score[b, t, s] + (t < L - 1 ? move[s, path[b, t + 1]] : 0)) }
}
"""
    start, move, emit = real("start", 5, shift=-2), real("move", 5, 5, shift=-2), real("emit", 5, 31, shift=-3)
    move[0, 1] = move[3, 3] = -np.inf
    seen = np.random.default_rng(5).permutation(31)[:21].reshape(3, 7).astype(np.int32)
    paths = np.array(list(np.ndindex(*[5] * 7)))  # all of them
    score = start[paths[:, 0]] + move[paths[:, :-1], paths[:, 1:]].sum(1) + emit[paths, seen[:, None]].sum(2)
    assert np.diff(np.sort(score)[:, -2:]).min() > 1e-3
    expect = single(path=paths[score.argmax(1)], best=score.max(1))
    return source, single(start=start, move=move, emit=emit, seen=seen), expect, 2e-5


@program
def edit_distance():
    source = """
# Levenshtein distances between pairs of padded byte strings.
export def levenshtein(x: u8[B, M], x_len: i32[B], y: u8[B, N], y_len: i32[B]) -> (distance: i32[B]) {
  scan i in 0..M + 1, j in 0..N + 1 {
    d[b, i, j]: i32 = i > 0 and j > 0 ?
      min(min(d[b, i - 1, j], d[b, i, j - 1]) + 1, d[b, i - 1, j - 1] + (x[b, i - 1] != y[b, j - 1])) : i + j
  }
  distance[b] = d[b, x_len[b], y_len[b]]
}
"""
    x, y = integers(6, 97, 101, 5, 19, dtype=np.uint8), integers(7, 97, 101, 5, 23, dtype=np.uint8)
    x_len, y_len = np.array([19, 0, 7, 19, 13], np.int32), np.array([23, 5, 17, 1, 13], np.int32)

    def distance(a, b):
        row = list(range(len(b) + 1))
        for letter in a:
            above, row = row, [row[0] + 1]
            for j, other in enumerate(b):
                row.append(min(above[j] + int(letter != other), above[j + 1] + 1, row[j] + 1))
        return row[-1]

    want = np.array([distance(x[b, :x_len[b]], y[b, :y_len[b]]) for b in range(5)], np.int32)
    return source, {"x": x, "x_len": x_len, "y": y, "y_len": y_len}, {"distance": want}, 0
