load("//tools:bazel/rules.bzl", "pytest_targets")

TESTS = glob(["**/test_*.py"])

py_library(
    name = "support",
    testonly = True,
    data = glob(
        ["**"],
        exclude = TESTS + ["**/__pycache__/**"],
    ) + ["//:project_files"],
    deps = [
        "//relgan_tf",
        "//tilgan_tf",
        "//tools",
    ],
)

pytest_targets(
    TESTS,
    size = "large",
    deps = [":support"],
)

# These train nothing. They start a command and a script in another process.
test_suite(
    name = "quick",
    tests = [
        "cli/test_command",
        "tools/test_venv",
    ],
)
