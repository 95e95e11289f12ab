"""Words invented in noise and music, and the error rate of speech that is padded with them or is very quiet.

Example: python tools/benchmark non-speech work/an4/final work/an4/data/test

DATA is a data directory with transcripts. Each condition is recognised by `transcribe`, where every file stands alone,
and by `mfcc` and `decode`, which know the speakers. It needs sox. See docs/speech.md.
"""

import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import soundfile
from _other_sounds import RATE, SECONDS, clips
from _shared import EXISTING, MLSEG, header, read_rows, row

from mlseg.features.audio import read_audio
from mlseg.formats.datadir import read_data, read_transcripts
from mlseg.language.wer import edit_distance

QUIET = 10 ** (-30 / 20)
CONDITIONS = (
    "none",
    "clean",
    "padded",
    "quiet",
    "quiet-24",
    "alternating",
    "pairs",
    "quiet-pairs",
    "joined",
    "surrounded",
)


class Sound(NamedTuple):
    name: str
    speaker: str
    words: tuple[str, ...]
    samples: np.ndarray


def level(rng, low: float, high: float) -> float:
    return 10 ** (rng.uniform(low, high) / 20)


def joined(said: list[Sound]) -> Iterator[Sound]:
    """Up to a quarter of a minute of each speaker, or one utterance if that is longer."""
    speakers = defaultdict(list)
    for each in said:
        own = speakers[each.speaker]
        if not own or sum(len(part.samples) for part in [*own, each]) < 15 * RATE:
            own.append(each)
    for speaker, own in speakers.items():
        yield Sound(speaker, speaker, sum((each.words for each in own), ()), np.hstack([each.samples for each in own]))


def sounds(condition: str, said: list[Sound], others: dict[str, np.ndarray], seed: int) -> Iterator[Sound]:
    rng, noises = np.random.default_rng(seed), list(others.values())
    if condition == "none":  # from one bit to nearly full scale
        yield from (Sound(name, name, (), samples * level(rng, 0, 76)) for name, samples in others.items())
        return
    for number, each in enumerate(joined(said) if condition in ("joined", "surrounded") else said):
        parts = [each.samples]
        if condition == "padded":
            before, after = (noises[index] * level(rng, -50, 5) for index in rng.integers(len(noises), size=2))
            parts = [before * each.samples.std(), each.samples, after * each.samples.std()]
        elif condition == "surrounded":
            before, after = rng.normal(0, level(rng, -6, 20), (2, 120 * RATE))
            parts = [before, each.samples, after]
        elif condition in ("quiet", "quiet-24") or (condition == "alternating" and number % 2):
            parts = [QUIET * each.samples]
        elif condition.endswith("pairs"):
            first = said[(number + len(said) // 2) % len(said)]
            parts = [first.samples, each.samples * (QUIET if condition == "quiet-pairs" else 1)]
            each = each._replace(speaker=f"{first.speaker}+{each.speaker}", words=first.words + each.words)
        yield each._replace(samples=np.hstack(parts))


def mlseg(*arguments: object) -> str:
    done = subprocess.run([*MLSEG, *map(str, arguments), "--jobs", "1"], capture_output=True, text=True)
    if done.returncode:
        raise click.ClickException(done.stderr)
    return done.stdout


def measure(condition: str, model: Path, made: Iterator[Sound], work: Path) -> str:
    audio, data, truth, tables = work / "audio", work / "data", {}, defaultdict(str)
    audio.mkdir()
    data.mkdir()
    for name, speaker, words, samples in made:
        bits = 24 if condition == "quiet-24" else 16
        rounded = np.round(samples.clip(-32768, 32767) * 2.0 ** (bits - 16)).astype(np.int32) << (32 - bits)
        soundfile.write(audio / f"{name}.wav", rounded, RATE, f"PCM_{bits}")
        truth[name] = words
        for table, value in {"wav.scp": audio / f"{name}.wav", "utt2spk": speaker, "text": " ".join(words)}.items():
            tables[table] += f"{name} {value}\n"
    for table, text in tables.items():
        (data / table).write_text(text, "utf-8")
    transcribed = {name: words for name, *words in map(str.split, mlseg("transcribe", model, audio).splitlines())}
    mlseg("mfcc", data, "--config", model / "mfcc.yaml")
    mlseg("decode", data, model, model, work / "decode")
    total, cells = sum(map(len, truth.values())), []
    for heard in (transcribed, read_transcripts(work / "decode/hyp.txt")):
        errors = sum(edit_distance(words, heard.get(name, ())) for name, words in truth.items())
        invented = ", ".join(name for name in truth if heard.get(name))
        cells.append(f"{errors} ({100 * errors / total:.2f}%)" if total else f"{errors} {invented:.80}")
    suspects: object = ""
    if condition in ("joined", "surrounded"):
        mlseg("align", data, model, work / "aligned")
        suspects = len(read_rows(work / "aligned/suspects.csv"))
    return row(condition, len(truth), total, *cells, suspects)


@click.command(help=__doc__)
@click.argument("model", type=EXISTING)
@click.argument("data", type=EXISTING)
@click.option("--only", multiple=True, type=click.Choice(CONDITIONS), help="Measure this condition; may be repeated.")
@click.option("--stride", default=1, help="Use every Nth utterance.")
@click.option("--minutes", default=30, help="How much non-speech to make.")
@click.option("--seed", default=0)
def main(model: Path, data: Path, only: tuple[str, ...], stride: int, minutes: int, seed: int) -> None:
    said = [Sound(u.id, u.speaker, u.words or (), read_audio(u, RATE)) for u in read_data(data)[::stride]]
    conditions = only or CONDITIONS
    others = clips(minutes * 60 // SECONDS, seed) if {"none", "padded"} & set(conditions) else {}
    print(header("Condition", "Files", "Words", "Errors, `transcribe`", "Errors, `decode`", "Suspects in `align`"))
    for condition in conditions:
        with tempfile.TemporaryDirectory() as work:
            print(measure(condition, model, sounds(condition, said, others, seed), Path(work)), flush=True)


if __name__ == "__main__":
    main()
