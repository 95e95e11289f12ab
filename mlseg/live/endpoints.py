"""End-pointing: where an utterance starts and ends, as the speech detector judges from what has come so far."""

from mlseg.features.cepstra import MfccSettings
from mlseg.features.speech import Speech, detect_speech
from mlseg.features.speech_network import SPOKEN, STEP, speech_odds
from mlseg.live.stream import Stream

CONTEXT = 200  # frames of the past that the detector hears
LONGEST = 3000  # frames in an utterance

_MARGIN = 30  # frames of pause that are kept before the first word
_LONG, _SHORT_PAUSE = 1500, 12  # frames; an utterance as long as the first ends at a pause as short as the second
_FEWEST = 8  # frames in words that start an utterance


class Endpointer:
    def __init__(self, stream: Stream, features: MfccSettings, pause: int) -> None:
        self._stream, self._features, self._pause = stream, features, pause

    def _context(self, frame: int) -> int:
        return max(self._stream.first, (frame - CONTEXT) // STEP * STEP)

    def speech(self, begin: int, end: int) -> Speech:
        first = self._context(begin)
        return detect_speech(self._stream.cepstra(first, end), self._features).part(begin - first, end - first)

    def start(self, earliest: int, now: int) -> int | None:
        """The first frame of an utterance that has begun between these frames, if one has."""
        first = self._context(now)
        cepstra, earliest = self._stream.cepstra(first, now), max(first, earliest)
        spoken = speech_odds(cepstra, self._features)[earliest - first :, SPOKEN] > 0
        if spoken.sum() >= _FEWEST:
            spoken &= detect_speech(cepstra, self._features).kept[earliest - first :]
        return earliest + max(0, int(spoken.argmax()) - _MARGIN) if spoken.sum() >= _FEWEST else None

    def has_ended(self, begin: int, now: int) -> bool:
        """Whether the utterance that started at `begin` ends now."""
        pause = min(self._pause, _SHORT_PAUSE) if now - begin > _LONG else self._pause
        if now - begin <= pause:
            return False
        odds = speech_odds(self._stream.cepstra(self._context(now - pause), now), self._features)
        return now - begin >= LONGEST or not (odds[-pause:, SPOKEN] > 0).any()
