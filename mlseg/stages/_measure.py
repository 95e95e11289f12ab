from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from mlseg.alignment.marked import PhoneTiers, WordTiers, find_pairs, read_marks
from mlseg.alignment.measuring import measure_recordings
from mlseg.alignment.vowel_table import TableSettings
from mlseg.corpus.readers import FolderSettings
from mlseg.features.audio import AudioSettings, Channel
from mlseg.formats.table import write_table
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


class MeasureSettings(TableSettings, frozen=True, kw_only=True):
    phone_tiers: PhoneTiers = ()
    word_tiers: WordTiers = ()
    speaker: Annotated[
        Literal["folder", "file", "prefix", "one"] | None,
        about("Who speaks where the tiers name nobody, as for `prepare folder`.  [default: each sub-folder]"),
    ] = None
    channel: Channel = None
    allow_pipes: Annotated[bool, about("Run the shell commands in a data directory's wav.scp.")] = False


@stage(source="recordings", writes="table", always_runs=True)
def measure(
    recordings: Path,
    table: Path,
    *,
    textgrids: Annotated[Path | None, "The folder of TextGrids.  [default: each is beside its recording]"] = None,
    settings: MeasureSettings,
    workers: Workers,
) -> None:
    """Measure each vowel that the TextGrids of RECORDINGS mark, and write a row for it to the CSV file TABLE.

    RECORDINGS is a folder, one recording, a table of them, a data directory, or a folder that `align` wrote. The
    TextGrids may be ours, the Montreal Forced Aligner's or FAVE's, or made by hand. No model is needed, and no mark is
    moved. A row has the speaker, word, neighbours, stress and times, and at each point F0, F1 to F3, their standard
    deviations and their normalised values. A cell is empty where there was nothing to measure.

    Example:
      mlseg measure aligned vowels.csv
      mlseg measure recordings vowels.csv --textgrids mfa
      mlseg measure recordings tracks.csv --track 10 --dct 5
      mlseg measure recordings sibilants.csv --phones S,SH
    """
    if table.is_dir() or table.suffix.lower() not in (".csv", ".txt", ""):
        raise MlsegError(f"{table}: TABLE is the CSV file to write, such as vowels.csv")
    tally, audio = Tally("measure"), AudioSettings(settings.channel, settings.allow_pipes)
    with whole_file(table) as path:
        pairs = find_pairs(recordings, textgrids, FolderSettings(settings.speaker), partial(notice, "files left out"))
        marked = read_marks(pairs, tally, settings.phone_tiers, settings.word_tiers)
        header, rows = measure_recordings(marked, settings, audio, workers, tally)
        tally.finish()
        write_table(path, header, rows)
    log.info("measure: %d tokens in %s", len(rows), table)
