#!/usr/bin/env python3
"""Times a whole call, entry checks included, on 16 elements. On a CPU it fails at 100 ns or more."""

import sys

from bench import WORKLOADS, command_line, microseconds

LIMIT_NS = 100


def main() -> int:
    args = command_line(__doc__).parse_args()
    nanoseconds = 1e3 * microseconds(args, WORKLOADS, "copy", 16)
    print(f"y = x + 1 on 16 elements: {nanoseconds:.1f} ns a call")
    return 0 if args.target != "cpu" or nanoseconds < LIMIT_NS else 1


if __name__ == "__main__":
    sys.exit(main())
