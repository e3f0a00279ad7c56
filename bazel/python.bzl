"""Python tests, run by the environment's interpreter."""

load("@env//:gpu.bzl", "NEEDS_GPU")

def python_test(name, main, args = [], data = [], **kwargs):
    """Runs `main` from the workspace's root, with the path of tdslc in $TDSLC."""
    native.sh_test(
        name = name,
        srcs = [Label(":python.sh")],
        args = ["$(rootpath {})".format(main)] + args,
        data = depset([main, "//compiler:tdslc"] + data).to_list(),
        env = {"TDSLC": "$(rootpath //compiler:tdslc)"},
        **kwargs
    )

def python_tests_by_target(name, main, targets, **kwargs):
    """A test for each of tdslc's targets, which is the argument of `main`."""
    for target in targets:
        python_test(
            name = "{}_{}".format(name, target.replace("cuda-sim", "sim")),
            timeout = "long",
            args = [target],
            main = main,
            target_compatible_with = NEEDS_GPU if target == "cuda" else [],
            **kwargs
        )
