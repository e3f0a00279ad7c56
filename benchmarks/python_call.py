#!/usr/bin/env python3
"""Times a call from Python beside the same from C++, on 16 elements. It fails if that costs 5 us more.

It needs the package installed, and PyTorch.
"""

import argparse
import sys
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bench
import numpy as np
import tdsl
import tdsl.torch
import torch

LIMIT_US = 5
SOURCE = "export def fma(x: f32[N], w: f32[N], bias: f32[N]) -> (y: f32[N]) { y = x * w + bias }"
CALLS = 500  # fewer than a GPU's queue holds


def microseconds(function: Callable[..., Any], *arguments: Any) -> float:
    function(*arguments)
    wait = torch.cuda.synchronize if torch.cuda.is_initialized() else "pass"
    names = {"f": function, **{f"a{k}": each for k, each in enumerate(arguments)}}
    statement = f"f({', '.join(list(names)[1:])})"
    return 1e6 * min(timeit.repeat(statement, wait, number=CALLS, repeat=20, globals=names)) / CALLS


def from_cpp() -> float:
    with tempfile.NamedTemporaryFile("w", suffix=".tdsl") as file:
        Path(file.name).write_text(SOURCE)
        args = argparse.Namespace(tdslc=Path(tdsl.__file__).with_name("bin") / "tdslc", target="cpu")
        return bench.microseconds(args, Path(file.name), "fma", 16)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    fma = tdsl.compile(SOURCE).fma
    tensors = [torch.ones(16, device=device)] * 3
    times = {"PyTorch": microseconds(fma, *tensors)}
    if device == "cpu":
        times["NumPy"] = microseconds(fma, *[np.ones(16, np.float32)] * 3)
    others = {
        "tdsl.torch.operator": microseconds(tdsl.torch.operator(fma), *tensors),
        "torch.addcmul": microseconds(torch.addcmul, *tensors),
    }
    # On a GPU, tdslc bench leaves out the launch, so there the times only stand beside PyTorch's own.
    if device == "cpu":
        others["C++"] = from_cpp()
    for name, time in (times | others).items():
        print(f"{name:20} {time:6.2f} us")
    return int(device == "cpu" and max(times.values()) - others["C++"] >= LIMIT_US)


if __name__ == "__main__":
    sys.exit(main())
