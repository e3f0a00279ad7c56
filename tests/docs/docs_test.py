"""Runs the programs and commands of the docs.

A block whose first line is a comment with a file's name is saved as that file. Each `$` line of a `console`
block is run, and must print the lines under it, in which `...` stands for anything.
"""

import importlib.util
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np

sys.path.append("tests/command_line")
from tdslc_case import TDSLC, TdslcCase  # noqa: E402

DOCS = Path("docs")
PAGES = ["tutorial", "tuning", "reading-code", "gradients", "contraction-order"]
SIZES = {"B": 2, "M": 5, "K": 6, "N": 4}


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.M | re.S)


class Sessions(TdslcCase):
    def run_session(self, session, folder):
        environment = os.environ | {"PATH": f"{Path(TDSLC).parent}:{os.environ['PATH']}"}
        for step in re.split(r"^\$ ", session, flags=re.M)[1:]:
            command, shown = step.split("\n", 1)
            done = subprocess.run(
                ["bash", "-c", command],
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            )
            self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}")
            pattern = ".*".join(map(re.escape, shown.split("...")))
            self.assertRegex(done.stdout, re.compile(rf"\A{pattern}\Z", re.S), command)

    def test_every_page(self):
        for page in PAGES:
            with self.subTest(page):
                (self.folder / page).mkdir()
                blocks = blocks_of(DOCS / f"{page}.md")
                self.assertIn("console", dict(blocks))
                for language, block in blocks:
                    if name := re.match(r"(?:#|//) (\w+\.\w+)\n", block):
                        self.write(f"{page}/{name[1]}", block)
                    elif language == "console":
                        self.run_session(block, self.folder / page)

    def test_every_whole_program_runs(self):
        programs = [
            block
            for page in [Path("README.md"), *DOCS.glob("*.md")]
            for language, block in blocks_of(page)
            if page.stem not in PAGES and not language and "export def" in block
            # Something is left out, or lies in a header that the page abridges.
            if "..." not in block and 'from "' not in block
        ]
        self.assertGreaterEqual(len(programs), 4)
        for program in programs:
            with self.subTest(program):
                self.succeeds("test", self.write("shown.tdsl", program), "--target", "cuda-sim")


class Idioms(TdslcCase):
    def setUp(self):
        super().setUp()
        page = (DOCS / "idioms.md").read_text()
        self.export = re.search(r"^export def .*", page, re.M)[0]
        self.rows = re.findall(r"^\| `(.*)` \| `(.*)` \| `(.*)` \|$", page, re.M)
        self.assertEqual(len(self.rows), page.count("\n| `"))
        random = np.random.default_rng(0)
        self.inputs = {"at": random.integers(SIZES["K"], size=SIZES["M"])}
        for name, shape in re.findall(r"(\w+): f32\[(.*?)\]", self.export):
            self.inputs[name] = random.standard_normal(eval(shape, {}, SIZES), np.float32)

    def check(self, got, numpy_code):
        wanted = eval(numpy_code, {"np": np} | SIZES | self.inputs)
        self.assertEqual(got.shape, wanted.shape)
        np.testing.assert_allclose(got, wanted, atol=1e-5)

    def test_tdsl_gives_what_numpy_does(self):
        for name, values in self.inputs.items():
            np.save(self.folder / f"{name}.npy", values)
        for numpy_code, _, statements in self.rows:
            with self.subTest(statements):
                self.write("idiom.tdsl", self.export.replace("...", statements))
                arguments = [f"{name}={name}.npy" for name in self.inputs]
                self.succeeds("run", "idiom.tdsl", *arguments, "--target", "ref", "-o", ".")
                self.check(np.load(self.folder / "y.npy"), numpy_code)

    @unittest.skipUnless(importlib.util.find_spec("torch"), "needs PyTorch")
    def test_pytorch_gives_what_numpy_does(self):
        import torch

        tensors = {name: torch.from_numpy(values) for name, values in self.inputs.items()}
        for numpy_code, torch_code, _ in self.rows:
            with self.subTest(torch_code):
                got = eval(torch_code, {"torch": torch, "F": torch.nn.functional} | SIZES | tensors)
                self.check(got.numpy(), numpy_code)


if __name__ == "__main__":
    unittest.main()
