"""An utterance's samples: one channel, at the rate asked for, on the 16-bit scale."""

import functools
import os
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import soxr
from numpy.typing import NDArray

from mlseg.formats.datadir import Utterance, audio_state, distinct_ids, is_command
from mlseg.formats.sound import Sound, open_sound
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import Settings, about

Samples = NDArray[np.float32]

MIN_RATE, MAX_RATE = 2000, 768000
MAX_OVERSHOOT = 0.5  # seconds by which a segment may pass the end of its recording, as in Kaldi
_BLOCK_VALUES = 1 << 19
_FULL_SCALE = 32768.0
_MAX_AMPLITUDE = 1e6
_IDLE_CHANNEL_POWER = 1e-3  # of the loudest channel's
_MP3_RUN_UP = 0.5  # seconds, since a frame draws on the bits of earlier ones


class AudioSettings(Settings, frozen=True):
    channel: Annotated[
        int | None, about("Channel to read: 0 is left, 1 is right.  [default: a mix of those with sound]")
    ] = None
    allow_pipes: Annotated[bool, about("Run the shell commands in wav.scp (lines that end in `|`).")] = False


class AudioInfo(NamedTuple):
    rate: int
    seconds: float
    channels: int


@functools.lru_cache(maxsize=8)
def _command_output(command: str, _state: str) -> "tempfile._TemporaryFileWrapper[bytes]":
    """A command's output, on disk. The last few are kept, so that the segments of a recording share one run."""
    file = tempfile.NamedTemporaryFile(prefix="mlseg-")  # noqa: SIM115 (deleted when the cache drops it)
    done = subprocess.run(command[:-1], shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE)
    if done.returncode:
        file.close()
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        raise MlsegError(f"{command}: the command ended with status {done.returncode}: {lines[-1]}")
    return file


@contextmanager
def _open(utterance: Utterance, allow_pipes: bool) -> Iterator[Sound]:
    path = audio = utterance.audio
    if not audio:
        raise MlsegError(f"{utterance.id} has no audio: its data directory has no wav.scp")
    if is_command(audio):
        if not allow_pipes:
            raise MlsegError(f"{audio}: this wav.scp entry is a command; if you trust it, pass --allow-pipes")
        output = _command_output(audio, repr((os.getcwd(), audio_state(audio))))
        path = output.name
    with open_sound(path, audio) as sound:
        if not MIN_RATE <= sound.samplerate <= MAX_RATE:
            raise MlsegError(f"{audio}: the sample rate, {sound.samplerate} Hz, is outside {MIN_RATE} to {MAX_RATE}")
        yield sound


def _span(sound: Sound, utterance: Utterance) -> tuple[int, int]:
    """The utterance's first sample, and the one after its last."""
    rate, total = sound.samplerate, sound.frames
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


def _native_blocks(sound: Sound, utterance: Utterance) -> Iterator[Samples]:
    """Blocks of (samples, channels) from a file that has just been opened."""
    position, last = _span(sound, utterance)
    if position:
        run_up = min(position, int(_MP3_RUN_UP * sound.samplerate)) if sound.format == "MP3" else 0
        sound.seek(position - run_up)
        sound.read(run_up)
    integers = sound.subtype == "PCM_16"
    while position < last:
        count = min(last - position, _BLOCK_VALUES // sound.channels)
        block = sound.read(count, "int16" if integers else "float32", always_2d=True)
        if len(block) == 0:
            if not sound.length_is_known:
                return
            raise MlsegError(f"{utterance.audio}: the file is truncated at {position / sound.samplerate:.2f} s")
        position += len(block)
        if not integers and not np.abs(block).max() < _MAX_AMPLITUDE:
            raise MlsegError(f"{utterance.audio}: the file is damaged: some samples are huge or not numbers")
        yield block.astype(np.float32) if integers else block * _FULL_SCALE
    if position == sound.frames and sound.stopped_early():
        raise MlsegError(f"{utterance.audio}: this MP3 has no length in its header, so its end is lost; convert to WAV")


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


def audio_blocks(
    utterance: Utterance, rate: int, *, channel: int | None = None, allow_pipes: bool = False
) -> Iterator[Samples]:
    """Consecutive blocks, of any length, of what `read_audio` returns. Memory does not grow with the recording."""
    with _open(utterance, allow_pipes) as sound:
        blocks = _native_blocks(sound, utterance)
        if sound.channels == 1:
            mono = (block[:, 0] for block in blocks)
        elif channel is None:
            with _open(utterance, allow_pipes) as again:
                weights = _mixing_weights(_native_blocks(again, utterance), sound.channels)
            mono = (block @ weights for block in blocks)
        elif 0 <= channel < sound.channels:
            mono = (np.ascontiguousarray(block[:, channel]) for block in blocks)
        else:
            raise MlsegError(f"{utterance.audio}: there is no channel {channel}, only 0 to {sound.channels - 1}")
        if sound.samplerate == rate:
            yield from mono
            return
        resampler = soxr.ResampleStream(sound.samplerate, rate, 1)
        for block in mono:
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(np.empty(0, np.float32), last=True)


def read_audio(utterance: Utterance, rate: int, *, channel: int | None = None, allow_pipes: bool = False) -> Samples:
    """Mono samples at `rate`, on the 16-bit scale. A mono file is read whatever `channel` says."""
    blocks = audio_blocks(utterance, rate, channel=channel, allow_pipes=allow_pipes)
    return np.concatenate([np.empty(0, np.float32), *blocks])


def audio_info(utterance: Utterance, *, allow_pipes: bool = False) -> AudioInfo:
    """The file's own rate and channels, and the utterance's length."""
    with _open(utterance, allow_pipes) as sound:
        first, last = _span(sound, utterance)
        guessed = last == sound.frames and not sound.length_is_known
        count = sum(map(len, _native_blocks(sound, utterance))) if guessed else last - first
        return AudioInfo(sound.samplerate, count / sound.samplerate, sound.channels)


def utterances_from_files(paths: Iterable[Path]) -> list[Utterance]:
    """One utterance a file, in the order given, each its own speaker."""
    files = [Path(path).absolute() for path in paths]
    return [Utterance(key, key, key, str(file)) for key, file in zip(distinct_ids(files), files, strict=True)]
