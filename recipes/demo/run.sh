#!/usr/bin/env bash
usage="Usage: $0 [OPTIONS]

Trains and tests on connected digits that mlseg makes with its own formant synthesiser. Needs no data."
work=work/demo usual_perturb=false usual_baselines=false
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/demo/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "synthetic speech"
mlseg prepare demo "$work/audio" "$work/data/train" --part train
mlseg prepare demo "$work/audio" "$work/data/test" --part test
lexicon=$work/audio/lexicon.txt
mlseg check "$work/data/train" "$work/data/test" --lexicon "$lexicon"

stage 1 "features"
mlseg mfcc "$work/data/train" --config "$conf/mfcc.yaml" "$pipes"
mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
mlseg formants "$work/data/train" "$pipes"

source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
echo "This speech is synthetic, and far easier to recognise than a person's."
