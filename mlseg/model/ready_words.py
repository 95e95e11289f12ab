"""`english` and `any`: the ready model, with the words of the user's transcripts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from mlseg.features.cepstra import MfccSettings
from mlseg.language.any_language import any_vocabulary, phone_vocabulary, read_sounds
from mlseg.language.english import english_lexicon
from mlseg.language.lexicon import Lexicon
from mlseg.language.new_words import NewWords
from mlseg.language.phonetics import sounds_of
from mlseg.model.borrowing import borrow
from mlseg.model.model import Model
from mlseg.model.ready import read_ready_model

ENGLISH, ANY = "english", "any"
_PHONES_WITHOUT_PAUSE = 1000.0  # as if each phone had been heard so often with none after it


def ready_name(model: Path) -> str | None:
    """`english` or `any`, if that is what is given as a model and there is no folder of that name."""
    return str(model) if str(model) in (ENGLISH, ANY) and not model.is_dir() else None


def has_ready_features(settings: MfccSettings | None) -> bool:
    plain = settings and structs.replace(settings, channel=None, allow_pipes=False)
    return plain == read_ready_model().features


def _with_every_phone(lexicon: Lexicon, phones: Sequence[str]) -> Lexicon:
    """With the phones that none of its words has, so that confidences have the same rivals whatever is said."""
    used = {sound.arpabet for sound in sounds_of(lexicon.phones)} | set(lexicon.phones)
    unused = [phone for phone in phones if phone not in used]
    return Lexicon([*lexicon.phones, *unused], lexicon.words, lexicon.pronunciations, lexicon.aliases)


def for_phones(model: Model, sentences: Sequence[Sequence[str]], is_ready: bool) -> Model:
    """The model for transcripts that are phones. They do not show where words end, so a pause is made unlikely."""
    lexicon, sounds, _ = phone_vocabulary(sentences)
    if not is_ready:
        sounds = {name: sound for name, sound in sounds.items() if name not in model.lexicon.phones}
    if not is_ready or any(sound.arpabet for sound in sounds.values()):
        lexicon = _with_every_phone(lexicon, model.lexicon.phones)
    counts = np.tile([_PHONES_WITHOUT_PAUSE, 0.0], len(lexicon.pronunciations))
    return replace(borrow(model, lexicon, sounds, in_words=False), label_counts=counts)


def ready_for(name: str, sentences: Sequence[Sequence[str]], given: Lexicon | None) -> tuple[Model, NewWords]:
    """The model, and the words whose pronunciations were guessed or are missing."""
    ready = read_ready_model()
    if name == ANY:
        words, sounds, new = any_vocabulary(sentences, given)
        return borrow(ready, words, sounds), new
    words, new = english_lexicon(sentences, given)
    sounds = (read_sounds(given) if given else {}) | read_sounds(ready.lexicon)
    return borrow(ready, _with_every_phone(words, ready.lexicon.phones), sounds), new
