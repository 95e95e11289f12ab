"""Finding each recording's TextGrid: beside it, in a folder of TextGrids, or among what `align` wrote."""

import filecmp
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from mlseg.alignment.collection import aligned_recordings, corrected_grids, grid_name
from mlseg.corpus.readers import FolderSettings, folder
from mlseg.corpus.readers.files import AUDIO, by_stem, find_audio, folded, walk
from mlseg.features.audio import utterances_from_files
from mlseg.formats.datadir import Utterance, as_id, file_name, read_data
from mlseg.formats.keyed import Report
from mlseg.formats.phone_tiers import SpeakerTiers, named_phone_tiers, speaker_tiers
from mlseg.formats.textgrid import read_textgrid
from mlseg.formats.transcripts import textgrid_beside
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import Place
from mlseg.runtime.once import notice
from mlseg.runtime.progress import Tally
from mlseg.runtime.settings import about

PhoneTiers = Annotated[tuple[str, ...], about("The tiers of phones.  [default: found by their names or labels]")]
WordTiers = Annotated[tuple[str, ...], about("The tiers of words.  [default: found by their names or edges]")]


class Pair(NamedTuple):
    """A recording and its TextGrid."""

    name: str
    audio: str
    grid: Path
    speaker: str  # for tiers that name none
    utterances: Sequence[Utterance] = ()  # if `align`, a table or a data directory tells them


class Marked(NamedTuple):
    """A recording with its marks."""

    name: str
    audio: str
    grid: str  # where the marks came from, for messages
    speakers: dict[str, SpeakerTiers]
    utterances: Sequence[Utterance] = ()


class _Grids:
    """The TextGrids under a folder."""

    def __init__(self, root: Path) -> None:
        if not root.is_dir():
            raise MlsegError(f"{root}: there is no such folder of TextGrids")
        self._root, self._by_stem = root.absolute(), defaultdict(list)
        for files in walk(root, lambda _: None):
            for stem, path in by_stem(files, (".textgrid",), lambda _: None).items():
                self._by_stem[folded(stem)].append(path)

    def find(self, name: str, audio: Path, source: Path, is_unique: bool) -> Path | None:
        """In the sub-folder that mirrors the recording's; or under its id; or, if no other has it, under its stem."""
        alike = [*self._by_stem.get(folded(audio.stem), ()), *self._by_stem.get(folded(audio.name), ())]
        inside = audio.parent.relative_to(source) if audio.is_relative_to(source) else Path()
        choices = (
            [path for path in alike if path.parent == self._root / inside],
            self._by_stem.get(folded(file_name(name)), []),
            alike * is_unique,
        )
        found = next(filter(None, choices), [])
        found = [path for path in found if path.stem == audio.stem] or found
        found = [path for path in found if path.parent.name == audio.parent.name] or found
        if len(found) > 1:
            raise MlsegError(f"{audio}: both {found[0]} and {found[1]} could be its TextGrid")
        return found[0] if found else None


def _by_recording(utterances: Sequence[Utterance]) -> dict[str, list[Utterance]]:
    recordings = defaultdict(list)
    for utterance in utterances:
        recordings[utterance.recording].append(utterance)
    return recordings


def _recordings(source: Path, settings: FolderSettings, unmatched: Report) -> list[Pair]:
    """Pairs that have no TextGrid yet."""
    if not source.exists():
        raise MlsegError(f"{source}: there is no such file or folder")
    if (source / "wav.scp").is_file() or source.suffix.lower() in folder.MANIFESTS:
        listed = read_data(source) if source.is_dir() else folder.read(source, settings, unmatched)
        return [Pair(name, own[0].audio, Path(), own[0].speaker, own) for name, own in _by_recording(listed).items()]
    if source.is_dir():
        root, files = source, find_audio(source)
    elif source.suffix.lower() == ".textgrid":
        beside = by_stem(list(source.parent.iterdir()), AUDIO, lambda _: None).values()
        root, files = source.parent, [audio for audio in beside if source.stem in (audio.stem, audio.name)]
    else:
        root, files = source.parent, [source]
    if not files:
        raise MlsegError(f"{source}: found no recording; name the audio, and its TextGrids' folder with --textgrids")
    return [
        Pair(each.id, each.audio, Path(), folder.speaker_of(Path(each.audio), each.id, root, settings))
        for each in utterances_from_files(files)
    ]


def _is_another(audio: str, noted: str) -> bool:
    return os.path.isfile(audio) and os.path.isfile(noted) and not filecmp.cmp(audio, noted, shallow=False)


def _in_folder(recordings: Sequence[Pair], source: Path, textgrids: Path, renames: bool) -> Iterator[Pair]:
    """If `align` wrote the folder, its ledger says which TextGrid is whose, and who speaks in it."""
    grids, out = _Grids(textgrids), textgrids.absolute()
    out = out.parent if out.name == "textgrids" else out
    noted = {name: each for name, each in aligned_recordings(out).items() if each.audio}
    names = {
        form: name for name, each in noted.items() if each.audio for form in (each.audio.absolute, each.audio.relative)
    }
    owners = {out / grid_name(name): name for name in noted}
    stems = Counter(folded(Path(pair.audio).stem) for pair in recordings)
    for pair in recordings:
        audio, place = Path(pair.audio), Place.of(pair.audio, out)
        name = names.get(place.absolute) or names.get(place.relative)
        if name and (out / grid_name(name)).is_file():
            grid: Path | None = out / grid_name(name)
        else:
            grid = grids.find(pair.name, audio, source, stems[folded(audio.stem)] == 1)
            name = owners.get(grid) if grid else None
            if name and (made_from := noted[name].audio) and _is_another(pair.audio, made_from.absolute):
                grid = None
        if grid and name and (turns := noted[name].turns):
            own = [replace(turn, audio=pair.audio) for turn in turns]
            pair = pair._replace(
                name=name, speaker=pair.speaker if renames else own[0].speaker, utterances=pair.utterances or own
            )
        yield pair._replace(grid=grid or Path())


def find_pairs(source: Path, textgrids: Path | None, settings: FolderSettings, unmatched: Report) -> list[Pair]:
    """`source` is a folder of recordings, one recording or its TextGrid, a table or a data directory."""
    recordings = _recordings(source := source.absolute(), settings, unmatched)
    if textgrids:
        pairs = list(_in_folder(recordings, source, textgrids, settings.speaker is not None))
    else:
        pairs = [pair._replace(grid=textgrid_beside(Path(pair.audio)) or Path()) for pair in recordings]
    where = f"for it in {textgrids}" if textgrids else "beside it"
    if not any(pair.grid.name for pair in pairs):
        advice = "" if textgrids else "; name their folder with --textgrids, or make them with `mlseg align`"
        raise MlsegError(f"{source}: no recording has a TextGrid {where}{advice}")
    for pair in pairs:
        if not pair.grid.name:
            unmatched(f"{pair.audio}: there is no TextGrid {where}")
    return [pair for pair in pairs if pair.grid.name]


def _is_aligned(grid: Path) -> bool:
    return bool(named_phone_tiers(read_textgrid(grid).tiers))


def aligned_pairs(out: Path, source: Path | None = None) -> list[Pair]:
    """The recordings that were aligned into `out`, from `source` if that is given, each with its best TextGrid.

    That is a corrected one in `out`; or else one with phones beside the recording; or else the one `align` wrote.
    """
    pairs, place, corrected = [], source and Place.of(source, out), corrected_grids(out)
    for name, each in aligned_recordings(out).items():
        if each.has_rows and each.turns and (not place or (each.source and each.source.matches(place))):
            first, grid = each.turns[0], out / grid_name(name)
            if each.audio and not os.path.exists(first.audio):  # the two folders have moved together
                first = replace(first, audio=str(out.resolve() / each.audio.relative))
            if not corrected(name) and (own := textgrid_beside(Path(first.audio))) and _is_aligned(own):
                grid = own
            if grid.is_file():
                pairs.append(Pair(name, first.audio, grid, first.speaker, each.turns))
    return pairs


def _read(pair: Pair, phone_tiers: Sequence[str], word_tiers: Sequence[str]) -> dict[str, SpeakerTiers]:
    tiers = read_textgrid(pair.grid).tiers
    speakers, passed = speaker_tiers(tiers, phone_tiers, word_tiers)
    if passed and (beside := textgrid_beside(Path(pair.audio))) and not beside.samefile(pair.grid):
        # `align` puts the user's own tiers first. Those that are still as they were are not the ones meant here.
        copied = read_textgrid(beside).tiers
        speakers, passed = speaker_tiers(
            {k: v for k, v in tiers.items() if copied.get(k) != v}, phone_tiers, word_tiers
        )
    if not speakers:
        problem = "is among --phone-tiers" if phone_tiers else "holds phones; name any that do with --phone-tiers"
        raise MlsegError(f"{pair.grid}: none of its tiers ({', '.join(tiers)}) {problem}")
    for name in passed:
        notice("unused tiers", f"{pair.grid}: the tier `{name}` is not used, since an earlier one has those phones")
    return speakers


def read_marks(
    pairs: Sequence[Pair], tally: Tally, phone_tiers: Sequence[str] = (), word_tiers: Sequence[str] = ()
) -> list[Marked]:
    """Speakers are those of the tiers' names. One name, such as `Interviewer`, is another person in each folder."""
    read, homes = [], defaultdict(set)
    for pair in pairs:
        try:
            read.append((pair, speakers := _read(pair, phone_tiers, word_tiers)))
        except MlsegError as error:
            tally.fail(pair.name, error)
            continue
        for name in () if pair.utterances else speakers:
            homes[name].add(pair.speaker)
    if not read:
        tally.finish()

    def full(name: str, pair: Pair) -> str:
        return f"{pair.speaker}-{as_id(name)}" if name and len(homes[name]) > 1 else name or pair.speaker

    return [
        Marked(pair.name, pair.audio, str(pair.grid), {full(k, pair): v for k, v in speakers.items()}, pair.utterances)
        for pair, speakers in read
    ]
