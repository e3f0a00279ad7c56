"""Runs examples/gpt2 on a small random checkpoint, beside a NumPy model that has no cache."""

import json
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

LAYERS, WIDTH, HIDDEN, POSITIONS = 2, 128, 200, 40
VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN_BYTES = [byte for byte in range(256) if byte not in VISIBLE]
BYTES = [chr(byte if byte in VISIBLE else 0x100 + HIDDEN_BYTES.index(byte)) for byte in range(256)]
MERGES = ["h e", "Ġ t", "t h", "Ġt he", "' s", "e '"]
VOCABULARY = [*BYTES, *(merge.replace(" ", "") for merge in MERGES), "<|endoftext|>"]


def draw_weights():
    shapes = {"wte.weight": (len(VOCABULARY), WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    layer = {"ln_1": (WIDTH,), "attn.c_attn": (WIDTH, 3 * WIDTH), "attn.c_proj": (WIDTH, WIDTH)}
    layer |= {"ln_2": (WIDTH,), "mlp.c_fc": (WIDTH, HIDDEN), "mlp.c_proj": (HIDDEN, WIDTH)}
    modules = {f"h.{k}.{name}": shape for k in range(LAYERS) for name, shape in layer.items()}
    for name, shape in (modules | {"ln_f": (WIDTH,)}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    random = np.random.default_rng(0)
    return {
        key: random.standard_normal(shape, np.float32) * (1 if "ln_" in key else 0.1)
        for key, shape in shapes.items()
    }


def safetensors(weights):
    header, offset = {}, 0
    for key, values in weights.items():
        header[key] = {
            "dtype": "F32",
            "shape": values.shape,
            "data_offsets": [offset, offset + values.nbytes],
        }
        offset += values.nbytes
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(values.tobytes() for values in weights.values())


def logits_of(weights, tokens):
    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[name + ".weight"] + weights[name + ".bias"]

    def linear(x, name):
        return x @ weights[name + ".weight"] + weights[name + ".bias"]

    count = len(tokens)
    x = weights["wte.weight"][tokens].astype(np.float64) + weights["wpe.weight"][:count]
    for k in range(LAYERS):
        projected = linear(norm(x, f"h.{k}.ln_1"), f"h.{k}.attn.c_attn")
        query, key, value = projected.reshape(count, 3, -1, 64).transpose(1, 2, 0, 3)
        weight = np.tril(np.exp(query @ key.mT / 8))
        heads = weight / weight.sum(2, keepdims=True) @ value
        x += linear(heads.transpose(1, 0, 2).reshape(count, WIDTH), f"h.{k}.attn.c_proj")
        z = linear(norm(x, f"h.{k}.ln_2"), f"h.{k}.mlp.c_fc")
        x += linear(z / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))), f"h.{k}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


class Gpt2(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.weights = draw_weights()
        self.checkpoint = self.folder / "model.safetensors"
        self.checkpoint.write_bytes(safetensors(self.weights))
        model = {"vocab": {text: token for token, text in enumerate(VOCABULARY)}, "merges": MERGES}
        (self.folder / "tokenizer.json").write_text(json.dumps({"model": model}))

    def call(self, prompt, count):
        command = ["examples/gpt2/gpt2", self.folder, prompt, str(count), self.folder]
        return subprocess.run(command, capture_output=True, check=False)

    def generate(self, prompt, count):
        done = self.call(prompt, count)
        self.assertEqual(done.returncode, 0, done.stderr)
        return np.load(self.folder / "tokens.npy"), np.load(self.folder / "logits.npy")

    def refuses(self, message, prompt="a", count=1):
        done = self.call(prompt, count)
        self.assertEqual(done.returncode, 1)
        self.assertIn(message, done.stderr.decode())

    def test_prefill_and_cached_steps_give_the_models_logits(self):
        tokens, logits = self.generate("the cache holds", 20)
        wanted = logits_of(self.weights, tokens[:-1])[-20:]
        np.testing.assert_allclose(logits, wanted, atol=5e-5)
        np.testing.assert_array_equal(tokens[-20:], wanted.argmax(1))

    def test_merges_go_by_rank_and_stay_within_words(self):
        tokens, _ = self.generate("the the's  é<|endoftext|>", 1)
        wanted = ["t", "he", "Ġthe", "'s", "Ġ", "Ġ", "Ã", "©", "<|endoftext|>"]
        self.assertEqual([VOCABULARY[token] for token in tokens[:-1]], wanted)

    def test_an_empty_prompt_starts_a_text(self):
        self.assertEqual(VOCABULARY[self.generate("", 1)[0][0]], "<|endoftext|>")

    def test_faults(self):
        self.refuses("the prompt's 1 tokens and 40 more exceed the model's 40 positions", count=40)
        self.refuses("COUNT must be a whole number from 1, not '1x'", count="1x")
        self.refuses("the prompt is not valid UTF-8", prompt=b"a\xff")
        self.checkpoint.write_bytes(safetensors(self.weights)[:-4])
        self.refuses("model.safetensors: ln_f.bias is cut short")
        self.checkpoint.write_bytes(safetensors(self.weights | {"ln_f.bias": np.zeros(3, np.float32)}))
        self.refuses("ln_f.bias should be F32 [128]")
        self.checkpoint.write_text("version https://git-lfs")
        self.refuses("it is no safetensors file")


if __name__ == "__main__":
    unittest.main()
