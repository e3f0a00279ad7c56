"""Lifts the kernels of examples/lift, and times them against gcc -O3 -march=native."""

import os
import re
import statistics
import subprocess
import sys
from pathlib import Path

from bench import command_line

EXAMPLES = Path(__file__).parents[1] / "examples/lift"
LEAST_MEAN = 3


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(EXAMPLES.glob("*.c")))
    args = parser.parse_args()
    speedups = []
    for source in args.files:
        command = [args.tdslc, "lift", source, "--target", args.target]
        done = subprocess.run(command, env=os.environ | {"CC": "gcc"}, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        line = r"^(\w+)\n(?:  .*\n)*?  (\S+): (\S+) ms by .*, (\S+) ms lifted on \w+: (\S+) times"
        for name, sizes, original, lifted, speedup in re.findall(line, done.stderr, re.M):
            speedups.append(float(speedup))
            print(
                f"{source.name:10}{name:16}{original:>9} ms{lifted:>9} ms{speedup:>8}x  {sizes}", flush=True
            )
    mean = statistics.geometric_mean(speedups)
    print(f"geometric mean of {len(speedups)}: {mean:.2f}x")
    return 0 if mean >= LEAST_MEAN else 1


if __name__ == "__main__":
    sys.exit(main())
