"""Synthetic examples for the inverse maps to learn from: random voices, sounds, rooms, channels and noise.

The ranges were chosen by looking at the tracker's errors on the development half of Hillenbrand's speakers; see
docs/formants.md. The shipped weights were trained on these examples, so a change needs tools/train_inverse_maps.py.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlseg.formants.rules import RULES, SILENCE, apply_rules
from mlseg.formants.spectra import FEATURES, RATE, band_powers, describe
from mlseg.formants.waveform import FRAME_RATE, Controls, Voice, synthesise
from mlseg.runtime.jit import Array

FRAMES = 40  # the length of an utterance
_KEPT = 20  # frames kept from each recording
_RECORDINGS = 2  # recordings made of each utterance
SAMPLES = FRAMES * RATE // FRAME_RATE
_HERTZ = np.fft.rfftfreq(SAMPLES, 1 / RATE).astype(np.float32)
_OCTAVES = np.log2(np.maximum(_HERTZ, 50) / 1000)
_VOWELS = [phone for phone in RULES if phone[0] in "AEIOU"]
_RHOTICS, _GLIDES, _NASALS = ["ER", "ER", "R"], ["W", "Y", "L"], ["M", "N", "NG"]
_OBSTRUENTS = [phone for phone in RULES if phone not in _VOWELS + _RHOTICS + _GLIDES + _NASALS]


class _Kind(NamedTuple):
    phones: list[str]
    share: float  # of all the phones drawn
    longest: int  # frames
    spread: tuple[float, float, float] | None  # of log F1 to F3 about the rules; None for any vowel at all


_KINDS = (
    _Kind(_VOWELS, 0.33, 32, (0.13, 0.11, 0.08)),
    _Kind(["AH"], 0.2, 32, None),
    _Kind(_RHOTICS, 0.08, 32, (0.13, 0.11, 0.09)),
    _Kind(_GLIDES, 0.06, 12, (0.18, 0.16, 0.09)),
    _Kind(_NASALS, 0.07, 14, (0.18, 0.18, 0.1)),
    _Kind(_OBSTRUENTS, 0.2, 12, (0.18, 0.16, 0.09)),
    _Kind([SILENCE], 0.06, 32, None),
)


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def _wander(rng: np.random.Generator, spread: float, knots: int = 4) -> Array:
    """A factor near 1 that drifts over the utterance."""
    return np.exp(np.interp(np.linspace(0, knots - 1, FRAMES), np.arange(knots), rng.normal(0, spread, knots)))


def any_voice(rng: np.random.Generator) -> Voice:
    """A man, a woman or a child. Pitch goes with size, but loosely."""
    scale, f0, spread = [(1.0, 115, 0.07), (1.15, 205, 0.08), (1.3, 250, 0.09)][rng.integers(3)]
    return Voice(
        scale=min(1.6, scale * rng.lognormal(0, spread)),
        f0=f0 * rng.lognormal(0, 0.2) if rng.random() < 0.9 else _log_uniform(rng, 55, 450),
        open_quotient=rng.uniform(0.35, 0.95),
        breath=_log_uniform(rng, 0.03, 1.5),
    )


def _any_vowel(rng: np.random.Generator) -> Array:
    """F1 to F3 anywhere in a man's vowel space, so that the maps do not depend on English."""
    f1 = rng.uniform(240, 820)
    f2 = rng.uniform(400 + 0.7 * f1, 2650 - 1.15 * f1)
    return np.array([f1, f2, max(f2 + 250, rng.normal(2450, 260))])


def any_speech(voice: Voice, rng: np.random.Generator) -> tuple[list[str], list[int], Controls]:
    """Phones, their durations in frames, and the controls that say them."""
    phones: list[str] = []
    durations: list[int] = []
    shifts = []
    while (left := FRAMES - sum(durations)) > 0:
        group, _, longest, spread = _KINDS[rng.choice(len(_KINDS), p=[kind.share for kind in _KINDS])]
        phones.append(group[rng.integers(len(group))])
        durations.append(min(left, round(_log_uniform(rng, 5, longest))))
        if spread is None or phones[-1] == "HH":
            shifts.append(_any_vowel(rng) / RULES[phones[-1]].parts[0][:3])
        else:
            # Phoneticians call the murmur's low peak F1, where the rules make it a pole of its own.
            shifts.append(rng.lognormal(0, spread) * (0.6 if group is _NASALS else 1, 1, 1))
    controls = apply_rules(phones, durations, voice, np.array(shifts))
    f1, f2, f3 = (controls.formants[:, k] * _wander(rng, 0.015) for k in range(3))
    f4 = (2600 * voice.scale + 0.35 * f3) * rng.lognormal(0, 0.08) * _wander(rng, 0.025)
    f4 = np.maximum(f4, f3 + rng.uniform(200, 550))
    f5 = np.maximum(4450 * voice.scale * rng.lognormal(0, 0.1) * _wander(rng, 0.02), f4 + rng.uniform(250, 700))
    usual = np.array([75, 95, 150, 210, 300]) * voice.scale * rng.lognormal(0, 0.25) * rng.lognormal(0, 0.5, 5)
    usual[0] *= max(1, 3 * voice.breath) ** rng.random()  # a leaky glottis damps F1
    damping = controls.bandwidths[:, :1] / (50 + 0.035 * controls.formants[:, :1])
    return (
        phones,
        durations,
        replace(
            controls,
            formants=np.stack([f1, f2, f3, f4, f5], axis=1),
            bandwidths=usual * damping ** rng.random(5) * np.stack([_wander(rng, 0.2) for _ in usual], axis=1),
            f0=controls.f0 * _wander(rng, 0.07) * rng.lognormal(0, _log_uniform(rng, 0.002, 0.04), FRAMES),
            voicing=controls.voicing * _wander(rng, 0.4) * rng.lognormal(0, 0.05, FRAMES),
            frication=controls.frication * _log_uniform(rng, 0.1, 1.5),
            frication_centre=controls.frication_centre * rng.lognormal(0, 0.15),
            nasality=(1 - controls.nasality) * (rng.random() < 0.15) * rng.uniform(0, 0.6),
        ),
    )


def with_quality(controls: Controls, voice: Voice, quality: str, rng: np.random.Generator) -> tuple[Controls, Voice]:
    """The same speech in a `creaky`, `whispered` or `nasal` voice. Any other quality leaves it as it is."""
    frames = len(controls.f0)
    if quality == "creaky":
        f0 = rng.uniform(30, 90) * rng.lognormal(0, rng.uniform(0.1, 0.45), frames)
        voicing = controls.voicing * rng.lognormal(0, 0.4, frames)
        return replace(controls, f0=f0, voicing=voicing), replace(voice, open_quotient=rng.uniform(0.12, 0.4))
    if quality == "whispered":
        breath, wide = controls.aspiration + controls.voicing, controls.bandwidths * rng.uniform(1, 1.6)
        return replace(controls, voicing=0 * breath, aspiration=breath, bandwidths=wide), voice
    if quality == "nasal":
        wide = controls.bandwidths.copy()
        wide[:, 0] *= rng.uniform(1.2, 2.2)
        return replace(controls, nasality=np.maximum(controls.nasality, rng.uniform(0.3, 0.9)), bandwidths=wide), voice
    return controls, voice


def colouring(voice: Voice, rng: np.random.Generator) -> Array:
    """Gain in dB from what the synthesiser leaves out: glottal tilt, side branches of the tract, and a microphone."""
    gain = rng.normal(0.5, 2) * _OCTAVES - 10 * np.log10(1 + (_HERTZ / _log_uniform(rng, 700, 12000)) ** 2)
    gain += rng.normal(1, 4) / (1 + (_HERTZ / (1.5 * voice.f0)) ** 4)
    if rng.random() < 0.4:  # a microphone close to the lips lifts the bass, and often the treble
        gain += rng.uniform(0, 16) / (1 + (_HERTZ / rng.uniform(200, 500)) ** 2)
        gain += rng.uniform(0, 12) * _HERTZ**2 / (_HERTZ**2 + 2500**2)
    knots = np.array([0, 400, 900, 1500, 2200, 3000, 3800, 4600, 5400, 6200, 7000, 8000]) * rng.uniform(0.8, 1.25)
    gain += np.interp(_HERTZ, knots, rng.normal(0, 2 + knots / 700))
    # The nose and the windpipe add poles, each with a zero near it. An open glottis brings out the windpipe's first.
    poles = list(rng.uniform(250, 4000, rng.integers(4)))
    if rng.random() < 0.3:
        poles.append(rng.normal(520, 70) * voice.scale)
    for pole in poles:
        zero, width = pole + rng.normal(30, 60 + 0.04 * pole), rng.uniform(40, 130) + 0.02 * pole
        gain += 10 * np.log10(((_HERTZ - zero) ** 2 + width**2) / ((_HERTZ - pole) ** 2 + width**2))
    # Above F4 a real tract is no longer a plain tube, and its spectrum says little about the formants below.
    gain += rng.normal(0, 10) / (1 + np.exp((rng.uniform(3300, 5000) * voice.scale - _HERTZ) / 250))
    return gain - rng.uniform(0, 20) / (1 + ((_HERTZ - rng.normal(4700, 400) * voice.scale) / 400) ** 2)


def degrade(spectrum: Array, rng: np.random.Generator, snr: tuple[float, float] = (6, 60)) -> Array:
    """The samples that a random room, noise and channel make of speech with this Fourier transform."""
    spectrum = spectrum.copy()
    if rng.random() < 0.4:
        echo = rng.standard_normal(SAMPLES) * np.exp(np.arange(SAMPLES) / (-RATE * _log_uniform(rng, 0.003, 0.06)))
        spectrum *= 1 + np.fft.rfft(echo) * (_log_uniform(rng, 0.05, 0.7) / np.linalg.norm(echo))
    noise = rng.standard_normal(2 * len(_HERTZ), np.float32).view(np.complex64)
    if rng.random() < 0.6:
        noise *= 10 ** (
            (np.interp(_OCTAVES, np.arange(-4, 4), rng.normal(0, 4, 8)) - rng.uniform(0, 7) * _OCTAVES) / 20
        )
    if rng.random() < 0.2:  # hum and whine
        noise[np.exp(rng.uniform(3, 7.5, 3)).astype(int)] *= 15
    spectrum += noise * (10 ** (-rng.uniform(*snr) / 20) * np.linalg.norm(spectrum) / np.linalg.norm(noise))
    if rng.random() < 0.5:
        edge = rng.uniform(3300, 4000) if rng.random() < 0.5 else rng.uniform(4000, 7800)
        spectrum *= 10 ** (-np.clip((_HERTZ - edge) / _log_uniform(rng, 40, 300), 0, 6))
    if rng.random() < 0.3:
        spectrum /= np.sqrt(1 + (_log_uniform(rng, 70, 350) / (_HERTZ + 1)) ** (2 * rng.integers(1, 5)))
    samples = np.fft.irfft(spectrum)
    samples *= _log_uniform(rng, 300, 40000) / np.abs(samples).max()
    return samples.round().clip(-32768, 32767).astype(np.float32)


def make_examples(count: int, seed: int) -> tuple[Array, Array]:
    """`count` frames: their features, in float16 to save memory, and their true F1 to F4 in Hz."""
    rng = np.random.default_rng(seed)
    features, formants = np.empty((count + _KEPT, FEATURES), np.float16), np.empty((count + _KEPT, 4), np.float32)
    for number, start in enumerate(range(0, count, _KEPT)):
        if number % _RECORDINGS == 0:
            voice = any_voice(rng)
            *_, controls = any_speech(voice, rng)
            speech = synthesise(controls, voice, rng)
            spectrum = np.fft.rfft(speech + 1e-5 * rng.standard_normal(SAMPLES, np.float32))
            # An analysis frame's centre is three quarters of the way from one control frame's to the next's.
            truth = 0.25 * controls.formants[:-1, :4] + 0.75 * controls.formants[1:, :4]
        frames = describe(band_powers(degrade(spectrum * 10 ** (colouring(voice, rng) / 20), rng))[0])
        chosen = rng.permutation(len(frames))[:_KEPT]
        features[start : start + _KEPT], formants[start : start + _KEPT] = frames[chosen], truth[chosen]
    return features[:count], formants[:count]
