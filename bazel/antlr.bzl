"""Compiles an ANTLR grammar to a C++ library."""

def antlr_library(name, srcs, grammar, namespace, visitor = False, **kwargs):
    """A cc_library with `<grammar>Lexer.h` and `<grammar>Parser.h`.

    Args:
      name: The library's name.
      srcs: `<grammar>.g4`, or `<grammar>Lexer.g4` and `<grammar>Parser.g4` in that order.
      grammar: The grammar's name.
      namespace: The C++ namespace of the generated classes.
      visitor: Whether to generate the visitor classes too.
      **kwargs: Passed to the cc_library.
    """
    classes = [grammar + "Lexer", grammar + "Parser"]
    if visitor:
        stem = grammar if len(srcs) == 1 else grammar + "Parser"
        classes += [stem + "Visitor", stem + "BaseVisitor"]
    headers = [each + ".h" for each in classes]
    sources = [each + ".cpp" for each in classes]
    native.genrule(
        name = name + "_sources",
        srcs = srcs,
        outs = headers + sources,
        cmd = " ".join([
            "$(location @env//:java.sh) -jar $(location @env//:antlr/antlr.jar)",
            "-Dlanguage=Cpp -Werror -no-listener -Xexact-output-dir",
            "-visitor" if visitor else "-no-visitor",
            "-package {} -o $(RULEDIR) -lib $(RULEDIR) $(SRCS)".format(namespace),
        ]),
        tools = ["@env//:antlr/antlr.jar", "@env//:java.sh"],
    )
    native.cc_library(name = name, srcs = sources, hdrs = headers, deps = ["@env//:antlr_runtime"], **kwargs)
