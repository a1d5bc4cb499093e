#!/usr/bin/env bash
# Compiles the kernels for an AMD GPU, which need not be present, and prints their sizes and registers.
# It needs Debian 12's mesa-vulkan-drivers. RADV_DEBUG=shaders adds their machine code.
set -euo pipefail
cd "$(dirname "$0")/.."

RADV_FORCE_FAMILY=navi21 MESA_SHADER_CACHE_DISABLE=true \
    cargo test --locked --workspace --lib no_kernel_spills -- --ignored --nocapture
