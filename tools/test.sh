#!/usr/bin/env bash
# Installs the project into .venv, then runs the linters, the type checker and the tests.
# Any arguments go to the pytest run of tests/.
set -euo pipefail
source "$(dirname "$0")/venv.sh"
activate_venv test

ruff check
ruff format --check
lint-imports --no-cache
# mypy uses one core, so both platforms are checked at once.
mypy --platform darwin --cache-dir=.mypy_cache/darwin &
darwin_pid=$!
mypy --platform linux
wait "$darwin_pid"
pytest --quiet --doctest-modules relgan_tf tilgan_tf textgan_tf
# The tests of a file share their trained runs, so each file stays on one worker.
pytest --numprocesses=2 --dist=loadfile "$@"
