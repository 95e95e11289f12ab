"""A folder of lattices: `lat.ark`, the word table, and the weights that they were made with."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlseg.formats.archive import read_entry, read_index
from mlseg.formats.datadir import read_transcripts
from mlseg.language.lexicon import NOISE, Lexicon
from mlseg.lattice.lattice import COLUMNS, END, SOURCE, START, TARGET, TRAJECTORY, WORD, integers
from mlseg.model.weights import Weights
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.output import Output
from mlseg.runtime.settings import dump_settings, load_settings
from mlseg.runtime.text import read_lines

_MOST_FRAMES = 1 << 24  # 46 hours; float32 counts no further
_LARGEST_SCORE = 1e15
_SPELT_FILE = "spelt.txt"


def describe_lattices(output: Output, words: Sequence[str], weights: Weights, spelt: int = 0) -> None:
    """The last `spelt` words were spelt out in the search."""
    if spelt:
        output.write_text(_SPELT_FILE, "".join(f"{word}\n" for word in words[-spelt:]))
    output.write_text("words.txt", "".join(f"{word} {index}\n" for index, word in enumerate(words)))
    output.write_text("weights.yaml", dump_settings(weights))


def renumber_spelt(lattice: Array, spelt: Sequence[str], known: int, numbers: dict[str, int]) -> None:
    """Number a lattice's spelt words, which follow the `known` ones, as a whole folder does. `numbers` grows."""
    new = np.array([numbers.setdefault(word, known + len(numbers)) for word in spelt], int)
    arcs = lattice[:, WORD] >= known
    lattice[arcs, WORD] = new[lattice[arcs, WORD].astype(int) - known]


def _is_sound(lattice: Array, words: int) -> bool:
    """Whether kernels can index by it: every source has been reached, is never reached again, and leads to the end."""
    if lattice.shape[1:] != (COLUMNS,) or not np.isfinite(lattice).all() or (lattice[:, :TRAJECTORY] < 0).any():
        return False
    if lattice[:, [SOURCE, TARGET]].max() > len(lattice) + 1 or lattice[:, WORD].max() >= words:
        return False
    if lattice[:, END].max() > _MOST_FRAMES or abs(lattice[:, TRAJECTORY:]).max() > _LARGEST_SCORE:
        return False
    source, target, start, end = integers(lattice, SOURCE, TARGET, START, END)
    reached = np.full(len(lattice) + 2, -1)
    reached[target] = np.arange(len(lattice))
    return bool(
        target.all()
        and (start < end).all()
        and np.isin(target[target < target.max()], source).all()
        and source.max() < target.max()
        and (reached[source] < np.arange(len(lattice))).all()
        and ((reached[source] >= 0) | (source == 0)).all()
    )


@dataclass(frozen=True)
class Lattices:
    folder: Path
    words: list[str]
    weights: Weights
    spelt: int = 0  # how many of the last words were spelt out

    def __iter__(self) -> Iterator[tuple[str, Array]]:
        """In order of id."""
        for key, entry in sorted(read_index(self.folder / "lat.scp").items()):
            if not _is_sound(lattice := read_entry(entry), len(self.words)):
                raise MlsegError(f"{entry.path}: the lattice of {key} is damaged")
            yield key, lattice


def read_lattices(folder: Path) -> Lattices:
    if not (folder / "lat.scp").is_file():
        raise MlsegError(f"{folder}: has no lat.scp; expected a folder from `mlseg decode`")
    words = [line.split()[0] for _, line in read_lines(folder / "words.txt")]
    spelt = len(read_lines(folder / _SPELT_FILE)) if (folder / _SPELT_FILE).is_file() else 0
    return Lattices(folder, words, load_settings(Weights, folder / "weights.yaml"), spelt)


def read_references(path: Path, lattices: Lattices) -> dict[str, list[int]]:
    """Transcripts as the lattices' word numbers, with -1 for a word that they cannot have."""
    lexicon = Lexicon([], lattices.words, [])
    encoded = {key: lexicon.encode(tokens) for key, tokens in read_transcripts(path).items()}
    return {key: [-1 if word == NOISE else word for word in words] for key, words in encoded.items()}
