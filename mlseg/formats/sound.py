"""Opening a recording. libsndfile reads plain, whole files in place; all else is left to FFmpeg, in `media`."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from mlseg.formats.streams import Cursor, Stream, open_stream
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import Memo, notice

if TYPE_CHECKING:
    from mlseg.formats.media import Decoded

MIN_RATE, MAX_RATE = 2000, 768000
_BLOCK_VALUES = 1 << 19
_UNKNOWN_LENGTH = 1 << 60  # libsndfile reports more frames than this for a stream with no length
_TOLERATED_SECONDS = 1.0
# How each of these formats starts a file, and how far in; neither library reads on past a second such start.
_STARTS = {b"OggS": (b"OggS\0\2", 0), b"fLaC": (b'fLaC\0\0\0"', 0), b"RIFF": (b"WAVEfmt ", 8)}
_JOINABLE = ("FLAC", "OGG")  # those that libsndfile opens, though joined
_MIN_PART_BYTES = 200  # starts that are closer than this are the tracks of one Ogg file
_TAGS, _MAX_PADDING = (b"ID3", b"id3", b"TAG", b"APE", b"LIS"), 4096
_WRONG_SIZE = re.compile(r"^ *(?:RIFF|data|SSND|riff|Riff size|Data Size) *: (\d+) \(should be (\d+)\)", re.MULTILINE)
_NO_CHUNK = re.compile(r"(?:Have 0 marker|Unknown chunk marker \(\w+\)) at position ([1-9]\d*)")

_joins: Memo[list[int]] = Memo(10_000)
_formats: Memo[tuple[int, int]] = Memo(10_000)
_decoded: Memo[Decoded] = Memo(64, 4 << 30, lambda decoded: decoded.samples.size)


class _SoundFile(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Stops soundfile from seeking after each read, which is slow. `seek` works."""
        return False


def _bounds(stream: Stream) -> list[int]:
    """Where the files start that were joined to make this one, as by `cat`, and where the last ends."""

    def search() -> list[int]:
        marker, offset = _STARTS.get(stream.read(0, 4), (b"", 0))
        places = [0, *(place - offset for place in stream.find_all(marker))] if marker else []
        return [0, *(b for a, b in itertools.pairwise(places) if b - a > _MIN_PART_BYTES), stream.size]

    return _joins.get(stream.key, search)


def _outgrew_header(stream: Stream, head: bytes) -> bool:
    """Whether a WAV file goes on, not with a tag, past the length in its header, as when its recorder lost power."""
    end = 8 + int.from_bytes(head[4:8], "little")
    return head[:4] == b"RIFF" and stream.size > end + _MAX_PADDING and not stream.read(end, 3).startswith(_TAGS)


def _open_plain(stream: Stream) -> _SoundFile | None:
    head = stream.read(0, 8)
    if head.startswith((b"ID3", b"\xff")):  # libsndfile only guesses at an MP3's length, and stops there
        return None
    if _outgrew_header(stream, head):
        return None
    try:
        # Without a name to go by, libsndfile judges by content, and takes no junk for headerless audio.
        file = _SoundFile(os.dup(stream.file.fileno()) if stream.is_private else Cursor(stream))
    except soundfile.LibsndfileError:
        return None
    if 0 < file.frames < _UNKNOWN_LENGTH and not file.subtype.startswith("MPEG"):
        return file
    file.close()
    return None


class Sound:
    """A recording's samples, at its own rate. A file that is cut short gives what it has."""

    def __init__(self, stream: Stream, name: str, file: _SoundFile | None) -> None:
        self._stream, self._name, self._file = stream, name, file
        self._format, self._has_read = "" if file is None else file.format, False
        if file is None:
            from mlseg.formats.media import probe

            self.rate, self.channels = _formats.get(stream.key, lambda: probe(self._parts()[0], name))
        else:
            self.rate, self.channels = file.samplerate, file.channels
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise MlsegError(f"{name}: the sample rate, {self.rate} Hz, is outside {MIN_RATE} to {MAX_RATE}")

    def _parts(self) -> list[Stream]:
        return [self._stream.part(start, end) for start, end in itertools.pairwise(_bounds(self._stream))]

    def _note_missing(self, seconds: float) -> None:
        if seconds > _TOLERATED_SECONDS:
            problem = f"it has {seconds:.1f} s less audio than its header says; what is there is read"
            notice("files that are cut short", f"{self._name}: {problem}")

    def _check_header(self, file: _SoundFile) -> None:
        """libsndfile's log says where a header disagrees with the file's size."""
        seconds, log, size = file.frames / self.rate, file.extra_info, self._stream.size
        if sizes := _WRONG_SIZE.findall(log):
            claimed, found = map(int, sizes[-1])
            if -claimed % (1 << 31) > 1 << 25:  # streaming recorders write a length at or just under 2 or 4 GiB
                self._note_missing(seconds * (claimed - found) / max(1, found))
        elif file.format == "NIST" and (count := re.search(rb"sample_count -i (\d+)", self._stream.read(0, 1024))):
            self._note_missing(int(count[1]) / self.rate - seconds)
        if (end := _NO_CHUNK.search(log)) and seconds * (size / int(end[1]) - 1) > _TOLERATED_SECONDS:
            problem = f"its header ends the audio at {seconds:.1f} s, so the last {1 - int(end[1]) / size:.0%}"
            notice("files with unread ends", f"{self._name}: {problem} of the file is not read")

    def _decode(self) -> Decoded:
        from mlseg.formats.media import decode

        self._file = None

        def make() -> Decoded:
            parts = self._parts()
            is_open_ended = len(parts) == 1 and _outgrew_header(self._stream, self._stream.read(0, 8))
            return decode(parts, self._name, self.rate, self.channels, is_open_ended)

        decoded = _decoded.get(self._stream.key, make)
        self._note_missing(decoded.missing)
        return decoded

    def _plain(self) -> _SoundFile | None:
        """The search for joins reads the whole file, so it waits until more than the rate is wanted."""
        if self._file is not None and self._format in _JOINABLE and len(_bounds(self._stream)) > 2:
            self._file = None
        return self._file

    @property
    def frames(self) -> int:
        """The number of samples in a channel. For a FLAC file it is the header's word, until `check_end`."""
        if (file := self._plain()) is not None:
            return int(file.frames)
        decoded = self._decode()
        return decoded.samples.size // (self.channels * np.dtype(decoded.dtype).itemsize)

    def check_end(self) -> None:
        if self._format == "FLAC":
            list(self.blocks(max(0, self.frames - 1), self.frames))

    def _plain_blocks(self, file: _SoundFile, position: int, last: int) -> Iterator[NDArray[Any]]:
        """These stop early at any damage."""
        dtype = "int16" if file.subtype == "PCM_16" else "float32"
        try:
            if position or self._has_read:
                file.seek(position)
            self._has_read = True
            while position < last:
                block = file.read(min(last - position, _BLOCK_VALUES // self.channels), dtype, always_2d=True)
                if len(block) == 0:
                    return
                position += len(block)
                yield block
        except soundfile.LibsndfileError:
            return

    def blocks(self, position: int, last: int) -> Iterator[NDArray[Any]]:
        """Blocks of (samples, channels): int16, or float32 with a full scale of 1."""
        if (file := self._plain()) is not None:
            for block in self._plain_blocks(file, position, last):
                position += len(block)
                yield block
            if position == last:
                if self._format not in _JOINABLE:
                    self._check_header(file)
                return
        decoded = self._decode()
        width, step = self.channels * np.dtype(decoded.dtype).itemsize, _BLOCK_VALUES // self.channels
        for first in range(position, min(last, decoded.samples.size // width), step):
            data = decoded.samples.read(first * width, min(step, last - first) * width)
            yield np.frombuffer(data, decoded.dtype).reshape(-1, self.channels)


@contextmanager
def open_sound(audio: str, allow_pipes: bool = False) -> Iterator[Sound]:
    """Open a path or a `wav.scp` entry. Any failure, then or while reading, is an `MlsegError` that starts with it."""
    try:
        with open_stream(audio, allow_pipes) as stream:
            if not stream.size:
                raise MlsegError(f"{audio}: the file is empty")
            file = _open_plain(stream)
            with nullcontext() if file is None else file:
                yield Sound(stream, audio, file)
    except OSError as error:
        raise MlsegError(f"{audio}: {error.strerror}") from None
