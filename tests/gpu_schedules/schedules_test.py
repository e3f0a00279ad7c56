"""Compares Resident and the GPU's Reduce kernels with the reference. The argument is a target."""

import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

TARGET = sys.argv.pop(1)
REDUCTIONS = Path(__file__).with_name("reductions.tdsl")
PROLOGUES = Path(__file__).with_name("prologues.tdsl")
RESIDENTS = Path(__file__).with_name("residents.tdsl")
# Aligned; odd; long enough for a cluster, and too long; and many short rows, aligned and odd.
SIZES = ["M=9,N=96", "M=35,N=77", "M=5,N=1203", "M=2,N=2101", "M=210,N=8", "M=197,N=3", "M=21,N=13"]


def tdslc(*arguments):
    done = subprocess.run([os.environ["TDSLC"], *arguments], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


@unittest.skipIf(TARGET == "cpu", "these schedules are a GPU's")
class ReductionsTest(unittest.TestCase):
    def test_tiny_tiles(self):
        for sizes in SIZES:
            # The simulator's seed 2 stands for a GPU without clusters.
            for flags in (["--seed=0"], ["--seed=2", "--fix", sizes]):
                with self.subTest(sizes=sizes, flags=flags):
                    status, text = tdslc(
                        "test", REDUCTIONS, "--target", TARGET, "--size", sizes, "--tiny-tiles", *flags
                    )
                    self.assertEqual(status, 0, text)

    def test_structure_and_sizes_choose_the_schedule(self):
        for entry, length, schedule in [
            ("softmax", 8, "keep a row in registers"),
            ("softmax", 4099, "its ends are peeled"),
            ("softmax", 100000, "a cluster of 8 blocks"),
            ("softmax", 13, "rows pass through shared memory"),
            ("softmax", 300000, "stream a row, at a time 8 by 4 values each; a cluster"),
            ("backward", 13, "through shared memory; they carry"),
            ("backward", 4099, "its ends are peeled; they carry"),
            ("narrow_columns", 4099, "cut into pieces; its ends are peeled; they carry"),
            ("backward", 4096, "carry the reductions down their columns"),
            ("there_and_back", 512, "carry the reductions down their columns"),
        ]:
            with self.subTest(entry=entry, length=length):
                _, text = tdslc(
                    "explain", REDUCTIONS, "--entry", entry, "--target", "cuda", "--fix", f"M=4096,N={length}"
                )
                self.assertIn(schedule, text)

    def test_a_build_for_all_sizes_keeps_its_vectors(self):
        for entry, schedule in [
            ("matvec", r"if N % 16 == 0, contiguous and aligned:\n.* by 16 values"),
            ("bags", r"if N % 4 == 0, contiguous and aligned:\n.*walks down 8 by 4 values"),
        ]:
            with self.subTest(entry=entry):
                _, text = tdslc("explain", REDUCTIONS, "--entry", entry, "--target", "cuda")
                self.assertRegex(text, schedule)


class ProloguesTest(unittest.TestCase):
    def test_aligned_and_odd_sizes(self):
        for sizes, flags in [
            ("M=9,N=96", ["--tiny-tiles"]),
            ("M=8,N=1100", []),
            ("M=12,N=77", ["--fix=M=12,N=77"]),
            ("M=4,N=0", []),
        ]:
            with self.subTest(sizes):
                status, text = tdslc("test", PROLOGUES, "--target", TARGET, "--size", sizes, *flags)
                self.assertEqual(status, 0, text)

    def test_only_what_is_small_and_safe_is_one_launch(self):
        for entry, rows, is_fused in [
            ("normed_product", 2048, True),
            ("normed_product", 65536, False),
            ("weighted", 64, True),
            ("read_again", 512, False),
            ("read_elsewhere", 512, False),
            ("overwriting", 512, False),
        ]:
            with self.subTest(entry=entry, rows=rows):
                flags = ["--entry", entry, "--target", "cuda", "--fix", f"M={rows},N=512"]
                _, text = tdslc("explain", PROLOGUES, *flags)
                self.assertEqual("done in another kernel's launch" in text, is_fused, text)


class ResidentsTest(unittest.TestCase):
    def test_whole_tiles_and_edges(self):
        for sizes in ("M=21,N=150" if TARGET == "cpu" else "M=51,N=53", "M=1,N=2"):
            for seed in (0, 1):
                with self.subTest(sizes=sizes, seed=seed):
                    flags = ["--size", sizes, "--tiny-tiles", f"--seed={seed}"]
                    status, text = tdslc("test", RESIDENTS, "--target", TARGET, *flags)
                    self.assertEqual(status, 0, text)

    def test_a_chain_is_one_kernel(self):
        for entry, kernels in {
            "elements": 1,
            "corners": 1,
            "padded": 1,
            "clamped": 1,
            "line": 1,
            "in_place": 2,
        }.items():
            with self.subTest(entry=entry):
                _, text = tdslc("explain", RESIDENTS, "--entry", entry, "--target", TARGET, "--json")
                self.assertEqual(json.loads(text)["kernels"], kernels)


if __name__ == "__main__":
    unittest.main()
