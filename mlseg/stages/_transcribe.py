import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from msgspec import structs

from mlseg.corpus.bandwidth import native_rates, warn_if_narrow
from mlseg.corpus.readers.folder import read_recordings
from mlseg.features.audio import Channel
from mlseg.formats.datadir import file_name
from mlseg.formats.spoken import Transcript, join_transcripts, render, write_words_textgrid
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.finished import MoreWords, OtherGraph, read_finished
from mlseg.search.transcriber import TranscriberSettings, transcribe_all

_SUFFIXES = {"text": "txt", "textgrid": "TextGrid"}


class TranscribeSettings(TranscriberSettings, frozen=True, kw_only=True):
    format: Annotated[
        Literal["text", "ctm", "srt", "json", "textgrid"], about("All but text have times; all but srt, confidences.")
    ] = "text"
    one_speaker: Annotated[bool, about("The files are all of one speaker, so adapt to them together.")] = False
    channel: Channel = None
    allow_pipes: Annotated[bool, about("Run the shell commands in a data directory's wav.scp.")] = False


class Transcripts(list[Transcript]):
    """Each recording's words, which print in the format asked for."""

    printed = ""

    def __str__(self) -> str:
        return self.printed.removesuffix("\n")


@stage(source="audio", writes="out", always_runs=True)
def transcribe(
    model: Path,
    *audio: Path,
    graph: OtherGraph = None,
    words: MoreWords = None,
    out: Annotated[Path | None, "Write a file for each recording into this folder, and print nothing."] = None,
    settings: TranscribeSettings,
    workers: Workers,
) -> Transcripts | None:
    """Print the words in AUDIO: files, folders of them, or one data directory. MODEL is a recipe's final/ folder.

    One file gives its words; several give `NAME<TAB>WORDS` lines. A long recording is split at its pauses, and each
    voice in it is adapted to apart. `-` is standard input.

    Example:
      mlseg transcribe work/final hello.wav
      mlseg transcribe work/final interviews --format textgrid --out grids
      mlseg transcribe work/final story.wav --words names.txt
    """
    utterances, finished = read_recordings(audio), read_finished(model, graph, words)
    names = {each.id: each.id if settings.format == "text" else each.recording for each in utterances}
    if out is None and (settings.format == "textgrid" or (settings.format == "srt" and len({*names.values()}) > 1)):
        raise MlsegError(f"--format {settings.format} writes a file for each recording; name a folder with --out")
    if settings.one_speaker:
        utterances = [replace(utterance, speaker="all") for utterance in utterances]
    features = structs.replace(finished.features, channel=settings.channel, allow_pipes=settings.allow_pipes)
    finished, tally = finished._replace(features=features), Tally("transcribe")
    warn_if_narrow(native_rates(utterances, settings.allow_pipes, workers), features)
    with ExitStack() as stack:
        saved = structs.replace(settings, allow_pipes=False)
        output = stack.enter_context(Output(out, "transcribe", saved, additive=True)) if out else None
        suffix = _SUFFIXES.get(settings.format, settings.format)
        # A file's source is its recording, unless a data directory says which parts of that to hear.
        sources = {
            names[each.id]: None if (audio[0] / "wav.scp").is_file() else Path(each.audio) for each in utterances
        }
        paths = {n: output.path(f"{file_name(n)}.{suffix}", source) for n, source in sources.items()} if output else {}
        scratch = output.scratch if output else Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mlseg-")))
        parts = transcribe_all(utterances, finished, settings, scratch, workers, tally)
        found = Transcripts(join_transcripts(parts, names))
        if len(utterances) == 1 and not parts:
            raise MlsegError(*tally.failed.values())
        if output or len(utterances) > 1:
            tally.finish(output)
        for transcript in found if output else ():
            if settings.format == "textgrid":
                write_words_textgrid(paths[transcript.name], transcript)
            else:
                paths[transcript.name].write_text(render(transcript, settings.format, False), "utf-8", newline="\n")
    if out is not None:
        return None
    named = len(utterances) > 1 or audio[0].is_dir()
    found.printed = "".join(render(transcript, settings.format, named) for transcript in found)
    return found
