import os
import subprocess
import sys
from pathlib import Path

import pytest

VENV_SCRIPT = Path(__file__).parents[2] / "tools/venv.sh"


@pytest.mark.parametrize(
    ("system", "machine", "minor_version", "expected_error"),
    [
        ("Linux", "x86_64", 11, ""),
        ("Darwin", "arm64", 14, ""),
        ("Linux", "aarch64", 10, "Set PYTHON to a Python 3.11 to 3.14"),
        ("Linux", "x86_64", 15, "Set PYTHON to a Python 3.11 to 3.14"),
        ("Darwin", "x86_64", 12, "no wheels for Darwin on x86_64"),
        ("Windows", "AMD64", 12, "on Windows, WSL"),
    ],
)
def test_check_python_accepts_only_platforms_with_wheels(
    system, machine, minor_version, expected_error, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(
        "import platform, sys\n"
        f"platform.system, platform.machine = lambda: {system!r}, lambda: {machine!r}\n"
        f"sys.version_info = (3, {minor_version}, 0)\n"
    )
    process = subprocess.run(
        ["bash", "-c", 'source "$0" && check_python "$1"', VENV_SCRIPT, sys.executable],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert process.returncode == bool(expected_error)
    assert expected_error in process.stderr
