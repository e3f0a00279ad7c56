"""tdslc fmt and tdslc completion."""

import random
import re
import subprocess
import unittest

from tdslc_case import SCALE, TdslcCase

TIDY = """\
# A module.
import std.nn
from "a.h" import erfcx, other

const TAPS = [[1, -2],  # first
              [3, 4]]   # second
reducer both(a, b) from (-1) = a & ~b
def soft(a, b) = { m = max(a, b); m + log(exp(a - m) ** -2) }
def nothing() {}

@max_kernels(2)
export def größe(
    x: T[*B, N], inout top: f32[N],
    # between parameters
    eps: f32 = 1e-5,
) -> (y) {
  require N > 1, not (N % 2 == 0)
  @stored p[*b, i in 0..N - 2]: f16 = i < 1 ? (x[*b, i - 1] ?? -1) : -x[*b, i] * -2
  top[i] max= nn.f(x[0, :, :], eps = 2)[i] if (i > 0)
  if[repeat] = while - 1
  wide = a +
      b ? 1. : [1, *s][0]

  repeat t in 1. ..N while (top[0] > 0) {
    scan reverse k { z[k] = sum[j in -1..k](f(a,
                                              b)) }
    # last in its block
  }
}

def late(x: f32[N])
    -> (y: f32[N])
{
  y = x
}
# the end
"""


def scrambled(text, seed):
    """Changes only white space."""
    choose = random.Random(seed).choice
    lines = []
    for line in text.splitlines():
        code, mark, comment = line.strip().partition("#")
        code = re.sub(r" +", lambda _: choose([" ", "   ", "\t"]), code)
        code = re.sub(r" *([][(){},;:]) *", lambda m: choose(["", " "]) + m[1] + choose(["", "  "]), code)
        lines.append(
            choose(["", " ", "\t\t"]) + code + mark + comment + choose(["", " \t"]) if line else "\n \n"
        )
    return "\n\n" + "\n".join(lines).replace("{\n", "{\n\n")


class Format(TdslcCase):
    def formatted(self, text):
        return self.succeeds("fmt", "-", input=text)

    def test_tidy_text_stays(self):
        self.assertEqual(self.formatted(TIDY), TIDY)

    def test_any_spacing_gives_the_same_text(self):
        for seed in range(10):
            self.assertEqual(self.formatted(scrambled(TIDY, seed)), TIDY)

    def test_operators_get_spaces(self):
        self.assertEqual(self.formatted("def f(x)=x<0?-x**2:x--1"), "def f(x) = x < 0 ? -x ** 2 : x - -1\n")

    def test_files_without_code(self):
        self.assertEqual(self.formatted("\n\n"), "")
        self.assertEqual(self.formatted("  # only this "), "# only this\n")

    def test_a_file_from_windows_stays_one(self):
        path = self.write("a.tdsl", "\ufeffconst A=1 # one\r\n\r\n\r\nconst B=2")
        self.succeeds("fmt", "a.tdsl")
        self.assertEqual(path.read_bytes().decode(), "\ufeffconst A = 1  # one\r\n\r\nconst B = 2\r\n")

    def test_links_and_permissions_stay(self):
        path = self.write("real/a.tdsl", "const A=1")
        path.chmod(0o640)
        (self.folder / "link.tdsl").symlink_to(path)
        self.succeeds("fmt", "link.tdsl")
        self.assertEqual(path.read_text(), "const A = 1\n")
        self.assertEqual(path.stat().st_mode & 0o777, 0o640)
        self.assertTrue((self.folder / "link.tdsl").is_symlink())

    def test_check_changes_nothing(self):
        path = self.write("a.tdsl", "const A=1\n")
        self.succeeds("fmt", "--check", "scale.tdsl")
        self.fails(1, "a.tdsl is not formatted", "fmt", "--check", "a.tdsl", "scale.tdsl")
        self.assertEqual(path.read_text(), "const A=1\n")

    def test_a_faulty_file_is_left_and_the_others_are_done(self):
        faulty, other = self.write("a.tdsl", "const A=(1"), self.write("b.tdsl", SCALE.replace(" = ", "="))
        self.fails(1, "a.tdsl:1:9: error: this '(' is never closed", "fmt", "a.tdsl", "b.tdsl")
        self.assertEqual((faulty.read_text(), other.read_text()), ("const A=(1", SCALE))
        self.fails(1, "cannot read gone.tdsl", "fmt", "gone.tdsl")


class Completion(TdslcCase):
    def offers(self, *words):
        ask = 'COMP_WORDS=(tdslc "$@"); COMP_CWORD=$#; _tdslc; printf "%s\\n" "${COMPREPLY[@]}"'
        command = ["bash", "-c", self.succeeds("completion") + ask, "bash", *words]
        return sorted(filter(None, subprocess.check_output(command, cwd=self.folder, text=True).splitlines()))

    def test_commands_and_programs(self):
        self.write("two words.tdsl", "")
        self.write("table.npy", "")
        self.assertEqual(self.offers("t"), ["test", "tune", "two words.tdsl"])

    def test_each_command_has_its_own_flags(self):
        self.assertEqual(self.offers("explain", "--h"), ["--help", "--html"])
        self.assertEqual(self.offers("scale.tdsl", "--na"), ["--namespace"])

    def test_values(self):
        self.write("modules/a.tdsl", "")
        self.assertEqual(self.offers("run", "scale.tdsl", "--target", "cu"), ["cuda", "cuda-sim"])
        self.assertEqual(self.offers("explain", "--stage", "l"), ["loops"])
        self.assertEqual(self.offers("check", "-I", ""), ["modules"])


if __name__ == "__main__":
    unittest.main()
