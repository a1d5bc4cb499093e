#!/usr/bin/env bash
# Times writing 2 GB of draws beside sampling them and copying such a file. Needs GNU time, and 4 GB free.
# Usage: benches/storage.sh [FOLDER]
set -euo pipefail
cd "$(dirname "$0")/.."

cargo build --release --locked
target=${CARGO_TARGET_DIR:-target}
folder=$(mktemp -d "${1:-$target}/storage.XXXXXX")
trap 'rm -rf "$folder"' EXIT

measure() {
    local name=$1
    shift
    sync
    command time --quiet --format "$name: %e s, %M kB" "$@" >/dev/null
}

for chains in 128 16384; do
    sample=("$target/release/metrogpu" sample mixture --device cpu --seed 1 --warmup 100 --chains "$chains")
    draws=$((250000000 / chains))
    echo "$chains chains, $draws draws"
    measure "  sampling" "${sample[@]}" --draws "$draws"
    for format in zarr npy; do
        measure "  a tenth, to .$format" "${sample[@]}" --draws $((draws / 10)) --out "$folder/tenth.$format"
        rm -rf "${folder:?}"/*
        measure "  to .$format" "${sample[@]}" --draws "$draws" --out "$folder/run.$format"
    done
    measure "  copying" cp --reflink=never "$folder/run.npy" "$folder/copy"
    rm -f "$folder"/*
done
