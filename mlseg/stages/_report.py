from pathlib import Path
from typing import Annotated

from mlseg.features.audio import AudioSettings
from mlseg.report.work import read_work
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage


class ReportSettings(AudioSettings, frozen=True, kw_only=True):
    listed: Annotated[int, about("Confusions, speakers and worst utterances to list.", ge=1, le=1000)] = 10
    spectrograms: Annotated[int, about("Test utterances to draw; 0 leaves out all audio.", ge=0, le=50)] = 4
    figures: Annotated[bool, about("Also save each picture in figures/, as PNG and PDF.")] = False


@stage(source="work", writes="out", always_runs=True)
def report(
    work: Path,
    *,
    system: Annotated[str | None, "The row of results.tsv to look into.  [default: the last]"] = None,
    out: Annotated[Path | None, "Folder to write to.  [default: WORK]"] = None,
    settings: ReportSettings,
) -> Path:
    """Write report.html for WORK, the work folder of a finished recipe, and print its path.

    The page needs no other file and no network. It has the results with their intervals, the commonest confusions,
    the worst utterances, training curves, the vowel chart that the model learnt, and spectrograms with the segments
    and hidden formants that it heard.

    Example:
      mlseg report work/an4
      mlseg report work/an4 --system segmental --figures --out paper
    """
    from mlseg.report.figures import plot_style
    from mlseg.report.page import Page

    found = read_work(work)
    names = [row.system for row in found.rows]
    if system is not None and system not in names:
        raise MlsegError(f"{work / 'results.tsv'}: has no system called {system}; choose from {', '.join(names)}")
    with Output(out or work, "report", settings, additive=True) as output, plot_style():
        path = output.path("report.html")
        page = Page(found, system or names[-1], settings.listed, settings.spectrograms, settings)
        path.write_text(page.render(), "utf-8", errors="replace", newline="\n")
        for name, figure in page.figures.items() if settings.figures else ():
            figure.savefig(output.path(f"figures/{name}.png"), dpi=120)
            figure.savefig(output.path(f"figures/{name}.pdf"), metadata={"CreationDate": None})
    return output.folder / "report.html"
