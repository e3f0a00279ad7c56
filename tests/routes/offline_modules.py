"""Stand-ins for the modules that Bazel itself would take from its central registry."""

import shutil

EMPTY = ["apple_support", "buildozer", "protobuf", "rules_java", "rules_proto", "zlib"]
LICENSE = "def license(name, **_):\n    native.filegroup(name = name)\n"
PLATFORMS = """
module(name = "platforms")
bazel_dep(name = "rules_license")
use_repo(use_extension("//host:extension.bzl", "host_platform"), "host_platform")
"""


def forwarded(*rules):
    return "".join(f"def {rule}(**kwargs):\n    native.{rule}(**kwargs)\n" for rule in rules)


FILES = {
    "rules_cc": {"cc/defs.bzl": forwarded("cc_binary", "cc_library", "cc_toolchain", "cc_toolchain_suite")},
    "rules_license": {"rules/license.bzl": LICENSE},
    "rules_python": {"python/defs.bzl": forwarded("py_binary", "py_library", "py_runtime", "py_test")},
    "platforms": {"MODULE.bazel": PLATFORMS},
}


def override_flags(folder, install_base):
    shutil.copytree(install_base / "platforms", folder / "platforms")
    for module in [*EMPTY, *FILES]:
        for name, text in {"MODULE.bazel": f'module(name = "{module}")\n', **FILES.get(module, {})}.items():
            path = folder / module / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
            if path.suffix == ".bzl":
                path.with_name("BUILD").touch()
    return [f"--override_module={module}={folder / module}" for module in [*EMPTY, *FILES]]
