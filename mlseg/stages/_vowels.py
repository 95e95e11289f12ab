from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

from msgspec import structs

from mlseg.alignment.aligner import Aligner
from mlseg.alignment.collection import Collection
from mlseg.alignment.sharpening import sharpened
from mlseg.alignment.sources import Dictionary, SourceSettings, read_sources
from mlseg.alignment.vowel_table import choose_vowels, header, measure, rows
from mlseg.language.lexicon import RESERVED_PHONES
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


class VowelSettings(SourceSettings, frozen=True, kw_only=True):
    points: Annotated[tuple[float, ...], about("Where to measure, in percent of each vowel.")] = (20, 50, 80)
    phones: Annotated[tuple[str, ...], about("The phones to measure.  [default: those named like vowels]")] = ()
    source: Annotated[
        Literal["joint", "tracker"], about("The tracker joined with the model's posterior, or the tracker alone.")
    ] = "joint"

    def __post_init__(self) -> None:
        if not self.points or not all(point == 0 or 1 <= point <= 100 for point in self.points):
            raise ValueError("`points` are percentages from 0 to 100, such as 20,50,80")


@stage(source="data", writes="out", always_runs=True)
def vowels(
    data: Path, model: Path, out: Path, *, lexicon: Dictionary = None, settings: VowelSettings, workers: Workers
) -> None:
    """Align DATA as `align` does, and write a row for each vowel to vowels.csv in the folder OUT.

    A row has the speaker, word, neighbouring phones and words, times and confidence. At each point it has F0, F1 to
    F3, their standard deviations, and their Lobanov z-scores. A cell is empty where there was nothing to measure.
    The rows of other inputs that were measured into OUT are kept.

    Example:
      mlseg vowels recordings work/final aligned
      mlseg vowels data/all work/final measured --points 25,75 --phones a,e,i,o,u
    """
    if out.suffix.lower() == ".csv":
        raise MlsegError(f"{out}: OUT is a folder, in which vowels.csv is written")
    tally = Tally("vowels")
    with Output(out, "vowels", structs.replace(settings, allow_pipes=False), additive=True) as output:
        output.supersede("vowels.csv")
        output.path("vowels.csv")
        trained, corpus = read_sources(data, model, lexicon, True, settings, output, workers, tally)
        collection = Collection(output, "vowels", corpus)
        corpus = collection.corpus
        chosen = choose_vowels(trained.lexicon.phones[len(RESERVED_PHONES) :], settings.phones, model)
        layer = HiddenLayer(trained) if settings.source == "joint" and trained.settings.formants else None
        if layer is None and settings.source == "joint":
            log.warning("%s: has no formant layer, so the formants are the tracker's alone", model)
        aligned = Aligner(trained, settings.beam, True).align(corpus, output.scratch, workers, tally)
        task = partial(measure, trained.lexicon, layer, chosen, settings.points)
        tokens = list(chain.from_iterable(map(task, sharpened(trained, aligned) if settings.sharpen else aligned)))
        tally.finish(output)
        collection.write_table("vowels.csv", header(settings.points), rows(tokens))
    log.info("vowels: %d tokens in %s", len(tokens), out / "vowels.csv")
