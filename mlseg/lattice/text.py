"""Lattices as lines of text: best paths, N-best lists, oracle paths, CTM and Kaldi's lattices."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from mlseg.formats.ctm import ctm_line, seconds
from mlseg.lattice.folder import Lattices, read_references
from mlseg.lattice.lattice import WORD, arc_scores, best_paths, kaldi_text, oracle_path
from mlseg.lattice.mbr import mbr_decode
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array

Action = Literal["best-path", "min-risk", "nbest", "oracle", "ctm", "rescore", "export"]


def _sentence(key: str, lattices: Lattices, lattice: Array, path: list[int]) -> str:
    return " ".join([key, *(lattices.words[int(word)] for word in lattice[path, WORD] if word)])


def text_lines(action: Action, lattices: Lattices, count: int, text: Path | None) -> Iterator[str]:
    references = {} if text is None else read_references(text, lattices)
    weights, words = lattices.weights, lattices.words
    written = words.__getitem__ if lattices.spelt else None
    for key, arcs in lattices:
        if action == "export":
            yield kaldi_text(key, arcs, weights)
        elif action == "oracle":
            if key not in references:
                raise MlsegError(f"{text}: has no transcript for {key}")
            yield _sentence(key, lattices, arcs, oracle_path(arcs, references[key]))
        elif action == "nbest":
            for rank, (path, _) in enumerate(islice(best_paths(arcs, arc_scores(arcs, weights)), count), 1):
                yield _sentence(f"{key}-{rank}", lattices, arcs, path)
        elif action == "ctm":
            for word, start, end, confidence in mbr_decode(arcs, weights, True, written):
                yield ctm_line(key, seconds(start), seconds(end), words[word], confidence)
        else:
            found = mbr_decode(arcs, weights, action == "min-risk", written)
            yield " ".join([key, *(words[each.word] for each in found)])
