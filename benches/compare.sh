#!/usr/bin/env bash
# Installs the peers from PyPI and times them beside metrogpu. Linux only: it pins them to cores.
# Usage: benches/compare.sh [ROUNDS [WORD]]    (GSET may name a folder with Gset's G1.txt and G22.txt)
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
cargo build --release --locked
peers=$(scripts/python-tools.sh peers -r benches/requirements.txt pyalps==3.1.0)
"$peers/python" benches/compare.py "$target/release/metrogpu" "$@"
[[ -n ${2:-} ]] || "$peers/python" benches/shapes.py "$target/release/metrogpu" "$@"
[[ -n ${2:-} ]] || "$peers/python" benches/survey.py "$target/release/metrogpu"
[[ -n ${2:-} ]] || "$peers/python" benches/annealing.py "$target/release/metrogpu"
[[ -n ${2:-} ]] || "$peers/python" benches/posteriors.py "$target/release/metrogpu"
[[ -n ${2:-} ]] || "$peers/python" -m pip install --quiet .
[[ -n ${2:-} ]] || "$peers/python" benches/bindings.py "$target/release/metrogpu"
