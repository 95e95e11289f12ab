"""`formants`, `align`, `measure` and `transcribe` for samples in memory; and `Listener`, for a stream of them.

Each function takes an array and its sample rate, and the stage's options as keywords. It returns a dictionary of
equally long NumPy columns, which `pandas.DataFrame` takes as it is. Bad input raises `mlseg.MlsegError`.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from mlseg import stages
from mlseg.arrays.columns import Columns, as_columns, as_tiers, tier_columns
from mlseg.arrays.listener import Listener
from mlseg.arrays.samples import NAME, as_recording
from mlseg.features.audio import AudioSettings, utterances_from_files
from mlseg.formats.textgrid import read_textgrid
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import stage_scope
from mlseg.runtime.pool import start_workers
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import load_settings

__all__ = ["Listener", "align", "formants", "measure", "transcribe"]


def formants(samples: ArrayLike, rate: float, *, config: str | Path | None = None, **options: Any) -> Columns:
    """A row for each 10 ms frame: `time`, and the columns of `mlseg formants`."""
    from mlseg.features.cepstra import frame_times
    from mlseg.formants.columns import column_names
    from mlseg.formants.tracker import FormantSettings, track_utterance

    jobs = options.pop("jobs", 1)
    settings = load_settings(FormantSettings, config, **options)
    with as_recording(samples, rate) as audio, stage_scope(), start_workers(jobs):
        tracks = track_utterance(utterances_from_files([audio])[0], settings)
    found = dict(zip(column_names(settings.alternatives), tracks.T.astype(float), strict=True))
    return {"time": frame_times(len(tracks)).round(4), **found, "measured": found["measured"].astype(int)}


def align(samples: ArrayLike, rate: float, text: str, model: str | Path = "english", **options: Any) -> Columns:
    """A row for each word, phone, sentence and problem: `speaker`, `tier`, `start`, `end`, `label` and `confidence`.

    `text` is the transcript itself, which may have several lines and `NAME:` labels.
    """
    if not isinstance(text, str) or not text.strip():
        raise MlsegError("text: expected the words that are said, as one string")
    with as_recording(samples, rate) as audio:
        audio.with_suffix(".txt").write_text(text, "utf-8", "replace")
        stages.align(audio, model, out := audio.parent / "aligned", **options | {"textgrids": True, "elan": False})
        if not (grid := next(out.glob("textgrids/*"), None)):
            raise MlsegError(f"{NAME}: none of the words could be aligned")
        return tier_columns(read_textgrid(grid).tiers)


def measure(
    samples: ArrayLike,
    rate: float,
    marks: Mapping[str, Any] | str | Path,
    *,
    config: str | Path | None = None,
    **options: Any,
) -> Columns:
    """A row for each vowel, with the columns of `mlseg measure`.

    `marks` is what `align` returned, or a data frame of it; or lists of (start, end, label) by the tier's name; or the
    path of a TextGrid.
    """
    from mlseg.alignment.marked import Marked
    from mlseg.alignment.measuring import measure_recordings
    from mlseg.formats.phone_tiers import speaker_tiers

    jobs = options.pop("jobs", 1)
    settings, tally = load_settings(stages.measure.settings, config, **options), Tally("measure")
    with as_recording(samples, rate) as audio, stage_scope(), start_workers(jobs) as workers:
        tiers = read_textgrid(Path(marks)).tiers if isinstance(marks, str | os.PathLike) else as_tiers(marks)
        if not (speakers := speaker_tiers(tiers, settings.phone_tiers, settings.word_tiers)[0]):
            raise MlsegError(f"marks: none of the tiers ({', '.join(tiers)}) has phones in it; give some as `phones`")
        marked = Marked(NAME, str(audio), "marks", {name or NAME: own for name, own in speakers.items()})
        table = measure_recordings([marked], settings, AudioSettings(settings.channel), workers, tally)
        tally.finish()
    return as_columns(table.header, table.rows)


def transcribe(samples: ArrayLike, rate: float, model: str | Path, **options: Any) -> Columns:
    """A row for each word that `model` hears: `start`, `end`, `word` and `confidence`."""
    with as_recording(samples, rate) as audio:
        (transcript,) = stages.transcribe(model, audio, **options | {"out": None, "format": "text"})
    columns = as_columns(("start", "end", "word", "confidence"), transcript.words)
    return columns | {"word": columns["word"].astype(object)}
