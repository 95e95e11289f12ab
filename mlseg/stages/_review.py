from functools import partial
from pathlib import Path
from typing import Annotated

from mlseg.alignment.marked import PhoneTiers, WordTiers, aligned_pairs, find_pairs, read_marks
from mlseg.corpus.readers import FolderSettings
from mlseg.features.audio import AudioSettings
from mlseg.report.doubts import worst_first
from mlseg.report.review import review_page
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


class ReviewSettings(AudioSettings, frozen=True, kw_only=True):
    minutes: Annotated[float, about("How much audio the page may hold; a minute is about 1.2 MB.", gt=0, le=120)] = 10.0
    phone_tiers: PhoneTiers = ()
    word_tiers: WordTiers = ()


@stage(source="source", writes="page", always_runs=True)
def review(
    source: Path,
    page: Path,
    *,
    textgrids: Annotated[
        Path | None, "The folder of TextGrids, if SOURCE is recordings.  [default: beside them]"
    ] = None,
    settings: ReviewSettings,
    workers: Workers,
) -> Path:
    """Write PAGE, one HTML file in which to check an alignment by ear and eye, with the worst places first.

    SOURCE is a folder from `align` or `vowels`, or recordings with anyone's TextGrids, as for `measure`. A click
    plays a word and shows its spectrogram, boundaries and formants. The TextGrids are read as they now stand. The page
    holds its own audio, and needs no network.

    Example:
      mlseg review aligned review.html
      mlseg review recordings review.html --textgrids corrected --minutes 30
    """
    if page.suffix.lower() not in (".html", ".htm"):
        raise MlsegError(f"{page}: PAGE is the file to write, and its name must end in .html")
    tally, aligned = Tally("review"), textgrids or source
    aligned = aligned.absolute().parent if aligned.absolute().name == "textgrids" else aligned
    with whole_file(page) as path:
        pairs = [] if textgrids else aligned_pairs(aligned)
        if not pairs and not textgrids and (aligned / "align.yaml").is_file():
            advice = f"run `mlseg review RECORDINGS {page} --textgrids {source}`"
            raise MlsegError(f"{source}: has no TextGrids, or does not say where their recordings are; {advice}")
        pairs = pairs or find_pairs(source, textgrids, FolderSettings(), partial(notice, "files left out"))
        recordings = read_marks(pairs, tally, settings.phone_tiers, settings.word_tiers)
        doubts, title = worst_first(recordings, aligned), f"mlseg review: {source.resolve().name}"
        html, summary = review_page(title, recordings, doubts, 60 * settings.minutes, settings, workers, tally)
        path.write_text(html, "utf-8", errors="replace", newline="\n")
    log.info("%s", summary)
    return page
