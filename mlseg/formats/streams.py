"""The bytes that a `wav.scp` entry or an argument stands for: a file, a place in an archive, a pipe or a command."""

import io
import math
import os
import re
import shlex
import shutil
import stat
import subprocess
import tempfile
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import Memo

_IN_ARCHIVE = re.compile(r"(.+):([0-9]{1,18})")
_pipes: Memo[Stream] = Memo(math.inf)  # a pipe cannot be read again
_commands: Memo[Stream] = Memo(8)  # so that the segments of a recording share one run


class Stream:
    """A range of an open file's bytes, which threads may share. `key` changes whenever the bytes do."""

    def __init__(self, file: IO[bytes], key: Hashable, start: int = 0, end: int | None = None) -> None:
        self.file, self.key, self.start = file, (key, start, end), start
        self.size = max(0, min(os.fstat(file.fileno()).st_size, end or 1 << 62) - start)
        self.is_private = False  # whether it is a whole file that no other thread has
        self._lock = threading.Lock()

    def read(self, position: int, count: int) -> bytes:
        with self._lock:
            before = self.file.tell()  # libsndfile may be reading through the same descriptor
            self.file.seek(self.start + min(position, self.size))
            data = self.file.read(max(0, min(count, self.size - position)))
            self.file.seek(before)
            return data

    def part(self, start: int, end: int) -> Stream:
        part = Stream(self.file, self.key, self.start + start, self.start + end)
        part._lock = self._lock
        return part

    def find_all(self, marker: bytes) -> list[int]:
        """Where `marker` occurs. The file is read a block at a time, so that memory does not grow with it."""
        places, step = [], 1 << 22
        for first in range(0, self.size, step):
            block = self.read(first, step + len(marker) - 1)
            place = -1
            while (place := block.find(marker, place + 1)) >= 0:
                places.append(first + place)
        return places


class Cursor(io.RawIOBase):
    """A stream as a file object. It has no name, so a library can judge it only by its contents."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._position = stream, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = min(max(0, offset + (0, self._position, self._stream.size)[whence]), 1 << 61)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(self._position, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def scratch_file() -> IO[bytes]:
    """A file with no name, which goes when the last reference to it does, or when the process is killed."""
    return tempfile.TemporaryFile(prefix="mlseg-")


def is_command(audio: str) -> bool:
    return audio.endswith("|")


def split_offset(audio: str) -> tuple[str, int | None]:
    """The archive and offset of `wav.ark:2`; or else the path itself, and None."""
    match = _IN_ARCHIVE.fullmatch(audio)
    return (match[1], int(match[2])) if match and not os.path.exists(audio) else (audio, None)


def audio_state(audio: str) -> list[tuple[int, int]]:
    """The size and time of an audio file, or of each file that a command names."""
    try:
        paths = shlex.split(audio) if is_command(audio) else [split_offset(audio)[0]]
    except ValueError:
        return []
    states = [os.stat(path) for path in paths if os.path.isfile(path)]
    return [(state.st_size, state.st_mtime_ns) for state in states]


def _run(command: str) -> Stream:
    file = scratch_file()
    done = subprocess.run(command[:-1], shell=True, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE)
    if done.returncode:
        file.close()
        lines = done.stderr.decode(errors="replace").strip().splitlines() or ["no message"]
        raise MlsegError(f"{command}: the command ended with status {done.returncode}: {lines[-1]}")
    return Stream(file, object())


def _drain(path: str) -> Stream:
    file = scratch_file()
    with open(path, "rb") as pipe:
        shutil.copyfileobj(pipe, file)
    file.flush()
    return Stream(file, object())


@contextmanager
def open_stream(audio: str, allow_pipes: bool) -> Iterator[Stream]:
    if is_command(audio):
        if not allow_pipes:
            raise MlsegError(f"{audio}: this wav.scp entry is a command; if you trust it, pass --allow-pipes")
        yield _commands.get((audio, os.getcwd(), *audio_state(audio)), lambda: _run(audio))
        return
    path, offset = split_offset(audio)
    state = os.stat(path)
    if stat.S_ISFIFO(state.st_mode):
        yield _pipes.get((state.st_dev, state.st_ino), lambda: _drain(path))
        return
    if not stat.S_ISREG(state.st_mode):
        raise MlsegError(f"{audio}: this is not a file or a pipe")
    with io.FileIO(path) as file:
        stream = Stream(file, (path, state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
        if offset is None:
            stream.is_private = True
            yield stream
        elif (header := stream.read(offset, 8)).startswith(b"RIFF"):
            yield stream.part(offset, offset + 8 + int.from_bytes(header[4:], "little"))
        else:
            raise MlsegError(f"{audio}: the archive has no WAV audio at this offset")
