"""A trained model with words that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlseg.language.any_language import read_sounds
from mlseg.language.lexicon import NOISE, RESERVED_WORDS, Lexicon, Pronunciation, read_additions
from mlseg.language.nearest import Inventory
from mlseg.language.new_words import NewWords, guess_words
from mlseg.language.phonetics import Sound
from mlseg.language.spelling import missing_words
from mlseg.model.borrowing import borrow
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log

_NOISE_PRIOR_FRAMES = 5000
_Entries = dict[str, list[tuple[tuple[int, ...], float]]]


def _with_entries(model: Model, added: _Entries, aliases: dict[str, int], keep_own: bool = True) -> Model:
    """An added word replaces the model's own of that name, in any case. A pronunciation that stays keeps its counts."""
    old, entries = model.lexicon, _Entries()
    fold = old.orthography.fold
    replaced, learnt = {fold(word) for word in (*added, *aliases)}, {}
    for (word, phones, probability), counts in zip(old.pronunciations, model.label_counts.reshape(-1, 2), strict=True):
        learnt[fold(old.words[word]), phones] = counts
        if word <= NOISE or (keep_own and fold(old.words[word]) not in replaced):
            entries.setdefault(old.words[word], []).append((phones, probability))
    entries |= added
    listed = [Pronunciation(index, *entry) for index, own in enumerate(entries.values()) for entry in own]
    aliases = {word: index for word, index in (old.aliases | aliases).items() if word not in entries}
    lexicon = Lexicon(old.phones, list(entries), listed, aliases)
    kept = [learnt.get((fold(lexicon.words[entry.word]), entry.phones), (0, 0)) for entry in listed]
    return replace(model, lexicon_text=lexicon.to_text(), label_counts=np.array(kept, float).ravel())


def _lacking(model: Model, other: Lexicon) -> dict[str, Sound]:
    known = set(model.lexicon.phones)
    if known.issuperset(other.phones):
        return {}
    return {name: sound for name, sound in read_sounds(other).items() if name not in known}


def _substitutes(model: Model, other: Lexicon, source: Path) -> dict[str, list[int]]:
    """The nearest of the model's phones to each that it lacks. The user is told, since it may be a slip."""
    if not (lacking := _lacking(model, other)):
        return {}
    names, inventory = model.lexicon.phones, Inventory(model.lexicon.phones)
    found = {name: inventory.substitutes(sound) or [NOISE] for name, sound in lacking.items()}
    shown = (f"{name} as {' '.join(names[phone] for phone in phones)}" for name, phones in found.items())
    log.warning("%s: phones that the model lacks are heard as their nearest: %s", source, ", ".join(shown))
    return found


def with_words(model: Model, other: Lexicon, source: Path, keep_own: bool = True) -> Model:
    """With the words of another lexicon, beside the model's own or in their place.

    The model's states stay as they are, so a phone that it lacks is replaced by the nearest that it has.
    """
    index = {name: [number] for number, name in enumerate(model.lexicon.phones)} | _substitutes(model, other, source)
    added = _Entries()
    for word, phones, probability in other.pronunciations[len(RESERVED_WORDS) :]:
        said = tuple(number for phone in phones for number in index[other.phones[phone]])
        variants = added.setdefault(other.words[word], [])
        if all(said != listed for listed, _ in variants):
            variants.append((said, probability))
    return _with_entries(model, added, other.aliases, keep_own)


def with_lexicon(model: Model, path: Path) -> Model:
    """With the words of a user's dictionary. A phone that the model lacks is added, with borrowed states."""
    other, old = read_additions(path, model.lexicon), model.lexicon
    if _substitutes(model, other, path):
        lacking = _lacking(model, other)
        wider = Lexicon([*old.phones, *lacking], old.words, old.pronunciations, old.aliases)
        model = replace(borrow(model, wider, lacking), label_counts=model.label_counts)
    return with_words(model, other, path)


def _with_guesses(model: Model, new: NewWords) -> Model:
    index = {name: number for number, name in enumerate(model.lexicon.phones)}
    added = {word: [(tuple(index[name] for name in phones), probability)] for word, phones, probability in new.guessed}
    return _with_entries(model, added, {}) if added else model


def with_new_words(
    model: Model,
    sentences: Sequence[Sequence[str]],
    output: Output | None,
    stage: str,
    training_data: Path | None = None,
) -> Model:
    """With guesses for the sentences' unknown words. They are listed in STAGE.guessed, and the rest in STAGE.missing.

    If they are the sentences of `training_data`, most of their words must end up with a sound pronunciation.
    """
    new = guess_words(model.lexicon, missing_words(model.lexicon, sentences))
    if training_data and new.basis:
        new.check_for_training([word for each in sentences for word in model.lexicon.divide(each)], training_data)
    if output:
        new.report(output, f"{stage}.guessed", f"{stage}.missing", "--lexicon")
    return _with_guesses(model, new)


def _broadened(parameters: Parameters, phone_of_state: Array) -> Parameters:
    states, phone = phone_of_state == NOISE, phone_of_state[parameters.state]
    means, own = parameters.acoustic_means[:, 0], phone == NOISE
    share = (parameters.frames + 1e-3) * (phone > NOISE)
    share /= share.sum()
    centre = share @ means
    spread = np.tensordot(share, parameters.noise[:], 1) + (means - centre).T * share @ (means - centre)
    pull = _NOISE_PRIOR_FRAMES / (_NOISE_PRIOR_FRAMES + parameters.frames[own].sum())
    changed = {name: getattr(parameters, name)[:].copy() for name in ("offsets", "noise", "durations", "transitions")}
    changed["offsets"][own, 0] += pull * (centre - means[own])
    changed["noise"][own] += pull * (spread - parameters.noise[own])
    changed["durations"][states] += pull * (1 / parameters.durations.shape[1] - parameters.durations[states])
    changed["transitions"][states] += pull * (np.array([0.9, 0.1, 0]) - parameters.transitions[states])
    return replace(parameters, **changed)


def with_broad_noise(model: Model) -> Model:
    """With spoken noise drawn towards speech at large, the more so the less of it there was in training.

    Otherwise an unknown word shrinks to nothing, and its neighbours are stretched over it.
    """
    phones = model.tree.phone_of_state
    unadapted = model.unadapted and _broadened(model.unadapted, phones)
    return replace(model, parameters=_broadened(model.parameters, phones), unadapted=unadapted)
