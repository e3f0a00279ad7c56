"""std.nn against the formulas of PyTorch's manual, evaluated by NumPy in float64."""

import math

import numpy as np
from case import randn
from library_case import library_case
from numpy.lib.stride_tricks import sliding_window_view


def draw(label, *shape):
    """Values of type float64 that float32 holds exactly."""
    return randn(label, *shape).astype(np.float64)


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def windows(x, extents, stride, padding, dilation=1, fill=0.0):
    """The places of a window over the last axes, then its taps."""
    rank = len(extents)
    x = np.pad(x, [(0, 0)] * (x.ndim - rank) + [(padding, padding)] * rank, constant_values=fill)
    view = sliding_window_view(x, [dilation * (n - 1) + 1 for n in extents], tuple(range(-rank, 0)))
    return view[(..., *[slice(None, None, stride)] * rank, *[slice(None, None, dilation)] * rank)]


def conv(x, w, stride=1, padding=0, dilation=1, groups=1):
    places, taps = "opq"[: w.ndim - 2], "frs"[: w.ndim - 2]
    parts = zip(np.split(windows(x, w.shape[2:], stride, padding, dilation), groups, 1), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum(f"nc{places}{taps},kc{taps}->nk{places}", *part) for part in parts], 1)


def attention(q, k, v, causal):
    k, v = (np.repeat(t, q.shape[-3] // t.shape[-3], -3) for t in (k, v))
    score = q @ k.mT / math.sqrt(q.shape[-1])
    if causal:
        score = np.where(np.tri(*score.shape[-2:], score.shape[-1] - score.shape[-2], dtype=bool), score, -np.inf)
    return np.exp(log_softmax(score)) @ v


x = np.r_[3 * draw("x", 60), 0, -200, 200].astype(np.float32).astype(np.float64).reshape(3, 21)
sigmoid = 1 / (1 + np.exp(-x))
CASES = [
    library_case("activations", "nn", "x: f32[B, N]", {"x": x},
        {
            "rectified = $relu(x)": np.maximum(x, 0),
            "leaky = $leaky_relu(x, 0.01)": np.maximum(x, 0.01 * x),
            "exponential = $elu(x)": np.where(x > 0, x, np.exp(x) - 1),
            "logistic = $sigmoid(x)": sigmoid,
            "swish = $silu(x)": x * sigmoid,
            "soft = $softplus(x)": np.logaddexp(0, x),
            "mished = $mish(x)": x * np.tanh(np.logaddexp(0, x)),
            "exact = $gelu(x)": x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
            "rough = $gelu_tanh(x)": x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
            "gated = $swiglu(x, x + 1)": x * sigmoid * (x + 1),
            "shares = $softmax(x[0, :])": np.exp(log_softmax(x[0])),
            "logs = $log_softmax(x)": log_softmax(x),
            "total = $log_sum_exp(x)": np.logaddexp.reduce(x, -1),
        }),
]

x, w, b = draw("images", 2, 6, 5, 6) + 1, draw("w", 6), draw("b", 6)
channel = (slice(None), None, None)
CASES.append(library_case("norms", "nn", "x: f32[N, C, H, C], w: f32[C], b: f32[C]", {"x": x, "w": w, "b": b},
    {
        "layer = $layer_norm(x, w, b)": normalized(x, -1) * w + b,
        "rms = $rms_norm(x, w, eps = 0.5)": x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.5) * w,
        "group = $group_norm(x, w, b, 3)": normalized(x.reshape(2, 3, -1), -1).reshape(x.shape) * w[channel] + b[channel],
        "known = $batch_norm(x, b, w * w, w, b)": (x - b[channel]) * (w / np.sqrt(w * w + 1e-5))[channel] + b[channel],
        "average = b": 0.9 * b + 0.1 * x.mean((0, 2, 3)),
        "variance = w": 0.9 * w + 0.1 * x.var((0, 2, 3), ddof=1),
        "batch = $batch_norm_training(x, average, variance, w, b)": normalized(x, (0, 2, 3)) * w[channel] + b[channel],
    }))

x, w, part, b = draw("x", 2, 4, 9, 8), draw("w", 5, 4, 3, 2), draw("part", 6, 2, 3, 2), draw("b", 5)
volume, cube = draw("volume", 1, 2, 4, 5, 6), draw("cube", 3, 2, 2, 3, 2)
CASES.append(library_case("convolutions", "nn",
    "x: f32[N, C, H, W], w: f32[K, C, R, S], part: f32[P, D, R, S], b: f32[K], volume: f32[1, 2, X, Y, Z], cube: f32[3, 2, 2, 3, 2], STEP: size",
    {"x": x, "w": w, "part": part, "b": b, "volume": volume, "cube": cube, "STEP": 3},
    {
        "plain = $add_channel_bias($conv2d(x, w), b)": conv(x, w) + b[channel],
        "grouped = $conv2d(x, part, STRIDE = 2, PADDING = 1, DILATION = 2, GROUPS = 2)": conv(x, part, 2, 1, 2, 2),
        "line = $conv1d(x[:, :, :, 0], w[:, :, :, 0], STEP, 2)": conv(x[..., 0], w[..., 0], 3, 2),
        "solid = $conv3d(volume, cube, PADDING = 1)": conv(volume, cube, padding=1),
    }))

w, token = draw("matrix", 5, 8), np.array([[4, 0, 4], [1, 2, 3]], np.int32)
CASES.append(library_case("linear_layers_and_pooling", "nn", "x: f32[N, C, H, W], w: f32[K, W], b: f32[K], token: i32[A, B]",
    {"x": x, "w": w, "b": b, "token": token},
    {
        "dense = $linear(x, w, b)": x @ w.T + b,
        "projected = $project(x[0, 0, 0, :], w)": w @ x[0, 0, 0],
        "looked_up = $embedding(token, w)": w[token],
        "largest = $max_pool2d(x - 9, 3, 2, 1)": windows(x - 9, [3, 3], 2, 1, fill=-np.inf).max((-2, -1)),
        "averaged = $avg_pool2d(x, 3, 2, 1)": windows(x, [3, 3], 2, 1).mean((-2, -1)),
        "whole = $global_avg_pool(x)": x.mean((2, 3)),
    }))

q, k, v = draw("q", 2, 6, 5, 8), draw("k", 2, 2, 11, 8), draw("v", 2, 2, 11, 3)
turned = (q[..., :4] + 1j * q[..., 4:]) * np.exp(1j * np.outer(np.arange(3, 8), 10000 ** -(np.arange(4) / 4)))
CASES.append(library_case("attention", "nn", "q: f32[B, H, L, D], k: f32[B, G, S, D], v: f32[B, G, S, E]", {"q": q, "k": k, "v": v},
    {
        "turned = $rotary(q, first = 3)": np.concatenate([turned.real, turned.imag], -1),
        "open = $attention(k[0, :, :, :], k[1, :, :, :], v[0, :, :, :])": attention(k[0], k[1], v[0], causal=False),
        "masked = $attention(q, k, v, causal = true)": attention(q, k, v, causal=True),
    }))

x, t = 3 * draw("logits", 2, 3, 5), abs(draw("target", 2, 3, 5)) % 1
entropies = -np.take_along_axis(log_softmax(x), token[..., None], -1)[..., 0]
CASES.append(library_case("losses", "nn", "x: f32[A, B, N], t: f32[A, B, N], label: i32[A, B]", {"x": x, "t": t, "label": token},
    {
        "squared = $mse_loss(x, t)": ((x - t) ** 2).mean(),
        "absolute = $l1_loss(x, t)": abs(x - t).mean(),
        "huber = $huber_loss(x, t, 2)": np.where(abs(x - t) < 2, (x - t) ** 2 / 2, 2 * abs(x - t) - 2).mean(),
        "each = $cross_entropies(x, label)": entropies,
        "entropy = $cross_entropy(x, label)": entropies.mean(),
        "binary = $binary_cross_entropy(x, t)": (t * np.logaddexp(0, -x) + (1 - t) * np.logaddexp(0, x)).mean(),
    }))

p, g, m = draw("p", 4, 9), draw("g", 4, 9), draw("m", 4, 9)
velocity = 0.9 * m + g + 0.1 * p
first, second = 0.9 * m + 0.1 * g, 0.999 * m * m + 0.001 * g * g
adam = p * (1 - 0.1 * 0.01) - 0.1 * first / (1 - 0.9**3) / (np.sqrt(second / (1 - 0.999**3)) + 1e-8)
CASES.append(library_case("optimizers", "nn", "p: f32[A, B], g: f32[A, B], m: f32[A, B], step: i64", {"p": p, "g": g, "m": m, "step": 3},
    {
        "plain = p; $sgd(plain, g, 0.5)": p - 0.5 * g,
        "velocity = m": velocity,
        "heavy = p; $sgd_momentum(heavy, g, velocity, 0.5, weight_decay = 0.1)": p - 0.5 * velocity,
        "first = m": first,
        "second = m * m": second,
        "adam = p; $adamw(adam, g, first, second, step, rate = 0.1)": adam,
    }))
