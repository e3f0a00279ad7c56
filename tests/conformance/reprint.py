"""Checks that printed Tensor IR compiles again, and gives each case's results on `ref`.

usage: reprint.py TDSLC [PATTERN ...]
"""

import dataclasses
import fnmatch
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from case import Case
from run import failure


def reprint_failure(case: Case, tdslc: str, folder: Path) -> str | None:
    for name, text in {"case.tdsl": case.source, **case.files}.items():
        (folder / name).write_bytes(text.encode())
    entry = ["--entry", case.entry] if case.entry else []
    command = [tdslc, "explain", "case.tdsl", "--stage", "tensor", *entry]
    printed = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if printed.returncode:
        return f"explain has status {printed.returncode}: {printed.stderr[:300]}"
    return failure(dataclasses.replace(case, source=printed.stdout, files={}), tdslc, "ref", [], folder)


def main(tdslc: str, *patterns: str) -> int:
    passed = []
    for path in sorted(Path(__file__).parent.glob("cases_*.py")):
        for case in runpy.run_path(str(path))["CASES"]:
            name = f"{path.stem.removeprefix('cases_')}/{case.name}"
            if case.error_line or not any(fnmatch.fnmatch(name, pattern) for pattern in patterns or ["*"]):
                continue
            with tempfile.TemporaryDirectory() as folder:
                problem = reprint_failure(case, str(Path(tdslc).absolute()), Path(folder))
            if problem:
                print(f"FAIL {name}: {problem.strip()}", flush=True)
            passed.append(not problem)
    print(f"{sum(passed)} of {len(passed)} pass when printed and compiled again")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
