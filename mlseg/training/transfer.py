"""Training that starts from a finished model: the ready one for first alignments, or any for its network."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from mlseg.alignment.retraining import aligned_speech, retrained
from mlseg.corpus.corpus import Corpus, Item
from mlseg.language.any_language import read_sounds
from mlseg.language.lexicon import RESERVED_PHONES, Lexicon
from mlseg.language.spelling import ALL_SPELT, Speller
from mlseg.model.borrowing import borrow
from mlseg.model.model import Model
from mlseg.model.ready import read_ready_model
from mlseg.model.ready_words import has_ready_features
from mlseg.model.vocabulary import with_broad_noise
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.pool import available_cores
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.workers import Workers
from mlseg.search.passes import ALIGNMENT_BEAM
from mlseg.training.classification import NetworkSettings, train_classifier
from mlseg.training.em import Trainer
from mlseg.training.encoder_network import train_on_vectors
from mlseg.training.store import keep_alignments

_MOST_FRAMES = 270_000  # it beat a flat start on all of AN4, which has less, but not on all of Mboshi, which has more
_READABLE_SHARE = 0.9  # of a lexicon's phones


def ready_start(corpus: Corpus, lexicon: Lexicon, workers: Workers, scratch: Path) -> Trainer | None:
    """The ready model, retrained on the corpus. None if it does not suit the features or the phones, or is no help."""
    if corpus.frames > _MOST_FRAMES:
        log.info("%s: there is enough speech to do without the ready model, so the start is flat", corpus.folder)
        return None
    sounds = read_sounds(lexicon, Speller(lexicon).share_spelt() >= ALL_SPELT)
    if not has_ready_features(corpus.settings):
        log.info("%s: the ready model takes other features, so the start is flat", corpus.folder)
        return None
    if sum(bool(sound.segments) for sound in sounds.values()) < _READABLE_SHARE * (len(sounds) - len(RESERVED_PHONES)):
        log.info("the names of the phones do not say what they sound like, so the start is flat")
        return None
    model = retrained(borrow(read_ready_model(), lexicon, sounds), corpus, ALIGNMENT_BEAM, scratch, workers)
    return Trainer(with_broad_noise(model), corpus, workers, scratch)


def with_adapted_network(
    model: Model, corpus: Corpus, beam: float, scratch: Path, workers: Workers, tally: Tally
) -> Model:
    """The model with any network trained briefly on the corpus. `tally` learns what could not be aligned."""
    items: list[Item] = []

    def alignments() -> Iterator[tuple[str, Array]]:
        for item, alignment, trusted in aligned_speech(model, corpus, beam, scratch, workers, tally):
            if 2 * trusted.sum() > item.kept_frames:
                items.append(item._replace(utterance=replace(item.utterance, id=str(len(items)))))
                yield items[-1].id, alignment

    aligned = keep_alignments(replace(corpus, items=items), alignments(), scratch / "network")
    if not items:
        tally.finish()
        raise MlsegError("no transcript fits its audio well enough to learn from; `mlseg align` shows where and why")
    if model.classifier is None:
        return model
    settings = NetworkSettings(copies=0)
    with ThreadPoolExecutor(min(workers.jobs, available_cores())) as threads:
        if model.encoder is None:
            trained = train_classifier(model, aligned, settings, model.classifier, threads)
        else:
            trained = train_on_vectors(model, aligned, None, settings, model.classifier, scratch, workers, threads)
    assert trained.classifier is not None
    # The few new frames are no guide to how common the states are.
    return replace(trained, classifier=trained.classifier._replace(log_priors=model.classifier.log_priors))
