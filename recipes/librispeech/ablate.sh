#!/usr/bin/env bash
usage="Usage: $0 --work DIR [OPTIONS]

What the paper's ideas contribute. DIR is the work folder of a finished recipe that was run with its baselines. Each
variant shares that run's features, tree and graph, and is tested against the matching system with a paired test."
source "$(dirname "$0")/../setup.sh"
exp=$work/exp out=$work/ablations train=$work/data/train test=$work/data/test dev=$work/data/dev
[ -e "$exp/adapted/tuned" ] && [ -e "$exp/network/tuned" ] || fail "$work: run a recipe there first; see $0 --help"
dev_graph=$exp/graph_dev rivals=$exp/graph_unigram
[ -d "$dev_graph" ] || dev_graph=$exp/graph
[ -d "$rivals" ] || rivals=$exp/graph

# compare NAME LATTICES SYSTEM: weights from the held-out LATTICES; then test $out/NAME/trained against the
# system in the folder SYSTEM.
compare() {
  step tune "$dev/text" "$2" "$out/$1/trained" "$out/$1/tuned"
  step decode "$test" "$out/$1/tuned" "$exp/graph" "$out/$1/decode"
  echo "$1, $(parameters "$out/$1") parameters, against ${3##*/}"
  run score "$test/text" "$out/$1/decode/hyp.txt" --against "$3/decode/hyp.txt" | sed '/^$/,$d'
}

# variant NAME SYSTEM [INIT FLAGS]: from the adapted system's alignments and speaker transforms, and with its weights.
variant() {
  step init "$train" "$out/$1/first" --earlier "$exp/adapted/trained" --keep-tree "${@:3}"
  step train "$train" "$out/$1/first" "$out/$1/trained" --realign-every 6
  compare "$1" "$exp/adapted/decode_dev" "$2"
}

stage 1 "a conventional HMM, through the same stages"
step train "$train" "$exp/hmm/tuned" "$out/hmm-adapted/trained" --adapt
step train "$work/data/fit" "$out/hmm-adapted/trained" "$out/hmm-adapted/fit" --iterations 1
step decode "$dev" "$out/hmm-adapted/fit" "$dev_graph" "$out/hmm-adapted/decode_dev"
step mmi "$train" "$out/hmm-adapted/trained" "$rivals" "$out/hmm-mmi/trained"
compare hmm-mmi "$out/hmm-adapted/decode_dev" "$exp/mmi"
step network "$work/data/fit" "$out/hmm-adapted/fit" "$out/hmm-network/fit" --earlier "$exp/network/fit" --epochs 0.05
step decode "$dev" "$out/hmm-network/fit" "$dev_graph" "$out/hmm-network/decode_dev"
step network "$train" "$out/hmm-mmi/trained" "$out/hmm-network/trained" --earlier "$exp/network/trained" --epochs 0.05
compare hmm-network "$out/hmm-network/decode_dev" "$exp/network"

stage 2 "parts of the segmental model taken away"
variant whole "$exp/adapted"
variant no-variance "$out/whole" --variability 0
variant no-offsets "$out/whole" --offsets none
variant no-tracker "$out/whole" --no-formants --free-dimensions 7
rm -rf "$notes"
