#!/usr/bin/env bash
usage="Usage: $0 --corpus DIR [OPTIONS]

Mboshi, a Bantu language with tones (Godard and others, 2018), with no lexicon: words are spelt letter by letter.
DIR has the folders train and test, each with a folder for each speaker and a .txt transcript beside each recording.
DIR/sentences.txt has more sentences, one a line."
options='--corpus' inputs='--corpus' needed='--corpus'
corpus='' work=work/mboshi
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/mboshi/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "data"
text=$corpus/sentences.txt
[ -f "$text" ] || fail "$text: there is no such file"
mlseg prepare folder "$corpus/train" "$work/data/train"
mlseg prepare folder "$corpus/test" "$work/data/test"
mlseg check "$work/data/train" "$work/data/test"

stage 1 "features"
mlseg mfcc "$work/data/train" --config "$conf/mfcc.yaml" "$pipes"
mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
mlseg formants "$work/data/train" "$pipes"

source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
