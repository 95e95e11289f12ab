from dataclasses import replace
from pathlib import Path
from typing import Annotated

from mlseg.formats.datadir import read_transcripts
from mlseg.graph.grammar import read_grammar
from mlseg.graph.graph import GRAPH_FILE, GraphCompiler, read_graph, write_graph
from mlseg.graph.language_model import read_lm
from mlseg.graph.letter_model import train_letter_model
from mlseg.graph.open_vocabulary import ngram_graph
from mlseg.language.lexicon import NOISE, read_lang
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
    max_ngrams: Annotated[
        int, about("Most n-grams above unigrams in the search; 0 is an eighth of them, or at least 80,000.", ge=0)
    ] = 0


@stage(source="model", writes="out")
def graph(
    model: Path,
    out: Path,
    *,
    lm: Annotated[Path | None, "An ARPA n-gram of any order, which may be gzipped."] = None,
    grammar: Annotated[Path | None, "A word grammar, such as `(YES | NO)+`; each line is an alternative."] = None,
    lang: Annotated[Path | None, "Another lexicon than the model's, from `mlseg lang`, using the same phones."] = None,
    text: Annotated[Path | None, "The n-gram's sentences, as `ID WORD WORD ...` lines, for a letter model."] = None,
    earlier: Annotated[Path | None, "Go on training this graph's letter model, briefly, if it has one."] = None,
    settings: GraphSettings,
) -> None:
    """Build a decoding graph for MODEL in the folder OUT, from a language model or a grammar.

    The graph serves every model that has the same tree. If it spells words out, then with --text it also gets a
    recurrent model of the text's letters, which rescores its lattices.

    Example:
      mlseg graph exp/segmental exp/graph --lm lm.arpa.gz
    """
    if (lm is None) == (grammar is None):
        raise MlsegError("give either --lm or --grammar")
    if earlier is not None and text is None:
        raise MlsegError("--earlier needs --text")
    trained = read_model(model)
    if lang is not None:
        trained = with_words(trained, read_lang(lang), lang, keep_own=False)
    lexicon = trained.lexicon
    sentences = [lexicon.encode(words) for words in read_transcripts(text).values()] if text else []
    if text and not any(word != NOISE for words in sentences for word in words):
        raise MlsegError(f"{text}: none of its words is in the lexicon")
    with Output(out, "graph", settings) as output:
        path = output.path(GRAPH_FILE)
        if lm is not None:
            built = ngram_graph(trained, read_lm(lm, lexicon, output), settings.open_vocabulary, settings.max_ngrams)
        elif grammar is not None:
            built = GraphCompiler(trained).compile(read_grammar(grammar, lexicon))
        if sentences and built.spelling:
            start = read_graph(earlier, trained).letters if earlier else None
            letters = train_letter_model(sentences, built.pronunciations, len(lexicon.phones), start)
            built = replace(built, letters=letters)
        write_graph(path, built, trained)
        log.info("graph: %d nodes, %d arcs", len(built.nodes), len(built.arcs))
