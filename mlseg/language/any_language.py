"""A lexicon for the words of transcripts in any language, with what each of its phones sounds like."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mlseg.language.lexicon import RESERVED_PHONES, Entry, Lexicon
from mlseg.language.new_words import NewWords, guess_words
from mlseg.language.phonetics import DIGRAPHS, Sound, is_ipa, sounds_of
from mlseg.language.spelling import missing_words, spelt_lexicon
from mlseg.language.tokens import SILENCE_MARKERS, is_note

_LONGEST_GROUP = max(map(len, DIGRAPHS))


class Vocabulary(NamedTuple):
    lexicon: Lexicon
    sounds: dict[str, Sound]
    new: NewWords


def read_sounds(phones: Sequence[str], spelt: bool = False) -> dict[str, Sound]:
    """The phones of a dictionary that has a `j` are IPA unless some are digraphs. `spelt` ones may be IPA too."""
    is_spelling = (spelt or "j" not in phones or not DIGRAPHS.keys().isdisjoint(phones)) and not is_ipa(phones)
    return dict(zip(phones, sounds_of(phones, True if spelt and is_spelling else is_spelling and None), strict=True))


def _base(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0]


def _grouped(letters: Sequence[str], sounds: dict[str, Sound], digraphs: bool) -> tuple[str, ...]:
    """A digraph or a doubled letter is one phone. A letter with no sound, such as a tone's digit, joins the last."""
    phones: list[str] = []
    at = 0
    while at < len(letters):
        sizes = range(_LONGEST_GROUP if digraphs else 0, 1, -1)
        size = next((size for size in sizes if "".join(letters[at : at + size]) in DIGRAPHS), 1)
        phone, sound = "".join(letters[at : at + size]), sounds[letters[at]]
        is_double = at and size == 1 and _base(phone) == _base(phones[-1]) and sound.manner != "unknown"
        if phones and (not sound.segments or (is_double and phones[-1] == letters[at - 1])):
            phones[-1] += phone
        elif sound.segments:
            phones.append(phone)
        at += size
    return tuple(phones)


def _spelt(sentences: Sequence[Sequence[str]]) -> list[Entry]:
    """Words with no letter that can be read, such as numerals, are left out."""
    lexicon = spelt_lexicon(sentences)
    sounds, digraphs = read_sounds(lexicon.phones, True), not is_ipa(lexicon.phones)
    grouped = [(word, _grouped(letters, sounds, digraphs)) for word, letters, _ in lexicon.entries()]
    return [(word, phones, 1.0) for word, phones in grouped if phones]


def _only_used(lexicon: Lexicon, sentences: Sequence[Sequence[str]]) -> list[Entry]:
    used = {lexicon.words[number] for sentence in sentences for number in lexicon.encode(sentence)}
    return [entry for entry in lexicon.entries() if entry[0] in used or entry[0] in lexicon.aliases]


def any_vocabulary(sentences: Sequence[Sequence[str]], given: Lexicon | None = None) -> Vocabulary:
    """Words that `given` lacks are guessed from it, or else spelt. Its words that are not in the sentences are left."""
    if given is None:
        lexicon = Lexicon.from_entries(_spelt(sentences))
        return Vocabulary(lexicon, read_sounds(lexicon.phones, True), NewWords([], missing_words(lexicon, sentences)))
    new = guess_words(given, missing_words(given, sentences))
    spelt = _spelt([[word] for word in new.missing])
    basis = "; ".join([new.basis] * bool(new.guessed) + [f"{len(spelt)} are read as they are spelt"] * bool(spelt))
    lexicon = Lexicon.from_entries([*_only_used(given, sentences), *new.guessed, *spelt])
    sounds = read_sounds(sorted({phone for _, phones, _ in spelt for phone in phones}), True) | read_sounds(
        given.phones
    )
    return Vocabulary(lexicon, sounds, NewWords(new.guessed + spelt, missing_words(lexicon, sentences), basis))


def phone_vocabulary(sentences: Sequence[Sequence[str]]) -> Vocabulary:
    """For transcripts that are phones with spaces between them: each is a word. Notes are spoken noise."""
    tokens = sorted({token for sentence in sentences for token in sentence if token.lower() not in SILENCE_MARKERS})
    phones = [token for token in tokens if not is_note(token) and any(c.isalnum() or c in "@{?" for c in token)]
    lexicon = Lexicon.from_entries((phone, (phone,), 1.0) for phone in phones)
    return Vocabulary(lexicon, read_sounds(lexicon.phones[len(RESERVED_PHONES) :]), NewWords([], Counter()))
