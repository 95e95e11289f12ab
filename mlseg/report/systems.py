"""The systems that a recipe has trained and tested, and the files that sum them up."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from mlseg.features.pretrained import ENCODER_FILE, encoder_for, write_encoder
from mlseg.graph.graph import GRAPH_FILE, graph_tree, read_graph
from mlseg.model.model import MODEL_FILE, Model, read_model, write_model
from mlseg.model.summary import count_parameters
from mlseg.runtime.output import Output
from mlseg.runtime.record import folder_records
from mlseg.runtime.text import read_text


def _seconds(folder: Path, exp: Path, others: set[str], counted: set[Path]) -> float:
    """Those of the stages that made `folder` and, in turn, its inputs under `exp`, short of any other system's."""
    if folder in counted or exp not in folder.parents or folder.relative_to(exp).parts[0] in others:
        return 0.0
    counted.add(folder)
    records = folder_records(folder)
    inputs = [place.relative for record in records for places in record.paths.values() for place in places]
    earlier = (_seconds(Path(os.path.normpath(folder / each)), exp, others, counted) for each in inputs)
    return sum(record.seconds for record in records) + sum(earlier)


def seconds_taken(runs: Sequence[Path], systems: Sequence[str]) -> dict[str, float]:
    """For each system, over all folds. What systems share, such as a graph, counts for the first that needs it."""
    totals = dict.fromkeys(systems, 0.0)
    counted: set[Path] = set()
    for exp in (run.resolve() / "exp" for run in runs):
        for system in systems:
            totals[system] += _seconds(exp / system / "decode", exp, set(systems) - {system}, counted)
    return totals


def parameters_of(system: Path) -> int:
    """Those of the recogniser, and of any rescorer that follows it."""
    rescorer = system / "fit" / "parameters"
    return count_parameters(read_model(system / "tuned")) + (int(read_text(rescorer)) if rescorer.is_file() else 0)


def _test_graph(exp: Path, model: Model) -> Path:
    """The systems on cepstra share exp/graph, unless one with another tree has a graph in its own folder."""
    usual = exp / ("encoder/graph" if model.encoder else "graph") / GRAPH_FILE
    graphs = filter(Path.is_file, [usual, *sorted(exp.glob(f"*/graph/{GRAPH_FILE}"))])
    return next((graph for graph in graphs if graph_tree(graph) == model.tree_stamp), usual)


def write_final(output: Output, exp: Path, system: str) -> None:
    """Put the system's compacted model, test graph and any encoder in final/, once they are seen to go together."""
    trained = read_model(model := exp / system / "tuned")
    graph = _test_graph(exp, trained)
    read_graph(graph, trained)
    if trained.encoder and trained.encoder.name:
        write_encoder(output.path(f"final/{ENCODER_FILE}"), encoder_for(trained.encoder, model))
    write_model(output.path(f"final/{MODEL_FILE}"), trained, compact=True)
    for file in [*model.glob("mfcc.yaml"), graph]:
        shutil.copyfile(file, output.path(f"final/{file.name}"))
