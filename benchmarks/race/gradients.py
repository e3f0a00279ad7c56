"""Times forward and backward passes together, against PyTorch's autograd, eager and under torch.compile.

The programs are those of gradients.tdsl, at the sizes of the workloads that they differentiate.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from peers import Array, Call, microseconds, start_torch, torch_cases, torch_inputs
from workloads import SOURCE, sizes

GRADIENTS = SOURCE.with_name("gradients.tdsl")
IN_MEAN = ["layer_norm", "softmax", "cross_entropy", "swiglu", "conv3x3", "recurrence", "gauss_sum"]
DEFAULTS = [*IN_MEAN, "attention", "attention_cap", "by_hand"]


def sizes_of(name: str, target: str) -> dict[str, int]:
    return sizes("layernorm_bwd" if name in ("layer_norm", "by_hand") else name, target)


def ours(tdslc: Path, source: Path, entry: str, known: dict[str, int], target: str) -> float:
    listed = ",".join(f"{size}={value}" for size, value in known.items())
    flags = ["--entry", entry, "--target", target, "--size", listed, "--fix", listed, "--json"]
    done = subprocess.run([str(tdslc), "bench", str(source), *flags], stdout=subprocess.PIPE, check=True)
    return float(json.loads(done.stdout)["microseconds"])


def recurrence_by_doubling(a: Array, h: Array) -> Array:
    import torch.nn.functional as F

    reach = 1
    while reach < a.shape[1]:
        h = h + a * F.pad(h[:, :-reach], (0, 0, reach, 0))
        a = a * F.pad(a[:, :-reach], (0, 0, reach, 0))
        reach *= 2
    return h


def torch_passes(name: str, target: str) -> dict[str, Callable[[], Call]]:
    """For each peer, what prepares its call."""
    import torch
    import torch.nn.functional as F

    def both_passes(forward: Call) -> Call:
        arguments = torch_inputs("layernorm_bwd" if name == "layer_norm" else name, target)
        if name == "layer_norm":
            arguments = [arguments[0], arguments[2], arguments[2].clone()]
        leaves = [each.requires_grad_() for each in arguments if each.is_floating_point()]
        cotangent = torch.randn_like(forward(*arguments))
        return lambda: torch.autograd.grad(forward(*arguments), leaves, cotangent)

    forward = (torch_cases(target) | {"layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b)})[name]
    peers = {"eager": forward, "compile": torch.compile(forward, dynamic=False)}
    if name == "recurrence":
        peers |= {
            "eager": recurrence_by_doubling,
            "compile_doubling": torch.compile(recurrence_by_doubling, dynamic=False),
        }
    if name in ("gauss_sum", "attention_cap"):
        del peers["eager"]  # it stores every pair
    if name == "attention":
        del peers["compile"]  # it calls the same cuDNN kernels
    return {peer: partial(both_passes, each) for peer, each in peers.items()}


def peer_times(name: str, target: str) -> dict[str, float]:
    import torch

    start_torch(target)
    times = {}
    for peer, prepare in torch_passes(name, target).items():
        try:
            times[peer] = microseconds(prepare(), lambda _: target == "cuda" and torch.cuda.synchronize())
        except Exception as error:  # noqa: BLE001 - a peer that cannot run a workload is a result too
            print(f"{name}: {peer} failed: {type(error).__name__}", file=sys.stderr)
        torch.cuda.empty_cache()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=lambda path: Path(path).absolute())
    parser.add_argument("target", choices=["cpu", "cuda"])
    parser.add_argument(
        "names", nargs="*", help="by_hand sets layer norm's backward pass beside layernorm_bwd"
    )
    parser.add_argument("--alone", action="store_true", help="leave PyTorch out")
    args = parser.parse_intermixed_args()

    speedups = {}
    for name in args.names or DEFAULTS:
        time_of = partial(ours, args.tdslc, known=sizes_of(name, args.target), target=args.target)
        time = time_of(GRADIENTS, "layer_norm_back" if name == "by_hand" else f"{name}_both")
        peers = {"by hand": time_of(SOURCE, "layernorm_bwd")} if name == "by_hand" else {}
        if not peers and not args.alone:
            peers = peer_times(name, args.target)
        line = f"{name:15}{time:10.1f} us"
        if peers:
            speedups[name] = min(peers.values()) / time
            line += f"{speedups[name]:7.2f}x  " + ", ".join(f"{peer} {us:.1f}" for peer, us in peers.items())
        print(line, flush=True)
    if speedups.keys() >= set(IN_MEAN):
        mean = statistics.geometric_mean(speedups[name] for name in IN_MEAN)
        print(f"geometric mean of the first seven: {mean:.2f}x")


if __name__ == "__main__":
    main()
