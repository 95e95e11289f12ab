"""A finished recogniser that reads audio: a model, its graph and any encoder, as a recipe leaves them in final/."""

from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from mlseg.features.cepstra import MfccSettings
from mlseg.features.encoder import Encoder
from mlseg.features.pretrained import encoder_for
from mlseg.formats.streams import audio_state
from mlseg.graph.graph import GRAPH_FILE, Graph, read_graph
from mlseg.graph.word_list import with_listed_words
from mlseg.model.model import MODEL_FILE, Model, model_folder, read_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import Kept

OtherGraph = Annotated[Path | None, "Another graph than the one in MODEL, from `mlseg graph`."]
MoreWords = Annotated[Path | None, "More words to recognise, one a line, each perhaps followed by its phones."]

_models, _graphs, _encoders = Kept[Model](1), Kept[Graph](1), Kept[Encoder](1)


class Finished(NamedTuple):
    model: Model
    features: MfccSettings
    graph: Graph
    encoder: Encoder | None


def _state(file: Path) -> tuple[object, ...]:
    """It changes whenever the file does."""
    return file.resolve(), *audio_state(str(file))


def read_finished(folder: Path, graph: Path | None, words: Path | None) -> Finished:
    folder = model_folder(folder)
    model_state = _state(folder / MODEL_FILE if folder.is_dir() else folder)
    model = _models.get(model_state, partial(read_model, folder))
    graph = graph or (folder if folder.is_dir() else folder.parent) / GRAPH_FILE
    if not graph.exists():
        raise MlsegError(f"{graph}: there is no such graph; use a recipe's final/ folder, or give --graph")
    if model.features is None:
        raise MlsegError(
            f"{folder}: trained on another toolkit's features, so it cannot read audio; use `mlseg decode`"
        )
    graph_state = _state(graph / GRAPH_FILE if graph.is_dir() else graph)
    compiled = _graphs.get((model_state, graph_state), partial(read_graph, graph, model))
    if words is not None:
        compiled = with_listed_words(compiled, model, words)
    encoder = _encoders.get(model_state, partial(encoder_for, model.encoder, folder)) if model.encoder else None
    return Finished(model, model.features, compiled, encoder)
