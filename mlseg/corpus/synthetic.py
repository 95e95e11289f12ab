"""A synthetic corpus of connected digits from many speakers, made by rule."""

import os
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mlseg.formants.rules import SILENCE, apply_rules, rule_for
from mlseg.formants.waveform import RATE, Voice, synthesise
from mlseg.formats.wav import write_wav
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers

LEXICON = {
    "EIGHT": "EY T",
    "FIVE": "F AY V",
    "FOUR": "F AO R",
    "NINE": "N AY N",
    "OH": "OW",
    "ONE": "W AH N",
    "SEVEN": "S EH V AH N",
    "SIX": "S IH K S",
    "THREE": "TH R IY",
    "TWO": "T UW",
    "ZERO": "Z IH R OW",
}
_PARTS = ("train", "test")
_NOTE = """This speech is synthetic. No person spoke it: mlseg made it by formant synthesis by rule.
Each speaker has a random tract length, pitch, accent, rate and level of background noise.
Error rates on it say nothing about real speech.
"""


def random_voice(rng: np.random.Generator) -> Voice:
    """An adult, from a large man to a small woman."""
    size = rng.uniform()
    return Voice(
        scale=0.92 + 0.3 * size,
        f0=95 * 2.3**size * rng.lognormal(0, 0.12),
        open_quotient=rng.uniform(0.45, 0.8),
        breath=rng.uniform(0.02, 0.2),
        tempo=rng.uniform(0.8, 1.3),
    )


def _speak(words: list[str], voice: Voice, accent: dict[str, Array], rng: np.random.Generator) -> Array:
    phones = [SILENCE]
    for number, word in enumerate(words, 1):
        phones += LEXICON[word].split()
        if number == len(words) or rng.uniform() < 0.2:
            phones.append(SILENCE)
    usual = np.array([rule_for(phone).frames for phone in phones]) / voice.tempo
    durations = np.maximum(3, np.round(usual * rng.lognormal(0, 0.22, len(phones)))).astype(int)
    shifts = np.array([accent[phone] for phone in phones]) * rng.lognormal(0, 0.05, (len(phones), 3))
    controls = apply_rules(phones, list(durations), voice, shifts)
    stress = np.repeat(rng.lognormal(0, 0.3, len(phones)), durations)
    melody = 1 + 0.08 * np.sin(rng.uniform(0, 7) + rng.uniform(0.08, 0.2) * np.arange(len(stress)))
    controls = replace(
        controls,
        f0=controls.f0 * melody * rng.lognormal(0, 0.01, len(stress)),
        voicing=controls.voicing * stress,
        frication=controls.frication * stress,
    )
    return synthesise(controls, voice, rng)


def _record_speaker(folder: Path, utterances: int, seed: int, who: tuple[str, int]) -> str:
    """Write one speaker's audio, and return the lines of their transcript."""
    part, number = who
    rng = np.random.default_rng([seed, _PARTS.index(part), number])
    speaker = f"{part}{number:03d}"
    voice = random_voice(rng)
    accent = {phone: rng.lognormal(0, 0.05, 3) for phone in [SILENCE, *" ".join(LEXICON.values()).split()]}
    noise_level, noise_colour = 10 ** (-rng.uniform(8, 35) / 20), rng.uniform(0, 1)
    (folder / part / speaker).mkdir(parents=True)
    lines = []
    for take in range(utterances):
        words = [str(word) for word in rng.choice(list(LEXICON), rng.integers(3, 8))]
        speech = _speak(words, voice, accent, rng)
        noise = rng.random(len(speech) + 1, np.float32) - 0.5
        noise = noise[1:] + noise_colour * noise[:-1]
        sound = speech + noise * (noise_level * speech.std() / noise.std())
        samples = (sound * (16000 / np.abs(sound).max())).astype(np.int16)
        write_wav(folder / part / speaker / f"{speaker}-{take:03d}.wav", samples, RATE)
        lines.append(f"{speaker}-{take:03d} {' '.join(words)}\n")
    return "".join(lines)


def make_demo_corpus(
    folder: Path,
    workers: Workers,
    *,
    train_speakers: int = 20,
    test_speakers: int = 10,
    utterances: int = 10,
    seed: int = 0,
) -> None:
    """Fill a new or empty folder with a corpus. Each speaker says `utterances` strings of digits, of about 2.4 s.

    It holds `PART/SPEAKER/UTTERANCE.wav` and `PART/text` for the parts `train` and `test`, and `lexicon.txt`.
    """
    if folder.exists() and any(folder.iterdir()):
        raise MlsegError(f"{folder}: this folder is not empty; choose a new one for the demo corpus")
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
        made = Path(scratch) / "corpus"
        record = partial(_record_speaker, made, utterances, seed)
        for part, speakers in zip(_PARTS, (train_speakers, test_speakers), strict=True):
            (made / part).mkdir(parents=True)
            text = "".join(workers.map(record, [(part, number) for number in range(speakers)]))
            (made / part / "text").write_text(text, "utf-8")
        (made / "lexicon.txt").write_text("".join(f"{word} {phones}\n" for word, phones in LEXICON.items()), "utf-8")
        (made / "README.txt").write_text(_NOTE, "utf-8")
        if folder.exists():
            folder.rmdir()
        os.replace(made, folder)
