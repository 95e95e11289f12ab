"""TextGrid tiers under a spectrogram, as Praat draws them."""

import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from mlseg.formats.textgrid import Interval, read_textgrid
from mlseg.report.figures import shown
from mlseg.runtime.errors import MlsegError

Tiers = Mapping[str, Sequence[Interval]]

NAME_CHARACTERS, NAME_SIZE = 28, 9
_LARGEST, _SMALLEST = 10.5, 6.0  # font sizes
_MOST_TIERS = 40
_MOST_INTERVALS = 20_000


def tiers_within(path: Path, wanted: Sequence[str], start: float, end: float, origin: float) -> Tiers:
    """The labels between two times, counted from `origin`. Unless some are wanted, confidence tiers are left out."""
    tiers = read_textgrid(path).tiers
    if missing := [name for name in wanted if name not in tiers]:
        raise MlsegError(f"{path}: has no tier called {missing[0]}; choose from {','.join(tiers)}")
    names = wanted or [name for name in tiers if "words confidence" not in name and "phones confidence" not in name]
    moved = {name: [(a - origin, b - origin, text) for a, b, text in tiers[name]] for name in names}
    within = {name: [entry for entry in own if entry[1] > start and entry[0] < end] for name, own in moved.items()}
    within = {name: own for name, own in within.items() if own or wanted}
    if len(within) > _MOST_TIERS or sum(map(len, within.values())) > _MOST_INTERVALS:
        limits = f"{_MOST_TIERS} tiers or {_MOST_INTERVALS:,} labels"
        raise MlsegError(f"{path}: a picture cannot have more than {limits}; give --tiers, or fewer --seconds")
    return within


def text_width(text: str) -> float:
    """A guess, in units of the font's size, which saves laying the text out."""
    marks = (mark for mark in text if not unicodedata.combining(mark))
    return sum(1.0 if unicodedata.east_asian_width(mark) == "W" else 0.7 if mark.isupper() else 0.6 for mark in marks)


def _label(axes: Axes, x: float, row: int, text: str, room: float, height: float) -> None:
    """A label that is wider than its `room`, in points, is made smaller, then turned on its side, then shortened."""
    text = shown(text, 400)
    width, rotation = max(text_width(text), 0.6), 0
    if room < 0.5 * _SMALLEST:
        return
    if width * _SMALLEST > room and height > room and len(text) > 1:
        room, rotation = min(height, (_SMALLEST + 1) * width), 90
    if width * _SMALLEST > room:
        text = shown(text, int(len(text) * room / (width * _SMALLEST)) - 1)
    size = min(max(room / width, _SMALLEST), _LARGEST)
    axes.text(x, row, text, size=size, rotation=rotation, ha="center", va="center", clip_on=True)


def draw_tiers(axes: Axes, above: Axes, tiers: Tiers) -> None:
    """The first tier is at the top. Boundaries go on up through the axes `above`, whose times these share."""
    start, end = above.get_xlim()
    width, height = (72 * dots / axes.figure.dpi for dots in axes.bbox.size)
    per_second, edges, boxes = width / (end - start), set(), []
    for row, entries in enumerate(tiers.values()):
        for first, last, text in entries:
            edges |= {first, last}
            if first == last:
                axes.vlines([first] * 2, (row - 0.5, row + 0.3), (row - 0.3, row + 0.5), color="#333333", linewidth=0.8)
                _label(axes, first, row, text, 8 * _LARGEST, 0)
                continue
            left, right = max(first, start), min(last, end)
            boxes.append([(left, row - 0.5), (right, row - 0.5), (right, row + 0.5), (left, row + 0.5)])
            _label(axes, (left + right) / 2, row, text, (right - left) * per_second - 1.5, height / len(tiers) - 2)
    axes.add_collection(PolyCollection(boxes, facecolor="#f1f3f5", edgecolor="#777777", linewidth=0.5))
    inside = sorted(edge for edge in edges if start < edge < end)
    above.vlines(inside, *above.get_ylim(), color="#222222", linewidth=0.5, linestyle=(0, (6, 4)))
    axes.set(xlim=(start, end), ylim=(len(tiers) - 0.5, -0.5), xlabel=above.get_xlabel())
    axes.set_yticks(range(len(tiers)), [shown(name, NAME_CHARACTERS) for name in tiers], size=NAME_SIZE)
    axes.tick_params(left=False)
    above.set_xlabel("")
    above.tick_params(bottom=False, labelbottom=False)
