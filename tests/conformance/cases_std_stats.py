"""std.stats against NumPy."""

import numpy as np
from case import Case, randn
from library_case import library_case

x, points = randn("x", 2, 41, 3) + 5, randn("points", 2, 6, 3)
wide = x.astype(float)
score = (wide[..., 0] - wide[..., 0].mean(1, keepdims=True)) / wide[..., 0].std(1, keepdims=True)
squares = ((wide[:, :, None] - points[:, None]) ** 2).sum(-1)
CASES = [
    library_case("moments_and_distances", "stats", "x: f32[B, N, D], points: f32[B, M, D]", {"x": x, "points": points},
        {
            "average, variance = $moments(x)": (wide.mean(-1), wide.var(-1)),
            "same, unbiased = $moments(x, CORRECTION = 1)": (wide.mean(-1), wide.var(-1, ddof=1)),
            "skew64, tails64 = $higher_moments(f64(x[:, :, 0]))": ((score**3).mean(1), (score**4).mean(1) - 3),
            "together = $covariance(x)": [np.cov(rows.T) for rows in wide],
            "related = $correlation(x[0, :, :])": np.corrcoef(wide[0].T),
            "squares = $squared_distances(x, points)": squares,
            "lengths = $distances(x, points)": np.sqrt(squares),
        }),
]

values = np.r_[randn("values", 200), -1, 2, np.nan, np.inf].astype(np.float32).reshape(4, 51)
rows, segment = randn("rows", 9, 2), np.array([3, 0, 0, 3, 1, 3, 0, 1, 1], np.int16)
knots, heights = np.array([-1, 0, 0.25, 2], np.float32), np.array([3, 1, 4, 2], np.float32)
CASES.append(library_case("bins_and_segments", "stats",
    "values: f32[A, B], rows: f32[N, D], segment: i16[N], knots: f32[K], heights: f32[K]",
    {"values": values, "rows": rows, "segment": segment, "knots": knots, "heights": heights},
    {
        "binned = $histogram(values, 6, -1, 2)": np.histogram(values, 6, (-1, 2))[0],
        "counted = $bincount(segment, 5)": np.bincount(segment, minlength=5),
        "sums = $segment_sum(rows, segment, 4)": [rows[segment == k].sum(0) for k in range(4)],
        "tops = $segment_max(rows, segment, 4)": [rows[segment == k].max(0, initial=-np.inf) for k in range(4)],
        "between = $interpolate(values, knots, heights)": np.interp(values, knots, heights),
    }))
CASES.append(Case("a_segment_out_of_range",
    "from std.stats import segment_sum\nexport def f(x: f32[N], at: i64[N]) -> (y) { y = segment_sum(x, at, 3) }\n",
    {"x": randn("x", 2), "at": np.array([1, 137])}, refused=r"\b137\b"))

tied = np.array([[1, 5, 5, -2, 5, 3], [-np.inf, 0, -np.inf, -np.inf, -np.inf, 0], [2, np.nan, np.inf, np.nan, 1, 2]], np.float32)
order = np.array([[1, 2, 4, 5], [1, 5, 0, 2], [1, 3, 2, 0]])
small = np.array([200, 100, 7, 250], np.uint8)
CASES.append(library_case("running_totals_and_top_k", "stats", "x: f32[B, N, D], tied: f32[R, C], small: u8[S]",
    {"x": x, "tied": tied, "small": small},
    {
        "sums = $cumsum(x)": wide.cumsum(-1),
        "products = $cumprod(x)": wide.cumprod(-1),
        "unwrapped = $cumsum(small)": small.cumsum(dtype=np.int32),
        "best, places = $top_k(tied, 4)": (np.take_along_axis(tied, order, 1), order),
        "bytes, at = $top_k(small, 2)": (small[[3, 0]], np.array([3, 0])),
    }))
