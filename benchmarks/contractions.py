#!/usr/bin/env python3
"""Races contractions against PyTorch (cuBLAS and cuDNN) on a GPU, and checks each result against it."""

import argparse
import ctypes
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from contraction_cases import SUITES, Case, tccg

TYPES = {
    "bf16": (torch.bfloat16, "tdsl::bf16"),
    "f16": (torch.float16, "tdsl::f16"),
    "f32": (torch.float32, "float"),
    "f64": (torch.float64, "double"),
    "i8": (torch.int8, "int8_t"),
    "i32": (torch.int32, "int32_t"),
}
# Of the largest difference, relative to the largest result.
TOLERANCES = {"bf16": 2**-6, "f16": 2**-9, "f32": 2e-5, "f64": 1e-13, "i32": 0.0}

CALLER = """
#include "program.tdsl.cu"
extern "C" int call(void** data, CUstream_st* stream, void* scratch, size_t bytes) {{
  return program::f(tdsl::Cuda{{stream, {{scratch, bytes}}}}, {views}).ok() ? 0 : 1;
}}
"""


def build(args: argparse.Namespace, case: Case, folder: Path) -> Path:
    folder.mkdir()
    (folder / "program.tdsl").write_text(case.source())
    fix = [] if args.symbolic else ["--fix", ",".join(f"{name}={size}" for name, size in case.sizes.items())]
    subprocess.run([args.tdslc, "program.tdsl", "--target", "cuda", "-o", ".", *fix], cwd=folder, check=True)
    views = [
        f"{{static_cast<{TYPES[kind][1]}*>(data[{place}]), {{{', '.join(map(str, shape))}}}}}"
        for place, (kind, shape) in enumerate(case.tensors())
    ]
    (folder / "caller.cu").write_text(CALLER.format(views=", ".join(views)))
    major, minor = torch.cuda.get_device_capability()
    arch = f"{major}{minor}{'a' if major == 9 else ''}"
    flags = ["-std=c++17", "-shared", "-Xcompiler=-fPIC", f"-gencode=arch=compute_{arch},code=sm_{arch}"]
    subprocess.run(["nvcc", *flags, "-I..", "caller.cu", "-o", "program.so"], cwd=folder, check=True)
    return folder / "program.so"


def microseconds(call: Callable[[], object]) -> float:
    """The median of three runs of a CUDA graph of about 3 ms."""

    def elapsed(run: Callable[[], object]) -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        run()
        end.record()
        end.synchronize()
        return 1e3 * start.elapsed_time(end)

    repeats = max(1, min(200, int(3e3 / elapsed(call))))
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(repeats):
        call()
    graph.capture_end()
    return statistics.median(elapsed(graph.replay) for _ in range(3)) / repeats


def race(case: Case, library: Path, scratch: torch.Tensor) -> float | None:
    """The speed-up, or None if the result is wrong."""
    *inputs, result = [
        (torch.randn(shape, device="cuda") * (20 if kind == "i8" else 1)).to(TYPES[kind][0])
        for kind, shape in case.tensors()
    ]
    pointers = (ctypes.c_void_p * (len(inputs) + 1))(*[tensor.data_ptr() for tensor in [*inputs, result]])
    function = ctypes.CDLL(str(library)).call
    function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]

    def ours() -> None:
        if function(pointers, torch.cuda.current_stream().cuda_stream, scratch.data_ptr(), len(scratch)):
            raise RuntimeError(f"{case.name}: the call failed")

    ours()
    wanted = case.peer(*inputs).double()
    error = float((result.double() - wanted).abs().max() / wanted.abs().max())
    if not error <= TOLERANCES[case.tensors()[-1][0]]:
        print(f"{case.name:42} WRONG by {error:.2g}")
        return None
    time, peer = microseconds(ours), microseconds(lambda: case.peer(*inputs))
    print(f"{case.name:42}{time:10.1f} us {peer:10.1f} us {peer / time:6.2f}x", flush=True)
    return peer / time


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=lambda path: Path(path).absolute())
    parser.add_argument("suites", nargs="+", help=f"{', '.join(SUITES)}, or the path of a TCCG table")
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--symbolic", action="store_true", help="compile for all sizes, not just these")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.cuda.set_stream(torch.cuda.Stream())
    scratch = torch.empty(8 << 30, dtype=torch.uint8, device="cuda")

    is_right = True
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(os.cpu_count()) as pool:
        subprocess.run([args.tdslc, "runtime", "-o", root], check=True)
        suites = {}
        for number, suite in enumerate(args.suites):
            cases = SUITES[suite]() if suite in SUITES else tccg(Path(suite))
            suites[suite] = [
                (case, pool.submit(build, args, case, Path(root, f"{number}-{place}")))
                for place, case in enumerate(cases)
                if re.search(args.only, case.name)
            ]
        pool.shutdown()  # a busy host would disturb the timings
        for suite, builds in suites.items():
            results = [race(case, library.result(), scratch) for case, library in builds]
            speedups = [speedup for speedup in results if speedup is not None]
            is_right &= len(speedups) == len(results)
            mean = statistics.geometric_mean(speedups or [math.nan])
            worst = min(speedups, default=math.nan)
            print(
                f"{suite}: {len(speedups)} of {len(results)} right; "
                f"geometric mean {mean:.2f}x; worst {worst:.2f}x"
            )
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
