"""Readers for corpora as they are published. Each module's `read` gives the utterances under a folder."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Literal

from mlseg.runtime.settings import Settings, about


class CorpusSettings(Settings, frozen=True):
    part: Annotated[
        str | None, about("Which part: train or test for an4 and demo; a folder such as dev-clean for librispeech.")
    ] = None
    speaker: Annotated[Literal["chapter", "reader"], about("What counts as a speaker in librispeech.")] = "chapter"
    download: Annotated[bool, about("Fetch a public corpus into SRC, if SRC is missing or empty.")] = False
    url: Annotated[str | None, about("Address of a tar archive to fetch, in place of the usual one.")] = None


def audio_by_stem(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """A folder's audio files. Where a stem has several, the earliest of `suffixes` wins."""
    files = [path for path in folder.glob("*") if not path.name.startswith(".")]
    ranked = [path for suffix in reversed(list(suffixes)) for path in files if path.suffix.lower() == suffix]
    return {path.stem: path.absolute() for path in ranked}
