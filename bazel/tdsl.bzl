"""Rules for TDSL programs. See docs/bazel.md."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")
load(":shell.bzl", "quoted")

_TDSLC = attr.label(
    default = Label("@tdsl_tools//:tdslc"),
    allow_files = True,
    executable = True,
    # Not "exec", which would build the compiler a second time.
    cfg = "target",
)

# No file, or one. It is built only for programs with C++ among their deps.
_CLANG = attr.label(default = Label("@tdsl_tools//:tdslc-clang"))

_ModulesInfo = provider("What a library lets others import.", fields = {"cpp": "A depset of cc_library targets", "files": "A depset of .tdsl files"})

def _modules_behind_impl(_, ctx):
    return [dep[_ModulesInfo] for dep in getattr(ctx.rule.attr, "deps", []) if _ModulesInfo in dep]

# A tdsl_library is a cc_library whose deps hold its sources. This tells it from any other.
_modules_behind = aspect(implementation = _modules_behind_impl)

_DEPS = attr.label_list(aspects = [_modules_behind], providers = [CcInfo])

def _modules(ctx):
    below = [dep[_ModulesInfo] for dep in ctx.attr.deps if _ModulesInfo in dep]
    return _ModulesInfo(
        cpp = depset([dep for dep in ctx.attr.deps if _ModulesInfo not in dep], transitive = [each.cpp for each in below]),
        files = depset(ctx.files.srcs, transitive = [each.files for each in below]),
    )

def _cc_info(modules):
    if not modules.cpp:
        return CcInfo()

    # Generated code names a header as the import does: perhaps from the importing file's folder.
    beside = cc_common.create_compilation_context(quote_includes = depset([file.dirname or "." for file in modules.files.to_list()]))
    return cc_common.merge_cc_infos(cc_infos = [CcInfo(compilation_context = beside)] + [dep[CcInfo] for dep in modules.cpp.to_list()])

def _cpp_flags(cpp, spell = str):
    folders = depset(transitive = [cpp.quote_includes, cpp.includes, cpp.system_includes, cpp.external_includes])
    return ["-I" + spell(folder) for folder in folders.to_list()] + ["-D" + macro for macro in cpp.defines.to_list()]

def _import_flags(paths):
    folders = {path.rpartition("/")[0] or ".": None for path in paths}
    return [flag for folder in folders for flag in ("-I", folder)]

def _size_flags(flag, sizes):
    return [flag, ",".join(["{}={}".format(*size) for size in sizes.items()])] if sizes else []

def _compile_cuda(ctx, source, header, cpp):
    output = ctx.actions.declare_file(source.basename + ".pic.o")
    runtime = ctx.attr._runtime[CcInfo].compilation_context
    folders = depset(transitive = [runtime.quote_includes, runtime.system_includes]).to_list()
    ctx.actions.run(
        executable = ctx.file._nvcc,
        arguments = ["-std=c++17", "-O2", "-Xcompiler=-fPIC"] + ["-I" + folder for folder in folders] +
                    _cpp_flags(cpp) + ctx.attr.nvcc_flags + ["-c", source.path, "-o", output.path],
        inputs = depset([source, header], transitive = [runtime.headers, cpp.headers]),
        outputs = [output],
        mnemonic = "Nvcc",
        progress_message = "Compiling %{input} with nvcc",
        use_default_shell_env = True,
    )
    return output

def _generate_impl(ctx):
    modules = _modules(ctx)
    cc_info = _cc_info(modules)
    cpp = cc_info.compilation_context
    flags = ["--target", ",".join(ctx.attr.targets)] + _import_flags([file.path for file in modules.files.to_list()]) + _cpp_flags(cpp)
    inputs, env = [modules.files, cpp.headers], {}
    if modules.cpp and ctx.files._clang:
        toolchain = find_cpp_toolchain(ctx)
        inputs += [depset(ctx.files._clang), toolchain.all_files]
        env = {"CXX": toolchain.compiler_executable, "TDSL_CLANG": ctx.files._clang[0].path}
    if ctx.file.tuning:
        flags += ["--tuning", ctx.file.tuning.path]
    outputs = []
    for source in ctx.files.srcs if ctx.attr.targets else []:
        header = ctx.actions.declare_file(source.basename + ".h")
        code = {
            target: ctx.actions.declare_file(source.basename + {"cpu": ".cc", "cuda": ".cu", "opencl": ".cl.cc"}[target])
            for target in ctx.attr.targets
        }
        ctx.actions.run(
            executable = ctx.executable._tdslc,
            arguments = ["compile", source.path, "-o", header.dirname] + flags + ctx.attr.flags,
            inputs = depset(ctx.files.tuning, transitive = inputs),
            env = env,
            use_default_shell_env = bool(env),
            outputs = [header] + code.values(),
            mnemonic = "Tdslc",
            progress_message = "Compiling " + source.short_path,
        )
        outputs += [header] + [_compile_cuda(ctx, file, header, cpp) if target == "cuda" else file for target, file in code.items()]
    return [
        DefaultInfo(files = depset(outputs)),
        OutputGroupInfo(headers = [file for file in outputs if file.extension == "h"]),
        cc_info,
        modules,
    ]

_generate = rule(
    implementation = _generate_impl,
    attrs = {
        "deps": _DEPS,
        "flags": attr.string_list(),
        "nvcc_flags": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".tdsl"]),
        "targets": attr.string_list(),
        "tuning": attr.label(allow_single_file = True),
        "_clang": _CLANG,
        "_nvcc": attr.label(default = Label("@tdsl_tools//:nvcc"), allow_single_file = True),
        "_runtime": attr.label(default = Label("@tdsl_tools//:runtime")),
        "_tdslc": _TDSLC,
    },
    provides = [CcInfo],
    toolchains = use_cpp_toolchain(),
)

def tdsl_library(
        name,
        srcs,
        deps = [],
        targets = ["cpu"],
        namespace = None,
        fix = {},
        deterministic = False,
        tuning = None,
        copts = ["-march=native"],
        nvcc_flags = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"],
        **kwargs):
    """Compiles .tdsl files to a library that is used like a cc_library.

    Args:
      name: The library's name.
      srcs: The .tdsl files. `layers.tdsl` gives the header `layers.tdsl.h`.
      deps: Other tdsl_library targets, and cc_library targets, whose files and headers these may import.
      targets: Any of "cpu", "cuda" and "opencl". With none, the files are only there to be imported.
      namespace: The C++ namespace, in place of each file's name.
      fix: Sizes to compile for alone: `{"K": 64}`.
      deterministic: Whether scatters too must give the same bits on every run.
      tuning: A file that `tdslc tune` wrote.
      copts: For the C++ compiler. They choose the vector instructions.
      nvcc_flags: For nvcc. They choose the GPUs.
      **kwargs: Attributes that all rules have, such as `visibility`.
    """
    for target in targets:
        if target not in ("cpu", "cuda", "opencl"):
            fail("{}: '{}' is no target; choose from cpu, cuda, opencl".format(name, target))
    _generate(
        name = name + "_tdsl",
        srcs = srcs,
        deps = deps,
        targets = targets,
        flags = (["--namespace", namespace] if namespace else []) + _size_flags("--fix", fix) +
                (["--deterministic"] if deterministic else []),
        nvcc_flags = nvcc_flags,
        tuning = tuning,
        **kwargs
    )
    native.filegroup(name = name + "_headers", srcs = [name + "_tdsl"], output_group = "headers", **kwargs)
    native.cc_library(
        name = name,
        srcs = [name + "_tdsl"] if targets else [],
        hdrs = [name + "_headers"],
        copts = ["-O2", "-fopenmp"] + copts,
        includes = ["."] if native.package_name() else [],
        linkopts = (["-fopenmp"] if "cpu" in targets else []) + (["-lOpenCL", "-pthread"] if "opencl" in targets else []),
        deps = [name + "_tdsl", Label("@tdsl_tools//:runtime")] + ([Label("@tdsl_tools//:cudart")] if "cuda" in targets else []),
        **kwargs
    )

def _in_runfiles(ctx, folder):
    folder = folder.removeprefix(ctx.bin_dir.path).removeprefix("/") or "."
    return "../" + folder.removeprefix("external/") if folder.startswith("external/") else folder

def _test_impl(ctx):
    modules = _modules(ctx)
    cc_info = _cc_info(modules)
    cpp = cc_info.compilation_context
    flags = ctx.attr.flags + _import_flags([file.short_path for file in modules.files.to_list()])
    flags += _cpp_flags(cpp, lambda folder: _in_runfiles(ctx, folder))
    linked = cc_info.linking_context.linker_inputs.to_list()
    libraries = [each.pic_static_library or each.static_library or each.dynamic_library for input in linked for each in input.libraries]
    helper = ctx.files._clang if modules.cpp else []
    env = {"TDSL_CLANG": file.short_path for file in helper}
    env["TDSL_LIBS"] = " ".join([file.short_path for file in libraries] + [flag for input in linked for flag in input.user_link_flags])
    commands = [[ctx.executable._tdslc.short_path, "test", source.short_path] + flags for source in ctx.files.srcs]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    lines = [" ".join([quoted(word) for word in command]) + ' "$@" || status=1\n' for command in commands]
    ctx.actions.write(script, "#!/bin/sh\nexport TDSL_CACHE=\"$TEST_TMPDIR/tdsl\"\nstatus=0\n{}exit $status\n".format("".join(lines)), is_executable = True)
    runfiles = ctx.runfiles([ctx.executable._tdslc] + helper + libraries, transitive_files = depset(transitive = [modules.files, cpp.headers]))
    return [DefaultInfo(executable = script, runfiles = runfiles), RunEnvironmentInfo(env)]

_tdsl_test = rule(
    implementation = _test_impl,
    test = True,
    attrs = {
        "deps": _DEPS,
        "flags": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".tdsl"], allow_empty = False),
        "_clang": _CLANG,
        "_tdslc": _TDSLC,
    },
)

def tdsl_test(name, srcs, deps = [], target = "cpu", entry = None, sizes = {}, **kwargs):
    """Runs `tdslc test`, which compares a target with the reference on random data.

    Args:
      name: The test's name.
      srcs: The .tdsl files whose exports are tested.
      deps: tdsl_library and cc_library targets, whose files and headers these may import.
      target: "cpu", "cuda", "opencl" or "cuda-sim".
      entry: One export, in place of all.
      sizes: Sizes to test at, in place of awkward small ones: `{"N": 1000}`.
      **kwargs: Attributes that all tests have. `args` go to `tdslc test`.
    """
    _tdsl_test(
        name = name,
        srcs = srcs,
        deps = deps,
        flags = ["--target", target] + (["--entry", entry] if entry else []) + _size_flags("--size", sizes),
        **kwargs
    )
