from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.arpa import read_arpa
from mlseg.formats.ctm import ctm_line, seconds
from mlseg.language.lexicon import Lexicon
from mlseg.model.weights import WeightOverrides
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output, whole_file
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.search.acceptor import Backoff, from_ngrams
from mlseg.search.consensus import decide
from mlseg.search.lattice import WORD, arc_scores, best_paths, kaldi_text, oracle_path, rescored
from mlseg.search.lattice_folder import Lattices, describe_lattices, read_lattices, read_references

Action = Literal["best-path", "min-risk", "nbest", "oracle", "ctm", "rescore", "export"]


class LatticeSettings(WeightOverrides, frozen=True, kw_only=True):
    n: Annotated[int, about("Word sequences for each utterance, for nbest.", ge=1)] = 10


def _sentence(key: str, lattices: Lattices, lattice: Array, path: list[int]) -> str:
    return " ".join([key, *(lattices.words[int(word)] for word in lattice[path, WORD] if word)])


def _lines(action: Action, lattices: Lattices, count: int, text: Path | None) -> Iterator[str]:
    references = {} if text is None else read_references(text, lattices)
    weights, words = lattices.weights, lattices.words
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
            for word, start, end, confidence in decide(arcs, weights):
                yield ctm_line(key, seconds(start), seconds(end), words[word], confidence)
        else:
            yield " ".join([key, *(words[found.word] for found in decide(arcs, weights, action == "min-risk"))])


@stage
def lattice(
    action: Action,
    lattices: Path,
    *,
    out: Annotated[Path | None, "File to write in place of printing; for rescore, the new folder."] = None,
    text: Annotated[Path | None, "Reference transcripts, for oracle."] = None,
    lm: Annotated[Path | None, "The new ARPA language model, for rescore."] = None,
    settings: LatticeSettings,
) -> str | None:
    """Work on the folder LATTICES, from `mlseg decode`.

    best-path, min-risk, nbest and oracle give Kaldi `text` lines, ready for `mlseg score`. ctm gives the
    minimum-risk words with their times in the utterance and their confidences. rescore replaces the language model.
    export gives Kaldi's text lattices, already weighted, whose word table is LATTICES/words.txt.

    Example:
      mlseg lattice nbest exp/decode --n 5
      mlseg lattice oracle exp/decode --text data/test/text --out oracle.txt
      mlseg lattice rescore exp/decode --lm big.arpa.gz --out exp/rescored
      mlseg lattice export exp/decode | lattice-best-path ark,t:- ark,t:-
    """
    folder = read_lattices(lattices)
    folder = replace(folder, weights=settings.applied_to(folder.weights))
    if action == "rescore":
        if lm is None or out is None:
            raise MlsegError("rescore needs --lm and --out")
        ngrams, lexicon = read_arpa(lm), Lexicon([], folder.words, [])
        scorer = Backoff(from_ngrams(ngrams, np.array([lexicon.lookup(word) or -1 for word in ngrams.words])))
        with Output(out, "lattice", settings) as output, ArchiveWriter(output, "lat") as archive:
            describe_lattices(output, folder.words, folder.weights)
            for key, arcs in folder:
                archive.write(key, rescored(arcs, scorer))
        return None
    if action == "oracle" and text is None:
        raise MlsegError("oracle needs --text")
    lines = _lines(action, folder, settings.n, text)
    if out is None:
        return "\n".join(lines)
    with whole_file(out) as path, path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    return None
