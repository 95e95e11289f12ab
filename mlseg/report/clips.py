"""The stretches of audio that a review page holds, each with its formant tracks and labels."""

import base64
import io
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import soundfile

from mlseg.alignment.marked import Marked
from mlseg.corpus.readers.channels import tier_channels
from mlseg.features.audio import MAX_OVERSHOOT, AudioSettings, audio_info, read_audio
from mlseg.formants import columns
from mlseg.formants.inverse import load_map
from mlseg.formants.spectra import RATE
from mlseg.formants.tracker import track
from mlseg.formats.datadir import Utterance, on_channel
from mlseg.formats.textgrid import Interval
from mlseg.report.doubts import Doubt
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

_CONTEXT, _LONGEST_VIEW, _LONGEST_CLIP = 0.7, 20.0, 40.0  # seconds
_CELL = 0.1  # seconds: the unit in which audio is counted
_CORRECTED_SHARE = 0.2
_PEAK = 4095  # 13 bits keep the noise 80 dB down, below what a spectrogram shows, and make FLAC a third smaller
_FORMANTS = 3

Span = tuple[float, float]


class Clip(NamedTuple):
    content: dict[str, Any]  # as review.js reads it
    doubts: list[Doubt]


def view_of(doubt: Doubt) -> Span:
    """What is kept of a place: itself or its beginning, and a little on each side."""
    start = max(0.0, doubt.start - _CONTEXT)
    return start, min(max(doubt.end, 0) + _CONTEXT, start + _LONGEST_VIEW)


def within_budget(doubts: Sequence[Doubt], seconds: float) -> list[Doubt]:
    """As many of the first as fit in this much audio. Corrections get a share, so that they can be checked."""
    cells: set[tuple[str, int]] = set()
    chosen: set[Doubt] = set()
    corrected = [doubt for doubt in doubts if doubt.is_corrected]
    for group, share in ((corrected, _CORRECTED_SHARE), (doubts, 1.0)):
        for doubt in group:
            start, end = view_of(doubt)
            own = {(doubt.recording, cell) for cell in range(int(start / _CELL), math.ceil(end / _CELL))} - cells
            if chosen and (len(cells) + len(own)) * _CELL > share * seconds:
                break
            cells |= own
            chosen.add(doubt)
    return [doubt for doubt in doubts if doubt in chosen]


def _sources(marked: Marked, settings: AudioSettings) -> dict[str, Utterance]:
    """The whole recording, as it is to be read for each speaker who has a channel of their own."""
    whole = Utterance(marked.name, "", marked.name, marked.audio)
    if marked.utterances or settings.channel is not None:
        return {each.speaker: replace(whole, channel=each.channel) for each in marked.utterances}
    found = tier_channels(Path(marked.audio), {name: tiers.phones for name, tiers in marked.speakers.items()})
    return {name: on_channel(whole, Counter(own).most_common(1)[0][0]) for name, own in found.items()}


def _runs(doubts: Iterable[Doubt]) -> Iterator[tuple[Span, list[Doubt]]]:
    """Places whose views overlap share a clip."""
    start, end, run = 0.0, 0.0, list[Doubt]()
    for doubt in sorted(doubts, key=view_of):
        first, last = view_of(doubt)
        if run and (first > end or last - start > _LONGEST_CLIP):
            yield (start, end), run
            run = []
        start, end = (start, max(end, last)) if run else (first, last)
        run.append(doubt)
    yield (start, end), run


def _flac(samples: Array) -> str:
    """Lossless, so that no codec's delay or noise comes between the boundaries and the sound."""
    samples = samples - samples.mean()
    scaled = np.rint(samples * (_PEAK / max(float(abs(samples).max()), _PEAK))).astype(np.int16)
    soundfile.write(file := io.BytesIO(), scaled, RATE, format="FLAC")
    return base64.b64encode(file.getvalue()).decode()


class _Tier:
    def __init__(self, speaker: str, kind: str, labels: list[Interval]) -> None:
        self._speaker, self._kind, self._labels = speaker, kind, labels
        self._reach = list(accumulate((end for _, end, _ in labels), max))

    def part(self, start: float, end: float) -> dict[str, Any]:
        labels = self._labels[bisect_right(self._reach, start) : bisect_left(self._labels, (end,))]
        rounded = [(round(first, 4), round(last, 4), text) for first, last, text in labels]
        return {"speaker": self._speaker, "kind": self._kind, "labels": rounded}


def _clips(marked: Marked, doubts: Sequence[Doubt], settings: AudioSettings) -> Iterator[Clip]:
    whole, sources = Utterance(marked.name, "", marked.name, marked.audio), _sources(marked, settings)
    seconds = audio_info(whole, allow_pipes=settings.allow_pipes).seconds
    if (reach := max(own.phones[-1][1] for own in marked.speakers.values())) > seconds + MAX_OVERSHOOT:
        raise MlsegError(f"{marked.grid}: its marks reach {reach:.2f} s, but {marked.audio} ends at {seconds:.2f}")
    tiers = [
        _Tier(name, kind, getattr(own, kind)) for name, own in marked.speakers.items() for kind in ("phones", "words")
    ]
    heard = [(sources.get(doubt.speaker, whole), doubt) for doubt in doubts if view_of(doubt)[0] < seconds - _CELL]
    for source in dict.fromkeys(source for source, _ in heard):
        for (start, end), run in _runs(doubt for own, doubt in heard if own == source):
            part = replace(source, start=start, end=min(end, seconds))
            samples = read_audio(part, RATE, channel=settings.channel, allow_pipes=settings.allow_pipes)
            table = track([samples], load_map("network"))
            is_measured = table[:, columns.MEASURED, None] > np.arange(_FORMANTS)
            content = {
                "recording": marked.name,
                "grid": "/".join(Path(marked.grid).parts[-2:]),
                "start": round(start, 5),
                "sound": _flac(samples),
                "tracks": (table[:, :_FORMANTS] * is_measured).T.round().astype(int).tolist(),
                "tiers": [own for tier in tiers if (own := tier.part(start, end))["labels"]],
            }
            yield Clip(content, run)


def cut_clips(settings: AudioSettings, job: tuple[Marked, Sequence[Doubt]]) -> list[Clip] | str:
    """The clips for these places in one recording, or why there are none."""
    try:
        return list(_clips(*job, settings))
    except MlsegError as error:
        return str(error)
