#!/bin/sh
# Installs forge into a new environment, .venv or $VENV. `./install.sh dev` adds the tools for testing.
set -eu
source=$(cd "$(dirname "$0")" && pwd)
venv=${VENV:-.venv}
"${PYTHON:-python3}" -m venv "$venv"
install() { "$venv/bin/python" -m pip install --quiet "$@"; }

# On Linux the usual torch brings several gigabytes of CUDA, which is of no use without a GPU.
if [ "$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then
    # The tested CPU build if pip's own sources have it, or else the newest from PyTorch.
    install "torch==2.13.0+cpu" 2>/dev/null || install --index-url https://download.pytorch.org/whl/cpu "torch>=2.11"
fi
if [ "${1:-}" = dev ]; then install --editable "$source[dev]"; else install "$source"; fi
