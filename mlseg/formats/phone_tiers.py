"""Which tiers of anyone's TextGrid hold phones and words, and whose they are."""

import re
import statistics
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from mlseg.formats.textgrid import Interval

Tiers = Mapping[str, Sequence[Interval]]

# The names that we, the Montreal Forced Aligner, FAVE, WebMAUS and people use.
_KINDS = {
    "confidence": r"(?:phones|words) confidence",
    "transcript": r"transcript",
    "problems": r"problems",
    "words": r"words?|wrd|ort(?:-mau)?",
    "phones": r"phon(?:es?|emes?|etic)?|phn|mau|seg(?:ments?|s)?|vowels?",
}
_KIND = "|".join(f"(?P<{kind}>{names})" for kind, names in _KINDS.items())
_JOINT = r"[\s_@:./-]+"
# A speaker stands before the kind or after it. A number at the end only keeps two names apart.
_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?:(?P<speaker>.*?){_JOINT})??(?:{_KIND})(?: \d+)?",
        rf"(?:{_KIND})(?:{_JOINT}|(?=\d))(?P<speaker>.+)",
    )
]
_PAUSES = frozenset(("", "sp", "sil", "<sil>", "<eps>", "pau", "h#", "epi", "<p:>", "<p>", "#", "_", "{sl}"))
_MOST_LETTERS, _PHONE_SHARE = 3, 0.8
_LONGEST_USUAL_PHONE = 0.5  # seconds
_SAME_TIME = 0.002


class SpeakerTiers(NamedTuple):
    """One speaker's labelled intervals in order of time, without pauses."""

    phones: list[Interval]
    words: list[Interval]
    confidences: list[Interval]  # of the phones, as `align` writes them


class _Name(NamedTuple):
    kind: str
    speaker: str


def _parse(name: str) -> _Name:
    for form in _FORMS:
        if match := form.fullmatch(name.strip()):
            return _Name(next(kind for kind in _KINDS if match[kind]), match["speaker"] or "")
    return _Name("", "")


def spoken(tier: Sequence[Interval]) -> list[Interval]:
    """The intervals that are not pauses, in order of time."""
    labelled = ((float(start), float(end), unicodedata.normalize("NFC", text.strip())) for start, end, text in tier)
    return sorted(entry for entry in labelled if entry[0] < entry[1] and entry[2].lower() not in _PAUSES)


def _has_short_labels(tier: Sequence[Interval]) -> bool:
    def is_short(text: str) -> bool:
        return " " not in text and 0 < sum(unicodedata.category(c) in ("Ll", "Lu", "Lo") for c in text) <= _MOST_LETTERS

    return sum(len(text) == 1 or is_short(text) for _, _, text in tier) >= _PHONE_SHARE * len(tier)


def _is_made_of(outer: Sequence[Interval], inner: Sequence[Interval]) -> bool:
    """Whether most edges of one tier are also the other's, as those of words are those of phones."""
    edges = {round(time / _SAME_TIME) + step for entry in inner for time in entry[:2] for step in (-1, 0, 1)}
    shared = sum(round(time / _SAME_TIME) in edges for entry in outer for time in entry[:2])
    return len(outer) <= len(inner) and shared >= _PHONE_SHARE * 2 * len(outer)


def _by_content(tiers: Tiers) -> list[str]:
    """The tiers that look like phones, where no name says so: short labels on short intervals, with none finer."""
    likely = [
        name
        for name, tier in tiers.items()
        if _has_short_labels(tier)
        and (len(tiers) == 1 or statistics.median(end - start for start, end, _ in tier) < _LONGEST_USUAL_PHONE)
    ]
    likely.sort(key=lambda name: (-len(tiers[name]), sum(len(text) for _, _, text in tiers[name])))
    return [name for at, name in enumerate(likely) if not any(_is_made_of(tiers[name], tiers[o]) for o in likely[:at])]


def _seconds(tier: Sequence[Interval]) -> float:
    return sum(end - start for start, end, _ in tier)


def named_phone_tiers(tiers: Tiers) -> list[str]:
    """The tiers whose names and labels both say that they hold phones. A TextGrid with one is an alignment."""
    named = {name: spoken(tier) for name, tier in tiers.items() if _parse(name).kind == "phones"}
    # A transcript's tier may be called `segments` too.
    return [name for name, tier in named.items() if tier and ("phone" in name.lower() or _has_short_labels(tier))]


def transcript_tiers(tiers: Tiers) -> dict[str, str]:
    """The tiers of an alignment that can serve as its transcript, each with the speaker that its name gives.

    They are those called `transcript`; or else those of no known kind that hold sentences; or else the words.
    """
    names = {name: _parse(name) for name, tier in tiers.items() if spoken(tier)}
    choices = (
        {name: speaker for name, (kind, speaker) in names.items() if kind == "transcript"},
        {name: name for name in names if not names[name].kind and any(" " in text for _, _, text in tiers[name])},
        {name: speaker for name, (kind, speaker) in names.items() if kind == "words"},
    )
    return next(filter(None, choices), {})


def speaker_tiers(
    tiers: Tiers, phone_tiers: Collection[str] = (), word_tiers: Collection[str] = ()
) -> tuple[dict[str, SpeakerTiers], list[str]]:
    """Each speaker's tiers, under an empty name where none is given; and the phone tiers that were passed over.

    `phone_tiers` and `word_tiers` name tiers outright. Of two tiers with the phones of the same speech, the first is
    used. A much shorter second tier holds what the speaker's overlapping utterances left no room for, and joins it.
    """
    labelled = {name: own for name, tier in tiers.items() if (own := spoken(tier))}
    names = {name: _parse(name) for name in labelled}
    unnamed = {name: tier for name, tier in labelled.items() if not names[name].kind and name not in word_tiers}
    chosen = [name for name in labelled if name in phone_tiers] if phone_tiers else named_phone_tiers(labelled)
    chosen = chosen if chosen or phone_tiers else _by_content(unnamed)
    phones: dict[str, list[Interval]] = defaultdict(list)
    passed = []
    for name in chosen:
        speaker = names[name].speaker if names[name].kind or len(chosen) == 1 else name
        if phones[speaker] and _seconds(labelled[name]) > _seconds(phones[speaker]) / 2:
            passed.append(name)
        else:
            phones[speaker] += labelled[name]
    others = {name: tier for name, tier in labelled.items() if name not in chosen}
    found = {}
    for speaker, own in phones.items():
        words = [name for name in others if names[name] == ("words", speaker) and not word_tiers]
        if not words:
            offered = [name for name in others if name in word_tiers] if word_tiers else unnamed.keys() - chosen
            fitting = [
                name for name in offered if _is_made_of(others[name], own) or len(offered) == len(word_tiers) == 1
            ]
            single = [name for name in fitting if word_tiers or not any(" " in text for _, _, text in others[name])]
            words = sorted(single, key=lambda name: (-len(others[name]), name))[:1]
        scores = [name for name in others if names[name] == ("confidence", speaker) and "phones conf" in name]
        merged = ([entry for name in group for entry in others[name]] for group in (words, scores))
        found[speaker] = SpeakerTiers(sorted(own), *map(sorted, merged))
    return found, passed
