"""Synthetic nonsense syllables, with the exact time of every boundary.

The boundaries follow the usual rules of segmentation. A stop runs from its closure to the voicing of what follows, so
it includes its burst and aspiration; after a pause, it starts with its first sound. A fricative lasts as long as its
noise, and a nasal as long as its murmur. Between two sounds that glide into each other, the boundary is half way
through the movement of the formants.

Everything else is drawn at random from wide ranges, so that a network can rely on nothing but the landmarks.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from mlseg.formants.rules import RULES
from mlseg.formants.waveform import RATE, glottal_pulses, resonate, resonators, upsample

HOP = RATE // 1000  # the controls have a row for each millisecond
OFF = -80.0  # dB

VOWELS = ["IY", "IH", "EH", "AE", "AA", "AO", "UH", "UW", "AH", "AH", "AH", "IH", "ER", "EY", "AY", "OY", "AW", "OW"]
# For each kind of phone: how common it is as a consonant, its usual length in ms, and the rules that give its formants.
KINDS = {
    "pause": (0, 250, ["AH"]),
    "vowel": (0, 95, VOWELS),
    "glide": (2, 65, ["W", "Y"]),
    "lateral": (2, 65, ["L"]),
    "rhotic": (2, 65, ["R"]),
    "tap": (1, 35, ["D"]),
    "nasal": (4, 65, ["M", "N", "NG"]),
    "voiceless stop": (5, 95, ["P", "T", "K"]),
    "voiced stop": (3, 70, ["B", "D", "G"]),
    "affricate": (1.2, 115, ["CH", "T"]),
    "voiceless fricative": (4, 105, ["F", "TH", "S", "S", "SH"]),
    "voiced fricative": (3, 65, ["V", "DH", "Z", "Z", "ZH"]),
    "h": (1, 65, ["AH"]),
    "glottal": (0.8, 65, ["AH"]),
}
SMOOTH = ("vowel", "glide", "lateral", "rhotic")
STOPS = ("voiceless stop", "voiced stop", "affricate")


@dataclass
class Part:
    """A steady stretch. Levels are in dB below a vowel's; `low` and `high` are voicing below and above about 500 Hz."""

    share: float = 1.0
    low: float = OFF
    high: float = OFF
    aspiration: float = OFF
    frication: float = OFF
    burst: float = OFF  # at its start
    damping: float = 1.0  # on the formants' bandwidths
    creak: float = 0.0
    ramp: float = 10.0  # ms that the levels take to change at its start


class Babble(NamedTuple):
    samples: np.ndarray
    kinds: list[str]
    edges: np.ndarray  # (phones + 1,) seconds


def _sequence(rng):
    names, weights = zip(*((name, weight) for name, (weight, *_) in KINDS.items()), strict=True)
    kinds = ["pause"]
    for _ in range(rng.integers(2, 4)):
        counts = [rng.choice(3, p=[0.25, 0.6, 0.15]), *rng.choice(4, rng.integers(0, 6), p=[0.08, 0.5, 0.34, 0.08])]
        for count in counts:
            kinds += [*rng.choice(names, count, p=np.divide(weights, sum(weights))).tolist(), "vowel"]
        kinds += [*rng.choice(names, rng.choice(3, p=[0.4, 0.45, 0.15]), p=np.divide(weights, sum(weights))), "pause"]
    return [str(kind) for kind in kinds]


def _stop(kind, before, after, rng):
    between, voiced = rng.uniform, kind == "voiced stop" or (kind == "affricate" and rng.random() < 0.4)
    bar = between(-28, -6) if voiced and rng.random() < 0.8 else OFF
    fading = max(bar, between(-45, -12)) if before in (*SMOOTH, "nasal") else bar
    leak = between(-45, -22) if rng.random() < 0.2 else OFF  # the closure is not complete
    closure = [Part(0.2, fading, max(leak, fading - 30), OFF, leak - 10, ramp=between(6, 24))]
    closure.append(Part(between(0.25, 0.6), bar, max(leak, bar - 35), OFF, leak - 10, ramp=25))
    if before == "pause" and (bar == OFF or rng.random() < 0.5):
        closure, bar = [], OFF
    burst = between(-22, 3) - 6 * voiced if rng.random() < 0.9 or not closure else OFF
    if kind == "affricate":
        return [*closure, Part(between(0.4, 1), bar - 6, bar - 20, OFF, between(-18, 0), burst, ramp=between(3, 14))]
    if closure and rng.random() < {"pause": 0.3, "nasal": 0.5}.get(after, 0.6 * (after in STOPS)):
        return closure
    if after.endswith("fricative") or voiced or rng.random() < 0.4:
        return [*closure, Part(between(0.06, 0.28), bar, bar - 15, between(-35, -14), burst - 14, burst, ramp=3)]
    release = Part(between(0.1, 0.3), OFF, OFF, between(-30, -12), between(-26, -4), burst, 2, ramp=3)
    return [*closure, release, Part(between(0.1, 0.7), OFF, OFF, between(-26, -8), between(-40, -16), damping=2.5)]


def _parts(kind, rule, before, after, rng):
    between = rng.uniform
    if kind in STOPS:
        return _stop(kind, before, after, rng)
    if kind == "vowel":
        level, start = (
            rng.normal(-2, 4) - between(0, 14) * (rng.random() < 0.2),
            between(3, 16) if before != "pause" else between(4, 30),
        )
        creaky = rng.random() < (0.35 if before in ("pause", "vowel", "glottal") else 0.03)
        first = Part(0.3, level - between(0, 4) - 6 * creaky, level - between(0, 5), creak=creaky, ramp=start)
        fall = between(0, 16) if after == "pause" else between(0, 5)
        last = Part(0.3, level - fall, level - 1.4 * fall, creak=rng.random() < (0.3 if after == "pause" else 0.06))
        last.ramp, last.damping = 50, 1 + between(0, 1.2) * (after == "nasal")
        if after in ("voiceless fricative", "voiceless stop", "h") and rng.random() < 0.4:
            last.aspiration = between(-32, -18)
        return [first, Part(0.4, level, level, ramp=25), last]
    if kind in SMOOTH:
        low, ramp = between(-9, 0), between(20, 50) if before in SMOOTH else between(4, 18)
        return [Part(1, low, low - between(0, 12), ramp=ramp)]
    if kind == "nasal":
        low = between(-11, 1)
        murmur = Part(1, low, low - between(8, 26), damping=between(1.5, 3), ramp=between(5, 20))
        fall, creak = (between(0, 18), rng.random() < 0.3) if after == "pause" else (between(0, 4), 0)
        return [murmur, Part(1, low - fall, murmur.high - fall, damping=murmur.damping, creak=creak, ramp=40)]
    if kind == "tap":
        contact = Part(1, low := between(-18, -3), low - between(6, 22), OFF, between(-60, -22), ramp=between(8, 18))
        return [contact, *[Part(1, -3, -6), contact] * rng.choice(3, p=[0.7, 0.2, 0.1])]
    if kind == "h":
        voicing = between(-16, -4) if before in SMOOTH and rng.random() < 0.6 else OFF
        return [Part(1, voicing, voicing - between(8, 20), between(-28, -8), damping=2.5, ramp=between(15, 40))]
    if kind == "glottal":
        creak = Part(between(0.3, 2), level := between(-22, -6), level + 2, creak=1, ramp=between(8, 25))
        return [creak, Part()] if rng.random() < 0.5 else [creak] if rng.random() < 0.5 else [Part(ramp=15)]
    if kind == "pause":
        if before != "pause" and rng.random() < 0.5:  # the speaker goes on breathing out
            ramp, breath = between(10, 50), between(-42, -20)
            return [Part(between(0.2, 2), aspiration=breath, damping=between(1, 3), ramp=ramp), Part(ramp=150)]
        return [Part(ramp=between(10, 70))]
    noise = between(-16, 2) if rule in ("S", "SH", "Z", "ZH") else between(-38, -16)
    if kind == "voiceless fricative":
        return [Part(1, OFF, OFF, between(-50, -26), noise, ramp=between(10, 35))]
    low, ramp = between(-22, -4), between(10, 30)
    late = low if rng.random() < 0.55 else between(-50, -20)
    return [Part(1, own, own - between(10, 30), OFF, noise - between(2, 8), ramp=ramp) for own in (low, late)]


def _track(starts, values, ramps, length):
    """A row for each millisecond. Each value takes over from the last in a straight line, centred on its start."""
    room = np.diff([*starts, length])
    halves = np.minimum(np.asarray(ramps[1:]) / 2, 0.49 * np.minimum(room[:-1], room[1:]) + 1e-3)
    knots = np.column_stack([starts[1:] - halves, starts[1:] + halves]).ravel()
    return np.interp(np.arange(length) + 0.5, knots, np.repeat(values, 2)[1:-1])


def _smoothed(track, width):
    window = np.hanning(2 * int(width / 2) + 3)
    return np.convolve(np.pad(track, len(window) // 2, mode="edge"), window / window.sum(), "valid")


def _formants(kinds, rules, edges, rng):
    """F1 to F3. They move slowly, but jump where the nose opens or the tongue tip leaves the palate."""
    starts, targets, pulls, jumps = [], [], [], []
    for kind, rule, start, length in zip(kinds, rules, edges, np.diff(edges), strict=False):
        parts = RULES[rule].parts if kind == "vowel" else RULES[rule].parts[:1]
        for number, part in enumerate(parts):
            starts.append(start + length * number / len(parts))
            targets.append(np.array(part[:3]) * rng.lognormal(0, [0.12, 0.1, 0.06]))
            pulls.append(1 if kind in SMOOTH else 0.01 if kind in ("pause", "h", "glottal") else rng.uniform(0.1, 0.6))
            abrupt = kind == "nasal" or (rule == "L" and rng.random() < 0.6)
            jumps.append(rng.normal([-0.35, 0, 0], [0.1, 0.2, 0.1]) * abrupt * (1 if kind == "nasal" else 0.5))
    starts, sharp, width = np.array(starts), np.full(len(starts), 2.0), rng.uniform(50, 130)
    pull = _track(starts, pulls, sharp, edges[-1])
    slow = [_smoothed(_track(starts, own, sharp, edges[-1]) * pull, width) for own in np.transpose(targets)]
    quick = [_track(starts, own, rng.uniform(6, 20, len(starts)), edges[-1]) for own in np.transpose(jumps)]
    f1, f2, f3 = np.array(slow) / _smoothed(pull, width) * np.exp(quick)
    return np.column_stack([f1, f2 := np.maximum(f2, f1 + 120), np.maximum(f3, f2 + 150)])


def _coloured(length, rng, centre=None):
    """Noise of unit power, with a random smooth spectrum and perhaps a peak."""
    size = 1 << max(6, int(length).bit_length())
    hertz = np.linspace(0, RATE / 2, size // 2 + 1)
    log_gain = np.interp(hertz, np.linspace(0, RATE / 2, 12), rng.normal(0, 0.5, 12)) - 2 * np.exp(-hertz / 500)
    if centre:
        log_gain += rng.uniform(1, 3.5) * np.exp(-0.5 * ((hertz - centre) / rng.uniform(500, 2000)) ** 2)
    noise = np.fft.irfft(np.fft.rfft(rng.standard_normal(size, np.float32)) * np.exp(log_gain).astype(np.float32))
    return noise[:length] / noise.std()


def _voice(formants, level, creak, damping, rng):
    """Voicing and aspiration through the vocal tract. `level` gives a field of the parts as an amplitude."""
    size, length = rng.uniform(), len(formants)
    scale, slow = 0.9 + 0.5 * size**1.5, _smoothed(rng.normal(0, 1, length), 250)
    f0 = 85 * 3.2**size * rng.lognormal(0, 0.12) * np.exp(1.6 * slow + _smoothed(rng.normal(0, 0.03, length), 8))
    f0 = f0 * (1 - creak) + creak * rng.uniform(45, 90) * np.exp(_smoothed(rng.normal(0, 1, length), 20))
    pulses = glottal_pulses(upsample(f0, HOP), rng.uniform(0.4, 0.85))
    pole = np.exp(-2 * np.pi * rng.uniform(300, 600) / RATE)
    low = lfilter([(1 - pole) ** 2], [1, -2 * pole, pole**2], pulses)
    breath = rng.standard_normal(len(pulses), np.float32)
    shimmer = upsample(np.exp(_smoothed(rng.normal(0, rng.uniform(0, 0.5), length), 12)), HOP)
    voiced = level("high") * (pulses - low + rng.uniform(0, 0.04) * breath) + level("low") * low
    count = max(1, round(RATE / 2000 / scale) - 3)
    higher = np.linspace(3000 * scale, RATE / 2, 2 * count + 1)[1::2] * rng.lognormal(0, 0.03, count)
    hertz = np.minimum(np.hstack([scale * formants, np.tile(higher, (length, 1))]), 0.49 * RATE)
    bandwidths = (40 + hertz * np.where(hertz > 3000 * scale, 0.08, 0.035)) * rng.uniform(0.7, 1.6) * damping[:, None]
    sounds = [voiced * shimmer, level("aspiration") * breath, breath]
    for sound in sounds[:2]:
        resonate(sound, *resonators(hertz, bandwidths))
    gains = [
        np.sqrt((sound**2).sum() / ((level(name) ** 2).sum() + 1e-9))
        for sound, name in zip(sounds, ("high", "aspiration"), strict=False)
    ]
    return sounds[0] / gains[0] + sounds[1] / gains[1], scale


def babble(rng):
    """A few seconds of one speaker, between pauses."""
    kinds = _sequence(rng)
    rules = [rng.choice(KINDS[kind][2]) for kind in kinds]
    slowness = rng.lognormal(0, 0.15) * (rng.uniform(1.2, 2) if rng.random() < 0.35 else 0.95)
    lengths = np.array([KINDS[kind][1] for kind in kinds]) * slowness * rng.lognormal(0, 0.32, len(kinds))
    lengths[:-1] *= np.where(np.equal(kinds[1:], "pause"), rng.uniform(1.1, 2.4), 1)
    edges = np.append(0, np.maximum(lengths, 18).cumsum()).round().astype(int)
    parts, starts, owners = [], [], []
    for at, kind in enumerate(kinds):
        own = _parts(kind, rules[at], kinds[at - 1], kinds[(at + 1) % len(kinds)], rng)
        if kind == "vowel" and kinds[at - 1] in SMOOTH[1:]:
            own[0].ramp = rng.uniform(8 if rules[at - 1] == "L" else 25, 55)
        if own[0].burst > OFF:  # a release with no closure before it
            edges[at + 1 :] -= edges[at + 1] - edges[at] - max(8, round(90 * sum(part.share for part in own)))
        shares = np.cumsum([0, *(part.share for part in own)])
        parts, owners = parts + own, owners + [at] * len(own)
        starts += (edges[at] + shares[:-1] / shares[-1] * (edges[at + 1] - edges[at])).tolist()
    starts, ramps, length = np.array(starts), np.array([part.ramp for part in parts]), edges[-1]

    def control(name):
        return _track(starts, [getattr(part, name) for part in parts], ramps, length)

    def level(name):  # a ramp is straight in the cube root of amplitude, as loudness is
        return upsample(_track(starts, [10 ** (getattr(part, name) / 60) for part in parts], ramps, length) ** 3, HOP)

    sound, scale = _voice(_formants(kinds, rules, edges, rng), level, control("creak"), control("damping"), rng)
    ends, noisy = np.append(starts[1:], length), np.zeros(len(sound), np.float32)
    for part, start, end, owner in zip(parts, HOP * starts, HOP * ends, owners, strict=True):
        centre = scale * RULES[rules[owner]].parts[-1 if len(RULES[rules[owner]].parts) < 3 else 1].centre
        if part.frication > OFF:
            own = slice(max(0, int(start) - 20 * HOP), min(len(sound), int(end) + 40 * HOP))
            mine = slice(int(start) if noisy[int(start)] else own.start, own.stop)
            noisy[mine] = _coloured(mine.stop - mine.start, rng, centre * rng.lognormal(0, 0.15))
        clicks = [(start, part.burst)] * (part.burst > OFF)
        if kinds[owner] == "pause" and rng.random() < 0.3:  # the lips or the tongue, before or after speech
            clicks.append((rng.uniform(start, end), rng.uniform(-40, -15)))
        for at, decibels in clicks:
            own = sound[int(at) : int(at) + 25 * HOP]
            decay = np.exp(-np.arange(len(own)) / (HOP * rng.uniform(1, 5)))
            own += 10 ** (decibels / 20) * decay * _coloured(len(own), rng, centre)
        if kinds[owner] == "pause" and rng.random() < 0.35:  # a breath, which may follow speech at once
            own = sound[int(start if rng.random() < 0.5 else rng.uniform(start, end)) : int(end)][
                : rng.integers(800, 6000)
            ]
            own += 10 ** (rng.uniform(-48, -28) / 20) * np.hanning(len(own)) ** 0.5 * _coloured(len(own), rng, 1500)
    sound += noisy * level("frication") * upsample(np.exp(_smoothed(rng.normal(0, 0.6, length), 15)), HOP)
    return Babble((3000 * sound / sound.std()).astype(np.float32), kinds, edges / 1000)
