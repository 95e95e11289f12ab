"""Sharpening: moving each aligned boundary to where a phonetician would put it, from the audio itself."""

import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlseg.alignment.aligner import Stretch
from mlseg.alignment.conventions import Conventions, Phone
from mlseg.alignment.landmarks import KINDS, kinds_of
from mlseg.features.audio import AudioSettings, Samples, audio_blocks, excerpts
from mlseg.features.fine_spectra import RATE, STEP, fine_spectra
from mlseg.formats.ctm import frames_at, seconds
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.once import notice
from mlseg.runtime.workers import Workers

PAUSE = Phone("", KINDS.index("pause"))

_PADDING = 12  # frames of quiet that are heard beyond each end
_SHORTEST_PAUSE = 3.0  # frames; a shorter one is closed up
_FADING, _LATEST = 4, 100  # frames after a phone, between which sound in a pause counts against it
# How far a band must be above its background to be heard (10 dB), and the weight of such sound. These two were chosen
# with the human marks of every other VoxAngeles language.
_AUDIBLE, _LEFT_OVER = 0.8, 1.1


def as_phones(names: Sequence[str]) -> list[Phone]:
    """The first name is that of silence."""
    plain = (unicodedata.normalize("NFC", name).lower().rstrip("012") for name in names)
    return [PAUSE, *list(map(Phone, plain, kinds_of(names).tolist(), strict=True))[1:]]


class Passage(NamedTuple):
    """Consecutive phones and their audio."""

    samples: Samples
    phones: list[Phone]
    times: Array  # (phones + 1,) seconds from the first sample
    open_ends: tuple[bool, bool] = (True, True)  # whether a pause may be found at each end, where there is none yet

    def padded(self) -> tuple[Array, list[Phone], Array]:
        """Its spectra, phones and edges in frames, with a quiet pause on each side.

        The model has no pause shorter than its states, and may give a last breath to the last phone. With these
        pauses, the ends of the speech are boundaries like any other.
        """
        spectra = fine_spectra(self.samples)
        quiet = np.tile(spectra.min(0), (_PADDING, 1))
        edges = np.concatenate([[0], frames_of(self.times), [len(spectra) + 2 * _PADDING]])
        return np.concatenate([quiet, spectra, quiet]), [PAUSE, *self.phones, PAUSE], edges


def frames_of(times: Array) -> Array:
    """Seconds into a passage, as frames of its padded spectra."""
    return times / STEP + _PADDING


class Placed(NamedTuple):
    times: Array
    doubts: Array  # for each phone, how uncertain its edges are


def _doubts(spectra: Array, edges: Array, is_pause: Array, spreads: Array) -> Array:
    """A phone is in doubt if its edges could as well be elsewhere, or if it leaves sound in the pause after it.

    That sound is often the phone's own: a late release, or a faint last vowel. It must stand above the background
    both of the pause and of the speech before it, since a recording's background may change.
    """
    doubts = np.sqrt(np.maximum(spreads[:-1], spreads[1:]))
    for at in np.flatnonzero(~is_pause[:-1] & is_pause[1:]):
        end, limit = round(edges[at + 1]), min(round(edges[at + 2]), len(spectra) - _PADDING)
        if len(pause := spectra[end + _FADING : min(limit, end + _LATEST)]):
            sides = pause, spectra[max(0, end - 2 * _LATEST) : end]
            background = np.maximum(*(np.sort(side, axis=0)[len(side) // 10] for side in sides))
            doubts[at] += _LEFT_OVER * np.log1p((pause - background - _AUDIBLE).clip(0).mean(1).sum())
    return doubts


def place(conventions: Conventions, passage: Passage) -> Placed:
    spectra, phones, edges = passage.padded()
    is_pause = np.array([phone == PAUSE for phone in phones])
    # An end stays if its phone is a pause already, or if other speech lies right beyond it.
    first, last = (int(is_pause[at] or not free) for at, free in zip((1, -2), passage.open_ends, strict=True))
    own = slice(first, len(edges) - last)
    moved, spreads, cues = edges.copy(), np.zeros(len(edges)), conventions.landmarks.cues(spectra)
    if len(edges[own]) > 2:
        inner = phones[first : len(phones) - last]
        moved[own] = conventions.place(cues, inner, edges[own])
        spreads[own][1:-1] = conventions.spreads(cues, inner, edges[own], moved[own])
    moved = moved.clip(edges[1], edges[-2])
    for at in np.flatnonzero(is_pause & (np.diff(moved) < _SHORTEST_PAUSE)):
        ends = moved[at : at + 2]
        ends[:] = edges[1] if ends[0] <= edges[1] else edges[-2] if ends[1] >= edges[-2] else ends.mean()
    times = (moved[1:-1] - _PADDING) * STEP
    has_lengths = np.all(np.diff(times)[~is_pause[1:-1]] > 0.001)
    return Placed(times if has_lengths else passage.times, _doubts(spectra, moved, is_pause, spreads)[1:-1])


def passages(stretches: Sequence[Stretch], phones: Sequence[Phone], audio: AudioSettings) -> Iterator[Passage | None]:
    """One for each of an utterance's stretches; None where it has no speech, or its audio cannot be read."""
    utterance = stretches[0].utterance
    own = [[phones[phone] for phone in stretch.phones.phone.tolist()] for stretch in stretches]
    spoken = [at for at, stretch in enumerate(stretches) if stretch.item and set(own[at]) != {PAUSE}]
    times = {at: np.array([seconds(stretches[at].first + edge) for edge in stretches[at].edges]) for at in spoken}
    blocks = audio_blocks(utterance, RATE, channel=audio.channel, allow_pipes=audio.allow_pipes)
    samples = excerpts(blocks, ((round(each[0] * RATE), round(each[-1] * RATE)) for each in times.values()))
    for at in range(len(stretches)):
        try:
            heard = next(samples, ()) if at in times and utterance.audio else ()
        except MlsegError as error:
            notice("recordings that could not be sharpened", f"{error}; its boundaries are the model's own")
            heard = ()
        ends = at == 0 or own[at - 1][-1:] == [PAUSE], at + 1 == len(own) or own[at + 1][:1] == [PAUSE]
        yield Passage(np.asarray(heard), own[at], times[at] - times[at][0], ends) if len(heard) else None


def _place_any(conventions: Conventions, passage: Passage | None) -> Placed | None:
    return passage and place(conventions, passage)


def _as_placed(stretch: Stretch, placed: Placed | None) -> Stretch:
    if placed is None:
        return stretch
    edges = frames_at(placed.times + seconds(stretch.first + stretch.edges[0])) - stretch.first
    return stretch._replace(edges=edges, doubts=placed.doubts)


def sharpened(
    aligned: Iterable[list[Stretch]],
    phone_names: Sequence[str],
    conventions: Conventions | None,
    audio: AudioSettings,
    workers: Workers,
) -> Iterator[list[Stretch]]:
    """Each utterance's stretches, with edges that may be fractions of a frame. Without conventions, they stay."""
    if conventions is None:
        yield from aligned
        return
    phones, waiting = as_phones(phone_names), deque[list[Stretch]]()

    def tasks() -> Iterator[Passage | None]:
        for stretches in aligned:
            waiting.append(stretches)
            yield from passages(stretches, phones, audio)

    placed = workers.map(partial(_place_any, conventions), tasks())
    for first in placed:
        stretches = waiting.popleft()
        yield list(map(_as_placed, stretches, [first, *islice(placed, len(stretches) - 1)], strict=True))
