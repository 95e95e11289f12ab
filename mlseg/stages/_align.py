from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import structs

from mlseg.features.audio import audio_info
from mlseg.formats.archive import ArchiveWriter
from mlseg.formats.ctm import ctm_line
from mlseg.formats.datadir import Utterance, file_name, is_command
from mlseg.formats.spoken import Label, label_tiers
from mlseg.formats.table import write_table
from mlseg.formats.textgrid import Interval, Tier, read_tiers, write_textgrid
from mlseg.formats.transcripts import textgrid_beside
from mlseg.language.lexicon import Lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import Tally, log
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.runtime.workers import Workers
from mlseg.search.aligner import Aligner, Stretch
from mlseg.search.suspects import Verdict, judge
from mlseg.stages._sources import Dictionary, SourceSettings, read_sources
from mlseg.training.store import write_transforms

_TIERS = ("words", "phones")


class AlignSettings(SourceSettings, frozen=True, kw_only=True):
    textgrids: Annotated[bool, about("Write a TextGrid for each recording.")] = True
    confidence: Annotated[bool, about("Judge each phone, word and utterance, and list the suspects.")] = True


def _write_grid(
    path: Path, utterance: Utterance, end: float, spoken: dict[str, list[list[Label]]], judged: bool
) -> None:
    """`spoken` has each speaker's words and phones."""
    kept: Sequence[Tier] = ()
    if utterance.audio and not is_command(utterance.audio):
        try:
            end = audio_info(replace(utterance, start=0.0, end=None)).seconds
            if own := textgrid_beside(Path(utterance.audio)):
                end, kept = read_tiers(own)
        except MlsegError as error:
            log.warning("%s; %s has only the new tiers", error, path.name)
    tiers: dict[str, list[Interval]] = {}
    for speaker, both in sorted(spoken.items()):
        names = [f"{speaker} - " * (len(spoken) > 1) + tier for tier in _TIERS]
        tiers |= label_tiers(dict(zip(names, both, strict=True)), judged)
    write_textgrid(path, end, tiers, kept)


def _write_labels(
    output: Output, recordings: dict[str, list[Stretch]], lexicon: Lexicon, settings: AlignSettings
) -> list[Verdict]:
    verdicts = []
    with (
        output.path("words.ctm").open("w", encoding="utf-8", newline="\n") as words,
        output.path("phones.ctm").open("w", encoding="utf-8", newline="\n") as phones,
    ):
        for name, stretches in sorted(recordings.items()):
            spoken: dict[str, list[list[Label]]] = defaultdict(lambda: [[], []])
            for stretch in stretches:
                labels = stretch.labels(lexicon)
                for tier, more in zip(spoken[stretch.utterance.speaker], labels, strict=True):
                    tier += more
                if settings.confidence and (stretch.item or stretch.failure):
                    verdicts.append(judge(stretch, labels[0]))
            for file, tiers in zip((words, phones), zip(*spoken.values(), strict=True), strict=True):
                file.writelines(
                    ctm_line(name, *label[: 3 + settings.confidence]) + "\n" for label in sorted(chain(*tiers))
                )
            if settings.textgrids and any(stretch.item for stretch in stretches):
                path, end = output.path(f"textgrids/{file_name(name)}.TextGrid"), max(s.times()[-1] for s in stretches)
                _write_grid(path, stretches[0].utterance, end, spoken, settings.confidence)
    return sorted(verdicts, key=lambda verdict: verdict.confidence)


@stage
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
        verdicts = _write_labels(output, recordings, trained.lexicon, settings)
        if settings.confidence:
            write_table(output.path("utterances.csv"), Verdict._fields, verdicts)
            write_table(output.path("suspects.csv"), Verdict._fields, (each for each in verdicts if each.problem))
    if suspects := [verdict for verdict in verdicts if verdict.problem]:
        log.warning(
            "%d of %d alignments are suspect (listed in %s); the worst is %s: %s",
            *(len(suspects), len(verdicts), out / "suspects.csv", suspects[0].utterance, suspects[0].problem),
        )
