package(default_visibility = ["//visibility:public"])

alias(
    name = "tdslc",
    actual = "bin/tdslc",
)

filegroup(
    name = "tdslc-clang",
    srcs = glob(
        ["bin/tdslc-clang"],  # buildifier: disable=constant-glob
        allow_empty = True,
    ),
)

alias(
    name = "nvcc",
    actual = "nvcc.sh",
)

cc_library(
    name = "runtime",
    hdrs = glob(["include/**"]),
    includes = ["include"],
)

# nvcc finds the toolkit's headers itself. These are for the program's own calls of CUDA.
cc_library(
    name = "cudart",
    srcs = glob(
        ["cuda/lib/libcudart_static.a"],  # buildifier: disable=constant-glob
        allow_empty = True,
    ),
    hdrs = glob(
        [
            "cuda/include/*.h",
            "cuda/include/*.hpp",
            "cuda/include/crt/*",
        ],
        allow_empty = True,
    ),
    includes = ["cuda/include"],
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
)
