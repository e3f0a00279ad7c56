"""Checks that a call takes the order of contractions that suits its sizes. The argument is a target."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

TARGET = sys.argv.pop(1)
SOURCE = Path(__file__).with_name("orders.tdsl")


class OrdersTest(unittest.TestCase):
    def tdslc(self, command, entry, *arguments):
        line = [os.environ["TDSLC"], command, SOURCE, "--entry", entry, "--target", TARGET, *arguments]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def test_sizes_at_which_the_other_order_takes_160_gigabytes(self):
        long = 200_000
        for m, k, n, p in [(long, 1, long, 1), (1, long, 1, long)]:
            with self.subTest(m=m), tempfile.TemporaryDirectory() as folder:
                random = np.random.default_rng(0)
                a, b, c = (random.integers(-3, 4, shape, np.int32) for shape in [(m, k), (k, n), (n, p)])
                for name, values in {"a": a, "b": b, "c": c}.items():
                    np.save(f"{folder}/{name}.npy", values)
                self.tdslc(
                    "run", "across", *(f"{x}={folder}/{x}.npy" for x in "abc"), "scale=5", "-o", folder
                )
                np.testing.assert_array_equal(np.load(f"{folder}/y.npy"), np.linalg.multi_dot([a, b, c]))
                np.testing.assert_array_equal(np.load(f"{folder}/z.npy"), 5 * a)

    def test_every_order_agrees_with_the_reference(self):
        for entry in ["across", "four", "in_a_loop"] if TARGET == "cuda-sim" else ["across"]:
            for sizes in ["M=19,K=4,N=21,P=5", "M=4,K=21,N=5,P=19", "M=21,K=19,N=4,P=17", "M=5,K=0,N=9,P=2"]:
                with self.subTest(entry=entry, sizes=sizes):
                    self.tdslc("test", entry, "--size", sizes)

    @unittest.skipIf(TARGET == "cuda-sim", "the simulator is not timed")
    def test_scratch_and_operations_are_those_of_the_order_taken(self):
        for sizes in ["M=4000,K=8,N=4000,P=8", "M=8,K=4000,N=8,P=4000"]:
            with self.subTest(sizes):
                report = json.loads(self.tdslc("bench", "across", "--size", sizes, "--json"))
                self.assertLess(report["operations"], 5 * 4000 * 8 * 8)
                self.assertLess(report["scratch_bytes"], 4000 * 4000)

    def test_explain_shows_each_order_and_its_operations(self):
        text = self.tdslc("explain", "across")
        self.assertRegex(text, r"order 1 .*\n +t\[i, j\] = sum\[k\]\(a, b\): 2 \* M \* K \* N\n")
        self.assertRegex(text, r"order 2 .*\n.*\n.*\n +operations: 2 \* M \* K \* P \+ 2 \* K \* N \* P\n")
        self.assertIn("one of 4 orders", self.tdslc("explain", "four"))

    def test_what_is_known_of_the_sizes_leaves_one_order(self):
        text = self.tdslc("explain", "across", "--fix", "M=1000,K=10,N=1000,P=10")
        self.assertRegex(text, r"\norder of contractions:\n.*\n.*\n +operations: 400000\n")
        self.assertNotIn("order 2", text + self.tdslc("explain", "narrow"))

    def test_orders_share_the_kernels_that_they_have_in_common(self):
        text = self.tdslc("explain", "across", "--stage", "loops")
        self.assertEqual(text.count("// z[i, k] = "), 2)  # contiguous, and strided


if __name__ == "__main__":
    unittest.main()
