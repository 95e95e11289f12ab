from pathlib import Path
from typing import Annotated

from mlseg.formats.arpa import read_arpa
from mlseg.formats.datadir import read_data
from mlseg.graph.grammar import read_grammar
from mlseg.language.lexicon import NOISE, read_additions, read_lexicon
from mlseg.language.new_words import guess_words
from mlseg.language.spelling import missing_words, spelt_lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.stage import stage


@stage()
def check(
    *data: Path,
    lexicon: Annotated[Path | None, "The pronouncing dictionary; without one, words are spelt."] = None,
    add: Annotated[Path | None, "More words, as for `mlseg lang`."] = None,
    lm: Annotated[Path | None, "The ARPA language model."] = None,
    grammar: Annotated[Path | None, "The word grammar."] = None,
) -> None:
    """Fail now if the data directories DATA, the lexicon and the language model or grammar would fail after training.

    The first directory is the training data. No audio is read; `mlseg validate` does that.

    Example:
      mlseg check data/train data/test --lexicon lexicon.txt --lm lm.arpa.gz
    """
    if lm and grammar:
        raise MlsegError("give --lm or --grammar, not both")
    texts = [[each.words for each in read_data(folder) if each.words is not None] for folder in data]
    for folder, sentences in zip(data, texts, strict=True):
        if not sentences:
            raise MlsegError(f"{folder}: training and testing need transcripts; see `mlseg prepare --help`")
    modelled = read_arpa(lm).words if lm else []
    sentences = [sentence for text in texts[:1] for sentence in text]
    words = read_lexicon(lexicon) if lexicon else spelt_lexicon(sentences, modelled)
    if add:
        words = words.updated(read_additions(add, words).entries())
    if lm and not any((words.lookup(word) or 0) > NOISE for word in modelled):
        raise MlsegError(f"{lm}: none of its words is in the lexicon")
    if grammar:
        guessed = guess_words(words, missing_words(words, sentences)).guessed
        read_grammar(grammar, words.updated(guessed) if guessed else words)
