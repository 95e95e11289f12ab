#!/usr/bin/env bash
usage="Usage: $0 --train DATA [--test DATA] [--lexicon FILE] [--add FILE] [--text FILE | --lm ARPA | --grammar FILE] [OPTIONS]

Your own corpus, which is only read. DATA is a folder with a transcript beside each recording, a CSV or TSV table of
them (see \`mlseg prepare --help\`), or a Kaldi data directory. Long training recordings are aligned and cut at pauses.

Without --test, a tenth of the speakers is held out, and WORK/data/all has the whole corpus. Without a lexicon, words
are spelt letter by letter. Without a language model or a grammar, a trigram is estimated from the training text,
and from the sentences of --text, which has one on each line. The encoder openai/whisper-base is used if it can be had.
--add is that of \`mlseg lang\`. --speaker, --tiers and --audio are those of \`mlseg prepare folder\`."
inputs='--train --test --lexicon --add --text --lm --grammar --audio' needed='--train'
options="$inputs --speaker --tiers"
train='' test='' lexicon='' add='' text='' lm='' grammar='' speaker='' tiers='' audio='' work=work/custom
usual_encoder=openai/whisper-base usual_baselines=false
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/custom/run.sh}")/.." && pwd)
source "$recipes/setup.sh"

stage 0 "data"
[ -z "$text" ] || [ -z "$lm$grammar" ] || fail "--text is for a new language model, so it cannot go with --lm or --grammar"
if [ -n "$test" ]; then
  sources=("$train" "$test") parts=("$work/data/train" "$work/data/test")
else
  sources=("$train") parts=("$work/data/all")
fi
reading=(${speaker:+--speaker "$speaker"} ${tiers:+--tiers "$tiers"} ${audio:+--audio "$audio"})
mlseg cut "$train" any "$work/data/cut" --optional ${lexicon:+--lexicon "$lexicon"} ${reading[@]+"${reading[@]}"} "$pipes"
if [ -f "$work/data/cut/wav.scp" ]; then sources[0]=$work/data/cut; fi
for n in "${!sources[@]}"; do
  if [ -f "${sources[n]}/wav.scp" ]; then
    mlseg subset "${sources[n]}" "${parts[n]}"
  else
    mlseg prepare folder "${sources[n]}" "${parts[n]}" ${reading[@]+"${reading[@]}"}
  fi
done
mlseg check "${parts[@]}" ${lexicon:+--lexicon "$lexicon"} ${add:+--add "$add"} \
  ${lm:+--lm "$lm"} ${grammar:+--grammar "$grammar"}

stage 1 "features"
mlseg mfcc "${parts[0]}" --config "$conf/mfcc.yaml" "$pipes"
mlseg formants "${parts[0]}" "$pipes"
if [ -n "$test" ]; then
  mlseg mfcc "$work/data/test" --config "$work/data/train/mfcc.yaml" "$pipes"
else
  mlseg subset "$work/data/all" "$work/data/test" --hold-out 0.1 --max-minutes 60 --rest "$work/data/train" "$pipes"
  test_text=$work/data/test/text
fi

start=--ready
source "$recipes/first_steps.sh"
source "$recipes/steps.sh"

stage 9 "results"
mlseg finish "$work" "$work/data/test/text" "${systems[@]}"
