"""Transcripts aligned for people to use: of any length, right or not, with a confidence in each phone."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, filterfalse, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.alignment.division import Division, Pauses, divide, text_of
from mlseg.alignment.goodness import segment_confidences
from mlseg.alignment.matching import Matcher
from mlseg.alignment.parts import Divided
from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.pieces import corpus_of
from mlseg.formats.ctm import seconds
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import NOISE, SILENCE, Lexicon
from mlseg.model.alignment import FRAMES, WORD, Phones, conform, phones_of, spread_phones
from mlseg.model.frontend import split_at
from mlseg.model.model import Model
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.workers import Workers
from mlseg.search.decoder import Leeway, Pass
from mlseg.search.passes import Result, prepare_alignment, run_pass

_TAKEN_ON_TRUST = 3000  # frames; without confidences, the transcript of a shorter utterance is not checked
_NEIGHBOURS, _ABOVE_NEIGHBOURS = 4, 0.12  # words on each side; how far a word's confidence may exceed their mean
_BETTER_WITHOUT = 0.7  # in the sum of the phones' confidences
_SHORTEST_FILLER = 8  # frames; a shorter one is a click, and is labelled as a pause
_BATCH_FRAMES = 20_000
_NOISE_WIDENING = 6  # a path through spoken noise falls behind those that misuse the next words, until they run out
_TRUSTED_FRAMES = 2000  # of a speaker's speech; a transform made from less can make a wrong transcript fit


def _word_confidences(totals: Sequence[float], phones: Sequence[int]) -> list[float]:
    """The mean of each word's phones. In wrong text a short word may fit by chance, so the words around it limit it."""
    if not totals:
        return []
    counted = np.where(np.equal(totals, 0), 0, phones)  # words with no pronunciation say nothing of their neighbours
    near = (np.convolve(values, np.ones(2 * _NEIGHBOURS + 1))[_NEIGHBOURS:-_NEIGHBOURS] for values in (totals, counted))
    limits = next(near) / np.maximum(next(near), 1) + _ABOVE_NEIGHBOURS
    return list(np.minimum(np.divide(totals, phones), limits).tolist())


class Stretch(NamedTuple):
    """An utterance, or a part of one. If it has a `failure`, it is aligned as silence."""

    utterance: Utterance  # with the stretch's own words
    first: int  # its first frame in the utterance
    item: Item | None  # its features; None with a failure
    alignment: Array
    phones: Phones
    edges: Array  # (phones + 1,) frames; they may be fractions once they have been sharpened
    confidences: Array  # (phones,); not numbers if they were not asked for
    failure: str = ""
    doubts: Array | None = None  # (phones,) how uncertain their edges are, if they have been sharpened

    def times(self) -> list[float]:
        """The edges, as seconds into the recording."""
        return [self.utterance.start + seconds(self.first + edge) for edge in self.edges.tolist()]

    def word_spans(self, lexicon: Lexicon) -> list[tuple[int, int, str]]:
        """Each word's first phone, the one after its last, and the transcript's spelling without punctuation."""
        words = (word.text for word in lexicon.divide(self.utterance.words or ()))
        ends = np.flatnonzero(self.phones.word >= 0) + 1
        return [(a, b, next(words)) for a, b in pairwise([0, *ends.tolist()]) if self.phones.word[b - 1] > 0]

    def fillers(self) -> Array:
        """For each phone, whether it is a sound that the transcript lacks."""
        return (self.phones.phone == NOISE) & (self.phones.word == SILENCE)

    def labels(self, lexicon: Lexicon) -> tuple[list[Label], list[Label]]:
        """Words and phones."""
        times, scores = self.times(), self.confidences.tolist()
        spans = self.word_spans(lexicon)
        trust = _word_confidences([sum(scores[a:b]) for a, b, _ in spans], [b - a for a, b, _ in spans])
        words = [Label(times[a], times[b], word, own) for (a, b, word), own in zip(spans, trust, strict=True)]
        clicks = self.fillers() & (self.phones.frames < _SHORTEST_FILLER)
        spoken, phones = np.flatnonzero((self.phones.phone != SILENCE) & ~clicks).tolist(), self.phones.phone.tolist()
        return words, [Label(times[at], times[at + 1], lexicon.phones[phones[at]], scores[at]) for at in spoken]


def judged_frames(item: Item, phones: Phones) -> tuple[Array, Array]:
    """Which frames count towards confidence, and how many each phone has. Of a gap, a pause keeps at most one."""
    firsts = phones.frames.cumsum() - phones.frames
    judged = ~(item.gap_mask() & (phones.phone == SILENCE).repeat(phones.frames))
    judged[firsts] = True
    return judged, np.add.reduceat(judged, firsts, dtype=int)


def _batched(results: Iterator[tuple[Item, Result | str]]) -> Iterator[list[tuple[Item, Result | str]]]:
    batch, frames = [], 0
    for item, result in results:
        batch.append((item, result))
        if (frames := frames + item.frames) >= _BATCH_FRAMES:
            yield batch
            batch, frames = [], 0
    yield batch


def _divide_batch(model: Model, matcher: Matcher | None, pauses: Pauses, items: Sequence[Item]) -> list[Divided]:
    """Without a matcher, the transcripts are taken on trust."""
    texts = (text_of(item.utterance, model.lexicon) for item in items)
    return [
        Divided(item, text, divide(model, matcher, item, text, pauses) if matcher else Division())
        for item, text in zip(items, texts, strict=True)
    ]


def _unaligned(model: Model, utterance: Utterance, frames: int, reason: str) -> Stretch:
    tree, silence, edges = model.tree, np.array([SILENCE]), np.array([0, frames])
    alignment = conform(spread_phones(silence, edges[1:], silence, tree), tree, model.settings.max_duration)
    return Stretch(utterance, 0, None, alignment, phones_of(alignment, tree), edges, np.zeros(1), reason)


def _disown_fillers(model: Model, utterance: Utterance, alignment: Array) -> None:
    """Spoken noise that stands for no word of the transcript gets the word of a pause."""
    expected, at = [*model.lexicon.encode(utterance.words or ()), SILENCE], 0
    for row in np.flatnonzero(alignment[:, WORD] > 0).tolist():
        if alignment[row, WORD] == NOISE != expected[at]:
            alignment[row, WORD] = SILENCE
        else:
            at += 1


def _confidences(plan: Pass, aligned: Sequence[tuple[Item, Array]], adapted: bool) -> Iterator[Array]:
    """Of each segment of each utterance."""
    items = [item if adapted else item._replace(speaker=item.speaker._replace(transform=None)) for item, _ in aligned]
    tables = plan.tables if adapted or plan.unadapted is None else plan.unadapted
    alignment = np.concatenate([rows for _, rows in aligned])
    scores = segment_confidences(tables, plan.model.tree, plan.model.frontend.features(*items), alignment)
    return iter(split_at(scores, [len(rows) for _, rows in aligned]))


def _finish_batch(plan: Pass, judged: bool, batch: Sequence[tuple[Item, Result | str]]) -> list[Stretch]:
    groups, scores = defaultdict(list), dict[str, Array]()
    for item, result in batch:
        if judged and not isinstance(result, str):
            trusted = item.speaker.transform is not None and item.speaker.cepstra.frames >= _TRUSTED_FRAMES
            groups[trusted].append((item, result.alignment))
    for trusted, aligned in groups.items():
        scores |= zip((item.id for item, _ in aligned), _confidences(plan, aligned, trusted), strict=True)
    stretches = []
    for item, result in batch:
        if isinstance(result, str):
            stretches.append(_unaligned(plan.model, item.utterance, item.frames, result))
            continue
        if plan.leeway.get(item.id, Leeway()).fillers:
            _disown_fillers(plan.model, item.utterance, result.alignment)
        phones = phones_of(result.alignment, plan.model.tree)
        edges, confidences = np.append(0, phones.frames.cumsum()), np.full(len(phones.phone), np.nan)
        if judged:
            counted, counts = judged_frames(item, phones)
            by_frame = scores[item.id].repeat(result.alignment[:, FRAMES]) * counted
            confidences = np.add.reduceat(by_frame, edges[:-1]) / counts
        stretches.append(Stretch(item.utterance, 0, item, result.alignment, phones, edges, confidences))
    return stretches


def _run(plan: Pass, corpus: Corpus, workers: Workers, has_noise: bool, judged: bool) -> Iterator[Stretch]:
    limits = plan.limits._replace(beam=plan.limits.beam * (_NOISE_WIDENING if has_noise else 1))
    results = run_pass(replace(plan, limits=limits), corpus, workers, "aligning")
    return chain.from_iterable(workers.map(partial(_finish_batch, plan, judged), _batched(results)))


def _likelier(plain: Stretch, filled: Stretch) -> Stretch:
    """Spoken noise also fits the odd sounds of a word, such as creak. Then that word's phones are better without it."""
    without, among = (each.confidences[each.phones.phone > NOISE] for each in (plain, filled))
    if not len(without) or not len(among):
        return filled if filled.item else plain
    return plain if (without.mean() - among.mean()) * len(among) > _BETTER_WITHOUT else filled


@dataclass(frozen=True)
class Aligner:
    model: Model
    beam: float
    confidence: bool
    pauses: Pauses = "anywhere"

    def _is_checked(self, item: Item) -> bool:
        is_named = any(line.speaker != item.utterance.speaker for line in item.utterance.lines)
        return self.confidence or is_named or item.frames > _TAKEN_ON_TRUST

    def _divide(self, corpus: Corpus, workers: Workers) -> list[Divided]:
        """Those utterances that need more than a plain alignment."""
        divided: list[Divided] = []
        if checked := list(filter(self._is_checked, corpus.items)):
            task = partial(_divide_batch, self.model, Matcher(self.model), self.pauses)
            batches = workers.map(task, replace(corpus, items=checked).shards(_BATCH_FRAMES))
            divided += progress(chain.from_iterable(batches), len(checked), "matching")
        if self.pauses == "anywhere":
            return [each for each in divided if each.division.parts or each.division.fillers]
        return divided + _divide_batch(self.model, None, self.pauses, list(filterfalse(self._is_checked, corpus.items)))

    def _align(self, corpus: Corpus, leeway: dict[str, Leeway], workers: Workers) -> Iterator[Stretch]:
        if not corpus.items:
            return
        plan, corpus = prepare_alignment(self.model, corpus, workers, self.beam)
        plain = replace(plan, leeway={key: own._replace(fillers=()) for key, own in leeway.items()})
        groups: dict[tuple[bool, bool], list[Item]] = defaultdict(list)
        for item in corpus.items:
            unknown = NOISE in self.model.lexicon.encode(item.utterance.words or ())
            groups[unknown, bool(leeway.get(item.id, Leeway()).fillers)].append(item)
        for (unknown, filled), items in groups.items():
            own = replace(corpus, items=items)
            stretches = _run(plain, own, workers, unknown, self.confidence or filled)
            if filled:
                stretches = map(
                    _likelier,
                    list(stretches),
                    _run(replace(plan, leeway=leeway), own, workers, True, True),
                    strict=True,
                )
            yield from stretches

    def _utterances(self, corpus: Corpus, scratch: Path, workers: Workers) -> Iterator[list[Stretch]]:
        matched = self._divide(corpus, workers)
        leeway = {key: own for each in matched for key, own in each.leeway(self.pauses)}
        divided = [each for each in matched if each.division.parts]
        pieces = corpus_of(chain.from_iterable(map(Divided.pieces, divided)), self.model.features, scratch, workers)
        surveyed, cut = {item.id: item for item in pieces.items}, {each.item.id for each in divided}
        items = [item for item in corpus.items if item.id not in cut]
        items += [item for each in divided for item in each.items(surveyed)]
        found = {}
        for stretch in self._align(replace(corpus, items=items), leeway, workers):
            if stretch.utterance.id in surveyed:
                found[stretch.utterance.id] = stretch
            else:
                yield [stretch]
        for each in divided:
            spoken, stretches = set(each.spoken()), []
            for part in each.division.parts:
                own, frames = each.utterance(part), part.end - part.begin
                made = (
                    found.pop(each.key(part)) if part in spoken else _unaligned(self.model, own, frames, part.problem)
                )
                stretches.append(made._replace(utterance=own, first=part.begin))
            yield stretches

    def align(self, corpus: Corpus, scratch: Path, workers: Workers, tally: Tally) -> Iterator[list[Stretch]]:
        """Each utterance's stretches, in order of time. Between them they have each of its frames and words once."""
        for stretches in self._utterances(self.model.matched(corpus), scratch, workers):
            if any(each.item for each in stretches) or not any(each.failure for each in stretches):
                tally.done += 1
            else:
                tally.fail(stretches[0].utterance.id, next(each.failure for each in stretches if each.failure))
            yield stretches
