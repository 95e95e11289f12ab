"""A format version and a checksum for the archives whose layout is mlseg's own.

Kaldi's container has room for neither, so NAME.ark has them beside it in NAME.seal.
"""

from pathlib import Path

import msgspec

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.ledger import checksum

VERSIONS = {"ali": 1, "lat": 1, "transforms": 1}


class _Seal(msgspec.Struct):
    version: int
    crc32: int | None = None


def make_seal(ark: Path) -> bytes:
    return msgspec.json.encode(_Seal(VERSIONS[ark.stem], checksum(ark))) + b"\n"


def check_seal(ark: Path) -> None:
    """An archive without one, such as a copy made by Kaldi, is taken to be in the current format."""
    if ark.stem not in VERSIONS or not (path := ark.with_suffix(".seal")).is_file():
        return
    try:
        seal = msgspec.json.decode(path.read_bytes(), type=_Seal)
    except ValueError:
        raise MlsegError(f"{path}: damaged; run the stage that wrote it again") from None
    if seal.version > VERSIONS[ark.stem]:
        raise MlsegError(f"{ark}: written by a later release (format {seal.version}); upgrade mlseg")
    if seal.crc32 != checksum(ark):
        raise MlsegError(
            f"{ark}: damaged, or changed since it was written; run that stage again, "
            f"or delete {path.name} if the change was meant"
        )
