"""Builds the Python package: its one C module, and a copy of tdslc, which TDSLC may name."""

import os
import shutil
import subprocess
from glob import glob
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithCompiler(build_ext):
    def build_extension(self, extension: Extension) -> None:
        package = Path("python" if self.editable_mode else self.build_lib, "tdsl").absolute()
        tdslc = package / "bin/tdslc"
        tdslc.parent.mkdir(parents=True, exist_ok=True)
        if prebuilt := os.environ.get("TDSLC"):
            shutil.copyfile(prebuilt, tdslc)
            tdslc.chmod(0o755)
            if (helper := Path(prebuilt).with_name("tdslc-clang")).exists():
                shutil.copyfile(helper, tdslc.with_name(helper.name))
                tdslc.with_name(helper.name).chmod(0o755)
        else:
            # pip's isolation would hide conda's own modules from it.
            outside_pip = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
            subprocess.run(["./dev", "install", tdslc.parent], env=outside_pip, check=True)
        include = Path(self.build_temp, "include")
        subprocess.run([tdslc, "runtime", "-o", include], check=True)
        extension.include_dirs = [".", str(include)]
        # An interpreter's own link command can hold the paths of its installation.
        self.compiler.linker_so = [word for word in self.compiler.linker_so if "-rpath" not in word]
        super().build_extension(extension)


setup(
    cmdclass={"build_ext": BuildWithCompiler},
    ext_modules=[
        Extension(
            "tdsl._native",
            sorted(glob("python/native/*.c")),
            define_macros=[("Py_LIMITED_API", "0x030B0000")],
            extra_compile_args=["-std=c11", "-O2", "-fvisibility=hidden"],
            py_limited_api=True,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build_ext": {"force": True}},
)
