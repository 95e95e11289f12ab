import tempfile
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from msgspec import structs

from mlseg.corpus.bandwidth import native_rates, warn_if_narrow
from mlseg.corpus.readers.folder import read_recordings
from mlseg.features.audio import Channel
from mlseg.features.encoder import Encoder
from mlseg.features.pretrained import encoder_for
from mlseg.formats.datadir import file_name
from mlseg.formats.spoken import Transcript, join_transcripts, render, write_words_textgrid
from mlseg.formats.streams import audio_state
from mlseg.graph.graph import GRAPH_FILE, Graph, read_graph
from mlseg.graph.word_list import with_listed_words
from mlseg.model.model import MODEL_FILE, Model, model_folder, read_model
from mlseg.model.tracts import can_normalise
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import Kept
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.passes import SearchSettings
from mlseg.search.transcriber import transcribe_all

_SUFFIXES = {"text": "txt", "textgrid": "TextGrid"}
_models, _graphs, _encoders = Kept[Model](1), Kept[Graph](1), Kept[Encoder](1)


class TranscribeSettings(SearchSettings, frozen=True, kw_only=True):
    format: Annotated[
        Literal["text", "ctm", "srt", "json", "textgrid"], about("All but text have times; all but srt, confidences.")
    ] = "text"
    one_speaker: Annotated[bool, about("The files are all of one speaker, so adapt to them together.")] = False
    phones: Annotated[bool, about("Give phones in place of words.")] = False
    vtln: Annotated[bool, about("Warp each voice to the training speakers' formants, in a model on cepstra.")] = True
    channel: Channel = None
    allow_pipes: Annotated[bool, about("Run the shell commands in a data directory's wav.scp.")] = False


class Transcripts(list[Transcript]):
    """Each recording's words, which print in the format asked for."""

    printed = ""

    def __str__(self) -> str:
        return self.printed.removesuffix("\n")


def _state(file: Path) -> tuple[object, ...]:
    """It changes whenever the file does."""
    return file.resolve(), *audio_state(str(file))


@stage(source="audio", writes="out", always_runs=True)
def transcribe(
    model: Path,
    *audio: Path,
    graph: Annotated[Path | None, "Another graph than the one in MODEL, from `mlseg graph`."] = None,
    words: Annotated[Path | None, "More words to recognise, one a line, each perhaps followed by its phones."] = None,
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
    model = model_folder(model)
    model_state = _state(model / MODEL_FILE if model.is_dir() else model)
    trained, utterances = _models.get(model_state, lambda: read_model(model)), read_recordings(audio)
    names = {each.id: each.id if settings.format == "text" else each.recording for each in utterances}
    graph = graph or (model if model.is_dir() else model.parent) / GRAPH_FILE
    if not graph.exists():
        raise MlsegError(f"{graph}: there is no such graph; use a recipe's final/ folder, or give --graph")
    if trained.features is None:
        raise MlsegError(f"{model}: trained on another toolkit's features, so it cannot read audio; use `mlseg decode`")
    if out is None and (settings.format == "textgrid" or (settings.format == "srt" and len({*names.values()}) > 1)):
        raise MlsegError(f"--format {settings.format} writes a file for each recording; name a folder with --out")
    if settings.one_speaker:
        utterances = [replace(utterance, speaker="all") for utterance in utterances]
    graph_state = _state(graph / GRAPH_FILE if graph.is_dir() else graph)
    compiled, tally = _graphs.get((model_state, graph_state), lambda: read_graph(graph, trained)), Tally("transcribe")
    if words is not None:
        compiled = with_listed_words(compiled, trained, words)
    encoder = _encoders.get(model_state, partial(encoder_for, trained.encoder, model)) if trained.encoder else None
    features = structs.replace(trained.features, channel=settings.channel, allow_pipes=settings.allow_pipes)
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
        parts = transcribe_all(
            utterances,
            trained,
            compiled,
            features,
            settings,
            scratch,
            workers,
            tally,
            encoder,
            settings.phones,
            settings.vtln and can_normalise(trained),
        )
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
