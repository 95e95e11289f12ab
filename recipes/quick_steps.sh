# The route of --quick: one speaker-adapted system, with no MMI, no copies at other speeds and no tuning.
stage 3 "conventional HMM, with fMLLR"
choose_early 60
own=$exp/quick

# Held-out speakers of a corpus of under an hour gained nothing from the first HMM, and lost by so brief a network.
if [ "$early" = "$data/train" ]; then
  network=false hmm_iterations=4 iterations=3 first_hmm=(--lang "$dir/lang" "$start")
else
  mlseg init "$early" "$own/start_first" --lang "$dir/lang" --config "$conf/models/start.yaml" "$start"
  mlseg train "$early" "$own/start_first" "$own/start" --iterations 4
  hmm_iterations=6 iterations=4 first_hmm=(--earlier "$own/start")
fi
mlseg init "$early" "$own/hmm_first" "${first_hmm[@]}" --config "$conf/adapted-hmm.yaml"
mlseg train "$early" "$own/hmm_first" "$own/hmm" --adapt --iterations "$hmm_iterations"

stage 6 "speaker-adaptive training, with fMLLR"
adapted=$own/tuned # where `mlseg finish` looks for a system's model
if $network; then adapted=$own/adapted; fi
# The narrow search does better with a lower LM weight than the usual one.
mlseg init "$data/train" "$own/first" --earlier "$own/hmm" --config "$conf/adapted.yaml" --first-lm-weight 14
mlseg train "$data/train" "$own/first" "$adapted" --iterations "$iterations"
if $network; then
  stage 8 "classification network"
  mlseg network "$data/train" "$adapted" "$own/tuned" --config "$conf/quick-network.yaml"
fi
mlseg graph "$adapted" "$own/graph" "${test_words[@]}"
mlseg decode "$data/test" "$own/tuned" "$own/graph" "$own/decode" --config "$conf/quick-search.yaml"
systems+=(quick)
