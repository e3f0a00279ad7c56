"""Builds each export without warnings, and puts it through checks.py. It reads TDSLC, CXX and NVCC."""

import argparse
import os
import pickle
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cases import ALIGNED, cases_for, size_names
from library import CXX, Description, build, exports_of, generate, gpu_flags, run

HERE = Path(__file__).parent
SOURCES = [
    HERE / "families.tdsl",
    HERE / "more_families.tdsl",
    HERE.parent / "contractions/contractions.tdsl",
    HERE.parent / "cpu/kernels.tdsl",
    *sorted(HERE.parent.glob("gpu_schedules/*.tdsl")),
]
SANITIZE = ["-O0", "-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
GPU_TOOLS = ["memcheck", "racecheck", "synccheck"]
# Each may take 17 GB.
GPU_PROCESSES = 4


def prepare(options: argparse.Namespace, source: Path, exports: list[Description], folder: Path) -> str:
    """Gives what went wrong."""
    flags = options.flag + (["--entry", exports[0]["name"]] if len(exports) == 1 else [])
    if options.fix:
        flags += [
            f"--fix={name}={ALIGNED[name]}"
            for name in {name for each in exports for name in size_names(each)}
        ]
    for_compiler = gpu_flags() if options.target == "cuda" else SANITIZE if options.sanitize else []
    try:
        build(generate(source, options.target, folder, flags), for_compiler)
        programs = [(export, list(cases_for(source, export, options.fix))) for export in exports]
    except RuntimeError as error:
        return f"FAIL {folder.name}: {str(error)[:3000]}"
    (folder / "cases").write_bytes(pickle.dumps((options.target, programs)))
    return ""


def can_watch(tool: str, folder: Path) -> bool:
    """compute-sanitizer fails on a graph's conditional nodes, in hand-written CUDA too."""
    return tool not in GPU_TOOLS or "repeat_while" not in next(folder.glob("*.tdsl.cu")).read_text()


def check(tool: str, folders: list[Path]) -> tuple[int, str]:
    """Gives the number of checks, and what went wrong."""
    wrapper = []
    if tool == "asan":
        runtime = run(*CXX, "-print-file-name=libasan.so").strip()
        wrapper = ["env", f"LD_PRELOAD={runtime}", "ASAN_OPTIONS=detect_leaks=0"]
    elif tool:
        wrapper = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", "--print-limit=3"]
    mode = "brief" if tool in GPU_TOOLS else "whole"
    command = [*wrapper, sys.executable, "-B", HERE / "checks.py", mode, *folders]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    count = len(re.findall(r"^trying ", done.stdout, re.M))
    remarks = re.sub(r"^trying .*\n(?=trying |FAIL )", "", done.stdout, flags=re.M)
    return count, f"FAIL {tool} with status {done.returncode}\n{remarks[:3000]}" if done.returncode else ""


def kernels_of(folder: Path) -> tuple[set[str], set[str]]:
    """Those that were generated, and those that ran."""
    text = "".join(path.read_text() for path in folder.glob("*.tdsl.c[cu]"))
    log = folder / "kernels"
    ran = log.read_text().split() if log.exists() else []
    return set(re.findall(r'TDSL_KERNEL_DONE\("(\w+)"\)', text)), set(ran)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "sources", nargs="*", type=Path, default=SOURCES, help="whose sizes are B, M, N and K"
    )
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--only", default="", help="a pattern for FILE.EXPORT")
    parser.add_argument("--sanitize", action="store_true", help="GCC's ASan and UBSan, or compute-sanitizer")
    parser.add_argument("--fix", action="store_true", help="build for fixed sizes")
    parser.add_argument("--flag", action="append", default=[], help="for tdslc: --flag=--tiny-tiles")
    options = parser.parse_args()
    # There are more threads than cores.
    os.environ["OMP_WAIT_POLICY"] = "passive"
    is_cuda = options.target == "cuda"
    tools = [""] if not options.sanitize else ["", *GPU_TOOLS] if is_cuda else ["asan"]
    cores = len(os.sched_getaffinity(0))

    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(cores) as pool:
        jobs = []
        for source in options.sources:
            exports = exports_of(source)
            named = {f"{source.stem}.{export['name']}": export for export in exports}
            if cores <= 2 and not options.only and not is_cuda:
                # With few cores, it pays to read the runtime's headers once.
                jobs.append((source, exports, Path(root, source.stem)))
            else:
                jobs += [
                    (source, [named[name]], Path(root, name))
                    for name in named
                    if re.search(options.only, name)
                ]
        problems = list(pool.map(lambda job: prepare(options, *job), jobs))
        ready = [job[2] for job, problem in zip(jobs, problems, strict=True) if not problem]
        shares = min(len(ready), GPU_PROCESSES if is_cuda else cores)
        runs = [
            (tool, [folder for folder in ready[first::shares] if can_watch(tool, folder)])
            for tool in tools
            for first in range(shares)
        ]
        results = list(pool.map(lambda each: check(*each), runs))
        kernels = [kernels_of(folder) for folder in ready]

    problems = [problem for problem in problems + [problem for _, problem in results] if problem]
    missed = [name for made, ran in kernels for name in sorted(made - ran)]
    print(*problems, f"never ran: {' '.join(missed) or 'none'}", sep="\n")
    print(
        f"{len(ready)} libraries, {sum(count for count, _ in results)} checks, "
        f"{sum(len(ran) for _, ran in kernels)} of {sum(len(made) for made, _ in kernels)} kernels: "
        + ("FAILED" if problems or not ready else "passed")
    )
    return 1 if problems or not ready else 0


if __name__ == "__main__":
    sys.exit(main())
