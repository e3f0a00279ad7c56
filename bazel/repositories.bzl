"""The repositories that TDSL's build needs, all made from the conda environment."""

# Bazel's own rules load these files. Forwarding to the native rules spares a download.
_FORWARD = "def {0}(**kwargs):\n    native.{0}(**kwargs)\n"
_STAND_INS = {
    "bazel_skylib": {"bzl_library.bzl": "def bzl_library(**_):\n    pass\n"},
    "rules_cc": {"cc/defs.bzl": "".join([
        _FORWARD.format("cc_" + kind)
        for kind in ["binary", "import", "library", "test", "toolchain", "toolchain_suite"]
    ])},
    "rules_license": {"rules/license.bzl": "def license(name, **_):\n    native.filegroup(name = name)\n"},
    "rules_python": {"python/defs.bzl": "".join([
        _FORWARD.format("py_" + kind)
        for kind in ["binary", "library", "runtime", "test"]
    ])},
}

def _stand_in_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)
        ctx.file(path[:path.rfind("/") + 1] + "BUILD.bazel")

_stand_in = repository_rule(implementation = _stand_in_impl, attrs = {"files": attr.string_dict()})

_LINKS = {
    "antlr/antlr.jar": "lib/antlr4-4.13.1-complete.jar",
    "antlr/include": "include/antlr4-runtime",
    "antlr/libantlr4-runtime.a": "lib/libantlr4-runtime.a",
    "clang/clang": "include/clang",
    "clang/clang-c": "include/clang-c",
    "clang/llvm": "include/llvm",
    "clang/llvm-c": "include/llvm-c",
    "cli11/CLI": "include/CLI",
    "cuda/include": "targets/x86_64-linux/include",
    "cuda/libcudart_static.a": "lib/libcudart_static.a",
    "dlpack/dlpack": "include/dlpack",
    "fmt/fmt": "include/fmt",
    "gtest/gmock": "include/gmock",
    "gtest/gtest": "include/gtest",
    "json/nlohmann": "include/nlohmann",
    "pcre2/pcre2.h": "include/pcre2.h",
    "xsimd/xsimd": "include/xsimd",
}

# The environment has fmt as a shared library only, and tdslc is one static file.
_FMT_SOURCE = """
#include <fmt/format-inl.h>

namespace fmt::detail {
template auto dragonbox::to_decimal(float) noexcept -> dragonbox::decimal_fp<float>;
template auto dragonbox::to_decimal(double) noexcept -> dragonbox::decimal_fp<double>;
template auto thousands_sep_impl<char>(locale_ref) -> thousands_sep_result<char>;
template auto decimal_point_impl<char>(locale_ref) -> char;
}
template auto fmt::locale_ref::get<std::locale>() const -> std::locale;
"""

def _environment_impl(ctx):
    prefix = ctx.getenv("CONDA_PREFIX")
    if not prefix:
        fail("CONDA_PREFIX is not set: run Bazel as `./dev bazel`, or activate the environment")
    for link, target in _LINKS.items():
        ctx.symlink(prefix + "/" + target, link)
    ctx.file("fmt/format.cc", _FMT_SOURCE)
    for tool, command in {
        "java.sh": "'{0}/bin/java'",
        "python.sh": "'{0}/bin/python3'",
        "nvcc.sh": "'{0}/bin/nvcc' -ccbin '{0}/bin/x86_64-conda-linux-gnu-g++'",
    }.items():
        ctx.file(tool, "#!/bin/sh\nexec {} \"$@\"\n".format(command.format(prefix)), executable = True)

    # As a test's `target_compatible_with`, this makes Bazel report it as skipped where there is no GPU.
    has_gpu = ctx.path("/dev/nvidiactl").exists
    ctx.file("gpu.bzl", "NEEDS_GPU = {}\n".format([] if has_gpu else ["@platforms//:incompatible"]))
    ctx.template("BUILD.bazel", Label(":environment.BUILD"), {"%{prefix}": prefix})

_environment = repository_rule(implementation = _environment_impl, local = True)

# What tools.bzl gives other workspaces, here made from the sources.
_OWN_TOOLS = {
    "cudart": "@env//:cudart",
    "nvcc": "@env//:nvcc.sh",
    "runtime": "@tdsl//runtime:for_generated_code",
    "tdslc": "@tdsl//compiler:tdslc",
    "tdslc-clang": "@tdsl//compiler:tdslc-clang",
}

def _own_tools_impl(ctx):
    alias = 'alias(name = "{}", actual = "{}", visibility = ["//visibility:public"])\n'
    ctx.file("BUILD.bazel", "".join([alias.format(*tool) for tool in _OWN_TOOLS.items()]))

_own_tools = repository_rule(implementation = _own_tools_impl)

def stand_in_repositories():
    """Stands in for the rule sets that Bazel would download."""
    for name, files in _STAND_INS.items():
        _stand_in(name = name, files = files)

def tdsl_repositories():
    """Defines all that this workspace needs. Others use tools.bzl."""
    _environment(name = "env")
    _own_tools(name = "tdsl_tools")
    stand_in_repositories()
