"""One run of a stage, as the code that writes its outputs sees it."""

import os
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mlseg.runtime.ledger import Place

# The file that a stage reads from the folder in each of these parameters, and that it might also write.
_MAIN_FILES = {"model": "model.npz", "start": "model.npz", "earlier": "model.npz", "lattices": "lat.ark"}
EXISTS = "exists"  # the state that is recorded for a file that another stage may rewrite


@dataclass
class Run:
    stage: str = ""
    sources: tuple[Path, ...] = ()  # the principal input
    other_sources: tuple[Path, ...] = ()  # inputs that would have been principal, had `sources` not been given
    inputs: dict[str, tuple[Path, ...]] = field(default_factory=dict)  # by parameter, as are the outputs
    outputs: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    keep: bool = False  # whether the output stands in spite of edits to it, or to mlseg's code
    written: dict[Path, str] = field(default_factory=dict)  # each file's state as the run left it; empty if removed
    streamed: bool = False  # whether anything went to a device or a pipe

    @cached_property
    def _input_paths(self) -> set[str]:
        named = [path for paths in self.inputs.values() for path in paths]
        inside = [path / file for name, file in _MAIN_FILES.items() for path in self.inputs.get(name, ())]
        return set(map(os.path.realpath, named + inside))

    def reads(self, file: Path) -> bool:
        return os.path.realpath(file) in self._input_paths

    def places(self, folder: Path) -> tuple[Place, ...]:
        """The sources, as seen from an output folder."""
        return tuple(Place.of(source, folder) for source in self.sources)


current_run: ContextVar[Run | None] = ContextVar("current_run", default=None)
