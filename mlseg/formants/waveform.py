"""A formant synthesiser: control tracks in, a waveform out.

Voicing and aspiration drive a cascade of resonators, as in Klatt's design. Frication has a resonator of its own.
"""

import math
from dataclasses import dataclass

import numpy as np

from mlseg.runtime.jit import Array, kernel

RATE, FRAME_RATE = 16000, 100
_NASAL_POLE = 270.0


@dataclass(frozen=True)
class Voice:
    """A speaker. The defaults are a man's."""

    scale: float = 1.0  # formant frequencies relative to those of a 17.5 cm tract
    f0: float = 115.0
    open_quotient: float = 0.6
    breath: float = 0.05  # aspiration that goes with voicing
    tempo: float = 1.0


@dataclass(frozen=True)
class Controls:
    """What drives the synthesiser, with a row for each 10 ms. Frequencies are in Hz, and amplitudes near 1 are loud."""

    formants: Array  # (frames, n); the resonances above these are those of a uniform tube
    bandwidths: Array  # (frames, n)
    f0: Array
    voicing: Array
    aspiration: Array
    frication: Array
    frication_centre: Array
    frication_width: Array
    nasality: Array  # 0 to 1


@kernel
def resonate(signal: Array, first: Array, second: Array) -> None:
    """Pass `signal` in place through a cascade of two-pole filters, each with a gain of 1 at 0 Hz.

    The coefficients have a row for each frame, and glide between frame centres, since a step would be a click.
    """
    frames, filters = first.shape
    hop = len(signal) // frames
    last, before = np.zeros(filters), np.zeros(filters)
    for n in range(len(signal)):
        place = max((n + 0.5) / hop - 0.5, 0.0)
        left = int(place)
        right, share = min(left + 1, frames - 1), place - left
        value = signal[n] + 1e-20  # keeps a dying resonance clear of slow denormal numbers
        for k in range(filters):
            one = first[left, k] + share * (first[right, k] - first[left, k])
            two = second[left, k] + share * (second[right, k] - second[left, k])
            value = (1 - one - two) * value + (one * last[k] + two * before[k])
            before[k] = last[k]
            last[k] = value
        signal[n] = value


def resonators(frequency: Array, bandwidth: Array) -> tuple[Array, Array]:
    """The coefficients for `resonate`."""
    radius = np.exp(-math.pi / RATE * bandwidth)
    return 2 * radius * np.cos(2 * math.pi / RATE * frequency), -(radius**2)


def upsample(track: Array, factor: int) -> Array:
    """Linear interpolation between frame centres."""
    padded = np.concatenate([track[:1], track, track[-1:]])
    offset = (np.arange(factor) + 0.5) / factor - 0.5
    weights = np.array([np.maximum(-offset, 0), 1 - np.abs(offset), np.maximum(offset, 0)], np.float32)
    return (np.array([padded[:-2], track, padded[2:]], np.float32).T @ weights).reshape(-1)


def glottal_pulses(f0: Array, open_quotient: float) -> Array:
    """The derivative of the flow t²(1 - t) through the glottis, for an F0 given at each sample."""
    cycles = np.cumsum(f0 / RATE, dtype=np.float64)
    opening = np.minimum((cycles - np.floor(cycles)).astype(np.float32) / float(open_quotient), 1)
    return np.diff(opening * opening * (1 - opening), prepend=np.float32(0)) * (float(open_quotient) * RATE / f0)


def _tract(controls: Controls, voice: Voice) -> tuple[Array, Array]:
    """Frequencies and bandwidths of the nasal pole and of every resonance below the Nyquist frequency."""
    frames, given = controls.formants.shape
    # Resonances that fill the rest of the band evenly leave the spectrum untilted.
    count = max(0, round(RATE / 2000 / voice.scale) - given)
    higher = np.linspace(1000 * given * voice.scale, RATE / 2, 2 * count + 1)[1::2]
    frequency = np.hstack([np.full((frames, 1), _NASAL_POLE), controls.formants, np.tile(higher, (frames, 1))])
    bandwidth = np.hstack([np.full((frames, 1), 100.0), controls.bandwidths, np.tile(0.09 * higher, (frames, 1))])
    return np.minimum(frequency, 0.49 * RATE), bandwidth


def synthesise(controls: Controls, voice: Voice, rng: np.random.Generator) -> Array:
    """Float32 samples at 16 kHz, 160 for each frame. Vowels peak near 0.3."""
    hop = RATE // FRAME_RATE
    noise = rng.random(len(controls.f0) * hop, np.float32) - 0.5
    sound = glottal_pulses(upsample(controls.f0, hop), voice.open_quotient) * upsample(controls.voicing, hop)
    sound += noise * upsample(0.35 * (controls.aspiration + voice.breath * controls.voicing), hop)

    # The nasal zero cancels the nasal pole until nasality moves it away.
    first, second = resonators(_NASAL_POLE + 200 * controls.nasality, np.array(100.0))
    sound[2:] = sound[2:] - upsample(first, hop)[2:] * sound[1:-1] - np.float32(second) * sound[:-2]
    sound /= upsample(1 - first - second, hop)
    resonate(sound, *resonators(*_tract(controls, voice)))

    first, second = resonators(np.minimum(controls.frication_centre, 0.45 * RATE), controls.frication_width)
    level = controls.frication * np.sqrt(1 + second) / (1 - first - second)
    hiss = np.diff(noise, prepend=np.float32(0)) * upsample(level, hop)
    resonate(hiss, first[:, None], second[:, None])
    return 0.12 * (sound + hiss)
