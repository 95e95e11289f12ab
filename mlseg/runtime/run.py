"""One run of a stage, as the code that writes its outputs sees it."""

import os
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mlseg.runtime.ledger import Place

# What a stage reads from a folder that it is given, and might also write.
_READ_FROM_A_FOLDER = ("model.npz", "lat.ark")


@dataclass
class Run:
    stage: str = ""
    sources: tuple[Path, ...] = ()  # the principal input
    inputs: dict[str, tuple[Path, ...]] = field(default_factory=dict)  # by parameter, as are the outputs
    outputs: dict[str, tuple[Path, ...]] = field(default_factory=dict)
    keep: bool = False  # whether the output stands in spite of edits to it, or to mlseg's code
    written: dict[Path, str] = field(default_factory=dict)  # each file's state as the run left it; empty if removed
    streamed: bool = False  # whether anything went to a device or a pipe

    @cached_property
    def _input_paths(self) -> set[str]:
        return {os.path.realpath(path) for paths in self.inputs.values() for path in paths}

    def reads(self, file: Path) -> bool:
        from_folder = file.name in _READ_FROM_A_FOLDER and os.path.realpath(file.parent) in self._input_paths
        return from_folder or os.path.realpath(file) in self._input_paths

    def places(self, folder: Path) -> tuple[Place, ...]:
        """The sources, as seen from an output folder."""
        return tuple(Place.of(source, folder) for source in self.sources)


current_run: ContextVar[Run | None] = ContextVar("current_run", default=None)
