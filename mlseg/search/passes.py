"""Searching a whole corpus, in several passes when the model adapts to speakers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.survey import as_made_with
from mlseg.graph.graph import Graph
from mlseg.lattice.lattice import END, START, WORD, integers
from mlseg.model.alignment import read_alignment
from mlseg.model.fmllr import MAX_FRAMES, FmllrTarget, adaptation_sample, estimate_fmllr, make_target
from mlseg.model.frontend import Frontend, by_utterance
from mlseg.model.model import Model
from mlseg.model.parameters import Parameters
from mlseg.model.tables import Tables, compile_tables
from mlseg.model.weights import ALIGNMENT_WEIGHTS, WeightOverrides, Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.once import Kept
from mlseg.runtime.progress import progress
from mlseg.runtime.settings import about
from mlseg.runtime.workers import Workers
from mlseg.search.collapse import word_lattice
from mlseg.search.decoder import Decoder, Pass
from mlseg.search.searcher import make_limits
from mlseg.search.trellis import Trellis, best_path

ALIGNMENT_BEAM = 150.0
_SHARD_FRAMES = 20_000
_FEWEST_SHARDS = 12
_FIRST_FRAMES = 3000  # each speaker's frames that are searched, in all but the last adapting pass
_SMALL_GRAPH = 100_000

_compiled = Kept[tuple[Parameters, Tables]](4)


class SearchSettings(WeightOverrides, frozen=True, kw_only=True):
    beam: Annotated[float, about("Search beam, in units of LM log-probability.", gt=0)] = 13.0
    min_active: Annotated[int, about("The beam widens, up to double, to keep this many graph nodes.", ge=0)] = 300
    max_active: Annotated[int, about("Most graph nodes active in a frame.", ge=10)] = 5000
    adapt_passes: Annotated[
        int, about("Passes that estimate fMLLR transforms; 0 is two for a large graph and four for a small.", ge=0)
    ] = 0
    adapt_beam: Annotated[float, about("Search beam in those passes.", gt=0)] = 9.0


class Result(NamedTuple):
    alignment: Array
    score: float
    lattice: Array  # empty if the pass has no lattice beam
    spelt: list[str]  # the lattice's words that were spelt out, which are numbered on from the graph's last

    def word(self, graph: Graph, number: int) -> str:
        known = graph.pronunciations.words
        return known[number] if number < len(known) else self.spelt[number - len(known)]


def _silence_gaps(lattice: Array, item: Item) -> None:
    """A grammar may demand a word where nobody spoke. One that lies wholly in a gap becomes silence."""
    kept, (start, end) = np.append(0, (~item.gap_mask()).cumsum()), integers(lattice, START, END)
    lattice[kept[start] == kept[end], WORD] = 0


def result_of(plan: Pass, trellis: Trellis, graph: Graph, item: Item, features: Array) -> Result:
    lattice, spelt = word_lattice(plan, trellis, graph, features) if plan.limits.lattice_beam else (np.empty(0), [])
    if item.gaps and len(lattice):
        _silence_gaps(lattice, item)
    return Result(*best_path(trellis, graph, plan.model.tree), lattice, spelt)


def make_decoders(plan: Pass) -> tuple[Decoder, Decoder]:
    """One for a speaker who has a transform, and one for a speaker who has none."""
    adapted = Decoder(plan)
    return adapted, adapted if plan.unadapted is None else Decoder(replace(plan, tables=plan.unadapted))


def _search_shard(plan: Pass, items: Sequence[Item]) -> list[Result | str]:
    adapted, plain = make_decoders(plan)
    results: list[Result | str] = []
    for item, features in zip(items, by_utterance(plan.model.frontend.features(*items), items), strict=True):
        try:
            decoder = plain if item.speaker.transform is None else adapted
            results.append(result_of(decoder.plan, *decoder.search(item, features), item, features))
        except MlsegError as error:
            results.append(str(error))
    return results


def run_pass(plan: Pass, corpus: Corpus, workers: Workers, label: str) -> Iterator[tuple[Item, Result | str]]:
    """Each utterance with its result, or with why it has none."""
    shards = corpus.shards(min(_SHARD_FRAMES, 1 + corpus.frames // _FEWEST_SHARDS))
    results = chain.from_iterable(workers.map(partial(_search_shard, plan), shards))
    return zip(corpus.items, progress(results, len(corpus.items), label), strict=True)


def _adapt_speaker(
    target: FmllrTarget, tables: Tables, frontend: Frontend, speech: Sequence[tuple[Item, Array | None]]
) -> Array:
    aligned = [(item, read_alignment(item) if rows is None else rows) for item, rows in speech]
    return estimate_fmllr(target, tables, frontend, aligned)


def adapt(
    model: Model, tables: Tables, corpus: Corpus, workers: Workers, alignments: Mapping[str, Array] | None = None
) -> Corpus:
    """The corpus with a new fMLLR transform for each speaker, from `alignments` or else from its stored ones.

    A speaker who has neither keeps any earlier transform.
    """
    given = alignments or {}
    speakers = (
        [(item, given.get(item.id)) for item in items if item.id in given or item.alignment]
        for items in adaptation_sample(corpus, 0 if alignments else MAX_FRAMES).by_speaker()
    )
    speech = [utterances for utterances in speakers if utterances]
    task = partial(_adapt_speaker, make_target(model.parameters, model.tree), tables, model.frontend)
    names = (utterances[0][0].speaker.name for utterances in speech)
    earlier = {item.speaker.name: item.speaker.transform for item in corpus.items if item.speaker.transform is not None}
    return corpus.with_transforms(earlier | dict(zip(names, workers.map(task, speech), strict=True)))


def _tables(parameters: Parameters, weights: Weights) -> Tables:
    """The parameters are kept with their tables, so that no others can get their id."""
    return _compiled.get((id(parameters), weights), lambda: (parameters, compile_tables(parameters, weights)))[1]


def make_pass(
    model: Model, graph: Graph | None, weights: Weights, settings: SearchSettings, lattice_beam: float
) -> Pass:
    active = settings.min_active, settings.max_active
    limits = make_limits(weights, settings.beam, lattice_beam, active, look_ahead=graph is not None)
    unadapted = _tables(model.unadapted, weights) if model.unadapted else None
    return Pass(model, weights, _tables(model.parameters, weights), limits, graph, unadapted)


def prepare_search(
    model: Model,
    corpus: Corpus,
    graph: Graph | None,
    weights: Weights,
    settings: SearchSettings,
    workers: Workers,
    lattice_beam: float = 0.0,
) -> tuple[Pass, Corpus]:
    """The final pass, and the corpus to run it on: with speaker transforms, if the model takes them."""
    corpus = model.matched(corpus)
    if corpus.settings is None and model.features is not None:
        corpus = as_made_with(model.features, corpus, workers, text=graph is None)
    plan = make_pass(model, graph, weights, settings, lattice_beam)
    if model.unadapted is None:
        return plan, corpus
    limits = plan.limits._replace(
        beam=min(settings.beam, settings.adapt_beam) * weights.lm,
        lattice_beam=0.0,
        min_active=settings.min_active // 3,
        max_active=max(settings.min_active, settings.max_active // 4),
    )
    passes = settings.adapt_passes or (1 if graph is None else 4 if len(graph.nodes) < _SMALL_GRAPH else 2)
    for number in range(passes):
        sample = adaptation_sample(corpus, MAX_FRAMES if number == passes - 1 else _FIRST_FRAMES)
        if not sample.items:
            break
        results = run_pass(replace(plan, limits=limits), sample, workers, "adapting")
        alignments = {item.id: result.alignment for item, result in results if not isinstance(result, str)}
        corpus = adapt(model, plan.tables, corpus, workers, alignments)
        if graph is not None and all(item.speaker.transform is not None for item in corpus.items):
            plan = replace(plan, unadapted=None)  # nobody needs these tables now, and they are large
    return plan, corpus


def prepare_alignment(
    model: Model, corpus: Corpus, workers: Workers, beam: float = ALIGNMENT_BEAM
) -> tuple[Pass, Corpus]:
    """The same, for each utterance's own transcript."""
    return prepare_search(
        model, corpus, None, ALIGNMENT_WEIGHTS, SearchSettings(beam=beam, adapt_beam=beam, min_active=0), workers
    )
