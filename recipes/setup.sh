# Sourced by every recipe: reads the options, finds or installs mlseg, and claims the work folder.
# A recipe first sets `recipes`, `usage`, and a default for `work` and for each option of its own. It lists those
# options in `options`, the ones that name files or folders in `inputs`, and the ones that must be given in `needed`.

# When a recipe is pasted into a shell, an error must not close that shell.
in_script=false
if [ -n "${BASH_SOURCE[1]:-}" ]; then in_script=true; set -euo pipefail; fi

conf=$recipes/../conf
baselines=${usual_baselines:-true} perturb=${usual_perturb:-true}
jobs='' scheduler='' stage=0 network=true quick=false pipes=--no-allow-pipes
encoder='' usual_encoder=${usual_encoder:-} # the one that is named, and the one that the recipe uses if it can be had

fail() {
  echo "Error: $*" >&2
  if $in_script; then exit 1; fi
}

while [ $# -gt 0 ]; do
  case $1 in
    -h | --help)
      cat <<END
$usage

Options of every recipe:
  --work DIR           where everything is written (default: $work)
  --jobs N             threads (default: the cores available)
  --stage K            run stage K and those after it afresh; earlier ones run only if their inputs have changed
  --scheduler ADDRESS  send the work to this Dask scheduler
  --baselines          also train and test the simpler systems (default: $baselines)
  --no-baselines       train and test the final system only
  --quick              train one untuned system on cepstra, in a small part of the time
  --no-perturb         add no copies at other speeds, which in a small corpus take about half of the time
  --no-network         stop before the classification network
  --encoder NAME       use this pretrained Whisper encoder: a name on Hugging Face, or a folder
  --no-encoder         use cepstra alone; --no-network implies this, unless an encoder is named
  --allow-pipes        run the commands in wav.scp
END
      exit 0 ;;
    --baselines) baselines=true; shift; continue ;;
    --quick) quick=true usual_encoder=''; shift; continue ;;
    --no-perturb) perturb=false; shift; continue ;;
    --no-baselines) baselines=false; shift; continue ;;
    --no-encoder) encoder='' usual_encoder=''; shift; continue ;;
    --no-network) network=false usual_encoder=''; shift; continue ;;
    --allow-pipes) pipes=--allow-pipes; shift; continue ;;
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" ;;
  esac
  case " ${options:-} --work --jobs --stage --scheduler --encoder " in
    *" $1 "*) [ $# -ge 2 ] || { fail "$1 needs a value"; return 1; } ;;
    *) fail "unknown option $1; see $0 --help"; return 1 ;;
  esac
  name=${1#--}
  printf -v "${name//-/_}" %s "$2"
  shift 2
done
[[ $stage =~ ^[0-9]+$ && $jobs =~ ^([1-9][0-9]*)?$ ]] || fail "--stage and --jobs take whole numbers"
if $quick && [ -n "$encoder" ]; then fail "--quick trains on cepstra, so it cannot go with --encoder"; fi
for name in ${needed:-}; do
  name=${name#--}
  [ -n "${!name}" ] || fail "--$name is needed; see $0 --help"
done

if ! type -P mlseg > /dev/null; then
  [ -f "$recipes/../tools/environment.sh" ] || fail "mlseg is not on the PATH; activate the environment that has it"
  source "$recipes/../tools/environment.sh"
fi

# Every mlseg command reads these from the environment.
if [ -n "$jobs" ]; then export MLSEG_JOBS=$jobs; fi
if [ -n "$scheduler" ]; then export MLSEG_SCHEDULER=$scheduler; fi

given=()
for name in ${inputs:-}; do
  name=${name#--}
  if [ -n "${!name}" ]; then given+=("${!name}"); fi
done
mlseg begin -- "$work" ${given[@]+"${given[@]}"} || return
work=$(cd -- "$work" && pwd)

if $in_script; then
  # The lock lasts as long as this script, or anything that it started, has the file open.
  exec 9>> "$work/.mlseg/recipe"
  mlseg begin "$work" --hold 9
  export MLSEG_ECHO=1 # each command is printed before it runs
fi

# --stage need not be told again where a public corpus is.
if [ -d "${corpus:-}" ]; then
  (cd -- "$corpus" && pwd) > "$work/.mlseg/corpus"
elif [ -z "${corpus:-}" ] && [ "$stage" -gt 0 ] && [ -s "$work/.mlseg/corpus" ]; then
  corpus=$(cat "$work/.mlseg/corpus")
fi

# `stage K TITLE` prints a heading. With --stage, it also tells the commands that follow to keep their output where
# they can, or to make it afresh.
stage() {
  echo "== Stage $1: $2" >&2
  if [ "$1" -lt "$stage" ]; then
    export MLSEG_KEEP=1 MLSEG_FORCE=
  elif [ "$stage" -gt 0 ]; then
    export MLSEG_KEEP= MLSEG_FORCE=1
  fi
}

# `choose_early MINUTES` sets $early to the data for the systems that only supply alignments: all of the training data,
# or an even sample of it if there is more than that.
choose_early() {
  early=$data/train_$1min
  mlseg subset "$data/train" "$early" --max-minutes "$1" "$pipes"
  if [ "$(wc -l < "$early/utt2spk")" -eq "$(wc -l < "$data/train/utt2spk")" ]; then early=$data/train; fi
}

# From here on, $encoder is the folder with the encoder, or empty. A run that is resumed finds this step up to date,
# and so goes on as it began, with or without one.
if [ -n "$encoder" ]; then
  mlseg fetch "$encoder" --out "$work/encoder"
  encoder=$work/encoder
elif [ -n "$usual_encoder" ]; then
  mlseg fetch "$usual_encoder" --out "$work/encoder" --optional
  if [ -f "$work/encoder/encoder.npz" ]; then encoder=$work/encoder; fi
fi

# The settings of the shared steps, which a recipe may now change.
dir=$work                                     # gets data/dev, data/fit, lang and exp
lexicon=${lexicon:-} add=${add:-} lm=${lm:-} grammar=${grammar:-} text=${text:-}
lm_is_unseen=false                            # whether $lm is new to the held-out speakers' text
grammar_is_spoken=false                       # whether $grammar allows all of the training text
test_text=''                                  # test transcripts that $text must not give away
start=--no-ready                              # a flat start, as every comparison with Kaldi needs
hmm_start=(--duration-weight 5)               # where the tuning of a conventional HMM starts
side_branch=true                              # whether the baselines include the multiple-level HMM
hold_out=(--config "$conf/hold-out.yaml")     # which training speakers to choose weights on
