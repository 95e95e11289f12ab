"""Output that appears whole or not at all, under one rule for every stage.

A file is replaced or removed only by a run of the stage that wrote it, from the same principal input, and only while
it is as that stage left it. An input never is.
"""

import filecmp
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import TracebackType

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.fingerprints import file_state
from mlseg.runtime.ledger import (
    HIDDEN,
    WORK_MARK,
    Ledger,
    Listing,
    Place,
    Written,
    encode,
    file_ledger,
    first_lost,
    folder_ledger,
    objection,
    read_ledger,
    write_ledger,
)
from mlseg.runtime.locks import claim
from mlseg.runtime.run import EXISTS, Run, current_run
from mlseg.runtime.settings import Settings, dump_settings

_IS_AN_INPUT = "is an input of this command"
_RESULTS = (".csv", ".ctm", ".html", ".json", ".srt", ".textgrid", ".txt", ".wav")  # never one of a stage's lists
# The recipes of 0.2.0 wrote these into their work folders, and kept no ledger of single files.
_UNLISTED_IN_WORK = ("train.arpa", "fit.arpa", "unigram.arpa", "bigram.arpa")


def _refusal(target: Path, cause: str, other: str) -> MlsegError:
    remedy = "" if cause == _IS_AN_INPUT else "move it away, or "
    return MlsegError(f"{target}: this file {cause}; {remedy}choose another {other}")


def _arrival(name: str) -> int:
    """A model stands alone, so it comes first. An index makes a folder look usable, so it comes last."""
    return {".npz": 0, ".seal": 2, ".scp": 3}.get(Path(name).suffix, 1)


def _remove_if_empty(folders: list[Path]) -> None:
    with suppress(OSError):
        for folder in folders:
            folder.rmdir()


def _is_same(new: Path, target: Path) -> bool:
    filecmp.clear_cache()
    return target.is_file() and filecmp.cmp(new, target, shallow=False)


class Output:
    """A stage's output folder, as a context manager.

    Files are written to a hidden folder and moved into place when the block ends without an error. A ledger,
    `.mlseg/STAGE.json`, lists them. Any settings are saved as `STAGE.yaml`. Two runs into one folder take turns.

    The files succeed all those of the last run, unless the folder is `additive`. Then earlier files stay unless they
    are written again, and lists named `STAGE.*` keep the lines of runs from other inputs.
    """

    def __init__(self, folder: Path, stage: str, settings: Settings | None, additive: bool = False) -> None:
        self.folder = folder.absolute()
        self._stage, self._additive, self._settings = stage, additive, settings
        self._run = current_run.get() or Run()
        # Files that are written in another stage's name are for that stage to replace, whatever its input.
        self.sources = self._run.places(self.folder) if stage == self._run.stage else ()
        self._other_sources = tuple(Place.of(path, self.folder) for path in self._run.other_sources)
        self._ledger = folder_ledger(self.folder, stage)
        self._partial = self._ledger.with_suffix(".partial")
        self._names: dict[str, tuple[Place, ...]] = {}
        self._superseded: set[str] = set()

    def __enter__(self) -> Output:
        if self.folder.exists() and not self.folder.is_dir():
            raise MlsegError(f"{self.folder}: this is a file, but `mlseg {self._stage}` writes a folder")
        with ExitStack() as stack:
            new = [folder for folder in self._ledger.parents if not folder.exists()]
            stack.callback(_remove_if_empty, new)
            stack.enter_context(claim(self._ledger.with_suffix(".lock"), self.folder))
            stack.callback(shutil.rmtree, self._partial, ignore_errors=True)
            shutil.rmtree(self._partial, ignore_errors=True)
            self._partial.mkdir()
            self._earlier = read_ledger(self._ledger)
            self.notes = self._earlier.notes
            if not self._additive:
                self._check_sources()
            if self._settings is not None:
                self.write_text(f"{self._stage}.yaml", dump_settings(self._settings))
            stack.push(self._finish)
            self._stack = stack.pop_all()
        return self

    def _check_sources(self) -> None:
        for name, entry in self._earlier.files.items() if self.sources else ():
            if (lost := first_lost(entry.sources, self.sources + self._other_sources)) and (
                self.folder / name
            ).exists():
                raise MlsegError(
                    f"{self.folder}: holds what `mlseg {self._stage}` made from another input, {lost.absolute}; "
                    "move that away, or choose another output folder"
                )

    def _is_shared(self, name: str) -> bool:
        """The settings and lists of a folder are not the result of any one input."""
        stem, suffix = os.path.splitext(name)
        return stem == self._stage and (suffix == ".yaml" or (self._additive and suffix.lower() not in _RESULTS))

    def _objection(self, name: str, sources: tuple[Place, ...] = ()) -> str | None:
        target = self.folder / name
        if self._run.reads(target):
            return _IS_AN_INPUT
        return objection(target, self._earlier.files.get(name), sources, self._stage)

    def _check(self, name: str) -> None:
        sources = () if name in self._superseded else self._names[name]
        if (self.folder / name).exists() and (
            cause := self._objection(name, sources and sources + self._other_sources)
        ):
            raise _refusal(self.folder / name, cause, "output folder")

    def path(self, name: str, source: Path | None = None) -> Path:
        """Where to write the file that will become `folder / name`. Ask early: a clash is found here.

        `source` is the input that this one file is made from, if not the stage's principal input.
        """
        if name not in self._names:
            sources = self.sources if source is None else (Place.of(source, self.folder),)
            self._names[name] = () if self._is_shared(name) else sources
            if not (self._run.keep and name in self._earlier.files):
                self._check(name)
        (self._partial / name).parent.mkdir(parents=True, exist_ok=True)
        return self._partial / name

    @property
    def scratch(self) -> Path:
        """A folder for work in progress, removed at the end."""
        return self._partial / HIDDEN

    def write_text(self, name: str, text: str) -> None:
        self.path(name).write_text(text, "utf-8", "surrogateescape", newline="\n")

    def earlier(self, name: str) -> Path | None:
        """The file of this name that the stage wrote before, if it is still there."""
        return self.folder / name if name in self._earlier.files and (self.folder / name).is_file() else None

    def supersede(self, name: str) -> None:
        """In an additive folder, let an earlier file go, since this run carries on what it held."""
        self._superseded.add(name)

    def _gather_lists(self) -> list[Listing]:
        """Put the lines of other inputs' runs before this run's own."""
        own = [name for name in self._names if self._is_shared(name) and not name.endswith(".yaml")]
        texts = {name: os.fsdecode(path.read_bytes()) for name in own if (path := self._partial / name).exists()}
        listings = [listing for listing in self._earlier.listings if first_lost(listing.sources, self.sources)]
        listings += [Listing(self.sources, texts)] if texts else []
        self._superseded |= set(filter(self._is_shared, self._earlier.files))
        for name in sorted({name for listing in listings for name in listing.texts if self._is_shared(name)}):
            self.path(name).write_bytes(os.fsencode("".join(each.texts.get(name, "") for each in listings)))
        return listings

    def _changed(self, written: dict[str, Written]) -> list[str]:
        """The files to move in. One that is already there keeps its time, so that later stages stay up to date."""
        changed = []
        for name, entry in written.items():
            target, earlier = self.folder / name, self._earlier.files.get(name)
            if earlier and target.is_file():
                as_before = earlier.checksums == entry.checksums
                if (as_before and self._run.keep) or _is_same(self._partial / name, target):
                    continue
            self._check(name)  # again, since the file may have been edited during the run
            changed.append(name)
        return changed

    def _finish(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if error is not None:
            return
        listings, earlier = self._gather_lists() if self._additive else [], self._earlier.files
        present = (name for name in self._names if (self._partial / name).exists())
        written = {name: Written.of(self._partial / name, self._names[name]) for name in present}
        changed = self._changed(written)
        left = [name for name in earlier if name not in written and (self.folder / name).exists()]
        gone = [n for n in left if (n in self._superseded or not self._additive) and not self._objection(n)]
        kept = {name: earlier[name] for name in set(left).difference(gone)} if self._additive else {}
        # Whatever needs room on the disk is done before any old file goes. The first ledger is true at any moment of
        # the change, and the second is true after it.
        during = earlier | {name: entry.or_earlier(earlier.get(name)) for name, entry in written.items()}
        ledgers = self._partial / f"{HIDDEN}.during", self._partial / f"{HIDDEN}.after"
        for path, files in zip(ledgers, (during, kept | written), strict=True):
            path.write_bytes(encode(Ledger(dict(sorted(files.items())), str(self.folder), listings, self.notes)))
        for name in changed:
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(ledgers[0], self._ledger)
        # Old files go before new ones come, so that a kill leaves files missing but never two runs mixed. A model is
        # swapped in one step, and so is a file that also holds the results of other runs.
        first_to_go = [name for name in changed if _arrival(name) > self._additive]
        for name in sorted(gone + first_to_go, key=_arrival, reverse=True):
            (self.folder / name).unlink(missing_ok=True)
        for name in sorted(changed, key=_arrival):
            os.replace(self._partial / name, self.folder / name)
        os.replace(ledgers[1], self._ledger)
        for name in (*written, *gone):
            self._note(self.folder / name, written.get(name))

    def _note(self, file: Path, entry: Written | None) -> None:
        """For the run's record, in which an edit that was let stand must not pass for the stage's own work."""
        if self._stage == self._run.stage:
            is_edited = entry and self._run.keep and entry.is_edited(file)
            self._run.written[file] = "edited" if is_edited else file_state(file)
        elif entry:
            self._run.written[file] = EXISTS

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._stack.__exit__(kind, error, trace)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` when the block ends. The caller answers for what that held."""
    run = current_run.get() or Run()
    if target.exists() and not target.is_file():  # a device or a pipe, such as /dev/stdout
        run.streamed = True
        try:
            yield target
        except OSError as error:
            error.filename = error.filename or str(target)
            raise
        return
    if run.reads(target):
        raise _refusal(target, _IS_AN_INPUT, "name")
    target = target.resolve()
    partial = target.with_name(f".partial-{target.name}")
    with claim(partial, target):
        partial.write_bytes(b"")
        yield partial
        state = file_state(target if (same := _is_same(partial, target)) else partial)
        if not same:
            os.replace(partial, target)
        run.written[target] = state


def _is_unlisted_in_work(file: Path) -> bool:
    return file.name in _UNLISTED_IN_WORK and any((folder / WORK_MARK).exists() for folder in file.parents)


@contextmanager
def whole_file(target: Path, source: Path | None = None) -> Iterator[Path]:
    """A path to write to, for one file that the user named. It takes the place of `target` if the rule allows.

    `source` is the input that the file is made from, if not the stage's principal input.
    """
    run = current_run.get()
    with replacing(target) as partial:
        yield partial
        if run is None or partial == target:
            return
        file = target.resolve()
        sources: tuple[Place, ...] = (Place.of(source, file.parent),) if source else ()
        if not source and any(target in paths for paths in run.outputs.values()):
            sources = run.places(file.parent)
        earlier, entry = read_ledger(file_ledger(file)).files.get(file.name), Written.of(partial, sources)
        is_lost = file.exists() and file.stat().st_size and not _is_same(partial, file)
        is_judged = is_lost and (earlier or not _is_unlisted_in_work(file))
        if is_judged and (cause := objection(file, earlier, sources, run.stage)):
            raise _refusal(target, cause, "name")
        write_ledger(file_ledger(file), Ledger({file.name: entry.or_earlier(earlier) if is_lost else entry}))
    if is_lost:
        with suppress(OSError):  # the first ledger is true too
            write_ledger(file_ledger(file), Ledger({file.name: entry}))
