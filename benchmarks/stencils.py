#!/usr/bin/env python3
"""Times the pipelines of stencils.tdsl, fused and with every stage stored. Fails if results differ."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from bench import command_line

SOURCE = Path(__file__).with_name("stencils.tdsl")


def with_stages_stored(text: str) -> str:
    return re.sub(r"^  (?!y\[|corner\[)(\w+\[)", r"  @stored \1", text, flags=re.M)


def tdslc(args: argparse.Namespace, command: str, source: Path, entry: str, *more: str) -> bytes:
    line = [args.tdslc, command, source, "--entry", entry, "--target", args.target, *more]
    fixed = ["--fix", f"H={args.side},W={args.side}"] if args.fix else []
    return subprocess.run(line + fixed, cwd=args.folder, stdout=subprocess.PIPE, check=True).stdout


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--side", type=int, default=4096, help="of the square image")
    parser.add_argument("--fix", action="store_true", help="compile for that size alone")
    parser.add_argument("-j", type=int, default=1, help="builds at once")
    args = parser.parse_args()
    text = SOURCE.read_text()
    inputs = {
        name: [
            f"{operand}={'image' if 'H' in shape else 'w'}.npy"
            for operand, shape in re.findall(r"(\w+): f32\[(.*?)\]", parameters)
        ]
        for name, parameters in re.findall(r"export def (\w+)\((.*?)\)", text)
    }
    with tempfile.TemporaryDirectory() as args.folder:
        folder = Path(args.folder)
        random = np.random.default_rng(0)
        np.save(folder / "image.npy", random.random((args.side, args.side), np.float32))
        np.save(folder / "w.npy", random.random(11, np.float32) / 5)
        sources = [SOURCE.absolute(), folder / "stored.tdsl"]
        sources[1].write_text(with_stages_stored(text))

        def result(name: str, source: Path) -> np.ndarray:
            tdslc(args, "run", source, name, *inputs[name], "-o", name + source.stem)
            return np.asarray(np.load(next((folder / (name + source.stem)).glob("*.npy"))))

        with ThreadPoolExecutor(args.j) as pool:
            results = {name: [pool.submit(result, name, source) for source in sources] for name in inputs}
        agree = True
        for name in inputs:
            fused, stored = (each.result() for each in results[name])
            is_same = np.allclose(fused, stored, rtol=1e-4, atol=1e-4 * np.median(np.abs(stored)))
            agree &= is_same
            reports = (tdslc(args, "bench", source, name, *inputs[name], "--json") for source in sources)
            ours, theirs = (json.loads(report)["microseconds"] for report in reports)
            rate = 8 * args.side**2 / ours / 1e3
            verdict = "" if is_same else "   OTHER RESULTS"
            print(f"{name:10}{ours:9.1f} us {rate:7.1f} GB/s", end="")
            print(f"   stored {theirs:9.1f} us {theirs / ours:5.2f}x{verdict}", flush=True)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
