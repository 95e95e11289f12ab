"""Readers for corpora as they are published. Each module's `read` gives the utterances under a folder."""

from collections.abc import Collection
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from mlseg.corpus.readers.files import by_stem
from mlseg.runtime.once import notice
from mlseg.runtime.settings import Settings, about

_SPEAKERS = (
    "Who speaks in a folder: each sub-folder (the default), each file, the start of a file's name up to - or _, or "
    "one for all."
)


class FolderSettings(Settings, frozen=True):
    speaker: Annotated[Literal["folder", "file", "prefix", "one"] | None, about(_SPEAKERS)] = None
    tiers: Annotated[tuple[str, ...], about("The TextGrid tiers that hold transcripts.  [default: all]")] = ()
    audio: Annotated[str | None, about("The folder that a table's paths start from, if not its own.")] = None


class CorpusSettings(FolderSettings, frozen=True):
    speaker: Annotated[
        Literal["folder", "file", "prefix", "one", "chapter", "reader"] | None,
        about(f"{_SPEAKERS} In librispeech: the chapter (the default) or the reader."),
    ] = None  # type: ignore[assignment]
    part: Annotated[
        str | None,
        about("train or test for an4, demo and timit (or complete-test); a folder such as dev-clean for librispeech."),
    ] = None
    download: Annotated[bool, about("Fetch a public corpus into SRC, if SRC is missing or empty.")] = False
    url: Annotated[str | None, about("Address of a tar archive to fetch, in place of the usual one.")] = None


def audio_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """A folder's audio files. Where a stem has several, the earliest of `suffixes` wins."""
    files = [path.absolute() for path in folder.glob("*") if not path.name.startswith(".")]
    return by_stem(files, tuple(suffixes), partial(notice, "files left out"))
