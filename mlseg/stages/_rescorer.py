from pathlib import Path
from typing import Annotated, Literal

from mlseg.corpus.survey import read_corpus
from mlseg.formants.rules import rule_for
from mlseg.model.model import read_model
from mlseg.model.tree import FIRST_SPEECH_PHONE
from mlseg.rescoring.by_rule import fit_rule_model
from mlseg.rescoring.files import RESCORER_FILE, Rescorer, write_rescorer
from mlseg.rescoring.nbest import segment
from mlseg.rescoring.targets import fit_target_model
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import Settings, about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers

Kind = Literal["target", "target-noisy", "synthesis"]


class RescorerSettings(Settings, frozen=True, kw_only=True):
    hidden_dim: Annotated[int, about("Dimensions of a target, up to those of the cepstra.", ge=1, le=16)] = 6
    iterations: Annotated[int, about("EM iterations for a target model.", ge=1, le=100)] = 6
    minutes: Annotated[float, about("About how much speech to fit to, taken evenly from DATA.", gt=0, le=120)] = 20.0


@stage(source="data", writes="out")
def rescorer(kind: Kind, data: Path, model: Path, out: Path, *, settings: RescorerSettings, workers: Workers) -> str:
    """Fit a second-pass model to DATA, as the recogniser MODEL aligns it, for `mlseg rescore`.

    target is a hidden trajectory that moves smoothly between learnt phone targets; target-noisy adds process noise.
    synthesis speaks each hypothesis by rule on a formant synthesiser, and needs ARPAbet phones.
    The number of parameters is printed, and written to OUT/parameters.

    Example:
      mlseg rescorer target-noisy data/train exp/segmental exp/rescorer
    """
    tally, trained = Tally("rescorer"), read_model(model)
    names = trained.lexicon.phones
    try:
        for name in names[FIRST_SPEECH_PHONE:] if kind == "synthesis" else ():
            rule_for(name)
    except MlsegError as error:
        raise MlsegError(f"{model}: {error}") from None
    with Output(out, "rescorer", settings) as output:
        path, corpus = output.path(RESCORER_FILE), read_corpus(data, workers, tally, text=True)
        stride = max(1, round(corpus.frames / (6000 * settings.minutes)))
        texts, speech = {item.id: [item.utterance.words or ()] for item in corpus.items[::stride]}, []
        for item, result in segment(trained, corpus, texts, workers):
            if isinstance(result, str):
                tally.fail(item.id, result)
            else:
                speech.append(result)
                tally.done += 1
        tally.finish(output)
        fitted: Rescorer
        if kind == "synthesis":
            fitted = fit_rule_model(speech, names)
        else:
            fitted = fit_target_model(speech, len(names), settings.hidden_dim, kind != "target", settings.iterations)
        write_rescorer(path, fitted, trained)
        output.write_text("parameters", f"{fitted.parameters}\n")
    return f"parameters: {fitted.parameters}"
