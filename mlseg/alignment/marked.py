"""Finding each recording's TextGrid: beside it, in a folder of TextGrids, or among what `align` wrote."""

import filecmp
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, NamedTuple

from mlseg.alignment.collection import aligned_recordings, corrected_grids, grid_name
from mlseg.alignment.corrections import LastAlignments, warn_of_mended_transcript
from mlseg.corpus.readers import FolderSettings, folder
from mlseg.corpus.readers.files import by_stem, find_audio, folded, walk
from mlseg.features.audio import utterances_from_files
from mlseg.formats.datadir import Utterance, as_id, file_name, read_data
from mlseg.formats.keyed import Report
from mlseg.formats.phone_tiers import SpeakerTiers, named_phone_tiers, speaker_tiers
from mlseg.formats.textgrid import Interval, read_textgrid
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
    corrects: Path | None = None  # the output folder of `align`, if these marks are the user's in place of those there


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
        inside = audio.parent.relative_to(source) if audio.parent.is_relative_to(source) else Path()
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
    else:
        files = [folder.named_recording(source) or source]
        root = files[0].parent if settings.speaker else files[0]
    if not files:
        raise MlsegError(f"{source}: found no recording; name the audio, and its TextGrids' folder with --textgrids")
    return [
        Pair(each.id, each.audio, Path(), folder.speaker_of(Path(each.audio), each.id, root, settings))
        for each in utterances_from_files(files)
    ]


def _is_another(audio: str, noted: str) -> bool:
    return os.path.isfile(audio) and os.path.isfile(noted) and not filecmp.cmp(audio, noted, shallow=False)


class _Aligned:
    """What the ledger of `align` says of its output folder. Any other folder has no recordings."""

    def __init__(self, out: Path) -> None:
        self.out, self.recordings, self._corrected = out, aligned_recordings(out), corrected_grids(out)
        self._names: dict[str, list[str]] = defaultdict(list)
        for name, each in sorted(self.recordings.items(), key=lambda pair: not pair[1].has_rows):
            for form in (each.audio.absolute, each.audio.relative) if each.audio else ():
                self._names[form].append(name)

    def name_of(self, pair: Pair) -> str | None:
        place = Place.of(pair.audio, self.out)
        names = self._names.get(place.absolute) or self._names.get(place.relative) or []
        return pair.name if pair.name in names and self.recordings[pair.name].has_rows else next(iter(names), None)

    def audio(self, name: str) -> str:
        """The recording as it is found from the folder, since the two may have been moved or copied together."""
        each = self.recordings[name]
        audio, near = each.turns[0].audio, self.out.resolve() / (each.audio.relative if each.audio else "")
        return str(near) if near.is_file() and not (os.path.isfile(audio) and near.samefile(audio)) else audio

    def correction(self, name: str) -> Path | None:
        """The user's, even if it was made while the recording had another name."""
        audio = self.recordings[name].audio
        formers = [each for each in self._names[audio.relative] if not self.recordings[each].has_rows] if audio else []
        found = [path for each in dict.fromkeys([name, *formers]) for path in self._corrected(each)]
        for path in found[1:]:
            notice("unused corrections", f"{path}: this has been edited too, but {found[0]} is the one used")
        return found[0] if found else None


def _in_folder(recordings: Sequence[Pair], source: Path, textgrids: Path, renames: bool) -> Iterator[Pair]:
    """If `align` wrote the folder, its ledger says which TextGrid is whose, and who speaks in it."""
    grids, out = _Grids(textgrids), textgrids.absolute()
    aligned = _Aligned(out := out.parent if out.name == "textgrids" else out)
    owners = {out / grid_name(name): name for name in aligned.recordings}
    stems = Counter(folded(Path(pair.audio).stem) for pair in recordings)
    for pair in recordings:
        if (name := aligned.name_of(pair)) and (out / grid_name(name)).is_file():
            own = aligned.correction(name)
            grid: Path | None = own or out / grid_name(name)
            pair = pair._replace(corrects=out if own else None)
        else:
            grid = grids.find(pair.name, Path(pair.audio), source, stems[folded(Path(pair.audio).stem)] == 1)
            name = owners.get(grid) if grid else None
            if name and (audio := aligned.recordings[name].audio) and _is_another(pair.audio, audio.absolute):
                grid = None
        if grid and name and (turns := aligned.recordings[name].turns):
            utterances = pair.utterances or [replace(turn, audio=pair.audio) for turn in turns]
            pair = pair._replace(
                name=name, speaker=pair.speaker if renames else turns[0].speaker, utterances=utterances
            )
        yield pair._replace(grid=grid or Path())


def find_pairs(source: Path, textgrids: Path | None, settings: FolderSettings, unmatched: Report) -> list[Pair]:
    """`source` is a folder of recordings, one recording, a table, a data directory or the output of `align`."""
    if not textgrids and source.is_dir() and (aligned := aligned_pairs(source.absolute())) and not find_audio(source):
        return aligned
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


def marked_tiers(path: Path, audio: str) -> dict[str, list[Interval]]:
    """Of a TextGrid, or of the ELAN file that `align` wrote."""
    if path.suffix.lower() != ".eaf":
        return read_textgrid(path).tiers
    from mlseg.formats import elan

    return {name: tier.intervals for name, tier in elan.read_tiers(path, Path(audio)).items()}


def _aligned_beside(audio: str) -> Path | None:
    grid = textgrid_beside(Path(audio))
    try:
        return grid if grid and named_phone_tiers(read_textgrid(grid).tiers) else None
    except MlsegError:
        return grid  # it may be a correction, so it is reported when its turn comes, and not passed over


def aligned_pairs(out: Path, source: Path | None = None) -> list[Pair]:
    """The recordings that were aligned into `out`, from `source` if that is given, each with its best marks.

    Those are corrected ones in `out`; or else a TextGrid with phones beside the recording; or else what `align` wrote.
    """
    pairs, place, aligned = [], source and Place.of(source, out), _Aligned(out)
    ours = {out / grid_name(name) for name in aligned.recordings}
    for path in sorted(set(out.glob("textgrids/[!.]*.[Tt]ext[Gg]rid")) - ours) if ours else ():
        notice("unused TextGrids", f"{path}: this is not used; save corrections under the name that `align` gave")
    for name, each in aligned.recordings.items():
        if each.has_rows and each.turns and (not place or (each.source and each.source.matches(place))):
            audio = aligned.audio(name)
            own = aligned.correction(name) or _aligned_beside(audio)
            if (grid := own or out / grid_name(name)).is_file():
                turns = [
                    replace(turn, audio=audio) if turn.audio == each.turns[0].audio else turn for turn in each.turns
                ]
                pairs.append(Pair(name, audio, grid, turns[0].speaker, turns, out if own else None))
    return pairs


def _read(
    pair: Pair, phone_tiers: Sequence[str], word_tiers: Sequence[str], last: LastAlignments
) -> dict[str, SpeakerTiers]:
    tiers = marked_tiers(pair.grid, pair.audio)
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
    if not pair.corrects:
        return speakers
    source = Path(pair.utterances[0].transcript if pair.utterances else "")
    if source.suffix.lower() == pair.grid.suffix.lower() and source.is_file():
        warn_of_mended_transcript(pair.grid, tiers, source, marked_tiers(source, pair.audio))
    return last.compare(pair.corrects, pair.name, pair.grid, speakers)


def read_marks(
    pairs: Sequence[Pair], tally: Tally, phone_tiers: Sequence[str] = (), word_tiers: Sequence[str] = ()
) -> list[Marked]:
    """Speakers are those of the tiers' names. One name, such as `Interviewer`, is another person in each folder."""
    read, homes, last = [], defaultdict(set), LastAlignments()
    for pair in pairs:
        try:
            read.append((pair, speakers := _read(pair, phone_tiers, word_tiers, last)))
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
