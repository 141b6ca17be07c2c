# Sourced by demo.sh and test.sh. Compatible with bash 3.2, which macOS ships.

# check_python PYTHON: exits unless tensorflow-text has a wheel for that interpreter.
check_python() {
  if ! command -v "$1" >/dev/null; then
    echo "Error: PYTHON=$1 was not found. Set PYTHON to a Python 3.11 to 3.14 interpreter." >&2
    exit 1
  fi
  "$1" - "$1" <<'END' || exit 1
import platform, sys

system, machine = platform.system(), platform.machine()
if (system, machine) not in [("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")]:
    sys.exit(
        "Error: tensorflow-text has no wheels for %s on %s. Use Linux (on Windows, WSL), "
        "or an arm64 Python on an Apple-silicon Mac." % (system, machine)
    )
if not (3, 11) <= sys.version_info[:2] <= (3, 14):
    sys.exit(
        "Error: PYTHON=%s is Python %s. Set PYTHON to a Python 3.11 to 3.14 interpreter."
        % (sys.argv[1], platform.python_version())
    )
END
}

# activate_venv [EXTRA]: enters the checkout and activates .venv, with the project installed in it.
activate_venv() {
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  local python=${PYTHON:-python3} extra=${1:-}
  if ! .venv/bin/python -c 'import pip' 2>/dev/null; then
    check_python "$python"
    "$python" -m venv .venv
  fi
  source .venv/bin/activate

  # The stamp records what was installed, and for which checkout, since the install is editable.
  local stamp_file=.venv/installed-${extra:-base} expected_stamp
  expected_stamp=$(pwd -P && cat pyproject.toml requirements.txt)
  if [[ ! -f $stamp_file || $(<"$stamp_file") != "$expected_stamp" ]]; then
    echo "Installing the project and any missing dependencies into .venv." >&2
    .venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile \
      --editable ".${extra:+[$extra]}"
    # pip compiles on one core. Like pip, this ignores a dependency's files that do not compile.
    .venv/bin/python -W ignore -m compileall -qq -j 0 .venv/lib ./*_tf || true
    echo "$expected_stamp" | tee .venv/installed-base >"$stamp_file"
  fi
}
