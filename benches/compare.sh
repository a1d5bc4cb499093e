#!/usr/bin/env bash
# Installs the peers from PyPI and times them beside metrogpu. Linux only: it pins them to cores.
# Usage: benches/compare.sh [ROUNDS]
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}
cargo build --release --locked
python3 -m venv "$target/peers"
"$target/peers/bin/pip" install --quiet --disable-pip-version-check -r benches/requirements.txt
"$target/peers/bin/python" benches/compare.py "$target/release/metrogpu" "$@"
