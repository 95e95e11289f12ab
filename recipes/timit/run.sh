#!/usr/bin/env bash
usage="Usage: $0 --corpus DIR [OPTIONS]

TIMIT's 39-phone task: the 462 training speakers, the core test set and a phone bigram, without the dialect
sentences. The words are phones, so the error rates are phone error rates; silences and closures count, as \`pau\`.
TIMIT is licensed. This recipe has been run on synthetic speech in its layout, never on the real corpus."
options='--corpus' corpus=''
source "$(dirname "$0")/../setup.sh"
[ -d "$corpus" ] || fail "--corpus must name a folder; see $0 --help"

stage 0 "data"
run prepare timit "$corpus" "$work/data/train" --part train
run prepare timit "$corpus" "$work/data/test" --part test

# A phone bigram is too coarse to remember the held-out speakers' sentences, so it can serve for them too.
lexicon=$recipes/timit/lexicon.txt lm=$work/bigram.arpa lm_is_unseen=true
run lm "$work/data/train/text" "$lm" --order 2
features "$work/data/train" "$work/data/test"
recognise "$work" "$work/data/train" "$work/data/test"
finish "$work/data/test/text" "$work"
