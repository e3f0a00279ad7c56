"""Builds programs, checks each result against PyTorch's, and times both."""

import argparse
import ctypes
import hashlib
import math
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).with_name("race")))
from peers import reuse_freed_memory

TYPES = {
    "bf16": (torch.bfloat16, "tdsl::bf16"),
    "f16": (torch.float16, "tdsl::f16"),
    "f32": (torch.float32, "float"),
    "f64": (torch.float64, "double"),
    "i8": (torch.int8, "int8_t"),
    "i32": (torch.int32, "int32_t"),
    "i64": (torch.int64, "int64_t"),
}
# Of the largest difference, relative to the largest result.
TOLERANCES = {"bf16": 2**-6, "f16": 2**-9, "f32": 2e-5, "f64": 1e-13, "i32": 0.0}

CALLER = """
#include "program.tdsl.{suffix}"
extern "C" size_t scratch_bytes(int64_t** shapes) {{
  return program::f_sizes(tdsl::{target}{{}}, {extents}).scratch_bytes;
}}
extern "C" int call(int64_t** shapes, void** data, CUstream_st* stream, void* scratch, size_t bytes) {{
  {target_variable}
  target.scratch = {{scratch, bytes}};
  return program::f(target, {views}).ok() ? 0 : 1;
}}
"""
TARGET_VARIABLES = {
    "cpu": "tdsl::Cpu target;",
    "cuda": "static tdsl::DeviceFault fault; tdsl::Cuda target{stream, {}, fault.get()};",
}


@dataclass
class Case:
    name: str
    parameters: list[tuple[str, str, list[str | int]]]  # name, type and shape; the results come last
    body: str
    sizes: dict[str, int]
    peer: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]]
    results: int = 1
    imports: str = ""  # of files in this folder
    subscripts_below: int = 1  # the bound of each i64 input

    def source(self) -> str:
        typed = [f"{name}: {kind}[{', '.join(map(str, shape))}]" for name, kind, shape in self.parameters]
        inputs, results = ", ".join(typed[: -self.results]), ", ".join(typed[-self.results :])
        return f"{self.imports}\nexport def f({inputs}) -> ({results}) {{\n{self.body}\n}}\n"

    def caller(self, target: str) -> str:
        extents, views = [], []
        for place, (_, kind, shape) in enumerate(self.parameters):
            extents.append("{" + ", ".join(f"shapes[{place}][{axis}]" for axis in range(len(shape))) + "}")
            views.append(f"{{static_cast<{TYPES[kind][1]}*>(data[{place}]), {extents[-1]}}}")
        return CALLER.format(
            suffix="cu" if target == "cuda" else "cc",
            target=target.title(),
            target_variable=TARGET_VARIABLES[target],
            extents=", ".join(extents[: -self.results]),
            views=", ".join(views),
        )

    def random_tensors(self, target: str) -> list[torch.Tensor]:
        tensors = []
        for _, kind, shape in self.parameters:
            extents = [self.sizes[extent] if isinstance(extent, str) else extent for extent in shape]
            if kind == "i64":
                tensors.append(torch.randint(self.subscripts_below, extents, device=target))
                continue
            # They repeat with a prime period, as a CPU takes longer to draw all than to contract them.
            period = torch.randn(1_000_003, device=target) * (20 if kind == "i8" else 1)
            count = math.prod(extents)
            tensors.append(period.to(TYPES[kind][0]).repeat(count // len(period) + 1)[:count].view(extents))
        return tensors


def imported(
    module: str,
    name: str,
    inputs: str,
    results: str,
    sizes: dict[str, int],
    peer: Callable[..., torch.Tensor | tuple[torch.Tensor, ...]],
) -> Case:
    """A function of a file in this folder. Inputs and results are written as `x y bf16 M 64, z f32 N`."""

    def parameters(text: str) -> list[tuple[str, str, list[str | int]]]:
        return [
            (each, kind, [int(extent) if extent.isdigit() else extent for extent in shape.split()])
            for names, kind, shape in re.findall(r"([\w ]+) (bf16|f32|i64) ([\w ]+)", text)
            for each in names.split()
        ]

    given, taken = parameters(inputs), parameters(results)
    body = f"{', '.join(each[0] for each in taken)} = {name}({', '.join(each[0] for each in given)})"
    return Case(name, given + taken, body, sizes, peer, len(taken), f"from {module} import {name}")


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tdslc", type=lambda path: Path(path).absolute())
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    parser.add_argument("--symbolic", action="store_true", help="compile for all sizes, not just these")
    parser.set_defaults(target="cuda")
    return parser


def prepare(target: str) -> None:
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = False
    if target == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    else:
        reuse_freed_memory()
        torch.zeros(1920 << 20, dtype=torch.uint8)  # so that no call is the first to touch a page


def flags_of(args: argparse.Namespace, case: Case) -> list[str]:
    return (
        []
        if args.symbolic or not case.sizes
        else ["--fix", ",".join(f"{name}={size}" for name, size in case.sizes.items())]
    )


def library_of(args: argparse.Namespace, case: Case, root: Path) -> Path:
    """Cases with one program share it."""
    return root / hashlib.sha256(repr((case.source(), flags_of(args, case))).encode()).hexdigest() / "f.so"


def build(args: argparse.Namespace, case: Case, root: Path) -> float:
    """Gives the seconds that the C++ compiler took."""
    folder = library_of(args, case, root).parent
    folder.mkdir()
    (folder / "program.tdsl").write_text(case.source())
    caller = folder / ("caller.cu" if args.target == "cuda" else "caller.cc")
    caller.write_text(case.caller(args.target))
    command = [args.tdslc, "program.tdsl", "--target", args.target, "-o", ".", *flags_of(args, case)]
    subprocess.run([*command, "-I", Path(__file__).absolute().parent], cwd=folder, check=True)
    compiler = ["c++", "-fPIC", "-O2", "-march=native", "-fopenmp"]
    if args.target == "cuda":
        major, minor = torch.cuda.get_device_capability()
        arch = f"{major}{minor}{'a' if major == 9 else ''}"
        compiler = ["nvcc", "-Xcompiler=-fPIC", f"-gencode=arch=compute_{arch},code=sm_{arch}"]
    start = time.monotonic()
    subprocess.run(
        [*compiler, "-std=c++17", "-shared", "-I..", caller.name, "-o", "f.so"], cwd=folder, check=True
    )
    return time.monotonic() - start


def build_all(args: argparse.Namespace, cases: list[Case], root: Path) -> None:
    """Ends before any timing starts, which a busy host would disturb."""
    subprocess.run([args.tdslc, "runtime", "-o", root], check=True)
    distinct = {library_of(args, case, root): case for case in cases}.values()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seconds = list(pool.map(lambda case: build(args, case, root), distinct))
    print(f"{len(seconds)} programs; the slowest compiled in {max(seconds, default=0):.1f} s", flush=True)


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


def cpu_microseconds(call: Callable[[], object], first_seconds: float) -> float:
    """The least of five calls, or of as many as start within half a second. The first has been made."""
    seconds = [first_seconds]
    while len(seconds) < 5 and sum(seconds) < 0.5:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return 1e6 * min(seconds)


class Call:
    """A built case on random arguments. A GPU needs a current stream other than the default."""

    def __init__(self, case: Case, path: Path, target: str = "cuda") -> None:
        self.case = case
        self.tensors = case.random_tensors(target)
        self.inputs = self.tensors[: -case.results]
        self.shapes = [(ctypes.c_int64 * tensor.dim())(*tensor.shape) for tensor in self.tensors]
        pointers = ctypes.c_void_p * len(self.tensors)
        shapes = pointers(*map(ctypes.addressof, self.shapes))
        self.arguments = [shapes, pointers(*[tensor.data_ptr() for tensor in self.tensors])]
        library = ctypes.CDLL(str(path))
        library.scratch_bytes.restype = ctypes.c_size_t
        self.scratch = torch.zeros(library.scratch_bytes(shapes), dtype=torch.uint8, device=target)
        self.function = library.call
        self.function.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_size_t]

    def ours(self) -> None:
        stream = torch.cuda.current_stream().cuda_stream if self.scratch.is_cuda else None
        if self.function(*self.arguments, stream, self.scratch.data_ptr(), len(self.scratch)):
            raise RuntimeError(f"{self.case.name}: the call failed")

    def peer(self) -> tuple[torch.Tensor, ...]:
        results = self.case.peer(*self.inputs)
        return results if isinstance(results, tuple) else (results,)

    def is_right(self) -> bool:
        start = time.perf_counter()
        self.ours()
        middle = time.perf_counter()
        results = self.peer()
        self.first_seconds = (middle - start, time.perf_counter() - middle)
        for place, wanted in enumerate(results, len(self.inputs)):
            name, kind, _ = self.case.parameters[place]
            error = float((self.tensors[place] - wanted).abs_().max() / wanted.abs().max())
            if not error <= TOLERANCES[kind]:
                print(f"{self.case.name:42} {name} is WRONG by {error:.2g}")
                return False
        return True

    def times(self) -> tuple[float, float]:
        """Ours and the peer's, in microseconds. It follows is_right()."""
        if self.scratch.is_cuda:
            return microseconds(self.ours), microseconds(self.peer)
        ours, peer = self.first_seconds
        return cpu_microseconds(self.ours, ours), cpu_microseconds(self.peer, peer)


def report(suite: str, results: list[float | None]) -> bool:
    """Sums up the ratios of a suite, in which None is a wrong result, and says whether there was none."""
    ratios = [ratio for ratio in results if ratio is not None]
    mean, worst = statistics.geometric_mean(ratios or [math.nan]), min(ratios, default=math.nan)
    print(f"{suite}: {len(ratios)} of {len(results)} right; geometric mean {mean:.2f}; worst {worst:.2f}")
    return len(ratios) == len(results)
