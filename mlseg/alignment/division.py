"""Dividing an utterance into parts: those that can be aligned, and those where its sound and its text part company."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

import numpy as np
import regex

from mlseg.alignment.long_audio import match_any_length
from mlseg.alignment.matching import STEP, Matcher, Path, Sound
from mlseg.alignment.rough_search import FILLER
from mlseg.alignment.script import make_script
from mlseg.corpus.corpus import Item
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.features.speech import Speech, louder_frames, mask_of, spans_of
from mlseg.features.speech_network import frame_levels
from mlseg.features.voices import split_by_voice
from mlseg.formats.archive import read_entry
from mlseg.formats.datadir import Utterance
from mlseg.language.lexicon import NOISE, Lexicon
from mlseg.language.tokens import compose
from mlseg.model.model import Model
from mlseg.runtime.jit import Array

Pauses = Literal["anywhere", "punctuation", "ends"]

_LONG_FRAMES = 6000  # an utterance with more speech than this is cut at pauses, and adapted to by voice
_MARGIN = 100  # frames of a pause that go with the words beside it
_CLEARANCE = 4  # frames that are left between those and any other sound
_FRINGE = 25  # frames; a sound that lies within so few of a word may be the faint start or end of it
_LONGEST_FILLER = 120  # frames; for less, the model itself decides whether there is such a sound, and where
_ABOVE_PAUSES = 1.5  # in log energy (7 dB): how far a noise must rise above the ordinary pauses
# A short utterance whose words gain less than these has too weak a match to justify leaving out any sound, or any word.
_FOR_CUTTING, _FOR_DROPPING = 25.0, 60.0
_LOOKING_AHEAD = 200  # characters
_PUNCTUATION = regex.compile(r"[^\P{P}'\-_]|\s-|--")


class Text(NamedTuple):
    """A transcript's words."""

    words: list[str]  # as they are written
    numbers: list[int]  # in the lexicon
    speakers: list[str]
    breaks: Array  # (words + 1,) whether punctuation or the end of a line comes before it; true at both ends

    def may_pause(self, pauses: Pauses) -> Array:
        """(words + 1,) whether a pause may come before each word."""
        ends = np.arange(len(self.breaks)) % max(1, len(self.words)) == 0
        return {"anywhere": ends | True, "punctuation": self.breaks, "ends": ends}[pauses]


class Part(NamedTuple):
    """Frames, and the words that go with them. Only a part with words and no problem is aligned."""

    begin: int
    end: int
    first: int
    last: int  # the word after its last
    problem: str = ""
    voice: int = 0


class Division(NamedTuple):
    """What to do with an utterance. With no parts, it is aligned whole."""

    fillers: tuple[int, ...] = ()  # the words before which there may be a brief sound that the transcript lacks
    parts: tuple[Part, ...] = ()  # in order, with every frame and word once
    in_word: Array = np.empty(0, bool)  # for each frame, whether it was matched to a word
    stands_alone: bool = False  # whether it is long, or names its speakers, and so is adapted to by itself


def text_of(utterance: Utterance, lexicon: Lexicon) -> Text:
    tokens = [compose(token) for token in utterance.words or ()]
    divided, written = lexicon.divide(utterance.words or ()), " ".join(tokens)
    starts, breaks, reached = [], [], 0
    for word in divided:
        found = written.find(word.text, reached, reached + len(word.text) + _LOOKING_AHEAD)
        starts.append(max(found, reached))
        breaks.append(bool(_PUNCTUATION.search(written, reached, starts[-1])))
        reached = reached if found < 0 else found + len(word.text)
    lines = utterance.lines or [(utterance.speaker, len(tokens))]
    offsets = [0, *accumulate(len(token) + 1 for token in tokens)]
    line = np.searchsorted([offsets[end] for end in accumulate(length for _, length in lines)], starts, "right")
    return Text(
        [word.text for word in divided],
        [word.number or NOISE for word in divided],
        [lines[at][0] for at in line.tolist()],
        np.append(np.array(breaks, bool) | (np.diff(line, prepend=-1) > 0), True),
    )


def _loud_frames(level: Array, in_gap: Array, in_word: Array) -> Array:
    """Which frames are nearer to the level of the words than to that of the ordinary pauses."""
    if not (in_word & ~in_gap).any():
        return np.zeros(len(level), bool)
    quiet, spoken = np.percentile(level[~in_gap], 5), np.median(level[in_word])
    return level > quiet + max(_ABOVE_PAUSES, (spoken - quiet) / 2)


def _between(hole: Part, filled: Array, loud: Array, in_gap: Array) -> Part:
    """What is amiss between two matched words, narrowed to the sound at fault. With no such sound it has no frames."""
    own, length = slice(hole.begin, hole.end), hole.end - hole.begin
    inner = ((a, b) for a, b in spans_of(filled[own] | loud[own]) if b > _FRINGE and a < length - _FRINGE)
    sound = hole.begin + np.flatnonzero(mask_of(inner, length))
    if len(sound) <= _LONGEST_FILLER and not (hole.first < hole.last and filled[own].any()):
        sound = sound[:0]
    if not len(sound):
        middle = (hole.begin + hole.end) // 2
        return hole._replace(begin=middle, end=middle, problem="these words were not heard" * (hole.first < hole.last))
    begin, end = max(hole.begin, int(sound[0]) - _CLEARANCE), min(hole.end, int(sound[-1]) + 1 + _CLEARANCE)
    kind = "music or noise" if in_gap[sound].mean() > 0.8 else "speech"
    amount = f"{(end - begin) * SHIFT_SECONDS:.1f} s of {kind}"
    if hole.first < hole.last:
        return hole._replace(begin=begin, end=end, problem=f"these words were not heard; there is {amount} instead")
    return hole._replace(begin=begin, end=end, problem=f"{amount} is not in the transcript")


def _holes(owner: Array, words: int) -> Iterator[Part]:
    """What lies before each matched word, and after the last. `owner` has each frame's."""
    frames = np.flatnonzero(owner >= 0)
    changes = np.flatnonzero(np.diff(np.concatenate([[-1], owner[frames], [words]])))
    before, after = np.append(-1, frames)[changes], np.append(frames, len(owner))[changes]
    padded = np.append(owner, words)
    firsts = np.where(before < 0, 0, padded[before] + 1)
    return map(Part, (before + 1).tolist(), after.tolist(), firsts.tolist(), padded[after].tolist(), strict=True)


def make_parts(path: Path, text: Text, loud: Array, in_gap: Array, cuts: Sequence[int], may_pause: Array) -> list[Part]:
    """Cut wherever something is amiss or the speaker changes, and at those of the frames `cuts` that are in pauses."""
    frames, words = len(loud), len(text.words)
    owner, filled = (steps.repeat(STEP)[:frames] for steps in (path.owner, (path.owner == FILLER) & path.is_speech))
    wanted, doubtful = np.bincount(cuts, minlength=frames).cumsum(), np.append(0, (filled | loud).cumsum())
    parts, begin, first = [], 0, 0
    for hole in _holes(owner, words):
        at_end = hole.first == 0 or hole.last == words
        turns = not at_end and text.speakers[hole.first - 1] != text.speakers[hole.last]
        asked = not at_end and may_pause[hole.first] and wanted[hole.end - 1] > wanted[hole.begin - 1]
        asked |= bool(len(cuts)) and may_pause[hole.first] and hole.end - hole.begin > 3 * _MARGIN
        if not (turns or asked or hole.first < hole.last or doubtful[hole.end] > doubtful[hole.begin]):
            continue
        fault = _between(hole, filled, loud, in_gap)
        if not (turns or asked or fault.problem):
            continue
        if fault.begin == fault.end and at_end:
            fault = fault._replace(begin=(edge := 0 if hole.first == 0 else frames), end=edge)
        end = min(fault.begin, hole.begin + _MARGIN) if hole.first else 0
        after = max(fault.end, hole.end - _MARGIN) if hole.last < words else frames
        parts += [Part(begin, end, first, hole.first), Part(end, fault.begin, hole.first, hole.first), fault]
        parts.append(Part(fault.end, after, hole.last, hole.last))
        begin, first = after, hole.last
    parts.append(Part(begin, frames, first, words))
    return [part for part in parts if part.begin < part.end or part.first < part.last]


def _by_voice(cepstra: Array, kept: Array, features: Array) -> tuple[Array, list[int]]:
    """Each frame's voice, and where to cut. The `features` of each voice are centred, as its own CMVN would have it."""
    turns = split_by_voice(cepstra, Speech(kept, kept)) or [(0, len(kept), 0)]
    cuts = [begin for begin, _, _ in turns[1:]]
    voices, louder = np.zeros(len(kept), int), np.zeros(len(kept), bool)
    for (begin, end), (_, _, voice) in zip(pairwise([0, *cuts, len(kept)]), turns, strict=True):
        voices[begin:end], louder[begin:end] = voice, louder_frames(cepstra[begin:end], kept[begin:end])
    for voice in np.unique(voices[louder]):
        features[voices == voice] -= features[louder & (voices == voice)].mean(0)
    return voices, cuts


def _fillers(path: Path, text: Text) -> tuple[int, ...]:
    """The word after each filler. A word with no pronunciation can itself take in any sound beside it."""
    before = np.maximum.accumulate(path.owner.clip(-1))[(path.owner == FILLER) & path.is_speech]
    return tuple(at for at in (np.unique(before) + 1).tolist() if NOISE not in text.numbers[max(0, at - 1) : at + 1])


def divide(model: Model, matcher: Matcher, item: Item, text: Text, pauses: Pauses) -> Division:
    if not text.words:
        return Division()
    is_long, in_gap, cepstra = item.kept_frames > _LONG_FRAMES, item.gap_mask(), read_entry(item.features)
    features = model.frontend.features(item._replace(gaps=()))
    voices, cuts = _by_voice(cepstra, ~in_gap, features) if is_long else (np.zeros(item.frames, int), [])
    path = match_any_length(matcher, Sound.of(features, in_gap), make_script(model, text.numbers, text.breaks))
    in_word, fillers = (path.owner >= 0).repeat(STEP)[: item.frames], _fillers(path, text)
    level = frame_levels(cepstra, model.features) if model.features else np.zeros(item.frames)
    parts = make_parts(path, text, _loud_frames(level, in_gap, in_word), in_gap, cuts, text.may_pause(pauses))
    stands_alone = is_long or set(text.speakers) != {item.utterance.speaker}
    if not stands_alone:
        drops = any(part.problem and part.first < part.last for part in parts)
        if not any(part.problem for part in parts) or path.gain.sum() < (_FOR_DROPPING if drops else _FOR_CUTTING):
            return Division(() if drops else fillers)
    own = (np.bincount(voices[p.begin : p.end], in_word[p.begin : p.end], minlength=1).argmax() for p in parts)
    voiced = tuple(part._replace(voice=int(voice)) for part, voice in zip(parts, own, strict=True))
    return Division(fillers, voiced, in_word, stands_alone)
