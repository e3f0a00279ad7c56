"""Exports as PyTorch's custom operators. See docs/pytorch.md."""

import keyword
import math
import re
import threading
from collections.abc import Sequence
from typing import Any

import torch

from tdsl._export import Export
from tdsl._shapes import result_shapes
from tdsl._signature import Slot

__all__ = ["operator"]

# PyTorch allows one operator of a name, and keeps it for good.
_operators: dict[str, Any] = {}
_registering = threading.Lock()


def operator(export: Export) -> Any:
    """The export as a `torch.library.custom_op`, with its shape function and its derived gradients."""
    if not isinstance(export, Export):
        raise TypeError(f"give an export of tdsl.load or tdsl.compile, not {type(export).__name__}")
    signature = export._signature
    if not any(slot.is_array for slot in signature.parameters):
        raise TypeError(f"{signature.name} takes no tensor, so PyTorch could not choose its device")
    # torch.compile's caches know an operator by its name alone.
    spelled = signature.name.encode("punycode").decode().strip("-").replace("-", "_")
    name = f"tdsl::{spelled}_{export._program.digest()[:12]}"
    with _registering:
        if name not in _operators:
            _operators[name] = _Operator(name, export).forward
        return _operators[name]


def _declarations(parameters: list[Slot], *, with_defaults: bool) -> list[str]:
    """In the language of PyTorch's schemas, which has ASCII names, and finite defaults at the end."""
    declared = []
    for position, slot in reversed(list(enumerate(parameters))):
        if slot.is_array:
            type_name = f"Tensor(a{position}!)" if slot.kind == "inout" else "Tensor"
        else:
            type_name = "SymInt" if slot.element.scalar is int else slot.element.scalar.__name__
        with_defaults &= isinstance(slot.default, int | float) and math.isfinite(slot.default)
        default = f"={slot.default}" if with_defaults else ""
        declared.append(f"{type_name} {_schema_name(slot, position)}{default}")
    return declared[::-1]


def _schema_name(slot: Slot, position: int) -> str:
    is_plain = re.fullmatch(r"[A-Za-z]\w*", slot.name, re.ASCII) and not keyword.iskeyword(slot.name)
    return slot.name if is_plain else f"_{position}"


def _empty_results(export: Export, arguments: Sequence[Any]) -> list[torch.Tensor]:
    like = next(argument for argument in arguments if isinstance(argument, torch.Tensor))
    shapes = result_shapes(export._signature, arguments)
    return [
        like.new_empty(shape, dtype=getattr(torch, slot.element.dtype))
        for slot, shape in zip(export._signature.results, shapes, strict=True)
    ]


class _Operator:
    """Two operators: the export, and one for all of its derivatives.

    A derivative takes the export's arguments, then cotangents. Its path has a step for each `vjp`, with the
    positions of the parameters to differentiate by: "/0,1/0" is vjp(vjp(f, x, w), x). Both operators exist
    from the start, since a cached compilation may call either without tracing it.
    """

    def __init__(self, name: str, export: Export) -> None:
        self._exports = {"": export}
        parameters, results = export._signature.parameters, export._signature.results
        self._count = len(parameters)
        updated = [_schema_name(slot, k) for k, slot in enumerate(parameters) if slot.kind == "inout"]
        returned = "Tensor" if len(results) == 1 else f"({', '.join('Tensor' for _ in results)})"
        schema = f"({', '.join(_declarations(parameters, with_defaults=True))}) -> {returned}"
        self.forward = torch.library.custom_op(
            name, lambda *arguments: export(*arguments), mutates_args=updated, schema=schema
        )
        self.forward.register_fake(self._fake_forward)
        if updated:
            return
        self.forward.register_autograd(self._backward, setup_context=self._save_forward)

        declared = [*_declarations(parameters, with_defaults=False), "Tensor[] _cotangents", "str _path"]
        self._derivative = torch.library.custom_op(
            f"{name}_vjp",
            self._run_derivative,
            mutates_args=(),
            schema=f"({', '.join(declared)}) -> Tensor[]",
        )
        self._derivative.register_fake(self._fake_derivative)
        self._derivative.register_autograd(self._backward_of_derivative, setup_context=self._save_derivative)

    def _export_at(self, path: str) -> Export:
        if path not in self._exports:
            parent, _, step = path.rpartition("/")
            inner = self._export_at(parent)
            name = f"{inner.__name__}_vjp"
            while name.encode() in inner._program.text:
                name += "_"
            by = [inner._signature.parameters[int(position)].name for position in step.split(",")]
            program = inner._program.extended(f"export def {name} = vjp({inner.__name__}, {', '.join(by)})")
            self._exports[path] = Export(program, program.signatures[-1])
        return self._exports[path]

    def _fake_forward(self, *arguments: Any) -> Any:
        results = _empty_results(self._exports[""], arguments)
        return results[0] if len(results) == 1 else tuple(results) or None

    def _run_derivative(self, *arguments: Any) -> list[torch.Tensor]:
        *given, cotangents, path = arguments
        results = self._export_at(path)(*given, *cotangents)
        return list(results) if isinstance(results, tuple) else [results]

    def _fake_derivative(self, *arguments: Any) -> list[torch.Tensor]:
        *given, cotangents, path = arguments
        return _empty_results(self._export_at(path), [*given, *cotangents])

    def _save_forward(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        self._save_derivative(ctx, [*inputs, [], ""], output)

    def _save_derivative(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        *given, cotangents, ctx.path = inputs
        arguments = [*given, *cotangents]
        ctx.save_for_backward(*(each for each in arguments if isinstance(each, torch.Tensor)))
        ctx.numbers = [None if isinstance(each, torch.Tensor) else each for each in arguments]

    def _gradients(self, ctx: Any, are_needed: Sequence[bool], grads: Sequence[Any]) -> list[Any]:
        signature = self._export_at(ctx.path)._signature
        if any(slot.element.scalar is complex for slot in signature.results):
            raise RuntimeError(f"{signature.name} has a complex result, and so no gradient")
        tensors = iter(ctx.saved_tensors)
        arguments = [next(tensors) if number is None else number for number in ctx.numbers]
        # What sum() sends back has strides of 0, which only the slowest variant of a kernel takes.
        arguments += [
            grad.contiguous()
            for grad, slot in zip(grads, signature.results, strict=True)
            if slot.element.scalar is float
        ]
        needed = [position for position, is_needed in enumerate(are_needed) if is_needed]
        path = f"{ctx.path}/{','.join(map(str, needed))}"
        found = iter(self._derivative(*arguments[: self._count], arguments[self._count :], path))
        return [next(found) if is_needed else None for is_needed in are_needed]

    def _backward(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        return tuple(self._gradients(ctx, ctx.needs_input_grad, grads))

    def _backward_of_derivative(self, ctx: Any, grads: list[Any]) -> tuple[Any, ...]:
        *given, cotangents, _ = ctx.needs_input_grad
        gradients = self._gradients(ctx, [*given, *cotangents], grads)
        return *gradients[: self._count], gradients[self._count :], None
