"""tdsl_library in another workspace, with that workspace's C++ toolchain."""

import os
import unittest
from pathlib import Path
from unittest import mock

from offline_modules import override_flags
from outside import (
    CC,
    FROM_SOURCE,
    NVCC,
    ROOT,
    TOOLCHAIN,
    activate_by_header,
    change_activation,
    copy_of_example,
    repository,
    run,
)

# The last two lines are for a machine that cannot reach Bazel's downloads.
WORKSPACE = """
{source}
load("@tdsl//bazel:tools.bzl", "tdsl_tools")
tdsl_tools()
load("@tdsl//bazel:repositories.bzl", "stand_in_repositories")
stand_in_repositories()
"""
FROM_GIT = """
load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")
git_repository(name = "tdsl", remote = "{}", branch = "main")
"""
MODULE = """
bazel_dep(name = "tdsl")
local_path_override(module_name = "tdsl", path = "{}")
"""
ON_A_GPU = """
tdsl_library(
    name = "on_a_gpu",
    srcs = ["gpu/ramp.tdsl"],
    targets = ["cuda"],
    nvcc_flags = ["-arch=sm_80"],
)
cc_binary(name = "gpu_app", srcs = ["gpu.cc"], deps = [":on_a_gpu"])
"""
MATHS = """
cc_library(name = "maths", hdrs = ["maths/include/gain.h"],
           includes = ["maths/include"], defines = ["GAIN=2"])
"""
# The entry checks need no GPU.
CALLER = """
#include "ramp.tdsl.h"
#include "runtime/cuda/status.h"
int main() { std::puts(ramp::ramp(tdsl::Cuda{}, -1, {}).message()); }
"""


class Bazel(unittest.TestCase):
    """The workspaces take turns in one folder, so that Bazel starts once, and compiles only what differs."""

    compiler = {}

    @classmethod
    def setUpClass(cls):
        cls.project = copy_of_example("project", "workspace")
        (cls.project / ".bazelrc").write_text(
            "common --noenable_bzlmod --enable_workspace --repository_disable_download\n"
            "build --cxxopt=-std=c++17 --noshow_progress\n"
        )
        cls.addClassCleanup(cls.bazel, "clean", "--expunge")

    @classmethod
    def bazel(cls, *arguments, **options):
        startup = [
            f"--output_user_root={TOOLCHAIN.parent}/share/bazel",
            f"--output_base={ROOT}/output",
            "--nohome_rc",
        ]
        env = {"NVCC": NVCC, "PATH": f"{os.path.dirname(CC)}:{os.environ['PATH']}"} | cls.compiler
        return run(TOOLCHAIN / "bazel-real", *startup, *arguments, cwd=cls.project, env=env, **options)

    def printed_by(self, app, *flags):
        self.bazel("build", *flags, f"//:{app}")
        return run(self.project / "bazel-bin" / app)

    def use(self, source):
        (self.project / "WORKSPACE").write_text(WORKSPACE.format(source=source))

    def use_local_repository(self):
        self.use(f'local_repository(name = "tdsl", path = "{repository()}")')

    def edit(self, name, change):
        path = self.project / name
        self.addCleanup(path.write_text, path.read_text())
        path.write_text(change(path.read_text()))

    def test_git_repository(self):
        self.enterContext(mock.patch.dict(self.compiler, FROM_SOURCE))
        self.use(FROM_GIT.format(repository().as_uri()))
        self.assertEqual([self.printed_by("app"), self.printed_by("c_app")], ["0 4 6\n"] * 2)
        self.assertIn("PASSED", self.bazel("test", "//:signals_test"))

    def test_local_repository(self):
        self.use_local_repository()
        self.assertEqual(self.printed_by("app"), "0 4 6\n")
        self.edit("modules/activations.tdsl", str)
        change_activation(self.project)
        self.assertEqual(self.printed_by("app"), "-4 8 12\n")

    def test_module(self):
        self.use_local_repository()
        install_base = Path(self.bazel("info", "install_base").splitlines()[-1])
        (self.project / "MODULE.bazel").write_text(MODULE.format(repository()))
        flags = ["--enable_bzlmod", "--noenable_workspace", *override_flags(ROOT / "modules", install_base)]
        self.assertEqual(self.printed_by("app", *flags), "0 4 6\n")

    def test_imports_follow_deps(self):
        self.use_local_repository()
        self.edit("BUILD.bazel", lambda text: text.replace('deps = [":activations"],', ""))
        self.assertIn("cannot find the module 'activations'", self.bazel("build", "//:app", fails=True))

    def test_headers_follow_cc_deps(self):
        self.use_local_repository()
        self.edit("modules/activations.tdsl", str)
        activate_by_header(self.project)
        self.edit(
            "BUILD.bazel",
            lambda text: text.replace("targets = [],", 'targets = [], deps = [":maths"],') + MATHS,
        )
        self.assertEqual(self.printed_by("app"), "-4 8 12\n")

    def test_cuda(self):
        self.use_local_repository()
        self.edit("BUILD.bazel", lambda text: text + ON_A_GPU)
        (self.project / "gpu").mkdir()
        (self.project / "gpu/ramp.tdsl").write_text("export def ramp(N: size) -> (y: i64[N]) { y[i] = i }")
        (self.project / "gpu.cc").write_text(CALLER)
        self.assertIn("the size N would be -1", self.printed_by("gpu_app"))
