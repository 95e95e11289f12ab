"""Where a stream comes from: a pipe or the microphone. Both give blocks of mono samples on the 16-bit scale."""

import io
import queue
from collections.abc import Iterator
from typing import Any

import numpy as np

from mlseg.features.audio import Samples
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log

_BYTES_AT_ONCE = 1 << 16
_HEADERS = {b"RIFF": "WAV", b"RF64": "WAV", b"fLaC": "FLAC", b"OggS": "Ogg", b"FORM": "AIFF", b"NIST": "SPHERE"}
_BLOCK_SECONDS = 0.02
_MOST_WAITING = 3000  # blocks, which are a minute


def piped_blocks(pipe: io.BufferedIOBase) -> Iterator[Samples]:
    """Little-endian 16-bit samples, each block as soon as it comes."""
    held = pipe.read(4)
    if kind := _HEADERS.get(held):
        raise MlsegError(
            f"standard input: expected bare 16-bit samples, but this is a {kind} file; "
            "use `mlseg transcribe`, or record with `-t raw`"
        )
    while True:
        yield np.frombuffer(held, "<i2", len(held) // 2).astype(np.float32)
        if not (more := pipe.read1(_BYTES_AT_ONCE)):
            return
        held = held[len(held) // 2 * 2 :] + more


def _sounddevice() -> Any:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        raise MlsegError(
            f"cannot use the microphone ({error}); install mlseg with its `microphone` extra, and PortAudio on Linux. "
            "Or give `-`, and pipe in samples"
        ) from None
    return sounddevice


class Microphone:
    """The system's default input, at its own rate unless another is given."""

    def __init__(self, rate: int | None) -> None:
        self._library = _sounddevice()
        try:
            self.rate = rate or round(self._library.query_devices(kind="input")["default_samplerate"])
        except self._library.PortAudioError as error:
            raise MlsegError(f"there is no microphone ({error})") from None

    def blocks(self) -> Iterator[Samples]:
        """Sound is queued by the library's own thread, so none is lost while an utterance is being finished."""
        waiting: queue.SimpleQueue[Samples] = queue.SimpleQueue()
        try:
            with self._library.InputStream(
                samplerate=self.rate,
                blocksize=round(_BLOCK_SECONDS * self.rate),
                channels=1,
                dtype="int16",
                callback=lambda block, *_: waiting.put(block[:, 0].astype(np.float32)),
            ) as stream:
                log.info("listening; press Ctrl-C to stop")
                while stream.active or not waiting.empty():
                    if waiting.qsize() > _MOST_WAITING:
                        raise MlsegError("recognition is a minute behind the microphone; try a narrower --beam")
                    try:
                        yield waiting.get(timeout=0.5)
                    except queue.Empty:
                        continue
        except self._library.PortAudioError as error:
            raise MlsegError(f"the microphone cannot be read at {self.rate} Hz ({error})") from None
        raise MlsegError("the microphone has stopped")
