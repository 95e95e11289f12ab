from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mlseg.formats.arpa import read_arpa
from mlseg.language.lexicon import NOISE, Lexicon, read_lang
from mlseg.model.model import read_model
from mlseg.model.pronunciations import carried_over
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings
from mlseg.runtime.stage import stage
from mlseg.search.acceptor import Acceptor, from_ngrams
from mlseg.search.grammar import read_grammar
from mlseg.search.graph import GRAPH_FILE, GraphCompiler, write_graph


def _read_lm(path: Path, lexicon: Lexicon, output: Output) -> Acceptor:
    ngrams = read_arpa(path)
    found = [lexicon.lookup(word) for word in ngrams.words]
    if missing := [word for word, index in zip(ngrams.words, found, strict=True) if index is None]:
        output.write_text("dropped_words.txt", "".join(f"{word}\n" for word in missing))
        log.warning("%s: dropped %d words that the lexicon lacks (see dropped_words.txt)", path, len(missing))
    word_of = np.array([-1 if index is None or index <= NOISE else index for index in found])
    if not (word_of > 0).any():
        raise MlsegError(f"{path}: none of its words is in the lexicon")
    return from_ngrams(ngrams, word_of)


@stage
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
    lexicon = trained.lexicon if lang is None else read_lang(lang)
    known = None if lang is None else carried_over(trained.lexicon, trained.label_counts, lexicon, lang)
    with Output(out, "graph", Settings()) as output:
        path = output.path(GRAPH_FILE)
        if lm is not None:
            acceptor = _read_lm(lm, lexicon, output)
        elif grammar is not None:
            acceptor = read_grammar(grammar, lexicon.lookup)
        built = GraphCompiler(trained, known).compile(acceptor)
        if lm is not None and len(acceptor.final) > 2:  # more states than the start and the empty history
            built = replace(built, ngrams=acceptor)
        write_graph(path, built, trained)
        log.info("graph: %d nodes, %d arcs", len(built.nodes), len(built.arcs))
