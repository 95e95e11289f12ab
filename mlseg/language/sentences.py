"""More text in a language, beside a corpus's transcripts."""

from collections.abc import Sequence

from mlseg.language.orthography import Orthography

Sentence = tuple[str, ...]


def new_sentences(given: Sequence[Sentence], known: Sequence[Sentence]) -> list[Sentence]:
    """Those of `given` that are not among `known`, whatever their case and punctuation."""
    orthography = Orthography.of([*given, *known])

    def key(sentence: Sentence) -> Sentence:
        return tuple(map(orthography.fold, orthography.words(sentence)))

    seen = set(map(key, known))
    return [sentence for sentence in given if key(sentence) not in seen]
