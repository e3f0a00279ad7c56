"""What is past a limit is refused by that limit's name, within 2 GB of memory and 10 s of processor time."""

import os
import struct
import unittest

from tdslc_case import SCALE, TdslcCase, limited

CAP = limited(AS=2 << 30, CPU=10)
FILE = 4 << 20
TOO_DEEP = "nested more than 256 levels deep"


def export(body, parameter="x: f32"):
    return f"export def f({parameter}) -> (y) {{\n{body}\n}}\n"


def filling(text):
    """As many copies as a file has room for."""
    return text * ((FILE - 100) // len(text.encode()))


class Limits(TdslcCase):
    def refuses(self, message, source):
        self.write("f.tdsl", source)
        self.fails(1, message, "f.tdsl", "-o", "out", **CAP)

    def test_size_of_a_file(self):
        self.write("f.tdsl", SCALE.ljust(FILE, "#"))
        self.succeeds("check", "f.tdsl", **CAP)
        self.refuses("limit of 4 MB", SCALE.ljust(FILE + 1, "#"))
        os.truncate(self.write("huge.tdsl", SCALE), 8 << 30)
        self.refuses("limit of 4 MB", "import huge\n")
        for command in ("check", "fmt"):
            self.fails(1, "limit of 4 MB", command, "huge.tdsl", **CAP)
        self.refuses("f.tdsl:1:1: error", filling("\ufeff") + "?")

    def test_nesting(self):
        self.write("f.tdsl", export("y = " + "(" * 256 + " + ".join(["x"] * 20_000) + ")" * 256))
        self.succeeds("check", "f.tdsl", **CAP)
        for value in [
            "(" * 257 + "x" + ")" * 257,
            filling("-") + "x",
            "x" + filling("[0]"),
            "x**" * 9999 + "x",
        ]:
            with self.subTest(value[:9]):
                self.refuses(TOO_DEEP, export("y = " + value))
        self.refuses(TOO_DEEP, export("y = x\n" + "repeat r in 0..2 {\n" * 300 + "y += 1" + "}" * 300))

    def test_rank(self):
        self.write("f.tdsl", export("y = x", f"x: f32[{'2, ' * 16}]"))
        self.succeeds("check", "f.tdsl", **CAP)
        for shape in ("2, " * 17, filling("1,")):
            self.refuses("limit of 16", export("y = x", f"x: f32[{shape}]"))
        self.refuses("limit", export(f"y[{', '.join(f'k{k} in 0..2' for k in range(4000))}] = x"))

    def test_statements(self):
        self.refuses("limit of 100,000 statements", export("y = x\n" + filling("y=y+1\n")))
        doubling = "".join(f"def g{k + 1}(x: f32) -> (y) {{ y = g{k}(g{k}(x)) }}\n" for k in range(60))
        self.refuses("limit of 100,000 statements", "def g0(x) = x + 1\n" + doubling + export("y = g60(x)"))

    def test_data_files_that_claim_too_much(self):
        os.truncate(self.write("m.safetensors", struct.pack("<Q", 7 << 30)), 8 << 30)
        self.fails(1, "not a safetensors file", "run", "scale.tdsl", "x=m.safetensors:w", **CAP)
        self.fails(1, "limit of 16 MB", "scale.tdsl", "--tuning", "m.safetensors", **CAP)
        self.write("deep.json", '{"format": "tdsl-tuning", "version": ' + "[" * FILE + "]" * FILE + "}")
        self.fails(1, TOO_DEEP, "scale.tdsl", "--tuning", "deep.json", **CAP)


if __name__ == "__main__":
    unittest.main()
