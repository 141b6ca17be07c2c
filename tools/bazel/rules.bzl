"""Macros for the project's commands and tests."""

# `bazel run` starts a program in its runfiles directory, which breaks relative paths.
_LAUNCHER = """
import os
from {module} import main
os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
main()
"""

def command_binary(name, module, deps):
    """A binary that calls the `main` of `module`, as the console script that pip installs does."""
    launcher = "bin/{}.py".format(name)
    native.genrule(
        name = name + "_launcher",
        outs = [launcher],
        cmd = "echo '{}' > $@".format(_LAUNCHER.format(module = module)),
    )
    native.py_binary(
        name = name,
        srcs = [launcher],
        main = launcher,
        deps = deps,
    )

def pytest_targets(files, **kwargs):
    """One test for each file, named by its path: //tests:data/test_readers."""
    for file in files:
        native.py_test(
            name = file.removesuffix(".py"),
            srcs = [file, "//tools:bazel/run_pytest.py"],
            main = "//tools:bazel/run_pytest.py",
            args = ["$(rootpath {})".format(file)],
            **kwargs
        )
