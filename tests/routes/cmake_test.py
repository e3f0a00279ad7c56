"""find_package(TDSL) and tdsl_add_library."""

import re
import unittest

from outside import (
    NVCC,
    TOOLCHAIN,
    activate_by_header,
    change_activation,
    copy_of_example,
    prefix,
    run,
    shown_in,
)

ON_A_GPU = """
cmake_minimum_required(VERSION 3.20)
project(signals CXX CUDA)
find_package(TDSL REQUIRED)
tdsl_add_library(signals SOURCES signals.tdsl IMPORT_DIRECTORIES modules TARGETS cuda
                 CUDA_ARCHITECTURES 90a-real NAMESPACE app::ops FIX N=3 DETERMINISTIC)
add_executable(app gpu.cc)
target_link_libraries(app PRIVATE signals)
"""
MATHS = """
add_library(maths INTERFACE)
target_include_directories(maths INTERFACE maths/include)
target_compile_definitions(maths INTERFACE GAIN=2)
target_link_libraries(signals PRIVATE maths)
"""
# The entry checks need no GPU.
CALLER = """
#include "signals.tdsl.h"
int main() { std::puts(app::ops::rectify(tdsl::Cuda{}, {nullptr, {4}}, {nullptr, {4}}).message()); }
"""


def configure(project, *flags, **options):
    return run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix()}", *flags, cwd=project, **options)


def build(project, **options):
    return run("cmake", "--build", "build", cwd=project, **options)


class Cmake(unittest.TestCase):
    def rebuilds_when_an_import_changes(self, generator):
        project = copy_of_example("project", f"built with {generator}")
        configure(project, "-G", generator)
        build(project)
        self.assertEqual([run(project / "build" / app) for app in ("app", "c_app")], ["0 4 6\n"] * 2)
        self.assertNotIn("Compiling", build(project))
        change_activation(project)
        build(project)
        self.assertEqual(run(project / "build/app"), "-4 8 12\n")
        (project / "modules/activations.tdsl").write_text("def activation(x) = z\n")
        self.assertIn("activations.tdsl:1:21: error:", build(project, fails=True))

    def test_the_project_of_the_docs(self):
        project = copy_of_example("first", "as_shown_for_cmake")
        (project / "CMakeLists.txt").write_text(shown_in("cmake", "cmake")[0])
        run(
            "bash", "-ec", re.sub(r"/opt/tdsl-[\d.]+", str(prefix()), shown_in("cmake", "sh")[0]), cwd=project
        )
        self.assertIn("0.841345", run(project / "build/app"))

    def test_ninja(self):
        self.rebuilds_when_an_import_changes("Ninja")

    def test_make(self):
        self.rebuilds_when_an_import_changes("Unix Makefiles")

    def test_headers_follow_linked_libraries(self):
        project = copy_of_example("project", "cmake_header")
        activate_by_header(project)
        lists = project / "CMakeLists.txt"
        lists.write_text(lists.read_text() + MATHS)
        configure(project)
        run("cmake", "--build", "build", "--target", "app", cwd=project)
        self.assertEqual(run(project / "build/app"), "-4 8 12\n")

    def test_cuda_and_the_keywords(self):
        project = copy_of_example("project", "cmake_cuda")
        (project / "CMakeLists.txt").write_text(ON_A_GPU)
        (project / "gpu.cc").write_text(CALLER)
        configure(project, f"-DCMAKE_CUDA_COMPILER={NVCC}", env={"CXX": str(TOOLCHAIN / "g++")})
        build(project)
        self.assertRegex(run(project / "build/app"), r"rectify: .*\b3\b")

    def test_a_wrong_target_is_named(self):
        project = copy_of_example("project", "cmake_wrong")
        lists = project / "CMakeLists.txt"
        lists.write_text(lists.read_text().replace("SOURCES", "TARGETS gpu SOURCES"))
        self.assertIn("'gpu' is no target", configure(project, fails=True))
