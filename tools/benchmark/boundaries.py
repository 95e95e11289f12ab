"""Compare mlseg's and Kaldi's vowel boundaries with the human marks on Hillenbrand's /hVd/ words.

CORPUS has audio/ID.flac and vowels.csv (utt,speaker,word,start,end). Both toolkits
are trained on the same files, speakers, words and lexicon, and neither sees a mark. What WORK has is used again.
"""

import os
import subprocess

import click
import numpy as np
import soundfile
from _hillenbrand import read_spans
from _shared import EXISTING, OUTPUT, header, read_rows, row

from mlseg import stages
from mlseg.formats.ctm import seconds
from mlseg.runtime.settings import bundled

VOWELS = {
    "HAD": "AE", "HOD": "AA", "HAWED": "AO", "HEAD": "EH", "HAYED": "EY", "HEARD": "ER",
    "HID": "IH", "HEED": "IY", "HOED": "OW", "HOOD": "UH", "HUD": "AH", "WHO'D": "UW",
}  # fmt: skip
KALDI_SYSTEMS = {"mono": "monophone", "tri1": "triphone", "tri2": "LDA + MLLT", "tri3": "SAT"}
KALDI_RECIPE = """
ln -sfn "$1/steps" steps; ln -sfn "$1/utils" utils
mkdir -p conf data/dict data/train; : > path.sh
printf -- '--use-energy=false\\n' > conf/mfcc.conf
cp ../data/{wav.scp,text,utt2spk,spk2utt} data/train
{ cat ../lexicon.txt; echo '<UNK> SPN'; } > data/dict/lexicon.txt
cut -d' ' -f2- ../lexicon.txt | tr ' ' '\\n' | sort -u > data/dict/nonsilence_phones.txt
printf 'SIL\\nSPN\\n' > data/dict/silence_phones.txt; echo SIL > data/dict/optional_silence.txt
utils/prepare_lang.sh data/dict '<UNK>' data/tmp data/lang
steps/make_mfcc.sh --nj 1 data/train; steps/compute_cmvn_stats.sh data/train
align() {
  steps/align_$1.sh --nj 1 data/train data/lang exp/$2 exp/$2_ali
  ali-to-phones --ctm-output exp/$2/final.mdl "ark:gunzip -c exp/$2_ali/ali.1.gz |" - |
    utils/int2sym.pl -f 5 data/lang/phones.txt > $2.ctm
}
steps/train_mono.sh --nj 1 data/train data/lang exp/mono; align si mono
steps/train_deltas.sh 200 2000 data/train data/lang exp/mono_ali exp/tri1; align si tri1
steps/train_lda_mllt.sh 200 2000 data/train data/lang exp/tri1_ali exp/tri2; align si tri2
steps/train_sat.sh 200 2000 data/train data/lang exp/tri2_ali exp/tri3; align fmllr tri3
"""


def prepare(corpus, work, marks):
    for mark in marks:
        key, folder = mark["utt"], work / "audio" / mark["speaker"]
        folder.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{key}.wav", *soundfile.read(corpus / f"audio/{key}.flac", dtype="int16"))
        (folder / f"{key}.txt").write_text(mark["word"])
    (work / "lexicon.txt").write_text("".join(f"{word} HH {vowel} D\n" for word, vowel in VOWELS.items()))
    stages.prepare("folder", work / "audio", work / "data")


def train(work, jobs):
    """The recipes' steps up to the speaker-adapted segmental model."""
    data, models = work / "data", bundled("conf") / "models"
    stages.mfcc(data, jobs=jobs)
    stages.formants(data, jobs=jobs)
    stages.lang(work / "lang", lexicon=work / "lexicon.txt")
    for name, options in {
        "start": {"lang": work / "lang", "config": models / "start.yaml"},
        "hmm": {"earlier": work / "start", "config": models / "hmm-full.yaml"},
        "segmental": {"earlier": work / "hmm", "keep_tree": True, "config": models / "multilevel-prob.yaml"},
    }.items():
        stages.init(data, work / f"{name}0", jobs=jobs, **options)
        stages.train(data, work / f"{name}0", work / name, jobs=jobs)
    stages.train(data, work / "segmental", work / "adapted", adapt=True, jobs=jobs)


def train_kaldi(scripts, folder):
    folder.mkdir(exist_ok=True)
    paths = [scripts / "utils", scripts / "utils/parallel", os.environ.get("MLSEG_PEERS", "."), os.environ["PATH"]]
    environment = os.environ | {"PATH": os.pathsep.join(map(str, paths)), "LC_ALL": "C"}
    with (folder / "log").open("w") as log:
        command = ["bash", "-ec", KALDI_RECIPE, "kaldi", scripts]
        subprocess.run(command, cwd=folder, env=environment, stdout=log, stderr=log, check=True)


def print_errors(name, ctm, marks, shift=0.0):
    spans = {
        key: (float(start) + shift, float(start) + float(length) + shift)
        for key, _, start, length, phone, *_ in map(str.split, ctm.read_text().splitlines())
        if phone.partition("_")[0].rstrip("012") in VOWELS.values()
    }
    errors = 1000 * np.abs([np.subtract(spans[key], marked) for key, marked in marks.items() if key in spans])
    means = (f"{mean:.1f}" for mean in (*errors.mean(0), errors.mean()))
    print(row(name, len(errors), *means, f"{(errors <= 20).mean():.0%}"))


@click.command(help=__doc__)
@click.argument("corpus", type=EXISTING)
@click.argument("work", type=OUTPUT)
@click.option(
    "--kaldi",
    type=EXISTING,
    help="Kaldi's egs/wsj/s5. Its programs must be on $PATH or $MLSEG_PEERS.",
)
@click.option("--jobs", type=int)
def main(corpus, work, kaldi, jobs):
    marks = read_spans(corpus)
    if not (work / "data/wav.scp").exists():
        prepare(corpus, work, read_rows(corpus / "vowels.csv"))
    if kaldi and not (work / "kaldi/tri3.ctm").exists():
        train_kaldi(kaldi, work / "kaldi")
    if not (work / "adapted/model.npz").exists():
        train(work, jobs)
    print(header("Aligner", "Vowels", "Start, ms", "End, ms", "Mean, ms", "Within 20 ms"))
    for system, name in KALDI_SYSTEMS.items() if kaldi else ():
        print_errors(f"Kaldi, {name}", work / f"kaldi/{system}.ctm", marks)
        print_errors(f"Kaldi, {name}, 7.5 ms later", work / f"kaldi/{system}.ctm", marks, seconds(1) - 0.01)
    for name, model, sharpen in (
        ("mlseg, `--no-sharpen`", work / "adapted", False),
        ("mlseg", work / "adapted", True),
        ("mlseg, `english`", "english", True),
    ):
        stages.align(work / "data", model, work / "ali", textgrids=False, sharpen=sharpen, jobs=jobs)
        print_errors(name, work / "ali/phones.ctm", marks)


if __name__ == "__main__":
    main()
