"""Programs that mix all of the language's statements and types."""

from expressions import INDICES, Expressions, Scope, Tensor
from program import COMPLEX, FLOATS, INTEGERS, cell, widened


class Mixture(Expressions):
    def build(self) -> None:
        self.lengths = {size: [0, 1, 1, 2, 3, 4, 7, 8, 8, 16, 19, 32, 40, 67] for size in "MNK"}
        self.tensors, self.rounds = [], []
        self.kinds = [self.any_type() for _ in range(self.random.randint(1, 3))]
        if not self.is_gradient and self.chance(0.25):
            self.kinds.append(self.pick("bool", "c64", *COMPLEX))
        if self.chance(0.05):
            self.lines.append(f"require {self.pick('N % 4 == 0', 'M >= 2', 'K <= N')}")
        self.block(self.random.randint(0, 3 if self.is_gradient else 4))
        self.definition()
        names = [tensor.name for tensor in self.tensors if tensor.name[0] == "t"]
        text = "\n".join(self.lines)
        self.results = [name for name in names if text.count(name) < 2 or self.chance(0.35)]
        last = self.tensors[-1]
        if self.is_gradient and last.shape and self.chance(0.3):
            self.lines.append(f"loss = sum[*a](sin({last.name}[*a]))")
            self.results.insert(0, "loss")
        self.results = self.results or names[-1:]

    def block(self, statements: int) -> None:
        makers = [self.definition] * 4 + [self.update] * 4 + [self.scan, self.scan, self.whole, self.whole]
        makers += [self.regrouping] + [self.repeat] * 2 * (len(self.rounds) < 2 and not self.is_gradient)
        for _ in range(statements):
            self.random.choice(makers)()

    def new_tensor(self, lowest_rank: int) -> tuple[Tensor, Scope]:
        shape = [self.extent() for _ in range(self.random.choice([lowest_rank, 1, 2, 2, 2, 3]))]
        earlier = [tensor.shape for tensor in self.tensors if len(tensor.shape) >= lowest_rank]
        if earlier and self.chance(0.5):
            shape = earlier[-1]
        tensor = Tensor(f"t{len(self.lines)}", self.pick(*self.kinds), shape, True)
        return tensor, dict(zip(INDICES, shape, strict=False))

    @staticmethod
    def left(tensor: Tensor, scope: Scope, scanned: str = "") -> str:
        subscripts = [index if index in scanned else f"{index} in 0..{size}" for index, size in scope.items()]
        return f"{cell(tensor.name, subscripts)}: {tensor.kind}"

    def add(self, value: str, kind: str, shape: list[str]) -> None:
        """Defines a tensor as a whole."""
        self.tensors.append(Tensor(f"t{len(self.lines)}", kind, shape, True))
        self.lines.append(f"{self.tensors[-1].name}: {kind}[{', '.join(shape)}] = {value}")

    def some_tensor(self, lowest_rank: int) -> Tensor:
        fitting = [
            t
            for t in self.tensors
            if len(t.shape) >= lowest_rank and t.kind in self.kinds and t.kind != "bool"
        ]
        if fitting and self.chance(0.8):
            return self.random.choice(fitting)
        return self.new_input(
            self.kinds[0], [self.extent() for _ in range(max(lowest_rank, 1) + self.chance(0.4))]
        )

    def definition(self) -> None:
        tensor, scope = self.new_tensor(0)
        value = self.expression(widened(tensor.kind), scope, self.random.choice([1, 2, 2, 2, 3]))
        self.lines.append(f"{self.left(tensor, scope)} = {value}")
        self.tensors.append(tensor)

    def whole(self) -> None:
        """Arithmetic, slices, einsum and calls with packs, on whole tensors."""
        form = self.pick("arithmetic", "slice", "einsum", "turned", "totals", "flat", "bump")
        x = self.some_tensor(1 if form in ("arithmetic", "totals", "bump") else 2)
        order = self.random.sample(range(len(x.shape)), len(x.shape))
        if form == "slice":
            subscripts = [
                self.fixed_subscript(size) if axis == order[0] else ":" for axis, size in enumerate(x.shape)
            ]
            self.add(f"{cell(x.name, subscripts)} * 2", x.kind, x.shape[: order[0]] + x.shape[order[0] + 1 :])
            if x.is_writable:
                self.lines.append(
                    f"{cell(x.name, subscripts)} {self.pick('=', '+=')} {self.tensors[-1].name}"
                )
        elif form == "einsum":
            y = self.new_input(x.kind, [x.shape[-1], self.extent()])
            self.add(f'einsum("...i,ij->...j", {x.name}, {y.name})', x.kind, [*x.shape[:-1], y.shape[1]])
        elif form == "turned":
            self.add(f"turned({x.name}, {order})", x.kind, [x.shape[axis] for axis in order])
        elif form == "totals":
            name, is_first = f"t{len(self.lines)}", self.chance(0.5)
            self.lines.append(f"{f'{name}, _' if is_first else f'_, {name}'} = totals({x.name})")
            self.tensors.append(Tensor(name, widened(x.kind), x.shape[:-1] if is_first else x.shape))
        elif form == "flat":
            self.add(f"flat({x.name})", x.kind, [f"({' * '.join(x.shape)})"])
        elif form == "bump" and x.is_writable:
            self.lines.append(f"bump({x.name})")
        else:
            self.add(f"{x.name} * {self.new_input(x.kind, x.shape).name} + 1", x.kind, x.shape)

    def regrouping(self) -> None:
        """Splits an axis, or joins two tensors along one."""
        a, b, kind, name = self.extent(), self.extent(), self.kinds[0], f"t{len(self.lines)}"
        if self.chance(0.5):
            x = self.new_input(kind, [f"({a} * {b})"])
            self.lines.append(f"{name}[j in 0..{b}, i in 0..{a}] = {x.name}[(i, j)]")
            self.tensors.append(Tensor(name, kind, [b, a], True))
        else:
            x, y = self.new_input(kind, [a]), self.new_input(kind, [b])
            self.lines.append(f"{name}[i in 0..{a} + {b}] = i < {a} ? {x.name}[i] : {y.name}[i - {a}]")
            self.tensors.append(Tensor(name, kind, [f"({a} + {b})"], True))

    def fixed_subscript(self, extent: str) -> str:
        data = f"i64({self.read('i32', {}, 0)})" if self.chance(0.3) else self.pick("1", *self.rounds)
        return self.pick("0", f"{extent} - 1", f"{data} % {extent}")

    def update(self) -> None:
        if not any(tensor.is_writable for tensor in self.tensors):
            self.definition()
        tensor = self.random.choice([tensor for tensor in self.tensors if tensor.is_writable])
        scope: Scope = {}
        subscripts = []
        for index, size in zip(INDICES, tensor.shape, strict=False):
            forms = (
                ["plain"] * 6
                + ["fixed", "data", "data", "reversed"]
                + ["diagonal"] * 2 * (size in scope.values())
            )
            form = self.pick(*forms)
            if form == "fixed":
                subscripts.append(self.fixed_subscript(size))
            elif form == "diagonal":
                subscripts.append(next(other for other in scope if scope[other] == size))
            elif form == "data":
                scope[index] = self.extent()
                places = self.new_input(self.kind_among(INTEGERS), [scope[index]]).name
                subscripts.append(f"i64({places}[{index}]) % {size}")
            else:
                plain = f"{index} in {self.range_of(size, scope)}"
                scope[index] = size
                subscripts.append(plain if form == "plain" else f"{size} - 1 - {index}")
        operators = ["=", "="] + ["+=", "+=", "-=", "*="] * (tensor.kind != "bool")
        operators += ["max=", "min="] * (tensor.kind in FLOATS + INTEGERS)
        value = self.expression(widened(tensor.kind), scope, self.random.randint(0, 2))
        condition = f" if {self.expression('bool', scope, 1)}" if self.chance(0.25) else ""
        self.lines.append(f"{cell(tensor.name, subscripts)} {self.pick(*operators)} {value}{condition}")

    def earlier(self, tensor: Tensor, scope: Scope, steps: dict[str, str]) -> str:
        """A read of an earlier step. `steps` has the sign that leads back along each scan index."""
        along, kind = self.pick(*steps), tensor.kind
        if len(steps) == 1 and kind != "bool" and self.chance(0.1):
            span = f"0..{along}" if steps[along] == "-" else f"{along} + 1..{scope[along]}"
            term = cell(tensor.name, ["s" if index == along else index for index in scope])
            total = f"sum[s in {span}]({term})"
            return f"({total} / {widened(kind)}({scope[along]}))" if kind in FLOATS else total
        subscripts = [
            f"{index} {steps[index]} {self.pick('1', '1', '1', '2')}"
            if index == along
            else f"{index} {steps.get(index, '+')} 1" if self.chance(0.12) else index
            for index in scope
        ]  # fmt: skip
        return f"({cell(tensor.name, subscripts)} ?? {'false' if kind == 'bool' else self.pick('0', '1')})"

    def scan(self) -> None:
        first, scope = self.new_tensor(1)
        axes = self.random.sample([*scope], 2 if len(scope) > 1 and self.chance(0.2) else 1)
        steps = {index: self.pick("-", "-", "+") for index in axes}
        ranges = [
            f"{'reverse ' * (sign == '+')}{index} in 0..{scope[index]}" for index, sign in steps.items()
        ]
        self.lines.append(f"scan {', '.join(ranges)} {{")
        states = [first] + [Tensor(f"{first.name}b", first.kind, first.shape, True)] * self.chance(0.25)
        forms = ["H + X", "H / 2 + X", "B ? H + X : X", "X - H", "(H - H) / 4 + X"]
        if first.kind in FLOATS:
            forms += ["max(H, X)", "tanh(X) * H + X", "tanh(H * X) + X"]
        elif first.kind in INTEGERS:
            forms = [
                "H + X",
                "max(H, X)",
                "min(H, X)",
                "H ^ X",
                "X * H + X",
                "H // 2 + X",
                "B ? H + X : X",
                "H + H",
            ]
        elif first.kind == "bool":
            forms = ["H or X", "H and X", "H ^ X"]
        for place, state in enumerate(states):
            value = self.filled(self.pick(*forms), widened(state.kind), scope, self.random.randint(0, 1))
            while "H" in value:
                value = value.replace("H", self.earlier(self.random.choice(states), scope, steps), 1)
            if place > 0 and first.kind != "bool" and self.chance(0.5):
                value = f"({value}) - {cell(first.name, [*scope])}"
            self.lines.append(f"  {self.left(state, scope, ''.join(axes))} = {value}")
        self.lines.append("}")
        self.tensors += states

    def repeat(self) -> None:
        if not any(tensor.is_writable for tensor in self.tensors):
            self.definition()
        end = (
            f"i64({self.read('i32', {}, 0)}) % 4"
            if self.chance(0.2)
            else self.pick("0", "1", "2", "3", "min(K, 4)")
        )
        test = f" while {self.expression('bool', {}, 1)}" if self.chance(0.3) else ""
        self.rounds.append(f"round{len(self.rounds)}")
        self.lines.append(f"repeat {self.rounds[-1]} in {self.pick('0', '0', '1')}..{end}{test} {{")
        start, outside = len(self.lines), [*self.tensors]
        self.block(self.random.randint(0, 2))
        inside = [tensor for tensor in self.tensors if tensor not in outside and tensor.name[0] == "t"]
        for tensor in inside:
            tensor.is_writable = False
        self.update()
        self.lines[start:] = [f"  {line}" for line in self.lines[start:]] + ["}"]
        self.tensors = [tensor for tensor in self.tensors if tensor not in inside]
        self.rounds.pop()
