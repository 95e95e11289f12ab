"""An output folder that gathers the results of `align` or `vowels` for several inputs.

A run replaces the rows that came from its own input, and keeps the others. The ledger's notes say which input each
recording came from. A recording whose name is taken gets the name of its input in front.
"""

import csv
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path

import msgspec

from mlseg.corpus.corpus import Corpus, Item
from mlseg.corpus.readers.folder import MANIFESTS
from mlseg.formats.archive import ArchiveWriter, read_archive
from mlseg.formats.datadir import Utterance, as_id, file_name
from mlseg.formats.table import unescaped, write_table
from mlseg.runtime.jit import Array
from mlseg.runtime.ledger import Place, Places, folder_ledger, read_ledger
from mlseg.runtime.once import notice
from mlseg.runtime.output import Output
from mlseg.runtime.progress import log
from mlseg.runtime.run import Run, current_run

_TABLES = {"align": "utterances.csv", "vowels": "vowels.csv"}  # each stage's table with a row for every recording


class Recording(msgspec.Struct):
    source: Place | None  # None in a folder from 0.2.0, which kept no notes
    audio: Place | None
    utterances: list[str]
    speakers: list[str]
    has_rows: bool = True  # or only a TextGrid, since it has been taken out of its input
    turns: list[Utterance] = []  # its utterances without their words, from which it can be measured later


def grid_name(recording: str) -> str:
    return f"textgrids/{file_name(recording)}.TextGrid"


def elan_name(recording: str) -> str:
    return f"elan/{file_name(recording)}.eaf"


def _read_rows(path: Path | None) -> list[dict[str, str]]:
    if path is None:
        return []
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        return list(csv.DictReader(file))


def _noted(notes: object) -> dict[str, Recording]:
    try:
        return msgspec.convert(notes, dict[str, Recording])
    except ValueError:
        return {}


def _is_one_recording(source: Place) -> bool:
    return os.path.isfile(source.absolute) and Path(source.absolute).suffix.lower() not in MANIFESTS


def _is_within(inner: Place, outer: Place) -> bool:
    return inner.matches(outer) or Path(inner.absolute).is_relative_to(outer.absolute)


def aligned_recordings(folder: Path) -> dict[str, Recording]:
    """What `align` noted of the recordings in its output folder."""
    return _noted(read_ledger(folder_ledger(folder, "align")).notes)


def corrected_grids(folder: Path) -> Callable[[str], list[Path]]:
    """From a recording's name to its TextGrid and ELAN file in this output folder, if not as `align` wrote them."""
    written = read_ledger(folder_ledger(folder, "align")).files

    def corrected(recording: str) -> list[Path]:
        present = (name for name in (grid_name(recording), elan_name(recording)) if (folder / name).is_file())
        return [folder / name for name in present if name not in written or written[name].is_edited(folder / name)]

    return corrected


@contextmanager
def writing_as_align() -> Iterator[None]:
    """Within this, the running stage writes files that `align` will take for its own."""
    run = current_run.set(replace(current_run.get() or Run(), stage="align"))
    try:
        yield
    finally:
        current_run.reset(run)


class Gathering:
    """Which recordings of an output folder are this run's, and which are kept."""

    def __init__(self, output: Output, stage: str, utterances: Iterable[Utterance]) -> None:
        self._output, (self._source,) = output, output.sources
        self._by_name: dict[str, list[Utterance]] = defaultdict(list)
        for utterance in utterances:
            self._by_name[utterance.recording].append(utterance)
        self._audio = {name: self._place(own[0].audio) for name, own in self._by_name.items()}
        self._heard = Places(filter(None, self._audio.values()))
        earlier = _noted(output.notes) or self._unnoted(stage)
        others = {name: each for name, each in earlier.items() if not self._succeeds(name, each)}
        for each in others.values():
            each.has_rows &= not (each.source and each.source.matches(self._source))
        others = {name: each for name, each in others.items() if each.has_rows or output.earlier(grid_name(name))}
        self._kept = {name: each for name, each in others.items() if each.has_rows}
        succeeded = {name: each for name, each in earlier.items() if name not in others}
        by_audio: dict[Place | None, str] = {
            each.audio: name
            for name, each in sorted(succeeded.items(), key=lambda pair: pair[1].has_rows)
            if each.audio
        }
        # The other stage's names are avoided too, so that a row of vowels and a TextGrid of one name belong together.
        (sibling,) = _TABLES.keys() - {stage}
        beside = _noted(read_ledger(folder_ledger(output.folder, sibling)).notes)
        prefixes = self._prefixes([*others.items(), *(pair for pair in beside.items() if not self._succeeds(*pair))])
        self._renaming = prefixes
        self._former_names: dict[str, set[str]] = {}
        for name, own in self._by_name.items():
            formers = {prefixes[name] + name, by_audio.get(self._audio[name], "")}
            self._former_names[prefixes[name] + name] = formers & succeeded.keys()
            ids, speakers = [prefixes[name] + each.id for each in own], sorted({each.speaker for each in own})
            turns = [replace(_prefixed(each, prefixes[name]), words=None, lines=()) for each in own if stage == "align"]
            others[prefixes[name] + name] = Recording(self._source, self._audio[name], ids, speakers, turns=turns)
        self._corrected = corrected_grids(output.folder)
        for name in succeeded.keys() - others.keys() if stage == "align" else ():
            if self._corrected(name):  # the recording has a new name, and its corrections stay under the old one
                others[name] = msgspec.structs.replace(succeeded[name], has_rows=False, turns=[])
        output.notes = msgspec.to_builtins(others)
        if self._kept and stage == "align":
            log.info("%s: keeping the results of other inputs (recordings: %d)", output.folder, len(self._kept))

    def _place(self, audio: str) -> Place | None:
        return Place.of(audio, self._output.folder) if os.path.isfile(audio) else None

    def _unnoted(self, stage: str) -> dict[str, Recording]:
        """What the files that 0.2.0 wrote tell of their recordings."""
        rows = _read_rows(self._output.earlier(_TABLES[stage]))
        found: dict[str, Recording] = defaultdict(lambda: Recording(None, None, [], []))
        for row in rows:
            each = found[unescaped(row.get("recording") or "")]
            each.utterances.append(unescaped(row.get("utterance") or ""))
            each.speakers.append(unescaped(row.get("speaker") or ""))
        for line in self._lines("phones.ctm"):
            found.setdefault(name := line.split()[0], Recording(None, None, [name], []))
        return dict(found)

    def _succeeds(self, name: str, earlier: Recording) -> bool:
        """Whether this run has the same recording, from the same input, a folder inside or around it, or by name."""
        own = self._by_name.get(name, [])
        if earlier.source is None:
            return any(each.speaker in earlier.speakers or not earlier.speakers for each in own)
        if own and earlier.source.matches(self._source):
            return True
        related = _is_within(earlier.source, self._source) or _is_within(self._source, earlier.source)
        related = related or _is_one_recording(earlier.source) or _is_one_recording(self._source)
        return related and earlier.audio is not None and earlier.audio in self._heard

    def _prefixes(self, others: Sequence[tuple[str, Recording]]) -> dict[str, str]:
        """For each recording, what to put before its ids. Case is ignored, as some file systems ignore it."""
        taken = {key.casefold() for name, each in others for key in (name, *each.utterances)}
        ids = {name: [name, *(each.id for each in own)] for name, own in self._by_name.items()}
        prefixes = dict.fromkeys(ids, "")
        clashing = [name for name, keys in ids.items() if any(key.casefold() in taken for key in keys)]
        taken |= {key.casefold() for keys in ids.values() for key in keys}
        source = Path(self._source.absolute)
        label = as_id(source.name if source.is_dir() else source.stem)
        for name in clashing:
            choices = (f"{label}{number if number > 1 else ''}-" for number in count(1))
            prefixes[name] = next(c for c in choices if all((c + key).casefold() not in taken for key in ids[name]))
            taken |= {(prefixes[name] + key).casefold() for key in ids[name]}
        if clashing:
            log.info("%d names are taken, so %s is called %s", len(clashing), name, prefixes[name] + name)
        return prefixes

    def _lines(self, name: str) -> list[str]:
        path = self._output.earlier(name)
        return [f"{line}\n" for line in path.read_text("utf-8", "replace").split("\n") if line.strip()] if path else []

    def write_table(self, name: str, header: Sequence[str], rows: Iterable[Sequence[object]], order: str = "") -> None:
        """The kept rows and these, under every column that either has. `order` is a column of numbers to sort by."""
        earlier = _read_rows(self._output.earlier(name)) if self._kept else []
        kept = [row for row in earlier if unescaped(row.get("recording") or "") in self._kept]
        columns = list(dict.fromkeys([*header, *(kept[0] if kept else ())]))
        table = [[row.get(column) for column in columns] for row in kept]
        table += [[*row, *[None] * (len(columns) - len(row))] for row in rows]  # type: ignore[list-item]
        if order in columns:
            table.sort(key=lambda row: float(row[columns.index(order)] or 0))
        if columns:
            write_table(self._output.path(name), columns, table)


class Collection(Gathering):
    """The files of `align`. `corpus` is the one given, with any recordings renamed."""

    def __init__(self, output: Output, stage: str, corpus: Corpus) -> None:
        super().__init__(output, stage, (item.utterance for item in corpus.items))
        named = (_prefixed(item.utterance, self._renaming[item.utterance.recording]) for item in corpus.items)
        self.corpus = replace(corpus, items=[i._replace(utterance=u) for i, u in zip(corpus.items, named, strict=True)])

    def grid_path(self, name: str, kind: Callable[[str], str] = grid_name) -> Path:
        """Where to write a recording's TextGrid or ELAN file. It succeeds the earlier one, whatever that was called."""
        if (path := self._output.folder / kind(name)) in self._corrected(name):
            notice("corrected files", f"{path}: kept as you corrected it; to have it aligned afresh, move it away")
            self._output.scratch.mkdir(exist_ok=True)
            return self._output.scratch / "unused"
        for former in self._former_names.get(name, ()):
            self._output.supersede(kind(former))
        return self._output.path(kind(name))

    def kept_ctm(self, name: str) -> list[str]:
        return [line for line in self._lines(name) if line.split()[0] in self._kept] if self._kept else []

    def kept_entries(self, name: str) -> Iterator[tuple[str, Array]]:
        """From ali.ark, which is by utterance, or from an archive that is by speaker."""
        keys = {
            key for each in self._kept.values() for key in (each.utterances if name == "ali.ark" else each.speakers)
        }
        if keys and (path := self._output.earlier(name)):
            yield from ((key, array) for key, array in read_archive(path) if key in keys)

    def write_transforms(self, items: Iterable[Item]) -> None:
        """The fMLLR transforms of these items' speakers, and of the speakers who are kept."""
        transforms = dict(self.kept_entries("transforms.ark"))
        transforms |= {
            item.speaker.name: item.speaker.transform for item in items if item.speaker.transform is not None
        }
        if transforms:
            with ArchiveWriter(self._output, "transforms") as archive:
                for name, transform in transforms.items():
                    archive.write(name, transform)


def _prefixed(utterance: Utterance, prefix: str) -> Utterance:
    return replace(utterance, id=prefix + utterance.id, recording=prefix + utterance.recording) if prefix else utterance
