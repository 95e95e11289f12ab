# Sourced after setup.sh: the related models of the paper's section 5, as N-best rescorers.

# rescorers NAME: after `evaluate NAME`, rescore its lists and add a system for each rescorer. Like the recogniser
# that made the held-out speakers' lists, a rescorer has not heard them. Its parameters are counted with NAME's.
rescorers() {
  local base=$exp/$1 kind own
  for kind in target target-noisy synthesis; do
    own=$exp/rescore-$kind
    step rescorer "$kind" "$fit_data" "$base/fit" "$own/fit"
    step rescore "$dev_data" "$base/fit" "$base/decode_dev" "$own/fit" "$own/decode_dev" --tune "$dev_data/text"
    step rescore "$test_data" "$base/tuned" "$base/decode" "$own/fit" "$own/decode" \
      --config "$own/decode_dev/weight.yaml"
    ln -sfn "../$1/tuned" "$own/tuned"
    echo $(($(mlseg info "$base/tuned" | sed -n 's/^parameters: //p') + $(cat "$own/fit/parameters"))) > "$own/parameters"
    if [ ! -e "$own/seconds" ] || [ "$own/decode/hyp.txt" -nt "$own/seconds" ]; then
      echo $((SECONDS - clock)) > "$own/seconds"
    fi
    echo "rescore-$kind" >> "$exp/systems"
    clock=$SECONDS
  done
}
