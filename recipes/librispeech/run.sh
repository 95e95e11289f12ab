#!/usr/bin/env bash
usage="Usage: $0 --corpus DIR [--lexicon FILE] [--lm ARPA] [--train PART] [--test PART] [OPTIONS]

LibriSpeech, or any corpus in its layout. A part is a folder in DIR. By default they are train-clean-100 and
test-clean, or train and eval where DIR has those. The lexicon and language model default to DIR/lexicon.txt and
DIR/lm.arpa.gz. Each chapter counts as a speaker."
options='--corpus --lexicon --lm --train --test' inputs='--corpus --lexicon --lm' needed='--corpus'
corpus='' lexicon='' lm='' train='' test='' work=work/librispeech usual_baselines=false
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/librispeech/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

if [ -d "$corpus/train" ]; then : "${train:=train}" "${test:=eval}"; fi
: "${train:=train-clean-100}" "${test:=test-clean}" "${lexicon:=$corpus/lexicon.txt}" "${lm:=$corpus/lm.arpa.gz}"
[ -f "$lexicon" ] || fail "$lexicon: no such file; give --lexicon"
[ -f "$lm" ] || fail "$lm: no such file; give --lm"

stage 0 "data"
mlseg prepare librispeech "$corpus/$train" "$work/data/train"
mlseg prepare librispeech "$corpus/$test" "$work/data/test"
mlseg check "$work/data/train" "$work/data/test" --lexicon "$lexicon" --lm "$lm"

# Weights are chosen on six whole readers, since a held-out chapter's voice is in the reader's other chapters.
readers=$(cut -d - -f 1 "$work/data/train/spk2utt" | uniq)
count=$(wc -l <<< "$readers")
if [ "$count" -ge 20 ]; then
  hold_out=(--max-minutes 60)
  for twelfth in 1 3 5 7 9 11; do
    reader=$(sed -n "$((twelfth * count / 12))p" <<< "$readers")
    for chapter in $(grep -o "^$reader-[^ ]*" "$work/data/train/spk2utt"); do hold_out+=(--speakers "$chapter"); done
  done
fi
side_branch=false

stage 1 "features"
mlseg mfcc "$work/data/train" --config "$conf/mfcc.yaml" "$pipes"
mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
mlseg formants "$work/data/train" "$pipes"

source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
