#!/usr/bin/env bash
# Installs Debian or Ubuntu packages, through sudo unless run as root.
set -euo pipefail

as_root=(env DEBIAN_FRONTEND=noninteractive)
[[ $(id -u) == 0 ]] || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --yes --no-install-recommends "$@"
