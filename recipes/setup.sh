# Sourced by every recipe: reads the options, finds or installs mlseg, and defines how a step is run.
# A recipe first sets `usage`, and a default for each option of its own, whose names it lists in `options`.
set -euo pipefail

recipes=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
conf=$recipes/../conf
work=${work:-work/$(basename "$(cd "$(dirname "$0")" && pwd)")}
jobs='' scheduler='' stage=0 baselines=true network=true allow_pipes=false

fail() {
  echo "Error: $*" >&2
  exit 1
}

while [ $# -gt 0 ]; do
  case $1 in
    -h | --help)
      cat <<END
$usage

Options of every recipe:
  --work DIR           where everything is written (default: $work)
  --jobs N             threads (default: the cores available)
  --stage K            start at stage K, keeping what earlier stages made
  --scheduler ADDRESS  send the work to this Dask scheduler
  --no-baselines       train and test the final system only
  --no-network         stop before the classification network
  --allow-pipes        run the commands in wav.scp
END
      exit 0 ;;
    --no-baselines) baselines=false; shift; continue ;;
    --no-network) network=false; shift; continue ;;
    --allow-pipes) allow_pipes=true; shift; continue ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  case " ${options:-} --work --jobs --stage --scheduler " in
    *" $1 "*) [ $# -ge 2 ] || fail "$1 needs a value" ;;
    *) fail "unknown option $1; see $0 --help" ;;
  esac
  name=${1#--}
  printf -v "${name//-/_}" %s "$2"
  shift 2
done
[[ $stage =~ ^[0-9]+$ && $jobs =~ ^([1-9][0-9]*)?$ ]] || fail "--stage and --jobs take whole numbers"

if ! type -P mlseg > /dev/null; then
  [ -f "$recipes/../tools/environment.sh" ] || fail "mlseg is not on the PATH; activate the environment that has it"
  source "$recipes/../tools/environment.sh"
fi

mkdir -p -- "$work"
work=$(cd -- "$work" && pwd)
if [ ! -e "$work/.mlseg/recipe" ]; then
  for name in results.tsv hyp.txt final scores exp folds; do
    [ ! -e "$work/$name" ] || fail "$work/$name: this is not from an mlseg recipe; move it away, or choose another --work"
  done
  mkdir -p "$work/.mlseg"
  : > "$work/.mlseg/recipe"
fi
pipes=--no-allow-pipes
if $allow_pipes; then pipes=--allow-pipes; fi

# `stage K TITLE` starts a stage. Its steps do nothing if --stage is later.
current=0
stage() {
  current=$1
  if [ "$current" -ge "$stage" ]; then echo "== Stage $1: $2" >&2; fi
}

# Finished steps are noted under a checksum of every step and input file so far. So an interrupted run picks up where
# it stopped, unless something has changed. The notes go when the recipe ends.
notes=$work/.mlseg/steps
history=
depends_on() {
  local word
  history=$(
    for word in "$history" "$@"; do
      echo "$word"
      if [[ -f $word && $word != "${exp:-$work/exp}"/* ]]; then cksum < "$word"; fi # the rest are steps' own output
    done | cksum
  )
}

run() {
  [ "$current" -ge "$stage" ] || return 0
  local shared=()
  if [ -n "$jobs" ]; then shared+=(--jobs "$jobs"); fi
  case $1 in
    mfcc | formants | init | train | mmi | align | decode | rescorer | rescore)
      if [ -n "$scheduler" ]; then shared+=(--scheduler "$scheduler"); fi ;;
  esac
  echo "mlseg $*" >&2
  mlseg "$@" ${shared[@]+"${shared[@]}"}
}

step() {
  depends_on "$@"
  [ -e "$notes/${history// /-}" ] && [ "$stage" -eq 0 ] && return 0
  run "$@" >&2
  if [ "$current" -ge "$stage" ]; then mkdir -p "$notes" && : > "$notes/${history// /-}"; fi
}

source "$recipes/steps.sh"
