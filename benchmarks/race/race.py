#!/usr/bin/env python3
"""Races `tdslc bench` against the fastest peer on each workload.

    race.py TDSLC cpu|cuda [--peers] [--symbolic] [--mean X] [--floor X] [GROUP | NAME ...]

Speed-up is the fastest peer's time over ours. On a CPU the peers run now; on a GPU the H100 times of
workloads.tsv stand in for them, unless --peers is given. Fails if a workload does not run, if the
geometric mean is under --mean, or if one speed-up is under --floor.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from workloads import INDEX_BOUND, SOURCE, WORKLOADS, operands, sizes

# The share of the terms that a mask leaves, at the sizes for a CPU.
UNMASKED = {"attention": 0.5, "attention_cap": 0.375}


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
    command = [str(tdslc), "bench", str(SOURCE), "--entry", "copy", "--size", "N=1024"]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    ((copy, flops, unit),) = re.findall(r"copy's ([\d.]+) GB/s.*add's ([\d.]+) ([GT])", text, re.S)
    limits = {}
    for name, result in results.items():
        operations = result["operations"] * UNMASKED.get(name, 1)
        rate = (
            float(flops) * (1e6 if unit == "T" else 1e3) / (2 if operands(name, "cpu")[0][1] == "f64" else 1)
        )
        limits[name] = max(result["bytes"] / float(copy) / 1e3, operations / rate)
    return limits


def fastest_peers(names: list[str], target: str) -> dict[str, tuple[float, str]]:
    best: dict[str, tuple[float, str]] = {}
    for library in ("torch", "jax", "numpy"):
        command = [sys.executable, str(Path(__file__).with_name("peers.py")), library, target, *names]
        for line in subprocess.run(
            command, stdout=subprocess.PIPE, text=True, check=True
        ).stdout.splitlines():
            name, peer, time = line.split("\t")
            if not time.startswith("failed"):
                best[name] = min((float(time), peer), best.get(name, (np.inf, "")))
    return best


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("target", choices=["cpu", "cuda"])
    parser.add_argument("only", nargs="*")
    parser.add_argument("--peers", action="store_true", help="time the peers on this GPU too")
    parser.add_argument("--symbolic", action="store_true", help="compile for all sizes, not just these")
    parser.add_argument("--mean", type=float, default=0)
    parser.add_argument("--floor", type=float, default=0)
    args = parser.parse_intermixed_args()

    names = [
        name for name, row in WORKLOADS.items() if not args.only or {name, row["group"]} & set(args.only)
    ]
    tdslc = args.tdslc.absolute()
    results = {name: result for name in names if (result := ours(tdslc, name, args.target, args.symbolic))}
    ran = {name: result["microseconds"] for name, result in results.items()}
    if not ran:
        print(f"0 of {len(names)} workloads run")
        return 1
    peers = (
        fastest_peers(list(ran), args.target)
        if args.target == "cpu" or args.peers
        else {name: (float(row["h100_peer_us"]), row["h100_peer"]) for name, row in WORKLOADS.items()}
    )
    speedups = {name: peers[name][0] / time for name, time in ran.items() if name in peers}
    limits = {name: float(row["h100_limit_us"]) for name, row in WORKLOADS.items()}
    if args.target == "cpu":
        limits = cpu_limits(tdslc, results)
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
