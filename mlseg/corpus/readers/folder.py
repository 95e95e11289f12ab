"""Anyone's own recordings: a folder with a transcript beside each, or a table that lists them."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from mlseg.corpus.readers import FolderSettings
from mlseg.corpus.readers.beside import Pairs, follow_links, named_pair, pair, read_beside
from mlseg.corpus.readers.channels import table_channels
from mlseg.corpus.readers.files import AUDIO, by_stem, find_audio, folded, walk
from mlseg.features.audio import utterances_from_files
from mlseg.formats.datadir import Utterance, as_id, channel_label, distinct_ids, on_channel, read_data
from mlseg.formats.keyed import Report
from mlseg.formats.manifest import lists_transcripts, read_manifest
from mlseg.formats.notes import split_words
from mlseg.formats.transcripts import is_transcript
from mlseg.formats.turns import is_generic
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log

MANIFESTS = (".csv", ".tsv")
_BEFORE_TABLES = (".textgrid", ".lab", ".txt")
_COMMON_VOICE = "validated.tsv"  # its train, dev and test tables are parts of this one
_LEFT_OUT = "files or rows left out"


def speaker_of(audio: Path, key: str, source: Path, settings: FolderSettings) -> str:
    if settings.speaker == "file" or source == audio:
        return key
    if settings.speaker == "prefix":
        return as_id(re.split(r"(?<=.)[-_ ]", audio.stem)[0])
    inside = audio.parent.relative_to(source).parts if audio.is_relative_to(source) else audio.parent.parts[-1:]
    return as_id("-".join(inside if settings.speaker != "one" else ()) or source.resolve().name or "speaker")


def _names(utterances: Iterable[Utterance]) -> set[str]:
    return {name for each in utterances for name in (each.speaker, *(line.speaker for line in each.lines)) if name}


def _with_speakers(utterances: list[Utterance], owner: str, ids: dict[str, str]) -> list[Utterance]:
    """With ids in place of the names that a transcript gives. What it gives to no one is the `owner`'s."""
    renamed = []
    for each in utterances:
        own = each.recording if _names([each]) else owner  # the utterance as a whole may be several people's
        lines = tuple(line._replace(speaker=ids.get(line.speaker, own)) for line in each.lines)
        renamed.append(replace(each, speaker=ids.get(each.speaker, own), lines=lines))
    return renamed


def _read_pairs(pairs: Pairs, source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    found: dict[Path, list[Utterance]] = {}
    transcribed = any(pairs.values())
    for (audio, text), key in zip(pairs.items(), distinct_ids(list(pairs)), strict=True):
        if not transcribed:
            found[audio] = [Utterance(key, "", key, str(audio))]
        elif own := text and read_beside(audio, key, text, settings.tiers):
            found[audio] = own
        else:
            unmatched(f"{text}: it is empty" if text else f"{audio}: there is no transcript beside it")
    uses = Counter(name for own in found.values() for name in _names(own))
    utterances = []
    for audio, own in found.items():
        owner, names, key = speaker_of(audio, own[0].recording, source, settings), _names(own), own[0].recording
        is_named = settings.speaker is not None or source in audio.parent.parents
        if settings.speaker == "one" or (is_named and len(names) == 1):
            ids = dict.fromkeys(names, owner)
        elif is_named:
            ids = {name: f"{owner}-{as_id(name)}" for name in names}
        else:
            is_shared = not own[0].transcript.lower().endswith(".textgrid")
            ids = {n: f"{key}-" * (is_shared and uses[n] > 1 and is_generic(n)) + as_id(n) for n in names}
        named = _with_speakers(own, owner, ids)
        utterances += [replace(each, speaker=owner) for each in named] if settings.speaker == "one" else named
    return utterances


def _choose_table(source: Path, tables: list[Path]) -> Path | None:
    """The table to read a folder through, when no recording has a transcript beside it."""
    at_top = [table for table in tables if table.parent == source]
    listings = list(filter(lists_transcripts, at_top)) or list(filter(lists_transcripts, tables))
    listings = [table for table in listings if table.name == _COMMON_VOICE] or listings
    if len(listings) > 1:
        names = ", ".join(str(table.relative_to(source)) for table in listings[:8])
        raise MlsegError(f"{source}: several tables list recordings ({names}); name one of them in place of the folder")
    return listings[0] if listings else at_top[0] if len(at_top) == 1 else None


def _read_folder(source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    pairs: Pairs = {}
    tables, spare = [], []
    for files in walk(source, unmatched):
        own, left = pair(files, unmatched, settings.tiers)
        pairs |= own
        spare += left
        for path in files:
            if path.suffix.lower() not in AUDIO and not is_transcript(path):
                if path.suffix.lower() in MANIFESTS:
                    tables.append(path)
                else:
                    unmatched(f"{path}: its extension is not that of a recording, a transcript or a table")
    follow_links(pairs, spare, unmatched)
    texts = list(filter(None, pairs.values()))
    # Subtitles and the like may merely have come with the recordings that a table transcribes.
    transcribed = any(text.suffix.lower() in _BEFORE_TABLES for text in texts) or (
        bool(texts) and not any(map(lists_transcripts, tables))
    )
    table = None if transcribed else _choose_table(source, tables)
    used = table.name if table else "the transcripts beside the recordings"
    for path in tables:
        if path != table:
            reason = f"this table is passed over for {used}" if table or transcribed else "it lists no transcripts"
            unmatched(f"{path}: {reason}")
    if not table:
        return _read_pairs(pairs, source, settings, unmatched)
    for path in texts:
        unmatched(f"{path}: this transcript is passed over for {used}")
    return _read_manifest(table, settings, unmatched, list(pairs))


def _locate(table: Path, names: Sequence[str], root: Path) -> dict[str, Path]:
    """Each file as written; or with an extension added; or, for a bare name, the only such file in any sub-folder."""
    listing = functools.cache(lambda folder: by_stem(list(folder.glob("*")), AUDIO, lambda _: None))
    everything = functools.cache(lambda: find_audio(root))
    counts = functools.cache(lambda: Counter(folded(audio.stem) for audio in everything()))
    anywhere = functools.cache(lambda: {folded(audio.stem): audio for audio in everything()})

    def locate(name: str) -> Path:
        if os.path.isfile(given := root / os.path.expanduser(name)):
            return given
        if os.path.isfile(given := root / name.replace("\\", "/")):
            return given
        stem = given.stem if given.suffix.lower() in AUDIO else given.name
        if near := listing(given.parent).get(unicodedata.normalize("NFC", stem)):
            return near
        return anywhere()[folded(stem)] if given.parent == root and counts()[folded(stem)] == 1 else given

    files = {name: locate(name) for name in dict.fromkeys(names)}
    if files and not any(map(os.path.isfile, files.values())):
        raise MlsegError(f"{table}: none of its files, such as {names[0]}, is in {root}; say where with --audio")
    return files


def _read_manifest(
    path: Path, settings: FolderSettings, unmatched: Report, present: Sequence[Path] = ()
) -> list[Utterance]:
    """Those of the recordings `present` that the table does not name go to `unmatched`."""
    root, rows = Path(settings.audio or path.parent).absolute(), read_manifest(path)
    files = _locate(path, [row.audio for row in rows], root)
    channels, distinct = table_channels(path, rows, files), list(dict.fromkeys(files.values()))
    keys, taken = dict(zip(distinct, distinct_ids(distinct), strict=True)), Counter[Path]()
    named = set(map(os.path.normpath, distinct))
    for audio in present:
        if os.path.normpath(audio) not in named:
            unmatched(f"{audio}: it is not in {path.name}")
    spans = [(files[row.audio], channels.get(row.channel), row.start, row.end) for row in rows]
    versions = Counter(span for span, _ in {(span, row.text) for span, row in zip(spans, rows, strict=True)})
    uses, transcribed = Counter(span[:2] for span in set(spans)), any(row.text for row in rows)
    utterances, kept, names = [], set(), dict[str, str]()
    for row, span in zip(rows, spans, strict=True):
        (audio, channel, _, _), place = span, f"{path}:{row.line}"
        if versions[span] > 1:
            unmatched(f"{place}: another row gives {row.audio} a different transcript")
        elif transcribed and not row.text:
            unmatched(f"{place}: {row.audio} has no transcript")
        elif span in kept:
            notice("repeated rows", f"{place}: this repeats an earlier row, and counts once")
        else:
            kept.add(span)
            taken[audio] += 1
            key, side = keys[audio], "" if channel is None else f"-{channel_label(channel)}"
            name = as_id(row.id or (key + side if uses[audio, channel] == 1 else f"{key}-{taken[audio]:04}"))
            speaker = as_id(row.speaker or speaker_of(audio, key, root, settings) + side * (settings.speaker != "one"))
            speaker = names.setdefault(unicodedata.normalize("NFKC", speaker).casefold().rstrip("."), speaker)
            words = split_words(row.text) if row.text else None
            utterances.append(on_channel(Utterance(name, speaker, key, str(audio), row.start, row.end, words), channel))
    return utterances


def named_recording(source: Path) -> Path | None:
    """The recording that SOURCE is, or is the transcript of. None for a folder or a table."""
    return (named_pair(source) or [None])[0]


def read(source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    """SOURCE is a folder, a table, one recording or its transcript.

    `unmatched` hears of each file or row that is left out, with the reason.
    """
    if source.is_dir():
        return _read_folder(source.absolute(), settings, unmatched)
    if (found := named_pair(source, settings.tiers)) is None:
        return _read_manifest(source, settings, unmatched)
    audio, text = found
    if text is None:
        notice(_LEFT_OUT, f"{audio}: there is no transcript beside it, such as {audio.stem}.txt")
    # Its folder says nothing of who speaks, so the file stands for the speaker.
    return _read_pairs({audio: text}, audio.parent if settings.speaker else audio, settings, unmatched)


def list_unmatched(output: Output, problems: list[str], name: str) -> None:
    if problems:
        output.path(name).write_text("".join(f"{problem}\n" for problem in problems), "utf-8", "surrogateescape", "\n")
        for problem in problems:
            notice(_LEFT_OUT, problem)
        log.warning("%d left out (listed in %s)", len(problems), output.folder / name)


def read_recordings(sources: Sequence[Path]) -> list[Utterance]:
    if len(sources) == 1 and (sources[0] / "wav.scp").is_file():
        return read_data(sources[0])
    passed = functools.partial(notice, _LEFT_OUT)
    files = [file for source in sources for file in (find_audio(source, passed) if source.is_dir() else [source])]
    if not files:
        raise MlsegError(f"{sources[0]}: there are no recordings here" if sources else "name the audio after the model")
    return utterances_from_files(files)
