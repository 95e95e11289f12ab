"""Finding the recordings under a folder."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from pathlib import Path

from mlseg.formats.keyed import Report

# Of two files with one stem, the earlier kind here is read: lossless audio, then lossy audio, then video.
_KINDS = (
    "wav wave bwf rf64 w64 flac aiff aif aifc sph nist caf au snd wv ape tta shn "
    "ogg oga opus spx mp3 mp2 m4a m4b aac wma amr awb 3ga mka weba ac3 dss "
    "mp4 m4v mov mkv webm ogv 3gp 3gpp 3g2 avi wmv asf mpg mpeg mts m2ts mxf flv dv"
)
AUDIO = tuple(f".{kind}" for kind in _KINDS.split())


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def walk(source: Path, passed: Report) -> Iterator[list[Path]]:
    """Each folder's files, leaving out hidden ones. A folder that is not searched goes to `passed`."""

    def unreadable(error: OSError) -> None:
        passed(f"{error.filename}: {error.strerror}")

    seen: dict[str, str] = {}
    for root, folders, names in os.walk(source.absolute(), onerror=unreadable, followlinks=True):
        first = seen.setdefault(os.path.realpath(root), root)
        if first != root or Path(root, ".mlseg", "recipe").exists():
            passed(f"{root}: it is " + (f"the same folder as {first}" if first != root else "a recipe's work folder"))
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield [Path(root, name) for name in sorted(names) if not name.startswith(".")]


def by_stem(files: Collection[Path], suffixes: tuple[str, ...], passed: Report) -> dict[str, Path]:
    """The files with these suffixes. Where a stem has several, the earliest suffix wins and the rest are `passed`."""
    chosen: dict[str, Path] = {}
    wanted = (path for path in files if path.suffix.lower() in suffixes)
    for path in sorted(wanted, key=lambda path: suffixes.index(path.suffix.lower())):
        if (first := chosen.setdefault(unicodedata.normalize("NFC", path.stem), path)) != path:
            passed(f"{path}: {first.name} has the same stem, and is used in its place")
    return chosen


def find_audio(source: Path, passed: Report = lambda _: None) -> list[Path]:
    """The recordings under a folder. Every other file goes to `passed`."""
    found: list[Path] = []
    for files in walk(source, passed):
        found += by_stem(files, AUDIO, passed).values()
        for path in files:
            if path.suffix.lower() not in AUDIO:
                passed(f"{path}: its extension is not that of a recording")
    return sorted(found)
