"""Which phones are vowels, judged by their names."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

_ARPABET = re.compile(r"(a[aehowxy]|ax[rh]|ax-h|e[hry]|i[hxy]|o[hwy]|u[hwx])[0-2]?", re.IGNORECASE)
_VOWEL_LETTERS = frozenset(
    "aeiouyæøœ"
    "ɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻᵿı"
    "@{"  # SAMPA
    "αεηιουω"
    "аеиоуыэюяєіәөү"
)
_GLIDES = {"Y", "y", "й", "Й", "ў", "Ў"}  # y is a vowel in IPA and Finnish, but not in ARPAbet or English spelling
_NOT_SYLLABIC, _SYLLABIC = "\u032f", "\u0329\u030d"
_SYLLABIC_ARPABET = frozenset(("el", "em", "en", "eng"))
_SAMPA_ONLY = re.compile(r"[\"%]?[12369VQY&}][:~]*[@6IUY]?")
_STRESS_MARKS = {"\u02c8": 1, '"': 1, "\u02cc": 2, "%": 2}
_PROSODY = re.compile('[\u02c8\u02cc"%\u02e5-\u02e9\u2070\u00b9\u00b2\u00b3\u2074-\u2079]')  # stress, and tone letters
_FEWEST_GLIDES, _GLIDE_SHARE = 5, 0.8


def is_vowel(phone: str) -> bool:
    """For ARPAbet, IPA, SAMPA's small letters, and Latin, Greek and Cyrillic spelling. For `y`, see `vowels_among`."""
    if _ARPABET.fullmatch(phone):
        return True
    if phone in _GLIDES or phone[1:] == _NOT_SYLLABIC:
        return False
    letters = [mark for mark in unicodedata.normalize("NFD", phone.lower()) if mark.isalpha() or mark in "@{"]
    letters = [letter for letter in letters if unicodedata.category(letter) != "Lm"]  # stress and length marks
    letters = letters[1:] if len(letters) > 1 and letters[0] in "jwɥ" else letters  # a rising diphthong
    return bool(letters) and letters[0] in _VOWEL_LETTERS and set(letters) <= _VOWEL_LETTERS | set("jwɥɹ")


def vowels_among(words: Iterable[Sequence[str]]) -> set[str]:
    """The vowels among the phones of these words, which also tell what alphabet they are in.

    `y` is a vowel, as in IPA, except in ARPAbet and in spellings that nearly always put it before a vowel.
    """
    pairs = Counter(pair for word in words for pair in pairwise((*word, "")))
    phones = {phone for phone, _ in pairs}
    vowels = set(filter(is_vowel, phones))
    if vowels and all(map(_ARPABET.fullmatch, vowels)) and all(map(str.isascii, phones)):
        return vowels
    if all(map(str.isascii, phones)) and any("@" in phone or ":" in phone for phone in phones):
        vowels |= set(filter(_SAMPA_ONLY.fullmatch, phones))
    is_onset = [after in vowels for phone, after in pairs.elements() if phone == "y"]
    is_glide = len(is_onset) >= _FEWEST_GLIDES and sum(is_onset) > _GLIDE_SHARE * len(is_onset)
    return vowels if is_glide else vowels | (phones & {"y"})


def is_syllabic_consonant(phone: str) -> bool:
    return phone.lower() in _SYLLABIC_ARPABET or any(mark in phone for mark in _SYLLABIC)


def marked_stress(phone: str) -> int | None:
    """1 for primary stress, 2 for secondary and 0 for none, if the label says."""
    if _ARPABET.fullmatch(phone) and phone[-1].isdigit():
        return int(phone[-1])
    return next((level for mark, level in _STRESS_MARKS.items() if mark in phone), None)


def without_prosody(phone: str) -> str:
    """The label without marks of stress, tone letters or tone numbers. Accents stay, since they may be spelling."""
    bare = _PROSODY.sub("", phone)
    return (
        stem if (stem := bare.rstrip("0123456789")) and (is_vowel(stem) and not bare.endswith("6")) else bare
    ) or phone
