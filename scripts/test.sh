#!/usr/bin/env bash
# Runs the tests. The shaders must really run, so a machine with no GPU gets a software driver.
# Usage: scripts/test.sh [--statistics]    (the long statistical tests, in place of the others)
set -euo pipefail
cd "$(dirname "$0")/.."

has_adapter() {
    local devices
    devices=$(cargo run --quiet --locked --profile test -- devices --json) || exit
    [[ $devices == *'"kind":"gpu"'* || $devices == *'"kind":"software"'* ]]
}

cargo test --locked --no-run
if ! has_adapter && command -v apt-get >/dev/null; then
    echo "No GPU adapter: installing Mesa's software Vulkan driver."
    scripts/apt-install.sh mesa-vulkan-drivers libvulkan1
fi
if ! has_adapter; then
    echo "The tests need a Vulkan, Metal or DX12 adapter. Install a GPU driver, or Mesa's lavapipe." >&2
    exit 1
fi

if [[ ${1:-} == --statistics ]]; then
    cargo test --locked --no-fail-fast --lib --test library -- --ignored --nocapture --test-threads 1
else
    cargo test --locked --no-fail-fast
    tools=$(scripts/python-tools.sh readers -r tests/python/requirements.txt)
    METROGPU=${CARGO_TARGET_DIR:-target}/debug/metrogpu "$tools/python" -m pytest -q -p no:cacheprovider tests/python
fi
