#!/usr/bin/env python3
"""Races forward and backward passes together on a GPU, against PyTorch, eager and under torch.compile.

The programs are those of gradients.tdsl, at the sizes of the workloads that they differentiate. Every
result is first checked against PyTorch's.
"""

import re
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torch.nn.functional as F
from against_torch import Call, Case, build_all, command_line, imported, library_of, prepare
from peers import torch_cases
from torch import Tensor
from workloads import sizes

HEADS = "bf16 B H L 128"
# The last input is the cotangent.
SIGNATURES = {
    "layer_norm": ("x bf16 M N, w b bf16 N, g bf16 M N", "y d_x bf16 M N, d_w d_b bf16 N"),
    "softmax": ("x g bf16 M N", "y d_x bf16 M N"),
    "cross_entropy": ("x bf16 M V, label i64 M, g f32 M", "y f32 M, d_x bf16 M V"),
    "swiglu": ("x bf16 M K, u w bf16 N K, g bf16 M N", "y bf16 M N, d_x bf16 M K, d_u d_w bf16 N K"),
    "conv3x3": (
        "x bf16 N H W C, w bf16 K 3 3 C, g bf16 N H W K",
        "y bf16 N H W K, d_x bf16 N H W C, d_w bf16 K 3 3 C",
    ),
    "recurrence": ("a x g f32 B L D", "h d_a d_x f32 B L D"),
    "gauss_sum": ("x f32 M 3, y f32 N 3, b f32 N, g f32 M", "a f32 M, d_x f32 M 3, d_y f32 N 3, d_b f32 N"),
    "attention": (f"q k v g {HEADS}", f"o d_q d_k d_v {HEADS}"),
    "attention_cap": (f"q k v g {HEADS}", f"o d_q d_k d_v {HEADS}"),
}
IN_MEAN = list(SIGNATURES)[:7]

Forward = Callable[..., Tensor]


def recurrence_by_doubling(a: Tensor, h: Tensor) -> Tensor:
    reach = 1
    while reach < a.shape[1]:
        h = h + a * F.pad(h[:, :-reach], (0, 0, reach, 0))
        a = a * F.pad(a[:, :-reach], (0, 0, reach, 0))
        reach *= 2
    return h


def peers_of(name: str) -> dict[str, Forward]:
    formulas = torch_cases("cuda")
    convolution = formulas["conv3x3"]
    formulas |= {
        "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
        "conv3x3": lambda x, w: convolution(x, w).permute(0, 2, 3, 1),
        "recurrence": recurrence_by_doubling,
    }
    peers: dict[str, Forward] = {
        "compile": torch.compile(formulas[name], dynamic=False),
        "eager": formulas[name],
    }
    if name in ("gauss_sum", "attention_cap"):
        del peers["eager"]  # it stores every pair
    if name == "attention":
        del peers["compile"]  # it calls the same cuDNN kernels
    return peers


def both_passes(forward: Forward, *tensors: Tensor) -> tuple[Tensor, ...]:
    inputs = [each.detach().requires_grad_(each.is_floating_point()) for each in tensors[:-1]]
    result = forward(*inputs)
    leaves = [each for each in inputs if each.requires_grad]
    return result.detach(), *torch.autograd.grad(result, leaves, tensors[-1].to(result.dtype))


def case_of(name: str, peers: dict[str, Forward]) -> Case:
    def expected(*tensors: Tensor) -> tuple[Tensor, ...]:
        if name == "cross_entropy":  # its loss has the precision of f32
            tensors = (tensors[0].float(), *tensors[1:])
        return both_passes(list(peers.values())[-1], *tensors)

    known = sizes("layernorm_bwd" if name == "layer_norm" else name, "cuda")
    case = imported("gradients", f"{name}_both", *SIGNATURES[name], known, expected)
    case.subscripts_below = known.get("V", 1)
    return case


def queued_microseconds(call: Callable[[], object]) -> float:
    """The median of three runs of five calls, queued behind a wait so that Python's time does not count.

    Unlike a CUDA graph, that asks nothing of autograd.
    """
    call()
    runs = []
    for _ in range(3):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        torch.cuda._sleep(50_000_000)
        start.record()
        for _ in range(5):
            call()
        end.record()
        end.synchronize()
        runs.append(200 * start.elapsed_time(end))
    return float(statistics.median(runs))


def race(call: Call, peers: dict[str, Forward]) -> float | None:
    if call.case.name == "conv3x3_both":
        # Where a sum is within rounding of the relu's kink, either slope is right.
        x, w, cotangent = call.inputs
        cotangent *= (
            F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1).abs() > 0.01
        )
    if not call.is_right():
        return None
    times = {
        name: queued_microseconds(partial(both_passes, peer, *call.inputs)) for name, peer in peers.items()
    }
    time = queued_microseconds(call.ours)
    listed = ", ".join(f"{name} {each:.0f}" for name, each in times.items())
    print(f"{call.case.name:20}{time:8.0f} us {min(times.values()) / time:6.2f}x  {listed}", flush=True)
    torch.cuda.empty_cache()
    return min(times.values()) / time


def main() -> int:
    args = command_line(__doc__).parse_args()
    prepare("cuda")
    peers = {name: peers_of(name) for name in SIGNATURES if re.search(args.only, name)}
    cases = {name: case_of(name, peers[name]) for name in peers}
    with tempfile.TemporaryDirectory() as folder:
        build_all(args, list(cases.values()), Path(folder))
        speedups = {
            name: race(Call(case, library_of(args, case, Path(folder))), peers[name])
            for name, case in cases.items()
        }
    right = {name: speedup for name, speedup in speedups.items() if speedup is not None}
    if right.keys() >= set(IN_MEAN):
        mean = statistics.geometric_mean(right[name] for name in IN_MEAN)
        print(f"geometric mean of the first seven: {mean:.2f}x")
    return 0 if len(right) == len(speedups) else 1


if __name__ == "__main__":
    sys.exit(main())
