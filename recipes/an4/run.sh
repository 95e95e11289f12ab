#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [OPTIONS]

Carnegie Mellon's AN4: letters, numbers and dates, on the official split, with its own lexicon and language model.
Without --corpus it is downloaded, from --url if that is given."
options='--corpus --url' corpus='' url=''
source "$(dirname "$0")/../setup.sh"

stage 0 "data"
public_corpus an4 "$work/data/train" --part train
public_corpus an4 "$work/data/test" --part test

# AN4's language model is a uniform word loop. It has seen no text, so it can serve for held-out speakers too.
lexicon=$corpus/etc/an4.dic lm=$corpus/etc/an4.lm lm_is_unseen=true
features "$work/data/train" "$work/data/test"
recognise "$work" "$work/data/train" "$work/data/test"
finish "$work/data/test/text" "$work"
