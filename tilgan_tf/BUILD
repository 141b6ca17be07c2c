load("//tools:bazel/rules.bzl", "command_binary")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "tilgan_tf",
    srcs = glob(["**/*.py"]),
    deps = ["//textgan_tf"],
)

command_binary(
    name = "train",
    module = "tilgan_tf.train",
    deps = [":tilgan_tf"],
)

command_binary(
    name = "latent",
    module = "tilgan_tf.latent_cli",
    deps = [":tilgan_tf"],
)
