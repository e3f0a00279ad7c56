"""Makes valid programs at random, in integers, so that every order of evaluation gives the same results."""

import random
from dataclasses import dataclass

SIZES = ["M", "N", "K"]
INDICES = ["i", "j", "k", "l", "m", "n", "p", "q", "r"]


@dataclass
class Tensor:
    name: str
    shape: list[str]
    writable: bool = False


class Program:
    lengths: dict[str, tuple[int, ...]] = dict.fromkeys(SIZES, (1, 2, 3, 7, 8, 16, 19, 32, 40))

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.count = 0
        self.tensors = [Tensor(f"x{n}", self.shape(1), self.chance(0.3)) for n in range(3)]
        self.tensors += [Tensor("v", ["M"]), Tensor("w", ["N", "K"], self.chance(0.3))]
        types = ["i32", "i32", "i32", "i16", "u8", "i64"]
        parameters = [
            f"{'inout ' * t.writable}{t.name}: {self.random.choice(types)}[{', '.join(t.shape)}]"
            for t in self.tensors
        ]
        inputs = len(self.tensors)
        lines = self.block(self.random.randint(2, 7), 0) + self.definition()
        results = [t.name for t in self.tensors[inputs:-1] if self.chance(0.35)] + [self.tensors[-1].name]
        lines = [
            line.replace("@virtual ", "") if self.is_fixed(line, lines, results) else line for line in lines
        ]
        body = "".join(f"  {line}\n" for line in lines)
        self.source = f"export def f({', '.join(parameters)}) -> ({', '.join(results)}) {{\n{body}}}\n"

    @staticmethod
    def is_fixed(line: str, lines: list[str], results: list[str]) -> bool:
        """Whether a line defines a result, or a local that is updated, neither of which can be virtual."""
        name = line.strip().removeprefix("@virtual ").split("[")[0].split(":")[0].split(" ")[0]
        return name in results or any(other.strip().startswith((f"{name}[", f"{name} ")) for other in lines)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def shape(self, lowest_rank: int) -> list[str]:
        return [self.random.choice(SIZES) for _ in range(self.random.choice([lowest_rank, 1, 2, 2, 2, 3]))]

    def subscript(self, extent: str, scope: dict[str, str], depth: int) -> tuple[str, bool]:
        """A subscript, and whether it may be out of bounds."""
        fitting = [index for index, size in scope.items() if size == extent]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting), False
        index = self.random.choice(fitting or list(scope) or ["1"])
        choices = [
            (f"{index} + {self.random.choice([-2, -1, 1])}", True),
            (f"({index} * 3 + 1) % {extent}", False),
        ]
        if fitting:
            choices.append((f"{extent} - 1 - {index}", False))
        if depth > 0:
            choices.append((f"i64({self.read(scope, 0)}) % {extent}", False))
        return self.random.choice(choices)

    def read(self, scope: dict[str, str], depth: int) -> str:
        fitting = [t for t in self.tensors if set(t.shape) <= set(scope.values())]
        candidates = fitting if fitting and self.chance(0.9) else self.tensors
        tensor = self.random.choice(candidates[-3:] if self.chance(0.5) else candidates)
        if not tensor.shape:
            return tensor.name
        subscripts = [self.subscript(extent, scope, depth) for extent in tensor.shape]
        text = f"{tensor.name}[{', '.join(subscript for subscript, _ in subscripts)}]"
        return f"({text} ?? 3)" if any(is_unsafe for _, is_unsafe in subscripts) else text

    def condition(self, scope: dict[str, str]) -> str:
        if scope and self.chance(0.5):
            return (
                f"{self.random.choice(list(scope))} {self.random.choice(['<', '>=', '!='])} "
                + self.random.choice([*scope, "2"])
            )
        return f"{self.read(scope, 0)} % 3 > 0"

    def reduction(self, scope: dict[str, str], depth: int) -> str:
        inner, ranges = dict(scope), []
        for _ in range(self.random.choice([1, 1, 1, 2]) if len(scope) < 3 else 1):
            index, size = INDICES[len(inner)], self.random.choice(SIZES)
            ends = [f"{other} + 1" for other, extent in inner.items() if extent == size]
            ranges.append(
                f"{index} in {self.random.choice([0] * 7 + [1])}..{self.random.choice([size] * 6 + ends)}"
            )
            inner[index] = size
        reducer = self.random.choice(
            ["sum", "sum", "sum", "max", "min", "argmax" if len(ranges) == 1 else "sum"]
        )
        is_product = self.chance(0.4)
        term = (
            f"{self.read(inner, 0)} * {self.read(inner, 0)}" if is_product else self.expression(inner, depth)
        )
        return f"i32({reducer}[{', '.join(ranges)}]({term}))"

    def expression(self, scope: dict[str, str], depth: int) -> str:
        roll = self.random.random()
        if depth == 0 or roll < 0.15:
            return (
                f"i32({self.random.choice(list(scope))})"
                if scope and self.chance(0.1)
                else self.read(scope, depth)
            )
        if roll < 0.45 and len(scope) < 4:
            return self.reduction(scope, depth - 1)
        left, right = self.expression(scope, depth - 1), self.expression(scope, depth - 1)
        if roll < 0.55:
            return f"({self.condition(scope)} ? {left} : {right})"
        return self.random.choice(["({} + {})", "({} - {})", "({} * {})", "({} ^ {})", "max({}, {})"]).format(
            left, right
        )

    def new_tensor(self, lowest_rank: int) -> tuple[Tensor, dict[str, str]]:
        self.count += 1
        tensor = Tensor(f"t{self.count}", self.shape(lowest_rank), True)
        return tensor, dict(zip(INDICES, tensor.shape, strict=False))

    def definition(self) -> list[str]:
        tensor, scope = self.new_tensor(0)
        left = f"[{', '.join(f'{index} in 0..{size}' for index, size in scope.items())}]" if scope else ""
        attribute = self.random.choice([""] * 6 + ["@stored ", "@virtual "])
        kind = self.random.choice(["i32"] * 4 + ["i16"])
        line = f"{attribute}{tensor.name}{left}: {kind} = {self.expression(scope, 2)}"
        self.tensors.append(tensor)
        return [line]

    def update(self) -> list[str]:
        writable = [t for t in self.tensors if t.writable]
        if not writable:
            return self.definition()
        tensor = self.random.choice(writable)
        scope = dict(zip(INDICES, tensor.shape, strict=False))
        subscripts = [f"{index} in 0..{size}" for index, size in scope.items()]
        operators = ["=", "=", "+=", "max="]
        if scope and self.chance(0.3):
            axis = self.random.randrange(len(scope))
            del scope[INDICES[axis]]
            subscripts[axis] = self.random.choice(["0", f"{tensor.shape[axis]} - 1"])
            scope = dict(zip(INDICES, scope.values(), strict=False))
            names = iter(scope)
            subscripts = [
                f"{next(names)} in 0..{size}" if n != axis else subscripts[n]
                for n, size in enumerate(tensor.shape)
            ]
        elif scope and self.chance(0.4):
            scope["i"], operators = "M", ["+=", "min=", "*="]
            subscripts[0] = f"i64(v[i]) % {tensor.shape[0]}"
        left = f"{tensor.name}[{', '.join(subscripts)}]" if subscripts else tensor.name
        condition = f" if {self.condition(scope)}" if self.chance(0.2) else ""
        return [f"{left} {self.random.choice(operators)} {self.expression(scope, 2)}{condition}"]

    def scan(self) -> list[str]:
        tensor, scope = self.new_tensor(1)
        along, is_reversed = self.random.choice(list(scope)), self.chance(0.3)
        step = f"{along} {'+' if is_reversed else '-'} {self.random.choice([1, 1, 1, 2])}"
        before = [
            step if index == along else index if self.chance(0.85) else f"{index} + 1" for index in scope
        ]
        left = [index if index == along else f"{index} in 0..{size}" for index, size in scope.items()]
        formula = self.random.choice(["{} + {}", "max({}, {})", "3 * {} + {}", "{} // 2 + {}"])
        value = formula.format(
            f"({tensor.name}[{', '.join(before)}] ?? 1)", f"i32({self.expression(scope, 1)})"
        )
        self.tensors.append(tensor)
        header = f"scan {'reverse ' * is_reversed}{along} in 0..{scope[along]}"
        return [f"{header} {{ {tensor.name}[{', '.join(left)}]: i32 = {value} }}"]

    def repeat(self, depth: int) -> list[str]:
        outside = len(self.tensors)
        test = f" while {self.read({}, 0)} % 5 != 0" if self.chance(0.3) else ""
        body = self.block(self.random.randint(1, 3), depth + 1) + self.update()
        del self.tensors[outside:]
        return [
            f"repeat round{depth} in 0..{self.random.randint(0, 3)}{test} {{",
            *(f"  {line}" for line in body),
            "}",
        ]

    def block(self, statements: int, depth: int) -> list[str]:
        makers = (
            [self.definition] * 5
            + [self.update] * 3
            + [self.scan]
            + [lambda: self.repeat(depth)] * (depth < 2)
        )
        return [line for _ in range(statements) for line in self.random.choice(makers)()]
