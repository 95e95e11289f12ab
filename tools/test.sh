#!/usr/bin/env bash
# Runs the tests on up to four cores, installing what they need into .venv first. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
extras=test
source tools/environment.sh
exec python -m pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal "$@"
