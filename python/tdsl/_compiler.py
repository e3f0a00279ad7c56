"""Runs the package's own tdslc."""

import hashlib
import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tdsl._signature import Signature

TDSLC = Path(__file__).parent / "bin/tdslc"

AnyPath = str | os.PathLike[str]


class CompileError(Exception):
    """tdslc refused a program, or could not build it. The message is the compiler's."""


class Options:
    """The keywords of `load` and `compile`."""

    def __init__(
        self,
        *,
        import_folders: Iterable[AnyPath] = (),
        macros: Mapping[str, object] | None = None,
        fix: Mapping[str, int] | None = None,
        deterministic: bool = False,
        tuning: AnyPath | None = None,
        defer_faults: bool = False,
    ) -> None:
        if isinstance(import_folders, str | os.PathLike):
            raise TypeError("import_folders takes a list of folders")
        self.flags = [f"-I{Path(folder).absolute()}" for folder in import_folders]
        self.flags += [f"-D{name}={value}" for name, value in (macros or {}).items()]
        self.flags += ["--deterministic"] if deterministic else []
        self.flags += [f"--tuning={Path(tuning).absolute()}"] if tuning else []
        self.fix = dict(fix or {})
        self.defer_faults = defer_faults


class Program:
    """A file's text as it was when it was loaded, checked."""

    def __init__(self, path: Path, text: bytes, options: Options, *, warns: bool = True) -> None:
        self.path, self.text, self.options = path, text, options
        answer, remarks = self._ask(options.fix)
        if remarks and warns:
            warnings.warn(remarks, stacklevel=3)
        self.signatures = [Signature.of(export) for export in answer["exports"]]
        self._imports = {file: Path(file).read_bytes() for file in answer["files"][1:]}

    def extended(self, definitions: str) -> "Program":
        self._check_imports()
        return Program(self.path, self.text + f"\n{definitions}\n".encode(), self.options, warns=False)

    def digest(self) -> str:
        return hashlib.sha256(
            repr((self.text, [*self._imports.values()], vars(self.options))).encode()
        ).hexdigest()

    def library(self, signature: Signature, target: str) -> str:
        """The path of an export's shared library, in tdslc's cache."""
        fix = {size: value for size, value in self.options.fix.items() if size in signature.sizes()}
        self._check_imports()
        answer, _ = self._ask(fix, f"--entry={signature.name}", f"--target={target}")
        return answer["library"]

    def _check_imports(self) -> None:
        for file, text in self._imports.items():
            if Path(file).read_bytes() != text:
                raise CompileError(f"{file} has changed since {self.path.name} imported it; load that again")

    def _ask(self, fix: dict[str, int], *flags: str) -> tuple[Any, str]:
        sizes = [f"--fix={size}={value}" for size, value in fix.items()]
        command = [str(TDSLC), "bind", str(self.path), *self.options.flags, *sizes, *flags]
        done = subprocess.run(command, input=self.text, capture_output=True, check=False)
        remarks = done.stderr.decode(errors="replace").strip()
        if done.returncode != 0:
            raise CompileError(remarks or f"tdslc ended with status {done.returncode}")
        return json.loads(done.stdout), remarks


def main() -> None:
    os.execv(TDSLC, ["tdslc", *sys.argv[1:]])
