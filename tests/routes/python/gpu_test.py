"""Streams, graphs and faults. It needs a GPU, and a PyTorch built for it."""

import os
import unittest

os.environ["DEVICE"] = "cuda"

import tdsl  # noqa: E402
import torch  # noqa: E402
from operators_test import (  # noqa: E402, F401
    Operators,
    drawn,
    programs,
    reference,
    rms_norm,
    value_and_gradients,
)
from torch.testing import assert_close  # noqa: E402

BUSY_CYCLES = 200_000_000


def places(*values):
    return torch.tensor(values, dtype=torch.int32, device="cuda")


def warmed_up(work):
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    stream.synchronize()
    return stream


class Gpu(unittest.TestCase):
    def test_a_call_joins_the_current_stream_and_does_not_wait(self):
        x, w, later = torch.zeros(3, 40, device="cuda"), drawn(40).detach(), drawn(3, 40).detach()
        stream = warmed_up(lambda: programs.rms_norm(x, w))
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY_CYCLES)
            y = programs.rms_norm(x.copy_(later), w)
            self.assertFalse(stream.query())
        stream.synchronize()
        assert_close(y, reference(later, w))

    def test_a_graph_of_forward_and_backward(self):
        x, w = drawn(300, 40), drawn(40)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=warmed_up(lambda: value_and_gradients(rms_norm, x, w))):
            captured = value_and_gradients(rms_norm, x, w)
        x.detach().normal_()
        graph.replay()
        twins = x.detach().requires_grad_(), w.detach().requires_grad_()
        assert_close(captured, value_and_gradients(reference, *twins), rtol=1e-4, atol=1e-4)

    def test_torch_compile_with_graphs(self):
        compiled = torch.compile(lambda x, w: rms_norm(x, w), fullgraph=True, mode="reduce-overhead")
        for _ in range(4):
            x, w = drawn(3, 40), drawn(40)
            assert_close(value_and_gradients(compiled, x, w), value_and_gradients(reference, x, w))
        self.assertEqual(torch._dynamo.utils.counters["inductor"]["cudagraph_skips"], 0)

    def test_a_fault_is_raised_by_its_call(self):
        table = torch.arange(4.0, device="cuda")
        with self.assertRaisesRegex(IndexError, "subscript 4 is out of range"):
            programs.lookup(table, places(1, 4))
        self.assertEqual(programs.lookup(table, places(1, 3)).tolist(), [2, 6])

    def test_a_fault_in_a_graph_is_kept(self):
        table, at = torch.arange(4.0, device="cuda"), places(1, 3)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=warmed_up(lambda: programs.lookup(table, at))):
            y = programs.lookup(table, at)
        graph.replay()
        tdsl.check_faults()
        self.assertEqual(y.tolist(), [2, 6])
        at[0] = -1
        graph.replay()
        with self.assertRaisesRegex(IndexError, "subscript -1 is out of range"):
            tdsl.check_faults()
        tdsl.check_faults()

    def test_deferred_faults(self):
        tdsl.load("programs.tdsl", defer_faults=True).lookup(torch.arange(4.0, device="cuda"), places(9))
        with self.assertRaisesRegex(IndexError, "subscript 9 is out of range"):
            tdsl.check_faults()

    def test_arrays_on_two_devices(self):
        with self.assertRaisesRegex(ValueError, "runs on a CUDA device, but 'w' is not in its memory"):
            programs.rms_norm(torch.ones(2, 3, device="cuda"), torch.ones(3))

    def test_jax(self):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        if jax.default_backend() != "gpu":
            self.skipTest("needs a JAX built for the GPU")
        y = programs.lookup(jax.numpy.arange(4.0), jax.numpy.array([3, 0]))
        self.assertEqual((y + 1).tolist(), [7, 1])


if __name__ == "__main__":
    unittest.main()
