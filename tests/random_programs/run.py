#!/usr/bin/env python3
"""Compares a target with the reference on random programs, and prints those that differ."""

import argparse
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from generate import Program
from gradients import Gradient
from structures import Chain, ChainGradient, Network, Pipeline, Structured

KINDS: dict[str, type[Program] | type[Structured]] = {
    "programs": Program,
    "gradients": Gradient,
    "chains": Chain,
    "chain-gradients": ChainGradient,
    "pipelines": Pipeline,
    "networks": Network,
}


def outcome(tdslc: Path, target: str, seed: int, kind: str) -> str:
    program = KINDS[kind](seed)
    sizes = ",".join(f"{size}={program.random.choice(values)}" for size, values in program.lengths.items())
    flags = ["--target", target, f"--seed={seed}", *["--size", sizes] * bool(sizes)]
    # Chains of small fixed sizes are stored.
    is_fixed = bool(sizes) and not isinstance(program, Chain)
    flags += ["--tiny-tiles"] * program.chance(0.6) + ["--fix", sizes] * (program.chance(0.3) and is_fixed)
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
        f"FAIL {kind}, seed {seed}, {' '.join(flags)}\n{program.source}{(done.stdout + done.stderr)[:600]}\n",
        flush=True,
    )
    return "different"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("--target", default="cuda-sim")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--kind", choices=KINDS, default="programs")
    parser.add_argument("-j", type=int, default=1)
    args = parser.parse_args()
    with ThreadPoolExecutor(args.j) as pool:
        seeds = range(args.first, args.first + args.count)
        outcomes = list(
            pool.map(lambda seed: outcome(args.tdslc.absolute(), args.target, seed, args.kind), seeds)
        )
    print(", ".join(f"{outcomes.count(kind)} {kind}" for kind in ("same", "different", "refused")))
    return 0 if "different" not in outcomes and outcomes.count("same") > args.count // 2 else 1


if __name__ == "__main__":
    sys.exit(main())
