#!/usr/bin/env python3
"""Prints the normalised cross entropy of word confidences: 0 is no better than a constant, and 1 is perfect.

Example: tools/measure_confidence.py work/data/test/text work/exp/network/decode
"""

import argparse
from pathlib import Path

import numpy as np

from mlseg.language.wer import align_words
from mlseg.lattice.folder import read_lattices, read_references
from mlseg.lattice.mbr import mbr_decode


def cross_entropy(right: np.ndarray, confidence: np.ndarray | float) -> float:
    return -float(np.log(np.where(right, confidence, 1 - confidence)).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("text", type=Path, help="the reference transcripts")
    parser.add_argument("lattices", type=Path, help="a folder from `mlseg decode`")
    options = parser.parse_args()
    lattices = read_lattices(options.lattices)
    references, outcomes, confidences = read_references(options.text, lattices), [], []
    for key, lattice in lattices:
        words = mbr_decode(lattice, lattices.weights)
        pairs = align_words([str(word) for word in references[key]], [str(word.word) for word in words])
        outcomes += [said == heard for said, heard in pairs if heard is not None]
        confidences += [word.confidence for word in words]
    right = np.array(outcomes)
    entropy = 1 - cross_entropy(right, np.array(confidences)) / cross_entropy(right, right.mean())
    print(f"normalised cross entropy {entropy:.3f}, over {len(right)} words of which {right.mean():.1%} are right")


if __name__ == "__main__":
    main()
