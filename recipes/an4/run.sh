#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [OPTIONS]

Carnegie Mellon's AN4: letters, numbers and dates, on the official split, with its own lexicon and language model.
Without --corpus it is downloaded, from --url if that is given."
options='--corpus --url' inputs='--corpus'
corpus='' url='' work=work/an4
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/an4/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "data"
download=--no-download
if [ -z "$corpus" ]; then corpus=$work/corpus download=--download; fi
mlseg prepare an4 "$corpus" "$work/data/train" --part train "$download" ${url:+--url "$url"}
mlseg prepare an4 "$corpus" "$work/data/test" --part test

# AN4's language model is a uniform word loop. It has seen no text, so it can serve for held-out speakers too.
lexicon=$corpus/etc/an4.dic lm=$corpus/etc/an4.lm lm_is_unseen=true
if [ ! -f "$lm" ] && [ -f "$corpus/etc/an4.ug.lm" ]; then lm=$corpus/etc/an4.ug.lm; fi # as in CMU's an4_sphere
hmm_start=(--duration-weight 8 --tails 0) # the best in a cross-validation of the training speakers
mlseg check "$work/data/train" "$work/data/test" --lexicon "$lexicon" --lm "$lm"

stage 1 "features"
mlseg mfcc "$work/data/train" --config "$conf/mfcc.yaml" "$pipes"
mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
mlseg formants "$work/data/train" "$pipes"

source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
