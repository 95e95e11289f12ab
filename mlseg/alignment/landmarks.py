"""Acoustic landmarks: how much each instant looks like the boundary between two kinds of sound.

A convolutional network turns the fine spectra into a few *cues* for each 5 ms. Each pair of kinds has weights on the
cues, which give a log score. The network has seen no human marks; `tools/train_ready_model` trains it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.features.fine_spectra import BANDS
from mlseg.formats.bundle import Arrays, expect, nest, read_bundle, require, unnest, within, write_bundle
from mlseg.language.lexicon import SILENCE
from mlseg.language.phonetics import Sound, sounds_of
from mlseg.nn.convolution import ConvolutionalNetwork
from mlseg.runtime.jit import Array

LANDMARKS_FILE = Path(__file__).with_name("weights") / "landmarks.npz"
KINDS = (
    *("pause", "vowel", "glide", "lateral", "rhotic", "tap", "nasal", "voiceless stop", "voiced stop", "affricate"),
    *("voiceless fricative", "voiced fricative", "h", "glottal", "unknown"),
)
_FRAMES_AT_ONCE = 2048  # so that the network's work stays in the cache


def kind_of(sound: Sound) -> int:
    """Its place in `KINDS`."""
    if sound.manner == "liquid":
        return KINDS.index("rhotic" if sound.segments[0].letter in "ɹɻ" else "lateral")
    voicing = "voiced" if sound.voiced else "voiceless"
    return KINDS.index(sound.manner if sound.manner in KINDS else f"{voicing} {sound.manner}")


def kinds_of(phones: Sequence[str]) -> Array:
    """For each of a model's phones."""
    kinds = np.array([kind_of(sound) for sound in sounds_of(phones)])
    kinds[SILENCE] = KINDS.index("pause")
    return kinds


class Landmarks(NamedTuple):
    network: ConvolutionalNetwork
    weights: Array  # (kinds, kinds, cues)

    def cues(self, spectra: Array) -> Array:
        """(frames, cues). The first and last spectra are taken to go on."""
        reach = self.network.reach
        padded = np.pad(spectra, ((reach, reach), (0, 0)), "edge")
        blocks = (padded[at : at + _FRAMES_AT_ONCE + 2 * reach] for at in range(0, len(spectra), _FRAMES_AT_ONCE))
        return np.concatenate([self.network.forward(block) for block in blocks])

    def to_arrays(self) -> Arrays:
        return nest("network", self.network.to_arrays()) | {"weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Landmarks:
        network = ConvolutionalNetwork.from_arrays(unnest("network", arrays))
        expect("weights", weights := arrays["weights"], "f4", len(KINDS), len(KINDS), network.sizes[-1])
        within("the network's weights", np.append(network.parameters, weights), -1e4, 1e4)
        within("the network's spacings", np.array(network.spacings), 1, 1000)
        require(network.sizes[0] == BANDS and network.spacings, "its network takes other spectra")
        return cls(network, weights)


def write_landmarks(path: Path, landmarks: Landmarks) -> None:
    write_bundle(path, "landmark network", {}, landmarks.to_arrays())


def read_landmarks(path: Path = LANDMARKS_FILE) -> Landmarks:
    with read_bundle(path, "landmark network") as (_, arrays):
        return Landmarks.from_arrays(arrays)
