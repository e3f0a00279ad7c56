#!/usr/bin/env python3
"""Compares a target with the reference on random programs, and prints those that differ."""

import argparse
import os
import re
import resource
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from case import KINDS, Case, Judge, Verdict, draw_case, read_cases
from shrink import shrink

BATCHES = {"ref": 20, "cuda-sim": 20, "cpu": 40, "opencl": 10, "cuda": 12}
# The generator's own mistakes, such as a read that is always out of bounds.
MOST_REFUSED = 0.15


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument(
        "--target", choices=BATCHES, default="cuda-sim", help="ref checks fmt, printing and slopes"
    )
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100, help="of seeds")
    parser.add_argument("--seeds", type=int, nargs="+", help="just these")
    parser.add_argument(
        "--kind", choices=[kind.__name__.lower() for kind in KINDS], help="one kind of program"
    )
    parser.add_argument("--cases", type=Path, help="a file of cases, to run first")
    parser.add_argument("--batch", type=int, help="programs in one build")
    parser.add_argument(
        "--optimized", type=int, default=0, metavar="N", help="optimize every Nth build, as users do"
    )
    parser.add_argument(
        "--whole", type=int, default=20, metavar="N", help="keep all variants of every Nth seed"
    )
    parser.add_argument("--shrink", action="store_true", help="make each failing case as small as can be")
    parser.add_argument(
        "--brief", action="store_true", help="print a failing case's seed, and not its source"
    )
    parser.add_argument(
        "--reached", action="store_true", help="count the schedules that ran, and the refusals"
    )
    parser.add_argument("-j", type=int, default=1)
    return parser.parse_args()


def report(case: Case, verdict: Verdict, is_brief: bool) -> None:
    sizes = ",".join(f"{size}={value}" for size, value in verdict.sizes.items())
    message = verdict.message[: 300 if is_brief else 1500].rstrip()
    head = f"# case seed={case.seed} {sizes} {' '.join(case.flags)}: {message}".replace("\n", "\n# ")
    print(head if is_brief else f"{head}\n{case.source}", flush=True)


def outline(text: str) -> str:
    """A schedule or a message, without its indices, names and numbers."""
    text = re.sub(
        r" (over|along) [^;]*|; \w+: [^;]*| of \w+ and \w+", "", text.split("error: ")[-1].split("\n")[0]
    )
    return re.sub(r"\d+( by \d+)*|'\w+'", "_", text)


def tally(verdicts: list[Verdict]) -> str:
    counts = Counter(verdict.verdict for verdict in verdicts)
    shares = [verdict.close_cells / verdict.cells for verdict in verdicts if verdict.cells]
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return (
        ", ".join(f"{counts[name]} {name}" for name in ("same", "different", "failed", "refused"))
        + f"; {sum(shares) / max(len(shares), 1):.0%} of cells closely bounded; {seconds:.0f} core-seconds"
    )


def main() -> int:
    args = parse_arguments()
    kind = next((kind for kind in KINDS if kind.__name__.lower() == args.kind), None)
    seeds = args.seeds or range(args.first, args.first + args.count)
    given = read_cases(args.cases) if args.cases else []
    size = args.batch or BATCHES[args.target]

    def run_batch(number: int, cache: str) -> list[Verdict]:
        is_optimized = args.optimized and number % args.optimized == args.optimized - 1
        judge = Judge(args.tdslc.absolute(), args.target, not is_optimized)
        cases = [draw_case(seed, kind) for seed in seeds[number * size : (number + 1) * size]]
        cases = [
            replace(c, flags=c.flags + ["whole"] * bool(args.whole and c.seed % args.whole == 0))
            for c in cases
        ]
        cases = given * (number == 0) + cases
        verdicts = judge(cases, cache)
        for case, verdict in zip(cases, verdicts, strict=True):
            if verdict.verdict == "refused" and case in given:
                verdict.verdict = "failed"
            if verdict.verdict in ("different", "failed"):
                if args.shrink:
                    case, verdict = shrink(case, verdict, lambda batch: judge(batch, cache), 8)
                report(case, verdict, args.brief)
        return verdicts

    verdicts: list[Verdict] = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(args.j) as pool:
        cache = os.environ.get("TDSL_CACHE", folder)
        batches = [pool.submit(run_batch, number, cache) for number in range(max(-(-len(seeds) // size), 1))]
        for done, batch in enumerate(as_completed(batches), 1):
            verdicts += batch.result()
            if done % max(len(batches) // 10, args.j // 2, 1) == 0 or done == len(batches):
                print(f"{args.target}: {tally(verdicts)}", flush=True)
    refusals = [verdict.message for verdict in verdicts if verdict.verdict == "refused"]
    if args.reached:
        for texts in [text for verdict in verdicts for text in verdict.schedules], refusals:
            print("".join(f"{n:6} {text}\n" for text, n in sorted(Counter(map(outline, texts)).items())))
    passed = sum(verdict.verdict == "same" for verdict in verdicts)
    return (
        0 if passed + len(refusals) == len(verdicts) and len(refusals) <= MOST_REFUSED * len(verdicts) else 1
    )


if __name__ == "__main__":
    sys.exit(main())
