"""Programs of one or two kernels, shaped to reach the variants of one family."""

from program import FLOATS, INTEGERS, Program, cell, widened

SHORT = [1, 2, 3, 5, 8, 12, 16]
MIDDLE = [0, 1, 7, 16, 24, 32, 33, 48, 64, 72, 100, 128]
LONG = [*MIDDLE, 136, 256, 257, 520, 1024, 1031, 2056, 4096]


class Shuffle(Program):
    """Map: transposes, broadcasts, shifts, gathers and random numbers."""

    def build(self) -> None:
        self.extents = {"b": "B", "i": "M", "j": self.pick("N", "N", "N", "4")}
        self.lengths = {"B": SHORT[:4], "M": MIDDLE, "N": LONG, "K": SHORT}
        indices, kind = self.pick("j", "ij", "ij", "ij", "bij"), self.any_type()
        if not self.is_gradient and self.chance(0.1):
            kind = self.pick("c64", "c128")
        for _ in range(self.random.choice([1, 1, 2])):
            value = " + ".join(self.term(kind, indices) for _ in range(self.random.randint(1, 3)))
            if self.is_gradient or self.chance(0.8):
                self.result(self.shuffled(indices, 0.3), value, self.pick("", kind))
            else:
                target = self.parameter(kind, [self.extents[index] for index in indices], True)
                self.lines.append(f"{cell(target, indices)} {self.pick('=', '+=', '*=')} {value}")

    def term(self, kind: str, indices: str) -> str:
        form = self.pick("plain", "plain", "turned", "broadcast", "shifted", "gathered", "random")
        if form == "broadcast":
            return self.operand(kind, indices.replace(self.pick(*indices), "")) + " * 3"
        if form == "gathered" and len(indices) > 1:
            table = self.parameter(kind, ["K", self.extents["j"]])
            return f"{table}[{self.operand(self.pick('i32', 'i64'), indices[:-1])} % K, j]"
        if form == "random":
            draw = self.pick("uniform", "normal") if kind in FLOATS else "random_bits"
            return f"{widened(kind)}({draw}(5, {', '.join(self.shuffled(indices, 0.2))}))"
        read = self.operand(kind, indices, 1 if form == "turned" else 0)
        if form != "shifted":
            return read
        index = self.pick(*indices)
        moved = self.pick("# - 1", "# + 1", "# + 8", "2 * #", "# // 2").replace("#", index)
        return f"({read.replace(index, moved)} ?? 1) - {read}"


class Rows(Program):
    """Reduce: reductions along or across rows, which may depend on each other, and their neighbours."""

    def build(self) -> None:
        self.extents = {"b": "B", "i": "M", "j": "N"}
        self.lengths = {"B": SHORT[:4], "M": SHORT + MIDDLE, "N": LONG}
        self.kind = self.any_type()
        self.indices = self.shuffled(self.pick("j", "ij", "ij", "ij", "ij", "bij"), 0.35)
        self.summed = "".join(
            index for index in self.indices if index == "j" or index == "b" and self.chance(0.4)
        )
        self.kept = "".join(index for index in self.indices if index not in self.summed)
        x = self.operand(self.kind, self.indices, 0)
        if self.chance(0.4):
            x = self.local(
                self.indices, f"{x} * 2 + {self.operand(self.kind, self.pick('j', self.indices), 0)}"
            )
        if self.kind in FLOATS and "i" in self.indices and self.chance(0.15):
            x = self.local(self.indices, f"j <= i * 3 ? {x} : {self.pick('0', '-inf')}")
        row, cells = self.statistics(x)
        for form in self.random.sample(
            ["row", "cells", "cells", "columns", "total"], self.random.randint(1, 2)
        ):
            if form == "cells":
                self.result(
                    self.indices, f"{cells} * {self.operand(self.kind, 'j')}", self.pick("", self.kind)
                )
            elif form == "row" or not self.kept:
                self.result(self.kept, row)
            elif form == "total":
                self.result("", f"sum[{', '.join(self.kept)}]({row})")
            else:
                self.result(self.summed, f"sum[{', '.join(self.kept)}]({cells})")

    def reduced(self, reducer: str, term: str) -> str:
        return self.local(self.kept, f"{reducer}[{', '.join(self.summed)}]({term})")

    def statistics(self, x: str) -> tuple[str, str]:
        """A value for each row, and one for each cell that depends on it."""
        form = self.pick(
            "plain", "dot", "arg", *["softmax", "softmax", "variance", "norm"] * (self.kind in FLOATS)
        )
        if form == "softmax":
            top = self.reduced("max", x)
            weight = self.local(self.indices, f"exp({x} - {top})")
            total = self.reduced("sum", weight + self.pick("", "", " / 3", f" * ({x} > 0 ? 1 : 2)"))
            return f"{top} + log({total})", f"{weight} / {total}"
        if form == "variance":
            average = self.reduced("mean", x)
            variance = self.reduced(self.pick("mean", "sum"), f"({x} - {average}) ** 2")
            return variance, f"({x} - {average}) * rsqrt({variance} + 0.01)"
        if form == "norm":
            row = self.reduced(self.pick("mean", "logsumexp", "max"), self.pick(f"{x} ** 2", f"abs({x})"))
            return row, f"{x} / ({row} + 1)"
        if form == "arg" and self.summed == "j" and not self.is_gradient:
            place = self.reduced(self.pick("argmax", "argmin"), x)
            return place, f"(j == {place} ? {x} : 1)"
        if form == "dot":
            row = self.reduced("sum", f"{x} * {self.operand(self.kind, self.pick('j', self.indices), 0)}")
        else:
            row = self.reduced(
                self.pick("sum", "max", "min", *["parity", "prod"] * (self.kind in INTEGERS)), x
            )
        return row, self.pick(f"({x} - {row})", f"({x} == {row} ? 2 : {x})")


class Recurrence(Program):
    """Scan: long or many lanes, with steps that are associative or are not."""

    def build(self) -> None:
        self.extents = {"b": "B", "t": "N", "d": "D"}
        self.lengths = {"B": SHORT, "N": LONG[:-2], "D": SHORT + MIDDLE}
        indices, kind = self.pick("t", "bt", "td", "btd"), self.any_type()
        is_reversed = self.chance(0.3)
        before = cell(
            "h", [f"t {'+' if is_reversed else '-'} 1" if index == "t" else index for index in indices]
        )
        forms = [
            "H + X",
            "H + X",
            "G * H + X",
            "G * H + X",
            "max(H, X)",
            "min(H, X)",
            "X > 1 ? X : H + X",
            "G * (H - X)",
        ]
        forms += (
            ["tanh(H) + X", "H * (1 + X / 64)"]
            if kind in FLOATS
            else ["H ^ X", "H // 3 + X", "H | X", "H & X"]
        )
        step = self.pick(*forms).replace("X", self.operand(kind, indices, 0.1))
        if "G" in step:
            gain = self.operand(kind, self.pick(indices, indices.replace("t", "")), 0)
            step = step.replace("G", self.pick(f"tanh({gain})", f"({gain} / 2)") if kind in FLOATS else gain)
        start = self.operand(kind, indices.replace("t", "")) if self.chance(0.3) else self.pick("0", "1")
        left = cell(
            "h", [index if index == "t" else f"{index} in 0..{self.extents[index]}" for index in indices]
        )
        self.lines += [f"scan {'reverse ' * is_reversed}t in 0..N {{"]
        self.lines += [f"  {left}: {widened(kind)} = {step.replace('H', f'({before} ?? {start})')}", "}"]
        form = self.pick("all", "all", "mapped", "mapped", "last", "summed")
        if form == "all":
            self.results = ["h"]
        elif form == "mapped":
            self.result(indices, f"{cell('h', indices)} * {self.operand(kind, indices, 0)}", kind)
        elif form == "last":
            self.result(indices.replace("t", ""), cell("h", ["N - 1" if i == "t" else i for i in indices]))
        else:
            self.result(indices.replace("t", ""), f"sum[t]({cell('h', indices)})")


class Scatter(Program):
    """Scatter: many points that fall on few cells, and rows that are gathered or scattered."""

    def build(self) -> None:
        self.extents = {"i": "N", "d": "D", "k": "K"}
        self.lengths = {"N": LONG, "D": SHORT + [33, 64], "K": SHORT + [40]}
        kind, row = self.any_type(), self.pick("", "d")
        if not self.is_gradient and self.chance(0.08):
            kind = "c64"
        places = self.operand(self.pick("i32", "i64", "u8", "u32"), "i" + row * self.chance(0.3), 0)
        place = self.pick(f"{places} % K", f"{places} % K", f"({places} + 1) % K", "i % K", "i // 3 % K")
        value = self.operand(kind, "i" + row, 0.1) + self.pick("", " * 2")
        if self.is_gradient or self.chance(0.6):
            self.result("k" + row, self.operand(kind, "k" + row) if self.chance(0.5) else "1", kind)
            target = "y0"
        else:
            target = self.parameter(kind, [self.extents[index] for index in "k" + row], True)
        operators = ["+="] * 3 + ["-="] + ["="] * ("x" in place) + ["max=", "min="] * (kind != "c64")
        operator = self.pick(*operators, *["*="] * (kind in INTEGERS))
        condition = self.pick("", "", " if i % 5 > 0", f" if {places} % 3 > 0")
        self.lines.append(
            f"{cell(target, [place, *row])} {operator} {value}{' | 1' * (operator == '*=')}{condition}"
        )
        if self.chance(0.2):
            self.result("i" + row, f"{cell(target, [place, *row])} + 1")


class Product(Program):
    """Contract: products and convolutions, mostly for tensor cores, with prologues and epilogues."""

    def build(self) -> None:
        self.extents = {"b": "B", "i": "M", "j": "N", "k": "K", "p": "P", "q": "Q", "r": "R", "s": "R"}
        sides = [1, 5, 8, 16, 24, 33, 40, 64, 64, 72, 128, 136, 200, 264]
        self.lengths = {"B": [1, 2, 3], "M": sides, "N": sides, "K": [0, *sides]}
        self.kind = self.pick(
            "bf16", "bf16", "bf16", "f16", "f32", "f32", "f64", *["i8", "u8"] * (not self.is_gradient)
        )
        indices, value = self.convolution() if self.chance(0.25) else self.product()
        for _ in range(self.random.choice([0, 0, 1, 2])):
            form = self.pick("S + R", "S * R", "max(S, 0)", "S * 3", *["tanh(S / 9)"] * (self.kind in FLOATS))
            if "R" in form:
                form = form.replace(
                    "R", self.operand(self.kind, self.pick(indices[-1], indices[0], indices), 0.1)
                )
            value = form.replace("S", f"({value})")
        if self.is_gradient or self.chance(0.85):
            self.result(self.shuffled(indices, 0.2), value, self.pick("", self.kind))
        else:
            target = self.parameter(widened(self.kind), [self.extents[index] for index in indices], True)
            self.lines.append(f"{cell(target, indices)} += {value}")

    def factor(self, indices: str) -> str:
        read = self.operand(self.kind, indices[:-2] + self.shuffled(indices[-2:], 0.8), 0)
        forms = ["{0}"] * 7 + [f"{self.kind}({{0}} * 3)", f"({indices[-2]} <= {indices[-1]} ? {{0}} : 0)"]
        return self.pick(*forms, *["tf32({0})"] * 3 * (self.kind == "f32")).format(read)

    def product(self) -> tuple[str, str]:
        batch = self.pick("", "", "b")
        a = self.factor(batch + "ik")
        if self.chance(0.1):
            a = f"{self.parameter(self.kind, ['M', 'K'])}[{self.operand('i32', batch + 'i')} % M, k]"
        products = [
            f"sum[k]({a} * {self.factor(batch * self.chance(0.7) + 'kj')})"
            for _ in range(1 + self.chance(0.15))
        ]
        return batch + "ij", " * ".join(products)

    def convolution(self) -> tuple[str, str]:
        self.lengths |= {
            "P": [1, 4, 9, 16],
            "Q": [3, 8, 16],
            "R": [1, 2, 3],
            "N": [3, 8, 32, 64],
            "K": [3, 8, 16, 64],
        }
        self.extents["r"] = self.extents["s"] = self.pick("R", "3", "3")
        stride, padding, is_last = self.pick("", "", "2 * "), self.pick("", " - 1"), self.chance(0.6)
        at = [f"{stride}p + r{padding}", f"{stride}q + s{padding}"]
        shape = [f"{stride}{size}" + " + 2" * (not padding) for size in "PQ"]
        image = self.parameter(self.kind, ["B", *shape, "K"] if is_last else ["B", "K", *shape])
        read = cell(image, ["b", *at, "k"] if is_last else ["b", "k", *at])
        weight = self.operand(self.kind, "jrsk" if is_last else "jkrs", 0.1)
        return "bpqj" if is_last else "bjpq", f"sum[r, s, k](({read} ?? 0) * {weight})"


class Library(Program):
    """Calls of the standard library, one on the result of another."""

    def build(self) -> None:
        self.lengths = {"M": SHORT + [40], "N": MIDDLE}
        kind = self.float_type()
        forms = [
            "nn.softmax(X)",
            "nn.log_softmax(X)",
            "nn.layer_norm(X, V, V)",
            "nn.rms_norm(X, V)",
            "nn.gelu(X)",
        ]
        forms += [
            "nn.linear(X, W, V)",
            "nn.silu(X) * X",
            "stats.cumsum(X)",
            "blas.matmul(X, W)",
            "nn.softplus(X)",
        ]
        last = self.parameter(kind, ["M", "N"])
        for number in range(self.random.randint(1, 3)):
            call = self.pick(*forms).replace("X", last)
            for letter, shape in ("V", ["N"]), ("W", ["N", "N"]):
                while letter in call:
                    call = call.replace(letter, self.parameter(kind, shape), 1)
            last = f"t{number}"
            self.lines.append(f"{last}: {kind}[M, N] = {call}")
        self.results = [last]
