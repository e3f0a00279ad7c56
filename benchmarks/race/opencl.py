"""Times the race's `memory` group, or the named workloads, through OpenCL and through CUDA on one GPU."""

import argparse
import statistics
import sys
from pathlib import Path

from race import ours
from workloads import WORKLOADS

LEAST_MEAN = 0.7


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=lambda path: Path(path).absolute())
    parser.add_argument("only", nargs="*")
    args = parser.parse_args()
    speeds = []
    for name in args.only or [name for name, row in WORKLOADS.items() if row["group"] == "memory"]:
        results = (ours(args.tdslc, name, target, symbolic=False) for target in ("cuda", "opencl"))
        cuda, opencl = (
            result["microseconds"] if result else sys.exit(f"{name} did not run") for result in results
        )
        speeds.append(cuda / opencl)
        print(f"{name:15}{cuda:10.1f} us on cuda{opencl:10.1f} us on opencl{speeds[-1]:7.2f}x", flush=True)
    mean = statistics.geometric_mean(speeds)
    print(f"geometric mean {mean:.2f}x")
    return 0 if mean >= LEAST_MEAN else 1


if __name__ == "__main__":
    sys.exit(main())
