from collections import defaultdict
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec.structs import replace

from mlseg.corpus.survey import read_corpus
from mlseg.formats.table import write_table
from mlseg.lattice.folder import read_lattices
from mlseg.lattice.maker import check_maker
from mlseg.model.model import read_model
from mlseg.rescoring.files import read_rescorer
from mlseg.rescoring.nbest import nbest_lists, score_batch, segment, totals, tune_weight
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings, about, dump_settings
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers

_BATCH = 32


class RescoreSettings(Settings, frozen=True, kw_only=True):
    n: Annotated[int, about("Word sequences for each utterance.", ge=1, le=1000)] = 10
    weight: Annotated[float | None, about("Weight of the rescorer, against 1 for the language model.")] = None

    def __post_init__(self) -> None:
        if not 0 <= (self.weight or 0) < np.inf:
            raise ValueError("`weight` must be 0 or more")


@stage(source="data", writes="out")
def rescore(
    data: Path,
    model: Path,
    lattices: Path,
    rescorer: Path,
    out: Path,
    *,
    tune: Annotated[Path | None, "Transcripts of held-out speakers, on which to choose the weight."] = None,
    settings: RescoreSettings,
    workers: Workers,
) -> None:
    """Rank again the N best word sequences in LATTICES, which MODEL made from DATA, with a model from `mlseg rescorer`.

    The folder OUT gets the best words (hyp.txt), every hypothesis with both its scores (nbest.csv), and the weight
    (weight.yaml). Transcripts serve only to choose the weight; they are never added to a list.

    Example:
      mlseg rescore data/dev exp/segmental exp/decode_dev exp/rescorer exp/dev --tune data/dev/text
      mlseg rescore data/test exp/segmental exp/decode exp/rescorer exp/test --config exp/dev/weight.yaml
    """
    if (tune is None) == (settings.weight is None):
        raise MlsegError("give --weight, or --tune to choose it, but not both")
    tally, trained, folder = Tally("rescore"), read_model(model), read_lattices(lattices)
    check_maker(folder, trained, model)
    task, lists = partial(score_batch, read_rescorer(rescorer, trained)), nbest_lists(folder, settings.n)
    with Output(out, "rescore", settings) as output:
        corpus = read_corpus(data, workers, tally)
        if missing := lists.keys() - {item.id for item in corpus.items}:
            raise MlsegError(f"{data}: has no features for {min(missing)}, which is in {lattices}")
        texts = {key: [hypothesis.words for hypothesis in each] for key, each in lists.items()}
        aligned = ((item.id, speech) for item, speech in segment(trained, corpus, texts, workers))
        scores = defaultdict(list)
        for key, score in chain.from_iterable(workers.map(task, batched(aligned, _BATCH, strict=False))):
            scores[key].append(score)
        for key, own in scores.items():
            lists[key] = [each._replace(rescored=score) for each, score in zip(lists[key], own, strict=True)]
            if np.isfinite(own[0]):
                tally.done += 1
            else:
                tally.fail(key, "its best words could not be aligned, so they stand")
        weight = tune_weight(tune, folder, lists) if tune else settings.weight or 0.0
        best = (" ".join([key, *each[totals(each, weight).argmax()].words]) for key, each in lists.items())
        output.write_text("hyp.txt", "".join(f"{line}\n" for line in best))
        output.write_text("weight.yaml", dump_settings(replace(settings, weight=weight)))
        rows = (
            (key, rank, round(score, 3), round(rescored, 3) if np.isfinite(rescored) else None, " ".join(words))
            for key, each in lists.items()
            for rank, (words, score, rescored) in enumerate(each, 1)
        )
        write_table(output.path("nbest.csv"), ("utt", "rank", "recogniser", "rescorer", "words"), rows)
        tally.finish(output)
