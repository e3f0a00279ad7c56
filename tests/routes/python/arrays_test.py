"""tdsl.load and tdsl.compile, on each framework's arrays."""

import copy
import os
import pickle
import sys
import tempfile
import threading
import unittest
from pathlib import Path

import jax
import ml_dtypes
import numpy as np
import tdsl
import torch
from numpy.testing import assert_allclose, assert_array_equal

programs = tdsl.load("programs.tdsl")
X = np.random.default_rng(0).standard_normal((5, 37), np.float32)
W = np.linspace(1, 2, 37, dtype=np.float32)

SCALARS = """
export def echo(a: i8, b: u64, on: bool, z: c128, h: f16 = -inf)
    -> (ra: i8, rb: u64, ron: bool, rz: c128, rh: f16) {
  ra = a; rb = b; ron = on; rz = z; rh = h
}
export def same(z: c64[N]) -> (y: c64[N]) { y = z }
export def spin(inout counts: i32[1], rounds: i64) {
  repeat t in 0..rounds { counts[i] = (counts[i] * 5 + 1) % 1000003 }
}
"""
scalars = tdsl.compile(SCALARS)


def rms_norm(x, w, eps=1e-6):
    return x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True) + eps) * w


class Calls(unittest.TestCase):
    def test_results_are_of_the_first_array_s_framework(self):
        for convert, kind in [
            (np.asarray, np.ndarray),
            (torch.tensor, torch.Tensor),
            (jax.numpy.array, jax.Array),
        ]:
            first, second = programs.rms_norm(convert(X), W), programs.rms_norm(convert(-X), convert(W))
            self.assertIsInstance(first, kind)
            assert_allclose(first, rms_norm(X, W), 1e-5)
            assert_allclose(second, rms_norm(-X, W), 1e-5)

    def test_any_strides(self):
        x, w = np.asfortranarray(X)[::-1, ::2], np.broadcast_to(np.float32(3), 19)
        assert_allclose(programs.rms_norm(x, w), rms_norm(x, w), 1e-5)
        assert_allclose(programs.rms_norm(torch.tensor(X).T, W[:5]), rms_norm(X.T, W[:5]), 1e-5)
        self.assertEqual(programs.rms_norm(torch.zeros(0, 37), W).shape, (0, 37))

    def test_keywords_and_defaults(self):
        assert_allclose(programs.rms_norm(eps=2, w=W, x=X), rms_norm(X, W, 2), 1e-5)
        assert_allclose(programs.rms_norm(X, W, np.float32(3)), rms_norm(X, W, 3), 1e-5)

    def test_updates_reach_the_caller_s_memory(self):
        array = np.array([2, 4, 8], ml_dtypes.bfloat16)
        self.assertEqual(programs.decay(array[::2], np.float32(0.5)).tolist(), [2, 8])
        self.assertEqual(array.tolist(), [1, 4, 4])
        tensor = torch.tensor([2, 4], dtype=torch.bfloat16)
        self.assertEqual(programs.decay(tensor, jax.numpy.float32(2)).dtype, torch.bfloat16)
        self.assertEqual((tensor.tolist(), tensor._version), ([4, 8], 1))

    def test_scalars_of_each_kind(self):
        results = scalars.echo(-128, 2**64 - 1, np.True_, np.complex64(1 + 2j))
        self.assertEqual([each.item() for each in results], [-128, 2**64 - 1, True, 1 + 2j, -np.inf])
        self.assertEqual(scalars.echo(1, 2, False, 3, 0.5, like=torch.zeros(1))[4].dtype, torch.float16)

    def test_lazy_conjugates_and_negatives_are_read_by_value(self):
        z = torch.tensor([1 + 2j])
        self.assertEqual(scalars.same(z.conj()).item(), 1 - 2j)
        self.assertEqual(programs.lookup(z.conj().imag, np.int32([0])).item(), -4)

    def test_other_threads_run_during_a_call(self):
        counts = np.zeros(1, np.int32)
        scalars.spin(counts, 0)
        interval = sys.getswitchinterval()
        self.addCleanup(sys.setswitchinterval, interval)
        sys.setswitchinterval(1000)
        events = []
        thread = threading.Thread(target=lambda: events.append(scalars.spin(counts, 50_000_000)))
        thread.start()  # It gets the lock back only when the call gives it up, or the thread ends.
        self.assertEqual(events, [])
        thread.join()
        self.assertEqual(events, [None])

    def test_calls_keep_no_reference(self):
        tensor = torch.tensor(W)
        before = sys.getrefcount(X), sys.getrefcount(tensor)
        self.assertLessEqual(sys.getrefcount(programs.rms_norm(X, tensor)), 2)
        with self.assertRaises(ValueError):
            programs.rms_norm(tensor, X)
        self.assertEqual((sys.getrefcount(X), sys.getrefcount(tensor)), before)

    def test_an_export_describes_and_pickles_itself(self):
        self.assertRegex(
            programs.rms_norm.__doc__, r"(?s)^export def rms_norm\(x: f32\[M, N\].*Scales each row"
        )
        for twin in pickle.loads(pickle.dumps(programs.rms_norm)), copy.deepcopy(programs.rms_norm):
            assert_array_equal(twin(X, W), programs.rms_norm(X, W))


class Errors(unittest.TestCase):
    def refused(self, error, text, function, *positional, **named):
        with self.subTest(text), self.assertRaises(error) as caught:
            function(*positional, **named)
        self.assertIn(text, str(caught.exception))

    def test_wrong_arrays(self):
        norm = programs.rms_norm
        self.refused(ValueError, "axis 0 of 'w' has extent 36", norm, X, W[1:])
        self.refused(ValueError, "'w' has the element type f64, but must have f32", norm, X, W.astype(float))
        self.refused(ValueError, "'x' has rank 1, but must have 2", norm, W, W)
        self.refused(TypeError, "'w' must be an array of NumPy, PyTorch or JAX, not list", norm, X, [1])
        self.refused(TypeError, "not MaskedArray", norm, X, np.ma.array(W))
        self.refused(BufferError, "byte order", norm, X, W.astype(">f4"))
        self.refused(ValueError, "not aligned", norm, X, np.zeros(149, np.uint8)[1:].view(np.float32))
        self.refused(ValueError, "requires a gradient", norm, X, torch.ones(37, requires_grad=True))
        self.refused(TypeError, "Tracer", jax.jit(lambda x: norm(x, W)), X)
        self.refused(TypeError, "jax_enable_x64", scalars.echo, 1, 2, True, 3, like=jax.numpy.zeros(1))
        self.refused(IndexError, "subscript 37 is out of range 0..37", programs.lookup, W, np.int32([37]))

    def test_what_cannot_be_updated(self):
        one = np.float32(1)
        self.refused(ValueError, "read-only", scalars.spin, np.frombuffer(bytes(4), np.int32), 1)
        self.refused(TypeError, "a JAX array cannot be", programs.decay, jax.numpy.ones(2, "bfloat16"), one)
        self.refused(ValueError, "uint16, but must have bf16", programs.decay, np.ones(2, np.uint16), one)

    def test_wrong_scalars(self):
        self.refused(TypeError, "'a' must be a value of i8, not 128", scalars.echo, 128, 0, True, 0)
        self.refused(TypeError, "'a' must be a value of i8, not 1.0", scalars.echo, 1.0, 0, True, 0)
        self.refused(TypeError, "'b' must be a value of u64, not -1", scalars.echo, 0, -1, True, 0)
        self.refused(TypeError, "'on' must be a value of bool, not 'no'", scalars.echo, 0, 0, "no", 0)
        self.refused(TypeError, "'z' must be a value of c128, not '1'", scalars.echo, 0, 0, True, "1")
        self.refused(TypeError, "'eps' must be a value of f32, not 1j", programs.rms_norm, X, W, 1j)

    def test_wrong_calls(self):
        self.refused(TypeError, "needs 'w'", programs.rms_norm, X)
        self.refused(TypeError, "takes 3 arguments, not 4", programs.rms_norm, X, W, 1, 2)
        self.refused(TypeError, "is given 'x' twice", programs.rms_norm, X, W, x=X)
        self.refused(TypeError, "has no parameter 'like'", programs.rms_norm, X, W, like=X)

    def test_the_compiler_s_own_text(self):
        source = "export def f(x: f32[N]) -> (y) {\n  y = z\n}"
        self.refused(tdsl.CompileError, "<source>:2:7: error: ", tdsl.compile, source)
        self.refused(tdsl.CompileError, "there is no size 'Q'", tdsl.load, "programs.tdsl", fix={"Q": 1})
        self.refused(FileNotFoundError, "absent.tdsl", tdsl.load, "absent.tdsl")


class Builds(unittest.TestCase):
    def test_are_cached_and_follow_imports(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" it's é")))
        (folder / "amounts.tdsl").write_text("const STEP = 1")
        (folder / "my-file.tdsl").write_bytes(
            "\ufefffrom amounts import STEP\r\nexport def añadir(x: i32[N]) -> (y) { y = x + STEP }".encode()
        )

        def load():
            return tdsl.load(folder / "my-file.tdsl", fix={"N": 1}).añadir

        def builds():
            return {
                path: path.stat().st_mtime_ns for path in Path(os.environ["TDSL_CACHE"]).glob("*/built.so")
            }

        self.assertEqual(load()(np.int32([1])), [2])
        built, never_called = builds(), load()
        self.assertEqual(load()(np.int32([2])), [3])
        self.assertEqual(builds(), built)
        with self.assertRaisesRegex(ValueError, "2"):
            load()(np.int32([1, 2]))

        (folder / "amounts.tdsl").write_text("const STEP = 10")
        self.assertEqual(load()(np.int32([1])), [11])
        with self.assertRaisesRegex(
            tdsl.CompileError, "amounts.tdsl has changed since my-file.tdsl imported it"
        ):
            never_called(np.int32([1]))


if __name__ == "__main__":
    unittest.main()
