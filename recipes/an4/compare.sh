#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [--projection KIND] [--models LIST] [OPTIONS]

Every model in conf/models on AN4, each trained from one HMM's tree and alignments; and the N-best rescorers.
Without --corpus it is downloaded, from --url if that is given.

  --projection KIND    lda (the default), deltas, or static for the comparison without deltas
  --models LIST        only these, with commas between: names in conf/models, or paths of YAML files"
options='--corpus --url --projection --models' inputs='--corpus'
corpus='' url='' projection='' models='' work=work/an4-compare
recipes=$(cd "$(dirname "${BASH_SOURCE[0]:-recipes/an4/compare.sh}")/.." && pwd)
source "$recipes/setup.sh"

[ -z "$encoder" ] || fail "the comparison is of models on cepstra, so it takes no --encoder"
case $projection in
  '' | lda | deltas | static) ;;
  *) fail "--projection takes lda, deltas or static" ;;
esac
if [ -n "$models" ]; then
  IFS=, read -r -a wanted <<< "$models"
elif $baselines; then
  wanted=("$conf"/models/*.yaml)
else
  wanted=(multilevel-prob)
fi

# The paper's own model goes last, which makes it the final system.
configs=() last=() names=' '
for config in "${wanted[@]}"; do
  [ -f "$config" ] || config=$conf/models/$config.yaml
  [ -f "$config" ] || fail "$config: there is no such model"
  name=$(basename "$config" .yaml)
  [ "$name" != start ] || [ -n "$models" ] || continue
  case $name in
    start | hmm | graph* | systems | rescore-* | *[!A-Za-z0-9_.-]*) fail "$config: give this file another name" ;;
  esac
  [[ $names != *" $name "* ]] || fail "$config: another model is called $name"
  names+="$name "
  if [ "$name" = multilevel-prob ]; then last=("$config"); else configs+=("$config"); fi
done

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
tree=$exp/hmm/trained graphs=$exp
source "$recipes/graph_steps.sh"

stage 4 "the models"
systems=()
for config in ${configs[@]+"${configs[@]}"} ${last[@]+"${last[@]}"}; do
  system=$(basename "$config" .yaml)
  own=$exp/$system
  mlseg init "$data/train" "$own/first" --earlier "$exp/hmm/trained" --keep-tree --config "$config" \
    ${projection:+--projection "$projection"}
  mlseg train "$data/train" "$own/first" "$own/trained" --realign-every 3
  mlseg train "$data/fit" "$own/trained" "$own/fit" --iterations 1
  search=(--beam 11)
  if mlseg info "$own/fit" | grep -x '  max_duration: 1' > /dev/null; then search+=("${hmm_start[@]}"); fi
  mlseg decode "$data/dev" "$own/fit" "$dev_graph" "$own/decode_dev" "${search[@]}"
  mlseg tune "$data/dev/text" "$own/decode_dev" "$own/trained" "$own/tuned" >&2
  mlseg decode "$data/test" "$own/tuned" "$exp/graph" "$own/decode"
  systems+=("$system")
done

if $baselines && [ "$system" = multilevel-prob ]; then
  stage 5 "the N-best rescorers"
  source "$recipes/an4/rescore.sh"
fi

# A system that is named twice takes its later place, so the last model stays the final system.
stage 9 "results"
mlseg finish "$work" "$data/test/text" "${systems[@]}" "$system"
