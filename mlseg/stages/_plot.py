from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import fields

from mlseg.corpus.readers import FolderSettings
from mlseg.features.audio import audio_info, read_audio, utterances_from_files
from mlseg.formants.spectra import RATE
from mlseg.formants.tracker import track_utterance
from mlseg.formats.datadir import Utterance, read_data
from mlseg.formats.transcripts import textgrid_beside
from mlseg.report.plot_settings import PlotSettings, SpectrogramSettings
from mlseg.report.vowel_tokens import SPREADSHEETS, TABLES, read_tokens
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import log
from mlseg.runtime.stage import stage

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FORMATS = (".png", ".svg", ".pdf")


def _check_options(source: Path, is_table: bool, settings: PlotSettings, **others: object) -> None:
    """An option of the other kind of picture is refused, since it would do nothing."""
    changed = [field.name for field in fields(settings) if getattr(settings, field.name) != field.default]
    for name in [*changed, *(name for name, value in others.items() if value is not None)]:
        if (name in SpectrogramSettings.__struct_fields__ or name in others) == is_table:
            kind = "a spectrogram, and this is a table" if is_table else "a table of vowels, and this is not one"
            raise MlsegError(f"{source}: --{name.replace('_', '-')} is for {kind}")


def _find_grid(utterance: Utterance, given: Path | None, tiers: tuple[str, ...]) -> Path | None:
    from mlseg.alignment.marked import find_pairs

    if tiers == ("none",):
        return None
    if given and given.is_dir():
        return find_pairs(Path(utterance.audio), given, FolderSettings(), log.warning)[0].grid
    grid = given or textgrid_beside(Path(utterance.audio))
    if tiers and grid is None:
        raise MlsegError(f"{utterance.audio}: there is no TextGrid beside it; name one with --textgrid")
    return grid


def _choose(source: Path, key: str | None) -> Utterance:
    utterances = read_data(source) if source.is_dir() else utterances_from_files([source])
    matches = [utterance for utterance in utterances if key in (None, utterance.id)]
    if not matches:
        raise MlsegError(f"{source}: there is no utterance called {key}")
    if len(matches) > 1:
        raise MlsegError(f"{source}: choose one of its utterances, as in --utterance {matches[0].id}")
    return matches[0]


def _spectrogram(source: Path, key: str | None, textgrid: Path | None, settings: PlotSettings) -> Figure:
    from mlseg.report.spectrogram import formant_figure
    from mlseg.report.tiers import tiers_within

    whole = _choose(source, key)
    length = audio_info(whole, allow_pipes=settings.allow_pipes).seconds
    if settings.start >= length:
        raise MlsegError(f"{whole.audio}: --start is {settings.start:g} s, but the utterance lasts {length:.2f}")
    end, grid = min(length, settings.start + settings.seconds), _find_grid(whole, textgrid, settings.tiers)
    tiers = tiers_within(grid, settings.tiers, settings.start, end, whole.start) if grid else {}
    part = replace(whole, start=whole.start + settings.start, end=whole.start + end)
    table = track_utterance(part, settings)
    samples = read_audio(part, RATE, channel=settings.channel, allow_pipes=settings.allow_pipes)
    title = whole.id if end - settings.start == length else f"{whole.id} (part of {length:.1f} s)"
    return formant_figure(samples, RATE, table, tiers, title, settings.start, settings.top, settings.reassigned)


@stage(source="source", writes="picture", always_runs=True, prints=False)
def plot(
    source: Path,
    picture: Path | None = None,
    *,
    utterance: Annotated[str | None, "The utterance to draw, if SOURCE is a data directory."] = None,
    textgrid: Annotated[
        Path | None, "The TextGrid to draw, or a folder that has it.  [default: any beside the audio]"
    ] = None,
    settings: PlotSettings,
) -> "Figure":  # noqa: UP037 - `inspect.signature` would need the name
    """Draw the vowels of a table from `measure` or `vowels`; or a spectrogram of an audio file or a data directory.

    PICTURE ends in .png, .svg or .pdf. A vowel plot has a panel for each speaker, with each vowel's tokens, ellipse
    and mean. A spectrogram has F0, the formant tracks and any TextGrid's tiers. A track is solid where it could be
    measured and dotted elsewhere; its shading is the 90% interval.

    Example:
      mlseg plot vowels.csv vowels.png
      mlseg plot vowels.csv glides.pdf --scale lobanov --panels none --vowels AY,AW,OY --trajectories
      mlseg plot hello.wav hello.png --textgrid aligned
      mlseg plot data/test one.pdf --utterance an407-fcaw-b --start 0.5 --seconds 2
    """
    from mlseg.report.figures import add_fonts, plot_style, save_figure
    from mlseg.report.vowel_plot import vowel_plot

    if picture and picture.suffix.lower() not in _FORMATS:
        raise MlsegError(f"{picture}: a picture's name must end in one of {', '.join(_FORMATS)}")
    if source.suffix.lower() == ".textgrid":
        raise MlsegError(f"{source}: name the recording, and give this with --textgrid")
    if (source / "vowels.csv").is_file() and not (source / "wav.scp").is_file():
        source /= "vowels.csv"
    is_table = source.suffix.lower() in TABLES + SPREADSHEETS and not source.is_dir()
    _check_options(source, is_table, settings, utterance=utterance, textgrid=textgrid)
    with plot_style():
        if is_table:
            figure = vowel_plot(read_tokens(source, settings), settings)
        else:
            figure = _spectrogram(source, utterance, textgrid, settings)
        if (lacking := add_fonts(figure)) and not (picture and picture.suffix.lower() == ".svg"):
            log.warning("no installed font has %s; install one, or draw an .svg", " ".join(sorted(lacking)[:20]))
        if picture:
            with whole_file(picture) as path:
                save_figure(figure, path, picture.suffix[1:].lower())
    return figure
