"""What the benchmarks share: their first two arguments, and a call of `tdslc bench`."""

import argparse
import json
import subprocess
from pathlib import Path

WORKLOADS = Path(__file__).with_name("workloads.tdsl")


def command_line(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tdslc", type=lambda path: Path(path).absolute())
    parser.add_argument("target", choices=["cpu", "cuda"])
    return parser


def microseconds(args: argparse.Namespace, source: Path, entry: str, count: int, *values: str) -> float:
    """Times an export whose one size is N."""
    command = [args.tdslc, "bench", source, "--entry", entry, "--target", args.target, "--size", f"N={count}"]
    done = subprocess.run([*command, *values, "--json"], stdout=subprocess.PIPE, check=True)
    return float(json.loads(done.stdout)["microseconds"])


def copy_rate(args: argparse.Namespace, traffic: int) -> float:
    """In GB/s, read and written, for a pass that moves `traffic` bytes in all."""
    return traffic / microseconds(args, WORKLOADS, "copy", traffic // 8) / 1e3
