"""Roughly where each vowel lies in a man's vowel space, by its name alone."""

# ruff: noqa: RUF001

from collections.abc import Collection

from mlseg.language.phonetics import sounds_of

USUAL_F3 = 2480  # Hz, of the same man
# F1 and F2 in Hz. These are round figures for the IPA's qualities; no program fits them.
_CHART = {
    **{"i": (290, 2200), "y": (290, 1850), "ɨʉᵻᵿɿʅ": (340, 1550), "ɯ": (330, 1300), "u": (320, 900)},
    **{"ɪ": (390, 1950), "ʏ": (390, 1650), "ʊ": (420, 1050)},
    **{"e": (430, 1980), "ø": (420, 1600), "ɘɵ": (430, 1400), "ɤ": (450, 1200), "o": (450, 880)},
    **{"ɛ": (550, 1800), "œ": (530, 1500), "əɜɞɚɝ": (500, 1400), "ʌ": (610, 1250), "ɔ": (570, 930)},
    **{"æ": (670, 1680), "ɐ": (630, 1350), "aɶ": (720, 1350), "ɑ": (710, 1150), "ɒ": (650, 1000)},
}
_PLACES = {letter: place for letters, place in _CHART.items() for letter in letters}


def nominal_formants(vowels: Collection[str], phones: Collection[str]) -> dict[str, tuple[float, float]]:
    """F1 and F2 as shares of a speaker's usual F3, or zeros. A diphthong lies between its parts, nearer the first.

    `phones` are all the labels, which show what alphabet the vowels are in.
    """
    found = {}
    for phone, sound in zip(phones, sounds_of(list(phones)), strict=True):
        places = [_PLACES[letter] for letter, _ in sound.segments if letter in _PLACES]
        places = [_PLACES["y"]] if phone == "y" else places[:1] + places
        if phone in vowels:
            f1, f2 = (sum(place[k] for place in places) / max(len(places), 1) / USUAL_F3 for k in (0, 1))
            found[phone] = f1, f2
    return found
