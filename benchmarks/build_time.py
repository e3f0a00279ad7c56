#!/usr/bin/env python3
"""Measures the CPU seconds that g++ or nvcc takes on one symbolic export. Fails at 10 s and at 30 s."""

import os
import resource
import subprocess
import sys
import tempfile

from bench import WORKLOADS, command_line
from race import workloads

LIMIT_SECONDS = {"cpu": 10, "cuda": 30}
# As tdsl_library() builds: for a GPU, every architecture in one object.
COMMANDS = {
    "cpu": [os.environ.get("CXX", "g++"), "-march=native", "-fopenmp", "workloads.tdsl.cc"],
    "cuda": [
        os.environ.get("NVCC", "nvcc"),
        "-gencode=arch=compute_80,code=[sm_80,compute_80]",
        "-gencode=arch=compute_90a,code=sm_90a",
        "workloads.tdsl.cu",
    ],
}


def spent() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: the contractions)")
    args = parser.parse_args()
    contractions = [name for name, row in workloads.WORKLOADS.items() if row["group"] == "contraction"]

    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([args.tdslc, "runtime", "-o", folder], check=True)
        for name in args.names or contractions:
            flags = ["--entry", name, "--target", args.target, "-o", folder]
            subprocess.run([args.tdslc, WORKLOADS.absolute(), *flags], check=True)
            start = spent()
            subprocess.run([*COMMANDS[args.target], "-std=c++17", "-O2", "-I.", "-c"], cwd=folder, check=True)
            print(f"{name:10}{spent() - start:6.1f} s", flush=True)
            worst = max(worst, spent() - start)
    return 0 if worst < LIMIT_SECONDS[args.target] else 1


if __name__ == "__main__":
    sys.exit(main())
