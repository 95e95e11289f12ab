from pathlib import Path
from typing import Annotated

from mlseg.graph.grammar import read_grammar
from mlseg.graph.graph import GRAPH_FILE, GraphCompiler, write_graph
from mlseg.graph.language_model import read_lm
from mlseg.graph.open_vocabulary import ngram_graph
from mlseg.language.lexicon import read_lang
from mlseg.model.model import read_model
from mlseg.model.vocabulary import with_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage


class GraphSettings(Settings, frozen=True):
    open_vocabulary: Annotated[
        bool, about("Also recognise words that the n-gram lacks: the lexicon's, and any word if the lexicon is spelt.")
    ] = True


@stage(source="model", writes="out")
def graph(
    model: Path,
    out: Path,
    *,
    lm: Annotated[Path | None, "An ARPA n-gram of any order, which may be gzipped."] = None,
    grammar: Annotated[Path | None, "A word grammar, such as `(YES | NO)+`; each line is an alternative."] = None,
    lang: Annotated[Path | None, "Another lexicon than the model's, from `mlseg lang`, using the same phones."] = None,
    settings: GraphSettings,
) -> None:
    """Build a decoding graph for MODEL in the folder OUT, from a language model or a grammar.

    The graph serves every model that has the same tree.

    Example:
      mlseg graph exp/segmental exp/graph --lm lm.arpa.gz
    """
    if (lm is None) == (grammar is None):
        raise MlsegError("give either --lm or --grammar")
    trained = read_model(model)
    if lang is not None:
        trained = with_words(trained, read_lang(lang), lang, keep_own=False)
    lexicon = trained.lexicon
    with Output(out, "graph", settings) as output:
        path = output.path(GRAPH_FILE)
        if lm is not None:
            built = ngram_graph(trained, read_lm(lm, lexicon, output), settings.open_vocabulary)
        elif grammar is not None:
            built = GraphCompiler(trained).compile(read_grammar(grammar, lexicon))
        write_graph(path, built, trained)
        log.info("graph: %d nodes, %d arcs", len(built.nodes), len(built.arcs))
