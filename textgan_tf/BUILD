load("//tools:bazel/rules.bzl", "command_binary")

package(default_visibility = ["//visibility:public"])

py_library(
    name = "textgan_tf",
    srcs = glob(["**/*.py"]),
    data = glob(["**/*.html"]),
    deps = ["//flags"],
)

[
    command_binary(
        name = name,
        module = "textgan_tf.cli." + name,
        # A run directory may hold either model.
        deps = [
            "//relgan_tf",
            "//tilgan_tf",
        ],
    )
    for name in ("sample", "evaluate", "export")
]
