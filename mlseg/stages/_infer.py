from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np

from mlseg.features.cepstra import frame_times
from mlseg.features.corpus import Item, read_corpus
from mlseg.formats.archive import ArchiveWriter, read_archive
from mlseg.formats.table import write_table
from mlseg.model.alignment import COLUMNS, FRAMES, STATE
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.model.model import Model, read_model
from mlseg.model.vocabulary import with_broad_noise
from mlseg.model.weights import ALIGNMENT_WEIGHTS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.classification import state_posteriors
from mlseg.search.decoder import Decoder, Pass
from mlseg.search.graph import read_graph
from mlseg.search.passes import ALIGNMENT_BEAM, SearchSettings, prepare_search
from mlseg.search.trellis import best_path

_SHARD_FRAMES = 20_000
_SUM_BEAM = 8.0
_FORMANT_COLUMNS = ("f1", "f2", "f3", "f1_sd", "f2_sd", "f3_sd")


class InferSettings(Settings, frozen=True, kw_only=True):
    tracker: Annotated[
        Literal["none", "scale", "joint"],
        about("What to take from DATA's formants or tracks: nothing, each speaker's mean and spread, or every value."),
    ] = "none"
    min_probability: Annotated[float, about("Smallest state posterior to write.", gt=0, le=1)] = 0.001
    csv: Annotated[bool, about("Write CSV files beside the archives.")] = True


class _Heard(NamedTuple):
    """One utterance's entry in each archive."""

    ali: Array
    hidden: Array
    posteriors: Array
    hertz: Array  # with no columns if the layer is not formants
    tracks: Array  # with none if it is anchored to nothing else


def _infer_shard(plan: Pass, layer: HiddenLayer, settings: InferSettings, items: Sequence[Item]) -> list[_Heard | str]:
    decoder, scale = Decoder(plan), plan.weights.sharpness / plan.weights.lm
    results: list[_Heard | str] = []
    for item in items:
        try:
            trellis, graph = decoder.search(item, plan.model.frontend.features(item))
            alignment = best_path(trellis, graph, plan.model.tree)[0]
            hidden = layer.trajectory(item, alignment, settings.tracker == "joint")
        except MlsegError as error:
            results.append(str(error))
            continue
        hertz = np.hstack(layer.in_hertz(item.speaker, *hidden)) if layer.has_formants else np.empty((item.frames, 0))
        tracks = np.hstack(layer.in_own_units(item.speaker, *hidden))
        matrices = np.hstack(hidden), state_posteriors(trellis, graph, scale, settings.min_probability), hertz, tracks
        results.append(_Heard(alignment.ravel(), *(matrix.astype(np.float32) for matrix in matrices)))
    return results


def _frame_columns(model: Model, layer: HiddenLayer) -> dict[str, list[str]]:
    """The archives that have a row for each frame, and their columns."""
    letter, hidden = "a" if layer.has_formants else "track", range(model.parameters.mapping.hidden_dim)
    columns = {
        "hertz": list(_FORMANT_COLUMNS * layer.has_formants),
        "tracks": [f"{letter}{index + 1}{end}" for end in ("", "_sd") for index in range(len(layer.other_tracks))],
        "hidden": [f"x{index + 1}{end}" for end in ("", "_var") for index in hidden],
    }
    return {name: own for name, own in columns.items() if own}


def _write_csv(output: Output, model: Model, columns: dict[str, list[str]]) -> None:
    """From the archives, so that no more than an utterance is held at once."""
    tree, decimals = model.tree, [1 if name == "hertz" else 5 for name in columns]
    positions = tree.unit_of_state - tree.first_unit[tree.phone_of_state] + 1
    names = [(state, model.lexicon.phones[phone], positions[state]) for state, phone in enumerate(tree.phone_of_state)]

    def frames() -> Iterator[Sequence[object]]:
        archives = (read_archive(output.path(f"{name}.ark")) for name in ("ali", *columns))
        for (key, flat), *parts in zip(*archives, strict=True):
            states = flat[STATE::COLUMNS].repeat(flat[FRAMES::COLUMNS])
            values = np.hstack([part.astype(float).round(n) for (_, part), n in zip(parts, decimals, strict=True)])
            for time, state, row in zip(frame_times(len(states)).round(4), states, values, strict=True):
                yield key, time, *names[state], *row.tolist()

    def probabilities() -> Iterator[Sequence[object]]:
        for key, rows in read_archive(output.path("posteriors.ark")):
            times = frame_times(int(rows[:, :1].max(initial=0)) + 1).round(4)
            for frame, state, probability in rows.tolist():
                yield key, times[int(frame)], *names[int(state)], round(probability, 5)

    head = ("utt", "time", "state", "phone", "position")
    write_table(output.path("hidden.csv"), [*head, *chain(*columns.values())], frames())
    write_table(output.path("posteriors.csv"), [*head, "probability"], probabilities())


@stage
def infer(
    data: Path,
    model: Path,
    out: Path,
    *,
    graph: Annotated[Path | None, "Recognise with this graph, in place of aligning the transcripts."] = None,
    settings: InferSettings,
    workers: Workers,
) -> None:
    """Show what MODEL heard in DATA: its hidden trajectory, and the probability of each state at each frame.

    The folder OUT gets hidden.ark (the trajectory's posterior means, then variances), hertz.ark (F1 to F3, then their
    standard deviations), posteriors.ark (rows of frame, state and probability), the segments in ali.ark, and the same
    as hidden.csv and posteriors.csv. A layer with amplitudes or your own tracks gives tracks.ark, laid out as hertz.ark
    is. Without --tracker, only cepstra are read, and values are those of a typical training speaker saying the same.

    Example:
      mlseg infer data/test exp/segmental exp/heard
      mlseg infer data/test exp/segmental exp/heard --graph exp/graph --tracker scale
    """
    tally, trained = Tally("infer"), read_model(model)
    if not trained.parameters.mapping.hidden_dim:
        raise MlsegError(f"{model}: has no intermediate layer to infer")
    if settings.tracker != "none" and not trained.frontend.anchored:
        raise MlsegError(f"{model}: its intermediate layer is not anchored to tracks, so --tracker does not apply")
    network = None if graph is None else read_graph(graph, trained)
    aligning = SearchSettings(beam=ALIGNMENT_BEAM, adapt_beam=ALIGNMENT_BEAM), ALIGNMENT_WEIGHTS
    search, weights = aligning if network is None else (SearchSettings(), trained.weights)
    trained = with_broad_noise(trained) if network is None else trained
    layer = HiddenLayer(trained)
    columns = _frame_columns(trained, layer)
    with Output(out, "infer", settings) as output:
        tracks = settings.tracker != "none" and trained.settings.anchoring
        corpus = read_corpus(data, workers, tally, formants=tracks, text=network is None)
        trained.frontend.check_tracks(corpus.items[0])
        plan, corpus = prepare_search(trained, corpus, network, weights, search, workers, _SUM_BEAM)
        plan = replace(plan, limits=plan.limits._replace(every_duration=True))
        shards = workers.map(partial(_infer_shard, plan, layer, settings), corpus.shards(_SHARD_FRAMES))
        results = progress(chain.from_iterable(shards), len(corpus.items), "inferring")
        with ExitStack() as files:
            archives = {
                name: files.enter_context(ArchiveWriter(output, name)) for name in ("ali", "posteriors", *columns)
            }
            for item, result in zip(corpus.items, results, strict=True):
                if isinstance(result, str):
                    tally.fail(item.id, result)
                    continue
                for name, archive in archives.items():
                    archive.write(item.id, getattr(result, name))
                tally.done += 1
        tally.finish(output)
        if settings.csv:
            _write_csv(output, trained, columns)
