"""The text of a Word document."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlseg.runtime.errors import MlsegError

MAX_MEGABYTES = 200  # unpacked, with its pictures
MAX_XML_MEGABYTES = 50  # an hour's transcript takes about one

_MAIN = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNREAD = ("del", "moveFrom", "pPr", "rt", "txbxContent")  # deleted text, tab stops, ruby and text boxes
_LONGEST_NAME = 30


def _children(element: Any) -> Iterator[tuple[str, Any]]:
    named = ((str(child.tag).removeprefix(_MAIN), child) for child in element)
    return ((tag, child) for tag, child in named if tag not in _UNREAD)


def _row(cells: list[str]) -> str:
    """In a table of turns, a short cell before the last is the speaker."""
    *before, said = [cell for cell in map(str.strip, cells) if cell] or [""]
    names = [cell.rstrip(": ") for cell in before if any(map(str.isalpha, cell))]
    if len(names) == 1 and len(names[0]) <= _LONGEST_NAME:
        return f"{names[0]}: {said}\n"
    return " ".join([*names, said]) + "\n"


def _text(element: Any) -> str:
    """python-docx's own `text` leaves out tracked insertions and content controls."""
    parts = []
    for tag, child in _children(element):
        if tag == "t":
            parts.append(child.text or "")
        elif tag == "tr":
            parts.append(_row([_text(cell) for _, cell in _children(child)]))
        else:
            parts.append(_CHARACTERS.get(tag) or _text(child) + "\n" * (tag == "p"))
    return "".join(parts)


def read_document(path: Path) -> list[str]:
    """The body's lines, with tracked changes accepted. Headers, footnotes and comments are left out."""
    import docx
    from lxml.etree import LxmlError

    try:
        with path.open("rb") as file:
            members = zipfile.ZipFile(file).infolist()
            markup = [each for each in members if each.filename.lower().endswith((".xml", ".rels"))]
            for group, limit, kind in ((members, MAX_MEGABYTES, "in all"), (markup, MAX_XML_MEGABYTES, "of text")):
                if sum(each.file_size for each in group) > limit * 1e6:
                    raise MlsegError(f"{path}: it unpacks to over {limit} MB {kind}; save the transcript as plain text")
            return _text(docx.Document(file).element.body).split("\n")
    except zipfile.BadZipFile, zlib.error, LxmlError, AttributeError, EOFError, KeyError, RuntimeError, ValueError:
        raise MlsegError(f"{path}: not a Word document, or a damaged or locked one; save it again as .docx") from None
