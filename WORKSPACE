workspace(name = "tdsl")

load("//bazel:repositories.bzl", "tdsl_repositories")

tdsl_repositories()
