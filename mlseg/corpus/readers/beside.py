"""Which transcript belongs to which recording, and the utterances that the two give."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mlseg.corpus.readers.channels import tier_channels
from mlseg.corpus.readers.files import AUDIO, by_stem, folded
from mlseg.features.audio import audio_info
from mlseg.formats.datadir import Line, Utterance, channel_label, on_channel
from mlseg.formats.keyed import Report
from mlseg.formats.manifest import lists_transcripts, table_columns
from mlseg.formats.notes import split_words
from mlseg.formats.transcripts import (
    SUFFIXES,
    Passage,
    Tiers,
    choose_tiers,
    is_alignment,
    is_transcript,
    layered_tiers,
    read_transcript,
)
from mlseg.formats.turns import Turn, find_turns, is_generic
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import folder_ledger
from mlseg.runtime.once import notice

Pairs = dict[Path, Path | None]  # each recording's transcript

_DOCUMENTS = (".doc", ".odt", ".pages", ".pdf", ".rtf")
_LANGUAGE_TAG = re.compile(r"(.+)\.[a-z]{2,3}(?:-\w+)?\.(?:srt|vtt)")  # as in talk.en.srt


class _Span(NamedTuple):
    start: float
    end: float
    text: str
    tier: str
    channel: int | None


def _saying(utterance: Utterance, turns: Sequence[Turn]) -> Utterance:
    """With these turns as its words. It has no speaker of its own if they are several people's."""
    tokens = [split_words(turn.text) for turn in turns]
    lines = tuple(Line(turn.speaker, len(own)) for turn, own in zip(turns, tokens, strict=True))
    speaker = turns[0].speaker if len({turn.speaker for turn in turns}) == 1 else ""
    return replace(utterance, speaker=speaker, words=tuple(chain(*tokens)), lines=lines if len(lines) > 1 else ())


def _timed(whole: Utterance, tiers: Tiers, wanted: Sequence[str]) -> list[Utterance]:
    """The intervals of the tiers that hold transcripts, in order of time."""
    audio, path = Path(whole.audio), Path(whole.transcript)
    chosen = choose_tiers(path, tiers, wanted)
    spoken = {name: tier for name, tier in tiers.intervals.items() if tier and not tiers.objections.get(name)}
    channels = tier_channels(audio, spoken | chosen)
    own = {name: {each for each in channels[name] if each is not None} for name in chosen}
    for name, other in () if wanted else layered_tiers(chosen):
        are_two_people = tiers.is_by_speaker(name, other)
        if not are_two_people and (not own[name] or not own[other] or own[name] == own[other]):
            raise MlsegError(
                f"{path}: the tiers `{name}` and `{other}` label the same speech; name the transcripts with --tiers"
            )
    for name in chosen:
        for channel in map(channel_label, own[name]):
            speech = f"the tier `{name}`" if name else "the labelled speech"
            notice("tiers on one channel", f"{audio}: {speech} is read from channel {channel}, where it is louder")
    spans = [_Span(*span, name, on) for name in chosen for span, on in zip(chosen[name], channels[name], strict=True)]
    spans.sort(key=lambda span: span[:4])
    turns = find_turns([span.text for span in spans]) if len(chosen) == 1 else []
    if len({turn.speaker for own in turns for turn in own} - {""}) < 2:  # or else one tier has both sides, with labels
        turns = [[Turn(tiers.speaker(span.tier), span.text)] for span in spans]
    return [
        on_channel(_saying(replace(whole, id=f"{whole.id}-{number:04}", start=max(start, 0), end=end), own), channel)
        for number, ((start, end, _, _, channel), own) in enumerate(zip(spans, turns, strict=True), 1)
        if own
    ]


def _seconds(whole: Utterance) -> float:
    try:
        return audio_info(whole).seconds
    except MlsegError:
        return 0.0  # reported when its turn comes to be read


def _untimed(whole: Utterance, passages: Sequence[Passage]) -> list[Utterance]:
    utterances = []
    seconds = _seconds(whole) if any(passage.end for passage in passages) else 0.0
    for number, (start, end, turns) in enumerate(passages, 1):
        key = whole.id if len(passages) == 1 else f"{whole.id}-{number:04}"
        utterances.append(
            _saying(replace(whole, id=key, start=start, end=end if end and end < seconds else None), turns)
        )
    counts = Counter(turn.speaker for passage in passages for turn in passage.turns)
    for name, count in counts.items():
        if name and count == 1 and not is_generic(name) and (len(counts) == 1 or max(counts.values()) > 2):
            notice("speakers with one line", f"{whole.transcript}: `{name}` is taken for a speaker, who has one line")
    return utterances


def read_beside(audio: Path, key: str, path: Path, tiers: Sequence[str]) -> list[Utterance]:
    """A recording's utterances. Their speakers are as the transcript names them, and empty where it does not."""
    whole, found = Utterance(key, "", key, str(audio), transcript=str(path)), read_transcript(path, audio, bool(tiers))
    return _timed(whole, found, tiers) if isinstance(found, Tiers) else _untimed(whole, found)


def pair(files: Sequence[Path], unmatched: Report, tiers: Sequence[str] = ()) -> tuple[Pairs, list[Path]]:
    """One folder's recordings, each with its transcript; and the transcripts that are left.

    A TextGrid with phones gives way to any other transcript, unless `tiers` are asked for.
    """
    written = list(filter(is_transcript, files))
    rivals = Counter(path.stem for path in written)
    written = [path for path in written if tiers or rivals[path.stem] == 1 or not is_alignment(path)]
    texts, recordings = (
        by_stem(written, SUFFIXES, unmatched),
        by_stem(files, AUDIO, unmatched),
    )
    loose = {folded(stem): path for stem, path in texts.items()}
    tagged = [(folded(match[1]), path) for path in texts.values() if (match := _LANGUAGE_TAG.fullmatch(path.name))]
    uses, languages = Counter(map(folded, recordings)), Counter(stem for stem, _ in tagged)
    loose = {stem: path for stem, path in tagged if languages[stem] == 1} | loose
    pairs = {}
    for stem, audio in recordings.items():
        alike = loose.get(folded(stem)) if uses[folded(stem)] == 1 else None
        pairs[audio] = texts.get(stem) or alike or loose.get(folded(audio.name))
    return pairs, sorted(set(texts.values()) - set(pairs.values()))


def _by_folded_stem(recordings: Iterable[Path]) -> dict[str, list[Path]]:
    groups = defaultdict(list)
    for audio in recordings:
        groups[folded(audio.stem)].append(audio)
    return groups


def _links(path: Path) -> list[Path]:
    if path.suffix.lower() != ".eaf":
        return []
    from mlseg.formats.elan import linked_media

    return linked_media(path)


def _linked_recording(path: Path, present: dict[str, list[Path]]) -> Path | None:
    """An ELAN file's recording: where its link says, or else the one of that stem among those `present`."""
    for link in _links(path):
        alike = present.get(folded(link.stem), [])
        if near := [audio for audio in alike if audio.parent == path.parent]:
            return near[0]
        if link.suffix.lower() in AUDIO and os.path.isfile(link):
            return next((audio for audio in alike if os.path.samefile(audio, link)), link)
        if len(alike) == 1:
            return alike[0]
    return None


def follow_links(pairs: Pairs, spare: Sequence[Path], unmatched: Report) -> None:
    """Add the ELAN files that are not named as their recordings are. The other `spare` transcripts are unmatched."""
    present = _by_folded_stem(pairs)
    for path in spare:
        is_output = path.parent.name == "elan" and folder_ledger(path.parent.parent, "align").exists()
        try:
            audio = None if is_output else _linked_recording(path, present)
        except MlsegError as error:
            unmatched(str(error))
            continue
        if audio is None:
            unmatched(f"{path}: there is no audio file of this name beside it")
        elif other := pairs.get(audio):
            unmatched(f"{path}: its recording, {audio.name}, has the transcript {other.name}")
        else:
            pairs[audio] = path


def _neighbours(path: Path) -> list[Path]:
    return sorted(each for each in path.parent.iterdir() if not each.name.startswith(".") and not each.is_dir())


def named_pair(source: Path, tiers: Sequence[str] = ()) -> tuple[Path, Path | None] | None:
    """The recording and its transcript, if either is named in place of a folder. None for a folder or a table."""
    path, suffix = source.absolute(), source.suffix.lower()
    if suffix in _DOCUMENTS and source.is_file():
        raise MlsegError(f"{source}: save this transcript as .docx, or as plain text")
    if suffix not in (*AUDIO, *SUFFIXES) or source.is_dir():
        return None
    source.stat()  # a missing file is reported as such
    if suffix in AUDIO:
        others = [each for each in _neighbours(path) if each.suffix.lower() not in AUDIO]
        own = [each for each in others if folded(each.name).startswith(f"{folded(path.stem)}.")]
        pairs, _ = pair([path, *own], partial(notice, "files left out"), tiers)
        follow_links(
            pairs, [each for each in others if each.suffix.lower() == ".eaf" and not pairs[path]], lambda _: None
        )
        return path, pairs[path]
    if (suffix == ".tsv" and not is_transcript(path)) or (suffix in (".txt", ".lab") and lists_transcripts(path)):
        return None
    present = list(by_stem(_neighbours(path), AUDIO, lambda _: None).values())
    alike = [audio for audio, text in pair([path, *present], lambda _: None)[0].items() if text]
    stems = _by_folded_stem(present)
    if audio := next(iter(alike or stems.get(folded(path.stem), [])), None) or _linked_recording(path, stems):
        return audio, path
    if suffix in (".txt", ".lab") and "audio" in table_columns(path):
        return None
    if len(present) != 1 or _links(path):
        name = next((link.name for link in _links(path)), f"{path.stem}.wav")
        raise MlsegError(f"{source}: found no recording for this transcript; put one beside it, called {name}")
    notice("recordings of another name", f"{source}: its recording is taken to be {present[0].name}, the only one here")
    return present[0], path
