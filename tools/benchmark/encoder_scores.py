"""What the segments and the network each add on an encoder's vectors, and how many unseen words come out right.

WORK is a finished recipe that used an encoder. Each rival to its last system has its own search of the held-out
speakers, its own tuning and its own search of the test set, as in the recipe.
"""

import dataclasses
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from _shared import EXISTING, header, row
from msgspec.structs import replace

from mlseg import stages
from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import read_lang
from mlseg.language.scoring import Score, compare, score_transcripts
from mlseg.model.model import MODEL_FILE, read_model, write_model
from mlseg.model.weights import Weights, first_weights

NEGLIGIBLE = 0.001  # a weight must be above zero


def score(work: Path, decoded: Path) -> Score:
    return score_transcripts(read_transcripts(work / "data/test/text"), read_transcripts(decoded / "hyp.txt"), {})


def rival(work: Path, weights: Weights, jobs: int) -> Score:
    """The last system, tuned and tested from these first weights."""
    with TemporaryDirectory() as name:
        own, graphs = Path(name), work / "exp/encoder"
        for part in ("fit", "trained"):
            model = read_model(work / "exp/encoder-network" / part)
            (own / part).mkdir()
            classifier = model.classifier if weights.network else None
            write_model(own / part / MODEL_FILE, dataclasses.replace(model, weights=weights, classifier=classifier))
        stages.decode(work / "data/dev", own / "fit", graphs / "graph_dev", own / "decode_dev", jobs=jobs)
        stages.tune(work / "data/dev/text", own / "decode_dev", own / "trained", own / "tuned")
        stages.decode(work / "data/test", own / "tuned", graphs / "graph", own / "decode", jobs=jobs)
        return score(work, own / "decode")


@click.command(help=__doc__)
@click.argument("work", type=EXISTING)
@click.option("--jobs", default=2)
def main(work: Path, jobs: int) -> None:
    both, model = score(work, work / "exp/encoder-network/decode"), read_model(work / "exp/encoder-network/fit")
    pairs = (pair for utterance in both.utterances for pair in utterance.alignment)
    lexicon = read_lang(work / "lang")
    right = [said == heard for said, heard in pairs if said and lexicon.lookup(said) is None]
    print(header("Test words not in the lexicon", "Right"))
    print(row(len(right), f"{sum(right)} ({sum(right) / max(len(right), 1):.1%})"))

    starts = {
        "the classifier's, with the segments' durations": replace(model.weights, trajectory=NEGLIGIBLE),
        "the classifier's alone": replace(model.weights, trajectory=NEGLIGIBLE, duration=NEGLIGIBLE),
        "the segments' alone": first_weights(model.settings),
    }
    print(header("Scores", "WER, %", "CER, %", "Less both", "p"))
    print(row("both", f"{both.wer.percent:.2f}", f"{both.cer.percent:.2f}", "", ""), flush=True)
    for name, weights in starts.items():
        against = compare(own := rival(work, weights, jobs), both)
        rates = (f"{rate.percent:.2f}" for rate in (own.wer, own.cer))
        print(row(name, *rates, f"{against.difference:+.2f}", f"{against.p_value:.4f}"), flush=True)


if __name__ == "__main__":
    main()
