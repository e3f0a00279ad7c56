"""std.tensor against NumPy."""

import numpy as np
from case import Case, bf16, randn
from library_case import library_case

x = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
other = -np.arange(40, dtype=np.int32).reshape(2, 5, 4)
label = np.array([[2, 0], [-1, 3]], np.int8)
CASES = [
    library_case("shapes", "tensor", "x: i32[A, B, C], other: i32[A, D, C], label: i8[2, 2]",
        {"x": x, "other": other, "label": label},
        {
            "flat = $flatten(x)": x.ravel(),
            "reshaped = $reshape(x, [C, B * A])": x.reshape(4, 6),
            "literal = $reshape(x, [6, 2, 2])": x.reshape(6, 2, 2),
            "halves = $convert_to_shape(x, f16, [A * B, C])": x.reshape(6, 4).astype(np.float16),
            "counted = $arange(B)": np.arange(3),
            "places = $positions([C, A])": np.arange(8).reshape(4, 2),
            "permuted = $permute(x, [2, 0, 1])": x.transpose(2, 0, 1),
            "turned = $transpose(x)": x.swapaxes(1, 2),
            "joined = $concat(x, other, 1)": np.concatenate([x, other], 1),
            "padded = $pad(x, 2, 1, 2, 9)": np.pad(x, [(0, 0), (0, 0), (1, 2)], constant_values=9),
            "zeros = $pad(x, 0, 0, 1)": np.pad(x, [(0, 1), (0, 0), (0, 0)]),
            "flipped = $flip(x, 1)": x[:, ::-1],
            "hot = $one_hot(label, 3, f32)": (label[..., None] == np.arange(3)).astype(np.float32),
        }, tol=0),
    Case("reshape_to_another_count",
        "from std.tensor import reshape\nexport def f(x: f32[N]) -> (y) { y = reshape(x, [2, 3]) }\n",
        {"x": randn("x", 137)}, refused=r"\b137\b"),
]

TYPES = {
    "bool": np.bool_, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "u8": np.uint8,
    "u16": np.uint16, "u32": np.uint32, "u64": np.uint64, "f16": np.float16, "bf16": np.float32,
    "f32": np.float32, "f64": np.float64, "c64": np.complex64, "c128": np.complex128,
}  # fmt: skip


def cast(values, to):
    """The language's cast, for values that float32 holds exactly or that are far from a tie."""
    dtype = np.dtype(TYPES[to])
    if dtype.kind in "iuf":
        values = values.real
    if dtype.kind in "iu" and values.dtype.kind == "f":
        limits = np.iinfo(dtype)
        return np.array([min(max(int(v), limits.min), limits.max) for v in values.tolist()], dtype)
    with np.errstate(over="ignore"):
        return bf16(values) if to == "bf16" else values.astype(dtype)


seeds = np.array([0, 1, -1.75, 2.5 - 1j, 3j, 200, -300, 1027, 60000])
sources = {name: cast(seeds, name) for name in TYPES}
CASES.append(Case("convert_between_every_pair_of_types",
    "from std.tensor import convert\n"
    f"export def f({', '.join(f'from_{name}: {name}[N]' for name in TYPES)})\n"
    f"    -> ({', '.join(f'to_{name}: {name}[{len(TYPES)}, N]' for name in TYPES)}) {{\n"
    + "".join(
        "".join(f"  {source}_{to} = convert(from_{source}, {to})\n" for source in TYPES)
        + f"  to_{to}[k, n] = [{', '.join(f'{source}_{to}[n]' for source in TYPES)}][k]\n"
        for to in TYPES
    ) + "}\n",
    {f"from_{name}": values for name, values in sources.items()},
    {f"to_{to}": np.stack([cast(values, to) for values in sources.values()]) for to in TYPES}, tol=0))

small = randn("small", 3, 2, 5) * 9
overlap = x.copy()
overlap[:, :2] = small[:2, :, :4]
i, j, k = np.indices(x.shape)
diagonal = (i == j) & (j == k)
CASES.append(library_case("fills", "tensor", "x: i32[A, B, C], small: f32[P, Q, R], step: i32[3]",
    {"x": x, "small": small, "step": np.array([100, -10, 1], np.int32)},
    {
        "overlap = x; $copy_overlap(small, overlap)": overlap,
        "made64 = $full([B, 2], f64, 0.1)": np.full((3, 2), 0.1),
        "filled = x; $fill(filled, 7)": np.full_like(x, 7),
        "ramp = x; $fill_linear(ramp, 5, step)": (5 + 100 * i - 10 * j + k).astype(np.int32),
        "mask = $diagonal_mask([A, B])": np.eye(2, 3, dtype=bool),
        "unit = x; $fill_diagonal(unit, 1)": diagonal.astype(np.int32),
        "two = x; $fill_diagonal(two, 4, -4)": np.where(diagonal, 4, -4).astype(np.int32),
        "on = x; $update_diagonal(on, -1)": np.where(diagonal, -1, x),
        "off = x; $update_off_diagonal(off, -1)": np.where(diagonal, x, -1),
    }, tol=0))

a = np.array([[1, np.inf, 3], [7, 3, 7]], np.float32)
CASES.append(library_case("comparisons", "tensor", "a: f32[M, N], wide: f32[M, K], x: i32[A, B, C]",
    {"a": a, "wide": np.pad(a, [(0, 0), (0, 1)]), "x": x},
    {
        "same = $equals(a, a)": True,
        "other_cells = $equals(a, a + 1)": False,
        "shorter = $equals(a, wide)": False,
        "longer = $equals(wide, a)": False,
        "with_nan = $equals(a - a, a - a)": False,
        "near = $allclose(a, a * 1.000005)": True,
        "far = $allclose(a, a * 1.0001)": False,
        "allowed = $allclose(a, a + 0.5, absolute = 0.6)": True,
        "near_infinity = $allclose(min(a, 9), a)": False,
        "has = $contains(a, 7)": True,
        "lacks = $contains(a, 2)": False,
        "first = $find(a, 3)": np.array([0, 2]),
        "deep = $find(x, 21)": np.array([1, 2, 1]),
        "nowhere = $find(a, 2)": np.array([-1, -1]),
    }))
