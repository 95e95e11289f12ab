"""A trained model with words that it was not trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlseg.language.lexicon import NOISE, RESERVED_PHONES, RESERVED_WORDS, Lexicon, Pronunciation, read_lexicon
from mlseg.language.spelling import Speller, missing_words
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.runtime.errors import MlsegError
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


def with_words(model: Model, other: Lexicon, source: Path, keep_own: bool = True) -> Model:
    """With the words of another lexicon, beside the model's own or in their place. Its phones must be known."""
    index, added = {name: number for number, name in enumerate(model.lexicon.phones)}, _Entries()
    if unknown := [name for name in other.phones if name not in index]:
        known = " ".join(list(index)[len(RESERVED_PHONES) :])
        raise MlsegError(f"{source}: the model has no phone {', '.join(unknown[:10])}; it has {known}")
    for word, phones, probability in other.pronunciations[len(RESERVED_WORDS) :]:
        added.setdefault(other.words[word], []).append((tuple(index[other.phones[p]] for p in phones), probability))
    return _with_entries(model, added, other.aliases, keep_own)


def with_lexicon(model: Model, path: Path) -> Model:
    """With the words of a user's dictionary. Stress marks are kept if the model's phones have them."""
    keep_stress = any(name[-1] in "012" for name in model.lexicon.phones)
    return with_words(model, read_lexicon(path, keep_stress=keep_stress), path)


def is_spelt(lexicon: Lexicon) -> bool:
    return Speller(lexicon).fits()


def with_spellings(model: Model, sentences: Iterable[Sequence[str]]) -> Model:
    """With the sentences' unknown words spelt out."""
    speller = Speller(model.lexicon)
    spelt = {word: speller.phones(word) for word in sorted(missing_words(model.lexicon, sentences))}
    added = {word: [(phones, 1.0)] for word, phones in spelt.items() if phones}
    return _with_entries(model, added, {}) if added else model


def with_new_words(model: Model, sentences: Sequence[Sequence[str]], output: Output | None, stage: str) -> Model:
    """With pronunciations for the sentences' unknown words. Those that get none are listed in STAGE.missing."""
    if is_spelt(model.lexicon):
        model = with_spellings(model, sentences)
    if output and (missing := missing_words(model.lexicon, sentences)):
        output.write_text(f"{stage}.missing", "".join(f"{word} {count}\n" for word, count in missing.most_common()))
        log.warning(
            "%d words (%d tokens) have no pronunciation and count as spoken noise; see %s, and add them with --lexicon",
            *(len(missing), missing.total(), output.folder / f"{stage}.missing"),
        )
    return model


def _broadened(parameters: Parameters, phone_of_state: Array) -> Parameters:
    states, phone = phone_of_state == NOISE, phone_of_state[parameters.state]
    means, own = parameters.acoustic_means[:, 0], phone == NOISE
    share = (parameters.frames + 1e-3) * (phone > NOISE)
    share /= share.sum()
    centre = share @ means
    spread = np.tensordot(share, parameters.noise, 1) + (means - centre).T * share @ (means - centre)
    pull = _NOISE_PRIOR_FRAMES / (_NOISE_PRIOR_FRAMES + parameters.frames[own].sum())
    changed = {name: getattr(parameters, name).copy() for name in ("offsets", "noise", "durations", "transitions")}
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
