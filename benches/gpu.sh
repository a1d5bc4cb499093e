#!/usr/bin/env bash
# Builds metrogpu, installs JAX and NumPyro for this machine's card, and runs gpu.py.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked
packages=(numpyro jax)
! command -v nvidia-smi >/dev/null || packages+=('jax[cuda13]')
tools=$(scripts/python-tools.sh gpu --constraint benches/requirements.txt "${packages[@]}")
"$tools/python" benches/gpu.py "${CARGO_TARGET_DIR:-target}/release/metrogpu"
