#!/usr/bin/env bash
# Installs the last commit as a user would, each route into a clean environment outside the
# checkout, and uses it there.
#
#   tools/check_install.sh [wheel] [git] [bazel] [BAZEL FLAG...]    With no route, all three.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
source "$checkout/tools/venv.sh"
check_python "${PYTHON:-python3}"
routes=() bazel_flags=()
for argument; do
  case $argument in
    wheel | git | bazel) routes+=("$argument") ;;
    --*) bazel_flags+=("$argument") ;;
    *) echo "Error: there is no route $argument. Name wheel, git or bazel." >&2 && exit 1 ;;
  esac
done
[[ ${#routes[@]} -gt 0 ]] || routes=(wheel git bazel)
if [[ ${routes[*]} == *bazel* ]] && ! command -v bazel >/dev/null; then
  echo "Error: bazel is not on the PATH. Install it, or name only wheel and git." >&2 && exit 1
fi

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
unset PYTHONPATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1

run_all_commands() {
  printf '%s\n' {a,the,one}' '{red,small,tired,wet}' '{cat,dog,hen}' '{sits,runs,eats}' .' >texts.txt
  local common_flags=(--preset=paper --train_file=texts.txt --pretrain_epochs=1 --adversarial_iterations=1)
  relgan-train "${common_flags[@]}" --run_dir=relgan --head_size=8 --filters=4
  tilgan-train "${common_flags[@]}" --run_dir=tilgan --width=16 --layers=1 --feed_forward=16
  for run in relgan tilgan; do
    textgan-sample --run_dir=$run --num_samples=3 --allow_copies
    textgan-evaluate --run_dir=$run --reference_file=texts.txt --num_samples=50 --report_file=$run.html
    textgan-export --run_dir=$run --export_dir=serving/$run
    test -s $run.html -a -s serving/$run/1/saved_model.pb
  done
}

check_wheel() {
  git clone --quiet "$checkout" source
  pip wheel --no-deps --wheel-dir=dist ./source
  rm -rf source
  pip install dist/*.whl
  run_all_commands
}

check_git() {
  pip install "git+file://$checkout"
  run_all_commands
}

check_bazel() {
  git clone --quiet "$checkout" source
  cd source
  # Without the project itself, which would hide a file that the BUILD files leave out.
  pip install ".[test]"
  pip uninstall --yes textgan-tf
  trap 'bazel clean --expunge' EXIT
  tools/check_bazel.sh ${bazel_flags[@]+"${bazel_flags[@]}"}
}

for route in "${routes[@]}"; do
  echo "== $route"
  mkdir "$temporary_directory/$route"
  (
    cd "$temporary_directory/$route"
    "${PYTHON:-python3}" -m venv venv
    source venv/bin/activate
    "check_$route"
  )
  rm -rf "${temporary_directory:?}/$route"
done
echo "Passed: ${routes[*]}."
