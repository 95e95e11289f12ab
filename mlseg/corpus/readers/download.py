"""Fetching a corpus that is published as a tar archive."""

import http.client
import lzma
import os
import shutil
import tarfile
import tempfile
import urllib.request
import zlib
from pathlib import Path, PurePosixPath

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log, progress

_BLOCK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60


def _fetch(url: str, target: Path) -> None:
    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response, target.open("wb") as file:
            size = int(response.headers.get("Content-Length", 0))
            blocks = iter(lambda: response.read(_BLOCK_BYTES), b"")
            file.writelines(progress(blocks, -(-size // _BLOCK_BYTES), "download, MiB"))
            if file.tell() < size:
                raise MlsegError(f"{url}: the download stopped after {file.tell()} of {size} bytes; try again")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise MlsegError(f"{url}: could not be fetched: {getattr(error, 'reason', error)}") from None


def _extract(archive: Path, folder: Path, url: str) -> None:
    """Only plain files are taken: no links, devices or permissions, and nothing that would land outside `folder`."""
    try:
        with tarfile.open(archive) as tar:
            for member in tar:
                name = PurePosixPath(member.name.replace("\\", "/"))
                path = folder / name
                if ".." in name.parts or not path.is_relative_to(folder):
                    raise MlsegError(f"{url}: refused, since {member.name!r} would be unpacked outside the folder")
                if member.size > shutil.disk_usage(folder).free:
                    raise MlsegError(f"{url}: there is no room on the disk for {member.name!r}")
                if member.isfile() and (content := tar.extractfile(member)):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
            while tar.fileobj.read(_BLOCK_BYTES):  # the checksum comes last
                pass
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise MlsegError(f"{url}: not a tar archive, or a damaged one") from None


def download(url: str, target: Path) -> None:
    """Unpack the archive at `url` as the folder `target`, whole or not at all. Does nothing if `target` holds files."""
    if target.exists() and any(target.iterdir()):
        return
    log.info("fetching %s into %s", url, target)
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".partial-{target.name}-", dir=target.parent) as scratch:
        archive, root = Path(scratch) / "archive", Path(scratch) / "files"
        root.mkdir()
        _fetch(url, archive)
        _extract(archive, root, url)
        top = list(root.iterdir())
        if len(top) == 1 and top[0].is_dir():
            root = top[0]
        os.replace(root, target)
