"""N-best lists: made from lattices alone, cut into phones by the recogniser, and ranked again."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.corpus.corpus import Corpus, Item
from mlseg.language.lexicon import Lexicon
from mlseg.language.wer import align_words
from mlseg.lattice.folder import Lattices, read_references
from mlseg.lattice.lattice import WORD, arc_scores, best_paths
from mlseg.model.alignment import phones_of
from mlseg.model.model import Model
from mlseg.rescoring.emission import Segmented
from mlseg.rescoring.files import Rescorer
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import log
from mlseg.runtime.workers import Workers
from mlseg.search.passes import prepare_alignment, run_pass

_WEIGHTS = np.append(0, 2 ** np.arange(-10, 0.1, 0.5))  # those tried: 0, then 1/1024 to 1 in half octaves


class Hypothesis(NamedTuple):
    """Scores are in units of LM log-probability. `rescored` is minus infinity until the words have been aligned."""

    words: tuple[str, ...]
    score: float
    rescored: float = -np.inf


def nbest_lists(lattices: Lattices, count: int) -> dict[str, list[Hypothesis]]:
    lists = {}
    for key, arcs in lattices:
        paths = islice(best_paths(arcs, arc_scores(arcs, lattices.weights) / lattices.weights.lm), count)
        lists[key] = [
            Hypothesis(tuple(lattices.words[int(word)] for word in arcs[path, WORD] if word), score)
            for path, score in paths
        ]
    return lists


def segment(
    model: Model, corpus: Corpus, texts: Mapping[str, Sequence[tuple[str, ...]]], workers: Workers
) -> Iterator[tuple[Item, Segmented | str]]:
    """Each utterance under each of its texts, or why they do not fit. Speakers are adapted to on the first texts."""

    def saying(items: Iterable[Item], count: int | None) -> Corpus:
        pairs = ((item, words) for item in items for words in texts.get(item.id, ())[:count])
        return replace(corpus, items=[it._replace(utterance=replace(it.utterance, words=words)) for it, words in pairs])

    plan, adapted = prepare_alignment(model, saying(corpus.items, 1), workers)
    for item, result in run_pass(plan, saying(adapted.items, None), workers, "aligning"):
        if isinstance(result, str):
            yield item, result
        else:
            phones = phones_of(result.alignment, model.tree)
            yield item, Segmented(model.frontend.normalised(item), phones.phone, phones.frames)


def totals(hypotheses: Sequence[Hypothesis], weight: float) -> Array:
    """The combined scores; or the recogniser's alone, if its best hypothesis could not be aligned."""
    first, second = np.array([(each.score, each.rescored) for each in hypotheses]).T
    return first + weight * second if weight and np.isfinite(second[0]) else first


def choose_weight(lists: Sequence[Sequence[Hypothesis]], errors: Sequence[Sequence[int]]) -> float:
    """The least weight with the fewest errors, averaged with its neighbours'; 0 if the rescorer is no help."""
    pairs = list(zip(lists, errors, strict=True))
    counts = [sum(wrong[int(totals(each, weight).argmax())] for each, wrong in pairs) for weight in _WEIGHTS]
    smoothed = np.convolve(np.pad(counts, 1, "edge"), [1, 2, 1], "valid")
    return float(f"{_WEIGHTS[smoothed.argmin()]:.3g}")


def score_batch(rescorer: Rescorer, batch: Sequence[tuple[str, Segmented | str]]) -> list[tuple[str, float]]:
    return [(key, -np.inf if isinstance(speech, str) else rescorer.score(speech)) for key, speech in batch]


def tune_weight(text: Path, lattices: Lattices, lists: dict[str, list[Hypothesis]]) -> float:
    references, lexicon = read_references(text, lattices), Lexicon([], lattices.words, [])
    if not (keys := sorted(lists.keys() & references.keys())):
        raise MlsegError(f"{text}: has no transcript for any lattice in {lattices.folder}")

    def errors(key: str) -> Iterator[int]:
        for hypothesis in lists[key]:
            said, heard = ([str(word) for word in each] for each in (references[key], lexicon.encode(hypothesis.words)))
            yield sum(one != other for one, other in align_words(said, heard))

    weight = choose_weight([lists[key] for key in keys], [list(errors(key)) for key in keys])
    log.info("weight: %g", weight)
    return weight
