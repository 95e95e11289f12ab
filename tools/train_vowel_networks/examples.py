"""Marked segments to learn from, each with the formants that linear prediction finds in it while it is clean.

Noise, a room and a narrow band are added afterwards. In synthetic segments it is certain which resonance is which, and
there is creak, whisper and nasality. Recorded ones have real spectra. Some segments hold no vowel at all.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import soxr

from mlseg.features.cepstra import frame_times
from mlseg.formants import columns
from mlseg.formants.candidates import find_poles
from mlseg.formants.evidence import Evidence, Frames, gather
from mlseg.formants.examples import FRAMES, SAMPLES, any_speech, any_voice, colouring, degrade, with_quality
from mlseg.formants.grid import BINS, STEP
from mlseg.formants.hypotheses import best_tracks, posteriors
from mlseg.formants.inverse import load_map
from mlseg.formants.rules import SILENCE
from mlseg.formants.spectra import BANDS, RATE, band_powers, relative_to_peak, smooth
from mlseg.formants.tracker import analyses, peaked, to_poles, track
from mlseg.formants.waveform import FRAME_RATE, Voice, synthesise
from mlseg.language.vowel_chart import USUAL_F3
from mlseg.runtime.jit import Array

_NO_FORMANTS = (SILENCE, "S", "F", "TH")
_SONORANTS = "AEIOURLWYMN"  # the first letters of their names
_SYLLABLE = np.hanning(33)[1:-1].astype(np.float32) / 16
_BEST_KNOWN_SIZE = 2800  # Hz: the usual F3 over all the voices that the tracker learnt from


class Example(NamedTuple):
    evidence: Evidence
    formants: Array  # (frames, 4) Hz; NaN where there is none, and 0 where it is not known
    size: float  # the speaker's usual F3


def _noise_levels(rng: np.random.Generator) -> tuple[float, float]:
    """A range of signal-to-noise ratios in dB."""
    return (4, 26) if rng.random() < 0.6 else (26, 60)


def _example(samples: Array, span: tuple[float, float], times: Array, formants: Array, size: float) -> Example:
    (evidence,) = gather(samples, [span])
    at = span[0] + evidence.places * (span[1] - span[0])
    known = np.array([np.interp(at, times, track > 0) > 0.99 for track in formants.T]).T
    hertz = np.array([np.interp(at, times, track) for track in formants.T], np.float32).T
    return Example(evidence, hertz * known, size)


def _not_speech(rng: np.random.Generator) -> Array:
    """The Fourier transform of noise with a smooth spectrum, of a tone or two, or of a buzz."""
    hertz, clock = np.fft.rfftfreq(SAMPLES, 1 / RATE), np.arange(SAMPLES) / RATE
    octaves, kind = np.log2(np.maximum(hertz, 30) / 1000), rng.random()
    if kind < 0.65:
        source = rng.standard_normal(SAMPLES)
    elif kind < 0.85:
        source = np.sin(2 * np.pi * np.exp(rng.uniform(4, 8, rng.integers(1, 4)))[:, None] * clock).sum(axis=0)
    else:
        pitch = rng.choice([50, 60, 100, 120, rng.uniform(50, 400)])
        source = np.sin(2 * np.pi * pitch * np.arange(1, 7000 // pitch, rng.integers(1, 3))[:, None] * clock).sum(
            axis=0
        )
    gain = np.interp(octaves, np.arange(-5, 4), rng.normal(0, rng.uniform(0, 4), 9)) - rng.uniform(-2, 9) * octaves
    return np.fft.rfft(source) * 10 ** (gain / 20)


def synthetic_examples(rng: np.random.Generator) -> Iterator[Example]:
    """Without end."""
    while True:
        if rng.random() < 0.08:
            samples, start = degrade(_not_speech(rng), rng, _noise_levels(rng)), rng.uniform(0, 0.2)
            (evidence,) = gather(samples, [(start, start + rng.uniform(0.03, 0.2))])
            yield Example(evidence, np.full((len(evidence.places), 4), np.nan, np.float32), rng.uniform(2200, 3600))
            continue
        voice, quality = (
            any_voice(rng),
            rng.choice(["plain", "creaky", "whispered", "nasal"], p=[0.7, 0.13, 0.05, 0.12]),
        )
        phones, durations, controls = any_speech(voice, rng)
        controls, voice = with_quality(controls, voice, quality, rng)
        spectrum = np.fft.rfft(synthesise(controls, voice, rng) + 1e-5 * rng.standard_normal(SAMPLES, np.float32))
        spectrum *= 10 ** (colouring(voice, rng) / 20)
        powers = band_powers(np.fft.irfft(spectrum).astype(np.float32) * 1e4)[0]
        times, samples = frame_times(powers.shape[1]), degrade(spectrum, rng, _noise_levels(rng))
        truth = [np.interp(times * FRAME_RATE - 0.5, np.arange(FRAMES), each) for each in controls.formants.T[:4]]
        hertz = to_poles(np.array(truth, np.float32).T, *find_poles(peaked(powers), analyses(RATE / 2)))[0]
        for phone, span in zip(phones, pairwise(np.cumsum([0, *durations]) / FRAME_RATE), strict=True):
            if span[1] - span[0] >= 0.03 and (phone in _NO_FORMANTS or phone[0] in _SONORANTS):
                evidence, formants, size = _example(samples, span, times, hertz, USUAL_F3 * voice.scale)
                if phone in _NO_FORMANTS:  # at its edges are the sounds beside it
                    formants[:] = np.where(np.abs(evidence.places - 0.5) < 0.25, np.nan, 0)[:, None]
                yield Example(evidence, formants, size)


def _nuclei(table: Array) -> Iterator[tuple[float, float]]:
    """The loud, voiced stretches of a recording's tracks, which are mostly vowels."""
    level = table[:, columns.INTENSITY]
    around = 10 * np.log10(smooth(10 ** (level[None] / 10), _SYLLABLE, 1)[0])
    loud = (table[:, columns.VOICING] > 0.3) & (level > around - 5) & (level > level.max() - 25)
    edges = np.flatnonzero(np.diff(loud, prepend=False, append=False)).reshape(-1, 2)
    return ((first / FRAME_RATE, (last + 1.5) / FRAME_RATE) for first, last in edges if last - first >= 4)


def _warped_scores(frames: Frames, factor: float) -> Array:
    """The tracker's log probabilities, from spectra whose frequencies have been divided by `factor`."""
    bins = np.arange(BINS)
    warp = np.array([np.interp(BANDS * factor, BANDS, row) for row in np.eye(len(BANDS))], np.float32)
    spectra = frames.spectra @ warp
    context = np.log(frames.average(np.exp(spectra[:, 1::2]), 7) + 1e-20)
    scores = load_map("network").scores(relative_to_peak(np.hstack([spectra, context]).T))
    back = [[np.interp(bins - np.log(factor) / step, bins, row) for row in np.eye(BINS)] for step in STEP]
    return np.matmul(scores.transpose(1, 0, 2), np.array(back, np.float32)).transpose(1, 0, 2)


def _answers(tokens: Sequence[Evidence], size: float) -> list[Array]:
    """F1 to F4 of clean vowels, or 0 where the tracker is not to be trusted.

    It hears the speaker as if a little smaller and a little larger than those it knows best, and must agree with
    itself. A third formant far above the speaker's usual one, and far from F2, is more likely their fourth.
    """
    frames = Frames(tokens)
    factors = (size / _BEST_KNOWN_SIZE * change for change in (0.95, 1.05))
    one, other = (best_tracks(posteriors(frames, _warped_scores(frames, factor)))[0] for factor in factors)
    hertz, _, support = to_poles(np.sqrt(one * other), *frames.poles)
    is_sure = (np.abs(np.log(one / other)) < (0.15, 0.08, 0.05, 0.05)) & (support > 0.25)
    is_sure[:, 2] &= hertz[:, 2] < np.maximum(1.16 * size, hertz[:, 1] + 0.33 * size)
    is_sure[:, 3] &= is_sure[:, 2]
    return frames.split(hertz * is_sure)


def recorded_examples(recordings: Sequence[Array], rng: np.random.Generator) -> Iterator[Example]:
    """From one speaker's samples at 16 kHz. They are played faster and slower, as children and as larger people."""
    tables = [track([samples], load_map("network")) for samples in recordings]
    size = float(np.median(np.concatenate([each[each[:, columns.MEASURED] >= 3, 2] for each in tables])))
    for samples, table in zip(recordings, tables, strict=True):
        if not (spans := list(_nuclei(table))):
            continue
        tokens = list(gather(samples, spans))
        answers = _answers(tokens, size)
        for speed in (rng.uniform(0.87, 1.03), rng.uniform(1.0, 1.2), rng.uniform(1.15, min(1.45, 4100 / size))):
            played = np.pad(soxr.resample(samples, RATE * speed, RATE, "LQ"), SAMPLES)
            for (start, end), token, hertz in zip(np.array(spans) / speed, tokens, answers, strict=True):
                if rng.random() > (end - start) / 0.2:  # long vowels are rare, and have the most to teach
                    continue
                first = round((start + end) / 2 * RATE) - SAMPLES // 2
                spectrum = np.fft.rfft(played[first + SAMPLES : first + 2 * SAMPLES])
                if rng.random() < 0.6:
                    spectrum *= 10 ** (colouring(Voice(scale=speed * size / USUAL_F3), rng) / 40)
                start, end = start - first / RATE, end - first / RATE
                heard, times = degrade(spectrum, rng, _noise_levels(rng)), start + token.places * (end - start)
                yield _example(heard, (start, end), times, hertz * speed, size * speed)
