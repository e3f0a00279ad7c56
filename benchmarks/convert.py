#!/usr/bin/env python3
"""Times std.tensor's convert between pairs of element types, as a share of the copy's rate.

Each pass moves as many bytes as the copy. Fails if a pair is under 80%.
"""

import itertools
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import command_line, copy_rate, microseconds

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


def bytes_of(kind: str) -> int:
    return 1 if kind == "bool" else int(kind.lstrip("iubfc")) // 8


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--from", dest="sources", nargs="+", choices=TYPES, default=TYPES)
    parser.add_argument("--to", dest="results", nargs="+", choices=TYPES, default=TYPES)
    args = parser.parse_args()
    traffic = 2**29 if args.target == "cuda" else 2**28
    pairs = list(itertools.product(args.sources, args.results))

    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "conversions.tdsl"
        exports = [
            f"export def {a}_to_{b}(x: {a}[N]) -> (y: {b}[N]) {{ y = convert(x, {b}) }}\n" for a, b in pairs
        ]
        source.write_text("from std.tensor import convert\n" + "".join(exports))
        # Tiny runs fill the build cache on all cores, so that nothing compiles while a pair is timed.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda pair: microseconds(args, source, "{}_to_{}".format(*pair), 0), pairs))

        copy = copy_rate(args, traffic)
        print(f"% of the copy's {copy:.1f} GB/s; from the row's type to the column's")
        print(" " * 5 + "".join(f"{b:>5}" for b in args.results))
        shares = {}
        for a in args.sources:
            for b in args.results:
                width = bytes_of(a) + bytes_of(b)
                count = traffic // width
                shares[a, b] = count * width / microseconds(args, source, f"{a}_to_{b}", count) / 1e3 / copy
            print(f"{a:5}" + "".join(f"{100 * shares[a, b]:5.0f}" for b in args.results), flush=True)

    worst = min(shares, key=lambda pair: shares[pair])
    print(f"worst: {worst[0]} to {worst[1]}, {shares[worst]:.0%}")
    return 0 if shares[worst] >= GOAL else 1


if __name__ == "__main__":
    sys.exit(main())
