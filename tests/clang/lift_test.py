"""tdslc lift. It compares each function with its original, so a success is a checked result."""

import re
import sys
import unittest
from pathlib import Path

sys.path.append("tests/command_line")
from tdslc_case import TdslcCase  # noqa: E402

EXAMPLES, HERE = Path("examples/lift").absolute(), Path("tests/clang").absolute()
KERNELS = (
    "gemm chain normal_product rank_update covariance convolve stencil2 stencil3 softmax histogram substitute"
)

SCALE = "void scale(int n, const float* x, float* y) {\n  for (int i = 0; i < n; i++) y[i] = 2 * x[i];\n}\n"

# The reason, and a function whose second line has it.
REFUSED = [
    (
        "early exit",
        "void f(int n, float* x) { for (int i = 0; i < n; i++) {\n if (x[i] < 0) break; x[i]++; } }",
    ),
    ("early exit", "int f(int n, int* x) { for (int i = 0; i < n; i++)\n if (x[i]) return i; return -1; }"),
    ("early exit", "void f(int n, int* x) {\n for (int i = 0; i < n && x[i]; i++) x[i]++; }"),
    (
        "pointer chase",
        "struct N { float v; struct N* next; }; float f(struct N* p) { float s = 0;\n"
        " for (; p; p = p->next) s += p->v; return s; }",
    ),
    (
        "by a constant",
        "int f(int* next) { int s = 0;\n for (int i = 0; i >= 0; i = next[i]) s++; return s; }",
    ),
    ("'g' is an unknown call", "float g(float); void f(int n, float* x) { while (n--)\n x[n] = g(x[n]); }"),
    ("'rand' is an unknown call", "int rand(void); void f(int n, int* x) { while (n--)\n x[n] = rand(); }"),
    ("changes the counter", "void f(int n, int* x) { for (int i = 0; i < n; i++)\n if (x[i]) i++; }"),
    ("its ends depend on", "void f(int* x) {\n for (int i = 0; i < x[0]; i++) x[i]--; }"),
    ("not known when it starts", "void f(float* x) {\n while (*x > 1) *x /= 2; }"),
    (
        "not by a fixed step",
        "void f(int n, int* x, int* y) { for (int i = 0; i < n; i++)\n if (x[i]) *y++ = i; }",
    ),
    ("lives on between calls", "void f(int n, int* x) { static int k; while (n--)\n x[n] = k++; }"),
    ("another type", "void f(int n, float* x) { while (n--)\n ((int*)x)[n] = 1; }"),
    ("no number or array", "void f(int n, float** x) { while (n--)\n x[n][0] = 1; }"),
    ("may wrap round", "void f(unsigned n, int* x) {\n for (unsigned i = n; i >= 0; i--) x[i] = 0; }"),
    (
        "has wrapped round",
        "void f(long n, int* x) { for (unsigned long i = 0; i < n; i++)\n"
        " for (unsigned long j = i - 1; j <= i; j++) x[i]++; }",
    ),
    ("no bound", "void f(unsigned n, int* x) {\n for (int i = -1; i < n; i++) x[i + 1] = 0; }"),
    ("TDSL refuses", "\nvoid f(int n, float x[n]) { for (int i = 0; i < n; i++) x[i - 1] = 0; }"),
]


class Lift(TdslcCase):
    def lifted(self, source, *flags):
        """Each export's text, by its name, and the report."""
        report = self.succeeds("lift", source, "-o", "lifted.tdsl", *flags)
        text = (self.folder / "lifted.tdsl").read_text()
        exports = {found[1]: found[0] for found in re.finditer(r"^export def (\w+).*?^}", text, re.M | re.S)}
        self.assertEqual(report.count("agrees with the original"), len(exports))
        return exports, report

    def test_the_kernels_in_both_styles(self):
        for style in ["arrays.c", "flat.c"]:
            with self.subTest(style):
                exports, _ = self.lifted(EXAMPLES / style, "--target=ref")
                self.assertEqual(list(exports), KERNELS.split())
                self.assertEqual([name for name in exports if "scan" in exports[name]], ["substitute"])
                self.assertNotRegex("".join(exports.values()), "repeat|_length")
                self.assertIn("sum[p](", exports["gemm"])
                self.assertIn("top[i] = max[j](x[i, j])", exports["softmax"])
                self.assertIn("count[bin[i]] += 1", exports["histogram"])

    def test_awkward_loops(self):
        for name in ["awkward.c", "pointers.c", "modern.cpp"]:
            with self.subTest(name):
                exports, _ = self.lifted(HERE / name, "--target=ref")
                defined = re.findall(r"^(?:void|float|int|unsigned) (\w+)\(", (HERE / name).read_text(), re.M)
                self.assertEqual(list(exports), defined)
                if "tiled" in exports:
                    self.assertIn("c[i, j] += sum[k](a[i, k] * b[k, j])", exports["tiled"])

    def test_names_comments_and_assumptions(self):
        self.write("lib/gain.h", "#define GAIN (BASE + 0.5f)\n")
        self.write(
            "f.c",
            '#include "gain.h"\n/* Louder. */\nvoid amplify(int count, const float* in, float* loud) {\n'
            "  // Every sample.\n  for (int at = 0; at < count; at++) loud[at] = GAIN * in[at];\n}\n",
        )
        done = self.call("lift", "f.c", "-I", "lib", "-DBASE=2", "--no-compare")
        self.assertEqual(
            done.stdout,
            "const GAIN = f32(2.5)\n\n# Louder.\n"
            "export def amplify(in_1: f32[count]) -> (loud: f32[count]) {\n"
            "  # Every sample.\n  loud[at] = GAIN * in_1[at]\n}\n",
        )
        self.assertIn("assumes that loud overlaps no other array", done.stderr)

    def test_both_times_are_reported(self):
        self.write("scale.c", SCALE)
        _, report = self.lifted("scale.c", "--size", "n=1000")
        self.assertRegex(report, r"n=1000: [\d.]+ ms by .* -O3 -march=native, [\d.]+ ms lifted on cpu")

    def test_refusals_give_the_line_and_the_reason(self):
        for reason, source in REFUSED:
            with self.subTest(source):
                self.write("f.c", source)
                done = self.call("lift", "f.c", "-o", "f.tdsl")
                self.assertEqual(done.returncode, 1, done.stderr)
                self.assertRegex(done.stderr, rf"\Af.c:2:\d+: error: cannot lift 'f': .*{reason}")
                self.assertFalse((self.folder / "f.tdsl").exists())

    def test_a_difference_is_caught(self):
        self.write(
            "f.c", "#ifdef __OPTIMIZE__\n#define K 3\n#else\n#define K 2\n#endif\n" + SCALE.replace("2", "K")
        )
        self.fails(1, "does not agree with the original", "lift", "f.c", "-o", "f.tdsl", "--target=ref")
        self.assertFalse((self.folder / "f.tdsl").exists())

    def test_bad_input(self):
        self.write("scale.c", SCALE)
        self.write("broken.c", "void f(int n) { for (;;) }")
        self.fails(1, "broken.c:1:26: error:", "lift", "broken.c")
        self.fails(1, "absent.c", "lift", "absent.c")
        self.fails(1, "no function 'g'; it has scale", "lift", "scale.c", "--entry", "g")
        self.fails(2, "-o names the file", "lift", "scale.c", "-o", "./scale.c")


if __name__ == "__main__":
    unittest.main()
