#!/usr/bin/env bash
usage="Usage: $0 [OPTIONS]

Trains and tests on connected digits that mlseg makes with its own formant synthesiser. Needs no data."
source "$(dirname "$0")/../setup.sh"

stage 0 "synthetic speech"
run prepare demo "$work/audio" "$work/data/train" --part train
run prepare demo "$work/audio" "$work/data/test" --part test

lexicon=$work/audio/lexicon.txt
features "$work/data/train" "$work/data/test"
recognise "$work" "$work/data/train" "$work/data/test"
finish "$work/data/test/text" "$work"
echo "This speech is synthetic, and far easier to recognise than a person's."
