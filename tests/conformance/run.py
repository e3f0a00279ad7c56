#!/usr/bin/env python3
"""Runs TDSL programs through a compiler's command line and compares the results with NumPy's.

    run.py TDSLC [--target ref|cpu|cuda|cuda-sim|opencl] [--flag=FLAG] [--cases DIR] [-j N] [PATTERN ...]

A PATTERN is matched, shell-style, against `topic/name`; the topic of cases_core.py is `core`.
"""

import argparse
import fnmatch
import json
import re
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from case import Case


def mismatch(got: np.ndarray, want: np.ndarray, tol: float) -> str | None:
    if got.shape != want.shape or got.dtype != want.dtype:
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind in "fc":
        got, want = got.astype(np.complex128), want.astype(np.complex128)
        finite = np.abs(want[np.isfinite(want)])
        typical = np.median(finite) if finite.size else 0
        wrong = ~np.isclose(got, want, rtol=tol, atol=tol * typical, equal_nan=True)
        got, want = np.real_if_close(got), np.real_if_close(want)
    else:
        wrong = got != want
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"differs in {wrong.sum()} of {wrong.size} cells: at {at} it is {got[at]}, not {want[at]}"


def failure(case: Case, tdslc: str, target: str, extra_flags: list[str], folder: Path) -> str | None:
    def call(command: str, *args: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [tdslc, command, "case.tdsl", *args],
            cwd=folder,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=300,
            check=False,
        )

    for name, text in {"case.tdsl": case.source, **case.files}.items():
        (folder / name).write_bytes(text.encode())
    if case.error_line:
        done = call("check")
        if done.returncode == 1 and re.search(rf"case\.tdsl:{case.error_line}:\d+: error: ", done.stderr):
            return None
        return f"wanted an error on line {case.error_line}; status {done.returncode}: {done.stderr[:300]}"

    flags = ["--target", target, *extra_flags, *(["--entry", case.entry] if case.entry else [])]
    arguments = []
    for name, value in case.inputs.items():
        if isinstance(value, np.ndarray):
            np.save(folder / f"{name}.npy", value)
            arguments.append(f"{name}={name}.npy")
        else:
            arguments.append(f"{name}={str(value).lower()}")
    done = call("run", *flags, *arguments, "-o", "out")
    if case.refused:
        named = re.search(case.refused, done.stderr)
        return (
            None
            if done.returncode == 1 and named
            else (f"wanted a refusal naming /{case.refused}/; status {done.returncode}: {done.stderr[:300]}")
        )
    if done.returncode:
        return f"status {done.returncode}: {done.stderr[:300]}"
    for name, want in case.expect.items():
        if problem := mismatch(np.load(folder / "out" / f"{name}.npy"), np.asarray(want), case.tol):
            return f"{name} {problem}"
    if case.max_kernels and target != "ref" and not extra_flags:
        kernels = json.loads(call("explain", *flags, "--json").stdout)["kernels"]
        if kernels > case.max_kernels:
            return f"runs {kernels} kernels, not {case.max_kernels}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tdslc", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--flag", action="append", default=[], help="passed on to tdslc")
    parser.add_argument("--cases", type=Path, default=Path(__file__).parent)
    parser.add_argument("-j", type=int, default=2)
    args = parser.parse_intermixed_args()

    cases = {}
    for path in sorted(args.cases.glob("cases_*.py")):
        for case in runpy.run_path(str(path))["CASES"]:
            name = f"{path.stem.removeprefix('cases_')}/{case.name}"
            assert name not in cases, f"two cases are named {name}"
            if any(fnmatch.fnmatch(name, pattern) for pattern in args.patterns):
                cases[name] = case

    def passes(name: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            try:
                problem = failure(
                    cases[name], str(args.tdslc.absolute()), args.target, args.flag, Path(folder)
                )
            except (OSError, ValueError, KeyError, subprocess.TimeoutExpired) as error:
                problem = repr(error)
        if problem:
            print(f"FAIL {name}: {problem.strip()}", flush=True)
        return not problem

    with ThreadPoolExecutor(args.j) as pool:
        passed = sum(pool.map(passes, cases))
    print(f"{passed} of {len(cases)} pass on {args.target}")
    return 0 if cases and passed == len(cases) else 1


if __name__ == "__main__":
    sys.exit(main())
