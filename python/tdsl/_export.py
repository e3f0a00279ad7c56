"""An export as a Python function. The native base class makes each call, and asks here for what it lacks."""

import ctypes
from typing import Any, NamedTuple, NoReturn

from tdsl import _native
from tdsl._compiler import Program
from tdsl._frameworks import CPU, CUDA, CUDA_HOST, Framework, Maker, Numpy, Reader, framework_of
from tdsl._signature import Signature, Slot

# These three follow enumerations in python/native/call.h, runtime/python/calls.h and runtime/c.h.
KINDS = ["array", "written array", "bool", "signed", "unsigned", "float", "complex"]
NEVER_WAIT, WAIT_FOR_FAULTS, ALWAYS_WAIT = range(3)
ERRORS = {1: ValueError, 2: IndexError, 3: MemoryError, 4: RuntimeError}

# Each library's function that gives its faults, and a GPU that it has run on.
_fault_sources: set[tuple[int, int]] = set()


class Place(NamedTuple):
    """An export in one framework and on one device."""

    sizes: int
    call: int
    waiting: int
    exchange: Any
    makers: tuple[Maker, ...]
    scratch_maker: Maker | None


def _kind(slot: Slot) -> str:
    if slot.is_array:
        return "array" if slot.kind == "input" else "written array"
    if slot.element.scalar is int:
        return "unsigned" if slot.type_name.startswith("u") else "signed"
    return slot.element.scalar.__name__


def _address(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0


class Export(_native.Function):
    def __init__(self, program: Program, signature: Signature) -> None:
        self._program, self._signature = program, signature
        self.__name__ = signature.name
        self.__doc__ = f"{signature.text}\n\n{signature.comment}".strip()
        self._slots = {slot.name: slot for slot in signature.parameters + signature.results}
        self._readers: dict[str, dict[type, Reader]] = {name: {} for name in self._slots}
        self._places: dict[type, dict[int, Place]] = {}
        self._libraries: dict[str, ctypes.CDLL] = {}
        slots = tuple(
            (
                name,
                KINDS.index(_kind(slot)),
                *slot.element[1:3],
                len(slot.shape),
                slot.default,
                self._readers[name],
            )
            for name, slot in self._slots.items()
        )
        super().__init__(slots, len(signature.results), self._places)

    def __repr__(self) -> str:
        return f"<{self._signature.text}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Export, (self._program, self._signature)

    def _framework(self, name: str, array: Any) -> Framework:
        if framework := framework_of(array):
            return framework
        raise TypeError(
            f"{self.__name__}: '{name}' must be an array of NumPy, PyTorch or JAX, not {type(array).__name__}"
        )

    def _find_reader(self, name: str, array: Any) -> Reader:
        reader = self._readers[name][type(array)] = self._framework(name, array).reader(self._slots[name])
        return reader

    def _device_of(self, like: Any) -> tuple[int, int]:
        self._framework("like", like)
        return like.__dlpack_device__()

    def _find_place(self, like: Any, kind: int, number: int, key: int) -> Place:
        framework = Numpy() if like is None else self._framework("like", like)
        target = {CPU: "cpu", CUDA: "cuda", CUDA_HOST: "cpu"}.get(kind)
        if target is None:
            raise ValueError(f"{self.__name__} runs on the CPU or with CUDA, not on {like.device}")
        makers = tuple(framework.maker(slot.element.dtype, like) for slot in self._signature.results)
        if target not in self._libraries:
            self._libraries[target] = ctypes.CDLL(self._program.library(self._signature, target))
        library = self._libraries[target]
        sizes, call = _address(library, "tdsl_python_sizes"), _address(library, "tdsl_python_call")
        place = Place(sizes, call, ALWAYS_WAIT, None, makers, None)
        if target == "cuda" and framework.exchange is not None:
            _fault_sources.add((_address(library, "tdsl_python_faults"), number))
            place = place._replace(
                waiting=NEVER_WAIT if self._program.options.defer_faults else WAIT_FOR_FAULTS,
                exchange=framework.exchange,
                scratch_maker=framework.maker("uint8", like),
            )
        self._places.setdefault(type(like), {})[key] = place
        return place

    def _refuse_call(self, positional: tuple[Any, ...], named: dict[str, Any] | None) -> NoReturn:
        parameters, named = self._signature.parameters, named or {}
        names = [slot.name for slot in parameters]
        rest = parameters[len(positional) :]
        problems = [f"takes {len(names)} arguments, not {len(positional)}"] * (len(positional) > len(names))
        problems += [f"is given '{name}' twice" for name in names[: len(positional)] if name in named]
        problems += [
            f"needs '{slot.name}'" for slot in rest if slot.name not in named and slot.default is None
        ]
        problems += [f"has no parameter '{name}'" for name in named if name not in names]
        raise TypeError(f"{self.__name__} {problems[0]}\n{self._signature.text}")

    def _refuse_scalar(self, name: str, value: Any) -> NoReturn:
        slot = self._slots[name]
        wanted = "a size" if slot.kind == "size" else f"a value of {slot.type_name}"
        raise TypeError(f"{self.__name__}: '{name}' must be {wanted}, not {value!r}")

    @staticmethod
    def _fail(code: int, message: bytes) -> NoReturn:
        raise ERRORS[code](message.decode(errors="replace"))


def check_faults() -> None:
    """Waits for the GPUs, and raises IndexError if a call that did not wait met a subscript out of range."""
    for code, message in [_native.take_faults(*source) for source in list(_fault_sources)]:
        if code != 0:
            Export._fail(code, message)
