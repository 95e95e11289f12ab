"""Learning a labeller's conventions from TextGrids that they have corrected.

The landmark network is first trained a little more, on every boundary in the TextGrids. The recordings are then
aligned, and what still lies between the placed boundaries and the labeller's is fitted by regression.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import structs

from mlseg.alignment.aligner import Aligner, Stretch
from mlseg.alignment.collection import aligned_recordings, corrected_grids
from mlseg.alignment.conventions import (
    CONVENTIONS_FILE,
    TERMS,
    Conventions,
    Phone,
    contexts_of,
    default_conventions,
    read_conventions,
    terms_of,
    write_conventions,
)
from mlseg.alignment.landmark_training import Example, train_landmarks
from mlseg.alignment.marked import Marked, aligned_pairs, find_pairs, read_marks
from mlseg.alignment.sharpening import PAUSE, Passage, as_phones, frames_of, passages
from mlseg.alignment.sources import SourceSettings, read_sources
from mlseg.features.audio import AudioSettings, audio_info, read_audio
from mlseg.features.fine_spectra import RATE
from mlseg.formats.datadir import Utterance, as_id, write_data
from mlseg.formats.textgrid import Interval
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.workers import Workers

Corrected = Annotated[
    Path | None,
    "Place boundaries as the corrected TextGrids beside this folder's recordings do. Or an OUT whose TextGrids "
    f"you have corrected; or the {CONVENTIONS_FILE} that such a run saved.",
]

FEWEST_BOUNDARIES, MOST_BOUNDARIES = 20, 20_000  # more than this are sampled

_PARTING, _LONGEST = 0.6, 20.0  # seconds: a pause that ends a phrase, and a phrase that ends at the next word
_SAME_TIME = 0.002
_FURTHEST = 30.0  # frames between an aligned boundary and a mark that are taken for the same
# The steps, the rate and the prior were chosen by leaving out each of the TIMIT sample's first four speakers.
_BOUNDARIES_A_STEP, _MOST_STEPS, _RATE = 7, 400, 5e-4
_PRIOR, _SCALES = 20.0, np.array([1.0, 0.2, 0.3])  # the penalty on a weight, and how large each term's may be
_REWEIGHTINGS = 8


class _Phrase(NamedTuple):
    utterance: Utterance  # with its words, if the TextGrid has them
    phones: list[Interval]


def _phrases(marked: Marked, first_id: int) -> Iterator[_Phrase]:
    """Each speaker's runs of phones, with a little of the pause on each side."""
    length = audio_info(Utterance(marked.name, "", marked.name, marked.audio)).seconds
    for speaker, tiers in marked.speakers.items():
        phones, starts = [each for each in tiers.phones if each[1] <= length + 0.05], {word[0] for word in tiers.words}
        firsts = [0] * bool(phones)
        for at, (before, after) in enumerate(pairwise(phones), 1):
            is_long = after[0] - phones[firsts[-1]][0] > _LONGEST and (after[0] in starts or not starts)
            firsts += [at] * (after[0] - before[1] > _PARTING or is_long)
        channel = next((each.channel for each in marked.utterances if each.speaker == speaker), "")
        for first, end in pairwise([*firsts, len(phones)] if phones else []):
            own, key = phones[first:end], f"{first_id:06}"
            start = max(own[0][0] - _PARTING / 2, phones[first - 1][1] if first else 0)
            stop = min(own[-1][1] + _PARTING / 2, phones[end][0] if end < len(phones) else length)
            said = [text for a, b, text in tiers.words if own[0][0] < (a + b) / 2 < own[-1][1]]
            words = tuple(" ".join(said).split()) or None
            yield _Phrase(Utterance(key, as_id(speaker), key, marked.audio, start, stop, words, channel), own)
            first_id += 1


def _read_phrases(source: Path, settings: SourceSettings) -> list[_Phrase]:
    """`source` has recordings with TextGrids beside them; or `align` wrote it, and some of its own were corrected."""
    if source.is_dir() and aligned_recordings(source):
        is_corrected = corrected_grids(source)
        if not (pairs := [pair for pair in aligned_pairs(source) if is_corrected(pair.name)]):
            raise MlsegError(f"{source}: none of the TextGrids that were aligned into it has been corrected")
    else:
        pairs = find_pairs(source, None, settings, lambda problem: notice("files not learnt from", problem))
    tally, phrases = Tally("learn"), list[_Phrase]()
    for marked in read_marks(pairs, tally):
        phrases += _phrases(marked, len(phrases))
    if tally.failed:
        raise MlsegError(next(iter(tally.failed.values())))
    if (count := sum(len(phrase.phones) for phrase in phrases)) < FEWEST_BOUNDARIES:
        raise MlsegError(f"{source}: its TextGrids have {count} phones; learning needs {FEWEST_BOUNDARIES} or more")
    return phrases[:: -(-count // MOST_BOUNDARIES)]


def _marked_passages(phrases: Sequence[_Phrase], audio: AudioSettings) -> Iterator[Passage]:
    names = ["", *sorted({text for phrase in phrases for _, _, text in phrase.phones})]
    phone_of = dict(zip(names, as_phones(names), strict=True))
    for utterance, intervals in phrases:
        assert utterance.end is not None
        phones, times = list[Phone](), [utterance.start]
        for start, end, text in [*intervals, (utterance.end, utterance.end, "")]:
            if start > times[-1] + _SAME_TIME:
                phones, times = [*phones, PAUSE], [*times, start]
            if end > times[-1]:
                phones, times = [*phones, phone_of[text]], [*times, end]
        samples = read_audio(utterance, RATE, channel=audio.channel)
        yield Passage(samples, phones, np.array(times) - utterance.start)


def _example(conventions: Conventions, passage: Passage) -> Example:
    """The marks, less what the conventions will add to a landmark."""
    spectra, edges = passage.padded()[0], frames_of(passage.times)
    shifts = (terms_of(edges[1:-1], edges) * conventions.weights(passage.phones)).sum(1)
    landmarks = np.maximum.accumulate(edges - np.pad(shifts, 1))
    return Example(spectra, np.array([phone.kind for phone in passage.phones]), landmarks, np.full(len(shifts), 0.8))


def _same_boundaries(aligned: Passage, marked: Passage) -> Array:
    """Two rows: the inner edges of each that lie between the same kinds of phone, in the same order."""
    ours, theirs = ([phone.kind for phone in each.phones] for each in (aligned, marked))
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    pairs = [(a + step, b + step) for a, b, size in matcher.get_matching_blocks() for step in range(1, size)]
    return np.array(pairs, int).reshape(-1, 2).T


def fit_weights(contexts: Sequence[Sequence[str]], terms: Array, errors: Array) -> dict[str, Array]:
    """Weights on the terms for each context, whose sums give the least absolute error, with a Gaussian prior."""
    from scipy import sparse
    from scipy.sparse.linalg import lsqr

    names, columns = np.unique(contexts, return_inverse=True)
    columns = TERMS * columns.reshape(len(terms), -1, 1) + np.arange(TERMS)
    values = np.broadcast_to((terms * _SCALES)[:, None], columns.shape)
    design = sparse.csr_array((values.ravel(), columns.ravel(), columns[0].size * np.arange(len(terms) + 1)))
    weights = np.zeros(design.shape[1])
    for _ in range(_REWEIGHTINGS):  # iteratively reweighted least squares
        rows = np.maximum(np.abs(errors - design @ weights), 0.5) ** -0.5
        weights = lsqr(design * rows[:, None], errors * rows, _PRIOR**0.5, 1e-5, 1e-5)[0]
    return dict(zip(names.tolist(), weights.reshape(-1, TERMS) * _SCALES, strict=True))


def _with_regression(conventions: Conventions, pairs: Sequence[tuple[Passage, Passage]]) -> Conventions:
    """Each pair is the same audio as it was aligned, and as it was marked."""
    contexts, all_terms, all_errors = [], [], []
    for aligned, marked in (pair for pair in pairs if len(pair[0].phones) > 1):
        cues, edges = conventions.landmarks.cues(aligned.padded()[0]), frames_of(aligned.times)
        terms = terms_of(medians := conventions.medians(cues, aligned.phones, edges), edges)
        placed = medians + (terms * conventions.weights(aligned.phones)).sum(1)
        ours, theirs = _same_boundaries(aligned, marked)
        errors = frames_of(marked.times)[theirs] - placed[ours - 1]
        ours, errors = (each[np.abs(errors) < _FURTHEST] for each in (ours, errors))
        contexts += [contexts_of(*aligned.phones[at - 1 : at + 1]) for at in ours]
        all_terms.append(terms[ours - 1])
        all_errors.append(errors)
    if not contexts:
        return conventions
    return replace(conventions, learnt=fit_weights(contexts, np.concatenate(all_terms), np.concatenate(all_errors)))


def _aligned(
    phrases: Sequence[_Phrase],
    model: Path,
    lexicon: Path | None,
    settings: SourceSettings,
    scratch: Path,
    workers: Workers,
) -> Iterator[tuple[Stretch, Passage]]:
    """The phrases that have words, aligned as the user's other recordings will be."""
    utterances = [
        replace(each, words=tuple(text for _, _, text in phones)) if settings.as_phones else each
        for each, phones in phrases
    ]
    if not (utterances := [each for each in utterances if each.words]):
        return
    with Output(scratch / "data", "learn", None) as output:
        write_data(output, utterances)
    tally, audio = Tally("learn"), AudioSettings(settings.channel)
    with Output(scratch / "aligned", "learn", None) as output:
        trained, corpus = read_sources(scratch / "data", model, lexicon, settings, output, workers, tally)
        phones = as_phones(trained.lexicon.phones)
        for stretches in Aligner(trained, settings.beam, False).align(corpus, output.scratch, workers, tally):
            if len(stretches) == 1 and (passage := next(passages(stretches, phones, audio))):
                yield stretches[0], passage


def learn_conventions(
    source: Path, model: Path, lexicon: Path | None, settings: SourceSettings, scratch: Path, workers: Workers
) -> Conventions:
    phrases, default = _read_phrases(source, structs.replace(settings, tiers=())), default_conventions()
    heard = _marked_passages(phrases, AudioSettings(settings.channel))
    marked = {phrase.utterance.id: passage for phrase, passage in zip(phrases, heard, strict=True)}
    examples = [_example(default, passage) for passage in marked.values() if len(passage.phones) > 1]
    count = sum(len(example.spreads) for example in examples)
    steps = min(-(-count // _BOUNDARIES_A_STEP), _MOST_STEPS)
    conventions = replace(default, landmarks=train_landmarks(default.landmarks, examples, steps, _RATE, runs=6))
    aligned = _aligned(phrases, model, lexicon, settings, scratch, workers)
    conventions = _with_regression(conventions, [(own, marked[stretch.utterance.id]) for stretch, own in aligned])
    log.info("%s: learnt from %d boundaries", source, count)
    return conventions


def conventions_for(
    source: Path | None, model: Path, lexicon: Path | None, settings: SourceSettings, output: Output, workers: Workers
) -> Conventions | None:
    """Those that the options ask for. Any that are learnt are saved in the output."""
    if source is None:
        return default_conventions() if settings.sharpen else None
    if not settings.sharpen:
        raise MlsegError("--learn-from is about how to sharpen boundaries, so it cannot go with --no-sharpen")
    if source.suffix.lower() == ".npz":
        return read_conventions(source)
    saved = output.path(CONVENTIONS_FILE, source)
    conventions = learn_conventions(source, model, lexicon, settings, output.scratch / "learning", workers)
    write_conventions(saved, conventions)
    return conventions
