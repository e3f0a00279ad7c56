#!/usr/bin/env python3
"""Times the cumulative sum of one long vector, beside a copy. On a GPU it fails under 60% of its rate."""

import sys
from pathlib import Path

from bench import command_line, copy_rate, microseconds

GOAL = 0.6


def main() -> int:
    args = command_line(__doc__).parse_args()
    count = 2**28 if args.target == "cuda" else 2**26
    time = microseconds(args, Path(__file__).with_name("primitives.tdsl"), "cumulative_sum", count)
    rate, copy = 8 * count / time / 1e3, copy_rate(args, 8 * count)
    print(f"{count} f32: {time:.1f} us, {rate:.1f} GB/s, {rate / copy:.0%} of the copy's {copy:.1f} GB/s")
    return 0 if args.target != "cuda" or rate / copy >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
