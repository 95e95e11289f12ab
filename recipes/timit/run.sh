#!/usr/bin/env bash
usage="Usage: $0 --corpus DIR [OPTIONS]

TIMIT's 39-phone task: the 462 training speakers, the core test set and a phone bigram, without the dialect
sentences. The words are phones, so the error rates are phone error rates; silences and closures count, as \`pau\`.
TIMIT is licensed. This recipe has been run on synthetic speech in its layout, never on the real corpus."
options='--corpus' inputs='--corpus' needed='--corpus'
corpus='' work=work/timit
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/timit/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "data"
mlseg prepare timit "$corpus" "$work/data/train" --part train
mlseg prepare timit "$corpus" "$work/data/test" --part test

# A phone bigram is too coarse to remember the held-out speakers' sentences, so it can serve for them too.
lexicon=$recipes/timit/lexicon.txt lm=$work/bigram.arpa lm_is_unseen=true
mlseg lm "$work/data/train/text" "$lm" --order 2
mlseg check "$work/data/train" "$work/data/test" --lexicon "$lexicon" --lm "$lm"

stage 1 "features"
mlseg mfcc "$work/data/train" --config "$conf/mfcc.yaml" "$pipes"
mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
mlseg formants "$work/data/train" "$pipes"

source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
