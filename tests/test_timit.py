"""TIMIT's layout, filled with synthetic speech."""

import numpy as np
import pytest
import soundfile
from test_recipes import recipe, results

from mlseg.corpus.readers.timit import CLASS_OF
from mlseg.corpus.synthetic import random_voice
from mlseg.formants.rules import apply_rules
from mlseg.formants.waveform import RATE, synthesise
from mlseg.formats.datadir import read_transcripts
from mlseg.runtime.settings import bundled

RULE_OF = {"h#": "SIL", "pau": "SIL", "ao": "AO", "ix": "IH", "axr": "ER", "iy": "IY", "zh": "SH", "s": "S", "em": "M"}
SYLLABLES = [(one, two) for one in ("zh", "s", "em") for two in ("ao", "ix", "axr", "iy")]


def record(folder, sentences, rng, case=str.upper):
    folder.mkdir(parents=True)
    voice = random_voice(rng)
    for name in sentences:
        phones = ["h#", *rng.choice(SYLLABLES, 4).ravel(), "pau", *rng.choice(SYLLABLES, 3).ravel(), "h#"]
        frames = rng.integers(8, 16, len(phones))
        sound = synthesise(apply_rules([RULE_OF[phone] for phone in phones], frames, voice), voice, rng)
        sound = 0.5 * sound / np.abs(sound).max() + rng.normal(0, 0.002, len(sound))
        soundfile.write(folder / case(f"{name}.wav"), sound, RATE, "PCM_16", format="NIST")
        rows = zip(160 * (frames.cumsum() - frames), 160 * frames.cumsum(), phones, strict=True)
        (folder / case(f"{name}.phn")).write_text("".join(f"{start} {end} {phone}\n" for start, end, phone in rows))


def test_sixty_phones_fold_into_the_recipes_thirty_nine():
    lexicon = read_transcripts(bundled("recipes") / "timit/lexicon.txt")
    assert (len(CLASS_OF), len(lexicon)) == (60, 39)
    assert set(CLASS_OF.values()) == set(lexicon)


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_prepare_folds_phones_and_keeps_the_core_test_set(run, tmp_path, case):
    rng, source, data = np.random.default_rng(0), tmp_path / "ldc", tmp_path / "data"
    for speaker in ("mdab0", "mxyz0"):
        record(source / case(f"timit/test/dr1/{speaker}"), ["sa1", "si9"], rng, case)
    labels = source / case("timit/test/dr1/mdab0/si9.phn")
    labels.write_text("0 9 h#\n9 20 q\n20 30 ax-h\n30 40 kcl\n40 50 k\n")
    run("prepare", "timit", source, data, "--part", "test")
    assert read_transcripts(data / "text") == {"mdab0_si9": ("pau", "ah", "pau", "k")}
    run("prepare", "timit", source, data, "--part", "complete-test")
    assert list(read_transcripts(data / "text")) == ["mdab0_si9", "mxyz0_si9"]
    assert "no TRAIN folder" in run("prepare", "timit", source, data, "--part", "train", fails=True).output
    labels.write_text("0 9 h#\n9 20 xx\n")
    assert f"{labels}:2" in run("prepare", "timit", source, data, "--part", "test", fails=True).output


def test_the_recipe_recognises_phones(tmp_path):
    rng = np.random.default_rng(1)
    for folder in [f"TRAIN/DR1/MAA{letter}0" for letter in "ABCDEFGHIJ"] + ["TEST/DR1/MDAB0", "TEST/DR2/FPAS0"]:
        record(tmp_path / "TIMIT" / folder, [f"sx{number}" for number in range(5)], rng)
    recipe("timit", tmp_path / "work", "--corpus", tmp_path / "TIMIT", "--no-baselines", "--no-perturb", "--no-network")
    (row,) = results(tmp_path / "work").values()
    assert row["words"] == 170
    assert row["wer"] < 15
