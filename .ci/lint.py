"""Runs the linters, or those that are named, on every file that git does not ignore."""

import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ENVIRONMENT = Path(os.environ["CONDA_PREFIX"])


def files(*patterns: str) -> list[str]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", *patterns]
    listed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split("\0")
    return [path for path in listed if Path(path).is_file()]


def passes(*command: str) -> bool:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)
    if done.returncode:
        print(done.stdout, flush=True)
    return done.returncode == 0


def by_folder(paths: list[str]) -> list[list[str]]:
    folders = defaultdict(list)
    for path in paths:
        folders[Path(path).parent].append(path)
    return list(folders.values())


def clang_format() -> bool:
    return passes("clang-format", "--dry-run", "--Werror", *files("*.h", "*.c", "*.cc", "*.cu", "*.cuh"))


def private_names(path: str) -> dict[str, str]:
    """Roughly, a file's `main` and the names in its unnamed namespaces, each with what it stands for."""
    text = Path(path).read_text()
    private = "".join(re.findall(r"^namespace \{$.*?^\}  // namespace$", text, re.M | re.S))
    declared = re.findall(
        r"^(?!TEST|namespace|template|using)\w[^=({;\n]*?(\w+)(?: : .*)? ?[=({;[]", private, re.M
    )
    aliases = dict(re.findall(r"^using (\w+) = (.*)", private, re.M))
    return dict.fromkeys(declared + re.findall(r"^int (main)\(", text, re.M), path) | aliases


def batches(paths: list[str]) -> list[list[str]]:
    """Groups of files that should compile as one."""
    groups: list[tuple[dict[str, str], list[str]]] = []
    for path in paths:
        names = private_names(path)
        for taken, members in groups:
            if all(taken.get(name, meaning) == meaning for name, meaning in names.items()):
                taken.update(names)
                members.append(path)
                break
        else:
            groups.append((names, [path]))
    return [members for _, members in groups]


def tidy_passes(paths: list[str], flags: list[str]) -> bool:
    """Most of the time goes to library headers, so files are read together, unless their names clash."""
    included = [f"-include./{path}" for path in paths[:-1]]
    # Several folders generate a header of one name, so a file's own comes first.
    own = f"-isystembazel-bin/{Path(paths[-1]).parent}"
    command = ["clang-tidy", "--quiet", paths[-1], "--", own, *flags, *included]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if len(paths) > 1 and "[clang-diagnostic-error]" in done.stdout:
        clashing = [path for path in paths if re.search(rf"{path}:.*clang-diagnostic-error", done.stdout)]
        rest = [path for path in paths if path not in clashing]
        groups = [clashing, rest] if clashing and rest else [paths[::2], paths[1::2]]
        return all([tidy_passes(group, flags) for group in groups])
    if done.returncode:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def clang_tidy() -> bool:
    # Sources include generated headers.
    if not passes("./dev", "bazel", "build", "//..."):
        return False
    groups = [group for folder in by_folder(files("*.cc")) for group in batches(folder)]
    generated = sorted({f"bazel-bin/{Path(path).parent}" for path in files("*.tdsl")})
    libraries = ["include", "include/antlr4-runtime", "targets/x86_64-linux/include"]
    (gcc,) = ENVIRONMENT.glob("lib/gcc/x86_64-conda-linux-gnu/*/crtbegin.o")
    flags = [
        "-std=c++20",
        "-march=native",
        "-w",
        "--target=x86_64-conda-linux-gnu",
        f"--sysroot={ENVIRONMENT}/x86_64-conda-linux-gnu/sysroot",
        f"--gcc-install-dir={gcc.parent}",
        # For GCC's omp.h, which gives this attribute arguments that Clang refuses.
        f"-idirafter{gcc.parent}/include",
        "-D__malloc__(...)=",
        "-I.",
        *(f"-isystem{folder}" for folder in ["bazel-bin", *generated]),
        *(f"-isystem{ENVIRONMENT / folder}" for folder in libraries),
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(lambda group: tidy_passes(group, flags), groups)))


def buildifier() -> bool:
    return passes(
        "buildifier", "-mode=check", "-lint=warn", *files("*.bazel", "*.bzl", "*.BUILD", "WORKSPACE")
    )


def tdslc_fmt() -> bool:
    return passes("./dev", "build") and passes("bazel-bin/compiler/tdslc", "fmt", "--check", *files("*.tdsl"))


def ruff() -> bool:
    return passes("ruff", "check", *files("*.py")) & passes("ruff", "format", "--check", *files("*.py"))


def mypy() -> bool:
    # Scripts import their neighbours, so each folder is checked as a root of its own.
    sources = files("*.py", ":!tests/", ":!*_test.py")
    with tempfile.TemporaryDirectory() as cache:
        return all([passes("mypy", "--cache-dir", cache, *folder) for folder in by_folder(sources)])


def main() -> int:
    tools: list[Callable[[], bool]] = [clang_format, buildifier, ruff, mypy, tdslc_fmt, clang_tidy]
    named = {tool.__name__.replace("_", "-"): tool for tool in tools}
    if unknown := set(sys.argv[1:]) - set(named):
        sys.exit(f"no linter is named {', '.join(unknown)}; choose from {', '.join(named)}")
    results = {name: named[name]() for name in sys.argv[1:] or named}
    for name, passed in results.items():
        print(f"lint:{name} {'PASSED' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
