#!/usr/bin/env bash
# Builds the wheel from the working tree and installs it outside the checkout. Then checks that
# no file is missing, that every module imports, and that every command prints its --help.
# The dependencies come from the active environment, so TensorFlow is not downloaded again.
set -euo pipefail
cd "$(dirname "$0")/.."

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
unset PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

get_site_packages() {
  "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

# Build from a copy, because setuptools would package stale modules from an earlier build/.
mkdir "$temporary_directory/source"
tar -cf - --exclude=__pycache__ --exclude=BUILD LICENSE README.md pyproject.toml requirements.txt \
  flags relgan_tf textgan_tf tilgan_tf | tar -xf - -C "$temporary_directory/source"
cd "$temporary_directory"
package_files=$(cd source && find flags ./*_tf -type f ! -name '.*' | sed 's,^\./,,; s,^flags,textgan_flags,')
python3 -m pip wheel --no-deps --wheel-dir=dist ./source
rm -rf source

# A directory in a .pth file is only added to sys.path: an editable install in it stays inactive.
python3 -m venv --without-pip venv
site_packages=$(get_site_packages venv/bin/python)
get_site_packages python3 >"$site_packages/dependencies.pth"
venv/bin/python -m pip install --no-deps --ignore-installed dist/*.whl

for file in $package_files; do
  if [[ ! -f $site_packages/$file ]]; then
    echo "Error: the wheel lacks $file. Add it under [tool.setuptools] in pyproject.toml." >&2
    exit 1
  fi
done
modules=$(echo "$package_files" | sed -n 's,/__init__\.py$,.py,; s,/,.,g; s,\.py$,,p')
TF_CPP_MIN_LOG_LEVEL=1 venv/bin/python -c 'import importlib, sys; list(map(importlib.import_module, sys.argv[1:]))' $modules
for command in venv/bin/*gan-*; do
  "$command" --help >/dev/null
done
echo "The wheel passed: $(echo $modules | wc -w | tr -d ' ') modules, and" $(cd venv/bin && echo *gan-*)
