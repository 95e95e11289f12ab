from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.arpa import read_arpa
from mlseg.graph.acceptor import Backoff, from_ngrams
from mlseg.graph.open_vocabulary import with_unknown
from mlseg.language.lexicon import Lexicon
from mlseg.lattice.folder import describe_lattices, read_lattices
from mlseg.lattice.lattice import rescored
from mlseg.lattice.maker import MAKER_FILE
from mlseg.lattice.text import Action, text_lines
from mlseg.model.weights import WeightOverrides
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output, whole_file
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage


class LatticeSettings(WeightOverrides, frozen=True, kw_only=True):
    n: Annotated[int, about("Word sequences for each utterance, for nbest.", ge=1)] = 10


@stage(source="lattices", writes="out")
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
    words of hyp.txt with their times in the utterance and their confidences. rescore replaces the language model.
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
        acceptor = from_ngrams(ngrams, np.array([lexicon.lookup(word) or -1 for word in ngrams.words]))
        scorer = Backoff(with_unknown(acceptor) if folder.spelt else acceptor)
        with Output(out, "lattice", settings) as output, ArchiveWriter(output, "lat") as archive:
            describe_lattices(output, folder.words, folder.weights, folder.spelt)
            if (lattices / MAKER_FILE).is_file():
                output.path(MAKER_FILE).write_bytes((lattices / MAKER_FILE).read_bytes())
            for key, arcs in folder:
                archive.write(key, rescored(arcs, scorer))
        return None
    if action == "oracle" and text is None:
        raise MlsegError("oracle needs --text")
    lines = text_lines(action, folder, settings.n, text)
    if out is None:
        return "\n".join(lines)
    with whole_file(out) as path, path.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{line}\n" for line in lines)
    return None
