"""Tensors in a target's memory, in any layout."""

import ctypes
import mmap
from collections.abc import Callable
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np

POISON = 0xFF  # a NaN, or a huge integer
PAGE = 4096
LAYOUTS = ["contiguous", "misaligned", "padded", "pitched", "transposed", "reversed", "sparse", "far"]

libc = ctypes.CDLL(None)
libc.mmap.restype = c_void_p


def bytes_at(address: int, count: int) -> np.ndarray:
    return np.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address))


class Host:
    """The CPU. Small blocks come from the heap, whose ends AddressSanitizer watches."""

    name, dlpack_device, stream = "cpu", 1, None

    def __init__(self) -> None:
        self._releases: list[Callable[[], object]] = []

    def __enter__(self) -> "Host":
        return self

    def __exit__(self, *_: object) -> None:
        while self._releases:
            self._releases.pop()()

    def allocate(self, count: int) -> int:
        if count < 1 << 30:
            block = c_void_p()
            assert libc.posix_memalign(byref(block), c_size_t(256), c_size_t(count)) == 0
            self._releases.append(lambda: libc.free(block))
        else:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
            block = c_void_p(libc.mmap(None, c_size_t(count), 3, flags, -1, c_size_t(0)))
            self._releases.append(lambda: libc.munmap(block, c_size_t(count)))
        return block.value or 0

    def allocate_zeros(self, count: int) -> int:
        address = self.allocate(count)
        if count < 1 << 30:
            self.fill(address, 0, count)
        else:
            libc.madvise(c_void_p(address), c_size_t(count), mmap.MADV_HUGEPAGE)
        return address

    def fill(self, address: int, byte: int, count: int) -> None:
        bytes_at(address, count)[:] = byte

    def write(self, address: int, data: np.ndarray) -> None:
        bytes_at(address, data.size)[:] = data

    def read(self, address: int, count: int) -> np.ndarray:
        return bytes_at(address, count)


class Gpu(Host):
    """A CUDA device, and a stream that does not wait for the default one."""

    name, dlpack_device = "cuda", 2

    def __init__(self) -> None:
        super().__init__()
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._do("cuInit", 0)
        self._do("cuCtxSetCurrent", self._make("cuDevicePrimaryCtxRetain", 0))
        self.stream = self._make("cuStreamCreate", 1)
        self._releases.append(lambda: self._driver.cuStreamDestroy_v2(self.stream))

    def _do(self, function: str, *arguments: Any) -> None:
        code = getattr(self._driver, function)(*arguments)
        assert code == 0, f"{function} gave the error {code}"

    def _make(self, function: str, *arguments: Any) -> c_void_p:
        made = c_void_p()
        self._do(function, byref(made), *arguments)
        return made

    def _complete(self, function: str, *arguments: Any) -> None:
        self._do(function, *arguments, self.stream)
        self._do("cuStreamSynchronize", self.stream)

    def allocate(self, count: int) -> int:
        block = self._make("cuMemAlloc_v2", c_size_t(max(count, 1)))
        self._releases.append(lambda: self._driver.cuMemFree_v2(block))
        return block.value or 0

    def allocate_zeros(self, count: int) -> int:
        address = self.allocate(count)
        self.fill(address, 0, count)
        return address

    def fill(self, address: int, byte: int, count: int) -> None:
        self._do("cuMemsetD8Async", c_void_p(address), byte, c_size_t(count), self.stream)

    def write(self, address: int, data: np.ndarray) -> None:
        self._complete("cuMemcpyHtoDAsync_v2", c_void_p(address), data.ctypes, c_size_t(data.size))

    def read(self, address: int, count: int) -> np.ndarray:
        data = np.empty(count, np.uint8)
        self._complete("cuMemcpyDtoHAsync_v2", data.ctypes, c_void_p(address), c_size_t(count))
        return data

    def capture(self, work: Callable[[], object]) -> Callable[[], None]:
        """Gives what replays the work from a graph."""
        graph = c_void_p()
        self._do("cuStreamBeginCapture_v2", self.stream, 0)
        try:
            work()
        finally:
            self._do("cuStreamEndCapture", self.stream, byref(graph))
        executable = self._make("cuGraphInstantiateWithFlags", graph, ctypes.c_uint64(0))
        self._releases.append(lambda: self._driver.cuGraphDestroy(graph))
        self._releases.append(lambda: self._driver.cuGraphExecDestroy(executable))
        return lambda: self._complete("cuGraphLaunch", executable)


def strides_for(layout: str, shape: tuple[int, ...], element: int) -> list[int]:
    strides = [0] * len(shape)
    step = 2 if layout == "sparse" else 1
    for axis in range(len(shape)) if layout == "transposed" else reversed(range(len(shape))):
        strides[axis] = -step if layout == "reversed" else step
        step = step * max(shape[axis], 1) + {"padded": 3, "sparse": 1}.get(layout, 0)
        step += 16 - step % 16 if layout == "pitched" else 0
    if layout == "repeated" and shape:
        strides[0] = 0
    if layout == "far" and max(shape, default=0) > 1:
        # The last offset passes 2^31 elements, and 2^33 bytes.
        axis = next(axis for axis, extent in enumerate(shape) if extent > 1)
        strides[axis] = (max(1 << 31, (1 << 33) // element) // (shape[axis] - 1) | 63) + 1
    return strides


class Placed:
    """A tensor in a block that ends with its last element. The pages that it touches are poison elsewhere."""

    def __init__(self, device: Host, shape: tuple[int, ...], dtype: np.dtype, layout: str) -> None:
        self.device, self.shape, self.dtype = device, shape, dtype
        self.strides = strides_for(layout, shape, dtype.itemsize)
        offsets = np.zeros(shape, np.int64)
        for subscripts, stride in zip(np.indices(shape, sparse=True), self.strides, strict=True):
            offsets += subscripts * stride * dtype.itemsize
        first = (dtype.itemsize if layout == "misaligned" else 0) - int(offsets.min(initial=0))
        offsets += first
        end = int(offsets.max()) + dtype.itemsize if offsets.size else 0
        self._block = device.allocate(end)
        self.address = self._block + first

        # The host's image holds the touched pages, one after another.
        pages = np.unique(offsets // PAGE) if layout == "far" else np.arange(-(-end // PAGE))
        self._cells = (np.searchsorted(pages, offsets // PAGE) * PAGE + offsets % PAGE) // dtype.itemsize
        runs = np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1) if pages.size else []
        self._runs = [(int(run[0]) * PAGE, min(int(run[-1] + 1) * PAGE, end)) for run in runs]
        self.write(None)

    def write(self, values: np.ndarray | None) -> None:
        image = np.full(sum(end - begin for begin, end in self._runs), POISON, np.uint8)
        if values is not None:
            image.view(self.dtype)[self._cells] = values
        self._written = image
        for begin, end in self._runs:
            self.device.write(self._block + begin, image[: end - begin])
            image = image[end - begin :]

    def _image(self) -> np.ndarray:
        parts = [self.device.read(self._block + begin, end - begin) for begin, end in self._runs]
        return np.concatenate([np.empty(0, np.uint8), *parts])

    def is_untouched(self) -> bool:
        return np.array_equal(self._image(), self._written)

    def read(self) -> np.ndarray:
        image = self._image()
        values = image.view(self.dtype)[self._cells]
        image.view(self.dtype)[self._cells] = self._written.view(self.dtype)[self._cells]
        assert np.array_equal(image, self._written), "memory between the elements was written"
        return values
