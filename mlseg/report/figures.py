"""What all figures share: their style, fonts for the user's own script, and saving."""

import io
import re
import unicodedata
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from matplotlib import font_manager, style
from matplotlib.figure import Figure
from matplotlib.text import Text

_FONT = "DejaVu Sans"  # it comes with matplotlib, and has the IPA
_SAVING: Any = {
    "svg.fonttype": "none",  # text stays text, and a viewer has fonts for more scripts than matplotlib has
    "svg.hashsalt": "mlseg",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse matplotlib's Type 3 fonts
}
_DRAWING = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
_UNDATED: dict[str, Any] = {"png": {}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}
_DOTS_AN_INCH, _MOST_DOTS_ACROSS = 300, 4000
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class Picture(Figure):
    """A figure that a notebook shows, though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png", dpi=110)
        return file.getvalue()


@contextmanager
def plot_style() -> Iterator[None]:
    """For making and saving figures, whatever the user's matplotlibrc says."""
    with style.context(["default", _DRAWING, _SAVING]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def shown(text: str, longest: int) -> str:
    """The user's text as a label: on one line, and with its middle left out if it is too long."""
    text, half = _UNPRINTABLE.sub("\ufffd", " ".join(text.split())), max(1, longest // 2)
    return text if len(text) <= 2 * half + 1 else f"{text[:half]}\u2026{text[-half:]}"


def _drawn_by(file: str, characters: set[str]) -> set[str]:
    with suppress(OSError, RuntimeError):  # a font that has been removed, or that FreeType cannot read
        font = font_manager.get_font(file)
        return {character for character in characters if font.get_char_index(ord(character))}
    return set()


def add_fonts(figure: Figure) -> set[str]:
    """Let the figure's text fall back on any installed fonts that it needs. Returns the characters that none has."""
    needy: dict[Text, set[str]] = {}
    for text in figure.findobj(Text):
        marks = {mark for mark in text.get_text() if not mark.isascii() and unicodedata.category(mark)[0] not in "CZ"}
        if marks and (marks := marks - _drawn_by(font_manager.findfont(text.get_fontproperties()), marks)):
            needy[text] = marks
    lacking, families = set[str]().union(*needy.values()), [_FONT]
    regular = (font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    for font in sorted(regular, key=lambda font: ("Sans" not in font.name, font.name)):
        if lacking and "Last" not in font.name and (found := _drawn_by(font.fname, lacking)):  # not Last Resort's boxes
            families.append(font.name)
            lacking -= found
    for text in needy:
        text.set(fontfamily=[*families, "sans-serif"], fontweight="normal")  # many fonts have no bold
    return lacking


def save_figure(figure: Figure, path: Path, form: str) -> None:
    """The same figure always gives the same bytes."""
    dots = min(_DOTS_AN_INCH, _MOST_DOTS_ACROSS / figure.get_size_inches().max())
    figure.savefig(path, format=form, dpi=dots, metadata=_UNDATED[form])
