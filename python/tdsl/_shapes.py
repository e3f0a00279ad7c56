"""An export's result shapes, from shapes that may be PyTorch's symbolic integers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false

from tdsl._signature import Extent, Signature

# The language's division by 0 gives 0.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: sum(terms),
    "*": lambda *factors: math.prod(factors),
    "//": lambda a, b: 0 if guard_or_false(b == 0) else a // b,
    "%": lambda a, b: 0 if guard_or_false(b == 0) else a % b,
    "min": torch.sym_min,
    "max": torch.sym_max,
}


def _evaluate(extent: Extent, sizes: dict[str, Any]) -> Any:
    if isinstance(extent, list):
        return OPERATIONS[extent[0]](*(_evaluate(operand, sizes) for operand in extent[1:]))
    return sizes[extent] if isinstance(extent, str) else extent


def result_shapes(signature: Signature, arguments: Sequence[Any]) -> list[list[Any]]:
    """Checks only what it needs. The call itself checks the rest."""
    sizes = {}
    for slot, argument in zip(signature.parameters, arguments, strict=False):
        if slot.kind == "size":
            sizes[slot.name] = argument
        elif slot.is_array and argument.dim() != len(slot.shape):
            raise ValueError(
                f"{signature.name}: '{slot.name}' has rank {argument.dim()}, but must have {len(slot.shape)}"
            )
    for binding in signature.bindings:
        extent = arguments[binding.parameter].shape[binding.axis] - _evaluate(binding.offset, sizes)
        sizes[binding.size] = OPERATIONS["//"](extent, _evaluate(binding.scale, sizes))
    return [[_evaluate(extent, sizes) for extent in slot.shape] for slot in signature.results]
