#!/usr/bin/env python3
"""Times std.tensor's convert between pairs of element types, as a share of the copy's rate.

Each pass moves as many bytes as the copy. Fails if a pair is under 80%.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import command_line

TYPES = [
    "bool",
    "i8",
    "i16",
    "i32",
    "i64",
    "u8",
    "u16",
    "u32",
    "u64",
    "f16",
    "bf16",
    "f32",
    "f64",
    "c64",
    "c128",
]
GOAL = 0.8


def build(args: argparse.Namespace, folder: Path, source: str, traffic: int) -> Path:
    """A program that times the conversions from one type, on values of both signs that every type holds."""
    folder.mkdir()
    value = "normal(1, i) > 0" if source == "bool" else f"{source}(normal(1, i) * 30)"
    exports = [f"export def fill(N: size) -> (x: {source}[N]) {{ x[i] = {value} }}"]
    exports.append("export def copy(x: f32[N]) -> (y: f32[N]) { y = x }")
    exports += [
        f"export def to_{to}(x: {source}[N]) -> (y) {{ y = convert(x, {to}) }}" for to in args.results
    ]
    (folder / "row.tdsl").write_text("\n".join(["from std.tensor import convert", *exports]))
    subprocess.run(
        [args.tdslc, "row.tdsl", "-o", ".", "--target", args.target, "--runtime"], cwd=folder, check=True
    )

    suffix = "cu" if args.target == "cuda" else "cc"
    calls = "".join(f'  timer.time("{to}", row::to_{to});\n' for to in args.results)
    (folder / f"main.{suffix}").write_text(
        f'#include "row.tdsl.{suffix}"\n#include "convert_timing.h"\n'
        f"int main() {{\n  timing::Timer timer({traffic}, row::fill, row::copy);\n{calls}}}\n"
    )
    compiler = ["nvcc", "-arch=native"] if args.target == "cuda" else ["c++", "-march=native", "-fopenmp"]
    flags = ["-std=c++17", "-O2", "-I.", f"-I{Path(__file__).absolute().parent}", "-o", "row"]
    subprocess.run([*compiler, *flags, f"main.{suffix}"], cwd=folder, check=True)
    return folder / "row"


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--from", dest="sources", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--to", dest="results", nargs="+", choices=TYPES, default=TYPES)
    args = parser.parse_args()
    traffic = 2**30 if args.target == "cuda" else 2**28

    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            programs = list(
                pool.map(lambda kind: build(args, Path(folder) / kind, kind, traffic), args.sources)
            )
        print("% of the copy's rate; from the row's type to the column's")
        print(" " * 5 + "".join(f"{to:>5}" for to in args.results))
        shares, copies = {}, []
        for source, program in zip(args.sources, programs, strict=True):
            for line in subprocess.run(
                [program], stdout=subprocess.PIPE, text=True, check=True
            ).stdout.splitlines():
                to, rate, copy = line.split()
                shares[source, to] = float(rate) / float(copy)
                copies.append(float(copy))
            print(
                f"{source:5}" + "".join(f"{100 * shares[source, to]:5.0f}" for to in args.results), flush=True
            )

    worst = min(shares, key=lambda pair: shares[pair])
    print(f"the copy moves {statistics.median(copies):.1f} GB/s")
    print(f"worst: {worst[0]} to {worst[1]}, {shares[worst]:.0%}")
    return 0 if shares[worst] >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
