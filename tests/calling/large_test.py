"""Calls on more than 2^31 elements, nearly all of them untouched zeros. The argument is `cpu` or `cuda`."""

import ctypes
import math
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np
from library import Call, View, build, dtype_of, exports_of, generate, gpu_flags
from memory import Gpu, Host, strides_for

TARGET = sys.argv.pop(1)
SOURCE = Path(__file__).with_name("large.tdsl")
EDGE = 1 << 31
N = EDGE + 4099
ROWS, COLUMNS = (1 << 15) + 16, 1 << 16

Cells = dict[tuple[int, ...], int]  # those that are not 0
Sparse = tuple[tuple[int, ...], Cells]

LINE: Sparse = (N,), {(5,): 1, (EDGE - 1,): 2, (EDGE,): 3, (N - 2,): 4}
MATRIX: Sparse = (ROWS, COLUMNS), {(ROWS - 17, 7): 1, (ROWS - 16, 0): 2, (ROWS - 1, COLUMNS - 1): 3}


class Large(unittest.TestCase):
    def expect(self, name: str, inputs: dict[str, Sparse], results: dict[str, Sparse]) -> None:
        (export,) = (each for each in exports_of(SOURCE) if each["name"] == name)
        types = {slot["name"]: dtype_of(slot["type"]) for slot in export["parameters"] + export["results"]}
        with tempfile.TemporaryDirectory() as folder:
            generated = generate(SOURCE, TARGET, Path(folder), ["--entry", name])
            library = ctypes.CDLL(build(generated, gpu_flags() if TARGET == "cuda" else []))
        with Gpu() if TARGET == "cuda" else Host() as device:
            views = {}
            for each, (shape, cells) in (inputs | results).items():
                address = device.allocate_zeros(math.prod(shape) * types[each].itemsize)
                views[each] = View(address, shape, strides_for("contiguous", shape, 1))
                for at, value in cells.items() if each in inputs else []:
                    device.write(address + int(np.ravel_multi_index(at, shape)), np.uint8([value]))
            call = Call(library, export, device, views)
            call.finish(call.start())
            for each, (shape, cells) in results.items():
                data = device.read(views[each].address, math.prod(shape) * types[each].itemsize)
                got = data.view(types[each]).reshape(shape)
                self.assertEqual({at: got[at] for at in cells}, cells)
                self.assertEqual(np.count_nonzero(got), len(cells))

    def test_map(self) -> None:
        self.expect("flat_map", {"x": LINE}, {"y": ((N,), {at: 2 * x for at, x in LINE[1].items()})})

    def test_one_long_row(self) -> None:
        self.expect("peak", {"x": LINE}, {"at": ((), {(): N - 2}), "total": ((), {(): 10})})

    def test_rows(self) -> None:
        self.expect("row_sums", {"x": MATRIX}, {"y": ((ROWS,), {at[:1]: x for at, x in MATRIX[1].items()})})

    def test_columns(self) -> None:
        sums = {at[1:]: x for at, x in MATRIX[1].items()}
        self.expect("column_sums", {"x": MATRIX}, {"y": ((COLUMNS,), sums)})

    def test_transposition(self) -> None:
        turned = {at[::-1]: x for at, x in MATRIX[1].items()}
        self.expect("turned", {"x": MATRIX}, {"y": ((COLUMNS, ROWS), turned)})

    def test_scan(self) -> None:
        kept = {(t, j): x for (first, j), x in MATRIX[1].items() for t in range(first, ROWS)}
        self.expect("running", {"x": MATRIX}, {"y": (MATRIX[0], kept)})

    def test_scatter(self) -> None:
        self.expect(
            "tally", {"x": LINE}, {"y": ((256,), {(0,): N - 4} | {(x,): 1 for x in LINE[1].values()})}
        )

    def test_a_product_of_a_large_operand(self) -> None:
        b = (16, COLUMNS), {(1, 7): 5, (15, 0): 6, (15, COLUMNS - 1): 7}
        c = (ROWS, 16), {(ROWS - 17, 1): 5, (ROWS - 16, 15): 12, (ROWS - 1, 15): 21}
        self.expect("product", {"a": MATRIX, "b": b}, {"c": c})

    def test_a_product_with_a_large_result(self) -> None:
        a, b = ((ROWS, 16), {(0, 3): 2, (ROWS - 1, 3): 3}), ((COLUMNS, 16), {(COLUMNS - 1, 3): 5})
        c = MATRIX[0], {(0, COLUMNS - 1): 10, (ROWS - 1, COLUMNS - 1): 15}
        self.expect("product", {"a": a, "b": b}, {"c": c})


if __name__ == "__main__":
    unittest.main()
