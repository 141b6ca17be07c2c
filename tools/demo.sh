#!/usr/bin/env bash
# Installs the project into .venv and trains RelGAN on the built-in demo.
# Any arguments go to relgan-train.
set -euo pipefail
source "$(dirname "$0")/venv.sh"
activate_venv

relgan-train --run_dir=runs/demo "$@"

cat <<END

To continue, activate the environment in your own shell:
  cd $(printf %q "$PWD") && source .venv/bin/activate
  textgan-sample --run_dir=runs/demo
END
