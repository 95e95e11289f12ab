"""The normalised cross entropy of word confidences: 0 is no better than a constant, and 1 is perfect.

TEXT has the reference transcripts, and DECODED is a folder from `mlseg decode`.
"""

from pathlib import Path

import click
import numpy as np
from _shared import EXISTING, header, row

from mlseg.language.wer import align_words
from mlseg.lattice.folder import read_lattices, read_references
from mlseg.lattice.mbr import mbr_decode


def cross_entropy(right: np.ndarray, confidence: np.ndarray | float) -> float:
    return -float(np.log(np.where(right, confidence, 1 - confidence)).mean())


@click.command(help=__doc__)
@click.argument("text", type=EXISTING)
@click.argument("decoded", type=EXISTING)
def main(text: Path, decoded: Path) -> None:
    lattices = read_lattices(decoded)
    references, outcomes, confidences = read_references(text, lattices), [], []
    for key, lattice in lattices:
        words = mbr_decode(lattice, lattices.weights)
        pairs = align_words([str(word) for word in references[key]], [str(word.word) for word in words])
        outcomes += [said == heard for said, heard in pairs if heard is not None]
        confidences += [word.confidence for word in words]
    right = np.array(outcomes)
    entropy = 1 - cross_entropy(right, np.array(confidences)) / cross_entropy(right, right.mean())
    print(header("Words", "Right", "Normalised cross entropy"))
    print(row(len(right), f"{right.mean():.1%}", f"{entropy:.3f}"))


if __name__ == "__main__":
    main()
