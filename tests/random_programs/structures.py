"""Programs whose kernels span several statements: chains, stencil pipelines and networks of products."""

from program import Program, cell


class Chain(Program):
    """Scores of rows against columns, which flow into running reductions and further products."""

    def build(self) -> None:
        self.kind = self.pick("f32", "f32", "f64", "bf16", "bf16", "f16")
        self.batch = self.pick("", "b", "b")
        widths = ["3", "8", "16", "24", "64"]
        self.extents = {
            "b": "B",
            "i": "M",
            "j": "N",
            "d": self.pick(*widths, "D"),
            "e": self.pick(*widths, "E"),
        }
        self.lengths = {"B": [1, 2, 3], "M": [1, 5, 16, 40, 70], "N": [0, 1, 7, 32, 72, 150]}
        self.lengths |= {"D": [1, 8, 13, 32], "E": [1, 8, 11, 32]}
        self.score = cell("s", self.batch + "ij")
        self.is_softmax = self.chance(0.55)
        score = self.modified(self.product())
        if self.chance(0.5):
            score = f"{self.mask()} ? {score} : {'-inf' if self.is_softmax else '0'}"
        self.lines.append(f"{self.score} = {score}")
        self.softmax() if self.is_softmax else self.plain()

    def read(self, indices: str) -> str:
        return self.operand(self.kind, self.batch * self.chance(0.9) + indices)

    def product(self) -> str:
        row, column = self.operand(self.kind, self.batch + "id"), self.read("jd")
        term = self.pick(*["{} * {}"] * 4, "-({} - {}) ** 2", "-abs({} - {})", "{} * tanh({})")
        return f"sum[d]({term.format(row, column)}) / 8"

    def modified(self, score: str) -> str:
        for _ in range(self.random.randint(0, 2)):
            form = self.pick(
                "3 * tanh(S / 3)", "S - f32(i - j) / 64", "S + R", "S * R", "S + P", "max(S, 0)", "-S"
            )
            if "R" in form:
                form = form.replace("R", self.read(self.pick("i", "j", "ij")))
            if "P" in form:
                form = form.replace("P", self.product())
            score = form.replace("S", f"({score})")
        return score

    def mask(self) -> str:
        forms = ["j <= i", "j <= i + N - M", "j > i", "0 <= i - j < 20", "abs(i - j) < 9", "j // 8 == i // 8"]
        form = self.pick(*forms, "j <= i or j < 3", "(i + j) % 3 > 0", "2 * j < i + 5", "i > 2", "L", "F")
        if form == "L":
            return f"j < {self.operand('u8', self.batch + 'i')}"
        return self.operand("bool", self.pick("j", "ij")) if form == "F" else form

    def output(self, indices: str, value: str) -> None:
        self.result(self.shuffled(self.batch + indices, 0.15), value)

    def weighted(self, weight: str) -> str:
        rounded = f"{self.kind}({weight})" if self.chance(0.7) else weight
        return f"sum[j]({rounded} * {self.read('je')})"

    def softmax(self) -> None:
        top, weight, total = (
            cell(name, self.batch + at) for name, at in [("m", "i"), ("p", "ij"), ("z", "i")]
        )
        self.lines += [f"{top} = max[j]({self.score})", f"{weight} = exp({self.score} - {top})"]
        self.lines.append(f"{total} = sum[j]({weight})")
        for form in self.random.sample(
            ["late", "late", "early", "log", "top", "mean"], self.random.randint(1, 2)
        ):
            if form == "late":
                self.output("ie", f"{self.weighted(weight)} / {total}")
            elif form == "early":
                self.output("ie", self.weighted(f"{weight} / {total}"))
            elif form == "mean":
                self.output("i", f"sum[j]({weight} * {self.read('j')}) / {total}")
            else:
                self.output("i", f"{top} + log({total})" if form == "log" else f"{top} * {total}")

    def plain(self) -> None:
        for _ in range(self.random.randint(1, 2)):
            value = self.pick("tanh({})", "1 / (1 + exp(-{}))", "max({}, 0)", "{} ** 2").format(self.score)
            if self.chance(0.5):
                self.output("ie", self.weighted(value))
            else:
                self.output("i", f"{self.pick('sum', 'min', 'max', 'logsumexp')}[j]({value})")


class Pipeline(Program):
    """Stencils that read each other. Each is costly enough to be kept and not recomputed."""

    def build(self) -> None:
        layouts = ["ij", "ij", "ij", "j", "ijc", "cij", "kij", "jcd", "jdcf"]
        self.indices = self.random.choice(layouts)
        self.extents = {"i": "M", "j": "N", "k": "K"} | {c: self.pick("2", "3", "5", "8") for c in "cdf"}
        self.lengths = {"M": [1, 3, 17, 35], "N": [1, 2, 19, 64, 75, 140], "K": [1, 5, 18]}
        if "k" in self.indices:
            self.lengths |= {"M": [1, 7, 18], "N": [2, 19, 70]}
        self.layouts = {"x0": self.indices}
        is_updated = not self.is_gradient and self.chance(0.2)
        self.kinds = (
            ["f32", "f32", "f16", "f64"]
            if self.is_gradient or self.chance(0.3)
            else ["i32", "i32", "u8", "i64"]
        )
        shape = [self.extents[index] for index in self.indices]
        self.parameter(self.pick(*self.kinds), shape, is_updated)
        stages = [f"t{number}" for number in range(self.random.randint(2, 4))]
        for name in stages:
            self.stage(name)
        self.results = [name for name in stages[:-1] if self.chance(0.15)] + stages[-1:]
        if is_updated:
            self.lines.append(f"{cell('x0', self.indices)} = {self.value(stages[-1])}")
        if is_updated and self.chance(0.5):
            self.lines = ["repeat round in 0..2 {", *self.lines, "}", "y = x0 + 1"]
            self.results = ["y"]

    def stage(self, name: str) -> None:
        layout = self.shuffled(self.indices, 0.1)
        left = ", ".join(
            f"{i} in 0..{self.extents[i]}{' + 2' * (i in 'ij' and self.chance(0.1))}" for i in layout
        )
        value = self.value(list(self.layouts)[-1])
        if self.chance(0.3):
            value += f" - {self.read(self.random.choice(list(self.layouts)), {})}"
        self.lines.append(f"{name}[{left}]: {self.pick(*self.kinds)} = {value}")
        self.layouts[name] = layout

    def value(self, source: str) -> str:
        if self.chance(0.5):
            value = " + ".join(
                f"{self.read(source, {})} * {weight}" for weight in range(1, self.random.randint(4, 7))
            )
        else:
            sides = dict(zip(self.random.sample(self.indices, min(2, len(self.indices))), "rs", strict=False))
            ranges = ", ".join(f"{index} in 0..{self.random.randint(2, 5)}" for index in sides.values())
            value = f"{self.pick('sum', 'sum', 'max')}[{ranges}]({self.read(source, sides)})"
        if self.kinds[0] == "f32":
            return f"tanh(({value}) / 16)"
        return f"i32(({value}) % 1009 * (i32(j) + 3) % 811)"

    def read(self, name: str, window: dict[str, str]) -> str:
        subscripts = []
        for index in self.layouts[name]:
            last = f"{self.extents[index]} - 1"
            moved = index + (f" + {window[index]}" if index in window else "")
            moved += self.pick("", "", " - 1", " + 1", " - 2", " + 3") * (index in "ij" or self.chance(0.5))
            forms = [moved] * 3 + [f"clamp({moved}, 0, {last})"]
            subscripts.append(self.pick(*forms, *[f"{last} - {index}", "0"] * (index in "cdf")))
        return f"{self.kinds[0]}({name}[{', '.join(subscripts)}] ?? 7)"


class Network(Program):
    """Products of two to four operands, in one sum or in several statements."""

    def build(self) -> None:
        self.kind = self.pick(
            "f64", "f32", "bf16", *["i32", "i32", "i64", "i8", "c64"] * (not self.is_gradient)
        )
        letters = "ijklmn"
        self.extents = {index: self.pick(*[index.upper()] * 5, "4", "16") for index in letters} | {"b": "B"}
        self.lengths = {
            index.upper(): [0, 1, 2, 5, 8, 13, 24] if self.chance(0.8) else [37, 48] for index in letters
        }
        self.lengths["B"] = [1, 3]
        count = self.random.choice([2, 2, 3, 3, 4])
        operands = [letters[place : place + 2] for place in range(count)]
        kept = letters[0] + letters[count]
        if count == 2:
            operands[self.random.randrange(2)] += "m"
            kept += "m" * self.chance(0.7)
        if self.chance(0.3):
            operands = ["b" * (place == 0 or self.chance(0.7)) + each for place, each in enumerate(operands)]
            kept = "b" + kept
        if self.chance(0.2):
            kept = kept.replace(self.random.choice(kept), "")
        factors = [(self.factor(indices), indices) for indices in operands]
        while len(factors) > 2 and self.chance(0.5):
            place = self.random.randrange(len(factors) - 1)
            pair, rest = factors[place : place + 2], factors[:place] + factors[place + 2 :]
            needed = kept + "".join(indices for _, indices in rest)
            own = self.shuffled("".join(sorted(set(pair[0][1] + pair[1][1]) & set(needed))), 0.5)
            name = f"t{len(self.lines)}"
            self.lines.append(
                f"{cell(name, own)} = {self.total(pair, own, 'sum')}{self.pick('', '', ' * 3')}"
            )
            factors[place : place + 2] = [(cell(name, own), own)]
        is_semiring = count == 2 and self.kind != "c64" and self.chance(0.25)
        value = self.total(factors, kept, self.pick("min", "max") if is_semiring else "sum")
        if kept and self.chance(0.4):
            bias = self.operand(self.kind, kept[self.random.randrange(len(kept)) :])
            value = f"{value} * 2 + {bias}"
        self.lines.append(f"{cell('y', self.shuffled(kept, 0.5))} = {value}")
        self.results = ["y"]

    def factor(self, indices: str) -> str:
        read = self.operand(self.kind, indices, 0.5)
        form = self.pick(*["{0}"] * 6, "({0} + 1)", "({1} <= {2} ? {0} : 0)", "{0} * V")
        if "V" in form:
            form = form.replace("V", self.operand(self.kind, indices[-1]))
        return form.format(read, *indices)

    def total(self, factors: list[tuple[str, str]], kept: str, reducer: str) -> str:
        summed = "".join(sorted(set("".join(indices for _, indices in factors)) - set(kept)))
        term = (" * " if reducer == "sum" else " + ").join(text for text, _ in factors)
        return f"{reducer}[{', '.join(self.shuffled(summed, 0.5))}]({term})" if summed else term
