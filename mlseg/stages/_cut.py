from pathlib import Path
from typing import Annotated

from mlseg.corpus.readers import FolderSettings, folder
from mlseg.corpus.subsets import timer
from mlseg.formats.datadir import Utterance, read_data, write_data
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


class CutSettings(FolderSettings, frozen=True, kw_only=True):
    longest: Annotated[float, about("An utterance of more seconds than this is cut.", ge=10)] = 30.0
    optional: Annotated[bool, about("Write no data directory if there is nothing to cut.")] = False
    allow_pipes: Annotated[bool, about("Run the shell commands in wav.scp.")] = False


def _pieces(
    long: list[Utterance], model: Path, lexicon: Path | None, allow_pipes: bool, output: Output, workers: Workers
) -> list[Utterance]:
    from mlseg.alignment.aligner import Aligner
    from mlseg.alignment.cutting import short_utterances
    from mlseg.alignment.sources import SourceSettings, read_sources

    settings, tally, data = SourceSettings(allow_pipes=allow_pipes), Tally("cut"), output.scratch / "long"
    with Output(data, "long", None) as inner:
        write_data(inner, long)
    trained, corpus = read_sources(data, model, lexicon, settings, output, workers, tally)
    aligned = Aligner(trained, settings.beam, True).align(corpus, output.scratch, workers, tally)
    pieces = [piece for stretches in aligned for piece in short_utterances(stretches, trained.lexicon)]
    tally.finish(output)
    written = sum(len(trained.lexicon.divide(utterance.words or ())) for utterance in long)
    kept = sum(len(piece.words or ()) for piece in pieces)
    log.info("cut: %d long utterances became %d, with %d of their %d words", len(long), len(pieces), kept, written)
    return pieces


@stage(source="data", writes="out", always_runs=True)
def cut(
    data: Path,
    model: Path,
    out: Path,
    *,
    lexicon: Annotated[Path | None, "As for `align`."] = None,
    settings: CutSettings,
    workers: Workers,
) -> None:
    """Write DATA as the data directory OUT, with each long utterance cut at its pauses into ones of a few seconds.

    DATA and MODEL are as for `align`, so MODEL may be `english` or `any`. Speech that the transcript lacks is left
    out, and so is text that was not heard. The audio stays where it is.

    Example:
      mlseg cut interviews any data/all
    """
    if data.resolve() == out.resolve():
        raise MlsegError(f"{out}: DATA and OUT must be different folders")
    unmatched, seconds = list[str](), timer(data, settings.allow_pipes)
    utterances = read_data(data) if (data / "wav.scp").is_file() else folder.read(data, settings, unmatched.append)
    if not utterances and not settings.optional:
        raise MlsegError(f"{data}: found no recordings here; see `mlseg prepare --help`")
    long = [each for each in utterances if each.words and each.audio and seconds(each) > settings.longest]
    with Output(out, "cut", None) as output:
        if settings.optional and not long:
            return
        folder.list_unmatched(output, unmatched, "cut.unmatched")
        pieces = _pieces(long, model, lexicon, settings.allow_pipes, output, workers) if long else []
        gone = {each.id for each in long}
        write_data(output, [*(each for each in utterances if each.id not in gone), *pieces])
