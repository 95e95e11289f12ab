"""Judge `mlseg synth` with two outside tools: pocketsphinx's English model hears it, and Praat measures its formants.

MODEL must know the English digits, as recipes/an4 and recipes/demo leave it. Needs the `peers` extra.
"""

import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import click
import numpy as np
import parselmouth
import pocketsphinx
import soundfile
import soxr
from _shared import EXISTING, header, read_rows, row, slashed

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
    for frame in read_rows(folder / "tracks.csv"):
        if frame["phone"] in VOWELS:
            times[frame["utt"]].append(float(frame["time"]))
    measured = []
    for key, moments in times.items():
        track = parselmouth.Sound(str(folder / f"{key}.wav")).to_formant_burg()
        measured += [[track.get_value_at_time(number, time) for number in (1, 2, 3)] for time in moments]
    return np.array(measured)


@click.command(help=__doc__)
@click.argument("model", type=EXISTING)
@click.option("--strings", "count", default=60, show_default=True, help="Random strings of five digits.")
@click.option("--seed", default=0, show_default=True, help="Seed for choosing the digits.")
def main(model: Path, count: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    strings = {f"s{number:04d}": rng.choice(DIGITS, 5).tolist() for number in range(count)}
    with tempfile.TemporaryDirectory() as scratch:
        text, said = Path(scratch) / "text", Path(scratch) / "said"
        text.write_text("".join(f"{key} {' '.join(words)}\n" for key, words in strings.items()))

        def say(**settings: Any) -> Path:
            stages.synth(model, said, text=text, **settings)
            return said

        print(header("Trajectory", f"pocketsphinx's accuracy on {5 * count} digits"))
        ways = {"mean": {}, "sample": {"seed": 1}, "sample, spread 0.5": {"seed": 1, "spread": 0.5}}
        for name, settings in ways.items():
            print(row(name, f"{digit_accuracy(say(**settings), strings):.1%}"))
        print(header("Formant scale", "Movement of Praat's F1 / F2 / F3"))
        plain = vowel_formants(say())
        for scale in (1.1, 0.9):
            moves = np.nanmedian(vowel_formants(say(formant_scale=scale)) / plain, axis=0) - 1
            print(row(str(scale), slashed(moves, "+.1%")))


if __name__ == "__main__":
    main()
