#!/usr/bin/env bash
usage="Usage: $0 --train DATA [--test DATA] [--lexicon FILE] [--lm ARPA | --grammar FILE] [OPTIONS]

Your own corpus, which is only read. DATA is a folder with a transcript beside each recording, a CSV or TSV table of
them (see \`mlseg prepare --help\`), or a Kaldi data directory.

Without --test, a tenth of the speakers is held out, and WORK/data/all has the whole corpus. Without a lexicon, words
are spelt letter by letter. Without a language model or a grammar, a trigram is estimated from the training text.
--speaker, --tiers and --audio are those of \`mlseg prepare folder\`."
options='--train --test --lexicon --lm --grammar --speaker --tiers --audio'
train='' test='' lexicon='' lm='' grammar='' speaker='' tiers='' audio=''
source "$(dirname "$0")/../setup.sh"
[ -n "$train" ] || fail "--train is needed; see $0 --help"
[ -z "$lm" ] || [ -z "$grammar" ] || fail "give --lm or --grammar, not both"
for given in "$train" "$test" "$lexicon" "$lm" "$grammar"; do
  [ -z "$given" ] || [ -e "$given" ] || fail "$given: there is no such file or folder"
done

# take SOURCE DATA
take() {
  if [ -f "$1/wav.scp" ]; then
    run subset "$1" "$2"
  else
    run prepare folder "$1" "$2" ${speaker:+--speaker "$speaker"} ${tiers:+--tiers "$tiers"} ${audio:+--audio "$audio"}
  fi
  [ -f "$2/text" ] || fail "$1: training and testing need transcripts; see \`mlseg prepare --help\`"
}

stage 0 "data"
if [ -n "$test" ]; then
  take "$train" "$work/data/train"
  take "$test" "$work/data/test"
  features "$work/data/train" "$work/data/test"
else
  take "$train" "$work/data/all"
  features "$work/data/all"
  run subset "$work/data/all" "$work/data/test" --hold-out 0.1 --max-minutes 60 --rest "$work/data/train" "$pipes"
fi

recognise "$work" "$work/data/train" "$work/data/test"
finish "$work/data/test/text" "$work"
