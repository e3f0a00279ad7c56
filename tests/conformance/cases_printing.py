"""Programs that are hard to print again: much sharing where no tensor can hold it, and hidden built-ins."""

import numpy as np
from case import Case

ROUNDS = 60
STIR = "def stir(v0) = {\n" + "".join(f"  v{n + 1} = v{n} * 5 + (v{n} >> 3)\n" for n in range(ROUNDS)) + f"  v{ROUNDS}\n}}\n"


def stir(v):
    v = np.array(v, np.int64, ndmin=1)
    for _ in range(ROUNDS):
        v = v * 5 + (v >> 3)
    return v


x, start = np.array([3, -1, 4, 1, -5]), np.array([0, 2, 2, 5])
chain = [stir(x[0])]
for value in x[1:]:
    chain.append(stir(chain[-1] + value))

CASES = [
    Case("shared_values_in_every_kind_of_scope", STIR + """
def larger(a, b) = max(a, b)
export def f(x: i64[N], start: i64[R + 1], inout max: i64[N], inout other: i64[N]) -> (plain, ragged, chain, bins: i64[2]) {
  plain = stir(x)
  ragged[r] = sum[p in start[r]..start[r + 1]](stir(x[p]))
  scan t { chain[t] = stir((chain[t - 1] ?? 0) + x[t]) }
  bins = 0
  bins[stir(x[i]) & 1] += larger(x[i], 0)
  repeat round in 0..3 while stir(max[0]) != 0 { old = max; max = other; other = old }
}
""", {"x": x, "start": start, "max": x, "other": 2 * x},
         {"plain": stir(x), "ragged": np.array([stir(x[a:b]).sum() for a, b in zip(start, start[1:])]),
          "chain": np.concatenate(chain), "bins": np.bincount(stir(x) & 1, np.maximum(x, 0), 2).astype(np.int64),
          "max": 2 * x, "other": x}),
]
