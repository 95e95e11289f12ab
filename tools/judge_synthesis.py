"""Judge `mlseg synth` with two outside tools: pocketsphinx's English model hears it, and Praat measures its formants.

Usage: python tools/judge_synthesis.py MODEL [--strings N]
MODEL must know the English digits, as recipes/an4 and recipes/demo leave it. Needs the `peers` extra.
"""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import parselmouth
import pocketsphinx
import soundfile
import soxr

from mlseg import stages
from mlseg.language.wer import align_words

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
GRAMMAR = f"#JSGF V1.0; grammar digits; public <string> = ({' | '.join(DIGITS)})+;"
VOWELS = {"AA", "AE", "AH", "AO", "AW", "AY", "EH", "ER", "EY", "IH", "IY", "OW", "OY", "UH", "UW"}


def digit_accuracy(folder: Path, strings: dict[str, list[str]]) -> float:
    """One less the word error rate, so insertions count against it."""
    decoder = pocketsphinx.Decoder(lm=None, loglevel="FATAL")
    decoder.add_jsgf_string("digits", GRAMMAR)
    decoder.activate_search("digits")
    errors = 0
    for key, said in strings.items():
        samples, rate = soundfile.read(folder / f"{key}.wav", dtype="int16")
        decoder.start_utt()
        decoder.process_raw(
            (samples if rate == 16000 else soxr.resample(samples, rate, 16000)).tobytes(), full_utt=True
        )
        decoder.end_utt()
        heard = decoder.hyp().hypstr.split() if decoder.hyp() else []
        errors += sum(one != other for one, other in align_words(said, heard))
    return 1 - errors / sum(map(len, strings.values()))


def vowel_formants(folder: Path) -> np.ndarray:
    """Praat's F1 to F3, by Burg's method at its default settings, in every frame of every vowel."""
    times = defaultdict(list)
    with (folder / "tracks.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["phone"] in VOWELS:
                times[row["utt"]].append(float(row["time"]))
    measured = []
    for key, moments in times.items():
        track = parselmouth.Sound(str(folder / f"{key}.wav")).to_formant_burg()
        measured += [[track.get_value_at_time(number, time) for number in (1, 2, 3)] for time in moments]
    return np.array(measured)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--strings", type=int, default=60, help="random strings of five digits")
    parser.add_argument("--seed", type=int, default=0, help="seed for choosing the digits")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    strings = {f"s{number:04d}": rng.choice(DIGITS, 5).tolist() for number in range(options.strings)}
    with tempfile.TemporaryDirectory() as scratch:
        text, said = Path(scratch) / "text", Path(scratch) / "said"
        text.write_text("".join(f"{key} {' '.join(words)}\n" for key, words in strings.items()))

        def say(**settings: Any) -> Path:
            stages.synth(options.model, said, text=text, **settings)
            return said

        for name, settings in (
            ("mean", {}),
            ("sample", {"seed": 1}),
            ("sample, spread 0.5", {"seed": 1, "spread": 0.5}),
        ):
            print(
                f"{name}: pocketsphinx gets {digit_accuracy(say(**settings), strings):.1%} of {5 * len(strings)} digits"
            )
        plain = vowel_formants(say())
        for scale in (1.1, 0.9):
            moves = np.nanmedian(vowel_formants(say(formant_scale=scale)) / plain, axis=0) - 1
            print(f"formant scale {scale}: Praat's F1, F2, F3 move by", ", ".join(f"{move:+.1%}" for move in moves))


if __name__ == "__main__":
    main()
