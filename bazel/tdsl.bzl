"""Rules for TDSL programs. See docs/bazel.md."""

load(":shell.bzl", "quoted")

_TDSLC = attr.label(
    default = Label("@tdsl_tools//:tdslc"),
    allow_files = True,
    executable = True,
    # Not "exec", which would build the compiler a second time.
    cfg = "target",
)

_ModulesInfo = provider("The .tdsl files that a library lets others import.", fields = ["files"])

def _modules(ctx):
    return depset(ctx.files.srcs, transitive = [dep[_ModulesInfo].files for dep in ctx.attr.deps])

def _import_flags(paths):
    folders = {path.rpartition("/")[0] or ".": None for path in paths}
    return [flag for folder in folders for flag in ("-I", folder)]

def _size_flags(flag, sizes):
    return [flag, ",".join(["{}={}".format(*size) for size in sizes.items()])] if sizes else []

def _compile_cuda(ctx, source, header):
    output = ctx.actions.declare_file(source.basename + ".pic.o")
    runtime = ctx.attr._runtime[CcInfo].compilation_context
    folders = depset(transitive = [runtime.quote_includes, runtime.system_includes]).to_list()
    ctx.actions.run(
        executable = ctx.file._nvcc,
        arguments = ["-std=c++17", "-O2", "-Xcompiler=-fPIC"] + ["-I" + folder for folder in folders] +
                    ctx.attr.nvcc_flags + ["-c", source.path, "-o", output.path],
        inputs = depset([source, header], transitive = [runtime.headers]),
        outputs = [output],
        mnemonic = "Nvcc",
        progress_message = "Compiling %{input} with nvcc",
        use_default_shell_env = True,
    )
    return output

def _generate_impl(ctx):
    modules = _modules(ctx)
    flags = ["--target", ",".join(ctx.attr.targets)] + _import_flags([file.path for file in modules.to_list()])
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
            inputs = depset(ctx.files.tuning, transitive = [modules]),
            outputs = [header] + code.values(),
            mnemonic = "Tdslc",
            progress_message = "Compiling " + source.short_path,
        )
        outputs += [header] + [_compile_cuda(ctx, file, header) if target == "cuda" else file for target, file in code.items()]
    return [
        DefaultInfo(files = depset(outputs)),
        OutputGroupInfo(headers = [file for file in outputs if file.extension == "h"]),
        _ModulesInfo(files = modules),
    ]

_generate = rule(
    implementation = _generate_impl,
    attrs = {
        "deps": attr.label_list(providers = [_ModulesInfo]),
        "flags": attr.string_list(),
        "nvcc_flags": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".tdsl"]),
        "targets": attr.string_list(),
        "tuning": attr.label(allow_single_file = True),
        "_nvcc": attr.label(default = Label("@tdsl_tools//:nvcc"), allow_single_file = True),
        "_runtime": attr.label(default = Label("@tdsl_tools//:runtime")),
        "_tdslc": _TDSLC,
    },
)

def _sources_of(deps):
    labels = [native.package_relative_label(dep) for dep in deps]
    return [label.same_package_label(label.name + "_tdsl") for label in labels]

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
      deps: Other tdsl_library targets, whose files these may import.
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
        deps = _sources_of(deps),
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
        deps = [Label("@tdsl_tools//:runtime")] + ([Label("@tdsl_tools//:cudart")] if "cuda" in targets else []),
        **kwargs
    )

def _test_impl(ctx):
    modules = _modules(ctx)
    flags = ctx.attr.flags + _import_flags([file.short_path for file in modules.to_list()])
    commands = [[ctx.executable._tdslc.short_path, "test", source.short_path] + flags for source in ctx.files.srcs]
    script = ctx.actions.declare_file(ctx.label.name + ".sh")
    lines = [" ".join([quoted(word) for word in command]) + ' "$@" || status=1\n' for command in commands]
    ctx.actions.write(script, "#!/bin/sh\nexport TDSL_CACHE=\"$TEST_TMPDIR/tdsl\"\nstatus=0\n{}exit $status\n".format("".join(lines)), is_executable = True)
    return DefaultInfo(executable = script, runfiles = ctx.runfiles([ctx.executable._tdslc], transitive_files = modules))

_tdsl_test = rule(
    implementation = _test_impl,
    test = True,
    attrs = {
        "deps": attr.label_list(providers = [_ModulesInfo]),
        "flags": attr.string_list(),
        "srcs": attr.label_list(allow_files = [".tdsl"], allow_empty = False),
        "_tdslc": _TDSLC,
    },
)

def tdsl_test(name, srcs, deps = [], target = "cpu", entry = None, sizes = {}, **kwargs):
    """Runs `tdslc test`, which compares a target with the reference on random data.

    Args:
      name: The test's name.
      srcs: The .tdsl files whose exports are tested.
      deps: tdsl_library targets, whose files these may import.
      target: "cpu", "cuda", "opencl" or "cuda-sim".
      entry: One export, in place of all.
      sizes: Sizes to test at, in place of awkward small ones: `{"N": 1000}`.
      **kwargs: Attributes that all tests have. `args` go to `tdslc test`.
    """
    _tdsl_test(
        name = name,
        srcs = srcs,
        deps = _sources_of(deps),
        flags = ["--target", target] + (["--entry", entry] if entry else []) + _size_flags("--size", sizes),
        **kwargs
    )
