"""Lifts random loop nests on unsigned integers, where the original's results must be met exactly.

`random_loops_test.py FIRST_SEED COUNT` tries others.
"""

import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

SIZES = [1, 2, 5, 6, 7, 8, 9, 12]
HEADS = {
    "rows": "unsigned a[n][n], unsigned b[n][n], unsigned x[n], unsigned y[n]",
    "flat": "unsigned* a, unsigned* b, unsigned* x, unsigned* y",
}


class Generator:
    """Every index lies in 0..n. Those of `inner` lie in 1..n - 1, and so have neighbours."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.style = self.pick(list(HEADS))
        self.indices, self.inner, self.scalars = [], set(), ["s", "t"]
        # With few arrays, most statements depend on each other.
        self.arrays = self.pick(["a", "x", "ax", "xy", "abx", "abxy", "xyw"])

    def subscript(self):
        name = self.pick(self.indices + self.indices[-2:])
        near = [f"{name} - 1", f"{name} + 1"] * 3 if name in self.inner else []
        rare = ["0", "n - 1", f"n - 1 - {name}", f"{name} / 2", f"({name} + 1) % n", f"x[{name}] % n"]
        return self.pick([name] * 4 + near + [self.pick(rare)])

    def cell(self):
        if not self.indices or self.random.random() < 0.25:
            return self.pick(self.scalars)
        array = self.pick(self.arrays)
        if array in "xyw":
            return f"{array}[{self.subscript()}]"
        row, column = self.subscript(), self.subscript()
        return f"{array}[{row}][{column}]" if self.style == "rows" else f"{array}[({row}) * n + {column}]"

    def value(self, depth=2):
        kind = self.random.randrange(10) if depth else 0
        if kind < 4:
            return self.cell()
        if kind == 4:
            return self.pick(["0", "1", "7", "k", *self.indices])
        if kind == 5:
            return f"({self.condition()} ? {self.value(depth - 1)} : {self.value(depth - 1)})"
        return f"({self.value(depth - 1)} {self.pick('++-*^')} {self.value(depth - 1)})"

    def condition(self):
        on_data = self.pick([f"({self.cell()} & 2)", f"{self.cell()} < {self.cell()}"])
        if not self.indices:
            return on_data
        other = self.pick(["2", "n / 2", *self.indices])
        on_indices = f"{self.pick(self.indices)} {self.pick(['<', '>=', '==', '!='])} {other}"
        return self.pick(
            [on_data, on_data, on_indices, f"({on_indices} {self.pick(['&&', '||'])} {on_data})"]
        )

    def loop(self):
        name = "ijl"[len(self.indices)]
        ranges = [("0", "n"), ("0", "n"), ("1", "n - 1"), ("1", "n - 1")]
        for outer in self.indices:
            ranges += [self.pick([("0", outer), (outer, "n"), (f"{outer} + 1", "n"), ("0", f"{outer} + 1")])]
        begin, end = self.pick(ranges)
        up, down = (
            f"{name} = {begin}; {name} < {end}; {name}",
            f"{name} = {end} - 1; {name} >= {begin}; {name}",
        )
        head = self.pick([f"{up}++"] * 5 + [f"{down}--", f"{down}--", f"{up} += 2"])
        self.indices.append(name)
        (self.inner.add if begin == "1" else self.inner.discard)(name)
        body = self.block()
        self.indices.pop()
        return f"for (int {head}) {body}"

    def statement(self):
        kind = self.random.randrange(20)
        if kind < [16, 8, 2, 0][len(self.indices)]:
            return self.loop()
        target = self.cell()
        if kind < 14:
            return f"{target} {self.pick(['=', '=', '=', '+=', '+=', '-=', '*='])} {self.value()};"
        if kind == 14:
            other = self.cell()
            return f"if ({other} > {target}) {target} = {other};"
        if kind == 15:
            return self.pick(["k++;", "k += 2;", f"{target} = k++;"])
        if kind == 16:
            name, value = f"v{self.random.randrange(10**6)}", self.value()
            self.scalars.append(name)
            return f"unsigned {name} = {value};"
        if kind == 17 and self.indices:
            return f"if ({self.condition()}) continue;"
        return f"if ({self.condition()}) {self.block()}" + (f" else {self.block()}" if kind == 18 else "")

    def block(self):
        count = len(self.scalars)
        statements = [self.statement() for _ in range(self.pick([1, 1, 1, 2, 2, 3]))]
        del self.scalars[count:]
        return "{\n" + "\n".join(statements) + "\n}"

    def function(self):
        return (
            f"unsigned f(int n, {HEADS[self.style]}) {{\nunsigned s = 1, t = 2, w[n];\nint k = 0;\n"
            f"for (int i = 0; i < n; i++) w[i] = i;\n{self.loop()}\n{self.block()}\n"
            f"return {self.pick(['s', 't', 's + t + k', '0'])};\n}}\n"
        )


def main(first="0", count="16"):
    outcomes = {"lifted": 0, "refused": 0, "wrong": 0}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(int(first), int(first) + int(count)):
            source = Path(folder, "f.c")
            source.write_text(Generator(seed).function())
            command = [
                os.environ["TDSLC"],
                "lift",
                source,
                "--target=ref",
                f"--size=n={SIZES[seed % len(SIZES)]}",
            ]
            done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
            is_refused = (
                done.returncode == 1 and "cannot lift" in done.stderr and "TDSL refuses" not in done.stderr
            )
            outcome = "refused" if is_refused else "wrong" if done.returncode else "lifted"
            outcomes[outcome] += 1
            if outcome == "wrong":
                print(f"seed {seed}:\n{source.read_text()}{done.stderr}", flush=True)
    print(outcomes)
    return outcomes["wrong"] > 0 or outcomes["refused"] > outcomes["lifted"]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
