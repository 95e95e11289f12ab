"""Which phones are vowels, judged by their names."""

import re
import unicodedata

_ARPABET = re.compile(r"(a[aehowxy]|ax[rh]|ax-h|e[hry]|i[hxy]|o[hwy]|u[hwx])[0-2]?", re.IGNORECASE)
_VOWEL_LETTERS = frozenset(
    "aeiouyæøœ"
    "ɐɑɒɔɘəɚɛɜɝɞɤɨɪɯɵɶʉʊʌʏᵻᵿı"
    "@{"  # SAMPA
    "αεηιουω"
    "аеиоуыэюяєіәөү"
)
_GLIDES = {"Y", "y", "й", "Й", "ў", "Ў"}  # y is a vowel in IPA and Finnish, but not in ARPAbet or English spelling
_NOT_SYLLABIC = "\u032f"


def is_vowel(phone: str) -> bool:
    """For ARPAbet, IPA, SAMPA's small letters, and Latin, Greek and Cyrillic spelling. A bare `y` is not counted."""
    if _ARPABET.fullmatch(phone):
        return True
    if phone in _GLIDES or phone[1:] == _NOT_SYLLABIC:
        return False
    letters = [mark for mark in unicodedata.normalize("NFD", phone.lower()) if mark.isalpha() or mark in "@{"]
    letters = [letter for letter in letters if unicodedata.category(letter) != "Lm"]  # stress and length marks
    return bool(letters) and letters[0] in _VOWEL_LETTERS and set(letters) <= _VOWEL_LETTERS | set("jwɹ")
