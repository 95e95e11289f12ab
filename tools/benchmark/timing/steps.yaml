# What the benchmark runs: bash commands, in order, in a folder for each corpus and side.
# $audio has the data directories train and test, with WAV files; $conf is mlseg's conf folder.

corpora:
  an4:
    lexicon: etc/an4.dic
    lm: etc/an4.lm
    variables:
      mono_utterances: 1000
      boost: ""
      deltas_size: 200 2000
      lda_size: 200 2000
      sat_size: 400 4000
      splice: --left-context=4 --right-context=4
      kaldi_search: --beam 20 --lattice-beam 10 --first-beam 10
      kaldi_weights: "12"
      small: "true" # recipes/quick_steps.sh takes a shorter route with under an hour
      hmm_start: --lang lang
      hmm_iterations: 4
      iterations: 3
      last: adapted
  libri5:
    lexicon: lexicon.txt
    lm: lm.arpa.gz
    variables: # Kaldi's are those of its mini_librispeech recipe
      mono_utterances: 500
      boost: --boost-silence 1.25
      deltas_size: 2000 10000
      lda_size: 2500 15000
      sat_size: 2500 15000
      splice: --left-context=3 --right-context=3
      kaldi_search: --beam 13 --lattice-beam 6
      kaldi_weights: 10 11 12 13 14 15 16 17
      small: "false"
      hmm_start: --earlier start
      hmm_iterations: 6
      iterations: 4
      last: network

# Audio to a decoded test set. Each side has steps called mfcc, graph and decode, and leaves decode/hyp*.txt.
# mlseg's are those of a recipe's --quick. `mlseg` here means `mlseg ... --jobs $jobs`.
pipeline:
  mlseg:
    data: mlseg subset "$audio/train" train && mlseg subset "$audio/test" test
    mfcc: mlseg mfcc train --config "$conf/mfcc.yaml"
    mfcc-test: mlseg mfcc test --config train/mfcc.yaml
    formants: mlseg formants train
    lang: mlseg lang lang --lexicon "$lexicon" --text train/text
    sample: mlseg subset train early --max-minutes 60
    start: >-
      $small || { mlseg init early start0 --lang lang --config "$conf/models/start.yaml" &&
      mlseg train early start0 start --iterations 4; }
    hmm-init: mlseg init early hmm0 $hmm_start --config "$conf/adapted-hmm.yaml"
    hmm: mlseg train early hmm0 hmm --adapt --iterations "$hmm_iterations"
    adapted-init: mlseg init train adapted0 --earlier hmm --config "$conf/adapted.yaml" --first-lm-weight 14
    adapted: mlseg train train adapted0 adapted --iterations "$iterations"
    network: $small || mlseg network train adapted network --config "$conf/quick-network.yaml"
    graph: mlseg graph adapted graph --lm "$lm"
    decode: mlseg decode test "$last" graph decode --config "$conf/quick-search.yaml"
  kaldi:
    data: copy_data
    mfcc: features train
    mfcc-test: features test
    cmvn: steps/compute_cmvn_stats.sh train && steps/compute_cmvn_stats.sh test
    lang: language
    mono: shortest "$mono_utterances" && steps/train_mono.sh --nj 1 $boost short lang mono
    mono-align: steps/align_si.sh --nj 1 $boost train lang mono mono_ali
    deltas: steps/train_deltas.sh $boost $deltas_size train lang mono_ali deltas
    align: steps/align_si.sh --nj 1 train lang deltas deltas_ali
    lda: steps/train_lda_mllt.sh --splice-opts "$splice" $lda_size train lang deltas_ali lda
    lda-align: steps/align_si.sh --nj 1 --use-graphs true train lang lda lda_ali
    sat: steps/train_sat.sh $sat_size train lang lda_ali sat
    graph: graph sat
    decode: rm -rf sat/decode* && steps/decode_fmllr.sh --nj 1 --skip-scoring true $kaldi_search graph test sat/decode

# Not counted in any time. Kaldi is given the best of these LM weights on the test set.
score:
  kaldi:
    hypotheses: hypotheses sat/decode $kaldi_weights

# Not counted either. Kaldi's unadapted alignment is by a model with no fMLLR, so mlseg needs one too.
unadapted: >-
  mlseg init train segmental0 --earlier hmm --config "$conf/models/multilevel-prob.yaml" &&
  mlseg train train segmental0 segmental --iterations 4

# The training set. Kaldi's unadapted alignment is the pipeline's step `align`.
align:
  mlseg:
    align: mlseg align train segmental ali --no-textgrids --no-confidence --no-sharpen
    align-adapted: mlseg align train adapted ali --no-textgrids --no-confidence --no-sharpen
  kaldi:
    align-adapted: steps/align_fmllr.sh --nj 1 train lang sat sat_ali

# Steps of mlseg's pipeline that are run again on two cores.
scaling: [mfcc, formants, adapted-init, adapted, network, decode]

# On the training set under new ids: once over, and as many times as make 100 hours. The mixtures grow to their full
# size in the first two iterations.
growth:
  tree: mlseg init "$data" "$data-first" --earlier hmm --config "$conf/adapted.yaml"
  em: mlseg train "$data" "$data-first" "$data-trained" --iterations 4

# A synthetic lexicon and trigram, of the size of LibriSpeech's larger pruned model.
large-graph:
  inputs: python "$tools/large_language.py" "$lexicon" large.dict large.arpa
  lang: mlseg lang large-lang --lexicon large.dict
  graph: mlseg graph adapted large-graph --lang large-lang --lm large.arpa

# Every command, on $data, writing into the current folder. $made is the folder of mlseg's pipeline.
commands:
  recipe: recipe demo demo
  subset: subset "$data" data
  validate: validate data
  mfcc: mfcc data --config "$made/train/mfcc.yaml"
  formants: formants data
  perturb: perturb data perturbed
  prepare: prepare folder "$data/table.tsv" prepared
  plot: plot "$wav" plot.png
  begin: begin work
  check: check data --lexicon "$lexicon"
  sentences: sentences data/text sentences.txt
  lang: lang lang --lexicon "$lexicon"
  g2p: g2p "$lexicon" data/text guessed.dict --ids
  lm: lm data/text unigram.arpa --order 1 --lang "$made/lang"
  init: init data first --earlier "$made/segmental" --keep-tree
  train: train data "$made/segmental" trained --iterations 1
  graph: graph "$made/adapted" graph --lm unigram.arpa
  mmi: mmi data "$made/adapted" graph mmi --iterations 1
  network: network data "$made/adapted" network
  align: align data "$made/adapted" aligned
  vowels: vowels data "$made/adapted" vowels
  measure: measure data measured.csv --textgrids aligned
  review: review aligned review.html
  cut: cut data "$made/adapted" cut
  adapt: adapt data "$made/adapted" adapted
  decode: decode data "$made/adapted" graph decode
  transcribe: transcribe "$made/adapted" data --graph graph
  listen: listen "$made/adapted" - --graph graph < "$data/samples.raw"
  lattice: lattice ctm decode
  tune: tune data/text decode "$made/adapted" tuned
  rescorer: rescorer target-noisy data "$made/segmental" rescorer
  rescore: rescore data "$made/adapted" decode rescorer rescored --weight 0.01
  infer: infer data "$made/segmental" inferred
  score: score data/text decode/hyp.txt --details scores/system --results results.tsv --system system
  synth: synth "$made/adapted" said --text "$data/sayable"
  report: report .
  info: info "$made/adapted"
