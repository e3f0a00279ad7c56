"""Compares the GPU's contraction kernels with the reference. The argument is `cuda-sim` or `cuda`."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

TARGET = sys.argv.pop(1)
SOURCE = Path(__file__).with_name("contractions.tdsl")
# Aligned with every kind of edge; odd; and few tiles with a long k.
SIZES = ["M=136,N=72,K=144", "M=35,N=67,K=21", "M=24,N=88,K=272"]


def tdslc(*arguments):
    done = subprocess.run([os.environ["TDSLC"], *arguments], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


class ContractionsTest(unittest.TestCase):
    def agree(self, sizes, *flags):
        # The simulator's seeds stand for Hopper and for an older GPU, each with and without odd strides.
        for seed in range(4 if TARGET == "cuda-sim" else 1):
            with self.subTest(sizes=sizes, seed=seed):
                status, text = tdslc(
                    "test", SOURCE, "--target", TARGET, "--size", sizes, f"--seed={seed}", *flags
                )
                self.assertEqual(status, 0, text)

    def test_tiny_tiles(self):
        for sizes in SIZES:
            self.agree(sizes, "--tiny-tiles")

    def test_tiles_chosen_for_fixed_sizes(self):
        for sizes in SIZES:
            self.agree(sizes, "--fix", sizes)

    def test_one_row_and_a_last_wave_of_its_own(self):
        for entry in ("plain", "turned"):
            self.agree("M=1,N=72,K=144", "--entry", entry, "--tiny-tiles")
            self.agree("M=300,N=200,K=72", "--entry", entry, "--tiny-tiles", "--fix", "M=300,N=200,K=72")

    def test_f32_in_pieces_keeps_accuracy_range_and_infinities(self):
        random = np.random.default_rng(0)
        a, b = (random.uniform(0.5, 2, shape).astype(np.float32) for shape in [(40, 512), (512, 48)])
        a[1] *= np.float32(1e-37)
        a[2] *= np.float32(1e35)
        a[3], a[3, 0], b[0] = 0, np.finfo(np.float32).max, 0.75
        a[4, 7], a[5, 9], b[11, 6] = np.inf, np.nan, -np.inf
        with tempfile.TemporaryDirectory() as folder, np.errstate(invalid="ignore"):
            np.save(f"{folder}/a.npy", a)
            np.save(f"{folder}/b.npy", b)
            inputs = [f"a={folder}/a.npy", f"b={folder}/b.npy", "-o", folder]
            status, text = tdslc(
                "run", SOURCE, "--entry", "single", "--target", TARGET, "--tiny-tiles", *inputs
            )
            self.assertEqual(status, 0, text)
            exact = (a.astype(np.float64)[:, :, None] * b).sum(1)
            np.testing.assert_allclose(np.load(f"{folder}/c.npy"), exact, rtol=6e-7)

    def test_structure_chooses_the_units(self):
        units = {
            "plain": "bf16",
            "mixed": "bf16",
            "padded": "bf16",
            "bytes": "i8",
            "double": "f64",
            "min_plus": None,
        }
        for entry, unit in units.items():
            _, text = tdslc("explain", SOURCE, "--entry", entry, "--target", "cuda", "--stage", "loops")
            self.assertIn(f"{unit} tensor cores" if unit else "of which a thread holds", text)

    def test_a_convolution_copies_no_windows(self):
        fix = ["--fix", "M=64,N=64,K=64"]
        for entry in ("padded", "unpadded", "planar", "filters"):
            _, text = tdslc(
                "explain",
                SOURCE,
                "--entry",
                entry,
                "--target",
                "cuda",
                "--stage",
                "loops",
                *(fix if entry != "planar" else ["--fix", "M=64,N=64"]),
            )
            self.assertIn("box copies", text)
            self.assertNotIn("pack_x", text)


if __name__ == "__main__":
    unittest.main()
