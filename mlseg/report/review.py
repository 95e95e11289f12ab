"""The page for reviewing an alignment. review.js draws it from the data that this puts in it."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from xml.etree.ElementTree import Element

from mlseg.alignment.marked import Marked
from mlseg.features.audio import AudioSettings
from mlseg.features.cepstra import frame_times
from mlseg.formants.spectra import RATE
from mlseg.report.clips import Clip, cut_clips, view_of, within_budget
from mlseg.report.doubts import Doubt
from mlseg.report.markup import document, tag
from mlseg.runtime.progress import Tally, progress
from mlseg.runtime.workers import Workers

_LONGEST_TEXT = 200


def _hear(
    recordings: Sequence[Marked], doubts: Sequence[Doubt], audio: AudioSettings, workers: Workers, tally: Tally
) -> list[Clip]:
    by_recording, clips = defaultdict(list), list[Clip]()
    for doubt in doubts:
        by_recording[doubt.recording].append(doubt)
    jobs = [(marked, by_recording[marked.name]) for marked in recordings if marked.name in by_recording]
    results = progress(workers.map(partial(cut_clips, audio), jobs), len(jobs), "listening")
    for (marked, _), result in zip(jobs, results, strict=True):
        if isinstance(result, str):
            tally.fail(marked.name, result)
        else:
            clips += result
    tally.done += len(jobs) - sum(marked.name in tally.failed for marked, _ in jobs)
    tally.finish()
    return clips


def _place(doubt: Doubt, clip: int) -> dict[str, object]:
    return {
        "clip": clip,
        "view": [round(time, 5) for time in view_of(doubt)],
        "span": [round(doubt.start, 4), round(doubt.end, 4)],
        "speaker": doubt.speaker,
        "words": [text[:_LONGEST_TEXT] for text in (doubt.before, doubt.text, doubt.after)],
        "confidence": None if doubt.confidence is None else round(doubt.confidence, 2),
        "kind": "corrected" if doubt.is_corrected else "suspect" if doubt.is_suspect else "",
        "reason": doubt.reason,
    }


def _summary(shown: Sequence[Doubt], doubts: Sequence[Doubt], unread: int) -> str:
    def count(test: Callable[[Doubt], bool]) -> str:
        own, total = sum(map(test, shown)), sum(map(test, doubts))
        return f"{own:,} of {total:,}" if own < total else f"{total:,}" if total else ""

    counts = {
        "Words and places on the page, worst first": count(lambda _: True),
        "Suspect": count(lambda doubt: doubt.is_suspect),
        "Corrected by hand, and listed last": count(lambda doubt: doubt.is_corrected),
        "Recordings that could not be read": f"{unread:,}" if unread else "",
    }
    sentences = [f"{name}: {number}." for name, number in counts.items() if number]
    if all(doubt.confidence is None for doubt in doubts):
        sentences.append("With no confidences, the order is by the lengths of the phones.")
    return " ".join(sentences)


def _list() -> Element:
    headings = (tag("th", text) for text in ("", "Word", "Confidence", "Where"))
    search = tag("input", id="search", type="search", placeholder="Find a word, speaker, recording or reason")
    search.set("aria-label", "Find")
    rows = tag("table", tag("thead", tag("tr", *headings)), tag("tbody", id="places"))
    return tag("section", search, tag("div", rows, tag("p", "Nothing matches.", id="nothing", hidden=""), id="list"))


def _viewer() -> Element:
    ceilings = (tag("option", f"to {hertz:,} Hz", value=str(hertz)) for hertz in (5500, RATE // 2))
    controls = tag(
        "div",
        tag("button", "\u25b6 Token", id="play"),
        tag("button", "\u25b6 In context", id="context"),
        tag("button", "\u2190", id="earlier", aria_label="Earlier"),
        tag("button", "\u2192", id="later", aria_label="Later"),
        tag("label", tag("input", type="checkbox", id="tracks", checked=""), " F1 to F3"),
        tag("select", *ceilings, id="ceiling", aria_label="Highest frequency"),
        tag("output", id="pointer"),
        id="controls",
    )
    picture = tag("div", tag("canvas", id="canvas", role="img", aria_label="Spectrogram"), tag("div", id="cursor"))
    picture.set("id", "picture")
    keys = (
        "Click a word or phone to hear it. Keys: \u2191 \u2193 previous and next place, \u2190 \u2192 earlier and "
        "later, Space token, Shift+Space context."
    )
    return tag(
        "section",
        *(tag("h2", id="heading"), tag("p", id="reason"), controls, picture, tag("div", id="tiers")),
        *(tag("p", id="file", class_="note"), tag("p", keys, class_="note")),
        id="viewer",
    )


def review_page(
    title: str,
    recordings: Sequence[Marked],
    doubts: Sequence[Doubt],
    seconds: float,
    audio: AudioSettings,
    workers: Workers,
    tally: Tally,
) -> tuple[str, str]:
    """The page, with the first of `doubts` that fit in so many `seconds` of audio; and its summary."""
    chosen = within_budget(doubts, seconds)
    clips = _hear(recordings, chosen, audio, workers, tally)
    clip_of = {doubt: number for number, clip in enumerate(clips) for doubt in clip.doubts}
    shown = [doubt for doubt in chosen if doubt in clip_of]
    data = {
        "rate": RATE,
        "frames": frame_times(2).tolist(),
        "clips": [clip.content for clip in clips],
        "places": [_place(doubt, clip_of[doubt]) for doubt in shown],
    }
    # With no `<` in it, no label can end the element that holds it.
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    summary = _summary(shown, doubts, len(tally.failed))
    header = tag(
        "header", tag("h1", title), tag("p", summary, class_="note"), tag("noscript", "This needs JavaScript.")
    )
    stored = tag("script", inert, id="data", type="application/json")
    return document(title, header, _list(), _viewer(), stored, style="review.css", script="review.js"), summary
