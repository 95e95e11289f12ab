"""Synthesis by rule: from ARPAbet phones and their durations to the synthesiser's control tracks.

A phone is one or more parts, each with targets. Formants move smoothly between targets, pulled hardest by the parts
that most constrain the tongue and lips; sources switch at once. The targets are round figures for a man's American
English; no program fits them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlseg.formants.waveform import Controls, Voice
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

SILENCE = "SIL"


class Part(NamedTuple):
    """Targets for a man's voice, for a share of a phone's duration."""

    f1: float
    f2: float
    f3: float
    share: float = 1.0
    pull: float = 1.0  # the weight of these targets when the tracks are smoothed
    voicing: float = 0.0
    aspiration: float = 0.0
    frication: float = 0.0
    centre: float = 4000.0  # Hz: the centre and width of the frication's resonance
    width: float = 3000.0
    nasality: float = 0.0


class Rule(NamedTuple):
    frames: float  # the usual duration
    parts: tuple[Part, ...]


_Formants = tuple[float, float, float]
_Noise = tuple[float, float, float]  # amplitude, centre, width


def _sonorant(frames: float, *targets: _Formants, voicing: float = 1.0, nasality: float = 0.0) -> Rule:
    return Rule(frames, tuple(Part(*target, voicing=voicing, nasality=nasality) for target in targets))


def _hiss(place: _Formants, noise: _Noise, voiced: bool, share: float = 1.0) -> Part:
    amplitude, centre, width = noise
    return Part(*place, share, 0.6, 0.25 * voiced, 0.02, amplitude * (0.6 if voiced else 1), centre, width)


def _fricative(place: _Formants, noise: _Noise, voiced: bool) -> Rule:
    return Rule(8 if voiced else 11, (_hiss(place, noise, voiced),))


def _stop(place: _Formants, noise: _Noise, voiced: bool, release: float = 0.2) -> Rule:
    parts = (Part(*place, share=0.55, pull=0.6, voicing=0.08 * voiced), _hiss(place, noise, voiced, release))
    return Rule(8, parts) if voiced else Rule(10, (*parts, Part(*place, share=0.25, pull=0.1, aspiration=0.5)))


# F1 to F3 at each place of articulation; then the amplitude, centre and width of each fricative's and burst's noise.
_LIPS, _TEETH, _RIDGE = (250, 950, 2200), (280, 1400, 2600), (260, 1650, 2650)
_PALATE, _VELUM = (270, 1900, 2650), (260, 1900, 2300)
_F, _TH, _S, _SH = (0.10, 2500, 5000), (0.08, 5500, 4000), (0.6, 5300, 1300), (0.9, 2800, 900)
_P, _T, _K = (0.4, 900, 2500), (0.6, 4000, 1800), (1.0, 2000, 500)

RULES = {
    SILENCE: Rule(20, (Part(500, 1500, 2500, pull=0.01),)),
    "IY": _sonorant(14, (290, 2200, 2950)),
    "IH": _sonorant(10, (400, 1900, 2570)),
    "EH": _sonorant(11, (540, 1750, 2500)),
    "AE": _sonorant(16, (670, 1680, 2430)),
    "AA": _sonorant(16, (720, 1150, 2500)),
    "AO": _sonorant(16, (570, 880, 2450)),
    "UH": _sonorant(10, (450, 1080, 2300)),
    "UW": _sonorant(15, (340, 1150, 2230), (310, 900, 2230)),
    "AH": _sonorant(9, (620, 1220, 2480)),
    "ER": _sonorant(14, (470, 1330, 1660)),
    "EY": _sonorant(16, (490, 1850, 2520), (340, 2150, 2700)),
    "AY": _sonorant(20, (700, 1220, 2500), (680, 1320, 2480), (420, 1900, 2550)),
    "OY": _sonorant(21, (540, 880, 2420), (400, 1850, 2500)),
    "AW": _sonorant(20, (700, 1300, 2500), (450, 950, 2380)),
    "OW": _sonorant(17, (530, 1050, 2350), (420, 850, 2330)),
    "W": _sonorant(7, (300, 640, 2200), voicing=0.6),
    "Y": _sonorant(7, (260, 2150, 3020), voicing=0.6),
    "R": _sonorant(7, (340, 1080, 1420), voicing=0.7),
    "L": _sonorant(7, (340, 1020, 2850), voicing=0.6),
    "M": _sonorant(8, (450, 1050, 2200), voicing=0.9, nasality=1),
    "N": _sonorant(8, (450, 1550, 2600), voicing=0.9, nasality=1),
    "NG": _sonorant(9, (450, 2000, 2450), voicing=0.9, nasality=1),
    "HH": Rule(7, (Part(500, 1500, 2500, pull=0.02, aspiration=0.5),)),
    "F": _fricative(_LIPS, _F, False),
    "V": _fricative(_LIPS, _F, True),
    "TH": _fricative(_TEETH, _TH, False),
    "DH": _fricative(_TEETH, _TH, True),
    "S": _fricative(_RIDGE, _S, False),
    "Z": _fricative(_RIDGE, _S, True),
    "SH": _fricative(_PALATE, _SH, False),
    "ZH": _fricative(_PALATE, _SH, True),
    "P": _stop(_LIPS, _P, False),
    "B": _stop(_LIPS, _P, True),
    "T": _stop(_RIDGE, _T, False),
    "D": _stop(_RIDGE, _T, True),
    "K": _stop(_VELUM, _K, False),
    "G": _stop(_VELUM, _K, True),
    "CH": _stop(_PALATE, _SH, False, release=0.8),
    "JH": _stop(_PALATE, _SH, True, release=0.6),
}

_TRANSITION = np.hanning(11)[1:-1]


def rule_for(phone: str) -> Rule:
    """The rule for an ARPAbet phone or `SIL`, in either case and with any stress digit."""
    try:
        return RULES[phone.upper().rstrip("012")]
    except KeyError:
        raise MlsegError(f"there is no synthesis rule for the phone {phone}; the rules cover ARPAbet") from None


def _smooth(track: Array) -> Array:
    return np.convolve(np.pad(track, len(_TRANSITION) // 2, mode="edge"), _TRANSITION, "valid")


def apply_rules(phones: Sequence[str], durations: Sequence[int], voice: Voice, shifts: Array | None = None) -> Controls:
    """Control tracks for phones that last `durations` frames each.

    `shifts`, of shape (phones, 3), multiplies each phone's targets for F1 to F3: an accent, or one token's variation.
    """
    parts: list[Part] = []
    lengths: list[int] = []
    for phone, duration in zip(phones, durations, strict=True):
        own = rule_for(phone).parts
        ends = np.cumsum([0.0, *(part.share for part in own)])
        parts += own
        lengths += list(np.diff(np.round(ends / ends[-1] * duration).astype(int)))
    target = dict(zip(Part._fields, np.repeat(np.array(parts), lengths, axis=0).T, strict=True))
    targets = np.stack([target["f1"], target["f2"], target["f3"]])
    if shifts is not None:
        targets *= np.repeat(shifts, durations, axis=0).T
    f1, f2, f3 = (_smooth(track * target["pull"]) / _smooth(target["pull"]) for track in targets)
    f2 = np.maximum(f2, f1 + 120)
    f3 = np.maximum(f3, f2 + 150)
    formants = voice.scale * np.stack([f1, f2, f3, np.maximum(3450, f3 + 500)], axis=1)
    damping = 1 + 1.5 * target["nasality"] + 1.5 * (target["voicing"] < 0.3)
    return Controls(
        formants=formants,
        bandwidths=(50 + 0.035 * formants) * damping[:, None],
        f0=voice.f0 * np.linspace(1.1, 0.88, len(formants)),
        voicing=target["voicing"],
        aspiration=target["aspiration"],
        frication=target["frication"],
        frication_centre=voice.scale * target["centre"],
        frication_width=target["width"],
        nasality=target["nasality"],
    )
