"""What the segments and the network each add on an encoder's vectors, and how many unseen words come out right.

WORK is a finished recipe that used an encoder. The final system's lattices are weighted with both scores, and with one
of them. The other weights are chosen anew each time, by a grid on the held-out lattices.
"""

from itertools import product
from pathlib import Path

import click
from _shared import EXISTING, header, row
from msgspec.structs import replace

from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import read_lang
from mlseg.language.scoring import Score, compare, score_transcripts
from mlseg.lattice.folder import Lattices, read_lattices
from mlseg.lattice.lattice import WORD, arc_scores, best_paths
from mlseg.model.weights import Weights, without_network


def score(lattices: Lattices, text: Path, weights: Weights) -> Score:
    words = {key: arcs[next(best_paths(arcs, arc_scores(arcs, weights)))[0], WORD] for key, arcs in lattices}
    hypotheses = {key: [lattices.words[int(word)] for word in own if word] for key, own in words.items()}
    return score_transcripts(read_transcripts(text), hypotheses, {})


@click.command(help=__doc__)
@click.argument("work", type=EXISTING)
def main(work: Path) -> None:
    held_out, test = (read_lattices(work / "exp/encoder-network" / name) for name in ("decode_dev", "decode"))
    both = test.weights
    starts = {
        "both": both,
        "the network alone": replace(both, trajectory=1e-6),
        "segments alone": without_network(both),
    }
    scores = {}
    for name, start in starts.items():
        grid = (
            replace(start, lm=scale * start.lm, word_penalty=start.word_penalty + step)
            for scale, step in product((1, 0.8, 1.25), (0, -1, 1))
        )
        best = min(grid, key=lambda weights: score(held_out, work / "data/dev/text", weights).wer.errors)
        scores[name] = score(test, work / "data/test/text", best)
    print(header("Scores", "WER, %", "CER, %", "Less both", "p"))
    for name, own in scores.items():
        against = compare(own, scores["both"])
        print(row(name, own.wer.percent, own.cer.percent, f"{against.difference:+.2f}", f"{against.p_value:.4f}"))

    lexicon = read_lang(work / "lang")
    final = score_transcripts(read_transcripts(work / "data/test/text"), read_transcripts(work / "hyp.txt"), {})
    pairs = (pair for utterance in final.utterances for pair in utterance.alignment)
    right = [said == heard for said, heard in pairs if said and lexicon.lookup(said) is None]
    print(header("Test words not in the lexicon", "Right"))
    print(row(len(right), f"{sum(right)} ({sum(right) / max(len(right), 1):.1%})"))


if __name__ == "__main__":
    main()
