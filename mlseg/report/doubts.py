"""The places of an alignment that most need a listener, judged from its TextGrids as they now stand."""

import csv
import io
import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mlseg.alignment.marked import Marked
from mlseg.formats.phone_tiers import SpeakerTiers
from mlseg.formats.table import unescaped
from mlseg.formats.textgrid import Interval
from mlseg.language.tokens import is_note
from mlseg.language.vowels import without_prosody
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines, read_text

_NEAR = 0.02  # seconds within which two places are the same; suspects.csv rounds its times
_ROUNDING = 0.0012  # seconds by which a time may change in passing through CTM and ELAN
_CONTEXT_WORDS, _CONTEXT_SECONDS = 3, 3.0
_PRIOR_TOKENS = 3  # a rare phone's usual length is drawn towards that of all phones, as if by this many tokens
_ODD_LENGTH = 2.5  # a phone this many times as long or as short as usual is pointed out
# How much an odd length, as a logarithm, counts beside a lack of confidence. On four TIMIT speakers, confidence found
# wrong words and length found misplaced boundaries, and this kept most of both.
_LENGTH_WEIGHT = 0.3
_SUSPECT_TEXTS = ("recording", "speaker", "problem", "text")
_UNKNOWN = ("spn", "<spn>")


class Doubt(NamedTuple):
    """A word, a phone that is in no word, or a stretch that `align` found suspect."""

    recording: str
    speaker: str
    start: float
    end: float
    text: str
    before: str
    after: str
    confidence: float | None
    reason: str
    badness: float
    is_suspect: bool = False
    is_corrected: bool = False


class _Suspect(NamedTuple):
    speaker: str
    start: float
    end: float
    confidence: float | None
    problem: str
    text: str
    rank: int


class _Record(NamedTuple):
    """What `align` wrote beside its TextGrids, by recording."""

    labels: dict[str, dict[Interval, str]]  # each with its confidence
    suspects: dict[str, list[_Suspect]]


def _score(text: str) -> float | None:
    return float(text) if text.replace(".", "", 1).isdecimal() else None


def _read_record(folder: Path) -> _Record:
    record = _Record(defaultdict(dict), defaultdict(list))
    try:
        for path in filter(Path.is_file, (folder / "words.ctm", folder / "phones.ctm")):
            for _, line in read_lines(path):
                name, _, start, length, text, *score = line.split()
                record.labels[name][float(start), float(start) + float(length), text] = "".join(score)
        if (path := folder / "suspects.csv").is_file():
            for rank, row in enumerate(csv.DictReader(io.StringIO(read_text(path)), restval="")):
                span = float(row["start"]), float(row["end"])
                if not 0 <= span[0] <= span[1] < math.inf:
                    raise ValueError
                name, speaker, problem, text = (unescaped(row[key]) for key in _SUSPECT_TEXTS)
                record.suspects[name].append(_Suspect(speaker, *span, _score(row["confidence"]), problem, text, rank))
    except ValueError, KeyError, csv.Error:
        raise MlsegError(f"{path}: this is not as `mlseg align` wrote it; put it back, or move it away") from None
    return record


def _usual_lengths(recordings: Sequence[Marked]) -> dict[str, float]:
    """The median of the logarithm, for each phone."""
    lengths, bare = defaultdict(list), cache(without_prosody)
    phones = [phone for marked in recordings for tiers in marked.speakers.values() for phone in tiers.phones]
    for start, end, text in phones:
        lengths[bare(text)].append(math.log(end - start))
    prior = [float(np.median(np.concatenate(list(lengths.values()))))] * _PRIOR_TOKENS
    usual = {name: float(np.median(own + prior)) for name, own in lengths.items()}
    return {text: usual[bare(text)] for _, _, text in phones}


def _units(tiers: SpeakerTiers) -> list[tuple[Interval, list[Interval]]]:
    """Each word with the phones whose middles it holds, and each other phone by itself."""
    phones = sorted(tiers.phones, key=lambda phone: phone[0] + phone[1])
    middles = [(start + end) / 2 for start, end, _ in phones]
    units = [(word, phones[bisect_left(middles, word[0]) : bisect_left(middles, word[1])]) for word in tiers.words]
    taken = {phone for _, own in units for phone in own}
    return sorted(units + [(phone, [phone]) for phone in phones if phone not in taken])


def _context(units: Sequence[Interval], first: int, last: int, start: float, end: float) -> tuple[str, str]:
    """The words just before number `first`, and those from number `last` on."""
    before = (
        text for _, until, text in units[max(0, first - _CONTEXT_WORDS) : first] if until > start - _CONTEXT_SECONDS
    )
    after = (text for since, _, text in units[last : last + _CONTEXT_WORDS] if since < end + _CONTEXT_SECONDS)
    return " ".join(before), " ".join(after)


def _words(
    recording: str, speaker: str, tiers: SpeakerTiers, usual: dict[str, float], changed: set[Interval]
) -> Iterator[Doubt]:
    """A word has been corrected if it is not as `align` wrote it. Its old confidence then says nothing."""
    units, scores = _units(tiers), {(start, end): _score(text) for start, end, text in tiers.confidences}
    words = [word for word, _ in units]
    for at, (word, phones) in enumerate(units):
        is_corrected = not changed.isdisjoint((word, *phones))
        is_corrected |= bool(scores) and any(phone[:2] not in scores for phone in phones)
        known = [score for phone in phones if not is_corrected and (score := scores.get(phone[:2])) is not None]
        confidence = sum(known) / len(known) if known else None
        ratios = [(math.log(end - start) - usual[text], text, end - start) for start, end, text in phones]
        ratio, phone, length = max(ratios, key=lambda each: abs(each[0]), default=(0.0, "", 0.0))
        badness, reason = _LENGTH_WEIGHT * abs(ratio) + (1 - confidence if confidence is not None else 0), ""
        if is_note(word[2]) and word[2] != "<unk>":  # such as [laughs], which has no sound to be compared with
            badness, confidence = 0, None
        elif not phones or any(text in _UNKNOWN for _, _, text in phones):
            badness, reason = 1, "its pronunciation is unknown" if phones else "it has no phones"
        elif abs(ratio) > math.log(_ODD_LENGTH):
            reason = f"{phone} lasts {1000 * length:.0f} ms, but usually {1000 * math.exp(usual[phone]):.0f} ms"
        context = _context(words, at, at + 1, *word[:2])
        yield Doubt(recording, speaker, *word, *context, confidence, reason, badness, is_corrected=is_corrected)


def _with_suspects(
    recording: str, words: list[Doubt], suspects: Sequence[_Suspect], changed: set[Interval]
) -> Iterator[Doubt]:
    """A suspect that is one word takes that word's place. One that the user has since worked on is dropped."""
    spoken: dict[str, list[Doubt]] = defaultdict(list)
    for word in words:
        spoken[word.speaker].append(word)
    spans = {speaker: [(word.start, word.end, word.text) for word in own] for speaker, own in spoken.items()}
    edits, replaced = np.array([label[:2] for label in changed]).reshape(-1, 2), set()
    for speaker, start, end, confidence, problem, written, rank in suspects:
        if np.any((edits[:, 0] < end + _NEAR) & (edits[:, 1] > start - _NEAR)):
            continue
        speaker = next(iter(spoken)) if len(spoken) == 1 else speaker
        units = spans.get(speaker, [])
        first, last = (bisect_left(units, time, key=lambda unit: (unit[0] + unit[1]) / 2) for time in (start, end))
        inside = spoken[speaker][first:last] if units else []
        if len(inside) == 1 and abs(inside[0].start - start) + abs(inside[0].end - end) < _NEAR:
            replaced.add(inside[0])
            start, end = inside[0].start, inside[0].end
        said = [word.text for word in inside] or written.split()  # words that were not heard are on no tier
        if len(said) > 2 * _CONTEXT_WORDS + 1:
            said[_CONTEXT_WORDS:-_CONTEXT_WORDS] = ["\u2026"]
        text, context = " ".join(said), _context(units, first, last, start, end)
        yield Doubt(recording, speaker, start, end, text, *context, confidence, problem, -rank, is_suspect=True)
    yield from (word for word in words if word not in replaced)


def _unchanged(present: set[Interval], written: Iterable[Interval]) -> dict[Interval, Interval]:
    """Each label that is still as it was written, with how that was."""
    ordered, found = sorted(written), {}
    for start, end, text in present:
        first, last = (bisect_left(ordered, (start + side * _ROUNDING,)) for side in (-1, 1))
        alike = [label for label in ordered[first:last] if label[2] == text and abs(label[1] - end) < _ROUNDING]
        if alike:  # there may be two, where speakers overlap
            found[start, end, text] = min(alike, key=lambda label: abs(label[0] - start) + abs(label[1] - end))
    return found


def _doubts(marked: Marked, record: _Record, usual: dict[str, float]) -> Iterator[Doubt]:
    present = {label for tiers in marked.speakers.values() for label in (*tiers.words, *tiers.phones)}
    unchanged = _unchanged(present, written := record.labels[marked.name])
    is_ours = any(tiers.confidences for tiers in marked.speakers.values()) or len(unchanged) > len(present) / 2
    # The labels that were put in, and those that were taken out.
    changed = (present - unchanged.keys()) | (written.keys() - unchanged.values()) if written and is_ours else set()
    words: list[Doubt] = []
    for speaker, tiers in marked.speakers.items():
        if is_ours and not tiers.confidences:  # an ELAN file has none
            scores = [(*phone[:2], written[unchanged[phone]]) for phone in tiers.phones if phone in unchanged]
            tiers = tiers._replace(confidences=scores)
        words += _words(marked.name, speaker, tiers, usual, changed)
    return _with_suspects(marked.name, words, record.suspects[marked.name], changed)


def worst_first(recordings: Sequence[Marked], aligned: Path) -> list[Doubt]:
    """The suspects of the folder `aligned`, in its order; then the words; and last, those corrected by hand."""
    record, usual = _read_record(aligned), _usual_lengths(recordings)
    doubts = (doubt for marked in recordings for doubt in _doubts(marked, record, usual))
    return sorted(doubts, key=lambda doubt: (doubt.is_corrected, not doubt.is_suspect, -doubt.badness))
