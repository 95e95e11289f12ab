from pathlib import Path
from typing import Annotated

from mlseg.corpus.survey import read_corpus
from mlseg.language.lexicon import read_lang
from mlseg.model.model import read_model
from mlseg.model.settings import ModelSettings
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.training.em import Trainer
from mlseg.training.flat import flat_start
from mlseg.training.start import check_settings, rebuild
from mlseg.training.transfer import ready_start


@stage(source="data", writes="model")
def init(
    data: Path,
    model: Path,
    *,
    lang: Annotated[Path | None, "Start flat, with the lexicon in this folder from `mlseg lang`."] = None,
    earlier: Annotated[Path | None, "Start from this model's lexicon and alignments."] = None,
    ready: Annotated[bool, "With --lang, get the first alignments from the ready model, `any`."] = False,
    keep_tree: Annotated[bool, "Use the earlier model's tree, so that the two can share a graph."] = False,
    settings: ModelSettings,
    workers: Workers,
) -> None:
    """Make a first model from the features, formants and transcripts in DATA, in the folder MODEL.

    With --lang, a monophone HMM is trained from nothing to get the first alignments, unless --ready is given and the
    ready model can help: with under 45 minutes of speech, and the default features at 16 kHz. With --earlier, they come
    from that model, and so do its speaker transforms if both use the same projection, of the same size, and no encoder.
    The settings say what model to make.

    Example:
      mlseg init data/train exp/hmm0 --lang lang --config conf/models/hmm-full.yaml
      mlseg init data/train exp/segmental0 --earlier exp/hmm --config conf/models/multilevel-prob.yaml
    """
    if (lang is None) == (earlier is None):
        raise MlsegError("give either --lang, for a flat start, or --earlier")
    if ready and lang is None:
        raise MlsegError("--ready needs --lang, and cannot go with --earlier")
    check_settings(settings)
    tally = Tally("init")
    with Output(model, "init", settings) as output:
        corpus = read_corpus(data, workers, tally, formants=settings.anchoring, text=True)
        if earlier is not None:
            trainer = Trainer(read_model(earlier), corpus, workers, output.scratch)
        elif lang is not None:
            start = corpus, read_lang(lang), workers, output.scratch
            trainer = (ready and ready_start(*start)) or flat_start(*start)
        trainer.take_up(earlier)
        rebuild(trainer, settings, keep_tree).save(output, tally)
