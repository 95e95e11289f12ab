"""A lexicon for the words of transcripts in any language, with what each of its phones sounds like."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mlseg.language.lexicon import Entry, Lexicon
from mlseg.language.new_words import NewWords, guess_words
from mlseg.language.phonetics import DIGRAPHS, Sound, is_ipa, sounds_of
from mlseg.language.spelling import missing_words, spelt_lexicon
from mlseg.language.tokens import SILENCE_MARKERS, is_note

_LONGEST_GROUP = max(map(len, DIGRAPHS))
_MOST_SIGNS = 300  # more than a syllabary has
_LONE_Y_SHARE = 1 / 3  # a glide nearly always has a vowel beside it, and a vowel seldom has


class Vocabulary(NamedTuple):
    lexicon: Lexicon
    sounds: dict[str, Sound]
    new: NewWords


def read_sounds(lexicon: Lexicon, spelt: bool = False) -> dict[str, Sound]:
    """What each phone sounds like. Where `y` often has no vowel beside it, it is one, and `j` is the glide."""
    names = lexicon.phones
    sounds = dict(zip(names, sounds_of(names, not is_ipa(names) if spelt else None), strict=True))
    if "y" in sounds and not sounds["y"].arpabet:
        y, vowels = names.index("y"), {n for n, name in enumerate(names) if sounds[name].manner == "vowel"}
        padded = ((0, *entry.phones, 0) for entry in lexicon.pronunciations if y in entry.phones)
        alone = [
            vowels.isdisjoint((a, c))
            for each in padded
            for a, b, c in zip(each, each[1:], each[2:], strict=False)
            if b == y
        ]
        if sum(alone) > _LONE_Y_SHARE * len(alone):
            ambiguous = [name for name in names if _base(name) in "yj"]
            sounds |= dict(zip(ambiguous, sounds_of(ambiguous, False), strict=True))
    return sounds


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
        follows_its_like = size == 1 and phones[-1:] == [letters[at - 1]] and _base(phone) == _base(phones[-1])
        if phones and (not sound.segments or (follows_its_like and sound.manner != "unknown")):
            phones[-1] += phone
        elif sound.segments:
            phones.append(phone)
        at += size
    return tuple(phones)


def _divided_signs(names: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The sounds of each character, if there are too many characters for each to have states of its own."""
    if len(names) <= _MOST_SIGNS:
        return {}
    signs = zip(names, sounds_of(names, True), strict=True)
    return {
        name: tuple(map("".join, sound.segments))
        for name, sound in signs
        if sound.segments and unicodedata.category(name[0]) == "Lo"
    }


def _spelt(sentences: Sequence[Sequence[str]]) -> list[Entry]:
    """Words with no letter that can be read, such as numerals, are left out."""
    lexicon = spelt_lexicon(sentences)
    sounds, digraphs = read_sounds(lexicon, True), not is_ipa(lexicon.phones)
    grouped = [(word, _grouped(letters, sounds, digraphs)) for word, letters, _ in lexicon.entries()]
    divided = _divided_signs(sorted({phone for _, phones in grouped for phone in phones}))
    return [(word, sum((divided.get(each, (each,)) for each in phones), ()), 1.0) for word, phones in grouped if phones]


def _only_used(lexicon: Lexicon, sentences: Sequence[Sequence[str]]) -> list[Entry]:
    used = {lexicon.words[number] for sentence in sentences for number in lexicon.encode(sentence)}
    return [entry for entry in lexicon.entries() if entry[0] in used or entry[0] in lexicon.aliases]


def any_vocabulary(sentences: Sequence[Sequence[str]], given: Lexicon | None = None) -> Vocabulary:
    """Words that `given` lacks are guessed from it, or else spelt. Its words that are not in the sentences are left."""
    if given is None:
        lexicon = Lexicon.from_entries(_spelt(sentences))
        return Vocabulary(lexicon, read_sounds(lexicon, True), NewWords([], missing_words(lexicon, sentences)))
    new = guess_words(given, missing_words(given, sentences))
    spelt = _spelt([[word] for word in new.missing])
    basis = "; ".join([new.basis] * bool(new.guessed) + [f"{len(spelt)} are read as they are spelt"] * bool(spelt))
    lexicon = Lexicon.from_entries([*_only_used(given, sentences), *new.guessed, *spelt])
    sounds = read_sounds(Lexicon.from_entries(spelt), True) | read_sounds(given)
    return Vocabulary(lexicon, sounds, NewWords(new.guessed + spelt, missing_words(lexicon, sentences), basis))


def phone_vocabulary(sentences: Sequence[Sequence[str]]) -> Vocabulary:
    """For transcripts that are phones with spaces between them: each is a word. Notes are spoken noise."""
    tokens = sorted({token for sentence in sentences for token in sentence if token.lower() not in SILENCE_MARKERS})
    phones = [token for token in tokens if not is_note(token) and any(c.isalnum() or c in "@{?" for c in token)]
    lexicon = Lexicon.from_entries((phone, (phone,), 1.0) for phone in phones)
    return Vocabulary(lexicon, read_sounds(lexicon), NewWords([], Counter()))
