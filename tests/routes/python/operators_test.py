"""tdsl.torch, on the device that $DEVICE names."""

import os
import unittest

import tdsl
import tdsl.torch
import torch
from torch.testing import assert_close

DEVICE = os.environ.get("DEVICE", "cpu")
programs = tdsl.load("programs.tdsl")
rms_norm, decay, pairs = map(tdsl.torch.operator, [programs.rms_norm, programs.decay, programs.pairs])


def reference(x, w, eps=1e-6):
    return torch.nn.functional.rms_norm(x, w.shape, w, eps)


def drawn(*shape, **options):
    return torch.randn(shape, device=DEVICE, requires_grad=True, **options)


def value_and_gradients(function, x, w):
    y = function(x, w)
    return y, torch.autograd.grad(y.sin().sum(), (x, w))


class Operators(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)

    def test_opcheck(self):
        halves = torch.ones(5, dtype=torch.bfloat16, device=DEVICE)
        for operator, arguments in [
            (rms_norm, (drawn(3, 40), drawn(40))),
            (pairs, (drawn(7, dtype=torch.float64), 3)),
            (decay, (halves, torch.tensor(0.5, device=DEVICE))),
        ]:
            self.assertEqual(set(torch.library.opcheck(operator, arguments).values()), {"SUCCESS"})

    def test_autograd(self):
        x, w = drawn(3, 40), drawn(40)
        assert_close(value_and_gradients(rms_norm, x, w), value_and_gradients(reference, x, w))
        assert_close(
            value_and_gradients(lambda x, w: rms_norm(x, w, eps=0.5), x, w),
            value_and_gradients(lambda x, w: reference(x, w, 0.5), x, w),
        )

    def test_only_the_gradients_that_are_needed(self):
        x, w = drawn(3, 40).detach(), drawn(40)
        assert_close(
            torch.autograd.grad(rms_norm(x, w).sum(), w), torch.autograd.grad(reference(x, w).sum(), w)
        )

    def test_second_derivatives(self):
        x = drawn(7, dtype=torch.float64)
        self.assertTrue(torch.autograd.gradgradcheck(lambda x: pairs(x, 3)[0], x, nondet_tol=1e-12))

    def test_torch_compile_makes_one_graph_for_all_sizes(self):
        compiled = torch.compile(rms_norm, fullgraph=True, dynamic=True)
        for stance, rows, columns in [("default", 3, 40), ("fail_on_recompile", 6, 17)]:
            x, w = drawn(rows, columns), drawn(columns)
            with torch.compiler.set_stance(stance):
                assert_close(value_and_gradients(compiled, x, w), value_and_gradients(reference, x, w))

    def test_an_operator_is_known_by_its_program(self):
        self.assertIs(tdsl.torch.operator(tdsl.load("programs.tdsl").rms_norm), rms_norm)
        other = tdsl.torch.operator(
            tdsl.compile(
                "export def rms_norm(λ: i8[N], lambda: i8) -> (y: i8[N + 1]) { y = lambda }"
            ).rms_norm
        )
        self.assertEqual(other(torch.zeros(4, dtype=torch.int8, device="meta"), 1).shape, (5,))

    def test_errors(self):
        with self.assertRaisesRegex(ValueError, "axis 0 of 'w' has extent 3"):
            rms_norm(drawn(2, 4), drawn(3))
        with self.assertRaisesRegex(TypeError, "takes no tensor"):
            tdsl.torch.operator(tdsl.compile("export def f(N: size) -> (y: f32[N]) { y = 1 }").f)


if __name__ == "__main__":
    unittest.main()
