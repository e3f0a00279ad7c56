"""Products whose sizes cross the edges of tiles, slabs and blocks, with operands that run along each axis."""

import numpy as np
from case import Case

CASES = []


def integers(label, *shape, dtype=np.float32):
    """Small values, on which every order of summation is exact."""
    return np.random.default_rng(list(label.encode())).integers(-3, 4, shape).astype(dtype)


def product(name, subscripts, sizes, dtype=np.float32):
    left, right = subscripts.split("->")[0].split(",")
    a, b = (integers(labels, *(sizes[label] for label in labels), dtype=dtype) for labels in (left, right))
    element = {np.float32: "f32", np.float64: "f64", np.int32: "i32", np.complex64: "c64"}[dtype]
    if dtype == np.complex64:
        a, b = a + 1j * a[::-1], b - 2j * b[::-1]
    source = (
        f"export def f(a: {element}[{', '.join(left.upper())}], b: {element}[{', '.join(right.upper())}]) -> (y) {{\n"
        f'  y = einsum("{subscripts}", a, b)\n}}\n'
    )
    expect = np.einsum(subscripts, a, b, optimize=True)
    CASES.append(Case(name, source, {"a": a, "b": b}, {"y": expect}, tol=0))


product("many_rows_and_a_long_sum", "mk,kn->mn", {"m": 2143, "k": 263, "n": 9})
product("many_columns_of_turned_operands", "km,nk->mn", {"m": 9, "k": 263, "n": 2101})
product("rows_and_columns_past_a_group_and_a_slab", "km,kn->mn", {"m": 55, "k": 259, "n": 141}, np.float64)
product(
    "two_axes_in_every_role",
    "xpaqyb,ycqxdp->xaycbd",
    {"x": 2, "y": 3, "a": 3, "b": 5, "c": 3, "d": 11, "p": 17, "q": 19},
    np.int32,
)
product("a_complex_batch", "bmk,bnk->bmn", {"b": 5, "m": 26, "k": 72, "n": 26}, np.complex64)

# NaN comes from an operand, or from opposite infinities, in the first block of steps or in the last.
a, b = integers("a", 61, 300), integers("b", 300, 37)
a[a > 2], a[7, 3], a[59, 299], b[280, 36] = np.inf, np.nan, -np.inf, -np.inf
b[299, :5] = np.inf
with np.errstate(invalid="ignore"):
    sums, products = a[:, :, None] + b, a[:, :, None] * b
for name, term, expect in [
    ("min_plus", "min[k](a[i, k] + b[k, j])", sums.min(1)),
    ("max_times", "max[k](a[i, k] * b[k, j])", products.max(1)),
]:
    source = f"export def f(a: f32[M, K], b: f32[K, N]) -> (y) {{ y[i, j] = {term} }}\n"
    CASES.append(Case(f"{name}_keeps_every_nan", source, {"a": a, "b": b}, {"y": expect}, tol=0))
