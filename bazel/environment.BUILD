package(default_visibility = ["//visibility:public"])

exports_files([
    "antlr/antlr.jar",
    "java.sh",
    "nvcc.sh",
    "python.sh",
])

cc_library(
    name = "antlr_runtime",
    srcs = ["antlr/libantlr4-runtime.a"],
    hdrs = glob(["antlr/include/**"]),
    includes = ["antlr/include"],
    linkopts = ["-pthread"],
)

# Only tdslc-clang needs the packages that hold these.
cc_library(
    name = "clang_tooling",
    hdrs = glob(
        ["clang/**"],
        allow_empty = True,
    ),
    includes = ["clang"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
        "-Wl,-rpath-link,%{prefix}/lib",
        "-lclang-cpp",
        "-lLLVM",
        "-ldl",
    ],
)

cc_library(
    name = "cli11",
    hdrs = glob(["cli11/**"]),
    includes = ["cli11"],
)

cc_library(
    name = "cuda_headers",
    hdrs = glob([
        "cuda/include/*.h",
        "cuda/include/*.hpp",
        "cuda/include/crt/*",
    ]),
    includes = ["cuda/include"],
)

cc_library(
    name = "cudart",
    srcs = ["cuda/libcudart_static.a"],
    linkopts = [
        "-ldl",
        "-lrt",
        "-pthread",
    ],
    deps = [":cuda_headers"],
)

filegroup(
    name = "dlpack_headers",
    srcs = glob(["dlpack/**"]),
)

cc_library(
    name = "dlpack",
    hdrs = [":dlpack_headers"],
    includes = ["dlpack"],
)

cc_library(
    name = "fmt",
    srcs = ["fmt/format.cc"],
    hdrs = glob(["fmt/fmt/*"]),
    includes = ["fmt"],
)

cc_library(
    name = "gtest",
    testonly = True,
    hdrs = glob(["gtest/**"]),
    includes = ["gtest"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
        "-lgmock",
        "-lgtest",
        "-pthread",
    ],
)

cc_library(
    name = "gtest_main",
    testonly = True,
    linkopts = ["-lgtest_main"],
    deps = [":gtest"],
)

cc_library(
    name = "json",
    hdrs = glob(["json/**"]),
    includes = ["json"],
)

cc_library(
    name = "pcre2",
    hdrs = ["pcre2/pcre2.h"],
    includes = ["pcre2"],
    linkopts = [
        "-L%{prefix}/lib",
        "-Wl,-rpath,%{prefix}/lib",
        "-lpcre2-8",
    ],
)

filegroup(
    name = "xsimd_headers",
    srcs = glob(["xsimd/**"]),
)

cc_library(
    name = "xsimd",
    hdrs = [":xsimd_headers"],
    includes = ["xsimd"],
)
