"""Generated sounds that are not speech. Each function gives one clip at 16 kHz, at any level."""

import numpy as np
from scipy import signal

RATE = 16000
SAMPLES = 1 << 17
TIME = np.arange(SAMPLES, dtype=np.float32) / RATE
_TABLE = 2048


def between(rng, low, high):
    """A number whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


def wander(rng, rate, count=SAMPLES):
    """A random curve of unit deviation that turns `rate` times a second."""
    knots = rng.standard_normal(int(rate * count / RATE) + 3)
    return np.interp(np.arange(0, count, 16) * rate / RATE, np.arange(len(knots)), knots).repeat(16)[:count]


def coloured(rng, count=SAMPLES):
    sound = rng.standard_normal(count, np.float32)
    for _ in range(rng.integers(3)):
        if rng.random() < 0.5:
            sound = signal.lfilter([1], [1, -rng.choice([-0.5, 0.5, 0.9, 0.98, 0.998])], sound)
        else:
            radius, angle = 1 - between(rng, 0.005, 0.4), 2 * np.pi * between(rng, 60, 7000) / RATE
            sound = signal.lfilter([1], [1, -2 * radius * np.cos(angle), radius**2], sound)
    return sound / sound.std()


def modulation(rng):
    rate, kind = between(rng, 0.2, 25), rng.integers(5)
    phase = (TIME * rate + rng.random()) % 1
    if kind == 0:
        return 1 + min(1, rng.uniform(0.3, 1.4)) * np.sin(2 * np.pi * phase)
    if kind == 1:
        return (phase < rng.uniform(0.1, 0.8)) + between(rng, 1e-4, 0.3)
    if kind == 2:
        return np.exp(-rng.uniform(-4, 10) * phase)
    if kind == 3:
        return (wander(rng, rate) + rng.uniform(-0.7, 0.7)).clip(0) + between(rng, 1e-3, 0.3)
    return np.exp(rng.uniform(0.2, 1.5) * wander(rng, rate))


def timbre(rng, pitch):
    """One period of a wave: a sine, or harmonics that fall smoothly or unevenly. Some are left to alias."""
    count = int(np.clip(rng.choice([1, 3, 8, 7800 / pitch, 7800 / pitch, 200]), 1, 200))
    order = np.arange(1, count + 1)
    amplitudes = order ** -rng.uniform(0.3, 2.5) * rng.lognormal(0, rng.choice([0, 0.4, 1]), count)
    amplitudes[1::2] *= rng.choice([1, 1, 0.02])
    phases = np.exp(2j * np.pi * rng.random(count) * rng.integers(2))
    table = np.fft.irfft(np.append(0, 1j * amplitudes * phases), _TABLE)
    return (table / table.std()).astype(np.float32)


def play(table, cycles):
    place = cycles * _TABLE
    whole = place.astype(np.int64)
    left, right = table[whole & (_TABLE - 1)], table[(whole + 1) & (_TABLE - 1)]
    return left + (place - whole).astype(np.float32) * (right - left)


def steady(rng):
    return coloured(rng)


def modulated(rng):
    return coloured(rng) * modulation(rng)


def wind(rng):
    """Noises of different colours that swell apart, as gusts, waves and passing cars do."""
    rate = between(rng, 0.2, 5)
    return sum(coloured(rng) * np.exp(rng.uniform(0.4, 1.5) * wander(rng, rate)) for _ in range(rng.integers(2, 4)))


def swept_noise(rng):
    low = signal.lfilter(*signal.butter(rng.integers(1, 3), between(rng, 20, 600), fs=RATE), coloured(rng))
    centre = between(rng, 200, 3000) * np.exp(rng.uniform(0.1, 0.6) * wander(rng, between(rng, 0.3, 4)))
    return low * np.sin(2 * np.pi * np.cumsum(centre) / RATE) * (modulation(rng) if rng.random() < 0.5 else 1)


def hum(rng):
    pitch = rng.choice([50, 60, 100, 120, between(rng, 15, 400), between(rng, 100, 5000)])
    drift = 1 + rng.choice([0, 0, 0.01, 0.1]) * wander(rng, between(rng, 0.2, 2))
    return play(timbre(rng, pitch), np.cumsum(pitch * drift) / RATE) * (modulation(rng) if rng.random() < 0.4 else 1)


def sweep(rng):
    """Sweeps, sirens and chirps."""
    phase = (TIME * between(rng, 0.05, 8) + rng.random()) % 1
    course = [phase, np.abs(2 * phase - 1), 0.5 + 0.5 * np.sin(2 * np.pi * phase), phase > 0.5][rng.integers(4)]
    start, end = between(rng, 50, 7000), between(rng, 200, 5000)
    pitch = start * (end / start) ** course if rng.random() < 0.6 else start + (end - start) * course
    sound = play(timbre(rng, max(start, end)), np.cumsum(pitch, dtype=float) / RATE)
    return sound * (modulation(rng) if rng.random() < 0.4 else 1)


def _events(rng, gap, make):
    """What `make` gives, every `gap` seconds: strictly, in a rhythm, or at random."""
    sound, time, kind = np.zeros(SAMPLES, np.float32), rng.uniform(0, min(gap, 1)), rng.integers(4)
    while (first := int(time * RATE)) < SAMPLES:
        wait = gap * [1, rng.choice([0.5, 1, 1, 2]), rng.choice([0.5, 0.5, 1, 1.5, 3]), rng.exponential() + 0.05][kind]
        event = make(wait)[: SAMPLES - first]
        sound[first : first + len(event)] += event
        time += wait
    return sound


def beeps(rng):
    """One tone or two at once, the same each time or not, as from alarms and telephone keys."""
    pitches = np.array([between(rng, 200, 2000), between(rng, 500, 4000)])[rng.integers(2) :]
    table, duty, spread = timbre(rng, pitches.max()), rng.uniform(0.1, 0.9), rng.choice([0, 0.15, 0.6])
    ramp = between(rng, 1e-4, 0.04)

    def beep(wait):
        time = TIME[: int(duty * wait * RATE) + 2]
        tones = sum(play(table, time * pitch * rng.lognormal(0, spread)) for pitch in pitches)
        return tones * (np.minimum(time, time[::-1]) / ramp).clip(0, 1)

    return _events(rng, between(rng, 0.1, 2), beep)


def knocks(rng):
    """Clicks, crackle, steps, drums and bursts of noise."""
    kit, spread = [], rng.uniform(0, 1)
    for _ in range(rng.integers(1, 5)):
        decay = between(rng, 2e-4, 0.2)
        time = TIME[: int(7 * decay * RATE) + 8]
        body = np.sin(2 * np.pi * between(rng, 45, 2500) * (time + rng.choice([0, 0.03]) * (1 - np.exp(-time / 0.03))))
        envelope = np.exp(-time / decay) if rng.random() < 0.75 else np.sin(np.pi * time / time[-1]).clip(0) ** 0.5
        kit.append((coloured(rng, len(time)) * between(rng, 0.01, 3) + body * rng.integers(2)) * envelope)
    return _events(rng, between(rng, 0.03, 1.5), lambda _: kit[rng.integers(len(kit))] * rng.lognormal(0, spread))


def instrument(rng):
    """A melody, a bass line or chords, plucked, struck, bowed or blown."""
    root, gap = between(rng, 55, 700), between(rng, 0.11, 0.9)
    bright, dark = timbre(rng, 2 * root), timbre(rng, 8 * root)
    voices, held = rng.choice([1, 1, 1, 2, 3, 4]), rng.choice([0.5, 0.8, 1, 1, 1.5, 3])
    attack, decay, fading = between(rng, 0.001, 0.12), between(rng, 0.08, 6), between(rng, 0.03, 3)
    vibrato, release = rng.choice([0, 0, 0.005, 0.02]) / 35, between(rng, 0.003, 0.15)
    bell, ratio, accents = rng.choice([0, 0, 0, 0.3, 1]), rng.choice([1, 2, 1.41, 3.5]), rng.uniform(0, 0.5)
    strike, slide = coloured(rng, 800) * np.exp(-TIME[:800] / 0.008) * between(rng, 0.01, 2), rng.choice([0, 0, 0.006])

    def note(wait):
        time = TIME[: int(min(held * wait, 2.5) * RATE) + 800]
        warped = time + vibrato * np.sin(35 * time) + slide * rng.normal() * np.exp(-time / 0.05)
        brightness, sound = np.exp(-time / fading), 0
        for semitones in rng.integers(15) + np.array([0, rng.choice([3, 4, 5]), 7, 12])[:voices]:
            cycles = warped * np.float32(root * 2 ** (semitones / 12))
            if bell:
                cycles = cycles + bell * brightness * np.sin(2 * np.pi * ratio * cycles)
            sound = sound + brightness * play(bright, cycles) + (1 - brightness) * play(dark, cycles)
        sound *= np.minimum(time / attack, time[::-1] / release).clip(0, 1) * np.exp(-time / decay)
        sound[:800] += strike
        return sound * rng.lognormal(0, accents)

    return _events(rng, gap, note)


NOISES = (steady, modulated, modulated, wind, swept_noise, hum, sweep, beeps, beeps, knocks, knocks)
