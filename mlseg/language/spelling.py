"""A lexicon from spelling alone, and the words that a lexicon lacks."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from mlseg.language.lexicon import NOISE, RESERVED_PHONES, Lexicon
from mlseg.language.tokens import bare_words, compose, fold_case, is_event, strip_punctuation, word_marks

_LENGTH_MARKS = ":\u02d0"


def spell(word: str) -> tuple[str, ...]:
    """Lower-case letters and digits, each with its combining marks. A Hangul syllable gives its letters."""
    letters: list[str] = []
    for character in unicodedata.normalize("NFD", fold_case(word)):
        category = unicodedata.category(character)[0]
        if letters and (category == "M" or character in _LENGTH_MARKS):
            letters[-1] += character
        elif category in "LN":
            letters.append(character)
    return tuple(map(compose, letters))


def spelt_lexicon(sentences: Sequence[Sequence[str]]) -> Lexicon:
    """Each word with its letters as phones. A note such as `[cough]` is spoken noise.

    A word takes its most frequent case, but loses a capital that it sometimes does without.
    """
    keep = word_marks(token for sentence in sentences for token in sentence)
    counts = Counter(word for sentence in sentences for word in bare_words(sentence, keep))
    forms = {fold_case(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}
    forms |= {key: word.lower() for key, word in forms.items() if word.istitle() and word.lower() in counts}
    noise = (RESERVED_PHONES[NOISE],)
    spellings = {word: noise if is_event(word) else spell(word) for word in forms.values()}
    return Lexicon.from_entries((word, letters, 1.0) for word, letters in spellings.items() if letters)


def missing_words(lexicon: Lexicon, sentences: Iterable[Sequence[str]]) -> Counter[str]:
    """How often each word that the lexicon lacks occurs."""
    missing = Counter[str]()
    for token, count in Counter(token for sentence in sentences for token in sentence).items():
        if lexicon.lookup(token) is None:
            missing[strip_punctuation(compose(token), "'")] += count
    return missing
