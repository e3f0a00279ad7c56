"""The gradient of every function of std.nn against finite differences, and how gradients are planned."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ACTIVATIONS = ["relu", "elu", "sigmoid", "silu", "softplus", "mish", "gelu", "gelu_tanh"]
ROWS, IMAGE, CHANNELS = "x: f32[3, 5]", "x: f32[2, 4, 5, 6]", "w: f32[4], b: f32[4]"
# A call, and the parameters that it needs. It is differentiated by those of type f32.
CALLS = {
    **{f"{name}(x)": ROWS for name in [*ACTIVATIONS, "softmax", "log_softmax", "log_sum_exp"]},
    **{
        f"{name}(x, t)": f"{ROWS}, t: f32[3, 5]"
        for name in ["swiglu", "mse_loss", "l1_loss", "huber_loss", "binary_cross_entropy"]
    },
    "leaky_relu(x, slope)": f"{ROWS}, slope: f32",
    "layer_norm(x, w, b)": f"{ROWS}, w: f32[5], b: f32[5]",
    "rms_norm(x, w)": f"{ROWS}, w: f32[5]",
    "group_norm(x, w, b, 2)": f"{IMAGE}, {CHANNELS}",
    "batch_norm(x, m, v * v, w, b)": f"{IMAGE}, m: f32[4], v: f32[4], {CHANNELS}",
    "batch_norm_training(x, running_mean, running_variance, w, b)": f"{IMAGE}, {CHANNELS}",
    "linear(x, w, b)": f"{ROWS}, w: f32[4, 5], b: f32[4]",
    "project(x, w)": f"{ROWS}, w: f32[4, 5]",
    "add_channel_bias(x, b)": f"{IMAGE}, b: f32[4]",
    "conv1d(x, w, 2, 1, 2, 2)": "x: f32[2, 4, 9], w: f32[6, 2, 3]",
    "conv2d(x, w, 2, 1)": f"{IMAGE}, w: f32[3, 4, 3, 2]",
    "conv3d(x, w, 1, 1)": "x: f32[1, 2, 3, 2, 4], w: f32[2, 2, 2, 3, 2]",
    "max_pool2d(x, 3, 2, 1)": IMAGE,
    "avg_pool2d(x, 2, 2, 1)": IMAGE,
    "global_avg_pool(x)": IMAGE,
    "embedding(token, x)": f"token: i32[7], {ROWS}",
    "rotary(x, 3)": IMAGE,
    "attention(q, k, v, true)": "q: f32[4, 3, 5], k: f32[2, 6, 5], v: f32[2, 6, 2]",
    "cross_entropies(x, label)": f"{ROWS}, label: i32[3]",
    "cross_entropy(x, label)": f"{ROWS}, label: i32[3]",
}
WITHOUT_GRADIENTS = {"window_count", "group_of", "sgd", "sgd_momentum", "adamw"}
BENCHMARKS = "benchmarks/gradients.tdsl"


def tdslc(*arguments):
    done = subprocess.run([os.environ["TDSLC"], *arguments], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout + done.stderr


class Gradients(unittest.TestCase):
    def on_source(self, source, command, *flags):
        path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "case.tdsl"
        path.write_text(source)
        return tdslc(command, path, *flags)

    def test_every_function_of_std_nn(self):
        defined = set(re.findall(r"^def (\w+)", Path("stdlib/std/nn.tdsl").read_text(), re.MULTILINE))
        self.assertEqual({call.partition("(")[0] for call in CALLS}, defined - WITHOUT_GRADIENTS)
        for call, parameters in CALLS.items():
            state = "running_mean: f32[4] = 0; running_variance: f32[4] = 1; " * ("running" in call)
            inputs = ", ".join(re.findall(r"(\w+): f32", parameters))
            source = f"import std.nn\ndef f({parameters}) -> (y) {{ {state}y = nn.{call} }}\n"
            source += f"export def g = vjp(f, {inputs})"
            with self.subTest(call):
                status, text = self.on_source(source, "test", "--target", "cuda-sim")
                self.assertEqual(status, 0, text)
                self.assertIn("agree with finite differences", text)

    def test_differences_find_a_slope_that_the_rules_leave_out(self):
        source = "def f(x: f64[N]) -> (y: f64) { y = sum[i](bitcast(bitcast(x[i], u64) + 1, f64)) }\n"
        source += "export def g = grad(f, x)"
        status, text = self.on_source(source, "test", "--target", "cuda-sim", "--size", "N=5")
        self.assertEqual(status, 1)
        self.assertIn("'d_x' gives the slope 0 along a random direction, but finite differences give", text)

    def test_stop_grad_is_not_compared_with_differences(self):
        source = "def f(x: f32[N]) -> (y: f32[N]) { y = x * stop_grad(x) }\nexport def g = vjp(f, x)"
        status, text = self.on_source(source, "test", "--target", "cuda-sim", "--size", "N=5")
        self.assertEqual(status, 0, text)
        self.assertIn("g is not compared with finite differences: it has a stop_grad", text)

    def test_refusals_name_their_cause(self):
        head = "def f(x: f32[N], n: i32) -> (y: f32[N]) { y = x * x }\n"
        call = "def g = vjp(f, x)\nexport def h(x: f32[N]) -> (y) { y = g(%s) }"
        messages = {
            "def g = vjp(f)": "'vjp' takes a function, then the parameters to differentiate by",
            "def g = vjp(f, x, x)": "'x' is listed twice",
            "def g = vjp(f, z)": "'z' is not a parameter of 'f'",
            "def g = vjp(f, n)": "'n' is not a float parameter",
            "def g = grad(f, x)": "'grad' needs a float of rank 0 as the first result",
            "def g = vjp(h, x)\ndef h = vjp(g, x)": "this gradient is recursive: g -> h -> g",
            "def s(x) = x\ndef g = vjp(s, x)": "takes the name of a function of tensors, which 's' is not",
            "def e(x: f32, d_y: f32) -> (y) { y = x }\ndef g = vjp(e, x)": (
                "needs the name 'd_y', which is taken"
            ),
            "def e(x: f32) -> (y) { y = x; repeat t in 0..2 { y *= x } }\ndef g = grad(e, x)": (
                "through 'repeat'"
            ),
            call % "x, 1": "this call of 'g' lacks the argument 'd_y'",
            call % "x, 1, x, x": "'g' is given too many arguments",
            call % "x, 1, f64(x)": "the parameter 'd_y' of 'g' is f32[N], but is given a tensor f64[N]",
        }
        for source, message in messages.items():
            with self.subTest(source):
                status, text = self.on_source(head + source, "check")
                self.assertEqual(status, 1, text)
                self.assertIn(message, text)

    def test_both_passes_share_their_kernels(self):
        cases = {
            "softmax_both": ("M=512,N=512", 1),
            "cross_entropy_both": ("M=512,V=512", 1),
            "recurrence_both": ("B=16,L=512,D=1024", 2),
        }
        for entry, (sizes, kernels) in cases.items():
            _, text = tdslc(
                "explain", BENCHMARKS, "--entry", entry, "--fix", sizes, "--target", "cuda", "--json"
            )
            self.assertEqual(json.loads(text)["kernels"], kernels, entry)

    def test_a_convolution_has_contractions_as_gradients(self):
        _, text = tdslc("explain", BENCHMARKS, "--entry", "conv3x3_both")
        self.assertEqual(re.findall(r"kernel \d+: (\w+)", text), ["Contract"] * 3)

    def test_attention_stores_no_scores(self):
        for entry in ["attention_both", "attention_cap_both"]:
            _, text = tdslc("explain", BENCHMARKS, "--entry", entry, "--target", "cuda")
            self.assertNotRegex(text, r"bytes: .*L \* L")


if __name__ == "__main__":
    unittest.main()
