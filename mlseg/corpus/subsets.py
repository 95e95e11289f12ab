"""Choosing part of a data directory, and writing it as a directory of its own."""

import functools
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from mlseg.features.audio import audio_info
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.formats.archive import Entry, read_index, read_shape
from mlseg.formats.datadir import Utterance, as_id, audio_stamp, read_data, write_data
from mlseg.formats.keyed import write_keyed
from mlseg.formats.stamp import ARCHIVES, check_fresh, write_stamp
from mlseg.formats.streams import is_command
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.text import read_text

MIN_SPEAKERS = 4  # with fewer, a whole speaker is too much to lose
_KALDI_TABLES = ("spk2gender", "utt2lang", "utt2uniq", "utt2dur", "utt2num_frames", "reco2dur", "stm", "glm")


def _spread[T](items: Sequence[T], share: float) -> list[T]:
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


def _index_rows(index: dict[str, Entry], utterances: Sequence[Utterance]) -> list[tuple[str, str]]:
    return [(u.id, f"{index[u.id].path}:{index[u.id].offset}") for u in utterances if u.id in index]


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
        write_keyed(output.path(scp), _index_rows(index, utterances))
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
                if rows := _index_rows(read_index(scp), utterances):
                    write_keyed(output.path(scp.name), rows)


def write_subset(source: Path, folder: Path, utterances: Sequence[Utterance], settings: Settings) -> None:
    """Write the tables, and indexes into those of the source's archives that are fresh."""
    with Output(folder, "subset", settings) as output:
        write_data(output, utterances)
        _carry_own(source, output, utterances)
    if others := [name for name in _KALDI_TABLES if (source / name).exists()]:
        notice("tables left out", f"{source}: not copied, since mlseg does not use them: {', '.join(others)}")
    for stage, archive in ARCHIVES.items():
        if (source / f"{archive}.scp").exists():
            _carry(source, folder, utterances, stage)
    log.info("%s: %d utterances, %d speakers", folder, len(utterances), len({u.speaker for u in utterances}))


class SubsetSettings(Settings, frozen=True):
    speakers: Annotated[tuple[str, ...], about("Take only these speakers.")] = ()
    exclude_speakers: Annotated[tuple[str, ...], about("Leave out these speakers.")] = ()
    hold_out: Annotated[float, about("Take this share of the speakers, such as 0.1.", ge=0, lt=1)] = 0.0
    max_minutes: Annotated[float, about("Take no more audio than this; 0 is no limit.", ge=0)] = 0.0
    allow_pipes: Annotated[bool, about("Run the commands in wav.scp, if --max-minutes needs their lengths.")] = False


def timer(data: Path, allow_pipes: bool) -> Callable[[Utterance], float]:
    """A function that gives the seconds in an utterance of the directory."""
    features = read_index(data / "feats.scp") if (data / "feats.scp").exists() else {}

    @functools.cache
    def seconds(utterance: Utterance) -> float:
        if utterance.end is not None:
            return utterance.end - utterance.start
        if utterance.id in features:
            return read_shape(features[utterance.id])[0] * SHIFT_SECONDS
        try:
            return audio_info(utterance, allow_pipes=allow_pipes).seconds
        except MlsegError:
            if is_command(utterance.audio) and not allow_pipes:
                raise
            return 0.0  # reported by the stages that read it

    return seconds


def _by_speaker(data: Path, utterances: list[Utterance], settings: SubsetSettings) -> list[Utterance]:
    wanted, unwanted = (
        {as_id(name.strip()) for name in names} for names in (settings.speakers, settings.exclude_speakers)
    )
    known = {utterance.speaker for utterance in utterances}
    if unknown := (wanted | unwanted) - known:
        raise MlsegError(f"{data}: there is no speaker called {min(unknown)}; the speakers include {min(known)}")
    chosen = (wanted or known) - unwanted
    return [utterance for utterance in utterances if utterance.speaker in chosen]


def divide(data: Path, settings: SubsetSettings) -> tuple[list[Utterance], list[Utterance]]:
    """What is taken, and the rest. Speakers named in the settings bound both when a share is held out."""
    everything = read_data(data)
    taken = _by_speaker(data, everything, settings)
    seconds, limit = timer(data, settings.allow_pipes), 60 * settings.max_minutes
    whole_speakers = bool(settings.speakers or settings.exclude_speakers)
    if settings.hold_out and taken:
        everything = taken
        share = min(settings.hold_out, limit / max(sum(map(seconds, taken)), limit)) if limit else settings.hold_out
        taken, whole_speakers = hold_out(taken, share)
        if not whole_speakers:
            log.info("%s: too few speakers to hold any out, so both parts share them", data)
    capped = cap(taken, seconds, limit) if limit else taken
    # What the cap trims from a held-out speaker goes to neither part, so that the speaker stays unheard.
    gone = {utterance.id for utterance in (taken if whole_speakers else capped)}
    return capped, [utterance for utterance in everything if utterance.id not in gone]
