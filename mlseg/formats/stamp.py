"""Stamps, which tie a data directory's archive to the audio that it was computed from.

`STAGE.stamp` holds a fingerprint of the audio and one of the archive. The second matters to a subset, whose index
points into an archive that another directory may since have replaced.
"""

import os
import zlib
from pathlib import Path

from mlseg.formats.archive import read_index
from mlseg.formats.datadir import audio_stamp
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output
from mlseg.runtime.text import read_text

ARCHIVES = {"mfcc": "feats", "formants": "formants", "encode": "encoded"}
_SAMPLED_BYTES = 1 << 16


def _archive_stamp(ark: str | Path) -> str:
    with open(ark, "rb") as file:
        return f"{os.fstat(file.fileno()).st_size}-{zlib.crc32(file.read(_SAMPLED_BYTES)):08x}"


def write_stamp(output: Output, stage: str, audio: str, ark: str | Path | None = None) -> None:
    """Call once the stage's `ArchiveWriter` is closed. `audio` is `audio_stamp`, from before any audio was read."""
    archive = _archive_stamp(ark or output.path(f"{ARCHIVES[stage]}.ark"))
    output.write_text(f"{stage}.stamp", f"{audio} {archive}\n")


def check_fresh(folder: Path, stage: str) -> bool:
    """Raise if the archive of `stage` (one of `ARCHIVES`) is stale. False if it has no stamp, as when Kaldi made it."""
    stamp, scp = folder / f"{stage}.stamp", folder / f"{ARCHIVES[stage]}.scp"
    remedy = f"run `mlseg {stage} {folder}`"
    if not scp.exists():
        raise MlsegError(f"{scp}: there is no such file; {remedy}")
    if not stamp.exists():
        return False
    audio, _, archive = read_text(stamp).strip().partition(" ")
    if (folder / "wav.scp").exists() and audio != audio_stamp(folder):
        raise MlsegError(f"{scp}: stale, since wav.scp, segments or an audio file has changed or gone; {remedy} again")
    for ark in {entry.path for entry in read_index(scp).values()}:
        if not os.path.exists(ark) or _archive_stamp(ark) != archive:
            raise MlsegError(f"{scp}: its archive {ark} is missing, damaged or has been replaced; {remedy} again")
    return True
