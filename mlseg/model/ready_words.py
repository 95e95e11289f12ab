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
from mlseg.language.nearest import Inventory
from mlseg.language.new_words import NewWords
from mlseg.language.phonetics import Sound, sounds_of
from mlseg.model.borrowing import borrow
from mlseg.model.model import Model
from mlseg.model.ready import read_ready_model

ENGLISH, ANY = "english", "any"
_FEWEST_PHONES = 15  # nearly every language has more
_PHONES_WITHOUT_PAUSE = 1000.0  # as if each phone had been heard so often with none after it


def ready_name(model: Path) -> str | None:
    """`english` or `any`, if that is what is given as a model and there is no folder of that name."""
    return str(model) if str(model) in (ENGLISH, ANY) and not model.is_dir() else None


def has_ready_features(settings: MfccSettings | None) -> bool:
    plain = settings and structs.replace(settings, channel=None, allow_pipes=False)
    return plain == read_ready_model().features


def _with_rivals(donor: Model, lexicon: Lexicon, sounds: dict[str, Sound], in_words: bool = True) -> Model:
    """Confidences, and spoken noise, need a whole language's phones however little is said.

    So ARPAbet, or any small set, is made up with those of the donor's phones that none of its own is like. They are in
    no word, and have names such as `<AA>`.
    """
    names, inventory = donor.lexicon.phones, Inventory(donor.lexicon.phones)
    own = dict(zip(lexicon.phones, sounds_of(lexicon.phones), strict=True)) | sounds
    rivals = {}
    if len(lexicon.phones) < _FEWEST_PHONES or any(own[name].arpabet for name in lexicon.phones):
        used = {phone for name in lexicon.phones for phone in inventory.substitutes(own[name])}
        unused = ((names[n], sound) for n, sound in enumerate(sounds_of(names)) if n not in used and sound.segments)
        rivals = {f"<{name}>": sound for name, sound in unused}
    wider = Lexicon([*lexicon.phones, *rivals], lexicon.words, lexicon.pronunciations, lexicon.aliases)
    return borrow(donor, wider, sounds | rivals, in_words)


def for_phones(model: Model, sentences: Sequence[Sequence[str]], is_ready: bool) -> Model:
    """The model for transcripts that are phones. They do not show where words end, so a pause is made unlikely."""
    lexicon, sounds, _ = phone_vocabulary(sentences)
    if is_ready:
        model = _with_rivals(model, lexicon, sounds, in_words=False)
    else:
        own = model.lexicon.phones
        lexicon.phones += [name for name in own if name not in sounds]
        model = borrow(model, lexicon, {name: sounds[name] for name in sounds.keys() - own}, in_words=False)
    return replace(model, label_counts=np.tile([_PHONES_WITHOUT_PAUSE, 0.0], len(lexicon.pronunciations)))


def ready_for(name: str, sentences: Sequence[Sequence[str]], given: Lexicon | None) -> tuple[Model, NewWords]:
    """The model, and the words whose pronunciations were guessed or are missing."""
    ready = read_ready_model()
    if name == ANY:
        words, sounds, new = any_vocabulary(sentences, given)
    else:
        words, new = english_lexicon(sentences, given)
        sounds = (read_sounds(given) if given else {}) | read_sounds(ready.lexicon)
    return _with_rivals(ready, words, sounds), new
