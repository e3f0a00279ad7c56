"""Holds a target's functions to the language's bound, against the C library in 80-bit precision.

Every f16 and bf16 is tried, and a sample of f32 and f64. TDSLC names the compiler.
"""

import argparse
import ctypes
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

Wide = np.longdouble
Exact = Callable[..., np.ndarray]

# NumPy lacks these.
FROM_C = ["erf", "erfc", "lgamma"]
C_SOURCE = """
#include <math.h>
#define EACH(f) extern "C" void each_##f(long double* x, long n) { while (n--) x[n] = f##l(x[n]); }
EACH(erf) EACH(erfc) EACH(lgamma)
"""
UNARY = "cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"


class Function(NamedTuple):
    text: str  # of x and y
    exact: Exact
    ulp: float = 4  # one of 0.5 is correctly rounded
    may_flush: bool = False


class Format(NamedTuple):
    working: type  # in which it is computed, and saved
    digits: int
    least_exponent: int
    beyond: int  # the power of two that overflows

    def ulp(self, x: np.ndarray) -> np.ndarray:
        exponent = np.where(x == 0, self.least_exponent, np.frexp(x)[1] - 1)
        return np.ldexp(Wide(1), np.maximum(exponent, self.least_exponent) - self.digits + 1)

    def rounded(self, x: np.ndarray) -> np.ndarray:
        step = self.ulp(x)
        x = np.rint(x / step) * step
        return np.where(abs(x) >= np.ldexp(Wide(1), self.beyond), x * np.inf, x)


FORMATS = {
    "f16": Format(np.float32, 11, -14, 16),
    "bf16": Format(np.float32, 8, -126, 128),
    "f32": Format(np.float32, 24, -126, 128),
    "f64": Format(np.float64, 53, -1022, 1024),
}


def functions(folder: Path, target: str) -> list[Function]:
    compiler = os.environ.get("CXX", "c++").split()
    command = [*compiler, "-xc++", "-shared", "-fPIC", "-", "-o", str(folder / "wide.so")]
    subprocess.run(command, input=C_SOURCE, text=True, check=True)
    library = ctypes.CDLL(folder / "wide.so")

    def from_c(name: str) -> Exact:
        def exact(x: np.ndarray, _: np.ndarray) -> np.ndarray:
            values = x.copy()
            library[f"each_{name}"](values.ctypes, ctypes.c_long(values.size))
            return values

        return exact

    def from_numpy(name: str) -> Exact:
        return lambda x, _: getattr(np, name)(x)

    return [
        *(
            Function(f"{name}(x)", from_numpy(name), may_flush=name in ("exp", "exp2"))
            for name in UNARY.split()
        ),
        *(Function(f"{name}(x)", from_c(name)) for name in FROM_C),
        *(Function(f"{name}(x)", from_numpy(name), 0.5) for name in ("floor", "ceil", "trunc", "sqrt")),
        Function("round(x)", from_numpy("rint"), 0.5),
        Function("rsqrt(x)", lambda x, _: 1 / np.sqrt(x)),
        Function("x / y", np.divide, 0.5 if target in ("ref", "cpu") else 2),
        # Some x86 powl are wrong for an infinite base.
        Function("x ** y", lambda x, y: np.where(np.isinf(x), np.float64(x) ** np.float64(y), x**y)),
        Function("x ** 3", lambda x, _: x**3),
        Function("x ** -2", lambda x, _: 1 / x**2),
        Function("atan2(x, y)", np.arctan2),
        Function("hypot(x, y)", np.hypot),
    ]


def arguments(name: str, count: int, random: np.random.Generator) -> np.ndarray:
    if name == "f16":
        return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)
    if name == "bf16":
        return (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    kind = FORMATS[name].working
    limits, bits, part = np.finfo(kind), np.dtype(f"u{np.dtype(kind).itemsize}"), count // 4
    # Where functions vanish, overflow, underflow or have poles; the last are lgamma's negative zeros.
    ends = np.float64([limits.max, limits.tiny, limits.smallest_subnormal])
    marks = [*ends, *abs(np.log(ends)), *abs(np.log2(ends)), np.log(ends[0]) + np.log(2), *np.sqrt(ends)]
    marks += [*np.arange(0, 24, 0.5), *(np.pi / 2 * np.arange(1, 40)), 2.45702474, 2.74768265, 3.14358089]
    near = random.choice(marks, part) * (1 + random.normal(size=part) * 2.0 ** -random.uniform(2, 56, part))
    parts = [
        [0, -0.0, np.inf, -np.inf, np.nan, *marks, *np.negative(marks)],
        near * random.choice([-1, 1], part),
        random.integers(0, np.iinfo(bits).max, part, bits).view(kind),
        random.normal(size=part) * 2.0 ** random.uniform(-12, 22, part),
        random.uniform(-1, 1, part) * random.choice([1, 4, 30, 110, 760], part),
    ]
    return np.concatenate([np.asarray(each, kind) for each in parts])


def judge(function: Function, name: str, x: np.ndarray, y: np.ndarray, got: np.ndarray) -> tuple[float, str]:
    """Gives the largest error in ulp beyond the effect of the argument's roundings, and any failure."""
    result, working = FORMATS[name], FORMATS["f64" if name == "f64" else "f32"]
    x, y, got = Wide(x), Wide(y), Wide(got)
    exact = function.exact(x, y)
    differs = (got != result.rounded(exact)) & ~(np.isnan(got) & np.isnan(exact))
    x, y, got, exact = x[differs], y[differs], got[differs], exact[differs]

    low = high = exact
    if function.ulp == 4:
        sides = [function.exact(x + sign * np.ldexp(x, 1 - working.digits), y) for sign in (-1, 1)]
        low, high = np.fmin(exact, np.fmin(*sides)), np.fmax(exact, np.fmax(*sides))
        if function.text == "tan(x)":
            has_pole = sides[0] * np.sign(x) > sides[1] * np.sign(x)
            low, high = np.where(has_pole, -np.inf, low), np.where(has_pole, np.inf, high)
        # At a pole itself, nothing finite will do.
        low, high = np.where(np.isinf(exact), exact, low), np.where(np.isinf(exact), exact, high)
    # The wide reference has been rounded too.
    slack = (function.ulp if function.ulp > 0.5 else 2.0**-10) * working.ulp(exact)
    is_near = (result.rounded(low - slack) <= got) & (got <= result.rounded(high + slack))
    if result == working and function.ulp > 0.5:
        is_near &= np.isinf(got) | ((low - slack <= got) & (got <= high + slack))
    is_flushed = function.may_flush & (got == 0) & (low < np.finfo(working.working).tiny)
    is_wrong = ~(is_near | is_flushed) | np.isnan(exact)

    errors = np.maximum(low - got, got - high) / result.ulp(exact)
    worst = float(errors[np.isfinite(errors) & ~is_flushed].max(initial=0.5))
    if not is_wrong.any():
        return worst, ""
    at = np.flatnonzero(is_wrong)[np.argmax(np.nan_to_num(errors[is_wrong]))]
    place = f"x = {float(x[at])!r}" + (
        f", y = {float(y[at])!r}" if "y)" in function.text or function.text.endswith("y") else ""
    )
    return worst, (
        f"FAIL {name} {function.text} at {is_wrong.sum()} cells, with x in {float(x[is_wrong].min()):.4g}.."
        f"{float(x[is_wrong].max()):.4g}: {place} gives {float(got[at])!r}, not {float(exact[at])!r}"
    )


def check(
    options: argparse.Namespace, every: list[Function], name: str, folder: Path
) -> tuple[list[float], list[str]]:
    """Gives each function's largest error, and the failures."""
    random = np.random.default_rng(options.seed)
    x = arguments(name, options.count, random)
    y = random.permutation(x)
    if name in ("f32", "f64"):
        x, y = np.append(x, np.repeat(x[:8], 8)), np.append(y, np.tile(x[:8], 8))
    folder.mkdir()
    np.save(folder / "x.npy", x)
    np.save(folder / "y.npy", y)
    results = ", ".join(f"r{number}: {name}[N]" for number in range(len(every)))
    body = "".join(f"  r{number} = {function.text}\n" for number, function in enumerate(every))
    (folder / "each.tdsl").write_text(
        f"export def each(x: {name}[N], y: {name}[N]) -> ({results}) {{\n{body}}}\n"
    )
    command = [Path(os.environ["TDSLC"]).absolute(), "run", "each.tdsl", f"--target={options.target}"]
    subprocess.run(
        [*command, "x=x.npy", "y=y.npy", "-o", "."], cwd=folder, check=True, stdout=subprocess.DEVNULL
    )
    verdicts = [
        judge(function, name, x, y, np.load(folder / f"r{number}.npy"))
        for number, function in enumerate(every)
    ]
    return [worst for worst, _ in verdicts], [failure for _, failure in verdicts if failure]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target")
    parser.add_argument("--count", type=int, default=1 << 16, help="of f32 and of f64 arguments")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--types", nargs="+", choices=FORMATS, default=list(FORMATS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        every = functions(Path(root), options.target)
        with ThreadPoolExecutor(initializer=np.seterr, initargs=["ignore"]) as pool:
            found = list(pool.map(lambda name: check(options, every, name, Path(root, name)), options.types))
    for name, (errors, _) in zip(options.types, found, strict=True):
        worst = sorted(zip(errors, [function.text for function in every], strict=True), reverse=True)[:6]
        print(
            f"{options.target} {name}, most ulp:", ", ".join(f"{text} {error:.3g}" for error, text in worst)
        )
    failures = [failure for _, some in found for failure in some]
    print(*failures, "FAILED" if failures else "passed", sep="\n")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
