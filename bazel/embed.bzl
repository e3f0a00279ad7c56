"""Compiles text files into a program."""

_HEADER = """#pragma once

#include <span>
#include <string_view>
#include <utility>

namespace {namespace} {{

// Each file's path and text, sorted by path.
std::span<const std::pair<std::string_view, std::string_view>> {name}();

}}  // namespace {namespace}
"""

_SCRIPT = """
out=$1 header=$2 function=$3
shift 3
{
  printf '#include "%s"\\nusing namespace std::literals;\\n' "$header"
  printf 'std::span<const std::pair<std::string_view, std::string_view>> %s() {\\n' "$function"
  printf 'static constexpr std::pair<std::string_view, std::string_view> files[] = {\\n'
  while [ $# -gt 0 ]; do
    printf '{"%s"sv, R"embedded_file(' "$1"
    cat "$2"
    printf ')embedded_file"sv},\\n'
    shift 2
  done
  printf '};\\nreturn files;\\n}\\n'
} > "$out"
"""

def _embedded_path(file, prefixes):
    for prefix, replacement in prefixes.items():
        if prefix in file.path:
            return replacement + file.path.partition(prefix)[2]
    fail("no prefix matches " + file.path)

def _embed_impl(ctx):
    header, source = ctx.outputs.header, ctx.outputs.source
    ctx.actions.write(header, _HEADER.format(namespace = ctx.attr.namespace, name = ctx.attr.function))
    files = {_embedded_path(file, ctx.attr.prefixes): file.path for file in ctx.files.srcs}
    ctx.actions.run_shell(
        inputs = ctx.files.srcs,
        outputs = [source],
        command = _SCRIPT,
        arguments = [source.path, header.basename, ctx.attr.namespace + "::" + ctx.attr.function] +
                    [each for path in sorted(files) for each in (path, files[path])],
        mnemonic = "Embed",
        use_default_shell_env = True,
    )

_embed = rule(
    implementation = _embed_impl,
    attrs = {
        "function": attr.string(),
        "header": attr.output(),
        "namespace": attr.string(),
        "prefixes": attr.string_dict(),
        "source": attr.output(),
        "srcs": attr.label_list(allow_files = True),
    },
)

def embedded_files(name, srcs, namespace, prefixes, **kwargs):
    """A cc_library whose `<name>.h` declares `<namespace>::<name>()`, the files' paths and texts.

    Args:
      name: The name of the library, its header and its function.
      srcs: The text files.
      namespace: The function's namespace.
      prefixes: A file's path, up to the first of these keys that it holds, is replaced by that key's value.
      **kwargs: Passed to the cc_library.
    """
    _embed(
        name = name + "_sources",
        srcs = srcs,
        function = name,
        header = name + ".h",
        namespace = namespace,
        prefixes = prefixes,
        source = name + ".cc",
    )
    native.cc_library(name = name, srcs = [name + ".cc"], hdrs = [name + ".h"], **kwargs)
