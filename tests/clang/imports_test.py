"""Functions and constants that are imported from C++ headers."""

import os
import shutil
import subprocess
import sys
import unittest

sys.path.append("tests/command_line")
from tdslc_case import TDSLC, TdslcCase  # noqa: E402

HEADER = """#pragma once
#include <cstdlib>
namespace maths {
constexpr double kHalf = 0.5;
constexpr int kBelow = -3;
enum { kSeven = 7 };
__host__ __device__ inline float which(float) { return 32; }
__host__ __device__ inline double which(double) { return 64; }
__host__ __device__ inline long which(int) { return 1; }
template <class T> __host__ __device__ T cube(const T& x) { return x * x * x; }
__host__ __device__ inline int quotient(int a, int b, int more = 100) { return a / b + more; }
__host__ __device__ inline bool is_odd(long x) { return x % 2 != 0; }
inline float twin(float x) { return x; }
}
namespace other { inline float twin(float x) { return -x; } }
inline float on_host(float x) { return x; }
__device__ inline float on_device(float x) { return x; }
inline float first(const float* x) { return *x; }
inline float bump(float& x) { return ++x; }
inline void nothing(float) {}
inline int either(long) { return 1; }
inline int either(unsigned long) { return 2; }
inline float narrow(float x) { return x; }
struct Point { float x; };
"""

ALL_KINDS = """from "maths.h" import which, cube, quotient, is_odd, kHalf, kBelow, kSeven, other, maths
export def f(x: f32[N], k: i32[N]) -> (picked, total, guarded, odd) {
  picked = [f64(which(x[0])), which(f64(x[0])), f64(which(k[0])), f64(which(bf16(x[0])))]
  total = sum[i](cube(x[i]) * kHalf) + kBelow + maths.kSeven * kSeven
  guarded[i] = k[i] != 0 ? quotient(12, k[i]) : -1
  odd = is_odd(k)
}
"""


class Imports(TdslcCase):
    def setUp(self):
        super().setUp()
        self.write("maths.h", HEADER)

    def program(self, names, call, header="maths.h"):
        body = f"export def f(x: f32[N], k: i32[N]) -> (y) {{ y[i] = {call} }}"
        self.write("f.tdsl", f'from "{header}" import {names}\n{body}\n')

    def result(self, *flags, **options):
        return self.succeeds("run", "f.tdsl", "x=[1, 2]", "k=[3, 4]", "--target=ref", *flags, **options)

    def test_overloads_templates_constants_and_guards(self):
        self.write("f.tdsl", ALL_KINDS)
        for target in ["ref", "cpu", "cuda-sim"]:
            with self.subTest(target):
                self.assertEqual(
                    self.succeeds("run", "f.tdsl", "x=[1, 2, 3]", "k=[0, 3, -4]", "--target", target),
                    "picked: f64[4] = [32, 64, 1, 32]\ntotal: f32 = 64\n"
                    "guarded: i32[3] = [-1, 104, 97]\nodd: bool[3] = [false, true, false]\n",
                )

    def test_a_call_is_fused_into_a_product_a_scan_and_an_update(self):
        self.write(
            "f.tdsl",
            """from "maths.h" import cube
            export def f(a: f64[N, N], at: i32[N]) -> (c, s, h: f64[N]) {
              c[i, j] = sum[k](cube(a[i, k]) * a[k, j])
              scan t { s[t, j] = cube(tanh(s[t - 1, j] ?? 0)) / 2 + a[t, j] }
              h = 0
              h[at[i]] += cube(a[i, i])
            }""",
        )
        for target in ["cpu", "cuda-sim"]:
            self.succeeds("test", "f.tdsl", "--size", "N=37", "--target", target)

    def test_a_namespace_tells_twins_apart(self):
        self.program("maths, other", "maths.twin(x[i]) + 10 * other.twin(x[i])")
        self.assertEqual(self.result(), "y: f32[2] = [-9, -18]\n")

    def test_errors_show_both_lines(self):
        for names, call, flags, line, message, declaration in [
            ("qoutient", "0", [], 1, "declares no 'qoutient'", "did you mean 'quotient'"),
            ("twin", "0", [], 1, "several namespaces", "namespace other { inline float twin"),
            ("Point", "0", [], 1, "is a type", "struct Point"),
            ("first", "first(x[i])", [], 2, "cannot be called with (f32)", "first(const float* x)"),
            ("bump", "bump(x[i])", [], 2, "takes 'float &'", "bump(float& x)"),
            ("nothing", "nothing(x[i])", [], 2, "returns 'void'", "void nothing(float)"),
            ("either", "either(k[i])", [], 2, "ambiguous", "either(unsigned long)"),
            ("narrow", "narrow(f64(x[i]))", [], 2, "takes f32 as argument 1", "float narrow(float x)"),
            ("narrow", "narrow(x[i], 2)", [], 2, "cannot be called", "float narrow(float x)"),
            ("on_host", "on_host(x[i])", ["--target=cuda"], 2, "only on the host", "float on_host"),
            ("on_device", "on_device(x[i])", ["--target=cpu"], 2, "only on the device", "float on_device"),
            ("cube", "cube(x[i])", ["--target=opencl"], 2, "opencl cannot call", "T cube(const T& x)"),
        ]:
            with self.subTest(call if line == 2 else names):
                self.program(names, call)
                done = self.call("f.tdsl", "-o", "out", *flags)
                self.assertEqual(done.returncode, 1, done.stderr)
                self.assertTrue(done.stderr.startswith(f"f.tdsl:{line}:"), done.stderr)
                self.assertIn(message, done.stderr)
                self.assertIn(declaration, done.stderr)
                self.assertEqual(self.listing("out"), [])

    def test_a_header_that_is_missing_or_broken(self):
        self.program("g", "g(x[i])", "absent.h")
        self.fails(1, "f.tdsl:1:6: error: cannot find the header 'absent.h'", "check", "f.tdsl")
        self.write("absent.h", "inline float g(float x) { return y; }\n")
        self.fails(1, "absent.h:1:34: note: use of undeclared identifier 'y'", "check", "f.tdsl")

    def test_a_call_has_no_gradient(self):
        self.write(
            "f.tdsl",
            'from "maths.h" import cube\ndef f(x: f32[N]) -> (y: f32) { y = sum[i](cube(x[i])) }\n'
            "export def g = grad(f, x)\n",
        )
        self.fails(1, "cube", "check", "f.tdsl")

    def test_folders_macros_and_changes_reach_the_build(self):
        self.write(
            "a folder/lib/gain.h",
            '#include "more.h"\ninline float gain(float x) { return GAIN * x + kMore; }',
        )
        self.program("gain", "gain(x[i])", "lib/gain.h")
        for gain, more, wanted in [(2, 0, "2, 4"), (3, 0, "3, 6"), (3, 1, "4, 7")]:
            self.write("a folder/lib/more.h", f"constexpr float kMore = {more};")
            self.assertEqual(
                self.result("-I", "a folder", f"-DGAIN=(0 + {gain})"), f"y: f32[2] = [{wanted}]\n"
            )
        self.succeeds("f.tdsl", "-I", "a folder", "-DGAIN", "--target=cpu", "--depfile", "f.d")
        self.assertIn("lib/more.h", (self.folder / "f.d").read_text())

    def test_a_function_that_is_only_declared_is_linked(self):
        self.write("declared.h", "float shifted(float x);")
        self.program("shifted", "shifted(x[i])", "declared.h")
        self.fails(1, "TDSL_LIBS", "run", "f.tdsl", "x=[1]", "k=[1]", "--target=ref")
        for shift in [10, 20]:
            self.write("defined.cc", f"float shifted(float x) {{ return x + {shift}; }}")
            self.assertEqual(
                self.result(env={"TDSL_LIBS": "defined.cc"}), f"y: f32[2] = [{shift + 1}, {shift + 2}]\n"
            )

    def test_without_the_helper_all_else_works(self):
        alone = shutil.copy(TDSLC, self.folder / "alone")
        self.program("cube", "cube(x[i])")
        env = {name: value for name, value in os.environ.items() if name != "TDSL_CLANG"}
        options = {"cwd": self.folder, "env": env | {"PATH": ".", "CXX": shutil.which("c++")}, "text": True}
        subprocess.run([alone, "scale.tdsl"], check=True, **options)
        done = subprocess.run([alone, "check", "f.tdsl"], capture_output=True, check=False, **options)
        self.assertEqual(done.returncode, 1)
        self.assertIn("install conda-forge's clang-20", done.stderr)


if __name__ == "__main__":
    unittest.main()
