"""std.linalg against NumPy. The tests of trsv, trsm, symm and trmm cover the triangular functions."""

import numpy as np
from case import randn
from library_case import library_case


def solve(matrix, vector):
    return np.linalg.solve(matrix, vector[..., None])[..., 0]


a, rhs = randn("a", 3, 6, 6, dtype=np.float64), randn("rhs", 3, 6, dtype=np.float64)
positive = a @ a.mT + np.eye(6)
below, diagonal, above = a[:, 0], a[:, 1] + 8, a[:, 2]
banded = sum(band[..., None] * np.eye(6, k=k) for k, band in [(-1, below), (0, diagonal), (1, above)])
CASES = [
    library_case("factorizations", "linalg", "a: f64[B, N, N], positive: f64[B, N, N], rhs: f64[B, N]",
        {"a": a, "positive": positive, "rhs": rhs},
        {
            "banded64 = $solve_tridiagonal(a[:, 0, :], a[:, 1, :] + 8, a[:, 2, :], rhs)": solve(banded, rhs),
            "factor64 = $cholesky(positive)": np.linalg.cholesky(positive),
            "solved64 = $cholesky_solve(factor64, rhs)": solve(positive, rhs),
        }, tol=1e-11),
]

a = a.copy()
a[0, 0, 0] = 0  # no solution without pivoting
singular = np.array([[1, 2, 0], [2, 4, 1], [4, 8, 5]], np.float32)
CASES.append(library_case("elimination", "linalg", "a: f64[B, N, N], rhs: f64[B, N], singular: f32[3, 3]",
    {"a": a, "rhs": rhs, "singular": singular},
    {
        "solved64 = $solve(a, rhs)": solve(a, rhs),
        "inverse64 = $inverse(a)": np.linalg.inv(a),
        "determinant64 = $determinant(a)": np.linalg.det(a),
        "zero = $determinant(singular)": 0.0,
    }, tol=1e-10))

dense = randn("dense", 7, 5) * (randn("kept", 7, 5) > 0)
dense[[0, 3, 4, 6]] = 0
rows, columns = np.nonzero(dense)
x, y = randn("x", 5, 3), randn("y", 7)
CASES.append(library_case("sparse_products", "linalg", "start: i32[M + 1], column: i64[Z], value: f32[Z], x: f32[N, D], y: f32[M]",
    {"start": np.searchsorted(rows, np.arange(8)).astype(np.int32), "column": columns, "value": dense[rows, columns], "x": x, "y": y},
    {
        "vector = $csr_product(start, column, value, x[:, 0])": dense @ x[:, 0],
        "matrix = $csr_product(start, column, value, x)": dense @ x,
        "turned = $csr_transposed_product(start, column, value, y, N)": dense.T @ y,
    }))
