#!/usr/bin/env bash
usage="Usage: $0 --train DATA --test DATA [--lexicon FILE] [--lm ARPA | --grammar FILE] [OPTIONS]

Your own corpus, as Kaldi data directories, which are only read. Without a lexicon, words are spelt letter by letter.
Without a language model or a grammar, a trigram is estimated from the training text."
options='--train --test --lexicon --lm --grammar' train='' test='' lexicon='' lm='' grammar=''
source "$(dirname "$0")/../setup.sh"
[ -n "$train" ] && [ -n "$test" ] || fail "--train and --test are needed; see $0 --help"
[ -z "$lm" ] || [ -z "$grammar" ] || fail "give --lm or --grammar, not both"

stage 0 "data"
run subset "$train" "$work/data/train"
run subset "$test" "$work/data/test"

features "$work/data/train" "$work/data/test"
recognise "$work" "$work/data/train" "$work/data/test"
finish "$work/data/test/text" "$work"
