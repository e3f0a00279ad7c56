#!/usr/bin/env python3
"""Times a 256-bin histogram of uniformly random bytes; on a GPU, beside CUB's."""

import subprocess
import tempfile
from pathlib import Path

from bench import command_line, microseconds

HERE = Path(__file__).parent


def cub_microseconds(count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/cub_histogram"
        subprocess.run(
            ["nvcc", "-O2", "-arch=native", "cub_histogram.cu", "-o", program], cwd=HERE, check=True
        )
        return float(subprocess.run([program, str(count)], stdout=subprocess.PIPE, check=True).stdout)


def main() -> None:
    args = command_line(__doc__).parse_args()
    count = 2**28
    times = {"tdsl": microseconds(args, HERE / "primitives.tdsl", "histogram", count)}
    if args.target == "cuda":
        times["CUB"] = cub_microseconds(count)
    for name, time in times.items():
        print(f"{name:5}{count} bytes: {time:9.1f} us, {count / time / 1e3:7.1f} GB/s")


if __name__ == "__main__":
    main()
