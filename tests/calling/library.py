"""Builds generated code with every warning as an error, and calls its C entry points."""

import ctypes
import json
import os
import subprocess
from collections.abc import Sequence
from ctypes import byref, c_int32, c_int64, c_size_t, c_uint8, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from memory import Host

OK, INVALID_ARGUMENT, OUT_OF_RANGE, OUT_OF_MEMORY = range(4)
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
CXX = os.environ.get("CXX", "c++").split()
NVCC = os.environ.get("NVCC", "nvcc").split()
DLPACK_CODES = {"i": 0, "u": 1, "f": 2, "bf": 4, "c": 5, "bool": 6}

Description = dict[str, Any]

# Keeps the names of the kernels that have run.
HOOK = """
#include <cstdio>
#include <cstdlib>
inline bool note_kernel(const char* name) {
  const char* path = std::getenv("KERNEL_LOG");
  std::FILE* log = path ? std::fopen(path, "a") : nullptr;
  return log && std::fprintf(log, "%s\\n", name) > 0 && std::fclose(log) == 0;
}
#define TDSL_KERNEL_DONE(name) { [[maybe_unused]] static const bool is_noted = note_kernel(name); }
"""


def run(*command: str | Path, given: str = "") -> str:
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def tdslc(*arguments: str | Path, given: str = "") -> str:
    return run(os.environ["TDSLC"], *arguments, given=given)


def exports_of(source: Path) -> list[Description]:
    return json.loads(tdslc("bind", source, given=source.read_text()))["exports"]


def generate(source: Path, target: str, folder: Path, flags: Sequence[str] = ()) -> Path:
    tdslc(source, "--target", target, "--namespace=program", "--runtime", "-o", folder, *flags)
    return folder / f"{source.name}.{'cu' if target == 'cuda' else 'cc'}"


def build(generated: Path, flags: Sequence[str] = ()) -> Path:
    folder = generated.parent
    (folder / "hook.h").write_text(HOOK)
    if generated.suffix == ".cu":
        command = [
            *NVCC,
            "--Werror=all-warnings",
            "-Xcompiler=-fPIC,-Wall,-Wextra,-Wshadow,-Werror,-fno-diagnostics-show-caret",
        ]
    else:
        command = [*CXX, *WARNINGS, "-march=native", "-fopenmp", "-fPIC"]
    common = ["-std=c++17", "-O2", "-shared", f"-I{folder}", "-include", str(folder / "hook.h")]
    run(*command, *common, *flags, generated, "-o", folder / "built.so")
    return folder / "built.so"


def gpu_flags() -> list[str]:
    capability = run("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader").split()[0]
    architecture = {"9.0": "90a"}.get(capability, capability.replace(".", ""))
    return [f"-gencode=arch=compute_{architecture},code=sm_{architecture}"]


def dtype_of(name: str) -> np.dtype:
    """bf16 and bool are held as their bits."""
    name = {"bf16": "u16", "bool": "u8"}.get(name, name)
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


class DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("type", c_uint8 * 4),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_int64),
    ]


class Context(ctypes.Structure):
    _fields_ = [
        ("stream", c_void_p),
        ("fault", c_void_p),
        ("scratch", c_void_p),
        ("scratch_bytes", c_size_t),
        ("message", ctypes.c_char * 512),
    ]


class View(NamedTuple):
    address: int
    shape: Sequence[int]
    strides: Sequence[int]


class Call:
    """An export with its arguments: by name, a view for each tensor and a number for the others."""

    def __init__(
        self, library: ctypes.CDLL, export: Description, device: Host, given: dict[str, Any]
    ) -> None:
        self._library, self._device = library, device
        self._name = f"program_{export['name']}_{device.name}"
        slots = export["parameters"] + export["results"]
        self._arguments = [self._converted(slot, given[slot["name"]]) for slot in slots]
        self.context = Context(device.stream, device.allocate_zeros(64))

        kinds = [slot["kind"] for slot in export["parameters"]]
        of_sizes = [each for each, kind in zip(self._arguments, kinds, strict=False) if kind != "scalar"]
        no_shapes = [None for result in export["results"] if result["shape"]]
        count = c_size_t()
        code = library[f"{self._name}_sizes"](byref(self.context), *of_sizes, *no_shapes, byref(count))
        assert code == OK, self.context.message
        self.scratch_bytes = count.value

    def _converted(self, slot: Description, value: Any) -> Any:
        dtype = dtype_of(slot["type"])
        if slot["kind"] in ("scalar", "size"):
            return np.ctypeslib.as_ctypes_type(dtype)(value)
        rank = len(value.shape)
        kind = (DLPACK_CODES[slot["type"].rstrip("0123456789")], 8 * dtype.itemsize, 1, 0)
        shape, strides = (c_int64 * rank)(*value.shape), (c_int64 * rank)(*value.strides)
        return byref(DLTensor(value.address, (self._device.dlpack_device, 0), rank, kind, shape, strides))

    def give_scratch(self, count: int) -> None:
        """At an odd address, and not zeros."""
        block = self._device.allocate(count + 1)
        self._device.fill(block, 0xFF, count + 1)
        self.context.scratch, self.context.scratch_bytes = block + 1, count

    def start(self) -> int:
        return self._library[self._name](byref(self.context), *self._arguments)

    def finish(self, code: int) -> None:
        if code == OK and self._device.name == "cuda":
            code = self._library.tdsl_read_fault(byref(self.context))
        assert code == OK, self.context.message
