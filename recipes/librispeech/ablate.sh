#!/usr/bin/env bash
usage="Usage: $0 --work DIR [OPTIONS]

What the paper's ideas contribute. DIR is the work folder of a finished recipe that was run with --baselines. Each
variant shares that run's features, tree and graph, and is tested against the matching system with a paired test."
needed='--work' work=''
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/librispeech/ablate.sh}")/.." && pwd)
source "$recipes/setup.sh"
data=$work/data exp=$work/exp out=$work/ablations
[ -e "$exp/adapted/tuned" ] && [ -e "$exp/network/tuned" ] || fail "$work: run a recipe there first; see $0 --help"
dev_graph=$exp/graph_dev denominator=$exp/graph_unigram
[ -d "$dev_graph" ] || dev_graph=$exp/graph
[ -d "$denominator" ] || denominator=$exp/graph
all=$data/train fit=$data/fit
if [ -f "$data/train_sp/wav.scp" ]; then all=$data/train_sp fit=$data/fit_sp; fi

# Each variant starts from the adapted system's alignments and fMLLR transforms.
from_adapted=(--earlier "$exp/adapted/trained" --keep-tree --config "$conf/adapted.yaml")

stage 1 "a conventional HMM, through the same stages"
mlseg init "$all" "$out/hmm-adapted/first" "${from_adapted[@]}" \
  --max-duration 1 --basis constant --variability 0 --mapping identity --no-formants --offsets none
mlseg train "$all" "$out/hmm-adapted/first" "$out/hmm-adapted/trained" --iterations 4
mlseg train "$fit" "$out/hmm-adapted/trained" "$out/hmm-adapted/fit" --iterations 1
mlseg decode "$data/dev" "$out/hmm-adapted/fit" "$dev_graph" "$out/hmm-adapted/decode_dev"
mlseg mmi "$all" "$out/hmm-adapted/trained" "$denominator" "$out/hmm-mmi/trained"
mlseg tune "$data/dev/text" "$out/hmm-adapted/decode_dev" "$out/hmm-mmi/trained" "$out/hmm-mmi/tuned" >&2
mlseg decode "$data/test" "$out/hmm-mmi/tuned" "$exp/graph" "$out/hmm-mmi/decode"

own=$out/hmm-network
mlseg network "$fit" "$out/hmm-adapted/fit" "$own/fit" --earlier "$exp/network/fit" --epochs 0.05
mlseg decode "$data/dev" "$own/fit" "$dev_graph" "$own/decode_dev"
mlseg network "$all" "$out/hmm-mmi/trained" "$own/trained" --earlier "$exp/network/trained" --epochs 0.05
mlseg tune "$data/dev/text" "$own/decode_dev" "$own/trained" "$own/tuned" >&2
mlseg decode "$data/test" "$own/tuned" "$exp/graph" "$own/decode"

# These are tuned on the adapted system's lattices.
stage 2 "parts of the segmental model taken away"
mlseg init "$all" "$out/whole/first" "${from_adapted[@]}"
mlseg init "$all" "$out/no-variance/first" "${from_adapted[@]}" --variability 0
mlseg init "$all" "$out/no-offsets/first" "${from_adapted[@]}" --offsets none
mlseg init "$all" "$out/no-tracker/first" "${from_adapted[@]}" --no-formants --free-dimensions 7
for own in "$out"/{whole,no-variance,no-offsets,no-tracker}; do
  mlseg train "$all" "$own/first" "$own/trained" --iterations 2
  mlseg tune "$data/dev/text" "$exp/adapted/decode_dev" "$own/trained" "$own/tuned" >&2
  mlseg decode "$data/test" "$own/tuned" "$exp/graph" "$own/decode"
done

# The search with all of the trajectory's variance, at weights of its own.
own=$out/all-variance
mlseg train "$fit" "$out/whole/trained" "$own/fit" --iterations 1
mlseg decode "$data/dev" "$own/fit" "$dev_graph" "$own/decode_dev" --variability-weight 1
mlseg tune "$data/dev/text" "$own/decode_dev" "$out/whole/trained" "$own/tuned" >&2
mlseg decode "$data/test" "$own/tuned" "$exp/graph" "$own/decode"

# Each variant, and then the folder of the system that it is tested against.
stage 3 "paired tests"
while read -r variant other; do
  echo "$variant, $(mlseg info "$out/$variant/tuned" | sed -n 's/^parameters: //p') parameters, against ${other##*/}"
  mlseg score "$data/test/text" "$out/$variant/decode/hyp.txt" --against "$work/$other/decode/hyp.txt" | sed '/^$/,$d'
done <<END
hmm-mmi exp/mmi
hmm-network exp/network
whole exp/adapted
no-variance ablations/whole
no-offsets ablations/whole
no-tracker ablations/whole
all-variance ablations/whole
all-variance ablations/no-variance
all-variance ablations/no-tracker
END
