"""The inputs that each fuzzer starts from."""

import io
import json
import re
import runpy
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np


def blocks(language: str) -> Iterator[bytes]:
    for page in sorted(Path("docs").glob("*.md")):
        found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
        yield from (text.encode() for label, text in found if label == language)


def programs() -> Iterator[bytes]:
    """The conformance cases, the programs in the docs, and the examples."""
    sys.path.append("tests/conformance")
    for path in sorted(Path("tests/conformance").glob("cases_*.py")):
        yield from (case.source.encode() for case in runpy.run_path(str(path))["CASES"])
    yield from blocks("")
    yield from (path.read_bytes() for path in Path("examples").rglob("*.tdsl"))


def npy() -> Iterator[bytes]:
    for number, dtype in enumerate(["?", "i1", ">i2", "<u8", "<f2", ">f4", "<f8", "g", ">c8", "G", "U1"]):
        for shape, order in [((), "C"), ((0, 3), "F"), ((2, 1, 3), "F"), ((4,), "C")]:
            file = io.BytesIO()
            np.lib.format.write_array(file, np.ones(shape, dtype, order), (number % 3 + 1, 0))
            yield file.getvalue()


def safetensors() -> Iterator[bytes]:
    for dtype, size in [("BOOL", 1), ("BF16", 2), ("F32", 4), ("I64", 8), ("F8_E4M3", 1)]:
        header = {
            "__metadata__": {"format": "pt"},
            "w": {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * size]},
            "layer.b": {"dtype": dtype, "shape": [], "data_offsets": [6 * size, 7 * size]},
        }
        yield b"w\n" + bytes(8) + json.dumps(header).encode() + b"\n" + bytes(range(7 * size))


def tuning() -> Iterator[bytes]:
    for block in blocks("json"):
        if b"tdsl-tuning" in block:
            file = json.loads(block)
            file["entries"].append(file["entries"][0] | {"fix": {"N": 8}, "measured": {"microseconds": 1.5}})
            yield from (block, json.dumps(file).encode())
