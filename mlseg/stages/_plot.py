from dataclasses import replace
from pathlib import Path
from typing import Annotated

from mlseg.features.audio import audio_info, read_audio, utterances_from_files
from mlseg.formants.spectra import RATE
from mlseg.formants.tracker import FormantSettings, track_utterance
from mlseg.formats.datadir import Utterance, read_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage

_MAX_SECONDS = 60
_FORMATS = (".png", ".svg", ".pdf")


class PlotSettings(FormantSettings, frozen=True):
    start: Annotated[float, about("Where to begin, in seconds into the utterance.", ge=0, le=1e9)] = 0.0
    seconds: Annotated[float, about("The longest stretch to draw.", ge=0.05, le=_MAX_SECONDS)] = 10.0
    top: Annotated[float, about("Highest frequency to draw, in Hz.", ge=500, le=RATE / 2)] = 5500.0
    reassigned: Annotated[bool, about("Draw a reassigned spectrogram, which is sharper but slower.")] = False


def _choose(source: Path, key: str | None) -> Utterance:
    utterances = read_data(source) if source.is_dir() else utterances_from_files([source])
    matches = [utterance for utterance in utterances if key in (None, utterance.id)]
    if not matches:
        raise MlsegError(f"{source}: there is no utterance called {key}")
    if len(matches) > 1:
        raise MlsegError(f"{source}: choose one of its utterances, as in --utterance {matches[0].id}")
    return matches[0]


@stage(source="source", writes="picture")
def plot(
    source: Path,
    picture: Path,
    *,
    utterance: Annotated[str | None, "The utterance to draw, if SOURCE is a data directory."] = None,
    settings: PlotSettings,
) -> None:
    """Draw a spectrogram of SOURCE, an audio file or a data directory, with its formant tracks and F0.

    PICTURE ends in .png, .svg or .pdf. A track is solid where it could be measured and dotted elsewhere; its shading
    is the 90% interval.

    Example:
      mlseg plot hello.wav hello.png
      mlseg plot data/test one.pdf --utterance an407-fcaw-b --start 0.5 --seconds 2
    """
    from mlseg.report.spectrogram import formant_figure

    if picture.suffix.lower() not in _FORMATS:
        raise MlsegError(f"{picture}: a picture's name must end in one of {', '.join(_FORMATS)}")
    whole = _choose(source, utterance)
    length = audio_info(whole, allow_pipes=settings.allow_pipes).seconds
    if settings.start >= length:
        raise MlsegError(f"{whole.audio}: --start is {settings.start:g} s, but the utterance lasts {length:.2f}")
    end = min(length, settings.start + settings.seconds)
    part = replace(whole, start=whole.start + settings.start, end=whole.start + end)
    table = track_utterance(part, settings)
    samples = read_audio(part, RATE, channel=settings.channel, allow_pipes=settings.allow_pipes)
    title = whole.id if end - settings.start == length else f"{whole.id} (part of {length:.1f} s)"
    with whole_file(picture) as path:
        figure = formant_figure(samples, RATE, table, title, settings.start, settings.top, settings.reassigned)
        figure.savefig(path, format=picture.suffix[1:].lower())
