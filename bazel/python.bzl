"""Python tests, run by the environment's interpreter."""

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
