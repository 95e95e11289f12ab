"""Noise and music made by sox, whose generators had no part in training the speech detector."""

import subprocess

import numpy as np

RATE, SECONDS = 16000, 10
_NOISES = ("whitenoise", "pinknoise", "brownnoise", "tpdfnoise")
_WAVES = ("sine", "square", "triangle", "sawtooth", "trapezium")
_SCALE = np.array([0, 2, 4, 5, 7, 9, 11, 12, 14, 16])
_RAW = ["-t", "f32", "-r", str(RATE), "-c", "1"]


def _sox(effects: str, samples: np.ndarray | None = None) -> np.ndarray:
    source, given = (["-n"], None) if samples is None else ([*_RAW, "-"], samples.astype(np.float32).tobytes())
    command = ["sox", "-R", "-V1", *source, *_RAW, "-", *effects.split()]
    made = np.frombuffer(subprocess.run(command, input=given, capture_output=True, check=True).stdout, np.float32)
    return np.resize(made, RATE * SECONDS)


def _noise(rng, effects: str = "") -> np.ndarray:
    return _sox(f"synth {SECONDS + 2} {rng.choice(_NOISES)} vol 0.2 {effects} trim {rng.uniform(0, 2):.3f}")


def _sequence(seconds: float, event) -> np.ndarray:
    return _sox(" : ".join(event() for _ in range(int(SECONDS / seconds) + 1)))


def hum(rng):
    mains = rng.choice([50, 60])
    return _sox(f"synth {SECONDS} {rng.choice(_WAVES)} {mains} synth sine mix {mains * rng.integers(2, 6)}")


def beeps(rng):
    on, off = rng.uniform(0.05, 0.6), rng.uniform(0.05, 1)
    return _sox(f"synth {on:.2f} {rng.choice(_WAVES)} {rng.integers(300, 3000)} vol 0.5 pad 0 {off:.2f}")


def dtmf(rng):
    on, off = rng.uniform(0.06, 0.3, 2)
    low, high = (697, 770, 852, 941), (1209, 1336, 1477)
    return _sequence(
        on + off, lambda: f"synth {on} sine {rng.choice(low)} synth {on} sine mix {rng.choice(high)} pad 0 {off}"
    )


def sweeps(rng):
    first, last = rng.integers(80, 4000, 2)
    return _sox(f"synth {rng.choice([0.4, 1, 3, 10])} {rng.choice(_WAVES)} {first}{rng.choice([':', '/'])}{last}")


def clicks(rng):
    length, wait = rng.uniform(0.001, 0.03), rng.uniform(0.1, 0.8)
    return _sequence(wait, lambda: f"synth {length} {rng.choice(_NOISES)} pad 0 {rng.uniform(0.2, 1.8) * wait}")


def modulated(rng):
    return _noise(rng, f"tremolo {rng.uniform(0.5, 9)} {rng.integers(50, 101)}")


def coloured(rng):
    return _noise(
        rng,
        f"bandpass {rng.integers(150, 4000)} {rng.uniform(0.5, 5)}q tremolo {rng.uniform(1, 6)} {rng.integers(1, 90)}",
    )


def wind(rng):
    gusts = f"tremolo {rng.uniform(0.1, 0.5)} 80 tremolo {rng.uniform(0.6, 2)} 50"
    return _noise(rng, f"lowpass {rng.integers(200, 1500)} phaser 0.6 0.7 3 0.7 {rng.uniform(0.1, 1)} {gusts}")


def traffic(rng):
    engine = _sox(f"synth {SECONDS} sawtooth {rng.integers(25, 60)}:{rng.integers(40, 130)} vol 0.1 lowpass 900")
    return _sox(f"flanger tremolo {rng.uniform(0.1, 0.4)} 85", engine + _noise(rng, "lowpass -1 700"))


def _tune(rng, waves, lowest: int, voices: int, beat: float) -> np.ndarray:
    wave, key = rng.choice(waves), lowest + rng.integers(12)

    def note() -> str:
        length, root = beat * rng.choice([1, 1, 2]), rng.integers(6)
        notes = [f"%{key + _SCALE[root + 2 * voice]}" for voice in range(voices)]
        tones = " ".join(f"synth {length} {wave} {'mix' * bool(n)} {pitch}" for n, pitch in enumerate(notes))
        return f"{tones} fade q 0.01 {length} {length / 3} vol 0.3"

    return _sequence(beat, note)


def guitar(rng):
    return _tune(rng, ["pluck"], -26, rng.choice([1, 3]), rng.uniform(0.15, 0.5))


def organ(rng):
    return _sox("reverb 60", _tune(rng, _WAVES, -24, 3, rng.uniform(0.3, 1)))


def melody(rng):
    return _tune(rng, _WAVES, -18, 1, rng.uniform(0.12, 0.4))


def band(rng):
    beat = rng.uniform(0.18, 0.35)
    kit = [f"synth {beat} {sound} fade l 0 {beat} {beat} vol 0.5" for sound in ("sine 120/45", *_NOISES[:2])]
    parts = (
        _tune(rng, ["pluck"], -20, 1, beat),
        _tune(rng, _WAVES, -38, 1, 2 * beat),
        _sequence(beat, lambda: rng.choice(kit)),
    )
    return _sox("overdrive 5 reverb 30", sum(parts) / 2)


KINDS = {"hiss": _noise} | {
    kind.__name__: kind
    for kind in (hum, beeps, dtmf, sweeps, clicks, modulated, coloured, wind, traffic, guitar, organ, melody, band)
}


def clips(count: int, seed: int) -> dict[str, np.ndarray]:
    """Ten seconds of each kind in turn, with a root mean square of one."""
    rng, names = np.random.default_rng(seed), list(KINDS)
    made = {f"{names[n % len(names)]}-{n:03}": KINDS[names[n % len(names)]](rng) for n in range(count)}
    return {name: samples / samples.std() for name, samples in made.items()}
