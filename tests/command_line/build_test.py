"""The commands that generate code, and those that compile and run it."""

import json
import subprocess
import unittest
from concurrent.futures import ThreadPoolExecutor

from tdslc_case import SCALE, TdslcCase

ODD = 'it\'s a $HOME; `folder` "é"'
CALLER = """
#include "my-kernels.tdsl.h"
int main() {
  float x[] = {1, 2}, y[2];
  const tdsl::Status status = my_kernels::scale(tdsl::Cpu{}, {x, {2}}, 3, {y, {2}});
  return status.ok() && y[0] == 3 && y[1] == 6 ? 0 : 1;
}
"""
TRACED = """
export def f(x: f32[M, N]) -> (y: f32[M, N]) {
  large[i, j] = x[i, j] > 6
  z[i, j] = complex(3 * x[i, j], 4 * x[i, j])
  corner = z[0, 0]
  y = x
  repeat outer in 0..3 {
    repeat inner in 0..2 {
      root = sqrt(y)
      y = y - 1
    }
  }
  repeat never in 0..M - 2 { y = 2 * y }
}
"""
LOOKUPS = """
export def gather(x: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = x[at[i] + 1] }
export def rows(starts: i64[R + 1], values: f64[Z]) -> (y: f64[R]) {
  y[r] = sum[p in starts[r]..starts[r + 1]](values[p])
}
"""


class Compile(TdslcCase):
    def test_writes_a_header_and_a_source_for_each_target(self):
        self.succeeds("scale.tdsl", "-o", "both/deep")
        self.assertEqual(self.listing("both/deep"), ["scale.tdsl.cc", "scale.tdsl.cu", "scale.tdsl.h"])
        self.succeeds("scale.tdsl", "--target", "cpu", "--namespace", "app::ops", "-o", "one")
        self.assertEqual(self.listing("one"), ["scale.tdsl.cc", "scale.tdsl.h"])
        self.assertIn("namespace app::ops {", (self.folder / "one/scale.tdsl.h").read_text())

    def test_output_is_the_same_on_every_run(self):
        for folder in "ab":
            self.succeeds("scale.tdsl", "-o", folder)
        for name in self.listing("a"):
            self.assertEqual((self.folder / "a" / name).read_bytes(), (self.folder / "b" / name).read_bytes())

    def test_a_fault_writes_nothing(self):
        self.write("bad.tdsl", SCALE + "export def g(x: f32[N]) -> (y) { y = z }")
        self.fails(1, "bad.tdsl:2:", "bad.tdsl", "-o", "out")
        self.assertEqual(self.listing("out"), [])

    def test_a_file_named_after_a_c_function_gets_another_namespace(self):
        self.write("random.tdsl", SCALE)
        self.succeeds("random.tdsl")
        self.assertIn("namespace random_ {", (self.folder / "random.tdsl.h").read_text())

    def test_a_compiler_and_the_written_runtime_are_enough(self):
        self.write(f"{ODD}/my-kernels.tdsl", "# Ends a comment */ and a line \\\n" + SCALE)
        self.write("main.cc", CALLER)
        self.succeeds(f"{ODD}/my-kernels.tdsl", "--target", "cpu")
        self.succeeds("runtime", "-o", "include")
        flags = ["-std=c++17", "-fopenmp", "-Wall", "-Wextra", "-Werror", "-Iinclude"]
        subprocess.run(["c++", *flags, "main.cc", "my-kernels.tdsl.cc"], cwd=self.folder, check=True)
        subprocess.run([self.folder / "a.out"], check=True)


class Run(TdslcCase):
    def test_processes_share_a_cache_and_mend_it(self):
        cache = {"TDSL_CACHE": str(self.folder / ODD)}

        def run(alpha):
            return self.succeeds("run", "scale.tdsl", "x=[1, 2]", f"alpha={alpha}", env=cache)

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(
                list(pool.map(run, range(4))), [f"y: f32[2] = [{a}, {2 * a}]\n" for a in range(4)]
            )
        (built,) = (self.folder / ODD).glob("build-*/built.so")
        built_at = built.stat().st_mtime_ns
        run(1)
        self.assertEqual(built.stat().st_mtime_ns, built_at)
        built.write_bytes(bytes(built.stat().st_size))
        self.assertEqual(run(5), "y: f32[2] = [5, 10]\n")

    def test_fixed_sizes_are_the_only_ones(self):
        self.assertEqual(
            self.succeeds("run", "scale.tdsl", "--fix", "N=2", "x=[1, 2]"), "y: f32[2] = [2, 4]\n"
        )
        self.fails(1, "3", "run", "scale.tdsl", "--fix", "N=2", "x=[1, 2, 3]")

    def test_trace_finds_the_first_nan(self):
        self.write(
            "f.tdsl", "export def f(x: f32[N]) -> (y: f32) {\n  root = sqrt(x)\n  y = sum[i](root[i])\n}"
        )
        for target in ("ref", "cpu"):
            printed = self.succeeds("run", "f.tdsl", "x=[4, -1, 9, -2]", "--trace", "--target", target)
            self.assertRegex(printed, r"line 2 +root +f32\[4\] +2 to 3; 2 NaN, the first at \[1\]")
            self.assertTrue(printed.endswith("y: f32 = nan\n"), printed)
        self.assertRegex(printed, r"kernel .* [\d.]+ us")

    def test_a_target_traces_loops_and_types_as_the_reference_does(self):
        self.write("f.tdsl", TRACED)
        given = ["run", "f.tdsl", "x=[[9, 2], [5, 7]]", "--trace", "--target"]
        reference, target = (
            [line for line in self.succeeds(*given, target).splitlines() if line.startswith("line")]
            for target in ("ref", "cpu")
        )
        self.assertRegex(
            "\n".join(reference), r"root +f32\[2, 2\] .*1 NaN, the first at \[0, 1\] \(round 4\)"
        )
        self.assertEqual(target, reference)


class TestAndBench(TdslcCase):
    def test_draws_subscripts_in_range(self):
        self.write("lookups.tdsl", LOOKUPS)
        printed = self.succeeds("test", "lookups.tdsl", "--target", "cuda-sim", "--size", "N=50,Z=40")
        self.assertRegex(printed, r"(\d+) of \1 agree between cuda-sim and ref")

    def test_chooses_sizes_that_meet_requirements(self):
        self.write(
            "f.tdsl", "export def f(a: f32[M], b: f32[N]) -> (y) { require M == N, N % 8 == 0; y = a + b }"
        )
        self.assertIn("M=16,N=16", self.succeeds("test", "f.tdsl", "--target", "cuda-sim", "--size", "N=16"))
        self.fails(1, "M=4", "test", "f.tdsl", "--size", "M=4,N=4")

    def test_against_the_cpu(self):
        printed = self.succeeds(
            "test", "scale.tdsl", "--target", "cuda-sim", "--against", "cpu", "--size", "N=999"
        )
        self.assertEqual(printed, "ok   scale N=999\n1 of 1 agree between cuda-sim and cpu\n")

    def test_bench_takes_sizes_from_given_inputs(self):
        report = json.loads(self.succeeds("bench", "scale.tdsl", "x=[1, 2, 3]", "--json"))
        self.assertEqual(report["kernels"], 1)
        self.assertGreater(report["microseconds"], 0)

    def test_bench_gives_the_ceilings_as_json(self):
        report = json.loads(self.succeeds("bench", "scale.tdsl", "--size", "N=1000", "--json", "--ceilings"))
        self.assertGreater(report["copy_rate"], 0)
        self.assertGreater(report["f32_rate"], 0)
        self.assertEqual(report["bf16_rate"], 0)

    def test_bench_shows_the_ceilings(self):
        printed = self.succeeds("bench", "scale.tdsl", "--size", "N=1000")
        self.assertRegex(
            printed, r"(?s)scale N=1000 on cpu: .* copy's [\d.]+ GB/s.* multiply-add's [\d.]+ .FLOP/s"
        )


if __name__ == "__main__":
    unittest.main()
