#!/usr/bin/env python3
"""Times examples/gpt2 on a GPU against torch.compile in a CUDA graph, in f32, and compares their logits.

The weights are random, with the shapes of the smallest GPT-2. Needs NumPy and PyTorch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as functional

SOURCE = Path(__file__).parent.parent / "examples/gpt2/gpt2.tdsl"
L, H, E, D, F, S, V = 12, 12, 64, 768, 3072, 1024, 50257
LAYER = {
    "attention_gain": (D,),
    "attention_shift": (D,),
    "qkv": (3, H, E, D),
    "qkv_bias": (3, H, E),
    "mix": (D, H, E),
    "mix_bias": (D,),
    "mlp_gain": (D,),
    "mlp_shift": (D,),
    "up": (F, D),
    "up_bias": (F,),
    "down": (D, F),
    "down_bias": (D,),
    "keys": (H, S, E),
    "values": (H, S, E),
}
OTHERS = {"token_table": (V, D), "position_table": (S, D), "final_gain": (D,), "final_shift": (D,)}
STEPS = {"decode": (1, 511), "prefill": (1024, 0)}  # new tokens, and earlier ones

Tensors = dict[str, torch.Tensor]


def draw(count: int) -> Tensors:
    torch.manual_seed(0)
    shapes = {name: (L, *shape) for name, shape in LAYER.items()} | OTHERS
    tensors = {
        name: 0.03 * torch.randn(shape, device="cuda") + ("gain" in name) for name, shape in shapes.items()
    }
    return tensors | {"tokens": torch.randint(V, (count,), device="cuda", dtype=torch.int32)}


def block(x: torch.Tensor, pending: torch.Tensor, w: Tensors, past: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Leaves its last addition to the next block, so that compiling one block loses no fusion."""
    x = x + pending
    count = x.shape[0]
    a = functional.layer_norm(x, (D,), w["attention_gain"], w["attention_shift"])
    projected = functional.linear(a, w["qkv"].view(-1, D), w["qkv_bias"].view(-1))
    query, key, value = projected.view(count, 3, H, E).permute(1, 2, 0, 3)
    w["keys"][:, past : past + count] = key
    w["values"][:, past : past + count] = value
    keys, values = w["keys"][:, : past + count], w["values"][:, : past + count]
    if count == 1:  # quicker than the fused operator, which has no schedule for one f32 query
        heads = torch.softmax(query @ keys.mT / E**0.5, -1) @ values
    else:
        heads = functional.scaled_dot_product_attention(query[None], key[None], value[None], is_causal=True)[
            0
        ]
    x = x + functional.linear(heads.transpose(0, 1).reshape(count, D), w["mix"].view(D, D), w["mix_bias"])
    m = functional.layer_norm(x, (D,), w["mlp_gain"], w["mlp_shift"])
    hidden = functional.gelu(functional.linear(m, w["up"], w["up_bias"]), approximate="tanh")
    return x, functional.linear(hidden, w["down"], w["down_bias"])


def compiled_model(tensors: Tensors, past: int) -> Callable[[], torch.Tensor]:
    compiled_block = torch.compile(block, fullgraph=True, dynamic=False)
    layers = [{name: tensors[name][layer].clone() for name in LAYER} for layer in range(L)]
    tokens = tensors["tokens"]

    def forward() -> torch.Tensor:
        x = tensors["token_table"].index_select(0, tokens)
        pending = tensors["position_table"][past : past + len(tokens)]
        for weights in layers:
            x, pending = compiled_block(x, pending, weights, past)
        last = functional.layer_norm(x[-1] + pending[-1], (D,), tensors["final_gain"], tensors["final_shift"])
        return tensors["token_table"] @ last

    return forward


def graph_microseconds(forward: Callable[[], torch.Tensor]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        forward()
    times = []
    for _ in range(5):
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        for _ in range(20):
            graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1000 / 20)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc")
    parser.add_argument("step", choices=STEPS)
    args = parser.parse_args()
    count, past = STEPS[args.step]
    tensors = draw(count)
    # A decoding step is compiled for every position.
    fixed = f"L={L},H={H},D={D},F={F},S={S},V={V}" + (f",T={count},PAST={past}" if count > 1 else "")

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        flags = [str(SOURCE), "--entry", args.step, "--target", "cuda", "--fix", fixed, f"PAST={past}"]
        for name, tensor in tensors.items():
            np.save(f"{folder}/{name}.npy", tensor.cpu().numpy())
            flags.append(f"{name}={folder}/{name}.npy")
        with subprocess.Popen([args.tdslc, "run", *flags, "-o", f"{folder}/out"]) as run:
            forward = compiled_model(tensors, past)
            wanted = forward().cpu().numpy()
        if run.returncode:
            return 1
        error = np.abs(np.load(f"{folder}/out/logits.npy") - wanted).max() / np.abs(wanted).max()
        theirs = graph_microseconds(forward)
        ours = json.loads(subprocess.check_output([args.tdslc, "bench", *flags, "--json"]))["microseconds"]

    print(f"{args.step}: {ours:.0f} us; torch.compile {theirs:.0f} us; {theirs / ours:.2f}x")
    print(f"the logits differ by {error:.1e} of the largest")
    return 0 if error < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main())
