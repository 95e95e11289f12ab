from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

from mlseg.corpus.survey import read_corpus
from mlseg.formats.archive import ArchiveWriter
from mlseg.graph.graph import read_graph
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.model.model import read_model
from mlseg.model.vocabulary import with_broad_noise
from mlseg.model.weights import ALIGNMENT_WEIGHTS
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.inference import InferSettings, frame_columns, infer_shard, write_csv
from mlseg.search.passes import ALIGNMENT_BEAM, SearchSettings, prepare_search

_SHARD_FRAMES = 20_000
_SUM_BEAM = 8.0


@stage(source="data", writes="out")
def infer(
    data: Path,
    model: Path,
    out: Path,
    *,
    graph: Annotated[Path | None, "Recognise with this graph, in place of aligning the transcripts."] = None,
    settings: InferSettings,
    workers: Workers,
) -> None:
    """Show what MODEL heard in DATA: its hidden trajectory, and the probability of each state at each frame.

    The folder OUT gets hidden.ark (the trajectory's posterior means, then variances), hertz.ark (F1 to F3, then their
    standard deviations), posteriors.ark (rows of frame, state and probability), the segments in ali.ark, and the same
    as hidden.csv and posteriors.csv. A layer with amplitudes or your own tracks gives tracks.ark, laid out as hertz.ark
    is. Without --tracker, only cepstra are read, and values are those of a typical training speaker saying the same.

    Example:
      mlseg infer data/test exp/segmental exp/heard
      mlseg infer data/test exp/segmental exp/heard --graph exp/graph --tracker scale
    """
    tally, trained = Tally("infer"), read_model(model)
    if not trained.parameters.mapping.hidden_dim:
        raise MlsegError(f"{model}: has no intermediate layer to infer")
    if settings.tracker != "none" and not trained.frontend.anchored:
        raise MlsegError(f"{model}: its intermediate layer is not anchored to tracks, so --tracker does not apply")
    compiled = None if graph is None else read_graph(graph, trained)
    aligning = SearchSettings(beam=ALIGNMENT_BEAM, adapt_beam=ALIGNMENT_BEAM), ALIGNMENT_WEIGHTS
    search, weights = aligning if compiled is None else (SearchSettings(), trained.weights)
    trained = with_broad_noise(trained) if compiled is None else trained
    layer = HiddenLayer(trained)
    columns = frame_columns(trained, layer)
    with Output(out, "infer", settings) as output:
        tracks = settings.tracker != "none" and trained.settings.anchoring
        corpus = read_corpus(data, workers, tally, formants=tracks, text=compiled is None)
        trained.frontend.check_tracks(corpus.items[0])
        plan, corpus = prepare_search(trained, corpus, compiled, weights, search, workers, _SUM_BEAM)
        plan = replace(plan, limits=plan.limits._replace(every_duration=True))
        shards = workers.map(partial(infer_shard, plan, layer, settings), corpus.shards(_SHARD_FRAMES))
        results = progress(chain.from_iterable(shards), len(corpus.items), "inferring")
        with ExitStack() as files:
            archives = {
                name: files.enter_context(ArchiveWriter(output, name)) for name in ("ali", "posteriors", *columns)
            }
            for item, result in zip(corpus.items, results, strict=True):
                if isinstance(result, str):
                    tally.fail(item.id, result)
                    continue
                for name, archive in archives.items():
                    archive.write(item.id, getattr(result, name))
                tally.done += 1
        tally.finish(output)
        if settings.csv:
            write_csv(output, trained, columns)
