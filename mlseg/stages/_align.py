from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec import structs

from mlseg.alignment.aligner import Aligner, Stretch
from mlseg.alignment.labels import AlignSettings, write_labels
from mlseg.alignment.sources import Dictionary, read_sources
from mlseg.alignment.suspects import Verdict
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.table import write_table
from mlseg.model.fmllr import write_transforms
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers


@stage(source="data", writes="out")
def align(
    data: Path, model: Path, out: Path, *, lexicon: Dictionary = None, settings: AlignSettings, workers: Workers
) -> None:
    """Align transcripts with their audio. DATA is a data directory, or a folder or table as for `prepare folder`.

    The folder OUT gets a TextGrid for each recording, with any tiers of your own first; words.ctm and phones.ctm;
    suspects.csv, the utterances most likely to be wrong; utterances.csv, the confidence in each; and the segments in
    ali.ark. A recording may be hours long, with one transcript.

    Example:
      mlseg align recordings work/final aligned
      mlseg align data/train exp/segmental exp/ali --no-textgrids --no-confidence
    """
    tally = Tally("align")
    recordings: dict[str, list[Stretch]] = defaultdict(list)
    with Output(out, "align", structs.replace(settings, allow_pipes=False)) as output:
        trained, corpus = read_sources(data, model, lexicon, False, settings, output, workers, tally)
        aligner, whole = Aligner(trained, settings.beam, settings.sharpen, settings.confidence), []
        with ArchiveWriter(output, "ali") as archive:
            for stretches in aligner.align(corpus, output.scratch, workers, tally):
                utterance, item = stretches[0].utterance, stretches[0].item
                recordings[utterance.recording] += [each._replace(alignment=np.empty(0)) for each in stretches]
                if utterance.id not in tally.failed:
                    archive.write(utterance.id, np.concatenate([s.alignment for s in stretches if s.edges[-1]]).ravel())
                if item and item.id == utterance.id:
                    whole.append(item)
        write_transforms(output, replace(corpus, items=whole))
        tally.finish(output)
        verdicts = write_labels(output, recordings, trained.lexicon, settings)
        if settings.confidence:
            write_table(output.path("utterances.csv"), Verdict._fields, verdicts)
            write_table(output.path("suspects.csv"), Verdict._fields, (each for each in verdicts if each.problem))
    if suspects := [verdict for verdict in verdicts if verdict.problem]:
        log.warning(
            "%d of %d alignments are suspect (listed in %s); the worst is %s: %s",
            *(len(suspects), len(verdicts), out / "suspects.csv", suspects[0].utterance, suspects[0].problem),
        )
