#!/usr/bin/env bash
# Runs the tests. The shaders must really run, so a machine with no GPU gets a software driver.
# Usage: scripts/test.sh [--statistics]    (the long statistical tests, in place of the others)
set -euo pipefail
cd "$(dirname "$0")/.."

target=${CARGO_TARGET_DIR:-target}

has_adapter() {
    local devices
    devices=$("$target/debug/metrogpu" devices --json) || exit
    [[ $devices == *'"kind":"gpu"'* || $devices == *'"kind":"software"'* ]]
}

tools=$(scripts/python-tools.sh tests -r tests/python/requirements.txt)
# One build serves the Rust tests, the command and the Python module.
cargo build --locked --workspace --profile test --lib --bins --tests
if ! has_adapter && command -v apt-get >/dev/null; then
    echo "No GPU adapter: installing Mesa's software Vulkan driver."
    scripts/apt-install.sh mesa-vulkan-drivers libvulkan1
fi
if ! has_adapter; then
    echo "The tests need a Vulkan, Metal or DX12 adapter. Install a GPU driver, or Mesa's lavapipe." >&2
    exit 1
fi

if [[ ${1:-} == --statistics ]]; then
    command -v dieharder >/dev/null || scripts/apt-install.sh dieharder
    cargo test --locked --workspace --no-fail-fast -- --ignored --nocapture --test-threads 1 --skip no_kernel_spills
else
    cargo test --locked --workspace --no-fail-fast
    package=$target/python/package
    rm -rf "$package" && mkdir -p "$package" && cp -r python/metrogpu "$package"
    for module in lib_native.so:so lib_native.dylib:so _native.dll:pyd; do
        [[ ! -e $target/debug/${module%:*} ]] || cp "$target/debug/${module%:*}" "$package/metrogpu/_native.${module#*:}"
    done
    METROGPU=$target/debug/metrogpu PYTHONPATH=$(cd "$package" && pwd) "$tools/python" -m pytest -q -p no:cacheprovider tests/python
fi
