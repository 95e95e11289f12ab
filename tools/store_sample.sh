#!/usr/bin/env bash
# Makes tests/stored/NAME from synthetic speech: a tiny model, encoder, graph, lattice and alignment in today's formats.
# Add one when a format's version rises. Never remake that of a release: it proves that users' files still open.
set -euo pipefail
stored=$(cd "$(dirname "$0")/.." && pwd)/tests/stored/${1:?Usage: $0 NAME}
conf=$(cd "$(dirname "$0")/../conf" && pwd)
tests=${stored%/stored/*}
mkdir -p "${stored%/*}" && mkdir "$stored"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

mlseg prepare demo audio all --part train
mlseg subset all train --hold-out 0.3
mlseg mfcc train
mlseg formants train

# The encoder has random weights. Words are spelt, and made-up ones give the graph enough to learn spelling from.
PYTHONPATH=$tests${PYTHONPATH:+:$PYTHONPATH} python -c '
import checkpoint, itertools, pathlib
checkpoint.random_whisper(pathlib.Path("whisper"), width=32)
print("\n".join("ONE " + "".join(word) for word in itertools.product("ENOST", repeat=3)))' > more.txt
mlseg fetch whisper --out encoder
mlseg encode train encoder
mlseg sentences train/text all.txt --more more.txt
mlseg lang lang --text all.txt
mlseg init train hmm --lang lang --config "$conf/models/start.yaml"
mlseg init train first --earlier hmm --lda-dimension 10 --leaves 60 --variability 1 --free-dimensions 0 \
  --max-components 1 --silence-components 2 --mapping-classes broad --max-duration 6 --encoded --encoded-dimension 4
mlseg train train first adapted --adapt --iterations 4
mlseg network train adapted model --width 24 --layers 1 --epochs 30 --copies 0
mlseg lm all.txt lm.arpa --order 2
mlseg graph model graph --lm lm.arpa

mkdir one
head -n 1 audio/test/text > one/text
read -r key _ < one/text
python -c 'import soundfile, sys; soundfile.write(sys.argv[2], *soundfile.read(sys.argv[1], dtype="int16"))' \
  audio/test/*/"$key.wav" one/synthetic.flac
echo "$key synthetic.flac" > one/wav.scp
mlseg mfcc one --config model/mfcc.yaml
mlseg encode one encoder
mlseg decode one model graph decode

cp model/{model.npz,mfcc.yaml} graph/graph.npz encoder/encoder.npz one/{text,wav.scp,synthetic.flac} "$stored"
cp decode/{{lat,ali}.{ark,seal},words.txt,weights.yaml} "$stored"
for name in lat ali; do sed "s| .*/| |" "decode/$name.scp" > "$stored/$name.scp"; done
