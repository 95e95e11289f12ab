"""The flat start: first alignments from nothing but transcripts."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.features.speech import louder_frames
from mlseg.formats.archive import read_entry
from mlseg.language.lexicon import SILENCE, Lexicon
from mlseg.model.alignment import conform, spread_phones
from mlseg.model.frontend import make_frontend
from mlseg.model.model import Model
from mlseg.model.pronunciations import Pronunciations
from mlseg.model.settings import ModelSettings
from mlseg.model.tree import Tree, monophone_tree
from mlseg.model.vocabulary import with_broad_noise
from mlseg.runtime.jit import Array
from mlseg.runtime.workers import Workers
from mlseg.training.em import Trainer, TrainSettings
from mlseg.training.start import flat_parameters
from mlseg.training.store import keep_alignments

_FLAT_FRAMES = 120_000
_FLAT_UTTERANCES = 1000
_FLAT_LONGEST = 800
_FLAT_ITERATIONS = 10
_USUAL_PAUSE = 0.1  # the share of an utterance at each end that is taken for silence when its level is not known
_FLAT = ModelSettings(
    projection="deltas", silence_states=3, silence_components=6, context=False, covariance="diagonal",
    max_duration=1, basis="constant", variability=0, formants=False, free_dimensions=0,
    mapping_classes="global", offset_prior=0.1,
)  # fmt: skip


def _end_points(item: Item, has_level: bool) -> tuple[int, int]:
    """The first frame of speech, and the one after the last."""
    if not has_level:
        return round(_USUAL_PAUSE * item.frames), round((1 - _USUAL_PAUSE) * item.frames)
    louder = louder_frames(read_entry(item.features), ~item.gap_mask())
    spoken = np.flatnonzero(np.convolve(louder, np.ones(5), "full")[2:-2] >= 3)
    return (spoken[0], spoken[-1] + 1) if len(spoken) else (0, item.frames)


def _equal_split(item: Item, has_level: bool, words: list[int], known: Pronunciations, tree: Tree) -> Array:
    """Silence up to the end-points, and the first pronunciations' phones evenly between them."""
    begin, end = _end_points(item, has_level)
    entries = np.searchsorted(known.word, [SILENCE, *(words or [SILENCE]), SILENCE])
    spellings = [known.phones[known.first_phone[entry] : known.first_phone[entry + 1]] for entry in entries]
    phones = np.concatenate(spellings)
    marks = np.full(len(phones), -1)
    marks[np.cumsum([len(spelling) for spelling in spellings]) - 1] = entries
    bounds = np.concatenate([[0], np.linspace(begin, end, len(phones) - 1).round(), [item.frames]])
    return spread_phones(phones, np.diff(bounds), marks, tree)


def flat_start(corpus: Corpus, lexicon: Lexicon, workers: Workers, scratch: Path) -> Trainer:
    """A monophone HMM, trained from nothing on a sample of the shorter utterances."""
    frontend = make_frontend(corpus, deltas=True, formants=False)
    tree = monophone_tree(len(lexicon.phones), _FLAT.states, _FLAT.silence_states)
    parameters = flat_parameters(_FLAT, frontend, tree, np.zeros(len(lexicon.phones), int))
    counts = np.zeros(2 * len(lexicon.pronunciations))
    model = Model(_FLAT, corpus.settings, frontend, lexicon.to_text(), counts, tree, parameters)

    lengths = np.array([item.kept_frames or item.frames for item in corpus.items])
    order = np.lexsort((np.random.default_rng(0).random(len(lengths)), lengths.clip(_FLAT_LONGEST)))
    count = min(_FLAT_UTTERANCES, 1 + int(np.searchsorted(lengths[order].cumsum(), _FLAT_FRAMES)))
    sample = replace(corpus, items=[corpus.items[i] for i in np.sort(order[:count])])

    def split(item: Item) -> Array:
        words = lexicon.encode(item.utterance.words or ())
        return conform(_equal_split(item, frontend.has_level, words, model.pronunciations, tree), tree, 1)

    splits = ((item.id, split(item)) for item in sample.items)
    trainer = Trainer(model, keep_alignments(sample, splits, scratch), workers, scratch)
    trainer.step(TrainSettings())
    trainer.train(TrainSettings(iterations=_FLAT_ITERATIONS, realign_every=1))
    trainer.model, trainer.corpus = with_broad_noise(trainer.model), corpus
    return trainer
