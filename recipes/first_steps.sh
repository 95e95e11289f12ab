# From the features in $dir/data/train to a conventional HMM, whose tree and graphs every later system shares.
data=$dir/data exp=$dir/exp

stage 2 "lexicon and language models"
if [ -n "$lexicon" ]; then
  mlseg lang "$dir/lang" --text "$data/train/text" --lexicon "$lexicon" ${add:+--add "$add"}
else
  mlseg lang "$dir/lang" --text "$data/train/text" ${lm:+--lm "$lm"} ${add:+--add "$add"}
fi

# Weights are chosen on the speakers in data/dev, with models that are fitted to the other speakers, in data/fit.
mlseg subset "$data/train" "$data/dev" --rest "$data/fit" "${hold_out[@]}" "$pipes"

# With neither a grammar nor a language model, the test set is decoded with a trigram of the training text.
if [ -n "$grammar" ]; then
  test_words=(--grammar "$grammar")
elif [ -n "$lm" ]; then
  test_words=(--lm "$lm")
else
  mlseg lm "$data/train/text" "$exp/train.arpa" --lang "$dir/lang"
  test_words=(--lm "$exp/train.arpa")
fi

stage 3 "conventional HMM"
mlseg init "$data/train" "$exp/start/first" --lang "$dir/lang" --config "$conf/models/start.yaml"
mlseg train "$data/train" "$exp/start/first" "$exp/start/trained" --iterations 4
mlseg init "$data/train" "$exp/hmm/first" --earlier "$exp/start/trained" --config "$conf/models/hmm-full.yaml"
mlseg train "$data/train" "$exp/hmm/first" "$exp/hmm/trained"
mlseg graph "$exp/hmm/trained" "$exp/graph" "${test_words[@]}"

# The held-out speakers need a language model that has not seen what they say.
if [ -n "$grammar" ] || $lm_is_unseen; then
  dev_graph=$exp/graph
else
  dev_graph=$exp/graph_dev
  mlseg lm "$data/fit/text" "$exp/fit.arpa" --lang "$dir/lang"
  mlseg graph "$exp/hmm/trained" "$dev_graph" --lm "$exp/fit.arpa"
fi
