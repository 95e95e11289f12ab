"""Opening audio files, with the checks that libsndfile leaves out: it reads a truncated file without a word."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import soundfile

from mlseg.runtime.errors import MlsegError

_UNKNOWN_LENGTH = 1 << 60  # libsndfile reports more frames than this for a stream with no length
_MAX_CHUNKS = 1000
_MAX_OGG_PAGE = 65307
_MAX_MP3_TRAILER = 4096


class Sound(soundfile.SoundFile):
    """Where `length_is_known` is false, `frames` is a guess, and reading stops there at the latest."""

    def __init__(self, file: io.FileIO) -> None:
        # Without a name to go by, libsndfile judges by content, and takes no junk for headerless audio.
        super().__init__(file if isinstance(file, _OpenEndedWave) else os.dup(file.fileno()))
        self._source = file
        self.length_is_known = _mp3_has_length(file.name) if self.format == "MP3" else self.frames < _UNKNOWN_LENGTH

    def stopped_early(self) -> bool:
        """After reading `frames` samples: whether that guess left some of the file unread."""
        left = os.fstat(self._source.fileno()).st_size - self._source.tell()
        return not self.length_is_known and left > _MAX_MP3_TRAILER

    def seekable(self) -> bool:
        """Stops soundfile from seeking after each read, which is slow and puts glitches into MP3. `seek` works."""
        return False


class _OpenEndedWave(io.FileIO):
    """A WAV file whose data length, stored at `position`, reads as "up to the end of the file"."""

    def __init__(self, path: str, position: int) -> None:
        super().__init__(path)
        self.position = position

    def readinto(self, buffer: Any) -> int:
        start = self.tell()
        count = super().readinto(buffer) or 0
        for place in range(max(start, self.position), min(start + count, self.position + 4)):
            memoryview(buffer)[place - start] = 0xFF
        return count


def _wave_data(file: BinaryIO) -> tuple[int, int]:
    """Where a WAV file's samples start and their length by its header, in bytes; or zeros."""
    position = 12
    for _ in range(_MAX_CHUNKS):
        file.seek(position)
        if len(header := file.read(8)) < 8:
            break
        name, length = struct.unpack("<4sI", header)
        if name == b"data":
            return position + 8, length
        position += 8 + length + length % 2
    return 0, 0


def _mp3_has_length(path: Any) -> bool:
    """Whether the first frame, after any ID3 tag, is the header that counts the others."""
    with open(path, "rb") as file:
        tag = file.read(10)
        file.seek(10 + sum(byte << 7 * (3 - k) for k, byte in enumerate(tag[6:])) if tag.startswith(b"ID3") else 0)
        return bool(re.search(b"Xing|Info", file.read(64)))


def _is_placeholder(length: int) -> bool:
    """Streaming recorders write a length at or just under 2 or 4 GiB."""
    return -length % (1 << 31) <= 1 << 16


def _ends_with_whole_page(file: BinaryIO, size: int) -> bool:
    file.seek(max(0, size - _MAX_OGG_PAGE))
    tail = file.read()
    for match in re.finditer(b"OggS\0", tail):
        table = match.start() + 27
        if table <= len(tail) and table + tail[table - 1] + sum(tail[table : table + tail[table - 1]]) == len(tail):
            return True
    return False


def _inspect(path: str, name: str) -> int:
    """Refuse an empty or truncated file. Returns where a WAV header wrongly says that there are no samples, or 0."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(1024)
        if not head:
            raise MlsegError(f"{name}: the file is empty")
        whole = True
        if head.startswith(b"RIFF"):
            start, length = _wave_data(file)
            if start and length == 0:
                return start - 4
            whole = start + length <= size + 1 or _is_placeholder(length)
        elif head.startswith(b"RF64"):
            whole = int.from_bytes(head[20:28], "little") <= size
        elif head.startswith(b"FORM"):
            length = int.from_bytes(head[4:8], "big")
            whole = length <= size or _is_placeholder(length)
        elif head.startswith(b"OggS"):
            whole = _ends_with_whole_page(file, size)
        elif head.startswith(b"NIST_1A"):
            if b"shorten" in head:
                raise MlsegError(f"{name}: this SPHERE file is compressed with shorten; convert it with sph2pipe")
            fields = {key: int(value) for key, value in re.findall(rb"(\w+) -\w+ (\d+)\n", head)}
            samples = fields.get(b"sample_count", 0) * fields.get(b"channel_count", 1)
            whole = 1024 + samples * fields.get(b"sample_n_bytes", 1) <= size
        if not whole:
            raise MlsegError(f"{name}: the file is truncated: it holds less audio than its header says")
    return 0


@contextmanager
def open_sound(path: str, name: str) -> Iterator[Sound]:
    """Open an audio file. Any failure, then or while reading, is an `MlsegError` that starts with `name`."""
    try:
        position = _inspect(path, name)
        with _OpenEndedWave(path, position) if position else io.FileIO(path) as file, Sound(file) as sound:
            yield sound
    except OSError as error:
        raise MlsegError(f"{name}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        cause = error.error_string.removeprefix("Error : ").rstrip(".")
        raise MlsegError(f"{name}: damaged, or not WAV, FLAC, Ogg, MP3, AIFF or SPHERE audio ({cause})") from None
