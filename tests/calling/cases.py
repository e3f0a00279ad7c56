"""Arguments for an export at awkward sizes, with the reference's results."""

import json
import math
import operator
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from library import Description, tdslc

# Aligned, with every kind of edge; and odd.
ALIGNED = {"B": 2, "M": 136, "N": 72, "K": 144}
ODD = {"B": 3, "M": 35, "N": 67, "K": 21}
# Rows of middling lengths, and few tiles with a long k.
OTHERS = [{"B": 1, "M": 6, "N": 2101, "K": 5}, {"B": 1, "M": 24, "N": 88, "K": 2048}, ODD | {"N": 1024}]
LONG = 66000  # more than a GPU's grid has along y or z
MOST_CELLS, MOST_OPERATIONS = 5e6, 4e7

OPERATIONS = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
}


class Case(NamedTuple):
    sizes: dict[str, int]
    repeats: bool  # every input is the same along its first axis
    inputs: dict[str, Any]
    wanted: dict[str, np.ndarray]


def evaluate(extent: Any, sizes: dict[str, int]) -> int:
    if isinstance(extent, list):
        return OPERATIONS[extent[0]](*(evaluate(operand, sizes) for operand in extent[1:]))
    return sizes[extent] if isinstance(extent, str) else extent


def size_names(export: Description) -> list[str]:
    given = [slot["name"] for slot in export["parameters"] if slot["kind"] == "size"]
    return given + [binding["size"] for binding in export["bindings"]]


def draw(export: Description, sizes: dict[str, int], repeats: bool) -> dict[str, Any]:
    """Floats are quarters, so that most sums are exact. Wide integers may be subscripts."""
    random, inputs = np.random.default_rng(repeats), {}
    for slot in export["parameters"]:
        shape, kind = [evaluate(extent, sizes) for extent in slot["shape"]], slot["type"]
        if slot["kind"] in ("size", "scalar"):
            inputs[slot["name"]] = sizes.get(slot["name"], 2)
            continue
        if kind[0] in "iu":
            values = random.integers(0, 100 if kind[1:] == "8" else np.clip(min(sizes.values()), 1, 9), shape)
        elif kind == "bool":
            values = random.random(shape) < 0.1
        else:
            values = random.integers(-4, 5, shape).astype(np.float32) / 4
            values = values + 1j * np.flip(values) if kind[0] == "c" else values
        if repeats and slot["kind"] == "input" and shape:
            values[:] = values[:1]
        inputs[slot["name"]] = values
    return inputs


def reference(source: Path, export: Description, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        given = []
        for name, value in inputs.items():
            np.save(f"{folder}/{name}.npy", value)
            given.append(f"{name}={value}" if np.isscalar(value) else f"{name}={folder}/{name}.npy")
        tdslc("run", source, "--entry", export["name"], "--target=ref", *given, "-o", f"{folder}/results")
        return {path.stem: np.load(path) for path in Path(folder, "results").iterdir()}


def cases_for(source: Path, export: Description, is_fixed: bool) -> Iterator[Case]:
    """The first two have the same sizes."""
    names = size_names(export)
    sets = [ALIGNED, ALIGNED]
    if not is_fixed:
        sets += [ODD, *OTHERS, *(ODD | {name: size} for name in names for size in (0, 1))]
        sets += [{"B": 1, "M": 2, "N": 8, "K": 8, name: LONG} for name in names]
    formula = json.loads(tdslc("explain", source, "--entry", export["name"], "--json"))["operations"]
    for number, each in enumerate(sets):
        sizes = {name: each[name] for name in names}
        shapes = [slot["shape"] for slot in export["parameters"] + export["results"]]
        cells = max(math.prod(evaluate(extent, sizes) for extent in shape) for shape in shapes)
        if number > 1 and (cells > MOST_CELLS or eval(str(formula), {}, sizes) > MOST_OPERATIONS):
            continue
        inputs = draw(export, sizes, repeats=number == 1)
        try:
            yield Case(sizes, number == 1, inputs, reference(source, export, inputs))
        except RuntimeError as error:
            # No subscript fits an empty axis.
            if 0 not in sizes.values() or "out of range" not in str(error):
                raise
