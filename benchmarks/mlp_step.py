#!/usr/bin/env python3
"""Times a training step of a small MLP on the CPU against torch.compile's, and compares their results.

Both start from the same data, and take turns. PyTorch's whole step, with its update, is one graph.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as functional
from torch._inductor.cpu_vec_isa import pick_vec_isa

SOURCE = Path(__file__).with_name("gradients.tdsl")
B, K, H, C = 64, 64, 128, 10
SHAPES = {"w1": (H, K), "b1": (H,), "w2": (C, H), "b2": (C,)}
TURNS, CALLS = 15, 100


def step(w: dict[str, torch.Tensor], x: torch.Tensor, label: torch.Tensor) -> torch.Tensor:
    def loss(w: dict[str, torch.Tensor]) -> torch.Tensor:
        hidden = functional.linear(x, w["w1"], w["b1"]).relu()
        return functional.cross_entropy(functional.linear(hidden, w["w2"], w["b2"]), label)

    slopes, value = torch.func.grad_and_value(loss)(w)
    for name, slope in slopes.items():
        w[name].sub_(slope, alpha=0.01)
    return value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc")
    tdslc = parser.parse_args().tdslc
    if not pick_vec_isa():
        sys.exit("torch.compile would emit scalar code, which is no fair peer: see benchmarks/README.md")
    torch.manual_seed(0)
    weights = {name: 0.1 * torch.randn(shape) for name, shape in SHAPES.items()}
    x, label = torch.randn(B, K), torch.randint(C, (B,))
    compiled = torch.compile(step, dynamic=False, fullgraph=True)

    with tempfile.TemporaryDirectory() as folder:
        flags = [str(SOURCE), "--entry", "mlp_step", "--fix", f"B={B},K={K},H={H},C={C}"]
        for name, tensor in (weights | {"x": x, "label": label}).items():
            np.save(f"{folder}/{name}.npy", tensor.numpy())
            flags.append(f"{name}={folder}/{name}.npy")
        subprocess.run([tdslc, "run", *flags, "-o", f"{folder}/out"], check=True)
        for name, wanted in ({"loss": compiled(weights, x, label)} | weights).items():
            np.testing.assert_allclose(np.load(f"{folder}/out/{name}.npy"), wanted, rtol=1e-5, atol=1e-7)

        ours, theirs = [], []
        for _ in range(TURNS):
            ours.append(
                json.loads(subprocess.check_output([tdslc, "bench", *flags, "--json"]))["microseconds"]
            )
            batches = timeit.repeat(lambda: compiled(weights, x, label), number=CALLS, repeat=5)
            theirs.append(1e6 * statistics.median(batches) / CALLS)

    for name, place in {"best": 0, "median": TURNS // 2}.items():
        mine, other = sorted(ours)[place], sorted(theirs)[place]
        print(f"{name:6} {mine:6.1f} us; torch.compile {other:6.1f} us; {other / mine:.2f}x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
