# The related models of the paper's section 5, as N-best rescorers. Source this once the system $system is tested.
# Each rescorer becomes a system, whose model is $system's. Like the recogniser that made the held-out speakers'
# lattices, a rescorer has not heard those speakers.
base=$exp/$system
for kind in target target-noisy synthesis; do
  own=$exp/rescore-$kind
  mlseg rescorer "$kind" "$data/fit" "$base/fit" "$own/fit" >&2
  mlseg rescore "$data/dev" "$base/fit" "$base/decode_dev" "$own/fit" "$own/decode_dev" --tune "$data/dev/text"
  mlseg rescore "$data/test" "$base/tuned" "$base/decode" "$own/fit" "$own/decode" \
    --config "$own/decode_dev/weight.yaml"
  ln -sfn "../$system/tuned" "$own/tuned"
  systems+=("rescore-$kind")
done
