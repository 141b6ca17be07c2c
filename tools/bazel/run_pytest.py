"""The main program of each Bazel test."""

import os
import sys

import pytest

if __name__ == "__main__":
    test_directory = os.environ["TEST_TMPDIR"]
    os.environ.setdefault("HOME", test_directory)  # Keras and Matplotlib keep their settings there.
    options = ["-p", "no:cacheprovider", f"--basetemp={test_directory}/pytest"]
    sys.exit(pytest.main([*sys.argv[1:], *options]))
