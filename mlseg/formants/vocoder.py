"""A waveform for given cepstra: pulses and noise through a minimum-phase filter that changes every frame.

Thirteen cepstra fix only a spectrum's broad shape. Given formants, voiced frames are made as in a parallel formant
synthesiser: the formants place the peaks, and the cepstra set their heights and all that lies above them.
Cepstra say nothing directly of the source, so a frame's voicing grows with its loudness and its share of energy at
low frequencies.
"""

import numpy as np

from mlseg.features.cepstra import MfccSettings, cosine_transform, mel_filters
from mlseg.features.spectrum import PRE_EMPHASIS, frame_sizes
from mlseg.runtime.jit import Array

_REFINEMENTS = 6
_LOW_BAND = 1200.0  # Hz
_BREATH = 0.02  # the least share of noise in the source's power


def _resonances(formants: Array, frequencies: Array) -> Array:
    """The log power response of a resonator at each formant, each levelled so that it does not tilt the spectrum."""
    centre = formants[:, :, None]
    distance = (frequencies - centre) ** 2
    return np.log((distance + 600**2) / (distance + (20 + 0.015 * centre) ** 2)).sum(1)


def _amplitudes(levels: Array, formants: Array, frequencies: Array) -> Array:
    """`levels`, with straight lines from each formant to the next, so that no peak is left but at a formant."""
    straight = levels.copy()
    for row, hertz in zip(straight, np.sort(formants), strict=True):
        knots = np.concatenate([[0], hertz, [1.25 * hertz[-1]]])
        inside = frequencies < knots[-1]
        row[inside] = np.interp(frequencies[inside], knots, np.interp(knots, frequencies, row))
    return straight


def spectra_for(cepstra: Array, settings: MfccSettings, frequencies: Array, detail: Array) -> Array:
    """Power spectra that have these cepstra, and whose logarithms differ from `detail` by smooth functions.

    `frequencies` run evenly from 0 to half the sample rate. White noise of unit variance is 1 at all of them.
    """
    length = frame_sizes(settings.rate)[0]
    filters, transform = mel_filters(settings, frequencies), cosine_transform(settings)
    centres = filters @ frequencies / filters.sum(1)
    between = np.array([np.interp(frequencies, centres, row) for row in np.eye(len(centres))])
    bins = (1 << (length - 1).bit_length()) / (2 * (len(frequencies) - 1))  # analysis bins for each of `frequencies`
    emphasis = np.abs(1 - PRE_EMPHASIS * np.exp(-2j * np.pi * frequencies / settings.rate)) ** 2
    # 1.7 is twice the exponent of Povey's window, so the sum is the window's energy.
    gains = filters * emphasis * bins * (np.hanning(length) ** 1.7).sum()
    correction, levels = np.linalg.pinv(transform).T @ between, detail
    for _ in range(_REFINEMENTS):
        error = cepstra - np.log(np.exp(levels) @ gains.T) @ transform.T
        error[:, 0] *= not settings.use_energy
        levels = levels + error @ correction
    power = np.exp(levels)
    return power * np.exp(cepstra[:, :1]) / (length * power.mean(1, keepdims=True)) if settings.use_energy else power


def _voicing(power: Array, frequencies: Array) -> Array:
    low, high = (np.log(power[:, band].sum(1)) for band in (frequencies < _LOW_BAND, frequencies > 2 * _LOW_BAND))
    return np.clip((low - high) / 2, 0, 1) * np.clip((low - low.max() + 7) / 2, 0, 1)


def _pulses(f0: Array, rate: int) -> Array:
    """Equal harmonics up to half the sample rate, with unit power, for an F0 given at each sample."""
    half_phase = np.pi * (np.cumsum(f0 / rate) % 1) + 1e-9
    harmonics = np.floor(rate / 2 / f0)
    return (np.sin((2 * harmonics + 1) * half_phase) / np.sin(half_phase) - 1) / np.sqrt(2 * harmonics)


def vocode(
    cepstra: Array, formants: Array | None, settings: MfccSettings, f0: float, rng: np.random.Generator
) -> Array:
    """Samples on the 16-bit scale, whose analysis has a frame for each of the cepstra. F0 falls gently about `f0`."""
    (length, hop), frames = frame_sizes(settings.rate), len(cepstra)
    size = 2 << (length - 1).bit_length()
    frequencies = np.fft.rfftfreq(size, 1 / settings.rate)
    power = spectra_for(cepstra, settings, frequencies, np.zeros((frames, len(frequencies))))
    voicing = (1 - _BREATH) * _voicing(power, frequencies)[:, None]
    if formants is not None:
        peaks = _resonances(formants, frequencies)
        levels = np.log(spectra_for(cepstra, settings, frequencies, peaks)) - peaks
        power = np.exp((1 - voicing) * np.log(power) + voicing * (peaks + _amplitudes(levels, formants, frequencies)))
    # Folding the real cepstrum onto positive times gives the minimum-phase filter.
    fold = np.concatenate([[1], np.full(size // 2 - 1, 2), [1], np.zeros(size // 2 - 1)])
    response = np.exp(np.fft.rfft(np.fft.irfft(0.5 * np.log(power)) * fold))

    count, lead = (frames - 1) * hop + length, length // 2 - hop
    window = np.hanning(2 * hop + 1)[:-1]
    places = lead + hop * np.arange(frames)[:, None] + np.arange(2 * hop)
    pulses, noise = _pulses(f0 * np.linspace(1.1, 0.9, count), settings.rate), rng.standard_normal(count)
    source = (np.sqrt(voicing) * pulses[places] + np.sqrt(1 - voicing) * noise[places]) * window
    sound = np.zeros(count + size)
    for start, piece in zip(places[:, 0], np.fft.irfft(np.fft.rfft(source, size) * response), strict=True):
        sound[start : start + size] += piece
    return sound[:count]
