#!/usr/bin/env bash
# Checks formatting and lints, in Rust and Python. The Python tools go into the target folder.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
cargo clippy --locked --all-targets -- --deny warnings

tools=${CARGO_TARGET_DIR:-target}/lint
python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install.sh python3-venv
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check ruff==0.17.8 mypy==2.5.0 -r benches/requirements.txt
"$tools/bin/ruff" format --check .
"$tools/bin/ruff" check .
"$tools/bin/mypy" --strict benches
