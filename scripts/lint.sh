#!/usr/bin/env bash
# Checks formatting and lints, in Rust and Python. The Python tools go into the target folder.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fmt --all --check
cargo clippy --locked --workspace --all-targets -- --deny warnings

tools=$(scripts/python-tools.sh lint ruff==0.17.8 mypy==2.5.0 -r benches/requirements.txt)
"$tools/ruff" format --check .
"$tools/ruff" check .
"$tools/mypy"
