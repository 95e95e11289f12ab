import functools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from mlseg.features.audio import audio_info
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.formats.archive import read_entry, read_index
from mlseg.formats.datadir import Utterance, as_id, is_command, read_data
from mlseg.formats.subsets import cap, hold_out, write_subset
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage


class SubsetSettings(Settings, frozen=True):
    speakers: Annotated[tuple[str, ...], about("Take only these speakers.")] = ()
    exclude_speakers: Annotated[tuple[str, ...], about("Leave out these speakers.")] = ()
    hold_out: Annotated[float, about("Take this share of the speakers, such as 0.1.", ge=0, lt=1)] = 0.0
    max_minutes: Annotated[float, about("Take no more audio than this; 0 is no limit.", ge=0)] = 0.0
    allow_pipes: Annotated[bool, about("Run the commands in wav.scp, if --max-minutes needs their lengths.")] = False


def _timer(data: Path, allow_pipes: bool) -> Callable[[Utterance], float]:
    features = read_index(data / "feats.scp") if (data / "feats.scp").exists() else {}

    @functools.cache
    def seconds(utterance: Utterance) -> float:
        if utterance.end is not None:
            return utterance.end - utterance.start
        if utterance.id in features:
            return len(read_entry(features[utterance.id])) * SHIFT_SECONDS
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


def _divide(data: Path, settings: SubsetSettings) -> tuple[list[Utterance], list[Utterance]]:
    """What is taken, and the rest. Speakers named in the settings bound both when a share is held out."""
    everything = read_data(data)
    taken = _by_speaker(data, everything, settings)
    seconds, limit = _timer(data, settings.allow_pipes), 60 * settings.max_minutes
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


@stage
def subset(
    data: Path,
    out: Path,
    *,
    rest: Annotated[Path | None, "Data directory for the utterances that are not taken."] = None,
    settings: SubsetSettings,
) -> None:
    """Copy the data directory DATA to OUT, or only the speakers chosen or held out.

    Audio and archives are not copied: OUT points to them. --hold-out takes speakers spread evenly over the sorted
    list, or utterances when there are fewer than four speakers.

    Example:
      mlseg subset data/all data/theo --speakers theo --rest data/others
      mlseg subset data/train data/dev --hold-out 0.1 --max-minutes 10 --rest data/fit
    """
    folders = [folder.resolve() for folder in (data, out, rest) if folder]
    if len(set(folders)) < len(folders):
        raise MlsegError(f"{out}: DATA, OUT and --rest must be different folders")
    parts = [(folder, part) for folder, part in zip((out, rest), _divide(data, settings), strict=True) if folder]
    for folder, part in parts:
        if not part:
            raise MlsegError(f"{data}: this choice leaves no utterances for {folder}")
    for folder, part in parts:
        write_subset(data, folder, part, settings)
