#!/usr/bin/env python3
"""Races the programs of relatives.tdsl against eager PyTorch and torch.compile on a GPU.

Each result is first checked against the same formula, worked out by PyTorch in f32.
"""

import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from against_torch import (
    Call,
    Case,
    build_all,
    command_line,
    imported,
    library_of,
    microseconds,
    prepare,
    report,
)
from torch import Tensor


def sigmoid_attention(q: Tensor, k: Tensor, v: Tensor, slope: Tensor) -> Tensor:
    position = torch.arange(q.shape[2], device=q.device)
    back = position[:, None] - position
    p = torch.sigmoid(q @ k.mT / 8 - slope[:, None, None] * back).to(v.dtype)
    return p.masked_fill(back < 0, 0) @ v


def grouped_decoding(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    # A group's heads stand in for positions, so that PyTorch reads each key once.
    return F.scaled_dot_product_attention(q.unflatten(1, (-1, 4)), k, v).flatten(1, 2)


def linear_cross_entropy(x: Tensor, w: Tensor, label: Tensor) -> Tensor:
    return F.cross_entropy(x @ w.T, label, reduction="none")


def laplace_field(x: Tensor, y: Tensor, charge: Tensor) -> tuple[Tensor, ...]:
    apart = [x[:, axis, None] - y[:, axis] for axis in range(3)]
    inverse = torch.rsqrt(apart[0] ** 2 + apart[1] ** 2 + apart[2] ** 2 + 0.01)
    weight = charge * inverse**3
    return (charge * inverse).sum(1), torch.stack([(weight * each).sum(1) for each in apart], 1)


def order5_elements(u: Tensor, d: Tensor, g: Tensor, mass: Tensor) -> Tensor:
    r = torch.einsum("il,eljk->eijk", d, u) * g[:, 0]
    s = torch.einsum("jl,eilk->eijk", d, u) * g[:, 1]
    t = torch.einsum("kl,eijl->eijk", d, u) * g[:, 2]
    y = mass * u + torch.einsum("li,eljk->eijk", d, r) + torch.einsum("lj,eilk->eijk", d, s)
    return y + torch.einsum("lk,eijl->eijk", d, t)


def harris(image: Tensor) -> Tensor:
    def window(t: Tensor) -> Tensor:
        rows = t[:-2] + t[1:-1] + t[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    across, down = image[:, 2:] - image[:, :-2], image[2:] - image[:-2]
    dx = across[:-2] + 2 * across[1:-1] + across[2:]
    dy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    xx, yy, xy = window(dx * dx), window(dy * dy), window(dx * dy)
    return xx * yy - xy**2 - 0.04 * (xx + yy) ** 2


Formula = Callable[..., Tensor | tuple[Tensor, ...]]


@dataclass
class Relative:
    formula: Formula
    inputs: str
    results: str
    sizes: dict[str, int]

    def case(self) -> Case:
        def in_f32(*tensors: Tensor) -> Tensor | tuple[Tensor, ...]:
            return self.formula(*(each.float() if each.is_floating_point() else each for each in tensors))

        case = imported("relatives", self.formula.__name__, self.inputs, self.results, self.sizes, in_f32)
        case.subscripts_below = self.sizes.get("V", 1)
        return case


RELATIVES = [
    Relative(
        sigmoid_attention, "q k v bf16 B H L 64, slope f32 H", "o bf16 B H L 64", {"B": 4, "H": 16, "L": 4096}
    ),
    Relative(
        grouped_decoding, "q bf16 B 32 128, k v bf16 B 8 S 128", "o bf16 B 32 128", {"B": 8, "S": 32768}
    ),
    Relative(
        linear_cross_entropy,
        "x bf16 M D, w bf16 V D, label i64 M",
        "loss f32 M",
        {"M": 8192, "D": 2048, "V": 32000},
    ),
    Relative(
        laplace_field,
        "x f32 M 3, y f32 N 3, charge f32 N",
        "potential f32 M, field f32 M 3",
        {"M": 32768, "N": 49152},
    ),
    Relative(
        order5_elements,
        "u f32 E 6 6 6, d f32 6 6, g f32 E 3 6 6 6, mass f32 E 6 6 6",
        "y f32 E 6 6 6",
        {"E": 262144},
    ),
    Relative(harris, "image f32 8192 8192", "corner f32 8188 8188", {}),
]


def race(formula: Formula, call: Call) -> float | None:
    if not call.is_right():
        return None
    peers = {}
    for name, peer in {"eager": formula, "compile": torch.compile(formula, dynamic=False)}.items():
        peer(*call.inputs)
        torch.cuda.empty_cache()
        peers[name] = microseconds(partial(peer, *call.inputs))
    time = microseconds(call.ours)
    listed = ", ".join(f"{name} {each:.0f}" for name, each in peers.items())
    print(f"{call.case.name:22}{time:8.0f} us {min(peers.values()) / time:6.2f}x  {listed}", flush=True)
    return min(peers.values()) / time


def main() -> int:
    args = command_line(__doc__).parse_args()
    prepare("cuda")
    cases = {each.formula: each.case() for each in RELATIVES if re.search(args.only, each.formula.__name__)}
    with tempfile.TemporaryDirectory() as folder:
        build_all(args, list(cases.values()), Path(folder))
        speedups = [
            race(formula, Call(case, library_of(args, case, Path(folder)))) for formula, case in cases.items()
        ]
    return 0 if report("relatives", speedups) else 1


if __name__ == "__main__":
    sys.exit(main())
