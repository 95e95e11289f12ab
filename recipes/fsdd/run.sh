#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [OPTIONS]

The Free Spoken Digit Dataset: each speaker is recognised by a model trained on the others, and the results are pooled.
WORK/final is the last of those models. Without --corpus the data is downloaded, from --url if that is given."
options='--corpus --url' inputs='--corpus'
corpus='' url='' work=work/fsdd
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/fsdd/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "data"
download=--no-download
if [ -z "$corpus" ]; then corpus=$work/corpus download=--download; fi
mlseg prepare fsdd "$corpus" "$work/data/all" "$download" ${url:+--url "$url"}
lexicon=$recipes/fsdd/lexicon.txt grammar=$recipes/fsdd/grammar.txt grammar_is_spoken=true side_branch=false
mlseg check "$work/data/all" --lexicon "$lexicon" --grammar "$grammar"

stage 1 "features"
mlseg mfcc "$work/data/all" --config "$conf/mfcc.yaml" "$pipes"
mlseg formants "$work/data/all" "$pipes"

# There is a fold for each speaker. The folds are small, so they run side by side on one thread each.
speakers=($(cut -d ' ' -f 1 "$work/data/all/spk2utt"))
at_once=${jobs:-$(getconf _NPROCESSORS_ONLN)} running=() folds=()
export MLSEG_JOBS=1
trap 'trap - EXIT; for pid in $(jobs -p); do pkill -P "$pid"; kill "$pid"; done 2> /dev/null' EXIT
for speaker in "${speakers[@]}"; do
  dir=$work/folds/$speaker folds+=(--folds "$speaker")
  if [ ${#running[@]} -ge "$at_once" ]; then
    wait "${running[0]}"
    running=("${running[@]:1}")
  fi
  if [ "$speaker" != "${speakers[${#speakers[@]} - 1]}" ]; then
    source "$recipes/fsdd/fold.sh" &
    running+=($!)
  else
    source "$recipes/fsdd/fold.sh" # in this shell, which so learns the names of the systems
  fi
done
for pid in ${running[@]+"${running[@]}"}; do wait "$pid"; done
trap - EXIT

stage 9 "results"
mlseg finish "$work" "$work/data/all/text" "${systems[@]}" "${folds[@]}"
