"""Transcripts aligned for people to use: any length, with a confidence in each phone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.alignment.goodness import Goodness
from mlseg.alignment.long_audio import choose_cuts, hear
from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.pieces import Piece, corpus_of
from mlseg.features.speech import detect_speech, with_room_for
from mlseg.features.voices import split_by_voice
from mlseg.formats.archive import read_entry
from mlseg.formats.ctm import seconds
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import NOISE, SILENCE, Lexicon
from mlseg.model.alignment import Phones, conform, phones_of, spread_phones
from mlseg.model.model import Model
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers
from mlseg.search.passes import Result, prepare_alignment, run_pass

_LONG_FRAMES = 6000
_BATCH = 64
_UNKNOWN_WIDENING = 6  # a path through spoken noise falls behind those that misuse the next words, until they run out
_TRUSTED_FRAMES = 2000  # of a speaker's speech; a transform made from less can make a wrong transcript fit


class Stretch(NamedTuple):
    """An utterance, or a part of a long one. If it has a `failure`, it is aligned as silence."""

    utterance: Utterance  # with the stretch's own words
    first: int  # its first frame in the utterance
    item: Item | None  # its features; None with a failure
    alignment: Array
    phones: Phones
    edges: Array  # (phones + 1,) frames; they may be fractions once they have been sharpened
    confidences: Array  # (phones,); not numbers if they were not asked for
    failure: str = ""

    def times(self) -> list[float]:
        """The edges, as seconds into the recording."""
        return [self.utterance.start + seconds(self.first + edge) for edge in self.edges.tolist()]

    def word_spans(self, lexicon: Lexicon) -> list[tuple[int, int, str]]:
        """Each word's first phone, the one after its last, and the transcript's spelling without punctuation."""
        words = (word.text for word in lexicon.divide(self.utterance.words or ()))
        ends = np.flatnonzero(self.phones.word >= 0) + 1
        return [(a, b, next(words)) for a, b in pairwise([0, *ends.tolist()]) if self.phones.word[b - 1] > 0]

    def labels(self, lexicon: Lexicon) -> tuple[list[Label], list[Label]]:
        """Words and phones."""
        times, scores = self.times(), self.confidences.tolist()
        words = [Label(times[a], times[b], word, sum(scores[a:b]) / (b - a)) for a, b, word in self.word_spans(lexicon)]
        spoken = [(at, phone) for at, phone in enumerate(self.phones.phone.tolist()) if phone != SILENCE]
        return words, [Label(times[at], times[at + 1], lexicon.phones[phone], scores[at]) for at, phone in spoken]


def judged_frames(item: Item, phones: Phones) -> tuple[Array, Array]:
    """Which frames count towards confidence, and how many each phone has. Of a gap, a pause keeps at most one."""
    firsts = phones.frames.cumsum() - phones.frames
    judged = ~(item.gap_mask() & (phones.phone == SILENCE).repeat(phones.frames))
    judged[firsts] = True
    return judged, np.add.reduceat(judged, firsts, dtype=int)


@dataclass(frozen=True)
class Aligner:
    model: Model
    beam: float
    confidence: bool

    @cached_property
    def _adapted(self) -> Goodness:
        return Goodness(self.model.parameters, self.model.tree)

    @cached_property
    def _plain(self) -> Goodness:
        return Goodness(self.model.unadapted, self.model.tree) if self.model.unadapted else self._adapted

    def _failed(self, utterance: Utterance, frames: int, reason: str) -> Stretch:
        tree, silence, edges = self.model.tree, np.array([SILENCE]), np.array([0, frames])
        alignment = conform(spread_phones(silence, edges[1:], silence, tree), tree, self.model.settings.max_duration)
        return Stretch(utterance, 0, None, alignment, phones_of(alignment, tree), edges, np.zeros(1), reason)

    def _finish(self, item: Item, result: Result | str) -> Stretch:
        if isinstance(result, str):
            return self._failed(item.utterance, item.frames, result)
        model, phones = self.model, phones_of(result.alignment, self.model.tree)
        edges, confidences = np.append(0, phones.frames.cumsum()), np.full(len(phones.phone), np.nan)
        if self.confidence:
            trusted = item.speaker.transform is not None and item.speaker.cepstra.frames >= _TRUSTED_FRAMES
            judged = item if trusted else item._replace(speaker=item.speaker._replace(transform=None))
            goodness = self._adapted if trusted else self._plain
            counted, counts = judged_frames(item, phones)
            confidences = goodness.confidences(model.frontend.features(judged)[counted], phones.phone, counts)
        return Stretch(item.utterance, 0, item, result.alignment, phones, edges, confidences)

    def _align(self, corpus: Corpus, workers: Workers) -> Iterator[Stretch]:
        if not corpus.items:
            return
        plan, corpus = prepare_alignment(self.model, corpus, workers, self.beam)
        groups: dict[bool, list[Item]] = defaultdict(list)
        for item in corpus.items:
            groups[NOISE in self.model.lexicon.encode(item.utterance.words or ())].append(item)
        for unknown, items in groups.items():
            limits = plan.limits._replace(beam=plan.limits.beam * (_UNKNOWN_WIDENING if unknown else 1))
            results = run_pass(replace(plan, limits=limits), replace(corpus, items=items), workers, "aligning")
            yield from chain.from_iterable(workers.map(partial(_finish_batch, self), _batches(results)))

    def _align_long(self, item: Item, scratch: Path, workers: Workers) -> list[Stretch]:
        whole, model, cepstra = item.utterance, self.model, read_entry(item.features)
        tracks = item.formants and read_entry(item.formants)
        divided = model.lexicon.divide(whole.words or ())
        tokens, written = [word.text for word in divided], [word.number or NOISE for word in divided]
        speech = with_room_for(len(written), detect_speech(cepstra, model.features), cepstra)
        turns = split_by_voice(cepstra, speech) or [(0, item.frames, 0)]
        spans, voices = [(begin, end) for begin, end, _ in turns], np.zeros(item.frames, int)
        for begin, end, voice in turns:
            voices[begin:end] = voice

        def piece(begin: int, end: int, words: Sequence[str] = ()) -> Piece:
            voice = f"{whole.speaker}/{whole.id}/{np.bincount(voices[begin:end], speech.kept[begin:end]).argmax()}"
            part = replace(whole, id=f"{whole.id}/{begin}", speaker=voice, words=tuple(words))
            own = tracks[begin:end] if words and tracks is not None else None
            return Piece(
                part, cepstra[begin:end], own, speech.part(begin, end), item.vectors and item.vectors.after(begin)
            )

        pieces = corpus_of((piece(*span) for span in spans), model.features, scratch, workers)
        heard = hear(model, written, pieces, {f"{whole.id}/{begin}": begin for begin, _ in spans}, workers)
        cuts = choose_cuts(written, heard, [begin for begin, _ in spans[1:]], item.frames)
        parts = [(begin, end, tokens[first:last]) for (begin, first), (end, last) in pairwise(cuts)]
        spoken = (piece(begin, end, words) for begin, end, words in parts if begin < end and words)
        found = {s.utterance.id: s for s in self._align(corpus_of(spoken, model.features, scratch, workers), workers)}
        stretches = []
        for begin, end, words in parts:
            if begin < end and words:
                stretch = found[f"{whole.id}/{begin}"]
            elif count := np.count_nonzero((begin <= heard[:, 1]) & (heard[:, 1] < end)) or words:
                reason = "these words were not heard" if words else f"about {count} words are not in the transcript"
                stretch = self._failed(whole, end - begin, reason)
            else:
                stretch = self._failed(whole, end - begin, "")
            stretches.append(stretch._replace(utterance=replace(whole, words=tuple(words)), first=begin))
        return stretches

    def align(self, corpus: Corpus, scratch: Path, workers: Workers, tally: Tally) -> Iterator[list[Stretch]]:
        """Each utterance's stretches, in order of time. A long one's features last only until the next is asked for."""
        corpus = self.model.matched(corpus)
        short = self._align(replace(corpus, items=[i for i in corpus.items if i.kept_frames <= _LONG_FRAMES]), workers)
        long = (self._align_long(item, scratch, workers) for item in corpus.items if item.kept_frames > _LONG_FRAMES)
        for stretches in chain(([stretch] for stretch in short), long):
            if any(each.item for each in stretches) or not any(each.failure for each in stretches):
                tally.done += 1
            else:
                tally.fail(stretches[0].utterance.id, next(each.failure for each in stretches if each.failure))
            yield stretches


def _batches(results: Iterator[tuple[Item, Result | str]]) -> Iterator[list[tuple[Item, Result | str]]]:
    return iter(lambda: list(islice(results, _BATCH)), [])


def _finish_batch(aligner: Aligner, batch: Sequence[tuple[Item, Result | str]]) -> list[Stretch]:
    return [aligner._finish(item, result) for item, result in batch]
