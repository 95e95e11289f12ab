from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from mlseg.corpus.speeds import copy_name, write_copies
from mlseg.corpus.subsets import timer, write_subset
from mlseg.features.cepstra import MfccSettings, read_feature_settings
from mlseg.formats.datadir import read_data, write_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers

_SLOWEST, _FASTEST = 0.5, 2.0


class PerturbSettings(Settings, frozen=True):
    speeds: Annotated[tuple[float, ...], about("The speeds of the copies.")] = (0.9, 1.1)
    up_to_minutes: Annotated[
        float, about("Write no data directory if DATA is longer than this, or has such copies; 0 is no limit.", ge=0)
    ] = 0.0
    allow_pipes: Annotated[bool, about("Run the shell commands in wav.scp.")] = False

    def __post_init__(self) -> None:
        if not self.speeds or not all(_SLOWEST <= speed <= _FASTEST and speed != 1 for speed in self.speeds):
            raise ValueError(f"`speeds` must each be from {_SLOWEST:g} to {_FASTEST:g}, and not 1")


@stage(source="data", writes="out")
def perturb(
    data: Path,
    out: Path,
    *,
    earlier: Annotated[Path | None, "Take the copies, and any features, from this output for a larger DATA."] = None,
    settings: PerturbSettings,
    workers: Workers,
) -> None:
    """Write the data directory OUT, which has the speech of DATA and copies of it that are played slower and faster.

    A copy has another pitch and other formants, so it counts as another speaker's. That helps where speakers are few.
    DATA needs its cepstra, whose sample rate the copies get. Compute features for OUT next.

    Example:
      mlseg perturb data/train data/train_sp
      mlseg perturb data/fit data/fit_sp --earlier data/train_sp
    """
    if out.resolve() in (data.resolve(), earlier and earlier.resolve()):
        raise MlsegError(f"{out}: OUT must be a folder of its own")
    utterances, speeds = read_data(data), sorted(set(settings.speeds))
    originals = {utterance.id for utterance in utterances}
    copied = {copy_name(key, speed) for key in originals for speed in speeds}
    if earlier is not None:
        found = [utterance for utterance in read_data(earlier) if utterance.id in originals or utterance.id in copied]
        if lacking := originals - {utterance.id for utterance in found}:
            raise MlsegError(f"{earlier}: lacks {min(lacking)}, so it was not made from all of {data}")
        write_subset(earlier, out, found, settings)
        return
    if (taken := originals & copied) and not settings.up_to_minutes:
        raise MlsegError(f"{data}: has copies at these speeds already, such as {min(taken)}")
    features = replace(read_feature_settings(data) or MfccSettings(), allow_pipes=settings.allow_pipes)
    minutes = sum(map(timer(data, settings.allow_pipes), utterances)) / 60
    with Output(out, "perturb", replace(settings, allow_pipes=False)) as output:
        if taken or minutes > settings.up_to_minutes > 0:
            log.info("perturb: %s has %.0f minutes of speech, and needs no more copies", data, minutes)
        else:
            write_data(output, [*utterances, *write_copies(output, utterances, features, speeds, workers)])
