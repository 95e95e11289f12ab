"""The page for reviewing an alignment. review.js draws it from the data that this puts in it."""

import json
from collections import defaultdict
from collections.abc import Sequence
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


def _summary(shown: Sequence[Doubt], total: int, left_out: int) -> str:
    suspects, corrected = sum(doubt.is_suspect for doubt in shown), sum(doubt.is_corrected for doubt in shown)
    parts = {
        f"All {total:,} places, worst first."
        if len(shown) == total
        else f"{len(shown):,} of {total:,} places, worst first.": True,
        f"Suspect: {suspects:,}.": suspects,
        f"Corrected by hand, and listed last: {corrected:,}.": corrected,
        "With no confidences, the order is by the lengths of the phones.": all(d.confidence is None for d in shown),
        f"Recordings that could not be read: {left_out:,}.": left_out,
    }
    return " ".join(text for text, applies in parts.items() if applies)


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
        tag("label", tag("input", type="checkbox", id="tracks", checked=""), " Formants"),
        tag("select", *ceilings, id="ceiling", aria_label="Highest frequency"),
        tag("output", id="pointer"),
        id="controls",
    )
    picture = tag("div", tag("canvas", id="canvas", role="img", aria_label="Spectrogram"), tag("div", id="cursor"))
    picture.set("id", "picture")
    keys = (
        "Click a word or phone to hear it. \u2191 and \u2193 go to the previous and next place, Space plays it, and "
        "Shift+Space plays its context. The dots are F1 to F3."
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
    summary = _summary(shown, len(doubts), len(tally.failed))
    header = tag(
        "header", tag("h1", title), tag("p", summary, class_="note"), tag("noscript", "This needs JavaScript.")
    )
    stored = tag("script", inert, id="data", type="application/json")
    return document(title, header, _list(), _viewer(), stored, style="review.css", script="review.js"), summary
