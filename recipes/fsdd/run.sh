#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [OPTIONS]

The Free Spoken Digit Dataset: each speaker is recognised by a model trained on the others, and the results are pooled.
WORK/final is the last of those models. Without --corpus the data is downloaded, from --url if that is given."
options='--corpus --url' corpus='' url=''
source "$(dirname "$0")/../setup.sh"

stage 0 "data"
public_corpus fsdd "$work/data/all"

lexicon=$recipes/fsdd/lexicon.txt grammar=$recipes/fsdd/grammar.txt no_side_branch=true
features "$work/data/all"

fold() {
  step subset "$work/data/all" "$1/data/test" --speakers "${1##*/}" --rest "$1/data/train"
  recognise "$1" "$1/data/train" "$1/data/test"
}

# The folds are small, so they run side by side on one thread each.
folds=() running=() at_once=${jobs:-$(getconf _NPROCESSORS_ONLN)}
trap 'trap - EXIT; for pid in $(jobs -p); do pkill -P "$pid"; kill "$pid"; done 2> /dev/null' EXIT
while read -r speaker _; do
  folds+=("$work/folds/$speaker")
  jobs=1 fold "$work/folds/$speaker" &
  running+=($!)
  if [ ${#running[@]} -ge "$at_once" ]; then
    wait "${running[0]}"
    running=("${running[@]:1}")
  fi
done < "$work/data/all/spk2utt"
for pid in ${running[@]+"${running[@]}"}; do wait "$pid"; done
trap - EXIT

finish "$work/data/all/text" "${folds[@]}"
