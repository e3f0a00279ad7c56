#!/usr/bin/env python3
"""Times `tdslc` from its start until it has written one workload's code. Fails at 100 ms or more."""

import re
import statistics
import subprocess
import sys
import tempfile
import time

from bench import WORKLOADS, command_line

LIMIT_MS = 100


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("names", nargs="*", help="workloads (default: all)")
    args = parser.parse_args()

    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        for name in args.names or re.findall(r"export def (\w+)", WORKLOADS.read_text()):
            times = []
            for _ in range(5):
                start = time.perf_counter()
                subprocess.run(
                    [args.tdslc, WORKLOADS, "--entry", name, "--target", args.target, "-o", folder],
                    check=True,
                )
                times.append(1e3 * (time.perf_counter() - start))
            print(f"{name:15}{statistics.median(times):7.1f} ms", flush=True)
            worst = max(worst, statistics.median(times))
    print(f"slowest: {worst:.1f} ms")
    return 0 if worst < LIMIT_MS else 1


if __name__ == "__main__":
    sys.exit(main())
