"""Gradients beyond the basics: calls, masks through products, overflow and ragged ranges."""

import numpy as np
from case import Case, randn

CASES = []
x, w, g = randn("x", 6, 5), randn("w", 4, 5), randn("g", 6, 4)

kept = np.array([True, False, True, True, False, True])
CASES.append(
    Case(
        "padding_of_nan_through_a_product",
        """
def f(x: f32[M, K], w: f32[N, K], kept: bool[M]) -> (y: f32[M, N]) {
  z[i, n] = sum[k](x[i, k] * w[n, k])
  y[i, n] = kept[i] ? max(z[i, n], 0) : 0
}
export def back = vjp(f, x, w)
""",
        {"x": np.where(kept[:, None], x, np.float32("nan")), "w": w, "kept": kept, "d_y": g},
        {"d_x": (passed := g * kept[:, None] * (x @ w.T > 0)) @ w, "d_w": passed.T @ x},
    )
)

far = np.array([-200, -90, -1, 0, 20, 200], np.float32)
logistic = 1 / (1 + np.exp(-far.astype(np.float64)))
CASES.append(
    Case(
        "silu_where_exp_overflows",
        """
from std.nn import silu
def f(x: f32[N]) -> (y: f32[N]) { y = silu(x) }
def back = vjp(f, x)
export def slope(x: f32[N]) -> (d_x: f32[N]) { one: f32[N] = 1; d_x = back(x, one) }
""",
        {"x": far},
        {"d_x": (logistic * (1 + far * (1 - logistic))).astype(np.float32)},
    )
)

CASES.append(
    Case(
        "one_tensor_as_every_argument_and_a_default",
        """
def f(a: f32[M, N], b: f32[M, N], gain: f32 = 3) -> (y: f32[M, N]) { y = gain * a * a * b }
def back = vjp(f, a, b, gain)
export def all(x: f32[M, N]) -> (d_a, d_b, d_gain) { d_a, d_b, d_gain = back(x, x, d_y = x) }
""",
        {"x": x},
        {"d_a": 6 * x**3, "d_b": 3 * x**3, "d_gain": (x**4).sum()},
    )
)

starts, columns = np.array([0, 2, 2, 5], np.int32), np.array([1, 3, 0, 1, 1], np.int32)
values, vector, d_y = randn("values", 5), randn("vector", 4), randn("d_y", 3)
spread = np.repeat(d_y, np.diff(starts))
CASES.append(
    Case(
        "a_sparse_product",
        """
def f(starts: i32[R + 1], columns: i32[P], values: f32[P], x: f32[N]) -> (y: f32[R]) {
  y[i] = sum[p in starts[i]..starts[i + 1]](values[p] * x[columns[p]])
}
export def back = vjp(f, values, x)
""",
        {"starts": starts, "columns": columns, "values": values, "x": vector, "d_y": d_y},
        {"d_values": spread * vector[columns], "d_x": np.bincount(columns, spread * values, 4).astype(np.float32)},
    )
)

CASES.append(
    Case(
        "the_last_overwrite_takes_the_gradient",
        """
def f(old: f32[N], new: f32[P], slot: i32[P]) -> (y: f32[N]) { y = old; y[slot[p]] = new[p] }
export def back = vjp(f, old, new)
""",
        {"old": vector, "new": values, "slot": columns, "d_y": np.array([1, 2, 3, 4], np.float32)},
        {"d_old": np.array([0, 0, 3, 0], np.float32), "d_new": np.array([0, 4, 1, 0, 2], np.float32)},
    )
)

CASES.append(
    Case(
        "a_label_out_of_range",
        """
def f(x: f32[M, V], label: i32[M]) -> (y: f32[M]) { y[i] = x[i, label[i]] }
export def back = vjp(f, x)
""",
        {"x": x[:2], "label": np.array([1, 5], np.int32), "d_y": vector[:2]},
        refused=r"\b5\b",
    )
)

# Long enough to be scanned in chunks, with gradients that the reverse scan writes as it goes.
gate, drive, pull = (randn(name, 2, 300).astype(np.float64) for name in ("gate", "drive", "pull"))
gate = np.tanh(gate)
state, back = drive.copy(), pull.copy()
for t in range(1, 300):
    state[:, t] += gate[:, t] * state[:, t - 1]
    back[:, -1 - t] += gate[:, -t] * back[:, -t]
CASES.append(
    Case(
        "both_passes_of_a_long_recurrence",
        """
def f(a: f64[B, L], x: f64[B, L]) -> (h: f64[B, L]) { scan t { h[b, t] = a[b, t] * (h[b, t - 1] ?? 0) + x[b, t] } }
def back = vjp(f, a, x)
export def both(a: f64[B, L], x: f64[B, L], d_h: f64[B, L]) -> (h, d_a, d_x) { h = f(a, x); d_a, d_x = back(a, x, d_h) }
""",
        {"a": gate, "x": drive, "d_h": pull},
        {"h": state, "d_a": back * np.pad(state[:, :-1], [(0, 0), (1, 0)]), "d_x": back},
        tol=1e-12,
    )
)
