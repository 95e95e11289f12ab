# Sourced before every step of the benchmark.
set -euo pipefail
export LC_ALL=C.UTF-8 OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1

mlseg() {
  command mlseg "$@" --jobs "$jobs"
}

[ "$side" = kaldi ] || return 0
export LC_ALL=C PATH=$PWD/utils:$kaldi_bin:$PATH

# Kaldi's scripts, less the diagnostics that they run after each stage, which are no part of training or decoding.
link_scripts() {
  rm -rf steps utils
  cp -Rs "$kaldi/egs/wsj/s5/"{steps,utils} .
  for name in steps/diagnostic/analyze_{alignments,lats}.sh; do ln -sf "$(type -P true)" "$name"; done
  : > path.sh
}

copy_data() {
  for part in train test; do
    rm -rf $part && mkdir $part
    for name in wav.scp text utt2spk; do sort "$audio/$part/$name" > $part/$name; done
    utils/utt2spk_to_spk2utt.pl $part/utt2spk > $part/spk2utt
  done
}

features() {
  compute-mfcc-feats --dither=0 --use-energy=false scp:"$1"/wav.scp ark,scp:"$1"/feats.ark,"$1"/feats.scp
}

language() {
  rm -rf dict lang lang_tmp && mkdir dict
  { echo '<UNK> SPN'; awk 'NF > 1 { sub(/\([0-9]+\)$/, "", $1); $1 = $1; print }' "$lexicon"; } | sort -u > dict/lexicon.txt
  printf 'SIL\nSPN\n' > dict/silence_phones.txt
  echo SIL > dict/optional_silence.txt
  echo SIL SPN > dict/extra_questions.txt
  cut -d ' ' -f 2- dict/lexicon.txt | tr ' ' '\n' | sort -u | grep -vx 'SIL\|SPN' > dict/nonsilence_phones.txt
  utils/prepare_lang.sh dict '<UNK>' lang_tmp lang
}

shortest() {
  local count
  count=$(wc -l < train/text)
  rm -rf short
  utils/subset_data_dir.sh --shortest train $(($1 < count ? $1 : count)) short
}

# From the ARPA file, as mlseg's is. The unknown word is no hypothesis for either.
graph() {
  rm -rf lang_test graph && cp -R lang lang_test
  grep -v '^<UNK> ' lang/words.txt > lang_test/known.txt
  gzip -cdf "$lm" | arpa2fst --disambig-symbol='#0' --read-symbol-table=lang_test/known.txt - lang_test/G.fst
  utils/mkgraph.sh lang_test "$1" graph
}

hypotheses() {
  rm -rf decode && mkdir decode
  for weight in "${@:2}"; do
    lattice-best-path --lm-scale="$weight" "ark:gzip -cd $1/lat.1.gz |" ark,t:- |
      utils/int2sym.pl -f 2- lang/words.txt > "decode/hyp-$weight.txt"
  done
}
