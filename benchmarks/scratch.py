#!/usr/bin/env python3
"""Reports the scratch that symbolic builds ask for.

Fails if a chain's grows faster than its inputs at ten times the length, or if a product's is more than a
padded copy of its operands.
"""

import argparse
import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from bench import WORKLOADS, command_line
from race import workloads

# Sizes at which the longer call still takes a second or so, and those of them that are lengths.
CHAINS = {
    "attention": ({"B": 1, "H": 2, "L": 2048}, ["L"]),
    "kmeans": ({"N": 16384, "K": 512}, ["N", "K"]),
    "gauss_sum": ({"M": 4096, "N": 4096}, ["M", "N"]),
}
BYTES = {"bf16": 2, "f32": 4, "f64": 8}
PADDING = 1.1


def measure(args: argparse.Namespace, name: str, sizes: dict[str, int]) -> tuple[int, int]:
    """The bytes of the inputs, and of scratch."""
    given = ",".join(f"{size}={value}" for size, value in sizes.items())
    command = [args.tdslc, "bench", WORKLOADS, "--entry", name, "--target", args.target, "--size", given]
    done = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True)
    inputs = sum(BYTES[kind] * math.prod(shape) for _, kind, shape in workloads.operands_at(name, sizes))
    return inputs, json.loads(done.stdout)["scratch_bytes"]


def chain(args: argparse.Namespace, name: str) -> tuple[str, bool]:
    sizes, lengths = CHAINS[name]
    inputs, scratch = measure(args, name, sizes)
    more_inputs, more_scratch = measure(args, name, sizes | {size: 10 * sizes[size] for size in lengths})
    text = f"{name:10} inputs {inputs:>11,} -> {more_inputs:>11,}"
    text += f"   scratch {scratch:>11,} -> {more_scratch:>11,}"
    return text, more_scratch * inputs <= scratch * more_inputs


def product(args: argparse.Namespace, name: str) -> tuple[str, bool]:
    inputs, scratch = measure(args, name, workloads.sizes(name, args.target))
    return f"{name:10} inputs {inputs:>11,}   scratch {scratch:>11,}", scratch <= PADDING * inputs


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument(
        "names", nargs="*", default=list(CHAINS), help="workloads (default: the three chains)"
    )
    parser.add_argument("-j", type=int, default=1)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.j) as pool:
        reports = list(pool.map(lambda name: (chain if name in CHAINS else product)(args, name), args.names))
    for text, passes in reports:
        print(text if passes else f"{text}   TOO MUCH")
    return 0 if all(passes for _, passes in reports) else 1


if __name__ == "__main__":
    sys.exit(main())
