#!/usr/bin/env bash
# Installs Python packages into an environment in the target folder, and prints the folder of its programs.
# Usage: scripts/python-tools.sh NAME PIP-ARGUMENT...
set -euo pipefail
cd "$(dirname "$0")/.."

environment=${CARGO_TARGET_DIR:-target}/python/$1
shift
python3 -c 'import ensurepip' 2>/dev/null || scripts/apt-install.sh python3-venv >&2
python3 -m venv "$environment"
programs=$environment/bin
[[ -d $programs ]] || programs=$environment/Scripts
"$programs/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
echo "$programs"
