"""Which alignments to distrust, and why."""

from typing import NamedTuple

import numpy as np

from mlseg.alignment.aligner import Stretch, judged_frames
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import NOISE, SILENCE

_POOR_FIT = 0.6
_POOR_WORD, _LONG_WORD = 0.25, 0.2  # a confidence; seconds
_ORDINARY_PAUSE = 0.8  # the confidence that a pause with a breath or a click in it still gets
_SPARE_SECONDS = 0.3


class Verdict(NamedTuple):
    """A row of the table of utterances."""

    utterance: str
    recording: str
    speaker: str
    start: float
    end: float
    confidence: float
    problem: str
    worst_word: str
    worst_word_start: float | None
    text: str


def judge(stretch: Stretch, words: list[Label]) -> Verdict:
    """The confidence is the mean over frames of speech. Speech that the transcript leaves out counts as 0."""
    phone, scores, utterance = stretch.phones.phone, stretch.confidences, stretch.utterance
    frames = judged_frames(stretch.item, stretch.phones)[1] if stretch.item else stretch.phones.frames
    known = phone > NOISE
    spare = float(frames @ ((phone == SILENCE) * (1 - scores / _ORDINARY_PAUSE).clip(0)))
    total = frames[known].sum() + spare
    confidence = float(frames[known] @ scores[known] / total) if total else float(not words)
    worst = min((word for word in words if word.confidence), key=lambda word: word.confidence, default=None)
    poor = [word for word in words if 0 < word.confidence < _POOR_WORD and word.end - word.start >= _LONG_WORD]
    if stretch.failure:
        problem = stretch.failure
    elif words and not np.any(known):
        problem = "none of its words is in the lexicon"
    elif spare * SHIFT_SECONDS > _SPARE_SECONDS:
        problem = f"about {spare * SHIFT_SECONDS:.1f} s of sound is not in the transcript"
    elif words and confidence < _POOR_FIT:
        problem = "the words fit the sound poorly"
    else:
        problem = f"the word {poor[0].text} at {poor[0].start:.2f} s fits poorly" if poor else ""
    times = stretch.times()
    return Verdict(
        *(utterance.id, utterance.recording, utterance.speaker, round(times[0], 2), round(times[-1], 2)),
        *(round(confidence, 3), problem, worst.text if worst else "", worst and round(worst.start, 2)),
        " ".join(utterance.words or ()),
    )
