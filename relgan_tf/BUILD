load("//tools:bazel/rules.bzl", "command_binary")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "relgan_tf",
    srcs = glob(["**/*.py"]),
    deps = ["//textgan_tf"],
)

command_binary(
    name = "train",
    module = "relgan_tf.train",
    deps = [":relgan_tf"],
)
