from dataclasses import replace
from pathlib import Path
from typing import Annotated

from mlseg.graph.grammar import read_grammar
from mlseg.graph.graph import GRAPH_FILE, GraphCompiler, write_graph
from mlseg.graph.language_model import read_lm
from mlseg.language.lexicon import read_lang
from mlseg.model.model import read_model
from mlseg.model.vocabulary import with_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings
from mlseg.runtime.stage import stage


@stage(source="model", writes="out")
def graph(
    model: Path,
    out: Path,
    *,
    lm: Annotated[Path | None, "An ARPA n-gram of any order, which may be gzipped."] = None,
    grammar: Annotated[Path | None, "A word grammar, such as `(YES | NO)+`; each line is an alternative."] = None,
    lang: Annotated[Path | None, "Another lexicon than the model's, from `mlseg lang`, using the same phones."] = None,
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
    with Output(out, "graph", Settings()) as output:
        path = output.path(GRAPH_FILE)
        if lm is not None:
            acceptor = read_lm(lm, lexicon, output)
        elif grammar is not None:
            acceptor = read_grammar(grammar, lexicon)
        built = GraphCompiler(trained).compile(acceptor)
        if lm is not None and len(acceptor.final) > 2:  # more states than the start and the empty history
            built = replace(built, ngrams=acceptor)
        write_graph(path, built, trained)
        log.info("graph: %d nodes, %d arcs", len(built.nodes), len(built.arcs))
