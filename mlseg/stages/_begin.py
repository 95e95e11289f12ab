from pathlib import Path
from typing import Annotated

from mlseg.report.workplace import check_place, mark_work
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.locks import lock
from mlseg.runtime.stage import stage


@stage(writes="work", always_runs=True)
def begin(
    work: Path,
    *inputs: Path,
    hold: Annotated[int | None, "A descriptor, open on WORK/.mlseg/recipe, to lock until the shell closes it."] = None,
) -> None:
    """Make WORK a recipe's work folder, unless one of the INPUTS is missing or the folder holds what is yours.

    Every recipe does this first. It then holds the folder, so that a second recipe there is refused.

    Example:
      mlseg begin work recordings lexicon.txt
      mlseg begin work --hold 9
    """
    check_place(work, inputs)
    if hold is not None and not lock(hold, wait=False):
        raise MlsegError(f"{work}: another recipe is running in this folder; wait for it, or choose another --work")
    mark_work(work)
