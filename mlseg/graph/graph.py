"""Search graphs, for transcripts and for language models alike, and their files."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlseg.formats.bundle import nest, read_bundle, unnest, write_bundle
from mlseg.graph.acceptor import Acceptor, Backoff
from mlseg.graph.contexts import expand_contexts
from mlseg.graph.phones import expand_words, make_spellings
from mlseg.graph.validation import check_graph, check_ngrams
from mlseg.model.model import Model
from mlseg.model.pronunciations import Pronunciations
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

GRAPH_FILE = "graph.npz"


@dataclass(frozen=True)
class Graph:
    """Nodes emit tied states; see `contexts` for the layout. A graph depends on a model's tree, not its parameters."""

    nodes: Array
    arcs: Array
    pronunciations: Pronunciations
    ngrams: Acceptor | None = None  # if it was made from an n-gram with histories, which then rescores its lattices

    @cached_property
    def backoff(self) -> Backoff:
        assert self.ngrams is not None
        return Backoff(self.ngrams)


class GraphCompiler:
    """Not for use by two threads at once."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._pronunciations = model.pronunciations
        self._spellings = make_spellings(self._pronunciations)

    def compile(self, acceptor: Acceptor) -> Graph:
        phones = expand_words(acceptor, self._spellings)
        labels = len(self._spellings.label_costs)
        return Graph(
            *expand_contexts(phones, self._model.tree, labels, self._model.settings.skip), self._pronunciations
        )


def write_graph(path: Path, graph: Graph, model: Model) -> None:
    arrays = {"nodes": graph.nodes, "arcs": graph.arcs, **graph.pronunciations.to_arrays()}
    arrays |= nest("ngrams", graph.ngrams._asdict() if graph.ngrams else {})
    write_bundle(path, "graph", {"tree": model.tree_stamp}, arrays)


def read_graph(folder: Path, model: Model) -> Graph:
    path = folder / GRAPH_FILE if folder.is_dir() else folder
    with read_bundle(path, "graph") as (metadata, arrays):
        if metadata["tree"] != model.tree_stamp:
            raise MlsegError(f"{path}: built for a model with another tree or topology; run `mlseg graph` again")
        ngrams = Acceptor(**stored) if (stored := unnest("ngrams", arrays)) else None
        graph = Graph(arrays.pop("nodes"), arrays.pop("arcs"), Pronunciations.from_arrays(arrays), ngrams)
        check_graph(graph.nodes, graph.arcs, graph.pronunciations, model.tree)
        if ngrams is not None:
            check_ngrams(ngrams)
        return graph
