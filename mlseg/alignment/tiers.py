"""A recording's alignment as tiers: each speaker's words, phones and sentences."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from mlseg.alignment.aligner import Stretch
from mlseg.formats.datadir import Line, Utterance
from mlseg.formats.spoken import Label
from mlseg.formats.textgrid import Interval
from mlseg.language.lexicon import Lexicon
from mlseg.language.wer import align_words

# The last token of a sentence. A short word with a capital and a full stop may be a title or an initial.
_SENTENCE_END = re.compile(
    r"(?![A-Z][a-z]{0,2}\.$).*[.?!\u2026\u3002\uff1f\uff01\u061f\u0964][\"'\u2019\u201d\u00bb)]*"
)


class SpeakerTiers(NamedTuple):
    words: list[Label]
    phones: list[Label]
    transcript: list[Interval]  # sentences as they are written, with their punctuation


class _Sentence(NamedTuple):
    speaker: str
    tokens: list[str]


def _sentences(whole: Utterance) -> Iterator[_Sentence]:
    tokens = iter(whole.words or ())
    for speaker, length in whole.lines or [Line(whole.speaker, len(whole.words or ()))]:
        sentence: list[str] = []
        for token in islice(tokens, length):
            if (
                sentence
                and _SENTENCE_END.fullmatch(sentence[-1])
                and not token[0].islower()
                and token[-1:] not in "\"')"
            ):
                yield _Sentence(speaker, sentence)
                sentence = []
            sentence.append(token)
        yield _Sentence(speaker, sentence)


def _owners(sentences: Sequence[_Sentence], words: list[str], lexicon: Lexicon) -> list[int]:
    """The sentence that each word is from. A sentence alone may be divided a little differently than in its text."""
    divided = [(word.text, at) for at, each in enumerate(sentences) for word in lexicon.divide(each.tokens)]
    expected = [text for text, _ in divided]
    if expected == words:
        return [at for _, at in divided]
    owners, remaining, owner = [], iter(divided), 0
    for written, found in align_words(expected, words):
        owner = owner if written is None else next(remaining)[1]
        owners += [owner] * (found is not None)
    return owners


def _add_utterance(
    tiers: dict[str, SpeakerTiers], whole: Utterance, stretches: Sequence[Stretch], lexicon: Lexicon
) -> None:
    texts: list[str] = []
    aligned: dict[int, Label] = {}  # by the word's place in the transcript
    phones: list[Label] = []
    for stretch in stretches:
        words, more = stretch.labels(lexicon)
        aligned |= enumerate(words, len(texts))
        texts += [word.text for word in (words or lexicon.divide(stretch.utterance.words or ()))]
        phones += more
    sentences = list(_sentences(whole))
    owners = _owners(sentences, texts, lexicon)
    starts, speakers = [], []
    for owner, places in groupby(aligned, owners.__getitem__):
        words, (speaker, tokens) = [aligned[place] for place in places], sentences[owner]
        tiers[speaker].words.extend(words)
        tiers[speaker].transcript.append((words[0].start, words[-1].end, " ".join(tokens)))
        starts.append(words[0].start)
        speakers.append(speaker)
    for phone in phones if starts else ():
        tiers[speakers[max(0, bisect_right(starts, phone.start) - 1)]].phones.append(phone)


def speaker_tiers(
    utterances: Mapping[str, Utterance], stretches: Sequence[Stretch], lexicon: Lexicon
) -> dict[str, SpeakerTiers]:
    """By speaker, in order of name. `utterances` has, by id, the whole utterances that the stretches are parts of.

    A speaker whose words were not aligned has empty tiers, but a title above the first speaker's label has none.
    """
    tiers: dict[str, SpeakerTiers] = defaultdict(lambda: SpeakerTiers([], [], []))
    for key, own in groupby(stretches, lambda stretch: stretch.utterance.id):
        whole = utterances[key]
        for speaker in {line.speaker for line in whole.lines} - {whole.speaker} or {whole.speaker}:
            tiers.setdefault(speaker, SpeakerTiers([], [], []))
        _add_utterance(tiers, whole, list(own), lexicon)
    return {speaker: SpeakerTiers(*map(sorted, each)) for speaker, each in sorted(tiers.items())}  # type: ignore[arg-type]
