#!/usr/bin/env bash
# Builds everything with Bazel, runs the quick tests, and trains, samples and evaluates, all with
# the python3 on the PATH. Any arguments, such as --config=offline, go to each Bazel command.
set -euo pipefail
cd "$(dirname "$0")/.."

# Inside the checkout, as `bazel run` demands, but not at its root: relative paths must hold.
mkdir -p runs
temporary_directory=$(mktemp -d "$PWD/runs/check-bazel.XXXXXX")
trap 'cd .. && rm -rf "$temporary_directory" && bazel shutdown' EXIT
cd "$temporary_directory"

bazel build "$@" //...
bazel test "$@" //tests:quick
printf '%s\n' {a,the,one}' '{red,small,tired,wet}' '{cat,dog,hen}' '{sits,runs,eats}' .' >texts.txt
bazel run "$@" //relgan_tf:train -- --preset=paper --train_file=texts.txt --run_dir=run \
  --head_size=8 --filters=4 --pretrain_epochs=1 --adversarial_iterations=1
bazel run "$@" //textgan_tf:sample -- --run_dir=run --allow_copies --output_file=samples.txt
bazel run "$@" //textgan_tf:evaluate -- --samples_file=samples.txt --reference_file=texts.txt \
  --report_file=report.html
test -s report.html
echo "The Bazel route works."
