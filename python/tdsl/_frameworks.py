"""How each framework's arrays are read and made. A framework is imported only once its arrays turn up."""

import sys
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from tdsl._signature import Slot

CPU, CUDA, CUDA_HOST = 1, 2, 3  # DLPack's kinds of device

Maker = Callable[[tuple[int, ...]], Any]


class Reader(NamedTuple):
    prepare: Callable[[Any], Any] | None  # gives a DLPack capsule, or with an exchange an array
    exchange: Any = None  # the capsule of DLPack's table of C functions
    gives_bits: bool = False  # the capsule has another element type than the slot, and `prepare` has checked


class Framework:
    # With an exchange, calls on a GPU join the framework's stream. Without, they wait for their own.
    exchange: Any = None

    def reader(self, slot: Slot) -> Reader:
        raise NotImplementedError

    def maker(self, dtype: str, like: Any) -> Maker:
        raise NotImplementedError


class Numpy(Framework):
    def reader(self, slot: Slot) -> Reader:
        to_capsule = methodcaller("__dlpack__", max_version=(1, 0))
        if slot.type_name != "bf16":
            return Reader(to_capsule)
        bfloat16 = self._dtype("bfloat16")

        def bits_to_capsule(array: Any) -> Any:
            if array.dtype != bfloat16:
                raise ValueError(f"'{slot.name}' has the element type {array.dtype}, but must have bf16")
            return to_capsule(array.view(np.uint16))

        return Reader(bits_to_capsule, gives_bits=True)

    def maker(self, dtype: str, like: Any) -> Maker:
        return partial(np.empty, dtype=self._dtype(dtype))

    @staticmethod
    def _dtype(name: str) -> np.dtype[Any]:
        if name != "bfloat16":
            return np.dtype(name)
        import ml_dtypes  # NumPy has no bf16 of its own.

        return np.dtype(ml_dtypes.bfloat16)


class NumpyScalar(Numpy):
    """What NumPy gives in place of an array of rank 0."""

    def reader(self, slot: Slot) -> Reader:
        if slot.kind == "inout":
            raise TypeError(f"'{slot.name}' is updated in place, which a NumPy scalar cannot be")
        reader = super().reader(slot)
        to_capsule: Any = reader.prepare
        return reader._replace(prepare=lambda scalar: to_capsule(np.asarray(scalar)))


class Torch(Framework):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.exchange = getattr(self.torch.Tensor, "__dlpack_c_exchange_api__", None)
        if self.exchange is None:
            raise TypeError(f"TDSL needs PyTorch 2.10 or later, not {self.torch.__version__}")

    def reader(self, slot: Slot) -> Reader:
        if slot.kind == "result":
            return Reader(None, self.exchange)
        is_grad_enabled = self.torch.is_grad_enabled
        increment_version = self.torch.autograd.graph.increment_version
        is_complex, is_inout = slot.element.scalar is complex, slot.kind == "inout"

        def prepare(tensor: Any) -> Any:
            if tensor.requires_grad and is_grad_enabled():
                raise ValueError(
                    f"'{slot.name}' requires a gradient, which this call would lose: "
                    "use tdsl.torch.operator, or torch.no_grad()"
                )
            if tensor.is_neg() or (is_complex and tensor.is_conj()):
                if is_inout:
                    raise ValueError(
                        f"'{slot.name}' is updated in place, but is a conjugate or negative view"
                    )
                return tensor.resolve_conj().resolve_neg()
            if is_inout:
                increment_version(tensor)
            return tensor

        return Reader(prepare, self.exchange)

    def maker(self, dtype: str, like: Any) -> Maker:
        empty, element, device = self.torch.empty, getattr(self.torch, dtype), like.device
        # PyTorch parses extents one by one in half the time that it takes for a tuple.
        return lambda shape: empty(*shape or [()], dtype=element, device=device)


class Jax(Framework):
    def __init__(self) -> None:
        self.jax = sys.modules["jax"]

    def reader(self, slot: Slot) -> Reader:
        if slot.kind == "inout":
            raise TypeError(f"'{slot.name}' is updated in place, which a JAX array cannot be")
        # Without a stream, this waits until the array is computed.
        return Reader(methodcaller("__dlpack__"))

    def maker(self, dtype: str, like: Any) -> Maker:
        jax = self.jax
        if jax.dtypes.canonicalize_dtype(dtype) != jax.numpy.dtype(dtype):
            raise TypeError(f"JAX has no arrays of {dtype} unless jax_enable_x64 is set")
        # A computation's result is a buffer that nothing else has seen.
        (device,) = like.devices()
        zeros = partial(jax.numpy.zeros, dtype=dtype)
        return jax.jit(zeros, static_argnums=0, out_shardings=jax.sharding.SingleDeviceSharding(device))


def framework_of(array: Any) -> Framework | None:
    torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
    if isinstance(array, np.ma.MaskedArray):
        return None
    if isinstance(array, np.ndarray):
        return Numpy()
    if isinstance(array, np.generic):
        return NumpyScalar()
    if torch and isinstance(array, torch.Tensor):
        return Torch()
    if jax and isinstance(array, jax.Array) and not isinstance(array, jax.core.Tracer):
        return Jax()
    return None
