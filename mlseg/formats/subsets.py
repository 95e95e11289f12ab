"""Choosing part of a data directory, and writing it as a directory of its own."""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from mlseg.formats.archive import Entry, read_index
from mlseg.formats.datadir import Utterance, audio_stamp, write_data
from mlseg.formats.stamp import ARCHIVES, check_fresh, write_stamp
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings
from mlseg.runtime.text import read_text

T = TypeVar("T")

MIN_SPEAKERS = 4  # with fewer, a whole speaker is too much to lose


def _spread(items: Sequence[T], share: float) -> list[T]:
    """That share of the items, evenly spaced: at least one, and never all of several."""
    count = max(1, min(len(items) - 1, round(share * len(items))))
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def cap(utterances: Sequence[Utterance], seconds: Callable[[Utterance], float], limit: float) -> list[Utterance]:
    """Evenly spaced utterances, at least one, that last no more than `limit` together."""
    total = sum(map(seconds, utterances))
    if total <= limit:
        return list(utterances)
    chosen = _spread(utterances, limit / total)
    return chosen[: max(1, sum(elapsed <= limit for elapsed in itertools.accumulate(map(seconds, chosen))))]


def hold_out(utterances: Sequence[Utterance], share: float) -> tuple[list[Utterance], bool]:
    """About that share of the utterances, and whether they are whole speakers."""
    speakers = sorted({utterance.speaker for utterance in utterances})
    if len(speakers) >= MIN_SPEAKERS:
        chosen = set(_spread(speakers, share))
        held = [utterance for utterance in utterances if utterance.speaker in chosen]
        if len(held) <= max(0.5, 1.5 * share) * len(utterances):
            return held, True
    return _spread(sorted(utterances, key=lambda utterance: utterance.speaker), share), False


def _index_lines(index: dict[str, Entry], utterances: Sequence[Utterance]) -> str:
    return "".join(f"{u.id} {index[u.id].path}:{index[u.id].offset}\n" for u in utterances if u.id in index)


def _carry(source: Path, folder: Path, utterances: Sequence[Utterance], stage: str) -> None:
    """Index the source's archive, under the name of the stage that made it, so that the stage can be run here later."""
    scp = f"{ARCHIVES[stage]}.scp"
    try:
        stamped = check_fresh(source, stage)
    except MlsegError as error:
        log.warning("not carried over: %s", error)
        return
    index = read_index(source / scp)
    with Output(folder, stage, Settings()) as output:
        output.write_text(scp, _index_lines(index, utterances))
        if (source / f"{stage}.yaml").exists():
            output.write_text(f"{stage}.yaml", read_text(source / f"{stage}.yaml"))
        else:
            output.path(f"{stage}.yaml").unlink()
        if stamped:
            audio = audio_stamp(folder) if (folder / "wav.scp").exists() else "none"
            write_stamp(output, stage, audio, next(iter(index.values())).path)


def _carry_own(source: Path, output: Output, utterances: Sequence[Utterance]) -> None:
    """Index any further archives that are by utterance, such as the user's own tracks."""
    for scp in sorted(source.glob("*.scp")):
        if scp.stem not in ("wav", *ARCHIVES.values()):
            with suppress(MlsegError):  # a table of something else
                if lines := _index_lines(read_index(scp), utterances):
                    output.write_text(scp.name, lines)


def write_subset(source: Path, folder: Path, utterances: Sequence[Utterance], settings: Settings) -> None:
    """Write the tables, and indexes into those of the source's archives that are fresh."""
    with Output(folder, "subset", settings) as output:
        write_data(output, utterances)
        _carry_own(source, output, utterances)
    for stage, archive in ARCHIVES.items():
        if (source / f"{archive}.scp").exists():
            _carry(source, folder, utterances, stage)
    log.info("%s: %d utterances, %d speakers", folder, len(utterances), len({u.speaker for u in utterances}))
