"""An ARPA file as an acceptor over the words of a lexicon."""

from pathlib import Path

import numpy as np

from mlseg.formats.arpa import read_arpa
from mlseg.graph.acceptor import Acceptor, from_ngrams
from mlseg.language.lexicon import NOISE, Lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log


def read_lm(path: Path, lexicon: Lexicon, output: Output) -> Acceptor:
    ngrams = read_arpa(path)
    found = [lexicon.lookup(word) for word in ngrams.words]
    if missing := [word for word, index in zip(ngrams.words, found, strict=True) if index is None]:
        output.write_text("dropped_words.txt", "".join(f"{word}\n" for word in missing))
        log.warning("%s: dropped %d words that the lexicon lacks (see dropped_words.txt)", path, len(missing))
    word_of = np.array([-1 if index is None or index <= NOISE else index for index in found])
    if not (word_of > 0).any():
        raise MlsegError(f"{path}: none of its words is in the lexicon")
    return from_ngrams(ngrams, word_of)
