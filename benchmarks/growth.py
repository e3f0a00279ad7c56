#!/usr/bin/env python3
"""Measures how the compiler's time and memory grow with a program's statements.

Fails if the larger program of a shape takes 10 s or 500 MB, or twice the smaller one's time a statement.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench import command_line

LIMIT_SECONDS = 10
LIMIT_MB = 500
LIMIT_RATIO = 2
DEEPEST_CALL = 100


def export(statements: list[str], result: str) -> str:
    body = "".join(f"  {statement}\n" for statement in statements)
    return f"export def f(t0: f32[N]) -> (y: f32[N]) {{\n{body}  y = {result}\n}}\n"


def chain(count: int) -> str:
    return export([f"t{k + 1} = t{k} * 0.5 + {k}" for k in range(count)], f"t{count}")


def diamonds(count: int) -> str:
    rungs = count // 3
    statements = []
    for k in range(rungs):
        statements += [f"a{k} = t{k} + {k}", f"b{k} = t{k} * 0.5", f"t{k + 1} = a{k} * b{k}"]
    return export(statements, f"t{rungs}")


def wide_sum(count: int) -> str:
    terms = [f"t{k + 1}" for k in range(count)]
    return export([f"{term} = t0 * {k + 2}" for k, term in enumerate(terms)], " + ".join(terms))


def deep_calls(count: int) -> str:
    header = "def level{}(x: f32[N]) -> (y: f32[N])"
    functions = [header.format(0) + " { y = x + 1 }\n"]
    functions += [
        f"{header.format(k)} {{ y = level{k - 1}(x) * 0.5 + {k} }}\n" for k in range(1, DEEPEST_CALL)
    ]
    calls = count // DEEPEST_CALL
    statements = [f"t{k + 1} = level{DEEPEST_CALL - 1}(t{k})" for k in range(calls)]
    return "".join(functions) + export(statements, f"t{calls}")


def updates(count: int) -> str:
    return export(["u = t0", *(f"u[i] += t0[i] * {k} if i > {k}" for k in range(count))], "u")


def gradient(count: int) -> str:
    """Half of the statements are the gradient's."""
    forward = export([f"t{k + 1} = tanh(t{k}) * 0.5 + {k}" for k in range(count // 2)], f"t{count // 2}")
    return forward.removeprefix("export ") + "export def g = vjp(f, t0)\n"


SHAPES: list[Callable[[int], str]] = [chain, diamonds, wide_sum, deep_calls, updates, gradient]


def measure(tdslc: str, target: str, source: str) -> tuple[float, float]:
    """The seconds of processor time that compiling takes, and its peak of memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "program.tdsl"
        path.write_text(source)
        process = subprocess.Popen([tdslc, path, "--target", target, "-o", folder])
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"tdslc ended with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("--statements", type=int, nargs=2, default=[1000, 10000])
    args = parser.parse_args()

    passes = True
    for shape in SHAPES:
        results = [measure(args.tdslc, args.target, shape(count)) for count in args.statements]
        columns = "".join(f"{seconds:8.2f} s{megabytes:6.0f} MB" for seconds, megabytes in results)
        (small_seconds, _), (seconds, megabytes) = results
        ratio = (seconds / args.statements[1]) / (small_seconds / args.statements[0])
        print(f"{shape.__name__:12}{columns}{ratio:6.2f} x the time a statement", flush=True)
        passes &= seconds < LIMIT_SECONDS and megabytes < LIMIT_MB and ratio < LIMIT_RATIO
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
