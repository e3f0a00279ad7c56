#!/usr/bin/env python3
"""Compares a target with the reference on random programs, and prints those that differ."""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generate import SIZES, Program
from gradients import Gradient


def outcome(tdslc: Path, target: str, seed: int, is_gradient: bool) -> str:
    program = Gradient(seed) if is_gradient else Program(seed)
    lengths = [1, 2, 3, 4, 7, 8] if is_gradient else [1, 2, 3, 7, 8, 16, 19, 32, 40]
    sizes = ",".join(f"{size}={program.random.choice(lengths)}" for size in SIZES)
    flags = ["--target", target, "--size", sizes]
    flags += ["--tiny-tiles"] * program.chance(0.6) + ["--fix", sizes] * program.chance(0.3)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "random.tdsl"
        source.write_text(program.source)
        checked = subprocess.run([tdslc, "check", source], capture_output=True, text=True, check=False)
        if checked.returncode == 1:
            return "refused"
        done = subprocess.run([tdslc, "test", source, *flags], capture_output=True, text=True, check=False)
    if done.returncode == 0:
        return "same"
    if "cannot run at the fixed sizes" in done.stderr:
        return "refused"
    print(
        f"FAIL seed {seed}, {' '.join(flags)}\n{program.source}{(done.stdout + done.stderr)[:600]}\n",
        flush=True,
    )
    return "different"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("--target", default="cuda-sim")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--gradients", action="store_true", help="of programs in f64")
    parser.add_argument("-j", type=int, default=1)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.j) as pool:
        seeds = range(args.first, args.first + args.count)
        outcomes = list(pool.map(lambda seed: outcome(args.tdslc.absolute(), args.target, seed, args.gradients), seeds))
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("same", "different", "refused")))
    return 0 if "different" not in outcomes and outcomes.count("same") > args.count // 2 else 1


if __name__ == "__main__":
    sys.exit(main())
