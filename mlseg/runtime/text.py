"""Text files as users save them."""

from pathlib import Path

import webencodings

from mlseg.runtime.errors import MlsegError


def not_utf8(path: Path, line: int) -> MlsegError:
    return MlsegError(f"{path}:{line}: this is not UTF-8 text; save the file as UTF-8")


def decode_text(data: bytes, path: Path, errors: str = "strict") -> str:
    """Decode UTF-8, or whatever a byte-order mark announces, with every line ending turned into a newline."""
    try:
        text: str = webencodings.decode(data, "utf-8", errors=errors)[0]
    except UnicodeDecodeError as error:
        raise not_utf8(path, error.object.count(b"\n", 0, error.start) + 1) from None
    if (position := text.find("\0")) >= 0:
        raise not_utf8(path, text.count("\n", 0, position) + 1)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, errors: str = "strict") -> str:
    return decode_text(path.read_bytes(), path, errors)


def numbered_lines(text: str) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its line number."""
    return [(number, stripped) for number, line in enumerate(text.split("\n"), 1) if (stripped := line.strip())]


def read_lines(path: Path, errors: str = "strict") -> list[tuple[int, str]]:
    return numbered_lines(read_text(path, errors))
