"""pip install, and then the package's own tests under the interpreter that it was installed into."""

import functools
import shutil
import socket
import sys
import unittest
from pathlib import Path

import torch
from outside import (
    CHECKOUT,
    FROM_SOURCE,
    ROOT,
    activate_by_header,
    copy_of_example,
    distribution,
    repository,
    run,
    shown_in,
)

FIRST_CALL = """
import numpy, tdsl
signals = tdsl.load("signals.tdsl", import_folders=["modules"])
print(signals.rectify(numpy.float32([-1, 2, 3]), gain=2))
"""
# What the docs' programs leave to the reader, and what they must give.
AROUND_THE_DOCS = """
import torch
x, w, bias = (torch.randn(shape, requires_grad=True) for shape in [(3, 4), (5, 4), (5,)])
wanted = torch.nn.functional.gelu(x @ w.T + bias)
model_that_calls_dense = lambda x: dense(x, w, bias)
with torch.no_grad():
    exec({!r})
    torch.testing.assert_close((y, square(bias)), (wanted, bias**2))
exec({!r})
torch.testing.assert_close(x.grad, torch.autograd.grad(wanted.sum(), x)[0])
"""


def installed(name, source, env=None):
    """An interpreter that has the package, and the environment's NumPy, PyTorch and JAX."""
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", name)
    python = ROOT / name / "bin/python"
    run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", source, env=env)
    return python


@functools.cache
def with_wheel():
    (wheel,) = distribution().glob("*.whl")
    return installed("from_wheel", wheel)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Python(unittest.TestCase):
    def run_suite(self, name):
        folder = shutil.copytree(Path(__file__).with_name("python"), ROOT / f"suite_{name}")
        run(
            with_wheel(),
            f"{name}_test.py",
            cwd=folder,
            env={"TORCHINDUCTOR_CACHE_DIR": str(folder / "cache")},
        )

    def test_from_a_git_url(self):
        python = installed("from_git", f"git+{repository().as_uri()}", FROM_SOURCE)
        project = copy_of_example("project", "script")
        self.assertEqual(run(python, "-c", FIRST_CALL, cwd=project), "[0. 4. 6.]\n")
        self.assertIn(
            "rectify(", run(python.with_name("tdslc"), "check", "signals.tdsl", "-Imodules", cwd=project)
        )

    def test_a_header_is_imported(self):
        project = copy_of_example("project", "script_with_header")
        activate_by_header(project)
        script = FIRST_CALL.replace('["modules"]', '["modules", "maths/include"], macros={"GAIN": 2}')
        self.assertEqual(run(with_wheel(), "-c", script, cwd=project), "[-4.  8. 12.]\n")

    def test_the_programs_of_the_docs(self):
        script = AROUND_THE_DOCS.format(*shown_in("python", "python"), *shown_in("pytorch", "python"))
        run(with_wheel(), "-c", script, cwd=copy_of_example("first", "as_shown_for_python"))

    def test_the_idioms_of_pytorch(self):
        case = "Idioms.test_pytorch_gives_what_numpy_does"
        self.assertNotIn("skipped", run(sys.executable, "-B", "tests/docs/docs_test.py", case, cwd=CHECKOUT))

    def test_arrays(self):
        self.run_suite("arrays")

    def test_operators(self):
        self.run_suite("operators")

    @unittest.skipUnless(torch.cuda.is_available(), "needs a GPU, and a PyTorch built for it")
    def test_gpu(self):
        self.run_suite("gpu")

    def test_two_processes_train_as_one(self):
        folder = copy_of_example("distributed", "training")
        printed = run(with_wheel(), "train.py", "--save=one.pt", cwd=folder)
        losses = [float(line.split()[-1]) for line in printed.splitlines() if line.startswith("step")]
        self.assertLess(losses[-1], losses[0] / 4)
        torchrun = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
        on_loopback = {"GLOO_SOCKET_IFNAME": "lo"}
        run(
            with_wheel(),
            *torchrun,
            "--nproc-per-node=2",
            "train.py",
            "--save=two.pt",
            cwd=folder,
            env=on_loopback,
        )
        torch.testing.assert_close(torch.load(folder / "two.pt"), torch.load(folder / "one.pt"))
