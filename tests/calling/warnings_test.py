"""GCC and Clang must read generated C++ without a warning.

The arguments are patterns of conformance cases, such as 'scan/*'. Each family's program is always read.
"""

import fnmatch
import runpy
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from library import WARNINGS, run, tdslc

HERE = Path(__file__).parent
CONFORMANCE = HERE.parent / "conformance"
COMPILERS = [["g++", "-fmax-errors=20"], ["clang++"]]
# Sources are read together, as the runtime's headers take most of the time.
BATCH = 50


def programs(patterns: list[str]) -> Iterator[tuple[str, dict[str, str]]]:
    yield "families", {"case.tdsl": (HERE / "families.tdsl").read_text()}
    sys.path.append(str(CONFORMANCE))
    for path in sorted(CONFORMANCE.glob("cases_*.py")) if patterns else []:
        topic = path.stem.removeprefix("cases_")
        for case in runpy.run_path(str(path))["CASES"]:
            if case.expect and any(fnmatch.fnmatch(f"{topic}/{case.name}", each) for each in patterns):
                yield f"{topic}.{case.name}", {"case.tdsl": case.source, **case.files}


def main(*patterns: str) -> int:
    failures, sources, seen = 0, [], set()
    with tempfile.TemporaryDirectory() as root:
        tdslc("runtime", "-o", root)
        for name, files in programs(list(patterns)):
            if files["case.tdsl"] in seen:
                continue
            seen.add(files["case.tdsl"])
            folder = Path(root, name)
            folder.mkdir()
            for file, text in files.items():
                (folder / file).write_bytes(text.encode())
            tdslc(folder / "case.tdsl", "--target=cpu", f"--namespace=case{len(sources)}", "-o", folder)
            sources.append(f'#include "{name}/case.tdsl.cc"\n')
        flags = [*WARNINGS, "-std=c++17", "-march=native", "-fopenmp", "-fsyntax-only", f"-I{root}"]
        for first in range(0, len(sources), BATCH):
            for compiler in COMPILERS:
                try:
                    run(*compiler, *flags, "-xc++", "-", given="".join(sources[first : first + BATCH]))
                except RuntimeError as error:
                    failures += 1
                    print(error, flush=True)
    print(f"{len(sources)} programs: {'FAILED' if failures else 'passed'}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
