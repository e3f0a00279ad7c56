#!/usr/bin/env python3
"""Races contractions against PyTorch (cuBLAS, cuDNN or a CPU's BLAS), and checks each result against it."""

import math
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from against_torch import Call, Case, build_all, command_line, library_of, prepare, report


def einsum(name: str, notation: str, kind: str, sizes: dict[str, int]) -> Case:
    labels = notation.replace("->", ",").upper().split(",")
    return Case(
        f"{name} {kind} {notation}",
        [(tensor, kind, list(axes)) for tensor, axes in zip("xyz", labels, strict=True)],
        f'z = einsum("{notation}", x, y)',
        {label.upper(): size for label, size in sizes.items()},
        lambda x, y: torch.einsum(notation, x, y).contiguous(),
    )


# Batch, M, N and K in GPT-2, BERT, ViT and Llama 3: projections, MLPs and attention, from decoding to
# training.
MODEL_SHAPES = [
    (1, 1, 4096, 4096), (1, 1, 28672, 8192), (1, 8, 14336, 4096), (1, 16, 4096, 14336), (1, 32, 8192, 28672),
    (1, 64, 6144, 4096), (1, 128, 28672, 8192), (1, 256, 4096, 4096), (1, 512, 3072, 768),
    (1, 512, 768, 3072), (1, 1024, 2304, 768), (1, 1024, 8192, 1024), (1, 2048, 14336, 4096),
    (1, 4096, 1024, 4096), (1, 6304, 768, 768), (1, 8192, 4096, 14336), (1, 16384, 1024, 1024),
    (1, 16384, 64, 4096), (96, 512, 512, 64), (96, 512, 64, 512), (32, 2048, 2048, 128),
    (8, 1024, 14336, 4096),
]  # fmt: skip


def models() -> list[Case]:
    cases = []
    for batch, m, n, k in MODEL_SHAPES:
        b = "b" if batch > 1 else ""
        sizes = {"m": m, "n": n, "k": k} | ({"b": batch} if b else {})
        cases += [
            einsum(f"{batch}x{m}x{n}x{k}", f"{b}{left},{b}{right}->{b}mn", "bf16", sizes)
            for left in ("mk", "km")
            for right in ("kn", "nk")
        ]
    return cases


# The input's side, its channels, the output's channels, the filter's side, and the stride.
RESNET_50 = [
    (224, 3, 64, 7, 2), (56, 64, 64, 1, 1), (56, 64, 64, 3, 1), (56, 64, 256, 1, 1), (56, 256, 64, 1, 1),
    (56, 256, 128, 1, 1), (56, 128, 128, 3, 2), (56, 256, 512, 1, 2), (28, 128, 512, 1, 1),
    (28, 512, 128, 1, 1), (28, 128, 128, 3, 1), (28, 512, 256, 1, 1), (28, 256, 256, 3, 2),
    (28, 512, 1024, 1, 2), (14, 256, 1024, 1, 1), (14, 1024, 256, 1, 1), (14, 256, 256, 3, 1),
    (14, 1024, 512, 1, 1), (14, 512, 512, 3, 2), (14, 1024, 2048, 1, 2), (7, 512, 2048, 1, 1),
    (7, 2048, 512, 1, 1), (7, 512, 512, 3, 1),
]  # fmt: skip


def convolution(side: int, channels: int, filters: int, width: int, stride: int) -> Case:
    pad = width // 2
    read = f"x[n, {stride} * p + r - {pad}, {stride} * q + s - {pad}, c]"
    return Case(
        f"{side}x{side}x{channels} to {filters}, {width}x{width}/{stride}",
        [
            ("x", "bf16", ["N", side, side, "C"]),
            ("w", "bf16", ["K", width, width, "C"]),
            ("y", "bf16", ["N", side // stride, side // stride, "K"]),
        ],
        f"y[n, p, q, k] = sum[r, s, c](({read}{' ?? 0' if pad else ''}) * w[k, r, s, c])",
        {"N": 64, "C": channels, "K": filters},
        lambda x, w: torch.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), None, stride, pad).permute(
            0, 2, 3, 1
        ),
    )


def resnet() -> list[Case]:
    return [convolution(*layer) for layer in RESNET_50]


def types() -> list[Case]:
    def product(name: str, kind: str, result: str, term: str, peer: Callable[..., torch.Tensor]) -> Case:
        parameters: list[tuple[str, str, list[str | int]]]
        parameters = [("x", kind, ["M", "K"]), ("y", kind, ["N", "K"]), ("z", result, ["M", "N"])]
        return Case(name, parameters, f"z[i, j] = sum[k]({term})", dict.fromkeys("MNK", 4096), peer)

    def tf32(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        torch.backends.cuda.matmul.allow_tf32 = True
        z = x @ y.T
        torch.backends.cuda.matmul.allow_tf32 = False
        return z

    plain = "x[i, k] * y[j, k]"
    return [
        *[product(kind, kind, kind, plain, lambda x, y: x @ y.T) for kind in ("bf16", "f16", "f32", "f64")],
        product("i8", "i8", "i32", plain, lambda x, y: torch._int_mm(x, y.T)),
        product("tf32", "f32", "f16", "tf32(x[i, k]) * tf32(y[j, k])", tf32),
    ]


def shrunk(sizes: dict[str, int], notation: str, most_gflop: float) -> dict[str, int]:
    """Takes 4 at a time from the longest axis, or 24 if it is some tensor's last."""
    last = {tensor[-1] for tensor in re.split(",|->", notation)}
    sizes = dict(sizes)
    while 2 * math.prod(sizes.values()) > most_gflop * 1e9 and max(sizes.values()) > 24:
        longest = max(sizes, key=lambda label: sizes[label])
        sizes[longest] = max(24, sizes[longest] - (24 if longest in last else 4))
    return sizes


def tccg(table: Path, most_gflop: float) -> list[Case]:
    """From rows of a name, the notation, and the sizes in f32 and in f64 (`a=384,b=24`), between tabs."""
    cases = []
    for line in table.read_text().splitlines():
        if line.startswith("#"):
            continue
        name, notation, *sizes = line.split("\t")
        for kind, listed in zip(("f32", "f64"), sizes, strict=False):
            pairs = [pair.split("=") for pair in listed.split(",")]
            given = {label: int(size) for label, size in pairs}
            cases.append(einsum(name, notation, kind, shrunk(given, notation, most_gflop)))
    return cases


SUITES = {"models": models, "resnet": resnet, "types": types}


def race(call: Call) -> float | None:
    """The speed-up, or None if the result is wrong."""
    if not call.is_right():
        return None
    time, peer = call.times()
    scratch = len(call.scratch) / sum(tensor.nbytes for tensor in call.inputs)
    print(
        f"{call.case.name:42}{time:10.1f} us {peer:10.1f} us {peer / time:6.2f}x; "
        f"scratch {scratch:.2f} of the operands",
        flush=True,
    )
    return peer / time


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("suites", nargs="+", help=f"{', '.join(SUITES)}, or the path of a TCCG table")
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument(
        "--most-gflop", type=float, default=math.inf, help="shrink a table's larger cases to this"
    )
    args = parser.parse_args()
    prepare(args.target)

    suites = {
        name: SUITES[name]() if name in SUITES else tccg(Path(name), args.most_gflop) for name in args.suites
    }
    suites = {
        name: [case for case in cases if re.search(args.only, case.name)] for name, cases in suites.items()
    }
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        build_all(args, [case for cases in suites.values() for case in cases], root)
        verdicts = [
            report(name, [race(Call(case, library_of(args, case, root), args.target)) for case in cases])
            for name, cases in suites.items()
        ]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
