"""The archive, with nothing but a C and a C++17 compiler; and the C interface."""

import os
import re
import shlex
import shutil
import unittest
from pathlib import Path

from outside import CC, CXX, copy_of_example, prefix, run, shown_in

WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def pkg_config(*flags):
    return shlex.split(
        run("pkg-config", *flags, "tdsl", env={"PKG_CONFIG_PATH": str(prefix() / "lib/pkgconfig")})
    )


class Archive(unittest.TestCase):
    def build_and_run(self, folder, source, compiler, *main):
        (tdslc,), cflags, libs = pkg_config("--variable=tdslc"), pkg_config("--cflags"), pkg_config("--libs")
        bare = {"cwd": folder, "env": {"PATH": os.path.dirname(CXX)}}
        run(tdslc, source, "--target", "cpu", "-I", "modules", "--depfile", "made_from.d", **bare)
        run(CXX, "-std=c++17", *WARNINGS, *cflags, "-c", f"{source}.cc", "-o", "library.o", **bare)
        run(compiler, *WARNINGS, *cflags, "-c", *main, "-o", "main.o", **bare)
        run(CXX, "main.o", "library.o", *libs, "-o", "app", **bare)
        return run("./app", **bare)

    def test_from_cpp(self):
        project = copy_of_example("project", "by hand")
        self.assertEqual(self.build_and_run(project, "signals.tdsl", CXX, "-std=c++17", "main.cc"), "0 4 6\n")
        self.assertEqual(
            (project / "made_from.d").read_text().replace("\\\n", "").split(),
            ["./signals.tdsl.h:", "signals.tdsl", "modules/activations.tdsl"],
        )

    def test_the_commands_of_the_docs(self):
        project = copy_of_example("project", "as_shown")
        commands = re.sub(r"/opt/tdsl-[\d.]+", str(prefix()), shown_in("package", "sh")[-1])
        self.assertEqual(run("bash", "-ec", f"{commands}./a.out", cwd=project), "0 4 6\n")

    def test_from_c(self):
        folder = shutil.copytree(Path(__file__).with_name("c"), prefix().with_name("c"))
        printed = self.build_and_run(folder, "entries.tdsl", CC, "-std=c99", "-pedantic", "checks.c")
        self.assertEqual(printed, "every check passed\n")
