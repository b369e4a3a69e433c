#!/usr/bin/env bash
# Runs ruff, mypy and the tests, with a CPU build of PyTorch that it installs under .tools.
# Arguments go to pytest. One test downloads all-MiniLM-L6-v2, 90 MB, from Hugging Face; the rest build tiny models.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=deploy/stack/conda.sh
source ../stack/conda.sh

mkdir -p ../../.tools
env=$(cd ../../.tools && pwd -P)/encoder
# Compiling every module ahead would take longer than all the checks.
MAMBA_COMPILE_PYC=false conda_env "$env" python=3.12 pytorch-cpu=2.13 'libblas=*=*openblas' \
  transformers=5.17 peft=0.18 ruff=0.16 mypy=1.20 pytest=9.1

"$env/bin/ruff" check --no-cache
"$env/bin/ruff" format --no-cache --diff
"$env/bin/mypy" --cache-dir "$env/mypy-cache"
OMP_NUM_THREADS=1 "$env/bin/pytest" -q -p no:cacheprovider "$@"
