# The steps that all recipes share. They read $lexicon, $lm, $grammar, $lm_is_unseen, $no_side_branch and the array
# held_out (more flags for `mlseg subset`), any of which may be unset.

# public_corpus KIND DATA [FLAGS]: prepare $corpus, or download it into the work folder.
public_corpus() {
  local download=()
  if [ -z "$corpus" ] || [ "$corpus" = "$work/corpus" ]; then
    corpus=$work/corpus download=(--download ${url:+--url "$url"})
  fi
  run prepare "$1" "$corpus" "${@:2}" ${download[@]+"${download[@]}"}
}

# features TRAIN [TEST]: only training data needs formants.
features() {
  stage 1 "features"
  run mfcc "$1" --config "$conf/mfcc.yaml" "$pipes"
  if [ $# -gt 1 ]; then run mfcc "$2" --config "$1/mfcc.yaml" "$pipes"; fi
  for data in "$@"; do depends_on "$data"/{text,utt2spk,mfcc.stamp}; done
  step formants "$1" "$pipes"
}

# The lexicon, the held-out speakers, and a language model each for them and for the test set.
language() {
  stage 2 "lexicon and language models"
  if [ -n "${lexicon:-}" ]; then
    step lang "$dir/lang" --lexicon "$lexicon" --text "$train_data/text"
  else
    step lang "$dir/lang" --text "$train_data/text" ${lm:+--lm "$lm"}
  fi
  step subset "$train_data" "$dev_data" --config "$conf/hold-out.yaml" --rest "$fit_data" "$pipes" \
    ${held_out[@]+"${held_out[@]}"}
  if [ -n "${grammar:-}" ]; then
    test_words=(--grammar "$grammar")
  elif [ -n "${lm:-}" ]; then
    test_words=(--lm "$lm")
  else
    step lm "$train_data/text" "$exp/train.arpa" --lang "$dir/lang"
    test_words=(--lm "$exp/train.arpa")
  fi
  dev_words=("${test_words[@]}")
  if [ -z "${grammar:-}${lm_is_unseen:-}" ]; then
    step lm "$fit_data/text" "$exp/fit.arpa" --lang "$dir/lang"
    dev_words=(--lm "$exp/fit.arpa")
  fi
}

# graphs MODEL: $test_graph and $dev_graph, which serve every model with that tree.
graphs() {
  test_graph=$exp/graph dev_graph=$exp/graph
  step graph "$1" "$test_graph" "${test_words[@]}"
  if [ "${dev_words[*]}" != "${test_words[*]}" ]; then
    dev_graph=$exp/graph_dev
    step graph "$1" "$dev_graph" "${dev_words[@]}"
  fi
}

# model NAME [INIT FLAGS]: make $exp/NAME/trained.
model() {
  step init "$train_data" "$exp/$1/first" "${@:2}"
  step train "$train_data" "$exp/$1/first" "$exp/$1/trained"
}

# hold_out NAME: one more step of EM without the held-out speakers replaces all that was learnt from them.
hold_out() {
  step train "$fit_data" "$exp/$1/trained" "$exp/$1/fit" --iterations 1
}

# test_system NAME TUNER [DECODE FLAGS]: test $exp/NAME/trained, with the weights that suit held-out speakers as
# $exp/TUNER/fit hears them.
test_system() {
  local own=$exp/$1
  step tune "$dev_data/text" "$exp/$2/decode_dev" "$own/trained" "$own/tuned"
  step decode "$test_data" "$own/tuned" "$test_graph" "$own/decode" "${@:3}"
  if [ ! -e "$own/seconds" ] || [ "$own/decode/hyp.txt" -nt "$own/seconds" ]; then
    echo $((SECONDS - clock)) > "$own/seconds"
  fi
  echo "$1" >> "$exp/systems"
  clock=$SECONDS
}

# evaluate NAME [DECODE FLAGS]: decode the held-out speakers with $exp/NAME/fit, then test NAME.
evaluate() {
  step decode "$dev_data" "$exp/$1/fit" "$dev_graph" "$exp/$1/decode_dev" "${@:2}"
  test_system "$1" "$1" "${@:2}"
}

# baseline NAME: test $exp/NAME/trained, unless only the final system is wanted.
baseline() {
  if $baselines; then
    hold_out "$1"
    evaluate "$1" --max-active 3000
  fi
}

# begin DIR TRAIN TEST: everything up to $exp/hmm/trained and the graphs for its tree.
begin() {
  dir=$1 exp=$1/exp train_data=$2 test_data=$3 dev_data=$1/data/dev fit_data=$1/data/fit clock=$SECONDS
  mkdir -p "$exp"
  : > "$exp/systems"
  language
  stage 3 "conventional HMM"
  step init "$train_data" "$exp/start/first" --lang "$dir/lang" --config "$conf/models/start.yaml"
  step train "$train_data" "$exp/start/first" "$exp/start/trained" --iterations 4
  model hmm --earlier "$exp/start/trained" --config "$conf/models/hmm-full.yaml"
  graphs "$exp/hmm/trained"
}

# recognise DIR TRAIN TEST
recognise() {
  begin "$@"
  baseline hmm

  stage 4 "multiple-level HMM"
  if $baselines && [ -z "${no_side_branch:-}" ]; then
    model multilevel-hmm --earlier "$exp/hmm/trained" --keep-tree --config "$conf/models/multilevel-hmm.yaml"
    baseline multilevel-hmm
  fi

  stage 5 "multiple-level segmental HMM"
  model segmental --earlier "$exp/hmm/trained" --keep-tree --config "$conf/models/multilevel-prob.yaml"
  baseline segmental

  stage 6 "speaker-adaptive training"
  step train "$train_data" "$exp/segmental/trained" "$exp/adapted/trained" --adapt
  hold_out adapted
  if $baselines || ! $network; then
    step decode "$dev_data" "$exp/adapted/fit" "$dev_graph" "$exp/adapted/decode_dev"
  fi
  if $baselines; then test_system adapted adapted; fi

  stage 7 "boosted MMI"
  local rivals=$test_graph
  if [ -z "${grammar:-}" ]; then
    rivals=$exp/graph_unigram
    step lm "$train_data/text" "$exp/unigram.arpa" --order 1 --lang "$dir/lang"
    step graph "$exp/hmm/trained" "$rivals" --lm "$exp/unigram.arpa"
  fi
  step mmi "$train_data" "$exp/adapted/trained" "$rivals" "$exp/mmi/trained"
  if $baselines || ! $network; then test_system mmi adapted; fi

  $network || return 0
  stage 8 "classification network"
  step network "$fit_data" "$exp/adapted/fit" "$exp/network/fit"
  step network "$train_data" "$exp/mmi/trained" "$exp/network/trained" --earlier "$exp/network/fit"
  evaluate network
}

parameters() {
  if [ -e "$1/parameters" ]; then cat "$1/parameters"; else mlseg info "$1/tuned" | sed -n 's/^parameters: //p'; fi
}

# finish REFERENCE DIR...: score each system on the pooled output of the DIRs. The last system is the final one.
finish() {
  stage 9 "results"
  local reference=$1 last=${*: -1} system each seconds
  shift
  rm -f "$work/results.tsv"
  while read -r system; do
    seconds=0
    for each in "$@"; do seconds=$((seconds + $(cat "$each/exp/$system/seconds"))); done
    mkdir -p "$work/scores/$system"
    for each in "$@"; do cat "$each/exp/$system/decode/hyp.txt"; done > "$work/scores/$system/hyp.txt"
    run score "$reference" "$work/scores/$system/hyp.txt" --details "$work/scores/$system" > /dev/null \
      --results "$work/results.tsv" --system "$system" --seconds "$seconds" \
      --parameters "$(parameters "$last/exp/$system")"
  done < "$last/exp/systems"
  system=$(tail -n 1 "$last/exp/systems")
  cp "$work/scores/$system/hyp.txt" "$work/hyp.txt"
  mkdir -p "$work/final"
  cp "$last/exp/$system/tuned"/{model.npz,mfcc.yaml} "$last/exp/graph/graph.npz" "$work/final"
  rm -rf "$notes"
  printf 'For pictures and errors, run: mlseg report %q\n' "$work" >&2
  cat "$work/results.tsv"
}
