"""NIST's time-marked words, and the times of frame boundaries."""

from typing import Any

_FRAME_SECONDS = 0.01
_FIRST_BOUNDARY = 0.0075  # the first 25 ms window is centred at 12.5 ms, and stands for the 10 ms around that


def seconds(boundary: float) -> float:
    """The time at which frame number `boundary` starts; the first frame reaches back to the start of the audio."""
    return _FIRST_BOUNDARY + boundary * _FRAME_SECONDS if boundary else 0.0


def frames_at(times: Any) -> Any:
    """The inverse of `seconds`, for an array. It gives fractions of a frame."""
    return (times - _FIRST_BOUNDARY) / _FRAME_SECONDS * (times > 0)


def ctm_line(key: str, start: float, end: float, label: str, confidence: float | None = None, channel: str = "") -> str:
    line = f"{key} {channel or 1} {start:.4f} {end - start:.4f} {label}"
    return line if confidence is None else f"{line} {confidence:.3f}"
