# From the features in $dir/data/train to a conventional HMM, whose alignments every later system starts from.
data=$dir/data exp=$dir/exp

if [ -n "$encoder" ]; then
  mlseg encode "$data/train" "$encoder" "$pipes"
  mlseg encode "$data/test" "$encoder" "$pipes"
fi

stage 2 "lexicon and language models"
train_text=$exp/train.txt fit_text=$exp/fit.txt
more=(${text:+--more "$text"} ${test_text:+--test "$test_text"})
mlseg sentences "$data/train/text" "$train_text" ${more[@]+"${more[@]}"}

if [ -n "$lexicon" ]; then
  mlseg lang "$dir/lang" --text "$train_text" --lexicon "$lexicon" ${add:+--add "$add"}
else
  mlseg lang "$dir/lang" --text "$train_text" ${lm:+--lm "$lm"} ${add:+--add "$add"}
fi

# With neither a grammar nor a language model, the test set is decoded with a trigram of the training text.
if [ -n "$grammar" ]; then
  test_words=(--grammar "$grammar")
elif [ -n "$lm" ]; then
  test_words=(--lm "$lm")
else
  mlseg lm "$train_text" "$exp/train.arpa" --lang "$dir/lang"
  test_words=(--lm "$exp/train.arpa")
fi

if $quick; then return; fi

# Weights are chosen on the speakers in data/dev, with models that are fitted to the other speakers, in data/fit.
mlseg subset "$data/train" "$data/dev" --rest "$data/fit" "${hold_out[@]}" "$pipes"
mlseg sentences "$data/fit/text" "$fit_text" --dev "$data/dev/text" ${more[@]+"${more[@]}"}

# The held-out speakers need a language model that has not seen what they say. They need a vocabulary that has not
# either, since a lexicon is often made to cover the training text, and new speech has words that it lacks.
if [ -n "$grammar" ] || $lm_is_unseen; then
  dev_words=("${test_words[@]}")
elif [ -n "$lexicon" ]; then
  mlseg lm "$fit_text" "$exp/fit.arpa"
  dev_words=(--lm "$exp/fit.arpa" --no-open-vocabulary)
elif [ -n "$add" ]; then
  mlseg lm "$fit_text" "$exp/fit.arpa" --lang "$dir/lang"
  dev_words=(--lm "$exp/fit.arpa")
else
  mlseg lang "$exp/lang_dev" --text "$fit_text"
  mlseg lm "$fit_text" "$exp/fit.arpa" --lang "$exp/lang_dev"
  dev_words=(--lm "$exp/fit.arpa" --lang "$exp/lang_dev")
fi

stage 3 "conventional HMM"
choose_early 600
mlseg init "$early" "$exp/start/first" --lang "$dir/lang" --config "$conf/models/start.yaml" "$start"
mlseg train "$early" "$exp/start/first" "$exp/start/trained" --iterations 4
mlseg init "$early" "$exp/hmm/first" --earlier "$exp/start/trained" --config "$conf/models/hmm-full.yaml"
mlseg train "$early" "$exp/hmm/first" "$exp/hmm/trained"
