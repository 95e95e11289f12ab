"""An utterance's samples: one channel, at the rate asked for, on the 16-bit scale."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from mlseg.formats.datadir import Utterance, channel_index, distinct_ids
from mlseg.formats.sound import Sound, open_sound
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.settings import Settings, about

Samples = NDArray[np.float32]

MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
FULL_SCALE = 32768.0
_MAX_AMPLITUDE = 1e6
_IDLE_CHANNEL_POWER = 1e-3  # of the loudest channel's
_CLIPPED_SHARE = 0.01
_CLIPPING_STRIDE = 7  # one sample in so many is looked at
_LOWEST_CEILING = 2560.0  # ten steps of 8-bit audio; below that, the peak is one of only a few values

Channel = Annotated[
    int | None,
    about("Channel to read: 0 is left, 1 is right.  [default: the speaker's own, or a mix of those with sound]"),
]


class AudioSettings(Settings, frozen=True):
    channel: Channel = None
    allow_pipes: Annotated[bool, about("Run the shell commands in wav.scp (lines that end in `|`).")] = False


class AudioInfo(NamedTuple):
    rate: int
    seconds: float
    channels: int


def _open(utterance: Utterance, allow_pipes: bool) -> AbstractContextManager[Sound]:
    if not utterance.audio:
        raise MlsegError(f"{utterance.id} has no audio: its data directory has no wav.scp")
    return open_sound(utterance.audio, allow_pipes)


def _span(sound: Sound, utterance: Utterance) -> tuple[int, int]:
    """The utterance's first sample, and the one after its last."""
    rate, total = sound.rate, sound.frames
    if total == 0:
        raise MlsegError(f"{utterance.audio}: the file holds no samples")
    first = round(utterance.start * rate)
    last = total if utterance.end is None else round(utterance.end * rate)
    if first >= total or last > total + MAX_OVERSHOOT * rate:
        reach = max(first, last) / rate
        raise MlsegError(
            f"{utterance.audio}: the segment reaches {reach:.2f} s, but the audio ends at {total / rate:.2f}"
        )
    return first, min(last, total)


def native_blocks(sound: Sound, utterance: Utterance) -> Iterator[Samples]:
    """Blocks of (samples, channels) at the recording's own rate, on the 16-bit scale."""
    for block in sound.blocks(*_span(sound, utterance)):
        if block.dtype == np.int16:
            yield block.astype(np.float32)
        elif np.abs(block).max() < _MAX_AMPLITUDE:
            yield block * FULL_SCALE
        else:
            raise MlsegError(f"{utterance.audio}: the file is damaged: some samples are huge or not numbers")
    _span(sound, utterance)  # reading may have shown the file to be shorter than its header says


def _mixing_weights(blocks: Iterable[Samples], channels: int) -> Samples:
    """An average that leaves out idle channels, and turns over any that is wired in opposite phase to the loudest."""
    scatter = np.zeros((channels, channels))
    for block in blocks:
        centred = block - block.mean(axis=0, dtype=np.float64)
        scatter += centred.T @ centred
    power = scatter.diagonal()
    loudest = power.argmax()
    live = power >= _IDLE_CHANNEL_POWER * power[loudest]
    opposed = scatter[loudest] < -0.5 * np.sqrt(power * power[loudest])
    return (np.where(opposed, -1, 1) * live / live.sum()).astype(np.float32)


def _channel_weights(sound: Sound, utterance: Utterance, channel: int | None) -> Samples:
    if sound.channels == 1:
        return np.ones(1, np.float32)
    if channel is None and utterance.channel:
        if (channel := channel_index(utterance.channel)) not in range(sound.channels):
            raise MlsegError(f"{utterance.audio}: it has {sound.channels} channels, so none is {utterance.channel}")
    elif channel is None:
        weights = _mixing_weights(native_blocks(sound, utterance), sound.channels)
        if idle := ", ".join(map(str, np.flatnonzero(weights == 0))):
            problem = f"channel {idle} (from 0) is left out of the mix where it is 30 dB below the loudest"
            notice("files with idle channels", f"{utterance.audio}: {problem}")
        return weights
    elif channel not in range(sound.channels):
        raise MlsegError(f"{utterance.audio}: there is no channel {channel}, only 0 to {sound.channels - 1}")
    return (np.arange(sound.channels) == channel).astype(np.float32)


def _mix(blocks: Iterable[Samples], weights: Samples, audio: str) -> Iterator[Samples]:
    """Mono blocks, and a warning at the end if a channel that they come from is heavily clipped.

    Clipping piles samples up at a ceiling, which is below full scale if the recording was turned down afterwards.
    Any other sound, even a pure tone, has more samples a little below its peak than at it.
    """
    used = weights.nonzero()[0].tolist()
    at_ceiling, below, count = [0] * len(used), [0] * len(used), 0
    for block in blocks:
        count += len(some := block[::_CLIPPING_STRIDE])
        for place, channel in enumerate(used):
            sizes = np.abs(some[:, channel])
            if (ceiling := min(float(sizes.max()), FULL_SCALE)) < _LOWEST_CEILING:
                continue
            at_ceiling[place] += (top := int(np.count_nonzero(sizes >= 0.98 * ceiling)))
            below[place] += int(np.count_nonzero(sizes >= 0.88 * ceiling)) - top
        yield block[:, 0] if len(weights) == 1 else block @ weights
    if any(top > max(near, _CLIPPED_SHARE * count, 10) for top, near in zip(at_ceiling, below, strict=True)):
        problem = f"heavily clipped (over {_CLIPPED_SHARE:.0%} of the samples), so expect errors in words and formants"
        notice("clipped files", f"{audio}: {problem}")


def audio_blocks(
    utterance: Utterance, rate: int, *, channel: int | None = None, allow_pipes: bool = False
) -> Iterator[Samples]:
    """Consecutive blocks, of any length, of what `read_audio` returns. Memory does not grow with the recording."""
    with _open(utterance, allow_pipes) as sound:
        mono = _mix(native_blocks(sound, utterance), _channel_weights(sound, utterance, channel), utterance.audio)
        if sound.rate == rate:
            yield from mono
            return
        resampler = soxr.ResampleStream(sound.rate, rate, 1)
        for block in mono:
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_audio(utterance: Utterance, rate: int, *, channel: int | None = None, allow_pipes: bool = False) -> Samples:
    """Mono samples at `rate`, on the 16-bit scale. `channel` overrides the utterance's own; a mono file has none."""
    blocks = audio_blocks(utterance, rate, channel=channel, allow_pipes=allow_pipes)
    return np.concatenate([np.empty(0, np.float32), *blocks])


def excerpts(blocks: Iterable[Samples], bounds: Iterable[tuple[int, int]]) -> Iterator[Samples]:
    """The samples within each pair of bounds, whose starts must not go back. Only those are held."""
    source, held, reached = iter(blocks), np.empty(0, np.float32), 0
    for first, last in bounds:
        parts = [held]
        while reached < last and (block := next(source, None)) is not None:
            reached += len(block)
            parts = [*parts, block] if reached > first else []
        held = np.concatenate([held[:0], *parts], dtype=np.float32)
        held = held[max(0, first - (reached - len(held))) :]
        yield held[: last - first]
    for _ in source:  # a reader warns of clipping and truncation at its end
        pass


def audio_info(utterance: Utterance, *, allow_pipes: bool = False) -> AudioInfo:
    """The file's own rate and channels, and the utterance's length."""
    with _open(utterance, allow_pipes) as sound:
        sound.check_end()
        first, last = _span(sound, utterance)
        return AudioInfo(sound.rate, (last - first) / sound.rate, sound.channels)


def utterances_from_files(paths: Iterable[Path]) -> list[Utterance]:
    """One utterance a file, in the order given, each its own speaker. `-` is standard input."""
    files = [Path("/dev/stdin" if str(path) == "-" else path).absolute() for path in paths]
    return [Utterance(key, key, key, str(file)) for key, file in zip(distinct_ids(files), files, strict=True)]
