from collections.abc import Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from mlseg.features.audio import utterances_from_files
from mlseg.features.cepstra import MfccSettings
from mlseg.formants.export import csv_file, csv_header, csv_rows, printed_file, write_praat
from mlseg.formants.tracker import FormantSettings, track_utterance
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.datadir import Utterance, audio_stamp, read_data
from mlseg.formats.stamp import write_stamp
from mlseg.formats.table import write_table
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.settings import load_settings
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


def _attempt(settings: FormantSettings, mfcc_rate: int, utterance: Utterance) -> Array | str:
    """An utterance's tracks, or why it has none."""
    try:
        return track_utterance(utterance, settings, mfcc_rate)
    except MlsegError as error:
        return str(error)


def _data_directory(sources: Sequence[Path]) -> Path | None:
    """The data directory, or None if the sources are audio files."""
    folder = next((source for source in sources if source.is_dir()), None)
    if not sources or (folder and len(sources) > 1):
        raise MlsegError(f"{folder or 'formants'}: give either one data directory or audio files")
    if folder and not (folder / "wav.scp").exists():
        raise MlsegError(f"{folder}: there is no wav.scp; name the audio files themselves, as in {folder}/*.wav")
    return folder


def _mfcc_rate(data: Path | None) -> int:
    saved = data / "mfcc.yaml" if data and (data / "mfcc.yaml").exists() else None
    return load_settings(MfccSettings, saved).rate


@stage(source="sources", writes=("csv", "praat", "out"))
def formants(
    *sources: Path,
    csv: Annotated[Path | None, "Write the tracks to this CSV file."] = None,
    praat: Annotated[Path | None, "Write a Praat Formant file for each utterance into this folder."] = None,
    out: Annotated[Path | None, "Folder for formants.ark and formants.scp.  [default: the data directory]"] = None,
    settings: FormantSettings,
    workers: Workers,
) -> None:
    """Track F1 to F4 in SOURCES: one data directory, or audio files.

    There is nothing to set for men, women, children or telephone speech. Each 10 ms frame gets frequencies, their
    standard deviations, amplitudes, bandwidths, voicing, F0, intensity, and a count of the formants that could be
    measured. For audio files with no output named, the CSV is printed.

    Example:
      mlseg formants data/train
      mlseg formants recordings/*.wav --csv formants.csv --praat tracks
    """
    data = _data_directory(sources)
    utterances = read_data(data) if data else utterances_from_files(sources)
    stamp = audio_stamp(data) if data else None
    out = out or data
    results = workers.map(partial(_attempt, settings, _mfcc_rate(data)), utterances)
    tally = Tally("formants")

    def write(archive: ArchiveWriter | None, tabulate: bool) -> Iterator[Sequence[object]]:
        """Write each utterance's tracks as they come, and yield its rows of CSV."""
        for utterance, tracks in zip(utterances, progress(results, len(utterances), "formants"), strict=True):
            if isinstance(tracks, str):
                tally.fail(utterance.id, tracks)
                continue
            tally.done += 1
            if archive:
                archive.write(utterance.id, tracks)
            if praat:
                write_praat(praat, utterance, tracks)
            if tabulate:
                yield from csv_rows(utterance.id, tracks, settings.alternatives)

    with ExitStack() as files:
        # Leave to run commands is not saved: it would pass, through --config, to directories that nobody has vetted.
        output = files.enter_context(Output(out, "formants", replace(settings, allow_pipes=False))) if out else None
        table = files.enter_context(csv_file(csv) if csv else printed_file()) if csv or not (out or praat) else None
        with ArchiveWriter(output, "formants") if output else nullcontext() as archive:
            if table:
                write_table(table, csv_header(settings.alternatives), write(archive, tabulate=True))
            else:
                list(write(archive, tabulate=False))
        if output and stamp:
            write_stamp(output, "formants", stamp)
        tally.finish(output)
