"""An export's parameters and results, as tdslc describes them."""

from typing import Any, NamedTuple, Self

# A number, a size's name, or a list of an operation and its operands.
Extent = int | str | list[Any]


class ElementType(NamedTuple):
    dtype: str  # in NumPy, PyTorch and JAX alike
    dlpack_code: int
    bits: int
    scalar: type


TYPES = {
    "bool": ElementType("bool", 6, 8, bool),
    **{f"i{bits}": ElementType(f"int{bits}", 0, bits, int) for bits in (8, 16, 32, 64)},
    **{f"u{bits}": ElementType(f"uint{bits}", 1, bits, int) for bits in (8, 16, 32, 64)},
    **{f"f{bits}": ElementType(f"float{bits}", 2, bits, float) for bits in (16, 32, 64)},
    "bf16": ElementType("bfloat16", 4, 16, float),
    **{f"c{bits}": ElementType(f"complex{bits}", 5, bits, complex) for bits in (64, 128)},
}


class Slot(NamedTuple):
    """A parameter or a result."""

    name: str
    kind: str  # input, inout, scalar, size or result
    type_name: str
    shape: list[Extent]
    default: Any

    @classmethod
    def of(cls, described: dict[str, Any]) -> Self:
        scalar = TYPES[described["type"]].scalar
        default = described.get("default")
        if default is not None:
            default = default == "1" if scalar is bool else scalar(default)
        return cls(described["name"], described["kind"], described["type"], described["shape"], default)

    @property
    def element(self) -> ElementType:
        return TYPES[self.type_name]

    @property
    def is_array(self) -> bool:
        return self.kind not in ("scalar", "size")


class Binding(NamedTuple):
    """`size = (extent - offset) // scale`, from one axis of a parameter."""

    size: str
    parameter: int
    axis: int
    offset: Extent
    scale: Extent


class Signature(NamedTuple):
    name: str
    text: str
    comment: str
    parameters: list[Slot]
    results: list[Slot]
    bindings: list[Binding]

    @classmethod
    def of(cls, described: dict[str, Any]) -> Self:
        return cls(
            described["name"],
            described["signature"],
            described["comment"],
            [Slot.of(each) for each in described["parameters"]],
            [Slot.of(each) for each in described["results"]],
            [Binding(**each) for each in described["bindings"]],
        )

    def sizes(self) -> set[str]:
        given = {slot.name for slot in self.parameters if slot.kind == "size"}
        return given | {binding.size for binding in self.bindings}
