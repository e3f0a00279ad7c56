"""Random expressions of a given type, over all of the language's operations."""

import re
from dataclasses import dataclass

from program import COMPLEX, FLOATS, INTEGERS, Program, cell, widened

INDICES = "ijklmnpqr"
Scope = dict[str, str]  # each index's extent

# In a form, these capitals stand for new expressions: X of the form's own type, B a bool, I an integer,
# F a float, Z a complex value, C a constant, S a seed and its counters. T is the form's type.
FORMS = {
    "number": """
        (X + X); (X - X); (X * X); (X + X); (X * X); (-X); (X * C); (X + C); (B ? X : X);
        (B ? X : T(C)); (X ** 2); mix(X, X); (X * B)""",
    "real": """
        max(X, X); min(X, X); max(X, C); min(X, X, X); clamp(X, 1, 3); abs(X); sign(X); (X // X);
        (X % X); (X % 3); (X // 4)""",
    "integer": """
        (X ^ X); (X & X); (X | X); (~X); (X << (I & 7)); (X >> I); (X >> 3); (X << I); T(popcount(I));
        T(clz(I)); T(F * 9); T(I); T(random_bits(S)); T(bitcast(f32(F), u32)); (X % 7); (X // 7);
        (X ** 3)""",
    "float": """
        (X / (abs(X) + 1)); (X / X); (X / 3); exp(X / 4); exp(-abs(X)); exp2(min(X, 9)); expm1(X / 4);
        log(abs(X) + 0.5); log(X); log2(X ** 2 + 2); log10(X ** 2 + 2); log1p(abs(X)); sqrt(X ** 2 + 1);
        sqrt(X); rsqrt(X ** 2 + 1); cbrt(X); sin(X); cos(X); tan(X / 4); asin(tanh(X) / 2);
        acos(sin(X) / 2); atan(X); atan2(X, X); sinh(X / 4); cosh(X / 4); tanh(X); tanh(X); erf(X);
        erfc(X); lgamma(abs(X) + 3); hypot(X, X); copysign(X, X); fma(X, X, X); floor(X); ceil(X);
        round(X); trunc(X); ((abs(X) + 1) ** sin(X)); soft(X, X); ((X ** 2 + 1) ** -2); T(bf16(X));
        T(f16(X)); T(tf32(f32(X))); T(uniform(S)); T(normal(S)); (X + T(I % 5)); (X * (I % 3));
        stop_grad(X); (X * 0.1); (X + pi); (uniform(S) < 0.5 ? X : 0); T(real(Z)); T(abs(Z)); T(imag(Z))""",
    "complex": """
        (X / X); conj(X); exp(X / 4); log(X); sqrt(X); (X ** X); T(complex(f32(F), f32(F))); (X * 2j);
        (X * f32(F)); (X ** -1)""",
    "bool": """
        (F < F); (F >= 0.25); (F > 0); (I == I); (I % 3 != 0); (I < I); (0 <= I < 99); (B and B);
        (B or B); (not B); (B ^ B); (B == B); bool(I & 1); isnan(F); isfinite(F); isinf(F); (F != F);
        (B ? B : B); (Z == Z)""",
}
REDUCTIONS = {
    "number": "sum(X); sum(X); sum(X * X); sum(X * X); plus(X); prod(X); sum(B ? X : 0)",
    "real": "max(X); min(X); min(X + X)",
    "integer": "parity(X); capped(X & 15); sum(B); argmax(F); argmin(I); argmax(I)",
    "float": "mean(X); logsumexp(X); length(abs(X)); prod(1 + tanh(X) / 4); sum(exp(-abs(X)))",
    "complex": "mean(X); sum(X * conj(X))",
    "bool": "any(B); all(B)",
}
NOT_DIFFERENTIABLE = re.compile(r"plus|length|Z|lgamma")


@dataclass
class Tensor:
    name: str
    kind: str
    shape: list[str]
    is_writable: bool = False


def classes_of(kind: str) -> list[str]:
    if kind == "bool":
        return ["bool"]
    if kind in COMPLEX:
        return ["number", "complex"]
    return ["number", "real", "float" if kind in FLOATS else "integer"]


class Expressions(Program):
    """Each expression's widened type is the one that is asked for."""

    tensors: list[Tensor]
    kinds: list[str]  # the element types that this program prefers
    rounds: list[str]  # the counters of the repeats around the statement

    def extent(self) -> str:
        if self.chance(0.85):
            return self.pick("M", "N", "K")
        return self.pick("1", "3", "4", "8", "12", "(N + 1)", "(2 * K)", "(M + K)")

    def kind_among(self, kinds: list[str]) -> str:
        return self.pick(*([kind for kind in self.kinds if kind in kinds] or kinds[:2]))

    def new_input(self, kind: str, shape: list[str]) -> Tensor:
        is_updated = not self.is_gradient and self.chance(0.2)
        name = self.parameter(kind, shape, is_updated)
        if not shape and not is_updated and self.chance(0.6):
            self.parameters[-1] = f"{name}: {kind}"
        self.tensors.insert(0, Tensor(name, kind, shape, is_updated))
        return self.tensors[0]

    def subscript(self, extent: str, scope: Scope, depth: int) -> tuple[str, bool]:
        """A subscript, and whether it may be out of bounds."""
        fitting = [index for index, size in scope.items() if size == extent]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting), False
        a, b = (
            self.random.choice(indices or ["1"]) for indices in (fitting or [*scope], [*scope, *self.rounds])
        )
        safe = [f"({a} * 3 + 1) % {extent}", f"clamp({a} - {b}, 0, {extent} - 1)", f"({a} + {b}) % {extent}"]
        safe += [f"{extent} - 1 - {a}", f"{a} // 2"] * bool(fitting)
        unsafe = [f"{a} - 1", f"{a} + 1", f"{a} + {b}", f"2 * {a} - {b}", f"{a} * 2", f"{a} % 3"]
        if not scope:
            unsafe = [f"{extent} - 1", f"{extent} - 2"]
        if depth > 0 and self.chance(0.4):
            data = self.read(widened(self.kind_among(INTEGERS)), scope, 0)
            safe, unsafe = [f"i64({data}) % {extent}"], [f"{data} % 11 - 1", data]
        return (self.pick(*safe), False) if self.chance(0.5) else (self.pick(*unsafe), True)

    def read(self, kind: str, scope: Scope, depth: int) -> str:
        alike = [t for t in self.tensors if classes_of(t.kind) == classes_of(kind) or self.chance(0.15)]
        fitting = [t for t in alike if set(t.shape) <= set(scope.values()) or self.chance(0.2)]
        if fitting and self.chance(0.75 if len(self.parameters) < 5 else 0.95):
            tensor = self.random.choice(fitting[-2:] if self.chance(0.6) else fitting)
        else:
            shape = [extent for extent in scope.values() if self.chance(0.8)][-3:]
            stored = self.kind_among([kind] + [each for each in FLOATS + INTEGERS if widened(each) == kind])
            tensor = self.new_input(stored, shape[::-1] if self.chance(0.2) else shape)
        subscripts = [self.subscript(extent, scope, depth) for extent in tensor.shape]
        text = cell(tensor.name, [subscript for subscript, _ in subscripts])
        if any(is_unsafe for _, is_unsafe in subscripts):
            text = f"({text} ?? {'true' if tensor.kind == 'bool' else self.pick('0', '3')})"
        if widened(tensor.kind) == kind:
            return text
        return (
            f"{kind}(real({text}))" if tensor.kind in COMPLEX and kind not in COMPLEX else f"{kind}({text})"
        )

    def leaf(self, kind: str, scope: Scope, depth: int) -> str:
        indices = [*scope, *self.rounds]
        if not indices or self.chance(0.5 if kind == "bool" else 0.9):
            return (
                self.read(kind, scope, depth)
                if kind != "bool" or self.chance(0.3)
                else self.form(kind, scope, 0)
            )
        a, b = self.pick(*indices), self.pick(*indices, "2", "N - 2")
        if kind == "bool":
            return self.pick(f"({a} < {b})", f"({a} >= {b})", f"({a} != {b})", f"(({a} + {b}) % 3 == 0)")
        return (
            f"{kind}({self.pick(a, f'{a} - {b}', 'N', f'TAPS[{a} % 3, ({b}) % 3]', f'[2, {a}, 7][{a} % 3]')})"
        )

    def filled(self, form: str, kind: str, scope: Scope, depth: int) -> str:
        types = {"X": kind, "B": "bool", "Z": self.kind_among(COMPLEX)}
        types |= {"I": widened(self.kind_among(INTEGERS)), "F": widened(self.kind_among(FLOATS))}

        def fill(match: re.Match[str]) -> str:
            if match[0] in types:
                return self.expression(types[match[0]], scope, depth)
            if match[0] == "S":
                counters = [index for index in scope if self.chance(0.9)][-3:] + self.rounds[:1]
                return ", ".join([self.pick("7", "N"), *(counters or ["1"])]) + self.pick(
                    "", "", " + 3", " - 5"
                )
            return kind if match[0] == "T" else self.pick("0", "1", "2", "5")

        return re.sub(r"\b[XBIFZCST]\b", fill, form)

    def draw(self, table: dict[str, str], kind: str) -> str:
        forms = [form.strip() for form in table[self.pick(*classes_of(kind))].split(";")]
        has_complex = any(each in COMPLEX for each in self.kinds)
        forms = [form for form in forms if has_complex or "Z" not in form]
        return self.pick(
            *[form for form in forms if not (self.is_gradient and NOT_DIFFERENTIABLE.search(form))]
        )

    def form(self, kind: str, scope: Scope, depth: int) -> str:
        return self.filled(self.draw(FORMS, kind), kind, scope, depth)

    def range_of(self, extent: str, scope: Scope) -> str:
        if self.chance(0.7):
            return f"0..{extent}"
        ranges = [f"1..{extent}", f"0..{extent} - 1", f"0..{extent} // 2"]
        for other in (index for index, size in scope.items() if size == extent):
            ranges += [f"0..{other} + 1", f"{other}..{extent}", f"max({other} - 2, 0)..{other}"]
        if self.chance(0.25):
            first, last = (f"i64({self.read('i32', scope, 0)}) % ({extent} + 1)" for _ in range(2))
            ranges = [f"{first}..{last}", f"0..{last}"]
        return self.pick(*ranges)

    def reduction(self, kind: str, scope: Scope, depth: int) -> str:
        reducer, term = self.draw(REDUCTIONS, kind).split("(", 1)
        inner, ranges = dict(scope), []
        for _ in range(2 if len(scope) < 3 and "arg" not in reducer and self.chance(0.25) else 1):
            index, extent = next(index for index in INDICES if index not in inner), self.extent()
            ranges.append(f"{index} in {self.range_of(extent, inner)}")
            inner[index] = extent
        text = f"{reducer}[{', '.join(ranges)}]({self.filled(term, kind, inner, depth)}"
        if (
            kind in FLOATS
            and reducer in ("max", "min", "logsumexp")
            and self.chance(0.9 if self.is_gradient else 0.5)
        ):
            return f"clamp({text}, -9, 9)"  # a reduction of nothing is infinite
        return text if "X" in term or kind == "bool" else f"{kind}({text})"

    def expression(self, kind: str, scope: Scope, depth: int) -> str:
        roll = self.random.random()
        if depth <= 0 or roll < 0.2:
            return self.leaf(kind, scope, depth)
        if roll < 0.42 and len(scope) < 4:
            return self.reduction(kind, scope, depth - 1)
        return self.form(kind, scope, depth - 1)
