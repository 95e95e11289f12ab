#!/usr/bin/env bash
# Installs mlseg into a clean environment outside the checkout, and runs the demo there.
# It installs a wheel built from the checkout, or what the argument names: tools/check_wheel.sh "git+file://$PWD"
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR

"python$(cat "$checkout/.python-version")" -m venv venv
if [ $# -eq 0 ]; then
  venv/bin/pip wheel --quiet --no-deps --wheel-dir dist "$checkout"
  set -- dist/mlseg-*.whl
fi
venv/bin/pip install --quiet --no-compile "$1"

# The environment is not active, and no other mlseg can be found.
export PATH=/usr/bin:/bin
venv/bin/mlseg recipe demo demo
demo/run.sh --work work --no-baselines --no-network 2> log || { cat log >&2; exit 1; }
awk -F '\t' 'END { exit !(NR > 1 && $2 < 10) }' work/results.tsv || { echo "Error: the demo's WER is too high" >&2; exit 1; }

venv/bin/mlseg report work --spectrograms 1
! grep -o '[^>]*is left out[^<]*' work/report.html || exit 1

read -r _ audio < work/data/test/wav.scp
mv work/final moved
venv/bin/mlseg transcribe moved "$audio" | grep .

mkdir talk && cp "$audio" talk/talk.wav && head -n 1 work/data/test/text | cut -d ' ' -f 2- > talk/talk.txt
venv/bin/mlseg align talk/talk.wav english aligned
venv/bin/mlseg measure aligned vowels.csv
[ "$(wc -l < vowels.csv)" -gt 3 ] || { echo "Error: the ready model measured no vowels" >&2; exit 1; }
venv/bin/mlseg review aligned review.html
echo "The installed package works."
