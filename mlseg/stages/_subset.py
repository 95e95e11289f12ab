from pathlib import Path
from typing import Annotated

from mlseg.corpus.subsets import SubsetSettings, divide, write_subset
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.stage import stage


@stage(source="data", writes=("out", "rest"))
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
    parts = [(folder, part) for folder, part in zip((out, rest), divide(data, settings), strict=True) if folder]
    for folder, part in parts:
        if not part:
            raise MlsegError(f"{data}: this choice leaves no utterances for {folder}")
    for folder, part in parts:
        write_subset(data, folder, part, settings)
