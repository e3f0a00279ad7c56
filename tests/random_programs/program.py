"""What every kind of random program shares: its signature, its attributes and its gradient."""

import random
import re
from collections.abc import Sequence

FLOATS = ["f32", "f64", "bf16", "f16"]
INTEGERS = ["i32", "i64", "i8", "i16", "u8", "u16", "u32", "u64"]
COMPLEX = ["c64", "c128"]

# A program gets those that it calls.
HELPERS = {
    "soft": "def soft(a, b) = { m = max(a, b); m + log(exp(a - m) + exp(b - m)) }",
    "mix": "def mix(a, b) = a * 3 - b",
    "parity": "reducer parity(a, b) from 0 = a ^ b",
    "capped": "reducer capped(a, b) from 0 = min(a + b, 1000)",
    "length": "reducer length(a, b) from 0 = hypot(a, b)",
    "plus": "reducer plus(a, b) from 0 = a + b",
    "TAPS": "const TAPS = [[1, 0, -1], [2, 3, -2], [1, 0, 5]]",
    "turned": "def turned(x: T[*S], P: seq) -> (y) { y[*reorder_new_to_old(i, P)] = x[*i] }",
    "totals": "def totals(x: T[*B, N]) -> (s, d) {s[*b] = sum[i](x[*b, i]); d[*b, i] = x[*b, i] - s[*b]}",
    "flat": "def flat(x: T[*S]) -> (y) { y[(*i)] = x[*i] }",
    "bump": "def bump(inout x: T[*S]) { x[*i] += x[*reversed(reversed(i))] * 2 }",
    "nn": "import std.nn",
    "stats": "import std.stats",
    "blas": "import std.blas",
}


def cell(name: str, subscripts: Sequence[str]) -> str:
    return f"{name}[{', '.join(subscripts)}]" if subscripts else name


def widened(kind: str) -> str:
    return {"f16": "f32", "bf16": "f32", "i8": "i32", "i16": "i32", "u8": "i32", "u16": "i32"}.get(kind, kind)


class Program:
    """A program of one export. `lengths` has the values that each of its sizes may be given."""

    def __init__(self, generator: random.Random, is_gradient: bool) -> None:
        self.random = generator
        self.is_gradient = is_gradient
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.results: list[str] = []
        self.extents: dict[str, str] = {}  # by index
        self.lengths: dict[str, list[int]] = {}
        self.build()
        self.add_sizes()
        self.source = self.text()

    def build(self) -> None:
        raise NotImplementedError

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, *choices: str) -> str:
        return self.random.choice(choices)

    def float_type(self) -> str:
        return self.pick("f32", *FLOATS, "bf16")

    def any_type(self) -> str:
        if self.is_gradient or self.chance(0.5):
            return self.float_type()
        return self.pick("i32", "i32", *INTEGERS)

    def shuffled(self, indices: str, probability: float) -> str:
        return "".join(self.random.sample(indices, len(indices))) if self.chance(probability) else indices

    def parameter(self, kind: str, shape: Sequence[str], is_updated: bool = False) -> str:
        name = f"x{len(self.parameters)}"
        self.parameters.append(f"{'inout ' * is_updated}{name}: {kind}[{', '.join(shape)}]")
        return name

    def operand(self, kind: str, indices: str, turns: float = 0.25) -> str:
        """Adds a parameter, and gives its cell at the indices."""
        indices = self.shuffled(indices, turns)
        return cell(self.parameter(kind, [self.extents[index] for index in indices]), indices)

    def local(self, indices: str, value: str, kind: str = "") -> str:
        """Defines a tensor, and gives its cell at the indices."""
        name = f"t{len(self.lines)}"
        self.define(name, indices, value, kind)
        return cell(name, indices)

    def result(self, indices: str, value: str, kind: str = "") -> str:
        self.results.append(f"y{len(self.results)}")
        self.define(self.results[-1], indices, value, kind)
        return cell(self.results[-1], indices)

    def define(self, name: str, indices: str, value: str, kind: str) -> None:
        left = cell(name, [f"{index} in 0..{self.extents[index]}" for index in indices])
        self.lines.append(f"{left}{f': {kind}' * bool(kind)} = {value}")

    def add_sizes(self) -> None:
        """Makes a parameter of each size that no tensor binds, and forgets those that are not used."""
        head = ", ".join(self.parameters)
        words = set(re.findall(r"\w+", " ".join([head, *self.lines])))
        self.lengths = {size: values for size, values in self.lengths.items() if size in words}
        self.parameters += [
            f"{size}: size" for size in self.lengths if not re.search(rf"(\[|, ){size}[],]", head)
        ]

    def with_attributes(self) -> list[str]:
        written = [
            match[1] if (match := re.match(r" *(\w+)(\[|:| \S*=)", line)) else "" for line in self.lines
        ]
        share = self.random.choice([0, 0, 0.2, 0.6])
        # Virtual reductions nest inside their readers, which few lowerings expect.
        attributes = self.pick(("stored", "virtual"), ("virtual",))
        lines, is_scanned = [], False
        for place, (line, name) in enumerate(zip(self.lines, written, strict=True)):
            is_scanned = line.endswith("{") and "scan " in line or is_scanned and line.strip() != "}"
            is_local = name and name[0] != "x" and name not in self.results and name not in written[:place]
            is_updated = written.count(name) > 1 or f"bump({name})" in "".join(self.lines)
            if is_local and not is_scanned and self.chance(share):
                line = f"@{'stored' if is_updated else self.pick(*attributes)} {line.lstrip()}"
            lines.append(line)
        return lines

    def text(self) -> str:
        body = "".join(f"  {line}\n" for line in self.with_attributes())
        helpers = "".join(f"{text}\n" for name, text in HELPERS.items() if re.search(rf"\b{name}[([.]", body))
        results = f" -> ({', '.join(self.results)})" * bool(self.results)
        function = f"def f({', '.join(self.parameters)}){results} {{\n{body}}}\n"
        floats = re.findall(rf"(x\d+): (?:{'|'.join(FLOATS)})\b", function)
        if not (self.is_gradient and floats):
            return f"{helpers}export {function}"
        wanted = self.random.sample(floats, min(len(floats), self.random.randint(1, 3)))
        gradient = f"def g = vjp(f, {', '.join(wanted)})\n"
        if len(body) < 400 and self.chance(0.15):
            return f"{helpers}{function}{gradient}export def h = vjp(g, {self.pick(*floats)})\n"
        if self.results[0] == "loss":
            gradient = gradient.replace("vjp", "grad")
        return f"{helpers}{function}export {gradient}"
