"""File locks, which the system releases however their holder ends."""

import errno
import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def lock(descriptor: int, wait: bool) -> bool:
    """False if another process has the lock. It lasts until every copy of the descriptor is closed."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError as error:  # any other error is from a file system without locks, as some clusters have
        return not isinstance(error, BlockingIOError)
    return True


def _is_at(file: BinaryIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def _take_turn(file: BinaryIO, path: Path, target: Path) -> bool:
    """False if the process that held the file has meanwhile moved or removed it."""
    if sys.platform == "win32":
        file.close()
        return True
    if not lock(file.fileno(), wait=False):
        logging.getLogger("mlseg").info("%s: waiting for another run that is writing here", target)
        lock(file.fileno(), wait=True)
    return _is_at(file, path)


@contextmanager
def claim(path: Path, target: Path) -> Iterator[None]:
    """Make the file `path`, once no other process holds it, and remove it at the end. It stands for `target`."""
    try:
        while True:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                if not _take_turn(file, path, target):
                    continue
                try:
                    yield
                finally:
                    if file.closed or _is_at(file, path):
                        path.unlink(missing_ok=True)
                return
    except OSError as error:
        if error.errno in NO_ROOM or error.filename in (str(path), str(path.parent)):
            error.filename = str(target)
        raise
