"""The sections of a recipe's report."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from xml.etree.ElementTree import Element

from matplotlib.figure import Figure

from mlseg.features.audio import AudioSettings
from mlseg.formats.datadir import read_data
from mlseg.language.scoring import Score, UtteranceScore, compare
from mlseg.model.model import Model, read_model
from mlseg.model.summary import summarise
from mlseg.report.charts import learnt_vowels, training_figure, vowel_figure
from mlseg.report.hearing import Listener
from mlseg.report.markup import document, picture, table, tag
from mlseg.report.work import Row, Work
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.progress import log

_GAP = "\u2014"
_MOST_PAIRS = 200


def _note(text: str) -> Element:
    return tag("p", text, class_="note")


def _bar(row: Row, widest: float) -> Element:
    low, high, middle = (100 * value / widest for value in (row.wer_low, row.wer_high, row.wer))
    interval = tag("span", class_="interval", style=f"left:{low:.1f}%;width:{high - low:.1f}%")
    return tag("div", interval, tag("span", class_="estimate", style=f"left:{middle:.1f}%"), class_="bar")


def _aligned(utterance: UtteranceScore) -> Element:
    """The reference over the hypothesis; of a long utterance, the part from just before its first error."""
    wrong = next((index for index, (ref, hyp) in enumerate(utterance.alignment) if ref != hyp), 0)
    first = max(0, min(wrong - 5, len(utterance.alignment) - _MOST_PAIRS))
    pairs = [tag("span", tag("span", "said"), tag("span", "heard"), class_="pair legend")]
    for ref, hyp in utterance.alignment[first : first + _MOST_PAIRS]:
        kind = "right" if ref == hyp else "insertion" if ref is None else "deletion" if hyp is None else "substitution"
        pairs.append(tag("span", tag("bdi", ref or _GAP), tag("bdi", hyp or _GAP), class_=f"pair {kind}", title=kind))
    if (hidden := len(utterance.alignment) - _MOST_PAIRS) > 0:
        pairs.append(tag("span", f"and {hidden:,} more", class_="note"))
    return tag("div", *pairs, class_="aligned")


def _attempt(title: str, make: Callable[[], Iterator[Element]]) -> list[Element]:
    """Make a part of the page, or a note in its place if a file that it needs is missing or damaged."""
    try:
        return list(make())
    except (MlsegError, OSError) as error:
        log.warning("%s is left out: %s", title, error)
        return [tag("p", f"{title} is left out: {error}", class_="missing")]


class Page:
    """Make and render it inside `plot_style`. `figures` then has its pictures by name."""

    def __init__(self, work: Work, system: str, listed: int, spectrograms: int, audio: AudioSettings) -> None:
        self._work, self._system, self._listed, self._spectrograms = work, system, listed, spectrograms
        self._score_of = cache(work.score)
        self._listener = cache(lambda run: Listener(run, system, audio))
        self.figures: dict[str, Figure] = {}

    @property
    def _score(self) -> Score:
        return self._score_of(self._system)

    @cached_property
    def _model(self) -> Model:
        return read_model(self._work.model(self._system))

    def _picture(self, name: str, figure: Figure, description: str) -> Element:
        self.figures[name] = figure
        return picture(figure, description)

    def _p_value(self, row: Row, above: Row) -> str:
        with suppress(MlsegError):
            first, second = self._score_of(row.system), self._score_of(above.system)
            if row is not above and [one.id for one in first.utterances] == [one.id for one in second.utterances]:
                p_value = compare(first, second).p_value
                return f"{p_value:.3f}" if p_value >= 0.001 else "< 0.001"
        return ""

    def _results(self) -> Iterator[Element]:
        rows = self._work.rows
        widest = max(row.wer_high for row in rows) or 1
        lines = [
            (
                tag("strong", row.system) if row.system == self._system else row.system,
                f"{row.wer:.2f}",
                f"{row.wer_low:.2f} to {row.wer_high:.2f}",
                _bar(row, widest),
                f"{row.errors:,} / {row.words:,}",
                self._p_value(row, above),
                f"{row.parameters:,}",
                f"{row.seconds:,.0f}",
            )
            for row, above in zip(rows, [rows[0], *rows], strict=False)
        ]
        yield table(("System", "WER (%)", "95% interval", "", "Errors / words", "p", "Parameters", "Seconds"), lines)
        yield _note(
            "Intervals come from resampling the test utterances. p is from a paired permutation test against the row "
            f"above. Except for training, the rest of this page is about {self._system}."
        )

    def _errors(self) -> Iterator[Element]:
        score, count = self._score, self._listed
        yield tag(
            "p",
            f"Substitutions: {score.substitutions:,}. Deletions: {score.deletions:,}. Insertions: {score.insertions:,}."
            f" Character error rate: {score.cer.percent:.2f}%."
            f" Utterances with an error: {score.ser.errors:,} of {score.ser.total:,}."
            + f" Utterances with no hypothesis, scored as deleted: {len(score.missing):,}."
            * bool(score.missing),
        )
        confusions = [(ref or _GAP, hyp or _GAP, f"{times:,}") for ref, hyp, times in score.confusions[:count]]
        worst = sorted(score.speakers.items(), key=lambda item: -item[1].percent)[:count]
        speakers = [(name, f"{rate.percent:.2f}", f"{rate.errors:,} / {rate.total:,}") for name, rate in worst]
        tables = {
            f"Commonest confusions ({len(confusions)} of {len(score.confusions):,})": (
                confusions and table(("Said", "Heard", "Times"), confusions, words=2)
            ),
            f"Speakers, worst first ({len(speakers)} of {len(score.speakers):,})": (
                speakers and table(("Speaker", "WER (%)", "Errors / words"), speakers)
            ),
        }
        shown = (tag("div", tag("h3", title), body) for title, body in tables.items() if isinstance(body, Element))
        yield tag("div", *shown, class_="columns")

    def _worst_first(self) -> list[UtteranceScore]:
        return sorted((one for one in self._score.utterances if one.errors), key=lambda one: (-one.errors, one.words))

    def _worst(self) -> Iterator[Element]:
        worst = self._worst_first()[: self._listed]
        if not worst:
            yield tag("p", "Every utterance is right.")
        for one in worst:
            count = tag("span", f" errors / words: {one.errors:,} / {one.words:,}", class_="note")
            yield tag("div", tag("h3", tag("bdi", one.id), count), _aligned(one))

    def _training(self) -> Iterator[Element]:
        histories = {}
        for row in self._work.rows:
            with suppress(MlsegError):
                histories[row.system] = read_model(self._work.model(row.system)).history
        yield self._picture("training", training_figure(histories), "Training curves")
        yield _note("Likelihoods compare only between systems that see the same features and the same formant tracks.")

    def _vowels(self) -> Iterator[Element]:
        yield self._picture("vowels", vowel_figure(learnt_vowels(self._model)), "F1 against F2 for each vowel")
        yield _note(
            "The model's mean trajectories in its intermediate layer, for a typical training speaker. Each solid "
            "stroke is one state, averaged over its contexts, and time runs towards the arrow. Shading is one standard "
            "deviation of the middle state's mid-point."
        )

    def _examples(self) -> list[UtteranceScore]:
        """Half are the longest right utterances of different speakers, and half the worst."""
        right = sorted((one for one in self._score.utterances if not one.errors), key=lambda one: one.words)
        best = sorted({one.speaker or one.id: one for one in right}.values(), key=lambda one: -one.words)
        worst = [one for one in self._worst_first() if one.id not in self._score.missing]
        best = best[: max(self._spectrograms - len(worst), (self._spectrograms + 1) // 2)]
        return best + worst[: self._spectrograms - len(best)]

    def _heard(self) -> Iterator[Element]:
        runs: dict[str, Path] = {
            utterance.id: run for run in self._work.runs(self._system) for utterance in read_data(run / "data" / "test")
        }
        yield _note(
            "Labels are the words that were scored, and the ticks along the top end their segments. Lines are hidden "
            "formants, with 90% intervals, inferred from cepstra alone and put on the speaker's own scale. Dots are "
            "the formant tracker's measurements, which recognition never sees."
        )
        for number, one in enumerate(self._examples(), 1):

            def draw(one: UtteranceScore = one, name: str = f"spectrogram{number}") -> Iterator[Element]:
                if one.id not in runs:
                    raise MlsegError(f"{self._work.folder}: the model or the data of its decoding has gone")
                figure = self._listener(runs[one.id]).figure(one)
                yield tag("div", self._picture(name, figure, f"Spectrogram of {one.id}"), _aligned(one))

            yield from _attempt(one.id, draw)

    def _facts(self) -> Iterator[Element]:
        facts = summarise(self._model)
        groups = {name: facts.pop(name) for name in ("weights", "settings", "features")}
        tables = (
            tag("div", table((name.capitalize(), ""), [(key, str(value)) for key, value in group.items()]))
            for name, group in ({"size": facts} | groups).items()
            if group
        )
        yield tag("div", *tables, class_="facts")

    def render(self) -> str:
        parts = {
            "Results": self._results,
            "Errors": self._errors,
            "Worst utterances": self._worst,
            "Training": self._training,
            "Vowel chart": self._vowels,
            **({"Spectrograms": self._heard} if self._spectrograms else {}),
            "Model": self._facts,
        }
        names = {title: title.split()[0].lower() for title in parts}
        sections = (
            tag("section", tag("h2", title), *_attempt(title, parts[title]), id=names[title]) for title in parts
        )
        title = f"mlseg report: {self._work.folder.resolve().name}"
        links = tag("nav", *(tag("a", title, href=f"#{name}") for title, name in names.items()))
        runs = self._work.runs(self._system)
        pooled = f"Results are pooled over {len(runs)} folds. The curves, chart and model are from the last."
        return document(title, tag("h1", title), links, *([_note(pooled)] if len(runs) > 1 else []), *sections)
