#!/usr/bin/env python3
"""Runs the layer norm and MLP of GPT-2's first block through `tdslc run`, and compares them with PyTorch.

The weights are model.safetensors of openai-community/gpt2, or the 22 MB of it that --cut writes.
Needs NumPy and PyTorch.
"""

import argparse
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

WEIGHTS = {
    "gain": "h.0.ln_2.weight",
    "shift": "h.0.ln_2.bias",
    "up": "h.0.mlp.c_fc.weight",
    "up_bias": "h.0.mlp.c_fc.bias",
    "down": "h.0.mlp.c_proj.weight",
    "down_bias": "h.0.mlp.c_proj.bias",
}
# The input: the model's own embeddings of its 1024 positions.
KEYS = {"x": "wpe.weight", **WEIGHTS}


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    with path.open("rb") as file:
        (length,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
        tensors = {}
        for key in KEYS.values():
            begin, end = header[key]["data_offsets"]
            if header[key]["dtype"] != "F32":
                sys.exit(f"{path}: {key} is {header[key]['dtype']}, not F32")
            file.seek(8 + length + begin)
            tensors[key] = np.frombuffer(file.read(end - begin), "<f4").reshape(header[key]["shape"])
    return tensors


def write_tensors(path: Path, tensors: dict[str, np.ndarray]) -> None:
    header, offset = {}, 0
    for key, values in tensors.items():
        header[key] = {
            "dtype": "F32",
            "shape": values.shape,
            "data_offsets": [offset, offset + values.nbytes],
        }
        offset += values.nbytes
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(x.tobytes() for x in tensors.values()))


def with_pytorch(tensors: dict[str, np.ndarray], device: str, dtype: str) -> dict[str, np.ndarray]:
    import torch
    import torch.nn.functional as F

    t = {
        name: torch.tensor(tensors[key], device=device, dtype=getattr(torch, dtype))
        for name, key in KEYS.items()
    }
    normed = F.layer_norm(t["x"], t["gain"].shape, t["gain"], t["shift"], 1e-5)
    hidden = F.gelu(torch.addmm(t["up_bias"], normed, t["up"]), approximate="tanh")
    y = t["x"] + torch.addmm(t["down_bias"], hidden, t["down"])
    return {"normed": normed.cpu().numpy(), "y": y.cpu().numpy()}


def with_tdsl(tdslc: Path, model: Path, target: str) -> dict[str, np.ndarray]:
    source = Path(__file__).with_name("gpt2.tdsl")
    arguments = [f"{name}={model}:{key}" for name, key in KEYS.items()]
    with tempfile.TemporaryDirectory() as folder:
        command = [
            str(tdslc.absolute()),
            "run",
            str(source),
            "--entry",
            "mlp",
            "--target",
            target,
            "-o",
            folder,
        ]
        subprocess.run(command + arguments, check=True)
        return {name: np.load(f"{folder}/{name}.npy") for name in ("normed", "y")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("--target", default="cpu", choices=["cpu", "cuda", "ref"])
    parser.add_argument(
        "--cut", type=Path, metavar="FILE.safetensors", help="only write the tensors that are used"
    )
    args = parser.parse_args()

    tensors = read_tensors(args.model)
    if args.cut:
        write_tensors(args.cut, tensors)
        return 0
    ours = with_tdsl(args.tdslc, args.model, args.target)
    theirs = with_pytorch(tensors, "cuda" if args.target == "cuda" else "cpu", "float32")
    exact = with_pytorch(tensors, "cpu", "float64")

    matches = True
    for name, want in exact.items():
        # Errors are measured against each row's largest value, as a few of the model's channels are huge.
        scale = np.abs(want).max(axis=1, keepdims=True)
        apart, our_error, their_error = (
            (np.abs(a - b) / scale).max()
            for a, b in ((ours[name], theirs[name]), (ours[name], want), (theirs[name], want))
        )
        matches &= bool(apart < 1e-5)
        print(
            f"{name}{list(want.shape)}: {apart:.1e} from PyTorch; "
            f"from float64, {our_error:.1e} (PyTorch: {their_error:.1e})"
        )
    print("matches PyTorch" if matches else "DIFFERS from PyTorch")
    return 0 if matches else 1


if __name__ == "__main__":
    sys.exit(main())
