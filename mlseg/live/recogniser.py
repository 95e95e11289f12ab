"""From a stream's samples to partial and final results.

Speech is searched as it comes, with what is known of the last voice. That search gives the final result too if the
voice was right and is well known. Otherwise the utterance is searched again once it has ended, as `transcribe` would.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np

from mlseg.corpus.corpus import Item
from mlseg.features.audio import Samples
from mlseg.features.encoder import RATE, STEP, ZERO
from mlseg.features.spectrum import SHIFT_SECONDS
from mlseg.features.speech import Speech
from mlseg.features.vectors import Vectors
from mlseg.features.voices import matching_voice
from mlseg.formats.archive import Entry
from mlseg.formats.ctm import seconds
from mlseg.formats.spoken import Label
from mlseg.language.lexicon import NOISE
from mlseg.lattice.mbr import mbr_decode
from mlseg.live.endpoints import CONTEXT, Endpointer
from mlseg.live.running import LAG, RunningSearch
from mlseg.live.stream import Stream
from mlseg.live.voice import NAME, Said, Voice
from mlseg.model.alignment import WORD, phones_of
from mlseg.model.fmllr import make_target
from mlseg.model.tracts import Vtln, can_normalise, tract_of_samples
from mlseg.model.weights import WeightOverrides
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.lanes import LANES
from mlseg.runtime.settings import about
from mlseg.search.decoder import Decoder
from mlseg.search.finished import Finished
from mlseg.search.passes import Result, SearchSettings, make_decoders, make_pass, result_of
from mlseg.search.transcriber import LATTICE_BEAM
from mlseg.search.trellis import best_path

_VOICES = 4  # that are remembered
_ENCODER_BLOCK = 8 * LANES  # frames between the partial results of a model with an encoder
_ODD_LEVEL = 1.0  # in deviations of the zeroth cepstrum: an utterance so far from its voice's level is searched again


class LiveSettings(WeightOverrides, frozen=True, kw_only=True):
    pause: Annotated[float, about("Seconds without speech that end an utterance.", ge=0.1, le=10)] = 0.5
    beam: Annotated[float, about("Search beam, in units of LM log-probability.", gt=0)] = 11.0
    max_active: Annotated[int, about("Most graph nodes active in a frame.", ge=10)] = 3000
    vtln: Vtln = True


class Heard(NamedTuple):
    """An utterance so far. A later result replaces it, unless it is final."""

    text: str
    final: bool
    seconds: float  # of the stream that had been heard
    words: list[Label]  # with their times in the stream; only a final result has them


class Recogniser:
    """Its results do not depend on how the samples are divided among calls. Not for use by two threads at once."""

    def __init__(self, finished: Finished, rate: int, settings: LiveSettings) -> None:
        self._model, self._features, self._graph, self._encoder = model, features, graph, _ = finished
        self._vtln = settings.vtln and can_normalise(model)
        search = SearchSettings(beam=settings.beam, max_active=settings.max_active, min_active=100)
        plan = make_pass(model, graph, settings.applied_to(model.weights), search, LATTICE_BEAM)
        self._adapted, self._plain = make_decoders(plan)
        self._target = None if model.unadapted is None else make_target(model.parameters, model.tree)
        self._stream, self._rate = Stream(rate, features), rate
        self._endpointer = Endpointer(self._stream, features, round(settings.pause / SHIFT_SECONDS))
        self._voices = [Voice(model, features)]  # the latest to speak is first
        self._begin: int | None = None  # the first frame of the utterance that is under way
        self._running: RunningSearch | None = None
        self._now, self._next, self._last_end, self._text = 0, LANES, 0, ""
        self._warm_up()

    def _warm_up(self) -> None:
        """Load or compile the kernels now, so that the first words are not late."""
        noise = np.random.default_rng(0).normal(0, 1000, RATE // 2).astype(np.float32)
        if self._vtln:
            tract_of_samples(noise, np.ones(len(noise), bool))
        stream, voice = Stream(RATE, self._features), Voice(self._model, self._features)
        stream.add(noise)
        speech = Speech(*np.ones((2, stream.end), bool))
        voice.add(Said(stream.cepstra(0, stream.end), speech, self._vectors(stream, 0, stream.end)))
        if result := self._search(voice.normalise()):
            mbr_decode(result.lattice, self._adapted.plan.weights)

    def is_due(self, samples: int) -> bool:
        """Whether feeding it so many samples may do more than store them."""
        return self._stream.may_reach(self._next, samples)

    def feed(self, samples: Samples) -> Iterator[Heard]:
        """The samples are mono, on the 16-bit scale."""
        for at in range(0, len(samples), self._rate):
            yield from self._steps(samples[at : at + self._rate], self._next)

    def _steps(self, samples: Samples, wanted: int) -> Iterator[Heard]:
        self._stream.add(samples, wanted)
        while self._next <= self._stream.end:
            self._now = self._next
            yield from self._step()

    def finish(self) -> Iterator[Heard]:
        """End any utterance that is under way."""
        yield from self._steps(np.empty(0, np.float32), 0)
        self._now, self._next = self._stream.end, self._stream.end + LANES
        if self._begin is None and self._now > self._last_end:
            self._begin = self._endpointer.start(self._last_end, self._now)
        if self._begin is not None:
            yield from self._end(self._begin)

    def _step(self) -> Iterator[Heard]:
        self._next = self._now + LANES
        if self._begin is None:
            self._stream.forget_before(self._now - 2 * CONTEXT - LANES)
            self._begin = self._endpointer.start(self._last_end, self._now)
            if self._begin is None:
                return
            self._next -= (self._now - self._begin - LAG) % LANES  # from now on, just as a block can be searched
            voice = self._voices[0]
            self._running = None if self._encoder else RunningSearch(self._decoder(voice.speaker.transform), voice)
        elif self._endpointer.has_ended(self._begin, self._now):
            yield from self._end(self._begin)
            return
        if (text := self._partial_text(self._begin)) != self._text:
            self._text = text
            yield Heard(text, False, seconds(self._now), [])

    def _decoder(self, transform: Array | None) -> Decoder:
        return self._plain if transform is None else self._adapted

    def _vectors(self, stream: Stream, begin: int, end: int) -> Vectors | None:
        if self._encoder is None:
            return None
        values = (self._encoder.encode([stream.samples(begin, end, RATE)]).astype(np.float32) - ZERO) * np.float32(STEP)
        return Vectors(Entry(NAME, 0, values), *values.shape)

    def _said(self, begin: int) -> Said | None:
        if not (speech := self._endpointer.speech(begin, self._now)).kept.any():
            return None
        cepstra = self._stream.cepstra(begin, self._now).copy()
        return Said(cepstra, speech, self._vectors(self._stream, begin, self._now))

    def _search(self, item: Item) -> Result | None:
        decoder, features = self._decoder(item.speaker.transform), self._model.frontend.features(item)
        with suppress(MlsegError):  # the speech is too short for any sentence of a grammar
            return result_of(decoder.plan, *decoder.search(item, features), item, features)
        return None

    def _written(self, alignment: Array) -> Iterator[str]:
        """The words of a path that may stop part of the way through a phone."""
        phones, known, first = phones_of(alignment, self._model.tree), self._graph.pronunciations, 0
        ends = alignment[:, WORD] >= 0
        for last, word in zip(phones.of_row[ends], known.word[alignment[ends, WORD]], strict=True):
            if word == NOISE and self._graph.spelling:
                yield self._graph.spelling.written(phones.phone[first : last + 1].tolist())
            elif word:
                yield known.words[word]
            first = last + 1

    def _partial_text(self, begin: int) -> str:
        if self._running:
            self._running.hear(self._stream.cepstra(begin, self._now))
            if trellis := self._running.so_far():
                return " ".join(self._written(best_path(trellis, self._graph, self._model.tree)[0]))
        elif (self._now - begin) % _ENCODER_BLOCK == LAG and (said := self._said(begin)):
            voice = self._voices[0]
            if result := self._search(voice.item(said)):
                return " ".join(self._written(result.alignment))
        return self._text

    def _voice_of(self, said: Said) -> Voice:
        """It moves to the front."""
        heard = [voice for voice in self._voices if voice.moments.any()]
        found = matching_voice([voice.moments for voice in heard], said.moments)
        voice = Voice(self._model, self._features) if found is None else heard.pop(found)
        self._voices = [voice, *heard][:_VOICES]
        return voice

    def _running_result(self, voice: Voice, said: Said) -> Result | None:
        """None if the running search was made with too little knowledge of the voice, or of where its speech was."""
        running = self._running
        if running is None or running.voice is not voice or not voice.is_settled:
            return None
        item, moments = voice.item(said), said.moments
        (level, *_), (deviation, *_) = self._model.frontend.cepstral_scale(voice.speaker)
        is_odd = item.gaps or item.gains or abs(moments[0, -1] / moments[-1, -1] - level) > _ODD_LEVEL * deviation
        if is_odd or (trellis := running.finish(said.cepstra)) is None:
            return None
        return result_of(running.decoder.plan, trellis, self._graph, item, running.features)

    def _final_result(self, said: Said, begin: int) -> Result | None:
        voice, tables = self._voice_of(said), self._adapted.plan.tables
        was_settled, result = voice.is_settled, self._running_result(voice, said)
        voice.add(said)
        if self._vtln and not was_settled:
            voice.tracts.append(tract_of_samples(self._stream.samples(begin, self._now, RATE), said.speech.kept))
        result = result or self._search(voice.normalise())
        said.alignment = result.alignment if result else None
        if voice.has_grown or not was_settled:
            was_adapted, item = voice.speaker.transform is not None, voice.adapt(self._target, tables)
            if item.speaker.transform is not None and not was_adapted and (result := self._search(item)):
                said.alignment = result.alignment
        return result

    def _end(self, begin: int) -> Iterator[Heard]:
        said, words = self._said(begin), []
        if result := said and self._final_result(said, begin):
            written, weights = partial(result.word, self._graph), self._adapted.plan.weights
            found = mbr_decode(result.lattice, weights, True, written if self._graph.spelling else None)
            words = [Label(seconds(begin + a), seconds(begin + b), written(word), sure) for word, a, b, sure in found]
        was_shown = bool(self._text)
        self._begin, self._running, self._last_end, self._text = None, None, self._now, ""
        if words or was_shown:
            yield Heard(" ".join(word.text for word in words), True, seconds(self._now), words)
