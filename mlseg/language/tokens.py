"""What makes two written words the same: not case, not Unicode composition, and not sentence punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

SILENCE_MARKERS = frozenset({"<eps>", "<s>", "</s>", "<sil>", "!sil", "[sil]"})
UNKNOWN_MARKERS = frozenset({"<unk>", "[unk]", "<oov>", "<spoken_noise>"})

_NOT_SENTENCE_PUNCTUATION = "[]{}#%&@*_/\\"
_TYPOGRAPHY = {0x2019: "'", 0x2010: "-", 0x2011: "-"} | dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])
_LENGTH_MARK = re.compile(r"[^\W\d]:[^\W\d]")
_EVENT = re.compile(r"<.+>|\[.+\]|\{.+\}|\+\+.+\+\+")


def compose(token: str) -> str:
    """Composed accents, plain apostrophes and hyphens, and no invisible characters."""
    return token if token.isascii() else unicodedata.normalize("NFC", token.translate(_TYPOGRAPHY))


def fold_case(token: str) -> str:
    if token.isascii():
        return token.lower()
    return compose(compose(token).casefold().replace("i\u0307", "i"))  # Turkish dotted I folds to i and a dot


def is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in _NOT_SENTENCE_PUNCTUATION


def is_event(word: str) -> bool:
    """Whether this is a note such as `[cough]` or `<laugh>`."""
    return bool(_EVENT.fullmatch(word))


def strip_punctuation(token: str, keep: str = "") -> str:
    """Without the sentence punctuation at its ends, other than the marks in `keep`. Bare punctuation vanishes."""
    marks = "".join(filter(is_punctuation, set(token)))
    return token.strip("".join(set(marks) - set(keep))) if token.strip(marks) else ""


def word_marks(tokens: Iterable[str]) -> str:
    """The marks that belong to words in this text: the apostrophe, and the colon if it is seen between letters."""
    return "':" if any(":" in token and _LENGTH_MARK.search(token) for token in tokens) else "'"


def bare_words(tokens: Sequence[str], keep: str = "'") -> list[str]:
    """A sentence's words in their own case, without punctuation or silence markers.

    An apostrophe at the end of a word stays, as in 'EM or BOYS', unless it closes a quotation.
    """
    words: list[str] = []
    opening = None
    for token in map(compose, tokens):
        if token.isalnum():
            words.append(token)
            continue
        word = strip_punctuation(token, keep)
        if not word or token.lower() in SILENCE_MARKERS or word.lower() in SILENCE_MARKERS:
            continue
        words.append(word)
        if word.startswith("'") or token.startswith("\u2018"):
            opening = len(words) - 1
        if word.endswith("'") and (opening is not None or is_punctuation(word[-2])):
            words[-1] = strip_punctuation(word.rstrip("'"), keep)
            if opening is not None:
                words[opening] = strip_punctuation(words[opening].lstrip("'"), keep)
            opening = None
    return words
