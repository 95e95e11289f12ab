# The systems on a pretrained encoder's vectors. They are tested as those of steps.sh are, but have their own tree.
stage 8 "pretrained encoder"
mlseg init "$data/train" "$exp/encoder/first" --earlier "$exp/hmm/trained" --config "$conf/encoder.yaml"
mlseg train "$data/train" "$exp/encoder/first" "$exp/encoder/trained"
mlseg train "$data/fit" "$exp/encoder/trained" "$exp/encoder/fit" --iterations 1

# Where words are spelt out, a model of the text's letters joins the recipe's own n-gram.
if [ -z "$lm$grammar" ]; then
  dev_words+=(--text "$fit_text")
  test_words+=(--text "$train_text" --earlier "$exp/encoder/graph_dev")
fi
mlseg graph "$exp/encoder/trained" "$exp/encoder/graph_dev" "${dev_words[@]}"
mlseg graph "$exp/encoder/trained" "$exp/encoder/graph" "${test_words[@]}"
if $baselines || ! $network; then
  mlseg decode "$data/dev" "$exp/encoder/fit" "$exp/encoder/graph_dev" "$exp/encoder/decode_dev"
  mlseg tune "$data/dev/text" "$exp/encoder/decode_dev" "$exp/encoder/trained" "$exp/encoder/tuned" >&2
  mlseg decode "$data/test" "$exp/encoder/tuned" "$exp/encoder/graph" "$exp/encoder/decode"
  systems+=(encoder)
fi

if $network; then
  own=$exp/encoder-network
  mlseg network "$data/fit" "$exp/encoder/fit" "$own/fit" "$pipes"
  mlseg network "$data/train" "$exp/encoder/trained" "$own/trained" --earlier "$own/fit" "$pipes"
  mlseg decode "$data/dev" "$own/fit" "$exp/encoder/graph_dev" "$own/decode_dev"
  mlseg tune "$data/dev/text" "$own/decode_dev" "$own/trained" "$own/tuned" >&2
  mlseg decode "$data/test" "$own/tuned" "$exp/encoder/graph" "$own/decode"
  systems+=(encoder-network)
fi
