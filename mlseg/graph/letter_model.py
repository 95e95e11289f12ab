"""A recurrent language model of running text, letter by letter, for a lexicon whose phones are its letters.

It knows what neither the word n-gram nor the n-gram of spellings can: that a new word may be a known stem with another
prefix, and that its form agrees with the words before it. It is too large for the graph, so it rescores lattices.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlseg.formats.bundle import Arrays
from mlseg.language.lexicon import SILENCE
from mlseg.model.pronunciations import Pronunciations
from mlseg.nn.optimisers import Adam, warm_cosine
from mlseg.nn.recurrent import PADDING, RecurrentNetwork
from mlseg.nn.trainer import Dropout
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log, progress

SPACE = SILENCE  # the symbol that ends each word

# These suited held-out sentences of a text of 170,000 letters.
_EMBEDDING, _WIDTH, _EPOCHS, _BATCH = 32, 256, 16, 32
_LEARNING_RATE, _WARM_UP, _WEIGHT_DECAY, _DROPOUT = 0.01, 0.1, 0.1, 0.3
_MOST_LETTERS = 4_000_000  # seen in training, which bounds its time
_LONGEST = 100  # letters; a longer sentence is learnt in pieces
_SECOND_SHARE = 0.15  # of the epochs and learning rate, when training goes on from an earlier network


class LetterModel(NamedTuple):
    network: RecurrentNetwork  # its symbols are the phones, and then one that begins and ends a sentence
    words: int  # how many the graph had at first; those added since keep the probabilities that they were given

    @property
    def stop(self) -> int:
        return self.network.sizes[0] - 1

    def to_arrays(self) -> Arrays:
        return self.network.to_arrays() | {"words": np.array(self.words)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> LetterModel:
        return cls(RecurrentNetwork.from_arrays(arrays), int(arrays["words"]))


def letters_of(known: Pronunciations, word: int) -> list[int]:
    """The phones of a word's first pronunciation."""
    first = known.word.searchsorted(np.int32(word))
    return list(known.phones[known.first_phone[first] : known.first_phone[first + 1]].tolist())


def _batches(pieces: list[list[int]], rng: np.random.Generator) -> Iterator[Array]:
    """(time, pieces) symbols, without end. Pieces of like length go together."""
    lengths = np.array([len(piece) for piece in pieces])
    while True:
        groups = np.array_split(np.argsort(lengths * rng.uniform(0.9, 1, len(pieces))), -(-len(pieces) // _BATCH))
        for group in (groups[index] for index in rng.permutation(len(groups))):
            batch = np.full((lengths[group].max(), len(group)), PADDING)
            for column, index in enumerate(group):
                batch[: lengths[index], column] = pieces[index]
            yield batch


def train_letter_model(
    sentences: Sequence[Sequence[int]], known: Pronunciations, phones: int, earlier: LetterModel | None = None
) -> LetterModel:
    """A new model of these sentences of word numbers; or `earlier`, trained a little more in place."""
    letters = {word: [*letters_of(known, word), SPACE] for word in {word for words in sentences for word in words}}
    texts = ([phones, *(letter for word in words for letter in letters[word]), phones] for words in sentences if words)
    pieces = [text[at : at + _LONGEST + 1] for text in texts for at in range(0, len(text) - 1, _LONGEST)]
    size, share = sum(map(len, pieces)), 1.0 if earlier is None else _SECOND_SHARE
    network = earlier.network if earlier else RecurrentNetwork.random((phones + 1, _EMBEDDING, _WIDTH))
    steps = int(np.ceil(share * min(_EPOCHS, _MOST_LETTERS / size) * len(pieces) / _BATCH))
    adam = Adam(network.parameters, warm_cosine(share * _LEARNING_RATE, steps, _WARM_UP), _WEIGHT_DECAY)
    drop, losses = Dropout(_DROPOUT, 0), []
    for batch in progress(islice(_batches(pieces, np.random.default_rng(0)), steps), steps, "learning spellings"):
        loss, gradient = network.gradient(batch, drop)
        adam.descend(gradient / max(1, float(np.linalg.norm(gradient))))
        losses.append(loss)
    log.info("graph: the letter model has cross entropy %.3f on %d letters", np.mean(losses[-steps // 10 :]), size)
    return LetterModel(network, len(known.words))
