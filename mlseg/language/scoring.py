"""Error rates for a test set, with their uncertainty."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mlseg.formats.datadir import read_transcripts
from mlseg.language.orthography import Orthography, compound_parts, join_words
from mlseg.language.wer import Errors, Pair, align_words, edit_distance, errors_in
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log

Transcripts = Mapping[str, Sequence[str]]

_RESAMPLES = 5000
_DRAWS_AT_ONCE = 1 << 20
_SPEAKERS_SHOWN, _CONFUSIONS_SHOWN = 30, 10
_GAP = "***"


class Rate(msgspec.Struct, frozen=True):
    errors: int
    total: int
    percent: float

    @classmethod
    def of(cls, errors: int, total: int) -> Rate:
        return cls(errors, total, 100 * errors / max(total, 1))

    def __str__(self) -> str:
        return f"{self.percent:.2f} [ {self.errors} / {self.total} ]"


class UtteranceScore(msgspec.Struct, frozen=True):
    id: str
    speaker: str | None
    words: int
    errors: int
    alignment: list[Pair]

    def __str__(self) -> str:
        rows: tuple[list[str], ...] = (["ref"], ["hyp"], ["   "])
        for ref, hyp in self.alignment:
            cells = ref or _GAP, hyp or _GAP, "" if ref == hyp else "I" if ref is None else "D" if hyp is None else "S"
            for row, cell in zip(rows, cells, strict=True):
                row.append(cell.ljust(max(map(len, cells))))
        lines = [f"{self.id}: {self.errors} / {self.words}", *(" ".join(row).rstrip() for row in rows)]
        return "\n".join(filter(None, lines)) + "\n"


class Confusion(NamedTuple):
    ref: str | None
    hyp: str | None
    times: int


class Comparison(msgspec.Struct, frozen=True):
    """Against another system. `difference` is this one's WER less the other's, in points."""

    wer: Rate
    difference: float
    interval: tuple[float, float]
    p_value: float


class Score(msgspec.Struct):
    wer: Rate
    insertions: int
    deletions: int
    substitutions: int
    interval: tuple[float, float]
    cer: Rate
    ser: Rate
    missing: list[str]
    speakers: dict[str, Rate]
    confusions: list[Confusion]
    utterances: list[UtteranceScore]
    against: Comparison | None = None

    def __str__(self) -> str:
        kinds = f"{self.insertions} ins, {self.deletions} del, {self.substitutions} sub"
        lines = [
            f"%WER {self.wer.percent:.2f} [ {self.wer.errors} / {self.wer.total}, {kinds} ]",
            f"%CER {self.cer}",
            f"%SER {self.ser}",
            f"95% interval of the WER: {self.interval[0]:.2f} to {self.interval[1]:.2f}",
        ]
        if self.missing:
            lines.append(f"Utterances with no hypothesis, scored as deletions: {len(self.missing)}")
        if other := self.against:
            low, high = other.interval
            lines.append(
                f"Against {other.wer}: {other.difference:+.2f} points ({low:+.2f} to {high:+.2f}), "
                f"p = {other.p_value:.4f}, {'' if other.p_value < 0.05 else 'not '}significant at 5%"
            )
        if self.speakers:
            worst = sorted(self.speakers.items(), key=lambda item: -item[1].percent)[:_SPEAKERS_SHOWN]
            width = max(len(speaker) for speaker, _ in worst)
            lines += ["", f"Speakers, worst first ({len(worst)} of {len(self.speakers)}):"]
            lines += [f"  {speaker:{width}}  {rate}" for speaker, rate in worst]
        if self.confusions:
            lines += ["", "Commonest errors:"]
            lines += [f"{n:5}  {ref or _GAP} -> {hyp or _GAP}" for ref, hyp, n in self.confusions[:_CONFUSIONS_SHOWN]]
        return "\n".join(lines)


def _batches(count: int) -> list[tuple[int, int]]:
    rows = max(1, _DRAWS_AT_ONCE // count)
    return [(min(rows, _RESAMPLES - done), count) for done in range(0, _RESAMPLES, rows)]


def bootstrap_interval(errors: NDArray[np.int64], words: NDArray[np.int64]) -> tuple[float, float]:
    """The central 95% of the error rate, in percent, over test sets made by resampling utterances."""
    random = np.random.default_rng(0)
    draws = (random.integers(len(words), size=shape) for shape in _batches(len(words)))
    rates = np.concatenate([errors[draw].sum(axis=1) / words[draw].sum(axis=1).clip(min=1) for draw in draws])
    low, high = 100 * np.percentile(rates, [2.5, 97.5])
    return float(low), float(high)


def error_interval(errors: NDArray[np.int64], words: NDArray[np.int64]) -> tuple[float, float]:
    """By resampling; or where that sees no spread, as with one utterance or no errors, Wilson's interval over words."""
    low, high = bootstrap_interval(errors, words)
    if low < high or high > 100 or not words.any():
        return low, high
    rate, prior = high / 100, 1.96**2 / int(words.sum())
    reach = (prior * rate * (1 - rate) + prior**2 / 4) ** 0.5
    lower, upper = (100 * (rate + prior / 2 + side * reach) / (1 + prior) for side in (-1, 1))
    return min(low, max(0.0, lower)), max(high, upper)


def compare(first: Score, second: Score) -> Comparison:
    """A two-sided paired permutation test: each utterance's two error counts are swapped at random."""
    gaps = np.array([a.errors - b.errors for a, b in zip(first.utterances, second.utterances, strict=True)])
    words = np.array([utterance.words for utterance in first.utterances])
    random = np.random.default_rng(0)
    sums = np.concatenate([random.choice([-1, 1], shape) @ gaps for shape in _batches(len(gaps))])
    p_value = (1 + int((abs(sums) >= abs(gaps.sum())).sum())) / (1 + len(sums))
    return Comparison(second.wer, first.wer.percent - second.wer.percent, bootstrap_interval(gaps, words), p_value)


def _shared_orthography(refs: Transcripts, hyps: Transcripts) -> Orthography:
    """Case counts only if the hypotheses have both cases, and characters are words if either side has no spaces."""
    written, heard = (Orthography.of(list(side.values())) for side in (refs, hyps))
    text = " ".join(word for sentence in hyps.values() for word in sentence)
    casing = written.casing
    if heard.casing == "turkic" or (casing == "contrastive" and (text.isupper() or text.islower())):
        casing = "turkic" if heard.casing == "turkic" else "plain"
    return replace(written, casing=casing, by_character=written.by_character or heard.by_character)


def _folded(refs: Transcripts, hyps: Transcripts, orthography: Orthography) -> list[Transcripts]:
    """Both sides without punctuation, and with each word in the form that the references most often give it."""
    sides = [
        {key: [part for word in orthography.words(each) for part in compound_parts(word)] for key, each in side.items()}
        for side in (refs, hyps)
    ]
    written, heard = (Counter(word for sentence in side.values() for word in sentence) for side in sides)
    forms = orthography.usual_forms(Counter(dict.fromkeys(heard, 0) | written))
    return [{key: [forms[word] for word in sentence] for key, sentence in side.items()} for side in sides]


def score_transcripts(refs: Transcripts, hyps: Transcripts, speakers: Mapping[str, str], fold: bool = True) -> Score:
    """Score every reference; one with no hypothesis counts as deleted. Characters include the spaces between words."""
    orthography = _shared_orthography(refs, hyps) if fold else None
    if orthography:
        refs, hyps = _folded(refs, hyps, orthography)
    utterances, kinds = [], []
    characters = character_errors = 0
    by_speaker = defaultdict(list)
    for key in sorted(refs):
        ref, hyp = refs[key], hyps.get(key, ())
        pairs = align_words(ref, hyp)
        kinds.append(errors_in(pairs))
        utterances.append(UtteranceScore(key, speakers.get(key), len(ref), kinds[-1].total, pairs))
        written, heard = (orthography.fold(join_words(each)) if orthography else " ".join(each) for each in (ref, hyp))
        characters += len(written)
        character_errors += edit_distance(written, heard) if kinds[-1].total else 0
        if key in speakers:
            by_speaker[speakers[key]].append(len(utterances) - 1)
    errors, words = np.array([(utterance.errors, utterance.words) for utterance in utterances]).T
    total = Errors(*map(sum, zip(*kinds, strict=True)))
    confusions = Counter(pair for utterance in utterances for pair in utterance.alignment if pair[0] != pair[1])
    return Score(
        wer=Rate.of(total.total, int(words.sum())),
        **total._asdict(),
        interval=error_interval(errors, words),
        cer=Rate.of(character_errors, characters),
        ser=Rate.of(int(np.count_nonzero(errors)), len(errors)),
        missing=sorted(refs.keys() - hyps.keys()),
        speakers={
            name: Rate.of(int(errors[at].sum()), int(words[at].sum())) for name, at in sorted(by_speaker.items())
        },
        confusions=[Confusion(*pair, times) for pair, times in confusions.most_common()],
        utterances=utterances,
    )


def read_hypotheses(path: Path, refs: Transcripts) -> Transcripts:
    hyps = read_transcripts(path)
    extra = sorted(hyps.keys() - refs.keys())
    if extra and len(extra) == len(hyps):
        raise MlsegError(f"{path}: none of its ids, such as {extra[0]}, is in the reference; expected `ID WORD ...`")
    if extra:
        log.warning("%s: %d utterances, such as %s, have no reference and are not scored", path, len(extra), extra[0])
    return hyps
