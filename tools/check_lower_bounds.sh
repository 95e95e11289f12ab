#!/usr/bin/env bash
# Installs the oldest version of each dependency that pyproject.toml allows, and runs tests that use all of them.
# Arguments replace the choice of tests.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
export NUMBA_CACHE_DIR=$scratch/kernels

"python$(cat .python-version)" -m venv "$scratch/venv"
"$scratch/venv/bin/python" - > "$scratch/oldest.txt" << 'PYTHON'
import tomllib

with open("pyproject.toml", "rb") as file:
    project = tomllib.load(file)["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["test"]:
    print(requirement.replace(">=", "=="))
PYTHON
"$scratch/venv/bin/pip" install --quiet --no-compile --only-binary :all: --requirement "$scratch/oldest.txt" --editable .

[ $# -gt 0 ] || set -- tests/test_{media,audio,runtime,textgrid,lexicon,formants,encoder}.py
PATH=$scratch/venv/bin:$PATH "$scratch/venv/bin/python" -m pytest -q "$@"
