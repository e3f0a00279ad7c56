"""Runs each example as a user would, and checks what it gives against NumPy or a known answer."""

import math
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np


def output_of(example, *arguments):
    command = [f"examples/{example}/{example}", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?", text)]


def read_ppm(path):
    _, size, _, pixels = path.read_bytes().split(b"\n", 3)
    width, height = map(int, size.split())
    return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def rms_norm(x, gain):
    return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * gain


def rotated(x):
    _, length, width = x.shape
    real, imaginary = np.split(x, 2, axis=2)
    angles = np.outer(np.arange(length), 10000 ** (-np.arange(0, width, 2) / width))
    turned = (real + 1j * imaginary) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=2)


class Examples(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def test_first(self):
        result, _, speed = output_of("first").partition("M = N")
        np.testing.assert_allclose(numbers_in(result), [0.841345, 7, -0.158655, 0.841345], rtol=1e-5)
        self.assertIn("GFLOP/s", speed)

    def test_digits_learns(self):
        _, losses, accuracies = np.reshape(numbers_in(output_of("digits")), (-1, 3)).T
        self.assertLess(losses[-1], losses[0] / 10)
        self.assertGreaterEqual(accuracies[-1], 95)

    def test_heat_follows_the_exact_solution(self):
        times, centres, _ = np.reshape(numbers_in(output_of("heat")), (5, 3)).T
        np.testing.assert_allclose(centres, np.exp(-2 * np.pi**2 * times), rtol=2e-3)

    def test_sparse_converges(self):
        _, rounds, residual, centre = numbers_in(output_of("sparse"))
        self.assertTrue(100 < rounds < 1000, rounds)
        self.assertLess(residual, 1e-12)
        self.assertAlmostEqual(centre, 0.0736714, delta=1e-5)  # the continuous problem's

    def test_image_inks_edges_and_keeps_flat_areas(self):
        image = np.full((20, 40, 3), 200, np.uint8)
        image[:, 20:] = 10, 60, 110
        np.save(self.folder / "step.npy", image)
        output_of("image", self.folder / "step.ppm", self.folder / "step.npy")
        drawn = read_ppm(self.folder / "step.ppm")
        np.testing.assert_array_equal(drawn[:, :16], image[:, :16])
        np.testing.assert_array_equal(drawn[:, 24:], image[:, 24:])
        np.testing.assert_array_equal(drawn[:, 19:21], 0)

        output_of("image", self.folder / "scene.ppm")
        scene = read_ppm(self.folder / "scene.ppm")
        np.testing.assert_allclose([scene[240, 320], scene[20, 20]], [[220] * 3, [50] * 3], atol=15)

    def test_special(self):
        rows = [numbers_in(line) for line in output_of("special").splitlines()[1:]]
        self.assertEqual([row[0] for row in rows], [0, 5, 10, 15, 20, 25, 30])
        for start, got, _ in rows:
            wanted = sum(math.log(math.erfc((start + j / 1000) / math.sqrt(2)) / 2) for j in range(1000))
            self.assertAlmostEqual(got / wanted, 1, places=5)

    def test_transformer(self):
        output_of("transformer", self.folder)
        t = {path.stem: np.load(path).astype(np.float64) for path in self.folder.glob("*.npy")}
        normed = rms_norm(t["x"], t["attention_gain"])
        q, k, v = (normed @ t[name].mT for name in ("query", "key", "value"))
        k, v = (each.repeat(len(q) // len(each), axis=0) for each in (k, v))
        weights = np.tril(np.exp(rotated(q) @ rotated(k).mT / np.sqrt(q.shape[2])))
        attended = t["x"] + np.einsum("hte,dhe->td", weights @ v / weights.sum(2, keepdims=True), t["output"])
        normed = rms_norm(attended, t["mlp_gain"])
        gate = normed @ t["gate"].T
        y = attended + (gate / (1 + np.exp(-gate)) * (normed @ t["up"].T)) @ t["down"].T
        np.testing.assert_allclose(t["y"], y, atol=1e-4)


if __name__ == "__main__":
    unittest.main()
