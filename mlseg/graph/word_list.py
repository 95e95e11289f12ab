"""A user's list of words, added to a finished graph."""

from pathlib import Path

from mlseg.graph.graph import Graph
from mlseg.graph.open_vocabulary import with_more_words
from mlseg.language.lexicon import NOISE
from mlseg.language.tokens import compose
from mlseg.model.model import Model
from mlseg.model.vocabulary import with_new_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.text import read_lines

_Entries = list[tuple[str, tuple[int, ...]]]


def _read_list(path: Path, model: Model) -> tuple[_Entries, list[str]]:
    """The words that are given with their phones, and the others. A line that is not phones is several words."""
    phone_of = {name: number for number, name in enumerate(model.lexicon.phones) if number > NOISE}
    entries, bare = _Entries(), []
    for number, line in read_lines(path):
        word, *rest = map(compose, line.split())
        phones = [phone_of.get(name, phone_of.get(name.rstrip("012"))) for name in rest]
        if word.startswith("#"):
            continue
        if rest and None not in phones:
            entries.append((word, tuple(phone for phone in phones if phone)))
        elif 2 * phones.count(None) < len(phones):
            raise MlsegError(f"{path}:{number}: the model has no phone {rest[phones.index(None)]}")
        else:
            bare += [word, *rest]
    return entries, bare


def with_listed_words(graph: Graph, model: Model, path: Path) -> Graph:
    """A word without phones takes the model's pronunciations, or else is spelt or guessed."""
    if graph.ngrams is None:
        raise MlsegError(f"{path}: words can be added only to a graph that `mlseg graph --lm` has made with its n-gram")
    entries, bare = _read_list(path, model)
    sentences = [(word,) for word in dict.fromkeys(bare)]
    lexicon = with_new_words(model, sentences, None, "transcribe").lexicon
    found = {word.text: word.number or NOISE for sentence in sentences for word in lexicon.divide(sentence)}
    if lacking := [text for text, number in found.items() if number == NOISE]:
        raise MlsegError(f"{path}: cannot tell how {', '.join(lacking[:10])} is said; write its phones after it")
    texts = {number: text for text, number in found.items()}
    for number, phones, _ in lexicon.pronunciations:
        if number in texts:  # a word that the graph has keeps its own written form
            own = lexicon.words[number]
            entries.append((own if own in graph.word_numbers else texts[number], phones))
    if not entries:
        raise MlsegError(f"{path}: it has no words; expected one on each line")
    log.info("%s: %d words are added to the graph", path, len({word for word, _ in entries}))
    return with_more_words(graph, model, entries)
