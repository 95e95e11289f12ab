"""Compressed audio and the sound of videos, through FFmpeg's libraries.

Such a file is decoded once, to plain samples in a temporary file: few of these formats state their exact length, or
can be entered at an exact sample.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, NamedTuple

import av
import numpy as np

from mlseg.formats.streams import Cursor, Stream, scratch_file
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.once import notice

# Formats that hold their own audio. Playlists and scripts (hls, concat, dash, sdp) are not among them, and with no
# protocol allowed, nothing in a file can make FFmpeg open another file or an address.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dss,dv,eac3,flac,flv,loas,matroska,mov,mp3,mpeg,mpegts,mxf,nistsphere,ogg,"
    "rm,shn,tta,w64,wav,wv"
)
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
_GUESSED_LENGTHS = ("aac", "ac3", "amr", "dss", "eac3", "loas", "mpeg", "mpegts")
# A jump in the time stamps between these sizes, in seconds, is lost sound. It becomes silence, so that later times stay
# right. The upper one is the ffmpeg program's.
_JITTER, _NEW_TIME_LINE = 0.1, 10.0
_MAX_HOURS = 48
_BLOCK = 1 << 16


class Decoded(NamedTuple):
    """`samples` holds `dtype` values, with the channels interleaved. `missing` is seconds that the header promised."""

    samples: Stream
    dtype: str
    rate: int
    channels: int
    missing: float


@contextmanager
def _track(stream: Stream, name: str, is_open_ended: bool = False) -> Iterator[Any]:
    """The first sound track that can be decoded."""
    options = _OPTIONS | ({"ignore_length": "1"} if is_open_ended else {})
    try:
        with av.open(Cursor(stream), "r", container_options=options) as container:
            tracks = [each for each in container.streams.audio if each.codec_context and each.codec_context.sample_rate]
            if not tracks:
                cause = "has no sound track" if container.streams.video else "is damaged: it has no sound to decode"
                raise MlsegError(f"{name}: the file {cause}")
            if (count := len(container.streams.audio)) > 1:
                number = container.streams.audio.index(tracks[0]) + 1
                notice("files with unread tracks", f"{name}: of its {count} sound tracks, only track {number} is read")
            yield tracks[0]
    except av.FFmpegError:
        if b"shorten" in stream.read(0, 1024):
            raise MlsegError(f"{name}: this SPHERE file is compressed with shorten; convert it with sph2pipe") from None
        raise MlsegError(f"{name}: damaged, or not a recording (such as WAV, FLAC, Ogg, MP3, M4A or a video)") from None


def probe(stream: Stream, name: str) -> tuple[int, int]:
    """The sample rate and the number of channels, without decoding."""
    with _track(stream, name) as track:
        return track.codec_context.sample_rate, len(track.codec_context.layout.channels)


def _promised_seconds(track: Any) -> float:
    container = track.container
    # Only an MP3 whose header counts its frames has a start time, which is the encoder's delay.
    if container.format.name in _GUESSED_LENGTHS or (container.format.name == "mp3" and not track.start_time):
        return 0.0
    return float(track.duration * track.time_base if track.duration else (container.duration or 0) / av.time_base)


def _frames(track: Any) -> Iterator[Any]:
    """All that can be decoded, with None for each bad packet. A bad container ends the track."""
    with suppress(av.FFmpegError):
        for packet in track.container.demux(track):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield None


class _Writer:
    """Converts frames to one rate, layout and sample type, even where these change along the way."""

    def __init__(self, file: IO[bytes], track: Any, rate: int, channels: int) -> None:
        codec = track.codec_context
        # Sixteen bits hold all that a lossy codec keeps, in half the room.
        is_fine = codec.codec.lossless and codec.format.bits > 16
        self.dtype, self._format = ("float32", "flt") if is_fine else ("int16", "s16")
        self._layout = codec.layout if len(codec.layout.channels) == channels else f"{channels}c"
        self._file, self._rate, self._width = file, rate, channels * np.dtype(self.dtype).itemsize
        self._resampler: Any = None
        self._waiting: Any = None
        self._source: tuple[object, ...] = ()
        self.seconds = 0.0

    def _store(self, data: bytes | memoryview) -> None:
        self.seconds += self._file.write(data) / self._width / self._rate

    def _put(self, frame: Any) -> None:
        for block in self._resampler.resample(frame):
            self._store(memoryview(block.planes[0])[: block.samples * self._width])

    def flush(self) -> None:
        if self._source:
            if self._waiting.samples:
                self._put(self._waiting.read())
            self._put(None)
        self._source = ()

    def write(self, frame: Any) -> None:
        if (source := (frame.sample_rate, frame.layout.name, frame.format.name)) != self._source:
            self.flush()
            self._source, self._waiting = source, av.AudioFifo()
            self._resampler = av.AudioResampler(self._format, self._layout, self._rate)
        frame.pts = None
        self._waiting.write(frame)  # converting each small frame alone would take longer than decoding it
        if self._waiting.samples >= _BLOCK:
            self._put(self._waiting.read())

    def pause(self, seconds: float) -> None:
        self.flush()
        self._store(bytes(round(seconds * self._rate) * self._width))


def _copy(track: Any, writer: _Writer, name: str) -> None:
    origin = expected = (track.container.start_time or 0) / av.time_base
    after_fault = False
    for frame in _frames(track):
        if frame is None:
            after_fault = True
            continue
        time = expected if frame.time is None else frame.time
        if (0 if after_fault else _JITTER) < time - expected < _NEW_TIME_LINE:
            if time - expected > _JITTER and expected > origin:  # sound may well start after the picture
                notice("files with gaps", f"{name}: some of its sound is damaged or missing, and is read as silence")
            writer.pause(time - expected)
        expected, after_fault = time + frame.samples / frame.sample_rate, False
        writer.write(frame)
        if writer.seconds > 3600 * _MAX_HOURS:
            raise MlsegError(f"{name}: a compressed recording may last {_MAX_HOURS} hours at most; divide it")
    writer.flush()


def decode(parts: Sequence[Stream], name: str, rate: int, channels: int, is_open_ended: bool) -> Decoded:
    """The parts' sound, end to end. An open-ended WAV file is read on past the length in its header."""
    writer, promised = None, 0.0
    try:
        file = scratch_file()
        for part in parts:
            with ExitStack() as stack:
                try:
                    track = stack.enter_context(_track(part, name, is_open_ended))
                except MlsegError:
                    if writer is None:
                        raise
                    notice("damaged parts", f"{name}: a file joined on at {writer.seconds:.1f} s cannot be read")
                    continue
                writer = writer or _Writer(file, track, rate, channels)
                promised += _promised_seconds(track)
                _copy(track, writer, name)
        file.flush()
    except OSError as error:
        raise MlsegError(f"{name}: while decoding it into {tempfile.gettempdir()}: {error.strerror}") from None
    assert writer is not None
    return Decoded(Stream(file, object()), writer.dtype, rate, channels, promised - writer.seconds)
