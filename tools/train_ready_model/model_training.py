"""Training a segmental model whose phone boundaries stay where the landmarks are.

A model that realigns its own training data lets the boundaries drift, since a context-dependent state fits its
neighbour's frames as well as its own. So these models are fitted to boundaries that are held still.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from conditions import RATE, random_condition
from msgspec import structs

from mlseg.alignment.landmark_training import Example
from mlseg.alignment.landmarks import kinds_of
from mlseg.alignment.placing import Candidates, in_order
from mlseg.corpus.pieces import Piece, corpus_of
from mlseg.features.audio import read_audio
from mlseg.features.cepstra import MfccSettings, compute_cepstra
from mlseg.features.fine_spectra import STEP, fine_spectra
from mlseg.features.perturb import at_speed
from mlseg.formants.inverse import load_map
from mlseg.formants.tracker import FormantSettings, track
from mlseg.formats.ctm import frames_at, seconds
from mlseg.language.lexicon import RESERVED_WORDS, Lexicon
from mlseg.model.alignment import FRAMES, conform, phones_of
from mlseg.model.settings import ModelSettings
from mlseg.model.tables import compile_tables
from mlseg.model.weights import ALIGNMENT_WEIGHTS
from mlseg.runtime.settings import bundled, load_settings
from mlseg.search.passes import adapt
from mlseg.training.em import Trainer, TrainSettings
from mlseg.training.flat import flat_start
from mlseg.training.mixtures import split
from mlseg.training.start import rebuild
from mlseg.training.store import keep_alignments, stored_alignments

FEATURES = MfccSettings(sample_rate=RATE)
START = structs.replace(
    load_settings(ModelSettings, bundled("conf") / "models/start.yaml"), silence_states=3, leaves=700
)
READY = ModelSettings(silence_states=3, leaves=700, max_components=1, silence_components=6)
ITERATIONS = 5
REACHES = 4.0, 12.0  # frames of 5 ms: between two phones, and beside a pause
SPEEDS = 0.82, 1.25  # of the copies; their tracts are shorter by the same factor
CONDITIONS = 2  # for each speaker


def _piece(utterance, samples):
    return Piece(
        utterance, compute_cepstra(samples, FEATURES), track([samples], load_map(FormantSettings().inverse_map))
    )


class Speech:
    """The training speech as it was recorded; and a copy of each utterance at another speed, in another room."""

    def __init__(self, utterances, scratch, workers, rng):
        self.scratch, self.workers, self.rng = scratch, workers, rng
        audio = workers.map(partial(read_audio, rate=RATE), utterances)
        self.audio = {
            each.id: own.clip(-32768, 32767).astype(np.int16) for each, own in zip(utterances, audio, strict=True)
        }
        self.pieces = list(workers.map(lambda each: _piece(each, self.samples(each.id)), utterances))

    def samples(self, key):
        return self.audio[key].astype(np.float32)

    def placed(self, trainer, landmarks):
        """Each utterance's id and alignment, its phones' kinds, their new edges in seconds, and the doubt in those."""
        kind_of_phone = kinds_of(trainer.model.lexicon.phones)

        def place(aligned):
            item, alignment = aligned
            phones = phones_of(alignment, trainer.model.tree)
            kinds = kind_of_phone[phones.phone]
            edges = np.array([seconds(edge) for edge in (0, *phones.frames.cumsum())]) / STEP
            candidates, cues = Candidates.between(edges), landmarks.cues(fine_spectra(self.samples(item.id)))
            reaches = np.where(kinds[:-1] * kinds[1:], *REACHES)
            posteriors = candidates.posteriors(
                candidates.scores(cues, landmarks.weights[kinds[:-1], kinds[1:]]), reaches
            )
            medians = candidates.medians(posteriors)
            doubts = (posteriors * np.abs(candidates.frames - medians[:, None])).sum(1)
            return item.id, alignment, kinds, STEP * in_order(medians, edges), doubts

        return self.workers.map(place, stored_alignments(trainer.corpus))

    def examples(self, trainer, landmarks):
        """For the network to learn from: its own boundaries in the clean speech, with the speech in a worse state."""

        def example(task):
            (key, _, kinds, times, doubts), rng = task
            speed = np.exp(rng.uniform(*np.log(SPEEDS)))
            spectra = fine_spectra(random_condition(rng)(at_speed(self.samples(key), speed), rng))
            return Example(spectra.astype(np.float16), kinds, times / speed / STEP, np.maximum(0.6, 0.7 * doubts))

        placed = list(self.placed(trainer, landmarks))
        return list(self.workers.map(example, zip(placed, self.rng.spawn(len(placed)), strict=True)))

    def copies(self):
        """Each utterance's id, its copy's speed, and the copy."""
        voices = {}

        def tasks():
            for number, (utterance, *_) in enumerate(self.pieces):
                speaker = f"{utterance.speaker}/{number % CONDITIONS}"
                voice = voices.setdefault(
                    speaker, (np.exp(self.rng.uniform(*np.log(SPEEDS))), random_condition(self.rng))
                )
                yield (
                    utterance.id,
                    replace(utterance, id=f"{utterance.id}/copy", speaker=speaker),
                    *voice,
                    *self.rng.spawn(1),
                )

        def copy(task):
            key, utterance, speed, condition, rng = task
            return key, speed, _piece(utterance, condition(at_speed(self.samples(key), speed), rng))

        return list(self.workers.map(copy, tasks()))


def _moved(alignment, model, times, frames):
    """The alignment of so many frames, with its phones' edges at these times. The states keep their shares."""
    old = np.append(0, phones_of(alignment, model.tree).frames.cumsum())
    new = np.append(frames_at(times[:-1]).clip(0, frames), frames)
    moved = alignment.copy()
    moved[:, FRAMES] = np.diff(np.interp(alignment[:, FRAMES].cumsum(), old, new).round(), prepend=0)
    return conform(moved, model.tree, model.settings.max_duration)


def _held(speech, trainer, landmarks, copies=()):
    """A trainer whose alignments have been moved to the landmarks, and given to the copies too."""
    pieces = [(piece.utterance.id, 1, piece) for piece in speech.pieces] + list(copies)
    placed = {key: (alignment, times) for key, alignment, _, times, _ in speech.placed(trainer, landmarks)}
    pieces = [(*placed[key], speed, piece) for key, speed, piece in pieces if key in placed]
    corpus = corpus_of((piece for *_, piece in pieces), FEATURES, speech.scratch / "held", speech.workers)
    alignments = (
        (piece.utterance.id, _moved(alignment, trainer.model, times / speed, len(piece.cepstra)))
        for alignment, times, speed, piece in pieces
    )
    return Trainer(trainer.model, keep_alignments(corpus, alignments, trainer.scratch), speech.workers, trainer.scratch)


def _fit(trainer, settings):
    """Speaker-adaptive training, with no realignment. The first triphones' states are the classes for LDA."""
    trainer = rebuild(rebuild(trainer, START), settings)
    for iteration in range(ITERATIONS):
        model = trainer.model
        if iteration % 2 == 0:
            tables = compile_tables(model.parameters, ALIGNMENT_WEIGHTS)
            trainer.corpus = adapt(model, tables, trainer.corpus, trainer.workers)
        if iteration < ITERATIONS - 2:
            trainer.model = replace(model, parameters=split(model.parameters, model.tree, settings))
        trainer.step(TrainSettings())
    trainer.fit_unadapted()
    trainer.count_pronunciations()
    return trainer


def first_model(speech, lexicon, landmarks):
    """A model of the clean speech, and its own alignments of that."""
    corpus = corpus_of(speech.pieces, FEATURES, speech.scratch / "clean", speech.workers)
    trainer = flat_start(corpus, lexicon, speech.workers, speech.scratch / "alignments")
    trainer.take_up(None)
    trainer = _fit(_held(speech, trainer, landmarks), READY)
    trainer.corpus = corpus
    trainer.take_up(None)
    return trainer


def final_model(speech, trainer, landmarks):
    """The model of the speech and its copies, without its words."""
    model = _fit(_held(speech, trainer, landmarks, speech.copies()), READY).model
    own, reserved = model.lexicon, len(RESERVED_WORDS)
    phones_alone = Lexicon(own.phones, own.words[:reserved], own.pronunciations[:reserved])
    return replace(model, lexicon_text=phones_alone.to_text(), label_counts=np.zeros(2 * reserved))
