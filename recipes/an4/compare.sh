#!/usr/bin/env bash
usage="Usage: $0 [--corpus DIR] [--projection KIND] [--models LIST] [OPTIONS]

Every model in conf/models on AN4, each trained from one HMM's tree and alignments; and the N-best rescorers.
Without --corpus it is downloaded, from --url if that is given.

  --projection KIND    lda (the default), deltas, or static for the comparison without deltas
  --models LIST        only these, with commas between: names in conf/models, or paths of YAML files"
options='--corpus --url --projection --models' corpus='' url='' projection='' models='' work=work/an4-compare
source "$(dirname "$0")/../setup.sh"
source "$recipes/an4/rescore.sh"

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
public_corpus an4 "$work/data/train" --part train
public_corpus an4 "$work/data/test" --part test
lexicon=$corpus/etc/an4.dic lm=$corpus/etc/an4.lm lm_is_unseen=true
features "$work/data/train" "$work/data/test"
begin "$work" "$work/data/train" "$work/data/test"

stage 4 "the models"
for config in ${configs[@]+"${configs[@]}"} ${last[@]+"${last[@]}"}; do
  name=$(basename "$config" .yaml) clock=$SECONDS
  step init "$train_data" "$exp/$name/first" --earlier "$exp/hmm/trained" --keep-tree --config "$config" \
    ${projection:+--projection "$projection"}
  step train "$train_data" "$exp/$name/first" "$exp/$name/trained" --realign-every 3
  hold_out "$name"
  step decode "$dev_data" "$exp/$name/fit" "$dev_graph" "$exp/$name/decode_dev" --beam 11
  test_system "$name" "$name"
done

if $baselines && [ "$name" = multilevel-prob ]; then
  stage 5 "the N-best rescorers"
  rescorers "$name"
  { grep -vx "$name" "$exp/systems"; echo "$name"; } > "$exp/systems.sorted"
  mv "$exp/systems.sorted" "$exp/systems"
fi
finish "$work/data/test/text" "$work"
