from collections import defaultdict
from pathlib import Path

import numpy as np
from msgspec import structs

from mlseg.alignment.aligner import Aligner, Stretch
from mlseg.alignment.collection import Collection
from mlseg.alignment.labels import AlignSettings, write_labels
from mlseg.alignment.learning import Corrected, conventions_for
from mlseg.alignment.sharpening import sharpened
from mlseg.alignment.sources import Dictionary, read_sources
from mlseg.alignment.suspects import Verdict
from mlseg.features.audio import AudioSettings
from mlseg.formats.archive import ArchiveWriter
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers

# The files that hold the results of every input that has been aligned into a folder.
_GATHERED = (
    *("words.ctm", "phones.ctm", "utterances.csv", "suspects.csv"),
    *(f"{archive}.{suffix}" for archive in ("ali", "transforms") for suffix in ("ark", "scp", "seal")),
)


@stage(source="data", writes="out", always_runs=True)
def align(
    data: Path,
    model: Path,
    out: Path,
    *,
    lexicon: Dictionary = None,
    learn_from: Corrected = None,
    settings: AlignSettings,
    workers: Workers,
) -> None:
    """Align transcripts with their audio. DATA is one recording, a folder or table of them, or a data directory.

    MODEL is a model's folder, or `english`, or `any` for any other language. Those two need no training.

    The folder OUT gets a TextGrid for each recording, with any tiers of your own first; words.ctm and phones.ctm;
    suspects.csv, the places most likely to be wrong; utterances.csv, each one's confidence; and the segments in
    ali.ark. A transcript from ELAN also gets a file in elan/. A recording may be hours long, with one transcript.
    What other inputs have put in OUT is kept.

    Example:
      mlseg align interview.wav english aligned
      mlseg align recordings any aligned --lexicon words.txt --learn-from corrected
      mlseg align data/train exp/segmental exp/ali --no-textgrids --no-confidence
    """
    tally = Tally("align")
    recordings: dict[str, list[Stretch]] = defaultdict(list)
    with Output(out, "align", structs.replace(settings, allow_pipes=False), additive=True) as output:
        for name in _GATHERED:
            output.supersede(name)
            output.path(name)
        conventions = conventions_for(learn_from, model, lexicon, settings, output, workers)
        trained, corpus = read_sources(data, model, lexicon, settings, output, workers, tally)
        collection = Collection(output, "align", corpus)
        corpus = collection.corpus
        aligner, whole = Aligner(trained, settings.beam, settings.confidence, settings.pauses), []
        with ArchiveWriter(output, "ali") as archive:
            for key, alignment in collection.kept_entries("ali.ark"):
                archive.write(key, alignment)
            aligned = aligner.align(corpus, output.scratch, workers, tally)
            audio = AudioSettings(settings.channel, settings.allow_pipes)
            for stretches in sharpened(aligned, trained.lexicon.phones, conventions, audio, workers):
                utterance, item = stretches[0].utterance, stretches[0].item
                recordings[utterance.recording] += [each._replace(alignment=np.empty(0)) for each in stretches]
                if utterance.id not in tally.failed:
                    archive.write(utterance.id, np.concatenate([s.alignment for s in stretches if s.edges[-1]]).ravel())
                if item and item.id == utterance.id:
                    whole.append(item)
        collection.write_transforms(whole)
        tally.finish(output)
        verdicts, suspects = write_labels(output, collection, recordings, trained.lexicon, settings)
        if not settings.confidence:
            verdicts, suspects = [], []
        header = Verdict._fields * settings.confidence
        collection.write_table("utterances.csv", header, verdicts, order="confidence")
        collection.write_table("suspects.csv", header, suspects, order="confidence")
    if suspects:
        log.warning(
            "suspect places: %d (listed in %s); the worst is in %s at %.1f s: %s",
            *(len(suspects), out / "suspects.csv", suspects[0].utterance, suspects[0].start, suspects[0].problem),
        )
