"""Calls TDSL programs on NumPy, PyTorch and JAX arrays. See docs/python.md."""

from pathlib import Path
from types import ModuleType
from typing import Any

from tdsl._compiler import AnyPath, CompileError, Options, Program
from tdsl._export import Export, check_faults

__all__ = ["CompileError", "check_faults", "compile", "load"]


def load(path: AnyPath, **options: Any) -> ModuleType:
    """The module of a .tdsl file's exports. Each is built for a device when it is first called there.

    The options are `import_folders`, `macros`, `fix`, `deterministic`, `tuning` and `defer_faults`.
    """
    file = Path(path).absolute()
    return _module(Program(file, file.read_bytes(), Options(**options)))


def compile(source: str, **options: Any) -> ModuleType:
    """As `load`, for a file with this text in the current folder."""
    return _module(Program(Path("<source>").absolute(), source.encode(), Options(**options)))


def _module(program: Program) -> ModuleType:
    module = ModuleType(program.path.stem)
    vars(module).update({signature.name: Export(program, signature) for signature in program.signatures})
    return module
