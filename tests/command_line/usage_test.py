"""Flags, exit statuses and what is printed."""

import json
import unittest

from tdslc_case import SCALE, TdslcCase

TWO = SCALE + "export def total(x: f32[M]) -> (s: f32) { s = sum[i](x[i]) }\n"
REF = ("--target", "ref")


class WrongCommandLines(TdslcCase):
    def test_each_has_status_2_and_names_its_fault(self):
        self.write("two.tdsl", TWO)
        for message, *arguments in [
            ("give a file or a command",),
            ("'chekc' is neither", "chekc", "scale.tdsl"),
            ("FILE is required", "check"),
            ("--frobnicate", "check", "scale.tdsl", "--frobnicate"),
            ("'ref' is no target of this command", "scale.tdsl", "--target", "cpu,ref"),
            ("'gpu' is no target", "run", "scale.tdsl", "--target", "gpu"),
            ("--entry: scale, total", "run", "two.tdsl", "x=[1]"),
            ("scale needs x=FILE.npy", "run", "scale.tdsl"),
            ("no parameter 'z'; it takes x, alpha", "run", "scale.tdsl", "x=[1]", "z=1"),
            ("x is given twice", "run", "scale.tdsl", "x=[1]", "x=[2]"),
            ("'x.npy' is not of the form NAME=VALUE", "run", "scale.tdsl", "x.npy"),
            ("alpha=0,5: a value is a number", "run", "scale.tdsl", "x=[1]", "alpha=0,5"),
            ("a rectangular list", "run", "scale.tdsl", "x=[[1], [2, 3]]"),
            ("no size 'K'; the sizes are N", "scale.tdsl", "--fix", "K=3"),
            ("N must be a whole number", "scale.tdsl", "--fix", "N=-3"),
            ("N must be a whole number", "test", "scale.tdsl", "--size", "N=1e3"),
            ("N is given twice", "test", "scale.tdsl", "--size", "N=1,N=2"),
            ("different values", "test", "scale.tdsl", "--size", "N=1", "--fix", "N=2"),
            ("must differ", "test", "scale.tdsl", "--against", "cpu"),
            ("--size N=", "bench", "scale.tdsl"),
            ("no C++ namespace", "scale.tdsl", "--namespace", "a { int b; }"),
            ("no C++ namespace", "scale.tdsl", "--namespace", "a::class"),
            ("--stage", "explain", "scale.tdsl", "--stage", "llvm"),
        ]:
            with self.subTest(arguments):
                self.fails(2, message, *arguments)

    def test_help_lists_commands_and_flags(self):
        self.assertIn("explain", self.succeeds("--help"))
        self.assertIn("--trace", self.succeeds("run", "--help"))


class Faults(TdslcCase):
    def test_in_the_program(self):
        self.write("bad.tdsl", "export def f(x: f32[N]) -> (y: f32[N]) {\n  y[i] = x[i] + z\n}\n")
        for command in ("compile", "check", "run", "test", "bench", "explain"):
            with self.subTest(command):
                self.fails(1, "bad.tdsl:2:17: error: ", command, "bad.tdsl")

    def test_no_such_file_or_export(self):
        self.fails(1, "absent.tdsl", "check", "absent.tdsl")
        self.fails(1, "absent", "check", "scale.tdsl", "--entry", "absent")
        self.write("module.tdsl", "def twice(x) = 2 * x\n")
        self.fails(1, "module.tdsl exports nothing", "run", "module.tdsl")

    def test_no_gpu(self):
        hidden = {"CUDA_VISIBLE_DEVICES": ""}
        self.fails(1, "no GPU was found", "run", "scale.tdsl", "x=[1]", "--target", "cuda", env=hidden)

    def test_no_compiler(self):
        self.fails(1, "needs a C++17 compiler", "run", "scale.tdsl", "x=[1]", env={"CXX": "absent-compiler"})

    def test_standard_output_is_full(self):
        with open("/dev/full", "w") as full:
            self.fails(1, "standard output", "check", "scale.tdsl", stdout=full)


class Output(TdslcCase):
    def test_check_prints_inferred_signatures(self):
        self.write("d.tdsl", "export def d(x: f32[N]) -> (y) { y[i] = x[i + 1] - x[i] }\n")
        self.assertIn("(y: f32[N - 1])", self.succeeds("check", "d.tdsl"))

    def test_imports_come_from_each_folder(self):
        self.write("a/one.tdsl", "const ONE = 1\n")
        self.write("b/two.tdsl", "const TWO = 2\n")
        self.write(
            "f.tdsl", "from one import ONE\nfrom two import TWO\nexport def f() -> (y: i32) { y = ONE + TWO }"
        )
        self.assertEqual(self.succeeds("run", "-I", "a", "-Ib", "f.tdsl", *REF), "y: i32 = 3\n")

    def test_run_prints_inouts_then_results(self):
        self.write("f.tdsl", "export def f(inout p: i8[M, N]) -> (a: bool[M]) { p += 1; a[i] = p[i, 0] > 2 }")
        printed = self.succeeds("run", "f.tdsl", "p=[[1, 2], [3, 4]]", *REF)
        self.assertEqual(printed, "p: i8[2, 2] =\n[[2, 3],\n [4, 5]]\na: bool[2] = [false, true]\n")

    def test_run_abridges_long_results(self):
        self.write("f.tdsl", "export def f(N: size) -> (y: i64[N]) { y[i] = i }")
        printed = self.succeeds("run", "f.tdsl", "N=2_000", *REF)
        self.assertEqual(printed, "y: i64[2000] = [0, 1, 2, ..., 1997, 1998, 1999]\n")

    def test_explain_counts_kernels_and_names_what_is_stored(self):
        self.write(
            "f.tdsl", "export def f(x: f32[N]) -> (y) {\n  @stored\n  t = x + 1\n  y[i] = t[N - 1 - i]\n}"
        )
        summary = json.loads(self.succeeds("explain", "f.tdsl", "--json"))
        self.assertEqual((summary["kernels"], summary["stored"]), (2, ["t"]))

    def test_explain_shows_each_stage(self):
        stages = {
            self.succeeds("explain", "scale.tdsl", "--stage", s) for s in ("ast", "tensor", "plan", "loops")
        }
        self.assertEqual(len(stages), 4)
        for text in stages:
            self.assertIn("scale", text)


if __name__ == "__main__":
    unittest.main()
