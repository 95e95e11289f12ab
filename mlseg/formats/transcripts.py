"""The transcript that lies beside a recording: plain text, Word, subtitles, or tiers with exact times."""

import itertools
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.formats import fave, subtitles
from mlseg.formats.datadir import as_id
from mlseg.formats.manifest import table_columns
from mlseg.formats.phone_tiers import named_phone_tiers, spoken, transcript_tiers
from mlseg.formats.textgrid import Interval, read_textgrid
from mlseg.formats.turns import Turn, find_turns
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.text import numbered_lines, read_lines, read_text

# Where a recording has several, the earliest wins.
SUFFIXES = (".textgrid", ".eaf", ".lab", ".txt", ".tsv", ".docx", ".vtt", ".srt", ".json")

_SECONDS = r' *"?(-?\d+(?:[.,]\d+)?(?:[eE][-+]?\d\d?)?)"? *'
_AUDACITY = re.compile(rf'{_SECONDS}\t{_SECONDS}(?:\t(?:"([^"]*)"|(.*)))?')
_FREQUENCIES = re.compile(r"\\\t[-\d.,]+\t[-\d.,]+")
# Two times and then words, as other programs and spreadsheets write labels; or HTK's and TIMIT's whole numbers; or
# FAVE's rows without their tabs.
_TIMED = re.compile(
    r'(?:"?\d[\d:]*+(?:[.,]\d++){1,3}"?[\s,;]+){2}\S*[^\W\d]|\d+\s+\d{5,}\s+\S*[^\W\d]'
    r'|(?:[^,;|]{1,40}[,;|]){1,2}(?:"?\d[\d:]*+(?:[.,]\d++)?"?[,;|]){2}"?[^\s\d]'
    r"|(?:\S+\s+){2,3}(?:\d+\.\d\d+\s+){2}[^\s\d]"
)
_FOREIGN = re.compile(r"\{\\rtf|#!MLF!#|File type = |.*\d:\d\d[.,]\d+ --> ")
# Toolbox's short markers count only in small letters, since in capitals they may be someone's initials.
_OTHER_USE = re.compile(
    r"(?i)(?<![a-z])(?:translations?|tradu[cz][a-zçãó]*|übersetzung|(?-i:ft[a-z]?|gls|nt)|gloss(?:es)?|notes?"
    r"|comments?|noises?|background|style|gestures?|gaze|title|segnum|topics?)(?![a-z])"
)
_NOBODY = re.compile(r"(?i)default|tx|text|transcript(?:ion)?|utterances?")  # names for a tier, and not for its speaker
_LAYERED_SHARE = 0.9
_HEAD_LINES = 5
_MOST_TIERS = 4  # of one speaker; with more ids than that, they are the rows' own
_PAUSE = 0.3  # seconds
_MARGIN = 5.0  # seconds by which a rough time may be out; set by judgement


class Tiers(NamedTuple):
    """Text with exact times. Each field is by the tier's name."""

    intervals: dict[str, list[Interval]]
    speakers: dict[str, str]  # where the file has a field for them
    objections: dict[str, str]  # why a tier is not read unless it is asked for

    def speaker(self, name: str) -> str:
        return self.speakers.get(name, name)

    def is_by_speaker(self, *names: str) -> bool:
        """Whether the file says that these tiers are different people's."""
        return len({self.speakers[name] for name in names if name in self.speakers}) == len(names)


class Passage(NamedTuple):
    """Lines that are said somewhere between two times. The end may be past the recording's."""

    start: float
    end: float | None
    turns: list[Turn]


def file_beside(audio: Path, suffix: str) -> Path | None:
    names = (stem + each for stem in (audio.stem, audio.name) for each in (suffix, suffix.lower(), suffix.upper()))
    return next((path for name in names if os.path.isfile(path := audio.with_name(name))), None)


def textgrid_beside(audio: Path) -> Path | None:
    return file_beside(audio, ".TextGrid")


def _shared_seconds(first: Sequence[Interval], second: Sequence[Interval]) -> float:
    edges = sorted(edge for start, end, _ in (*first, *second) for edge in ((start, 1), (end, -1)))
    depths = itertools.accumulate(step for _, step in edges)
    return sum(b[0] - a[0] for (a, b), depth in zip(itertools.pairwise(edges), depths, strict=False) if depth > 1)


def layered_tiers(tiers: dict[str, list[Interval]]) -> Iterator[tuple[str, str]]:
    """The pairs of tiers that seem to label the same speech, as words and phones do."""
    for (name, tier), (other, rival) in itertools.combinations(tiers.items(), 2):
        shorter = min(sum(end - start for start, end, _ in each) for each in (tier, rival))
        if _shared_seconds(tier, rival) > _LAYERED_SHARE * shorter:
            yield name, other


def choose_tiers(path: Path, tiers: Tiers, wanted: Sequence[str]) -> dict[str, list[Interval]]:
    """The tiers that are `wanted`, by their own names or their speakers'; or else all that may hold transcripts.

    The log names the others.
    """
    names = {as_id(name).casefold() for name in wanted}

    def objection(name: str) -> str:
        if not tiers.intervals[name]:
            return "it has no labelled interval"
        if not name or as_id(name).casefold() in names:
            return ""
        if names and as_id(tiers.speaker(name)).casefold() not in names:
            return "it is not among --tiers"
        return tiers.objections.get(name, "")

    chosen = {name: tier for name, tier in tiers.intervals.items() if not objection(name)}
    if not chosen and (labelled := ", ".join(name for name, tier in tiers.intervals.items() if tier)):
        cause = "is among --tiers" if names else "seems to be a transcript; name one with --tiers"
        raise MlsegError(f"{path}: none of its tiers ({labelled}) {cause}")
    for name in tiers.intervals:
        if name and name not in chosen:
            notice("unused tiers", f"{path}: the tier `{name}` is not used, since {objection(name)}")
    return chosen


def _audacity_labels(path: Path, lines: list[tuple[int, str]]) -> list[Interval] | None:
    """None if the lines are not labels. A line that starts with a backslash gives a label's frequencies."""
    matches = {number: _AUDACITY.fullmatch(line) for number, line in lines if not _FREQUENCIES.fullmatch(line)}
    found = [match for match in matches.values() if match]
    # Whole numbers alone would be samples or HTK's units, not seconds.
    if all((match[1] + match[2]).isdecimal() for match in found):
        return None
    labels = []
    for number, match in matches.items():
        if not match:
            raise MlsegError(f"{path}:{number}: expected a label like the others: START, END and the words, with tabs")
        start, end = (float(time.replace(",", ".")) for time in match.groups()[:2])
        if (text := match[3] or match[4]) and start < end:
            labels.append((start, end, text))
        else:
            reason = "it has no length" if text else "it has no words"
            notice("unused labels", f"{path}:{number}: this label is not used, since {reason}")
    return labels


def _passages(cues: list[subtitles.Cue]) -> list[Passage]:
    """Rough times serve only to leave out long stretches with no words, so that they cut off no word."""
    cues = sorted(cues, key=lambda cue: cue.start)
    lines, speakers = [line for cue in cues for line in cue.lines], [cue.speaker for cue in cues for _ in cue.lines]
    found, passages, reach = iter(find_turns(lines, speakers)), list[Passage](), 0.0
    for cue in cues:
        turns = itertools.chain.from_iterable(itertools.islice(found, len(cue.lines)))
        for speaker, own in itertools.groupby(turns, lambda turn: turn.speaker):
            if not passages or cue.start > reach + 2 * _MARGIN:
                passages.append(Passage(max(0.0, round(cue.start - _MARGIN, 3)), None, []))
            reach = max(reach, cue.start, cue.end)
            passages[-1].turns.append(Turn(speaker, " ".join(turn.text for turn in own)))
            passages[-1] = passages[-1]._replace(end=round(reach + _MARGIN, 3) if reach < math.inf else None)
    return passages


def _whole(lines: Sequence[str]) -> list[Passage]:
    turns = list(itertools.chain.from_iterable(find_turns(lines)))
    return [Passage(0.0, None, turns)] if turns else []


def _other_use(name: str) -> str:
    return "its name suggests something other than speech" if _OTHER_USE.search(name) else ""


def is_alignment(path: Path) -> bool:
    """Whether this is a TextGrid with phones."""
    try:
        return path.suffix.lower() == ".textgrid" and bool(named_phone_tiers(read_textgrid(path).tiers))
    except MlsegError:
        return False


def _phrases(tier: Sequence[Interval], duration: float) -> list[Interval]:
    """Aligned words or sentences, joined where no pause divides them, and with room for their edges to move."""
    phrases: list[Interval] = []
    for start, end, text in spoken(tier):
        if phrases and start - phrases[-1][1] < _PAUSE:
            start, _, before = phrases.pop()
            text = f"{before} {text}"
        phrases.append((start, end, text))
    return [(round(a - _PAUSE / 2, 4), max(b, min(round(b + _PAUSE / 2, 4), duration)), text) for a, b, text in phrases]


def _read_grid(path: Path, as_named: bool) -> Tiers:
    duration, found = read_textgrid(path)
    tiers = {name: [entry for entry in tier if entry[0] < entry[1]] for name, tier in found.items()}
    if as_named or not named_phone_tiers(tiers):
        return Tiers(tiers, {}, {})
    texts = transcript_tiers(tiers)
    speakers = {name: speaker for name, speaker in texts.items() if speaker != name}
    return Tiers(
        {name: _phrases(tiers[name], duration) if name in speakers else tiers[name] for name in texts}, speakers, {}
    )


def _read_elan(path: Path, audio: Path) -> Tiers:
    from mlseg.formats.elan import read_tiers

    found, tiers = read_tiers(path, audio), Tiers({}, {}, {})
    is_fave = any(fave.has_markup(text) for tier in found.values() for _, _, text in tier.intervals)
    for name, (speaker, intervals, objection) in found.items():
        said = ((start, end, fave.without_markup(text) if is_fave else text) for start, end, text in intervals)
        tiers.intervals[name] = [entry for entry in said if entry[0] < entry[1] and entry[2]]
        if speaker:
            tiers.speakers[name] = speaker
        tiers.objections[name] = objection or _other_use(name)
    used = [name for name, tier in tiers.intervals.items() if tier and not tiers.objections[name]]
    if len(used) == 1 and _NOBODY.fullmatch(used[0]):
        tiers.speakers.setdefault(used[0], "")
    return tiers


def _read_fave(path: Path, text: str) -> Tiers:
    tiers = Tiers({}, {}, {})
    rows = fave.read_rows(path, text)
    pairs = {(row.tier, row.speaker.casefold()) for row in rows}
    names, ids = Counter(tier for tier, _ in pairs), Counter(speaker for _, speaker in pairs)
    for row in rows:
        name = row.tier if names[row.tier] == 1 and ids[row.speaker.casefold()] <= _MOST_TIERS else row.speaker
        tiers.intervals.setdefault(name, []).append((row.start, row.end, row.text))
        tiers.speakers.setdefault(name, row.speaker)
        tiers.objections[name] = _other_use(name)
    return tiers


def is_transcript(path: Path) -> bool:
    """Most kinds are known by their extension. JSON and TSV files have other uses too."""
    if (suffix := path.suffix.lower()) == ".tsv":
        try:
            return "audio" not in table_columns(path) and fave.is_fave(read_lines(path, "replace")[:50])
        except MlsegError, OSError:
            return False
    return subtitles.is_whisper(path) if suffix == ".json" else suffix in SUFFIXES and not path.name.startswith("~$")


def read_transcript(path: Path, audio: Path, as_named: bool = False) -> Tiers | list[Passage]:
    """Tiers if the file's times are exact, and passages if they are rough or missing. Audacity's tier has no name.

    With `as_named`, the user is choosing the tiers, so those of an alignment are left as they are.
    """
    if (suffix := path.suffix.lower()) == ".textgrid":
        return _read_grid(path, as_named)
    if suffix == ".eaf":
        return _read_elan(path, audio)
    if suffix == ".json":
        return _passages(subtitles.read_whisper(path))
    if suffix == ".docx":
        from mlseg.formats.word import read_document

        text = "\n".join(read_document(path))
    else:
        text = read_text(path)
    numbered = numbered_lines(text)
    lines = [line for _, line in numbered]
    if suffix in (".srt", ".vtt") or any(map(subtitles.TIMING.fullmatch, lines[:_HEAD_LINES])):
        return _passages(subtitles.read_subtitles(path, text))
    if (labels := _audacity_labels(path, numbered)) is not None:
        return Tiers({"": labels}, {}, {})
    if fave.is_fave(numbered):
        return _read_fave(path, text)
    if any(map(_FOREIGN.match, lines[:3])) or 2 * sum(bool(_TIMED.match(line)) for line in lines) >= max(1, len(lines)):
        forms = "plain words, subtitles, a TextGrid, ELAN, or Audacity's or FAVE's rows with tabs"
        raise MlsegError(f"{path}: this has times or markup in it; give {forms}")
    return _whole(lines)
