"""Anyone's own recordings: a folder with a transcript beside each, or a table that lists them."""

import functools
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mlseg.corpus.readers import FolderSettings
from mlseg.corpus.readers.channels import table_channels, tier_channels
from mlseg.corpus.readers.files import AUDIO, by_stem, find_audio, folded, walk
from mlseg.features.audio import utterances_from_files
from mlseg.formats.datadir import Utterance, as_id, channel_label, distinct_ids, on_channel, read_data
from mlseg.formats.keyed import Report
from mlseg.formats.manifest import lists_transcripts, read_manifest
from mlseg.formats.textgrid import Interval
from mlseg.formats.transcripts import SUFFIXES, choose_tiers, layered_tiers, read_transcript, split_words
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log

MANIFESTS = (".csv", ".tsv")
_COMMON_VOICE = "validated.tsv"  # its train, dev and test tables are parts of this one
_LEFT_OUT = "files or rows left out"


class _Span(NamedTuple):
    start: float
    end: float
    text: str
    tier: str
    channel: int | None


def _speaker(audio: Path, key: str, source: Path, settings: FolderSettings) -> str:
    if settings.speaker == "file":
        return key
    if settings.speaker == "prefix":
        return as_id(re.split(r"(?<=.)[-_ ]", audio.stem)[0])
    inside = audio.parent.relative_to(source).parts if audio.is_relative_to(source) else audio.parent.parts[-1:]
    return as_id("-".join(inside if settings.speaker != "one" else ()) or source.resolve().name or "speaker")


def _timed(audio: Path, path: Path, tiers: dict[str, list[Interval]], wanted: Sequence[str]) -> list[_Span]:
    """The intervals of the tiers that hold transcripts, in order of time."""
    chosen = choose_tiers(path, tiers, wanted)
    channels = tier_channels(audio, {name: tier for name, tier in tiers.items() if tier})
    own = {name: {each for each in channels[name] if each is not None} for name in chosen}
    for name, other in () if wanted else layered_tiers(chosen):
        if not own[name] or not own[other] or own[name] == own[other]:
            raise MlsegError(
                f"{path}: the tiers `{name}` and `{other}` label the same speech; name the transcripts with --tiers"
            )
    for name in chosen:
        for channel in map(channel_label, own[name]):
            speech = f"the tier `{name}`" if name else "the labelled speech"
            notice("tiers on one channel", f"{audio}: {speech} is read from channel {channel}, where it is louder")
    spans = (_Span(*span, name, on) for name in chosen for span, on in zip(tiers[name], channels[name], strict=True))
    return sorted(spans, key=lambda span: span[:4])


def _beside(audio: Path, key: str, path: Path, source: Path, settings: FolderSettings) -> list[Utterance]:
    speaker, transcript = _speaker(audio, key, source, settings), read_transcript(path)
    if isinstance(transcript, str):
        return [Utterance(key, speaker, key, str(audio), words=split_words(transcript))] if transcript else []
    spans = _timed(audio, path, transcript, settings.tiers)
    is_named = audio.parent != source or settings.speaker is not None
    has_several = len({span.tier for span in spans}) > 1
    utterances: list[Utterance] = []
    for number, (start, end, text, tier, channel) in enumerate(spans, 1):
        own = speaker
        if tier and settings.speaker != "one":
            own = as_id(tier) if not is_named else f"{speaker}-{as_id(tier)}" if has_several else speaker
        utterance = Utterance(f"{key}-{number:04}", own, key, str(audio), max(start, 0), end, split_words(text))
        utterances.append(on_channel(utterance, channel))
    return utterances


def _pair(files: list[Path], unmatched: Report) -> tuple[dict[Path, Path | None], list[Path]]:
    """One folder's recordings, each with its transcript; and the transcripts that are left."""
    texts, recordings = by_stem(files, SUFFIXES, unmatched), by_stem(files, AUDIO, unmatched)
    loose = {folded(stem): path for stem, path in texts.items()}
    uses = Counter(map(folded, recordings))
    pairs = {}
    for stem, audio in recordings.items():
        alike = loose.get(folded(stem)) if uses[folded(stem)] == 1 else None
        pairs[audio] = texts.get(stem) or alike or loose.get(folded(audio.name))
    return pairs, sorted(set(texts.values()) - set(pairs.values()))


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
    pairs: dict[Path, Path | None] = {}
    tables = []
    for files in walk(source, unmatched):
        own, spare = _pair(files, unmatched)
        pairs |= own
        tables += [path for path in files if path.suffix.lower() in MANIFESTS]
        for path in files:
            if path.suffix.lower() not in (*AUDIO, *SUFFIXES, *MANIFESTS):
                unmatched(f"{path}: its extension is not that of a recording, a transcript or a table")
        for path in spare:
            unmatched(f"{path}: there is no audio file of this name beside it")
    transcribed = any(pairs.values())
    table = None if transcribed else _choose_table(source, tables)
    for path in tables:
        if path != table:
            used = table.name if table else "the transcripts beside the recordings"
            reason = f"this table is passed over for {used}" if table or transcribed else "it lists no transcripts"
            unmatched(f"{path}: {reason}")
    if table:
        return _read_manifest(table, settings, unmatched, list(pairs))
    utterances = []
    for (audio, text), key in zip(pairs.items(), distinct_ids(list(pairs)), strict=True):
        if not transcribed:
            utterances.append(Utterance(key, _speaker(audio, key, source, settings), key, str(audio)))
        elif found := text and _beside(audio, key, text, source, settings):
            utterances += found
        else:
            unmatched(f"{text}: it is empty" if text else f"{audio}: there is no transcript beside it")
    return utterances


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
            speaker = as_id(row.speaker or _speaker(audio, key, root, settings) + side * (settings.speaker != "one"))
            speaker = names.setdefault(unicodedata.normalize("NFKC", speaker).casefold().rstrip("."), speaker)
            words = split_words(row.text) if row.text else None
            utterances.append(on_channel(Utterance(name, speaker, key, str(audio), row.start, row.end, words), channel))
    return utterances


def read(source: Path, settings: FolderSettings, unmatched: Report) -> list[Utterance]:
    """`unmatched` hears of each file or row that is left out, with the reason."""
    if source.is_dir():
        return _read_folder(source.absolute(), settings, unmatched)
    if source.suffix.lower() in AUDIO:
        raise MlsegError(f"{source}: name the folder that holds this recording, or a table that lists it")
    return _read_manifest(source, settings, unmatched)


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
