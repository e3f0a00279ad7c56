"""Compares the CPU's kernels with the reference, with tiles so small that small inputs reach every path."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

TDSLC = os.environ["TDSLC"]
SOURCE = Path(__file__).with_name("kernels.tdsl")
# Whole cache lines in several slabs; odd; few results with a long k; many rows of one panel; and one
# block of steps.
SIZES = ["M=70,N=96,K=40", "M=35,N=67,K=21", "M=9,N=24,K=203", "M=131,N=8,K=33", "M=26,N=160,K=13"]


def tdslc(command, *arguments, threads=3, tiles=("--tiny-tiles",)):
    done = subprocess.run(
        [TDSLC, command, SOURCE, "--target", "cpu", *tiles, *arguments],
        env=os.environ | {"OMP_NUM_THREADS": str(threads), "OMP_WAIT_POLICY": "passive"},
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout + done.stderr


class CpuTest(unittest.TestCase):
    def run_entry(self, entry, result, threads=3, **inputs):
        with tempfile.TemporaryDirectory() as folder:
            for name, values in inputs.items():
                np.save(f"{folder}/{name}.npy", values)
            given = [f"{name}={folder}/{name}.npy" for name in inputs]
            status, text = tdslc("run", "--entry", entry, *given, "-o", folder, threads=threads)
            return np.load(f"{folder}/{result}.npy") if status == 0 else text

    def test_agrees_with_the_reference(self):
        for sizes in SIZES:
            with self.subTest(sizes):
                status, text = tdslc("test", "--size", sizes)
                self.assertEqual(status, 0, text)

    def test_small_products_of_known_sizes(self):
        small = SOURCE.with_name("small.tdsl")
        for sizes in ["M=12,N=64,K=16", "M=17,N=37,K=21"]:
            with self.subTest(sizes):
                for entry in ["plain", "computed", "batched"]:
                    plan = subprocess.check_output(
                        [TDSLC, "explain", small, "--entry", entry, "--fix", sizes], text=True
                    )
                    self.assertEqual(plan.count("register tiles on one thread"), 2, plan)
                subprocess.run([TDSLC, "test", small, "--fix", sizes], check=True)

    def test_blocks_of_any_count_of_threads_fit_in_the_operands_size(self):
        for m, n, k in [(301, 523, 290), (700, 800, 40), (2500, 9, 300)]:
            given = ["--entry", "turned", "--size", f"M={m},N={n},K={k}"]
            for threads in (1, 3, 40):
                with self.subTest(m=m, threads=threads):
                    _, text = tdslc("bench", *given, "--json", threads=threads, tiles=())
                    self.assertLessEqual(json.loads(text)["scratch_bytes"], 1.02 * 2 * k * (m + n))

    def test_pieces_of_k_do_not_depend_on_the_threads(self):
        random = np.random.default_rng(0)
        a, b = random.standard_normal((2, 7, 500)), random.standard_normal((2, 9, 500))
        one, five = (self.run_entry("streamed", "c", threads, a=a, b=b) for threads in (1, 5))
        np.testing.assert_allclose(one, np.einsum("hmk,hnk->mhn", a, b), atol=1e-12)
        np.testing.assert_array_equal(one, five)

    def test_fetching_ahead_leaves_a_bad_subscript_to_its_own_turn(self):
        ids = np.zeros((4, 11), np.int32)
        ids[1, 2], ids[1, 5] = 77, -(2**31)
        table, weight = np.ones((3, 16), np.float32), np.ones((4, 11), np.float32)
        text = self.run_entry("bags", "y", table=table, ids=ids, weight=weight)
        self.assertRegex(text, r"77 .*'table'")


if __name__ == "__main__":
    unittest.main()
