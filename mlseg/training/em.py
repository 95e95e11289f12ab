"""Segmental EM over a corpus."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from mlseg.corpus.corpus import Corpus
from mlseg.formats.bundle import Arrays
from mlseg.model.model import Model
from mlseg.model.posterior import hidden_tables
from mlseg.model.pronunciations import labels_of
from mlseg.model.tables import compile_tables
from mlseg.model.weights import ALIGNMENT_WEIGHTS, UNIT_WEIGHTS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log, progress
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.workers import Workers
from mlseg.search.decoder import Pass
from mlseg.search.passes import ALIGNMENT_BEAM, adapt, prepare_alignment, run_pass
from mlseg.search.searcher import make_limits
from mlseg.training.expectation import Expectation, expect, expect_sums
from mlseg.training.mixtures import split
from mlseg.training.statistics import accumulate
from mlseg.training.store import keep_alignments, restore, save_model, stored_alignments
from mlseg.training.update import update


class TrainSettings(Settings, frozen=True, kw_only=True):
    iterations: Annotated[int, about("Iterations of EM.", ge=1)] = 6
    realign_every: Annotated[int, about("Iterations between Viterbi alignments.", ge=1)] = 2
    method: Annotated[
        Literal["viterbi", "forward-backward"], about("Use the best segmentation, or sum over all within the beams.")
    ] = "viterbi"
    beam: Annotated[float, about("Search beam, in log-likelihood.", gt=0)] = ALIGNMENT_BEAM
    sum_beam: Annotated[float, about("Forward-backward sums segmentations this close to the best.", gt=0)] = 10.0
    adapt: Annotated[bool, about("Speaker-adaptive training (SAT), with fMLLR; decoding then adapts too.")] = False


@dataclass
class Trainer:
    """A model and its training data, which each step replaces."""

    model: Model
    corpus: Corpus
    workers: Workers
    scratch: Path
    failed: dict[str, str] = field(default_factory=dict)

    def _plan(self, settings: TrainSettings) -> Pass:
        summing = settings.method == "forward-backward"
        weights = UNIT_WEIGHTS if summing else ALIGNMENT_WEIGHTS
        limits = make_limits(weights, settings.beam, settings.sum_beam * summing, every_duration=summing)
        return Pass(self.model, weights, compile_tables(self.model.parameters, weights), limits)

    def _expect(self, settings: TrainSettings, realign: bool) -> Expectation:
        hidden = hidden_tables(self.model.parameters)
        task = partial(expect if self.workers.shares_memory else expect_sums, self._plan(settings), hidden, realign)
        shards, total = self.corpus.shards(), Expectation()

        def alignments() -> Iterator[tuple[str, Array]]:
            for part in progress(self.workers.map(task, shards), len(shards), "training"):
                if part.evidence is not None:
                    total.statistics = accumulate(hidden, part.evidence, total.statistics)
                elif total.statistics is None:
                    total.statistics = part.statistics
                elif part.statistics is not None:
                    total.statistics.add(part.statistics)
                total.log_likelihood += part.log_likelihood
                total.failed |= part.failed
                yield from part.alignments.items()

        if realign:
            self.corpus, self.failed = keep_alignments(self.corpus, alignments(), self.scratch), total.failed
        else:
            list(alignments())
        return total

    def step(
        self, settings: TrainSettings, realign: bool = False, priors: Arrays | None = None, last: bool = False
    ) -> float:
        """One iteration. Returns the total log-likelihood before the update."""
        model, total = self.model, self._expect(settings, realign)
        if total.statistics is None:
            key, reason = next(iter(self.failed.items()), ("", "there is no speech"))
            raise MlsegError(f"{self.corpus.folder}: no utterance could be aligned; {key}: {reason}")
        parameters = update(model.parameters, total.statistics, model.tree, model.settings, priors, last)
        per_frame = float(total.log_likelihood / parameters.frames.sum())
        record = {"log_likelihood": per_frame, "states": len(parameters.durations), "components": len(parameters.state)}
        log.info(
            "iteration %d: log-likelihood %.3f a frame, %d components",
            len(model.history) + 1,
            per_frame,
            record["components"],
        )
        self.model = replace(model, parameters=parameters, history=(*model.history, record))
        return total.log_likelihood

    def take_up(self, folder: Path | None) -> None:
        """Start from the alignments and transforms in the model's folder, or make them if they are for other data."""
        self.corpus = self.model.matched(self.corpus)
        if folder is not None and (restored := restore(folder, self.model, self.corpus)) is not None:
            self.corpus = restored
            return
        plan, corpus = prepare_alignment(self.model, self.corpus, self.workers)

        def alignments() -> Iterator[tuple[str, Array]]:
            for item, result in run_pass(plan, corpus, self.workers, "aligning"):
                if isinstance(result, str):
                    self.failed[item.id] = result
                else:
                    yield item.id, result.alignment

        self.corpus = keep_alignments(corpus, alignments(), self.scratch)

    def fit_unadapted(self) -> None:
        """Give the model parameters for a first pass: one more step on the same alignments, without the transforms."""
        plain = Trainer(self.model, self.corpus.with_transforms({}), self.workers, self.scratch)
        plain.step(TrainSettings(), last=True)
        self.model = replace(self.model, unadapted=replace(plain.model.parameters, inverse=None))

    def count_pronunciations(self) -> None:
        counts = np.zeros(len(self.model.label_counts))
        for _, alignment in stored_alignments(self.corpus):
            np.add.at(counts, labels_of(alignment), 1)
        self.model = replace(self.model, label_counts=counts)

    def count(self, output: Output, tally: Tally) -> None:
        for item in self.corpus.items:
            if item.alignment is None:
                tally.fail(item.id, self.failed.get(item.id, "the earlier model could not align it"))
            else:
                tally.done += 1
        tally.finish(output)

    def save(self, output: Output, tally: Tally) -> None:
        self.count(output, tally)
        save_model(output, self.model, self.corpus)

    def train(self, settings: TrainSettings) -> None:
        adapting = settings.adapt or self.model.unadapted is not None
        self.model = replace(self.model, unadapted=None)  # they are fitted anew at the end
        for iteration in range(settings.iterations):
            remaining = settings.iterations - 1 - iteration
            realign = settings.method != "viterbi" or remaining % settings.realign_every == 0
            if adapting and remaining and iteration % settings.realign_every == 0:
                self.corpus = adapt(self.model, self._plan(settings).tables, self.corpus, self.workers)
            if remaining >= 2:
                self.model = replace(
                    self.model, parameters=split(self.model.parameters, self.model.tree, self.model.settings)
                )
            self.step(settings, realign, last=not remaining)
        if adapting:
            self.fit_unadapted()
        self.count_pronunciations()
