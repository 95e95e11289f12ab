from functools import partial
from pathlib import Path
from typing import Annotated

from mlseg.corpus.survey import read_corpus
from mlseg.formats.archive import ArchiveWriter
from mlseg.graph.graph import read_graph
from mlseg.lattice.folder import describe_lattices, renumber_spelt
from mlseg.lattice.maker import MAKER_FILE, describe_maker
from mlseg.lattice.mbr import mbr_decode
from mlseg.model.fmllr import write_transforms
from mlseg.model.model import read_model
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.passes import SearchSettings, prepare_search, run_pass


class DecodeSettings(SearchSettings, frozen=True, kw_only=True):
    lattice_beam: Annotated[float, about("Lattices keep paths this close to the best.", gt=0, le=30)] = 7.0
    min_risk: Annotated[
        bool, about("MBR decoding: give the words with the fewest expected errors, in letters too if words are spelt.")
    ] = True


@stage(source="data", writes="out")
def decode(data: Path, model: Path, graph: Path, out: Path, *, settings: DecodeSettings, workers: Workers) -> None:
    """Recognise the speech in DATA, writing lattices and the best words (hyp.txt) to the folder OUT.

    Only features are read: neither transcripts nor formants.

    Example:
      mlseg decode data/test exp/segmental exp/graph exp/decode
    """
    tally, trained = Tally("decode"), read_model(model)
    compiled, weights = read_graph(graph, trained), settings.applied_to(trained.weights)
    with Output(out, "decode", settings) as output:
        text, lines = output.path("hyp.txt"), {}
        known, spelt = compiled.pronunciations.words, dict[str, int]()
        output.write_text(MAKER_FILE, describe_maker(trained))
        corpus = read_corpus(data, workers, tally)
        plan, corpus = prepare_search(trained, corpus, compiled, weights, settings, workers, settings.lattice_beam)
        with ArchiveWriter(output, "lat") as lattices, ArchiveWriter(output, "ali") as alignments:
            for item, result in run_pass(plan, corpus, workers, "decoding"):
                if isinstance(result, str):
                    tally.fail(item.id, result)
                    continue
                written = partial(result.word, compiled)
                found = mbr_decode(result.lattice, weights, settings.min_risk, written if compiled.spelling else None)
                words = [written(each.word) for each in found]
                renumber_spelt(result.lattice, result.spelt, len(known), spelt)
                lattices.write(item.id, result.lattice)
                alignments.write(item.id, result.alignment.ravel())
                lines[item.id] = " ".join([item.id, *words]) + "\n"
                tally.done += 1
        text.write_text("".join(lines[key] for key in sorted(lines)), "utf-8", newline="\n")
        describe_lattices(output, [*known, *spelt], weights, len(spelt))
        write_transforms(output, corpus)
        tally.finish(output)
