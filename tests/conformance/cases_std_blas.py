"""std.blas against NumPy."""

import numpy as np
from case import randn
from library_case import library_case

a, b = randn("a", 3, 37), randn("b", 3, 37)
z, w = a[0] + 1j * b[0], a[1] + 1j * b[1]
extremes = np.array([[3e30, 4e30], [3e-30, -4e-30], [0, 0], [np.inf, 1]], np.float32)
CASES = [
    library_case("level_1", "blas",
        "a: f32[B, N], b: f32[B, N], alpha: f32, beta: f32[], s: f32[], z: c64[N], w: c64[N], extremes: f32[4, 2]",
        {"a": a, "b": b, "alpha": 0.5, "beta": np.array(4, np.float32), "s": np.array(3, np.float32), "z": z, "w": w, "extremes": extremes},
        {
            "times = $scaled(alpha, a)": 0.5 * a,
            "over = $scaled(-1 / beta, a)": a / -4,
            "mixed = $combined(-alpha, a, beta, b)": 4 * b - 0.5 * a,
            "grown = a; $scal(beta, grown)": 4 * a,
            "added = b; $axpy(1 / alpha, a, added)": b + 2 * a,
            "both = b; $add_combined(alpha, a, -beta, b, both)": 0.5 * a - 3 * b,
            "left = a": b,
            "right = b; $swap(left, right)": a,
            "along = a": 0.6 * a + 0.8 * b,
            "across = b; $rot(along, across, 0.6, 0.8)": 0.6 * b - 0.8 * a,
            "one = $combined(alpha, s, 1 / beta, s)": 2.25,
            "more = s; $axpy(-beta, s, more)": -9.0,
            "inner = $dot(a, b)": (a * b).sum(1, dtype=float),
            "hermitian = $dotc(z, w)": np.vdot(z, w),
            "total = $asum(a)": abs(a).sum(1, dtype=float),
            "length = $nrm2(z)": np.linalg.norm(z),
            "safe = $nrm2(extremes) / [5e30, 5e-30, 1, 1]": np.array([1, 1, 0, np.inf]),
            "largest = $iamax(a)": abs(a).argmax(1),
        }),
]

m, u, v = (randn(name, *shape, dtype=np.float64) for name, shape in [("m", (2, 5, 9)), ("u", (2, 9)), ("v", (2, 5))])
square = randn("square", 2, 9, 9, dtype=np.float64) + 6 * np.eye(9)
lower, upper = np.tril(square), np.triu(square)
from_lower, from_upper = lower + np.tril(square, -1).mT, upper + np.triu(square, 1).mT


def times(matrix, vector):
    return np.einsum("bij,bj->bi", matrix, vector)


def outer(x, y):
    return np.einsum("bi,bj->bij", x, y)


CASES.append(library_case("level_2", "blas", "m: f64[B, M, N], square: f64[B, N, N], u: f64[B, N], v: f64[B, M]",
    {"m": m, "square": square, "u": u, "v": v},
    {
        "general64 = v; $gemv(0.1, m, u, 3, general64)": 0.1 * times(m, u) + 3 * v,
        "fresh64 = v[0, :] * nan; $gemv(1, m[0, :, :], u[0, :], 0, fresh64)": m[0] @ u[0],
        "mirrored64 = u; $symv(2, square, u, 1, mirrored64, upper = true)": 2 * times(from_upper, u) + u,
        "product64 = u; $trmv(square, product64)": times(lower, u),
        "forward64 = u; $trsv(square, forward64)": times(np.linalg.inv(lower), u),
        "backward64 = u; $trsv(square, backward64, upper = true)": times(np.linalg.inv(upper), u),
        "ranked64 = m; $ger(2, v, u, ranked64)": m + 2 * outer(v, u),
        "self64 = square; $syr(2, u, self64)": square + 2 * outer(u, u),
        "pair64 = square; $syr2(2, u, u * u, pair64)": square + 2 * (outer(u, u * u) + outer(u * u, u)),
    }, tol=1e-12))

n = randn("n", 2, 9, 4, dtype=np.float64)
half = randn("half", 6, 6).astype(np.float16)
CASES.append(library_case("level_3", "blas", "m: f64[B, M, N], square: f64[B, N, N], n: f64[B, N, K], half: f16[H, H]",
    {"m": m, "square": square, "n": n, "half": half},
    {
        "product64 = $matmul(m, n)": m @ n,
        "general64 = n; $gemm(0.1, square, n, -2, general64)": 0.1 * square @ n - 2 * n,
        "wide = f32(half); $gemm(1, half, half, 1, wide)": half.astype(float) @ half + half,
        "mirrored64 = n; $symm(2, square, n, 0, mirrored64)": 2 * from_lower @ n,
        "gram64 = square; $syrk(2, n, 3, gram64)": 2 * n @ n.mT + 3 * square,
        "pair64 = square; $syr2k(2, n, n * n, 1, pair64)": 2 * (n @ (n * n).mT + (n * n) @ n.mT) + square,
        "triangular64 = n; $trmm(2, square, triangular64, upper = true)": 2 * upper @ n,
        "forward64 = n; $trsm(2, square, forward64)": 2 * np.linalg.solve(lower, n),
        "backward64 = n; $trsm(1, square, backward64, upper = true)": np.linalg.solve(upper, n),
    }, tol=2e-6))
