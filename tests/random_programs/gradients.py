"""Makes gradients of random programs in f64, which `tdslc test` also compares with finite differences."""

import random

from generate import SIZES, Program, Tensor


class Gradient(Program):
    lengths = dict.fromkeys(SIZES, (1, 2, 3, 4, 7, 8))

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.count = 0
        self.tensors = [Tensor(f"x{n}", self.shape(1)) for n in range(3)] + [Tensor("w", ["N", "K"])]
        inputs = [t.name for t in self.tensors]
        parameters = [f"{t.name}: f64[{', '.join(t.shape)}]" for t in self.tensors] + ["v: i32[M]"]
        lines = self.block(self.random.randint(1, 4), 2) + self.definition()
        results = [t.name for t in self.tensors[len(inputs) : -1] if self.chance(0.35)] + [
            self.tensors[-1].name
        ]
        body = "".join(f"  {line.replace('@virtual ', '')}\n" for line in lines)
        body = body.replace("i32", "f64").replace("i16", "f64").replace(" // 2", " / 2")
        self.source = f"def f({', '.join(parameters)}) -> ({', '.join(results)}) {{\n{body}}}\n"
        if self.chance(0.75):
            self.source += f"export def g = vjp(f, {', '.join(inputs)})\n"
        else:
            self.source += f"def g = vjp(f, x0, x2)\nexport def h = vjp(g, x0, x1, d_{results[-1]})\n"

    def subscript(self, extent: str, scope: dict[str, str], depth: int) -> tuple[str, bool]:
        if not scope or self.chance(0.75):
            return super().subscript(extent, scope, 0)
        a, b = self.random.choice(list(scope)), self.random.choice(list(scope))
        forms = [f"{a} + {b}", f"2 * {a} - {b}", f"3 * {a} + 1", f"{a}//2", f"{a} % 3", f"{a} * N + {b}"]
        return self.random.choice([*forms, f"(v[{a}] ?? 0) % {extent}"]), True

    def condition(self, scope: dict[str, str]) -> str:
        return super().condition(scope).replace(" % 3 > 0", " > 0.1")

    def reduction(self, scope: dict[str, str], depth: int) -> str:
        text = super().reduction(scope, depth).replace("argmax", self.random.choice(["prod", "logsumexp"]), 1)
        # A reduction of nothing may be infinite.
        return text if text.startswith("i32(sum") else f"clamp({text}, -9, 9)"

    def expression(self, scope: dict[str, str], depth: int) -> str:
        text = super().expression(scope, depth).replace(" ^ ", " * ")
        return self.random.choice(["{}"] * 4 + ["sin({})", "tanh({})", "sqrt({} ** 2 + 1)"]).format(text)
