package(default_visibility = ["//tests:__pkg__"])

exports_files(["bazel/run_pytest.py"])

py_library(
    name = "tools",
    srcs = glob(
        ["**/*.py"],
        exclude = ["bazel/**"],
    ),
    data = glob([
        "*.sh",
        "serving/*",
    ]),
)
