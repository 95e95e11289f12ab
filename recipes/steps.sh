# The systems that every recipe trains and tests, from the simplest to the best. This follows first_steps.sh.
#
# A system is tested in four steps:
#   train   One iteration on data/fit makes a copy of the model that has not heard the held-out speakers.
#   decode  That copy makes lattices of the held-out speakers.
#   tune    The weights that suit those lattices are given to the full model.
#   decode  The full model recognises the test set.
# Its name is then added to `systems`, which `mlseg finish` scores. The last one becomes final/.
systems=()

if $quick; then source "$recipes/quick_steps.sh"; return; fi

# With an encoder, the systems on cepstra are only baselines.
if [ -n "$encoder" ] && ! $baselines; then source "$recipes/encoder_steps.sh"; return; fi

if $baselines; then
  tree=$exp/hmm/trained graphs=$exp/hmm
  source "$recipes/graph_steps.sh"
  hmm=$exp/hmm/trained
  if [ "$early" != "$data/train" ]; then # a baseline gets all the speech that the other systems get
    hmm=$exp/hmm/all
    mlseg train "$data/train" "$exp/hmm/trained" "$hmm"
  fi
  mlseg train "$data/fit" "$hmm" "$exp/hmm/fit" --iterations 1
  mlseg decode "$data/dev" "$exp/hmm/fit" "$dev_graph" "$exp/hmm/decode_dev" --max-active 3000 "${hmm_start[@]}"
  mlseg tune "$data/dev/text" "$exp/hmm/decode_dev" "$hmm" "$exp/hmm/tuned" >&2
  mlseg decode "$data/test" "$exp/hmm/tuned" "$graph" "$exp/hmm/decode" --max-active 3000
  systems+=(hmm)
fi

stage 4 "multiple-level HMM"
if $baselines && $side_branch; then
  mlseg init "$data/train" "$exp/multilevel-hmm/first" --earlier "$exp/hmm/trained" --keep-tree \
    --config "$conf/models/multilevel-hmm.yaml"
  mlseg train "$data/train" "$exp/multilevel-hmm/first" "$exp/multilevel-hmm/trained"
  mlseg train "$data/fit" "$exp/multilevel-hmm/trained" "$exp/multilevel-hmm/fit" --iterations 1
  mlseg decode "$data/dev" "$exp/multilevel-hmm/fit" "$dev_graph" "$exp/multilevel-hmm/decode_dev" --max-active 3000 \
    "${hmm_start[@]}"
  mlseg tune "$data/dev/text" "$exp/multilevel-hmm/decode_dev" "$exp/multilevel-hmm/trained" \
    "$exp/multilevel-hmm/tuned" >&2
  mlseg decode "$data/test" "$exp/multilevel-hmm/tuned" "$graph" "$exp/multilevel-hmm/decode" --max-active 3000
  systems+=(multilevel-hmm)
fi

stage 5 "multiple-level segmental HMM"
if $baselines; then
  mlseg init "$data/train" "$exp/segmental/first" --earlier "$exp/hmm/trained" --keep-tree \
    --config "$conf/models/multilevel-prob.yaml"
  mlseg train "$data/train" "$exp/segmental/first" "$exp/segmental/trained"
  mlseg train "$data/fit" "$exp/segmental/trained" "$exp/segmental/fit" --iterations 1
  mlseg decode "$data/dev" "$exp/segmental/fit" "$dev_graph" "$exp/segmental/decode_dev" --max-active 3000
  mlseg tune "$data/dev/text" "$exp/segmental/decode_dev" "$exp/segmental/trained" "$exp/segmental/tuned" >&2
  mlseg decode "$data/test" "$exp/segmental/tuned" "$graph" "$exp/segmental/decode" --max-active 3000
  systems+=(segmental)
fi

stage 6 "speaker-adaptive training, with fMLLR"
# From here on, a small corpus is joined by copies of itself at other speeds. They gain little in a larger one.
all=$data/train fit=$data/fit
if $perturb; then mlseg perturb "$data/train" "$data/train_sp" --up-to-minutes 90 "$pipes"; fi
if $perturb && [ -f "$data/train_sp/wav.scp" ]; then
  all=$data/train_sp fit=$data/fit_sp early=$data/train_sp
  mlseg mfcc "$all" --config "$data/train/mfcc.yaml" "$pipes"
  mlseg formants "$all" "$pipes"
  mlseg perturb "$data/fit" "$fit" --earlier "$all"
fi

# An HMM finds the speakers' transforms. The segmental model's tree is grown on the vectors that those give.
mlseg init "$early" "$exp/adapted/hmm_first" --earlier "$exp/hmm/trained" --config "$conf/adapted-hmm.yaml"
mlseg train "$early" "$exp/adapted/hmm_first" "$exp/adapted/hmm" --adapt
mlseg init "$all" "$exp/adapted/first" --earlier "$exp/adapted/hmm" --config "$conf/adapted.yaml"
mlseg train "$all" "$exp/adapted/first" "$exp/adapted/trained" --iterations 4
tree=$exp/adapted/trained graphs=$exp
source "$recipes/graph_steps.sh"
mlseg train "$fit" "$exp/adapted/trained" "$exp/adapted/fit" --iterations 1
if $baselines || ! $network; then
  mlseg decode "$data/dev" "$exp/adapted/fit" "$dev_graph" "$exp/adapted/decode_dev"
fi
if $baselines; then
  mlseg tune "$data/dev/text" "$exp/adapted/decode_dev" "$exp/adapted/trained" "$exp/adapted/tuned" >&2
  mlseg decode "$data/test" "$exp/adapted/tuned" "$graph" "$exp/adapted/decode"
  systems+=(adapted)
fi

stage 7 "boosted MMI"
# The denominator graph must allow the transcripts, but be too weak to have learnt them.
if $grammar_is_spoken; then
  denominator=$graph
else
  denominator=$exp/graph_unigram
  mlseg lm "$data/train/text" "$exp/unigram.arpa" --order 1 --lang "$dir/lang"
  mlseg graph "$tree" "$denominator" --lm "$exp/unigram.arpa" --no-open-vocabulary
fi
mlseg mmi "$all" "$exp/adapted/trained" "$denominator" "$exp/mmi/trained"
# This model has the adapted system's tree and kind, so that system's lattices serve to choose its weights.
if $baselines || ! $network; then
  mlseg tune "$data/dev/text" "$exp/adapted/decode_dev" "$exp/mmi/trained" "$exp/mmi/tuned" >&2
  mlseg decode "$data/test" "$exp/mmi/tuned" "$graph" "$exp/mmi/decode"
  systems+=(mmi)
fi

# The network is trained without the held-out speakers, and then briefly on everyone.
if $network; then
  stage 8 "classification network"
  mlseg network "$fit" "$exp/adapted/fit" "$exp/network/fit" --convolutional
  mlseg network "$all" "$exp/mmi/trained" "$exp/network/trained" --earlier "$exp/network/fit"
  mlseg decode "$data/dev" "$exp/network/fit" "$dev_graph" "$exp/network/decode_dev"
  mlseg tune "$data/dev/text" "$exp/network/decode_dev" "$exp/network/trained" "$exp/network/tuned" >&2
  mlseg decode "$data/test" "$exp/network/tuned" "$graph" "$exp/network/decode"
  systems+=(network)
fi

if [ -n "$encoder" ]; then source "$recipes/encoder_steps.sh"; fi
