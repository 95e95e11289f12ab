"""A test utterance as the recogniser heard it: its segments and hidden formants, over a spectrogram.

The decoder stores the segments of its best path. The words that were scored may be others: those with the fewest
expected errors, those that were spelt out, or a rescorer's. So the scored words are aligned afresh.
"""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from mlseg.corpus.corpus import Item
from mlseg.corpus.survey import read_corpus
from mlseg.features.anchors import formant_stats
from mlseg.features.audio import AudioSettings, read_audio
from mlseg.features.cepstra import frame_times
from mlseg.features.cmvn import CmvnStats
from mlseg.formants import columns
from mlseg.formants.spectra import RATE
from mlseg.formants.tracker import FormantSettings, track_utterance
from mlseg.formats.ctm import seconds
from mlseg.language.lexicon import SILENCE
from mlseg.language.scoring import UtteranceScore
from mlseg.model.alignment import FRAMES, phones_of
from mlseg.model.hidden_formants import HiddenLayer
from mlseg.model.model import Model, read_model
from mlseg.model.vocabulary import with_broad_noise, with_new_words
from mlseg.report.spectrogram import COLOURS, INTERVAL, draw_spectrogram
from mlseg.report.tiers import draw_tiers
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.jit import Array
from mlseg.runtime.progress import Tally
from mlseg.runtime.workers import Workers
from mlseg.search.passes import prepare_alignment, run_pass
from mlseg.training.store import with_stored_alignments

_SHOWN_FRAMES = 300
_MARGIN_FRAMES = 15
_SCALE_FRAMES = 3000  # how much of a speaker's speech is tracked, to find their formants' mean and spread
_CEILING = 4500.0


class _Label(NamedTuple):
    begin: int
    end: int
    text: str


class Listener:
    """One system's decoding of one test set."""

    def __init__(self, run: Path, system: str, settings: AudioSettings) -> None:
        self._model = read_model(run / "exp" / system / "tuned")
        corpus = read_corpus(run / "data" / "test", Workers(), Tally("report"))
        corpus = self._model.matched(corpus)
        self._corpus = with_stored_alignments(run / "exp" / system / "decode", self._model, corpus)
        self._items = {item.id: item for item in self._corpus.items}
        self._tracking = FormantSettings(channel=settings.channel, allow_pipes=settings.allow_pipes)

    def _part(self, item: Item, begin: int, end: int) -> Item:
        start = item.utterance.start
        return item._replace(
            utterance=replace(item.utterance, start=start + begin / 100, end=start + end / 100 + 0.015)
        )

    def _hidden_formants(self, item: Item, alignment: Array) -> tuple[Array, Array]:
        """The hidden formants and their deviations, inferred from cepstra alone and put on the speaker's scale."""
        sums, frames = [], 0
        for other in (item, *(other for other in self._items.values() if other is not item)):
            if other.speaker.name == item.speaker.name and frames < _SCALE_FRAMES:
                part = self._part(other, 0, min(other.frames, _SCALE_FRAMES))
                sums.append(formant_stats(track_utterance(part.utterance, self._tracking)))
                frames += other.frames
        speaker = item.speaker._replace(formants=CmvnStats(*np.sum(sums, axis=0)))
        return HiddenLayer(self._model).formants(item._replace(speaker=speaker), alignment)

    def _align(self, item: Item, words: tuple[str, ...]) -> tuple[Array, list[_Label], list[_Label]]:
        """The segments, phones and words, with the speaker transform that decoding found."""
        model = with_broad_noise(with_new_words(self._model, [words], None, "report"))
        saying = replace(self._corpus, items=[item._replace(utterance=replace(item.utterance, words=words))])
        plan, _ = prepare_alignment(model, saying, Workers())
        ((_, result),) = run_pass(plan, saying, Workers(), "aligning")
        if isinstance(result, str):
            raise MlsegError(f"{item.id}: {result}")
        return result.alignment, *_labels(model, result.alignment, words)

    def figure(self, utterance: UtteranceScore) -> Figure:
        """Up to three seconds, which include the first error."""
        if (item := self._items.get(utterance.id)) is None:
            raise MlsegError(f"{utterance.id}: has no features")
        alignment, phones, words = self._align(item, tuple(hyp for _, hyp in utterance.alignment if hyp))
        begin, end = _window(words, utterance, item.frames)
        part, tracking = self._part(item, begin, end).utterance, self._tracking
        samples = read_audio(part, RATE, channel=tracking.channel, allow_pipes=tracking.allow_pipes)

        figure = Figure(figsize=(10, 3.9), layout="constrained")
        axes, tiers = figure.subplots(2, sharex=True, height_ratios=(6, 1))
        figure.get_layout_engine().set(h_pad=0.02, hspace=0)  # type: ignore[union-attr, call-arg]
        draw_spectrogram(axes, samples, RATE, begin / 100, _CEILING)
        edges = alignment[:, FRAMES].cumsum()
        edges = edges[(edges > begin) & (edges < end)]
        axes.vlines([seconds(edge) for edge in edges], 0.96 * _CEILING, _CEILING, color="black", linewidth=0.6)
        spoken = np.zeros(item.frames, bool)
        for first, last, _ in words:
            spoken[first:last] = True
        if self._model.settings.formants:
            times, tracked = frame_times(item.frames)[begin:end], track_utterance(part, tracking)[: end - begin]
            hertz, deviation = (
                np.where(spoken[:, None], values, np.nan)[begin:end]
                for values in self._hidden_formants(item, alignment)
            )
            for k, (track, reach) in enumerate(zip(hertz.T, INTERVAL * deviation.T, strict=True)):
                seen = np.where(tracked[:, columns.MEASURED] > k, tracked[:, k], np.nan)
                axes.fill_between(times, track - reach, track + reach, color=COLOURS[k], alpha=0.2, linewidth=0)
                axes.plot(times, track, color=COLOURS[k], linewidth=1.6, label=f"hidden F{k + 1}", zorder=3)
                dots = axes.plot(times[: len(seen)], seen, "o", color="#ffd21f", markersize=2.2, mec="black", mew=0.25)
            dots[0].set_label("tracker")
            axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, borderpad=0, fontsize=9)
        axes.set_xlim(seconds(begin), seconds(end))
        axes.set_title(utterance.id, loc="left", fontsize=10)
        labels = {
            name: [(seconds(first), seconds(last), text) for first, last, text in own if last > begin and first < end]
            for name, own in (("phones", phones), ("words", words))
        }
        draw_tiers(tiers, axes, labels)
        return figure


def _labels(model: Model, alignment: Array, said: tuple[str, ...]) -> tuple[list[_Label], list[_Label]]:
    """Phones and words, without silence."""
    phones, written = phones_of(alignment, model.tree), iter(model.lexicon.divide(said))
    sounds, words, begin, word_begin = [], [], 0, 0
    for phone, end, entry in zip(phones.phone, phones.frames.cumsum().tolist(), phones.word, strict=True):
        if phone != SILENCE:
            sounds.append(_Label(begin, end, model.lexicon.phones[phone]))
        if entry > 0:
            words.append(_Label(word_begin, end, next(written).text))
        begin, word_begin = end, end if entry >= 0 else word_begin
    return sounds, words


def _window(words: list[_Label], utterance: UtteranceScore, frames: int) -> tuple[int, int]:
    if not words:
        return 0, min(frames, _SHOWN_FRAMES)
    wrong = next((index for index, (ref, hyp) in enumerate(utterance.alignment) if ref != hyp), 0)
    first, last = max(0, words[0].begin - _MARGIN_FRAMES), min(frames, words[-1].end + _MARGIN_FRAMES)
    begin = max(first, min(words[min(wrong, len(words) - 1)].begin - _SHOWN_FRAMES // 3, last - _SHOWN_FRAMES))
    return begin, min(last, begin + _SHOWN_FRAMES)
