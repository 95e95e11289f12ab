"""Speech and other sounds as fine power spectra, in which they are later filtered, stretched and mixed."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sounds
from scipy import ndimage

from mlseg.corpus.synthetic import make_demo_corpus
from mlseg.features.audio import read_audio, utterances_from_files
from mlseg.features.cepstra import MfccSettings, frame_count, mel_filters
from mlseg.features.spectrum import PowerSpectrum
from mlseg.formats.archive import read_entry, read_index
from mlseg.formats.datadir import read_data
from mlseg.language.lexicon import SILENCE
from mlseg.model.alignment import COLUMNS, phones_of
from mlseg.model.model import read_model
from mlseg.runtime.workers import Workers

_SPECTRUM = PowerSpectrum(sounds.RATE)
_FILTERS = mel_filters(MfccSettings(num_mel_bins=56, low_freq=0), _SPECTRUM.frequencies).astype(np.float32)
CENTRES = _FILTERS @ _SPECTRUM.frequencies / _FILTERS.sum(1)
_LANGUAGES = ("en-us", "de", "fr", "es", "ru", "ar", "hi", "cmn", "vi", "sw", "tr", "fi", "ka", "ta", "pl", "am")
_VARIANTS = ("m1", "m3", "m7", "f1", "f2", "f4", "klatt", "whisper", "whisperf", "croak")


class Said(NamedTuple):
    power: np.ndarray
    spoken: np.ndarray  # whether each frame is in a word


def power_of(samples):
    """(frames, bands + 1): the power in each band, then the frame's energy."""
    bands, energy = _SPECTRUM.band_energies(samples, frame_count(len(samples), sounds.RATE), _FILTERS)
    return np.column_stack([bands.T, energy])


def generated(makers, count, rng):
    """Clips whose mean energy is one."""
    clips = (power_of(makers[number % len(makers)](rng).astype(np.float32)) for number in range(count))
    return [clip / clip[:, -1].mean() + np.float32(1e-14) for clip in clips if clip[:, -1].any()]


def recorded(work, most, rng):
    """Up to `most` utterances of a recipe's work folder, labelled by its alignments. Held-out speakers are left out."""
    model = work / "exp/segmental/trained"
    tree, alignments = read_model(model).tree, read_index(model / "ali.scp")
    utterances, bank = [each for each in read_data(work / "data/fit") if each.id in alignments], []
    for index in rng.permutation(len(utterances))[:most]:
        phones = phones_of(read_entry(alignments[utterances[index].id]).reshape(-1, COLUMNS), tree)
        spoken = (phones.phone != SILENCE).repeat(phones.frames)
        bank.append(Said(power_of(read_audio(utterances[index], sounds.RATE))[: len(spoken)], spoken))
    return [each for each in bank if each.spoken.any()]


def synthetic(count, rng):
    """The demo corpus's digits, and espeak-ng's numbers in many languages. Their backgrounds are steady."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        make_demo_corpus(folder, Workers(), train_speakers=count // 2, test_speakers=1, utterances=1, seed=77)
        for number in range(count):
            voice = f"{rng.choice(_LANGUAGES)}+{rng.choice(_VARIANTS)}"
            text = ", ".join(str(int(sounds.between(rng, 1, 1e4))) for _ in range(rng.integers(1, 4)))
            options = ["-v", voice, "-s", str(rng.integers(110, 210)), "-p", str(rng.integers(20, 100))]
            subprocess.run(["espeak-ng", *options, "-w", folder / f"{number}.wav", text], check=True)
        powers = [power_of(read_audio(u, sounds.RATE)) for u in utterances_from_files(sorted(folder.rglob("*.wav")))]
    bank = []
    for power in powers:
        loud = power[:, -1] > max(2 * np.percentile(power[:, -1], 3), 1e-4 * power[:, -1].max())
        bank.append(Said(power, ndimage.binary_closing(loud, np.ones(9)) | loud))
    return [each for each in bank if each.spoken.any()]
