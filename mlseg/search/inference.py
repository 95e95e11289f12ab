"""What a model heard in each frame: its hidden trajectory, and the posterior of each state."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Literal, NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.features.cepstra import frame_times
from mlseg.formats.archive import read_archive
from mlseg.formats.table import write_table
from mlseg.model.alignment import COLUMNS, FRAMES, STATE
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.model.model import Model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.settings import Settings, about
from mlseg.search.decoder import Decoder, Pass
from mlseg.search.state_posteriors import state_posteriors
from mlseg.search.trellis import best_path

_FORMANT_COLUMNS = ("f1", "f2", "f3", "f1_sd", "f2_sd", "f3_sd")


class InferSettings(Settings, frozen=True, kw_only=True):
    tracker: Annotated[
        Literal["none", "scale", "joint"],
        about("What to take from DATA's formants or tracks: nothing, each speaker's mean and spread, or every value."),
    ] = "none"
    min_probability: Annotated[float, about("Smallest state posterior to write.", gt=0, le=1)] = 0.001
    csv: Annotated[bool, about("Write CSV files beside the archives.")] = True


class Inference(NamedTuple):
    """One utterance's entry in each archive."""

    ali: Array
    hidden: Array
    posteriors: Array
    hertz: Array  # with no columns if the layer is not formants
    tracks: Array  # with none if it is anchored to nothing else


def infer_shard(
    plan: Pass, layer: HiddenLayer, settings: InferSettings, items: Sequence[Item]
) -> list[Inference | str]:
    decoder, scale = Decoder(plan), plan.weights.sharpness / plan.weights.lm
    results: list[Inference | str] = []
    joint = settings.tracker == "joint"
    for item in items:
        try:
            trellis, graph = decoder.search(item, plan.model.frontend.features(item))
            alignment = best_path(trellis, graph, plan.model.tree)[0]
            hidden = layer.trajectory(item, alignment, joint)
        except MlsegError as error:
            results.append(str(error))
            continue
        hertz = np.hstack(layer.formants(item, alignment, joint)) if layer.has_formants else np.empty((item.frames, 0))
        tracks = np.hstack(layer.in_own_units(item.speaker, *hidden))
        matrices = np.hstack(hidden), state_posteriors(trellis, graph, scale, settings.min_probability), hertz, tracks
        results.append(Inference(alignment.ravel(), *(matrix.astype(np.float32) for matrix in matrices)))
    return results


def frame_columns(model: Model, layer: HiddenLayer) -> dict[str, list[str]]:
    """The archives that have a row for each frame, and their columns."""
    letter, hidden = "a" if layer.has_formants else "track", range(model.parameters.mapping.hidden_dim)
    columns = {
        "hertz": list(_FORMANT_COLUMNS * layer.has_formants),
        "tracks": [f"{letter}{index + 1}{end}" for end in ("", "_sd") for index in range(len(layer.other_tracks))],
        "hidden": [f"x{index + 1}{end}" for end in ("", "_var") for index in hidden],
    }
    return {name: own for name, own in columns.items() if own}


def write_csv(output: Output, model: Model, columns: dict[str, list[str]]) -> None:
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
