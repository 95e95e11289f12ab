"""An array as a recording, so that it takes the same route through a stage as a file does."""

import logging
import numbers
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import ArrayLike, NDArray

from mlseg.formats.sound import MAX_RATE, MIN_RATE
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import keeping
from mlseg.runtime.progress import log

NAME = "samples"  # of the recording, and of its speaker

_MAX_CHANNELS = 64
LOUDEST_FLOAT = 16.0  # filtering can take floats a little past 1, but only whole-number scales go past this
_SCALES = (2**15, 2**23, 2**31)


def _by_channel(samples: ArrayLike) -> NDArray[Any]:
    """(samples, channels), from either order of the two."""
    try:
        array = np.asarray(samples)
    except TypeError, ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in "iuf" or array.ndim not in (1, 2):
        raise MlsegError(f"{NAME}: expected an array of numbers, with one axis or two; for files, use `mlseg.stages`")
    if not array.size:
        raise MlsegError(f"{NAME}: the array is empty")
    array = array[:, None] if array.ndim == 1 else array if len(array) >= array.shape[1] else array.T
    if array.shape[1] > _MAX_CHANNELS:
        raise MlsegError(
            f"{NAME}: the shape {array.shape} is not that of a recording with up to {_MAX_CHANNELS} channels"
        )
    return array


def _scaled(array: NDArray[Any]) -> NDArray[np.float32]:
    """With a full scale of 1. A wide type often holds 16-bit values, so there the values tell the scale."""
    kind, bits = array.dtype.kind, 8 * array.dtype.itemsize
    values = array.astype(np.float32, order="C")
    if kind == "u" and bits <= 32:
        values -= 2 ** (bits - 1)
    if not np.isfinite(peak := max(values.max(), -values.min())):
        raise MlsegError(f"{NAME}: some samples are infinite or not numbers")
    if kind == "f" and peak <= LOUDEST_FLOAT:
        return values
    if kind != "f" and (bits < 32 or (bits == 32 and peak > _SCALES[0])):
        values /= 2 ** (bits - 1)
    else:
        values /= next((scale for scale in _SCALES if peak <= scale * (2 if kind == "f" else 1)), peak)
    return values


def check_rate(rate: float) -> None:
    if not isinstance(rate, numbers.Real) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise MlsegError(f"rate: expected a whole number of samples a second, from {MIN_RATE} to {MAX_RATE}")


@contextmanager
def as_recording(samples: ArrayLike, rate: float) -> Iterator[Path]:
    """A sound file, alone in a temporary folder. Messages name neither, since both are gone when they are read."""
    check_rate(rate)
    values = _scaled(_by_channel(samples))
    with tempfile.TemporaryDirectory(prefix="mlseg-") as folder, keeping():
        audio, place = Path(folder, f"{NAME}.wav"), re.escape(folder + os.sep)

        def tidy(message: str) -> str:
            message = re.sub(rf" \([^()]*{place}[^()]*\)", "", message)
            message = re.sub(rf"^0 done, 1 failed.*? the first was (?:{NAME}: (?={place}|marks))?", "", message)
            return re.sub(rf"{place}{NAME}\.\w+", NAME, message)

        def tidy_record(record: logging.LogRecord) -> bool:
            record.msg, record.args = tidy(record.getMessage()), ()
            return True

        log.addFilter(tidy_record)
        try:
            soundfile.write(audio, values, int(rate), "FLOAT", format="RF64")
            yield audio
        except soundfile.LibsndfileError:
            raise MlsegError(f"{NAME}: they could not be written to {tempfile.gettempdir()}; is it full?") from None
        except OSError as error:
            raise MlsegError(f"{error.filename or NAME}: {error.strerror}") from None
        except MlsegError as error:
            raise MlsegError(tidy(str(error))) from None
        finally:
            log.removeFilter(tidy_record)
