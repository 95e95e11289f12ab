"""Search graphs, for transcripts and for language models alike, and their files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mlseg.formats.bundle import nest, read_bundle, unnest, write_bundle
from mlseg.graph.acceptor import EMPTY_HISTORY, Acceptor, Backoff
from mlseg.graph.contexts import expand_contexts
from mlseg.graph.letter_model import LetterModel
from mlseg.graph.phones import Spellings, expand_words, make_spellings
from mlseg.graph.spelling_model import SpellingModel, with_spelling
from mlseg.graph.validation import check_graph, check_letters, check_ngrams, check_spelling
from mlseg.language.lexicon import NOISE
from mlseg.model.model import Model
from mlseg.model.pronunciations import Pronunciations
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.once import Memo

GRAPH_FILE = "graph.npz"


@dataclass(frozen=True)
class Graph:
    """Nodes emit tied states; see `contexts` for the layout. A graph depends on a model's tree, not its parameters."""

    nodes: Array
    arcs: Array
    pronunciations: Pronunciations
    ngrams: Acceptor | None = None  # the n-gram that it was made from
    spelling: SpellingModel | None = None  # how it spells out <unk>, if it does
    letters: LetterModel | None = None  # which rescores its lattices, if it spells words out
    most_ngrams: int = 0  # how many of the longer n-grams its nodes may have; 0 is the usual number

    @property
    def rescores(self) -> bool:
        """Whether its lattices need the n-gram's exact scores. A plain unigram's are exact already."""
        return self.ngrams is not None and (len(self.ngrams.final) > EMPTY_HISTORY + 1 or self.spelling is not None)

    @cached_property
    def word_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.pronunciations.words)}

    @cached_property
    def backoff(self) -> Backoff:
        assert self.ngrams is not None
        return Backoff(self.ngrams)


# Each shard has a compiler of its own. The pronunciations are kept too, so that no others can get their id.
_spellings = Memo[tuple[Pronunciations, Spellings]](1)


class GraphCompiler:
    """Not for use by two threads at once."""

    def __init__(self, model: Model, pronunciations: Pronunciations | None = None) -> None:
        self._model = model
        self._pronunciations = known = pronunciations or model.pronunciations
        shared = _spellings.get(id(known), lambda: (known, make_spellings(known)))[1]
        self._spellings = shared._replace(work=shared.work.copy())

    def compile(self, acceptor: Acceptor, spelling: SpellingModel | None = None, joins: Sequence[int] = ()) -> Graph:
        """With `spelling`, the acceptor's one arc for <unk> is spelt out. Without it, <unk> is spoken noise.

        No pause may come before those of the acceptor's states that are in `joins`.
        """
        costs, spelt = self._spellings.label_costs, acceptor.word == NOISE
        if spelling is None:
            phones = expand_words(acceptor, self._spellings, joins)
        else:
            source, target, word, cost = (column[~spelt] for column in acceptor[:-1])
            phones = expand_words(Acceptor(source, target, word, cost, acceptor.final), self._spellings)
            phones = with_spelling(phones, spelling, EMPTY_HISTORY, acceptor.cost[spelt].item(), costs)
        nodes, arcs = expand_contexts(phones, self._model.tree, len(costs), self._model.settings.skip)
        return Graph(nodes, arcs, self._pronunciations, spelling=spelling)


def write_graph(path: Path, graph: Graph, model: Model) -> None:
    arrays = {"nodes": graph.nodes, "arcs": graph.arcs, **graph.pronunciations.to_arrays()}
    arrays |= nest("ngrams", graph.ngrams._asdict() if graph.ngrams else {})
    arrays |= nest("spelling", graph.spelling.to_arrays() if graph.spelling else {})
    arrays |= nest("letters", graph.letters.to_arrays() if graph.letters else {})
    write_bundle(path, "graph", {"tree": model.tree_stamp, "most_ngrams": graph.most_ngrams}, arrays)


def graph_tree(path: Path) -> str:
    """The stamp of the tree that the graph in this file was built for."""
    with read_bundle(path, "graph") as (metadata, _):
        return str(metadata["tree"])


def read_graph(folder: Path, model: Model) -> Graph:
    path = folder / GRAPH_FILE if folder.is_dir() else folder
    with read_bundle(path, "graph") as (metadata, arrays):
        if metadata["tree"] != model.tree_stamp:
            raise MlsegError(f"{path}: built for a model with another tree or topology; run `mlseg graph` again")
        ngrams = Acceptor(**stored) if (stored := unnest("ngrams", arrays)) else None
        spelling = SpellingModel.from_arrays(stored) if (stored := unnest("spelling", arrays)) else None
        letters = LetterModel.from_arrays(stored) if (stored := unnest("letters", arrays)) else None
        known, most = Pronunciations.from_arrays(arrays), int(metadata.get("most_ngrams", 0))
        graph = Graph(arrays.pop("nodes"), arrays.pop("arcs"), known, ngrams, spelling, letters, most)
        check_graph(graph.nodes, graph.arcs, graph.pronunciations, model.tree)
        if ngrams is not None:
            check_ngrams(ngrams, len(graph.pronunciations.words))
        if spelling is not None:
            check_spelling(spelling, ngrams, model.tree)
        if letters is not None:
            check_letters(letters, spelling, known)
        return graph
