"""Training examples: speech, noise and music, one after another and on top of each other, at random MFCC settings."""

from functools import cache
from typing import NamedTuple

import numpy as np
from banks import CENTRES
from scipy import ndimage, signal
from sounds import between

from mlseg.features.cepstra import MfccSettings, cosine_transform, mel_filters
from mlseg.features.spectrum import PRE_EMPHASIS
from mlseg.features.speech_network import network_inputs

MARGIN = 35  # frames of a recording's own pause, on each side of its words, that count as near to them
_DE_EMPHASIS = (np.abs(1 - PRE_EMPHASIS * np.exp(2j * np.pi * CENTRES / 16000)) ** -2).astype(np.float32)
_RIPPLES = np.cos(np.pi * np.outer(np.arange(1, 9), np.linspace(0, 1, len(CENTRES)))) / np.arange(1, 9)[:, None]
_SMOOTHING = ndimage.gaussian_filter1d(np.eye(len(CENTRES), dtype=np.float32), 1.5)
_SETTINGS = [
    *[MfccSettings()] * 7,
    *[MfccSettings(sample_rate=8000)] * 3,
    MfccSettings(use_energy=False),
    MfccSettings(sample_rate=8000, use_energy=False, num_mel_bins=15, low_freq=200, high_freq=3500),
    MfccSettings(num_ceps=40, num_mel_bins=40, use_energy=False, low_freq=40, high_freq=-400),
    MfccSettings(num_ceps=20, num_mel_bins=30),
    MfccSettings(num_ceps=8),  # as smooth as 13 cepstra at 48 kHz
    MfccSettings(sample_rate=11000),
    MfccSettings(sample_rate=5000, num_mel_bins=15),
]


class Banks(NamedTuple):
    speech: list  # of lists of `Said`, each drawn from as often as it is listed
    noises: list
    instruments: list
    drums: list
    hiss: list


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


@cache
def _analysis(settings, warp):
    filters = mel_filters(settings, CENTRES * warp) + 1e-5
    return filters.T.astype(np.float32), cosine_transform(settings).T.astype(np.float32)


def _with_bands(power, bands):
    """The sound with other bands, and the energy that follows from them."""
    change = (bands @ _DE_EMPHASIS + 1e-20) / (power[:, :-1] @ _DE_EMPHASIS + 1e-20)
    return np.column_stack([bands, power[:, -1] * change])


def _channel(rng, power, depth):
    """A random microphone, at times a telephone's band, and at times a room."""
    gains = np.exp(rng.uniform(0, depth) * rng.standard_normal(len(_RIPPLES)) @ _RIPPLES)
    if rng.random() < 0.3:
        gains *= 1 / (1 + (between(rng, 60, 450) / CENTRES) ** 6) + 1e-4
    if rng.random() < 0.3:
        edge = pick(rng, [3400, 3800, between(rng, 2500, 7000)])
        gains *= 1 / (1 + (CENTRES / edge) ** pick(rng, [8, 60, 120])) + between(rng, 1e-9, 1e-3)
    power = _with_bands(power, power[:, :-1] * gains.astype(np.float32))
    if rng.random() < 0.3:
        kept = np.float32(10 ** (-0.06 / between(rng, 0.15, 1.2)))
        echo = signal.lfilter(np.float32([0, 1 - kept]), np.float32([1, -kept]), power + np.float32(1e-14), axis=0)
        power = power + np.float32(between(rng, 0.03, 2)) * echo
    return power


def _excerpt(rng, clips, frames):
    clip, rate = pick(rng, clips), pick(rng, [1, 1, between(rng, 0.7, 1.5)])
    start = rng.uniform(0, max(0, len(clip) - frames * rate))
    return clip[(start + rate * np.arange(frames)).astype(int) % len(clip)]


def _moving(rng, power):
    """Through a filter that drifts or swings: a comb, as a passing source makes with its echo, notches, or a wah."""
    cycles = between(rng, 0.1, 4) / 100 * np.arange(len(power)) + rng.random()
    knots = rng.uniform(-1, 1, int(3 * cycles[-1]) + 2)
    wandering = np.interp(3 * cycles, np.arange(len(knots)), knots)
    course = pick(rng, [np.sin(2 * np.pi * cycles), 4 * np.abs(cycles % 1 - 0.5) - 1, wandering])
    course, centres, kind = course.astype(np.float32)[:, None], CENTRES.astype(np.float32), rng.random()
    if kind < 0.65:
        delay = between(rng, 2e-4, 5e-3) * (1 + min(1, rng.uniform(0.3, 1.4)) * course)
        blurred = np.exp(-2 * (delay * (30 + centres / 25)) ** 2)  # a band averages over teeth that are close
        gains = (
            1 + pick(rng, [-1, 1]) * rng.uniform(0.6, 0.97) * blurred * np.cos(2 * np.pi * delay * centres)
        ) ** pick(rng, [1, 1, -1])
    else:
        ratio = centres / (between(rng, 300, 2500) * np.exp(rng.uniform(0.3, 1.2) * course))
        gains = 1 / ((1 - ratio**2) ** 2 + (ratio / between(rng, 0.7, 5)) ** 2) + between(rng, 1e-5, 0.3)
    return _with_bands(power, power[:, :-1] * gains)


def _other(rng, banks, frames):
    """Noise or music, with a mean energy of about one."""
    if rng.random() < 0.45:
        sources = [banks.instruments] * rng.integers(1, 4) + [banks.drums] * rng.integers(2)
    else:
        sources = [banks.noises] * pick(rng, [1, 1, 1, 2])
    power = sum(_excerpt(rng, clips, frames) * np.float32(between(rng, 0.1, 1)) for clips in sources)
    if rng.random() < 0.25:
        if rng.random() < 0.6:
            power += _excerpt(rng, banks.hiss, frames) * np.float32(between(rng, 0.1, 30))
        swell = np.sin(between(rng, 0.005, 0.3) * np.arange(frames) + rng.uniform(0, 7))[:, None]
        power = _moving(rng, power) * np.float32((1 + rng.uniform(0, 0.9) * swell) ** 2)
    if rng.random() < 0.5:
        power += _excerpt(rng, banks.hiss, frames) * np.float32(between(rng, 1e-6, 0.1))
    power = _channel(rng, power, 2.5) if rng.random() < 0.7 else power
    return power / max(power[:, -1].mean(), 1e-4)


def _whispered(rng, banks, power):
    """Noise in place of the voice's harmonics, with little left at low frequencies, and vowels as weak as the rest."""
    noise = _excerpt(rng, banks.hiss, len(power))[:, :-1]
    tilt = (1 / (1 + (between(rng, 300, 1200) / CENTRES) ** 3)).astype(np.float32)
    power = _with_bands(power, power[:, :-1] @ _SMOOTHING * tilt * (noise / noise.mean(0)))
    return power * (power[:, -1:] + 1e-3) ** np.float32(-rng.uniform(0, 0.4))


def _processed(rng, power, spoken):
    """What other voices, studios and codecs do: sharper or flatter peaks, compression, and a gate on the pauses."""
    power = power / (power[spoken, -1].mean() + 1e-9) + np.float32(1e-12)
    if rng.random() < 0.4:
        detail = power[:, :-1] / (power[:, :-1] @ _SMOOTHING @ _SMOOTHING)
        power = _with_bands(power, power[:, :-1] * detail ** np.float32(rng.uniform(-0.5, 0.8)))
    if rng.random() < 0.25:
        power *= (power[:, -1:] + between(rng, 0.003, 0.3)).astype(np.float32) ** np.float32(-rng.uniform(0.2, 0.8))
    if rng.random() < 0.15:
        power[~ndimage.maximum_filter1d(spoken, rng.integers(1, 20))] *= np.float32(between(rng, 1e-6, 0.1))
    return power


def _speech(rng, banks, frames):
    """At most `frames` of one utterance, whose words have a mean energy of one; and which frames are in them."""
    power, spoken = pick(rng, pick(rng, banks.speech))
    dwell = np.full(len(power), pick(rng, [1, between(rng, 0.75, 1.6)]), float)
    if rng.random() < 0.1:  # drawn-out vowels
        dwell[power[:, -1] > 0.4 * ndimage.maximum_filter1d(power[:, -1], 60)] *= between(rng, 1.5, 6)
    elif rng.random() < 0.05:  # one vowel held for up to three seconds
        peak = (power[:, -1] * spoken).argmax()
        dwell[max(0, peak - 3) : peak + 4] = rng.uniform(5, 40)
    times = np.interp(np.arange(int(dwell.sum())), dwell.cumsum(), np.arange(len(power)))
    times = (times + (dwell[times.astype(int)] > 5) * rng.uniform(-1, 1, len(times))).clip(0, len(power) - 1)
    inside = spoken[times.round().astype(int)]
    starts, ends = (np.flatnonzero(np.diff(inside, prepend=False, append=False))[side::2] for side in (0, 1))
    first, trim = rng.integers(len(starts)), pick(rng, [3, 30, 100, 100])
    last = min(len(ends) - 1, first + pick(rng, [0, 1, 3, 99]))
    begin = max(starts[first] - rng.integers(min(trim, frames // 3 + 1)), ends[first - 1] if first else 0)
    end = min(ends[last] + rng.integers(trim), starts[last + 1] if last + 1 < len(starts) else len(times))
    if rng.random() < (0.6 if frames <= 100 else 0.1):  # a syllable or two, trimmed close
        energy = power[times[begin:end].astype(int), -1] * inside[begin:end]
        peak = begin + pick(rng, np.flatnonzero(energy >= 0.3 * energy.max()))
        size = frames if frames <= 60 else rng.integers(20, 70)
        begin = max(begin, peak - int(size * rng.uniform(0.2, 0.6)))
        end = min(end, begin + size)
    times, spoken = times[begin:end][:frames], inside[begin:end][:frames]
    share = (times % 1).astype(np.float32)[:, None]
    power = power[times.astype(int)] * (1 - share) + power.take(times.astype(int) + 1, 0, mode="clip") * share
    power = _whispered(rng, banks, power) if rng.random() < 0.12 else power
    power = _channel(rng, _processed(rng, power, spoken), 3)
    return power / (power[spoken, -1].mean() + 1e-9), spoken


def _mixture(rng, banks, frames):
    power, labels = np.zeros((frames, len(CENTRES) + 1), np.float32), np.zeros((frames, 2), bool)
    at, quietest, talking = 0, 1.0, frames <= 100 or rng.random() < 0.65
    while at < frames:
        if talking and frames - at >= 15:
            part, spoken = _speech(rng, banks, frames - at)
            gain = pick(rng, [1, 1, between(rng, 1e-4, 1)])
            quietest = min(quietest, gain)
            near = ndimage.maximum_filter1d(spoken, 2 * MARGIN + 1, mode="constant")
            labels[at : at + len(part)] = np.column_stack([spoken, near])
        else:
            part = _other(rng, banks, min(frames - at, int(between(rng, 30, 700))))
            gain = pick(rng, [0, between(rng, 1e-7, 1e-2), *[between(rng, 1e-3, 10)] * 3])
        power[at : at + len(part)] = part * np.float32(gain)
        at, talking = at + len(part), not talking or rng.random() < 0.4
    if rng.random() < 0.45:
        background = _other(rng, banks, frames) if rng.random() < 0.6 else _excerpt(rng, banks.hiss, frames)
        power += background * np.float32(quietest * between(rng, 3e-4, 0.7))
    return power, labels


def scene(rng, banks, frames):
    """The network's inputs, and (frames, 2) labels."""
    if rng.random() < 0.75:
        power, labels = _mixture(rng, banks, frames)
    else:
        power, labels = _other(rng, banks, frames), np.zeros((frames, 2), bool)
        if rng.random() < 0.3:
            change = rng.integers(frames)
            power[change:] = _other(rng, banks, frames - change) * np.float32(between(rng, 1e-4, 1e4))
    settings = pick(rng, _SETTINGS)
    filters, transform = _analysis(settings, pick(rng, [0.88, 0.94, 1, 1, 1, 1.07, 1.15, 1.3, 1.45]))
    cepstra = np.log(np.maximum(power[:, :-1] @ filters, 1e-13)) @ transform
    if settings.use_energy:
        cepstra[:, 0] = np.log(np.maximum(power[:, -1], 1e-13))
    return network_inputs(cepstra, settings), labels
