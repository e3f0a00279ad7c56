#!/usr/bin/env python3
"""Races `tdslc bench` against the fastest peer on each workload.

    race.py TDSLC cpu|cuda [--peers] [--symbolic] [--turns N] [--mean X] [--floor X] [GROUP | NAME ...]

Speed-up is the fastest peer's time over ours. On a CPU the peers run now; on a GPU the H100 times of
workloads.tsv stand in for them, unless --peers is given. Fails if a workload does not run, if the
geometric mean is under --mean, or if one speed-up is under --floor.

A shared machine's speed drifts, so we and the peers take turns at each workload, and a time is the median
of its turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from workloads import INDEX_BOUND, SOURCE, WORKLOADS, operands, sizes

# The share of the terms that a mask leaves, at the sizes for a CPU.
UNMASKED = {"attention": 0.5, "attention_cap": 0.375}
# A library's threads spin for a while after its last call.
SPIN_SECONDS = 0.2


def ours(tdslc: Path, name: str, target: str, symbolic: bool) -> dict[str, float] | None:
    known = sizes(name, target)
    listed = ",".join(f"{size}={value}" for size, value in known.items())
    command = [
        str(tdslc),
        "bench",
        str(SOURCE),
        "--entry",
        name,
        "--target",
        target,
        "--size",
        listed,
        "--json",
    ]
    with tempfile.TemporaryDirectory() as folder:
        for operand, _, shape in operands(name, target):
            if operand in INDEX_BOUND:
                values = np.random.default_rng(0).integers(known[INDEX_BOUND[operand]], size=shape)
                np.save(f"{folder}/{operand}.npy", values)
                command.append(f"{operand}={folder}/{operand}.npy")
        done = subprocess.run(
            command + ([] if symbolic else ["--fix", listed]), stdout=subprocess.PIPE, check=False
        )
    return None if done.returncode else dict(json.loads(done.stdout))


def cpu_limits(tdslc: Path, results: dict[str, dict[str, float]]) -> dict[str, float]:
    """The microseconds of each workload's bytes at the rate of a copy, or of its operations, if more."""
    command = [
        str(tdslc),
        "bench",
        str(SOURCE),
        "--entry",
        "copy",
        "--size",
        "N=1024",
        "--json",
        "--ceilings",
    ]
    ceilings = json.loads(subprocess.check_output(command))
    limits = {}
    for name, result in results.items():
        operations = result["operations"] * UNMASKED.get(name, 1)
        rate = ceilings["f32_rate"] / (2 if operands(name, "cpu")[0][1] == "f64" else 1)
        limits[name] = 1e6 * max(result["bytes"] / ceilings["copy_rate"], operations / rate)
    return limits


def start_library(library: str, target: str) -> subprocess.Popen[str]:
    command = [sys.executable, str(Path(__file__).with_name("peers.py")), library, target, "-"]
    # JAX would otherwise take most of a GPU's memory from the others.
    settings = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=settings)


def time_peers(library: subprocess.Popen[str], name: str) -> dict[str, float]:
    """The microseconds of each of the library's peers that can run the workload."""
    assert library.stdin and library.stdout
    print(name, file=library.stdin, flush=True)
    times = {}
    while (line := library.stdout.readline()) != "\n":
        if not line:
            sys.exit(f"peers.py stopped at {name}")
        _, peer, microseconds = line.split("\t")
        if not microseconds.startswith("failed"):
            times[peer] = float(microseconds)
    time.sleep(SPIN_SECONDS if times else 0)
    return times


def take_turns(
    args: argparse.Namespace, name: str, libraries: list[subprocess.Popen[str]]
) -> tuple[dict[str, float] | None, tuple[float, str] | None]:
    """Our median result, if the workload runs, and the fastest peer's median time with its name."""
    results = []
    times = defaultdict(list)
    for _ in range(args.turns if libraries else 1):
        if not (result := ours(args.tdslc.absolute(), name, args.target, args.symbolic)):
            return None, None
        results.append(result)
        for library in libraries:
            for peer, microseconds in time_peers(library, name).items():
                times[peer].append(microseconds)
    median = statistics.median(result["microseconds"] for result in results)
    fastest = min(((statistics.median(each), peer) for peer, each in times.items()), default=None)
    return results[0] | {"microseconds": median}, fastest


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("target", choices=["cpu", "cuda"])
    parser.add_argument("only", nargs="*")
    parser.add_argument("--peers", action="store_true", help="time the peers on this GPU too")
    parser.add_argument("--symbolic", action="store_true", help="compile for all sizes, not just these")
    parser.add_argument("--turns", type=int, choices=range(1, 100), default=3, metavar="N")
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--floor", type=float, default=0)
    args = parser.parse_intermixed_args()

    names = [
        name for name, row in WORKLOADS.items() if not args.only or {name, row["group"]} & set(args.only)
    ]
    results, peers = {}, {}
    with ExitStack() as stack:
        running = ("torch", "jax", "numpy") if args.target == "cpu" or args.peers else ()
        libraries = [stack.enter_context(start_library(library, args.target)) for library in running]
        for library in libraries:
            time_peers(library, "")  # waits for its imports, which would disturb the first turn
        for name in names:
            result, fastest = take_turns(args, name, libraries)
            if not libraries:
                fastest = float(WORKLOADS[name]["h100_peer_us"]), WORKLOADS[name]["h100_peer"]
            if result:
                results[name] = result
            if fastest:
                peers[name] = fastest
    ran = {name: result["microseconds"] for name, result in results.items()}
    if not ran:
        print(f"0 of {len(names)} workloads run")
        return 1
    speedups = {name: peers[name][0] / taken for name, taken in ran.items() if name in peers}
    limits = {name: float(row["h100_limit_us"]) for name, row in WORKLOADS.items()}
    if args.target == "cpu":
        limits = cpu_limits(args.tdslc.absolute(), results)
    for name, speedup in speedups.items():
        print(
            f"{name:15}{ran[name]:12.1f} us  {peers[name][1]:8}{peers[name][0]:12.1f} us  {speedup:6.2f}x"
            f"  {limits[name] / ran[name]:5.0%} of the limit"
        )
    mean, worst = statistics.geometric_mean(speedups.values()), min(speedups, key=lambda name: speedups[name])
    print(
        f"{len(ran)} of {len(names)} workloads run; geometric mean {mean:.2f}x; "
        f"worst {worst} {speedups[worst]:.2f}x"
    )
    return 0 if len(ran) == len(names) and mean >= args.mean and speedups[worst] >= args.floor else 1


if __name__ == "__main__":
    sys.exit(main())
