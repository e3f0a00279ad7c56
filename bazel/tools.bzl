"""`@tdsl_tools` for a workspace that uses TDSL: the compiler, and what generated code needs. See docs/bazel.md."""

load(":shell.bzl", "quoted")

_DAY = 24 * 3600

def _run(ctx, command, **options):
    done = ctx.execute(command, **options)
    if done.return_code:
        fail("{} failed:\n{}{}".format(command, done.stdout, done.stderr))

# In TDSL's own environment, so that it asks nothing of this workspace's toolchain.
def _built_compiler(ctx):
    checkout = ctx.path(Label("//:dev")).dirname
    ctx.watch(checkout.get_child("environment.yml"))
    for folder in ["bazel", "compiler", "grammar", "runtime", "stdlib"]:
        ctx.watch_tree(checkout.get_child(folder))
    ctx.report_progress("Building tdslc; TDSLC can name one that is built already")
    _run(ctx, [checkout.get_child("dev"), "install", ctx.path("bin")], timeout = _DAY)

def _program(ctx, variable, otherwise):
    name = ctx.getenv(variable) or otherwise
    return ctx.path(name) if "/" in name else ctx.which(name)

def _link_cuda(ctx):
    nvcc = _program(ctx, "NVCC", "nvcc")
    if not nvcc or not nvcc.exists:
        ctx.file("nvcc.sh", "#!/bin/sh\necho 'error: the target cuda needs nvcc, in PATH or named by NVCC' >&2\nexit 1\n")
        return

    # The host's part is compiled by what Bazel's own toolchain takes.
    host = _program(ctx, "CC", "gcc")
    command = [nvcc] + (["-ccbin", host] if host else [])
    ctx.file("nvcc.sh", '#!/bin/sh\nexec {} "$@"\n'.format(" ".join([quoted(str(word)) for word in command])))
    ctx.symlink(nvcc.realpath.dirname.dirname.get_child("targets/x86_64-linux"), "cuda")

def _tools_impl(ctx):
    prebuilt = ctx.attr.tdslc or ctx.getenv("TDSLC")
    if prebuilt:
        compiler = ctx.path(prebuilt) if ctx.attr.tdslc else ctx.workspace_root.get_child(prebuilt)
        if not compiler.exists:
            fail("there is no compiler at {}".format(compiler))
        ctx.watch(compiler)

        # A link could lead out of what the sandbox shows.
        _run(ctx, ["install", "-D", compiler, "bin/tdslc"])
        helper = compiler.realpath.dirname.get_child("tdslc-clang")
        ctx.watch(helper)
        if helper.exists:
            _run(ctx, ["install", helper, "bin/tdslc-clang"])
    else:
        _built_compiler(ctx)
    _run(ctx, ["bin/tdslc", "runtime", "-o", "include"])
    _link_cuda(ctx)
    ctx.template("BUILD.bazel", Label(":tools.BUILD"), executable = False)

_tools = repository_rule(
    implementation = _tools_impl,
    attrs = {"tdslc": attr.label(allow_single_file = True)},
    configure = True,
)

def tdsl_tools(name = "tdsl_tools", tdslc = None):
    """Provides the compiler.

    Args:
      name: The repository's name, which the rules rely on.
      tdslc: The label of a built compiler. Without it or `TDSLC`, the checkout's is built.
    """
    _tools(name = name, tdslc = tdslc)

tools = module_extension(implementation = lambda _: tdsl_tools())
