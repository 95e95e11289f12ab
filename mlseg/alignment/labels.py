"""Alignments as TextGrids, ELAN files and CTM files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from mlseg.alignment.aligner import Stretch
from mlseg.alignment.collection import Collection, elan_name
from mlseg.alignment.division import Pauses
from mlseg.alignment.sources import SourceSettings
from mlseg.alignment.suspects import Verdict, Verdicts, judge
from mlseg.alignment.tiers import SpeakerTiers, speaker_tiers
from mlseg.features.audio import audio_info
from mlseg.formats.ctm import ctm_line
from mlseg.formats.datadir import Utterance
from mlseg.formats.spoken import Label, label_tiers
from mlseg.formats.streams import is_command
from mlseg.formats.textgrid import Interval, Tier, read_tiers, write_textgrid
from mlseg.formats.transcripts import file_beside
from mlseg.language.lexicon import Lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.settings import about

_SHORTEST_MARK = 0.05  # seconds


class AlignSettings(SourceSettings, frozen=True, kw_only=True):
    pauses: Annotated[
        Pauses, about("Where a pause may come: between any words, at punctuation and line ends, or at the ends.")
    ] = "anywhere"
    textgrids: Annotated[bool, about("Write a TextGrid for each recording.")] = True
    elan: Annotated[
        bool | None, about("Write an ELAN file for each recording.  [default: for those transcribed in ELAN]")
    ] = None
    confidence: Annotated[bool, about("Judge each phone, word and utterance, and list the suspects.")] = True


def _prefixed(spoken: dict[str, SpeakerTiers]) -> list[tuple[str, str, SpeakerTiers]]:
    """Each speaker, what their tiers' names start with, and the tiers."""
    return [(speaker, f"{speaker} - " * (len(spoken) > 1), own) for speaker, own in spoken.items()]


def _marks(suspects: Sequence[Verdict]) -> dict[str, list[Interval]]:
    """By recording. Words that were not aligned are given, since no other tier has them."""
    marks = defaultdict(list)
    for row in sorted(suspects, key=lambda row: row.start):
        text = f"{row.problem}: {row.text}" if row.text and not row.worst_word else row.problem
        marks[row.recording].append((row.start, row.end, text))
    return marks


def _visible(marks: Sequence[Interval], end: float) -> list[Interval]:
    """Words that were not said take no time, but an interval must have some."""
    starts = (max(0.0, min(start, end - _SHORTEST_MARK)) for start, _, _ in marks)
    return [
        (start, max(last, start + _SHORTEST_MARK), text) for start, (_, last, text) in zip(starts, marks, strict=True)
    ]


def _write_grid(
    path: Path, whole: Utterance, end: float, spoken: dict[str, SpeakerTiers], marks: Sequence[Interval], judged: bool
) -> None:
    kept: Sequence[Tier] = ()
    source = Path(whole.transcript)
    if whole.audio and not is_command(whole.audio):
        try:
            end = audio_info(replace(whole, start=0.0, end=None)).seconds
            if own := source if source.suffix.lower() == ".textgrid" else file_beside(Path(whole.audio), ".TextGrid"):
                end, kept = read_tiers(own)
        except MlsegError as error:
            log.warning("%s; %s has only the new tiers", error, path.name)
    tiers: dict[str, list[Interval]] = {}
    for _, prefix, own_tiers in _prefixed(spoken):
        tiers |= label_tiers({f"{prefix}words": own_tiers.words, f"{prefix}phones": own_tiers.phones}, judged)
    if not kept or source.suffix.lower() not in ("", ".textgrid"):
        tiers |= {f"{prefix}transcript": own_tiers.transcript for _, prefix, own_tiers in _prefixed(spoken)}
    write_textgrid(path, end, tiers | ({"problems": _visible(marks, end)} if marks else {}), kept)


def _write_elan(
    path: Path, folder: Path, whole: Utterance, end: float, spoken: dict[str, SpeakerTiers], marks: Sequence[Interval]
) -> None:
    from mlseg.formats import elan

    if not whole.audio or is_command(whole.audio):
        log.warning("%s: no ELAN file is written, since there is no audio file to link it to", whole.recording)
        return
    audio, source = Path(whole.audio), Path(whole.transcript)
    own = source if source.suffix.lower() == ".eaf" else file_beside(audio, ".eaf")
    tiers = {}
    for speaker, prefix, (words, phones, sentences) in _prefixed(spoken):
        if own is None:
            tiers[f"{prefix}transcript"] = elan.NewTier(speaker, sentences, is_transcript=True)
        tiers[f"{prefix}words"] = elan.NewTier(speaker, [label[:3] for label in words])
        tiers[f"{prefix}phones"] = elan.NewTier(speaker, [label[:3] for label in phones])
    if marks:
        tiers["problems"] = elan.NewTier("", _visible(marks, end))
    elan.write_elan(path, folder, audio, own, tiers)


def write_labels(
    output: Output,
    collection: Collection,
    recordings: dict[str, list[Stretch]],
    lexicon: Lexicon,
    settings: AlignSettings,
) -> Verdicts:
    wholes = {item.id: item.utterance for item in collection.corpus.items}
    every = [stretch for _, stretches in sorted(recordings.items()) for stretch in stretches]
    verdicts = judge([each for each in every if settings.confidence or each.failure], lexicon)
    problems = _marks(verdicts.suspects)
    with (
        output.path("words.ctm").open("w", encoding="utf-8", newline="\n") as words,
        output.path("phones.ctm").open("w", encoding="utf-8", newline="\n") as phones,
    ):
        words.writelines(collection.kept_ctm("words.ctm"))
        phones.writelines(collection.kept_ctm("phones.ctm"))
        for name, stretches in sorted(recordings.items()):
            timed: tuple[list[tuple[str, Label]], ...] = ([], [])
            for stretch in stretches:
                labels = stretch.labels(lexicon)
                for lines, more in zip(timed, labels, strict=True):
                    lines += [(stretch.utterance.channel, label) for label in more]
            for file, lines in zip((words, phones), timed, strict=True):
                for channel, label in sorted(lines):
                    confidence = label.confidence if settings.confidence else None
                    file.write(ctm_line(name, label.start, label.end, label.text, confidence, channel) + "\n")
            whole = wholes[stretches[0].utterance.id]
            as_elan = whole.transcript.lower().endswith(".eaf") if settings.elan is None else settings.elan
            if (settings.textgrids or as_elan) and any(stretch.item for stretch in stretches):
                spoken, marks = speaker_tiers(wholes, stretches, lexicon), problems[name]
                end = max(stretch.times()[-1] for stretch in stretches)
                if settings.textgrids:
                    _write_grid(collection.grid_path(name), whole, end, spoken, marks, settings.confidence)
                if as_elan:
                    _write_elan(
                        collection.grid_path(name, elan_name), output.folder / "elan", whole, end, spoken, marks
                    )
    return verdicts
