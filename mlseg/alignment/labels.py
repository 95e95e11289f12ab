"""Alignments as TextGrids and CTM files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from mlseg.alignment.aligner import Stretch
from mlseg.alignment.collection import Collection
from mlseg.alignment.sources import SourceSettings
from mlseg.alignment.suspects import Verdict, judge
from mlseg.features.audio import audio_info
from mlseg.formats.ctm import ctm_line
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label, label_tiers
from mlseg.formats.streams import is_command
from mlseg.formats.textgrid import Interval, Tier, read_tiers, write_textgrid
from mlseg.formats.transcripts import textgrid_beside
from mlseg.language.lexicon import Lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import about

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


def write_labels(
    output: Output,
    collection: Collection,
    recordings: dict[str, list[Stretch]],
    lexicon: Lexicon,
    settings: AlignSettings,
) -> list[Verdict]:
    verdicts = []
    with (
        output.path("words.ctm").open("w", encoding="utf-8", newline="\n") as words,
        output.path("phones.ctm").open("w", encoding="utf-8", newline="\n") as phones,
    ):
        words.writelines(collection.kept_ctm("words.ctm"))
        phones.writelines(collection.kept_ctm("phones.ctm"))
        for name, stretches in sorted(recordings.items()):
            spoken: dict[str, list[list[Label]]] = defaultdict(lambda: [[], []])
            timed: tuple[list[tuple[str, Label]], ...] = ([], [])
            for stretch in stretches:
                labels = stretch.labels(lexicon)
                for tier, lines, more in zip(spoken[stretch.utterance.speaker], timed, labels, strict=True):
                    tier += more
                    lines += [(stretch.utterance.channel, label) for label in more]
                if settings.confidence and (stretch.item or stretch.failure):
                    verdicts.append(judge(stretch, labels[0]))
            for file, lines in zip((words, phones), timed, strict=True):
                for channel, label in sorted(lines):
                    confidence = label.confidence if settings.confidence else None
                    file.write(ctm_line(name, label.start, label.end, label.text, confidence, channel) + "\n")
            if settings.textgrids and any(stretch.item for stretch in stretches):
                path, end = collection.grid_path(name), max(s.times()[-1] for s in stretches)
                _write_grid(path, stretches[0].utterance, end, spoken, settings.confidence)
    return sorted(verdicts, key=lambda verdict: verdict.confidence)
