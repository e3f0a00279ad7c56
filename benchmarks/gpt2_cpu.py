#!/usr/bin/env python3
"""Compares examples/gpt2 with Hugging Face's transformers on the CPU: tokens, logits and decoding speed.

The folder holds config.json, model.safetensors and tokenizer.json of openai-community/gpt2.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

PROMPT = "Naïve matrix products aren't slow for want of arithmetic: in 1995, as in 2025,\n  they wait for"
COUNT = 64
RUNS = 3


def with_tdsl(program: Path, folder: Path) -> tuple[list[int], np.ndarray, float]:
    """The prompt's and the new tokens, each step's logits, and a decoding step's milliseconds."""
    with tempfile.TemporaryDirectory() as record:
        command = [str(program.absolute()), str(folder), PROMPT, str(COUNT), record]
        report = subprocess.run(command, capture_output=True, check=True).stderr.decode()
        (milliseconds,) = re.findall(r"decode: (\S+) ms", report)
        return np.load(f"{record}/tokens.npy").tolist(), np.load(f"{record}/logits.npy"), float(milliseconds)


@torch.inference_mode()
def with_transformers(model: torch.nn.Module, prompt: list[int]) -> tuple[list[int], np.ndarray, float]:
    """The same, from a bare loop round the model, which is quicker than `generate`."""
    tokens, fresh, cache, logits, times = list(prompt), prompt, None, [], []
    for _ in range(COUNT):
        output = model(torch.tensor([fresh]), past_key_values=cache, use_cache=True)
        cache, fresh = output.past_key_values, [int(output.logits[0, -1].argmax())]
        tokens += fresh
        logits.append(output.logits[0, -1].numpy())
        times.append(time.perf_counter())
    return tokens, np.stack(logits), 1000 * (times[-1] - times[0]) / (COUNT - 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="bazel-bin/examples/gpt2/gpt2")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    prompt = tokenizers.Tokenizer.from_file(str(args.folder / "tokenizer.json")).encode(PROMPT).ids
    model = transformers.GPT2LMHeadModel.from_pretrained(args.folder, dtype=torch.float32).eval()

    runs = [(with_tdsl(args.program, args.folder), with_transformers(model, prompt)) for _ in range(RUNS)]
    (tokens, logits, _), (their_tokens, their_logits, _) = runs[0]
    ours, theirs = (min(run[side][2] for run in runs) for side in (0, 1))
    with torch.inference_mode():
        exact = model.double()(torch.tensor([their_tokens[:-1]])).logits[0, -COUNT:].numpy()
    apart, our_error, their_error = (
        np.abs(a - b).max() / np.abs(exact).max()
        for a, b in ((logits, their_logits), (logits, exact), (their_logits, exact))
    )

    verdict = "match" if tokens == their_tokens else "DIFFER"
    print(f"the prompt's {len(prompt)} tokens and {COUNT} greedy ones {verdict}")
    print(f"the logits differ by {apart:.1e} of the largest")
    print(f"from float64, by {our_error:.1e}; those of transformers by {their_error:.1e}")
    print(f"decode: {ours:.1f} ms a token; transformers {theirs:.1f} ms; {theirs / ours:.2f}x")
    return 0 if tokens == their_tokens and apart < 1e-5 else 1


if __name__ == "__main__":
    sys.exit(main())
