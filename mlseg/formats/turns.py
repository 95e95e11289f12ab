"""Speakers' labels, such as `ANA:`, at the start of a transcript's lines.

A colon also ends a clause, divides a time and marks length, so a label is known by how the whole transcript uses it.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

_CLOCK = r"\d{1,2}:\d\d(?::\d\d)?(?:[.,-]\d{1,3})?"
# Transcription programs put times in brackets or between hashes. A bare one is spoken, unless it has hours or a label.
_STAMP = regex.compile(
    rf"\[{_CLOCK}(?: ?[-\u2013] ?{_CLOCK})?\]|\((?=\d\d|\d:\d\d:){_CLOCK}\)|#{_CLOCK}#"
    rf"|^(?=\d+:\d\d:\d\d){_CLOCK}(?:[-\u2013 ]+(?=\d+:\d\d:\d\d){_CLOCK})?(?!\S)"
    rf"|^{_CLOCK}(?= \p{{Lu}}[\w .]{{0,30}}: )"
)
_WORD = r"\p{L}(?:[\w.'\u2019-]{0,24}\w)?"
_TITLE = r"(?:(?i:dra?|mr?s|mr|mme|prof|sra?|rev|fr|st)|[A-HJ-Z])\."  # any other full stop ends a sentence
_NAME = rf"(?:{_TITLE} ){{0,2}}{_WORD}(?:,? (?:{_TITLE}|{_WORD}|#?\d{{1,3}})){{0,3}}\.?"
_LABEL = regex.compile(
    rf"[-\u2013\u2014>* ]*\[?(?P<name>{_NAME})\]?(?: ?\([^()]{{1,30}}\)| {_CLOCK})?\** ?(?::\**(?: |$)|\uff1a)"
)
_HEADING = regex.compile(rf"({_NAME}) {_CLOCK}")  # a line to itself, as meeting programs write it
_COLUMN = regex.compile(rf"({_NAME})\t+([^\t]+)")
_WITHIN = regex.compile(rf" (?=(?P<name>{_WORD}(?: \d{{1,3}})?): )")
_GENERIC = regex.compile(
    r"(?i)(?:speaker|spk|interviewe[re]|int|participant|respondent|subject|unknown|[a-z])[ _#-]*(?:\d+|(?<=[ _])[a-z])?"
)
_LENGTH_MARK = regex.compile(r"[\p{Ll}\p{M}]:\p{Ll}|[\u0250-\u02ff]|[aeiouy]: \p{Ll}")
_ENDS_IN_VOWEL = regex.compile(r"[aeiouy]$|(?=\p{Ll})\P{ASCII}$")
_SMALL_NAME = regex.compile(r"[a-z]{3,}|[b-d]")  # in small letters, and yet unlike a syllable
# These are set by judgement, and not fitted.
_LENGTH_SHARE = 0.03  # of the words, in a text that marks length
_MONOLOGUE = 20  # words after a lone label; fewer may be one sentence with a colon in it
_DIALOGUE_SHARE = 0.05  # of the lines, with a label
_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "du", "el", "la", "le", "van", "von"}
# English words that often stand before a colon. In any language, so does a word that the text has in small letters.
_NO_NAMES = regex.compile(
    r"(?i)(?:note|nb|ps|remember|look|listen|warning|caution|example|first|second|third|finally|ok|okay"
    r"|so|well|yes|no|and|but|one|two|three|chapter|part|step|rule|date|time|place|location|title|duration)(?: \w+)?"
)


class Turn(NamedTuple):
    """A line of a transcript. Its speaker is empty before the first label."""

    speaker: str
    text: str


class _Candidate(NamedTuple):
    name: str
    rest: str


def is_generic(name: str) -> bool:
    """Whether this is a role or a number, such as `A` or `Speaker 2`, which is someone else in another recording."""
    return bool(_GENERIC.fullmatch(name))


def _candidate(line: str) -> _Candidate | None:
    if not (match := _LABEL.match(line)):
        return None
    words = match["name"].split()
    is_clause = len(words) > 1 and any(word.islower() and word not in _PARTICLES for word in words)
    return (
        None if is_clause and not is_generic(match["name"]) else _Candidate(match["name"], line[match.end() :].strip())
    )


def _is_plainly_a_label(name: str, rest: str) -> bool:
    in_capitals = name.isupper() and not rest.isupper() and bool(rest) and not _NO_NAMES.fullmatch(name)
    return len(name) > 1 and (in_capitals or is_generic(name))


def _may_be_words(found: Sequence[_Candidate], has_length: bool) -> set[str]:
    """In a phonetic transcription, a line may well start with a short word that ends in a long vowel."""
    return {name for name, _ in found if name.islower() or (has_length and _ENDS_IN_VOWEL.search(name))}


def _recurring(found: Sequence[_Candidate], lines: int, opens: bool, has_length: bool) -> set[str]:
    """The names that are used again. One that may be a word must also take turns with another through the text."""
    counts, doubtful = Counter(each.name.casefold() for each in found), _may_be_words(found, has_length)
    names = {name for name, count in counts.items() if count > 1 and not _NO_NAMES.fullmatch(name)}
    alternate = opens and len(names) > 1 and 2 * sum(counts[name] for name in names) > lines
    small = [name for name in doubtful if name.islower()]
    if not alternate or (small and (has_length or not any(map(_SMALL_NAME.fullmatch, small)))):
        names -= {name.casefold() for name in doubtful}
    return names if opens or len(names) > 1 else set()


def _in_style(found: Sequence[_Candidate], sure: set[str], text: str, is_full: bool, has_length: bool) -> set[str]:
    """The names that are written as the `sure` labels are, and are not words of the text."""
    known, ordinary = [each for each in found if each.name.casefold() in sure], set(regex.findall(r"\w+", text))
    in_capitals = bool(known) and all(each.name.isupper() for each in known)
    start_large = 2 * sum(each.rest[:1].isupper() for each in known) > len(known)
    doubtful = _may_be_words(found, has_length)
    return {
        name.casefold()
        for name, rest in found
        if not _NO_NAMES.fullmatch(name)
        and (name.isupper() or not (in_capitals or name.lower() in ordinary or (start_large and rest[:1].islower())))
        and (name not in doubtful or (name.istitle() and rest[:1].isupper()))
        and (name[0].isupper() or is_full)
    }


def _speakers(lines: Sequence[str], candidates: Sequence[_Candidate | None]) -> set[str]:
    """Those of the candidates' names that are speakers', in small letters."""
    found, opening = [each for each in candidates if each], candidates[0]
    text = "\n".join(each.rest if each else line for line, each in zip(lines, candidates, strict=True))
    if not (words := len(text.split())):
        return set()
    has_length = len(_LENGTH_MARK.findall(text)) >= _LENGTH_SHARE * words
    is_full = all(candidates[candidates.index(found[0]) :])  # from the first label on
    sure = {each.name.casefold() for each in found if _is_plainly_a_label(*each)}
    sure |= _recurring(found, len(lines), bool(opening or sure), has_length)
    others = _in_style(found, sure, text, is_full, has_length)
    opens = bool(opening and opening.name.casefold() in others)
    is_monologue = opens and words >= _MONOLOGUE and not found[0].rest[:1].islower()
    return sure | others if sure or is_monologue or (len(others) > 1 and (opens or is_full)) else set()


def _divided(line: str, starters: set[str]) -> list[str]:
    """A paragraph with several turns in it, cut before each label."""
    cuts = [0]
    for match in _WITHIN.finditer(line):
        name, before = match["name"], line[max(0, match.start() - 2) : match.start()]
        after_sentence = bool(regex.search(r"[.?!\u2026][\"\u201d']?$", before))
        is_marked = name.isupper() and not line.isupper()
        has_label_before = bool((label := _LABEL.match(line, cuts[-1])) and label.end() <= match.start())
        if (has_label_before or not label) and after_sentence + is_marked + (name in starters) > 1:
            cuts.append(match.end())
    return [line[start:end].strip() for start, end in zip(cuts, [*cuts[1:], None], strict=True)]


def _without_columns(lines: Sequence[str]) -> Sequence[str]:
    """With a colon after each name, if a tab stands in its place."""
    matches = [_COLUMN.fullmatch(line) for line in lines]
    if 2 * sum(" " in match[2] for match in matches if match) < max(len(lines), 3):
        return lines
    marked = [f"{match[1]}: {match[2]}" if match else line for line, match in zip(lines, matches, strict=True)]
    return [new if turn.speaker else old for old, new, turn in zip(lines, marked, _labelled(marked), strict=True)]


def find_turns(lines: Sequence[str], speakers: Sequence[str] = ()) -> list[list[Turn]]:
    """Each line as its turns, without labels and time stamps. A speaker goes on until the next label.

    `speakers` has a name for each line, where a file gives them by other means. Then no label is looked for.
    """
    lines = [" ".join(_STAMP.sub(" ", " ".join(line.split())).split()) for line in _without_columns(lines)]
    if any(speakers):
        parts = [[line] for line in lines]
        named = [Turn(*pair) for pair in zip(speakers, lines, strict=True)]
    else:
        headings = [_HEADING.fullmatch(line) for line in lines]
        if sum(map(bool, headings)) > 1 and any(headings[:8]):
            lines = [f"{match[1]}:" if match else line for line, match in zip(lines, headings, strict=True)]
        starters = {each.name for each in map(_candidate, lines) if each}
        parts = [_divided(line, starters) if starters else [line] for line in lines]
        named = _labelled([part for line in parts for part in line])
    remaining, speaker, spellings = iter(named), "", dict[str, str]()
    turns: list[list[Turn]] = [[] for _ in lines]
    for own, line in zip(turns, parts, strict=True):
        for _, (name, text) in zip(line, remaining, strict=False):
            speaker = spellings.setdefault(name.casefold(), name) if name else speaker
            own += [Turn(speaker, text)] * bool(text)
    return turns


def _labelled(lines: Sequence[str]) -> list[Turn]:
    """Each line with its own label, if it has one."""
    candidates = list(map(_candidate, lines))
    written = [place for place, line in enumerate(lines) if line]
    names = _speakers([lines[at] for at in written], [candidates[at] for at in written]) if any(candidates) else set()
    turns = []
    for line, each in zip(lines, candidates, strict=True):
        name, colon, rest = line.partition(":")  # a known name needs no space after its colon
        if each and each.name.casefold() in names:
            turns.append(Turn(*each))
        else:
            turns.append(Turn(name, rest.strip()) if colon and name.casefold() in names else Turn("", line))
    return turns


def without_labels(lines: Sequence[str]) -> Sequence[str]:
    """Sentences for a language model. They lose their labels if they are a dialogue, and are otherwise untouched."""
    if sum(":" in line or "\uff1a" in line for line in lines) < _DIALOGUE_SHARE * len(lines):
        return lines
    turns = [turn for line in find_turns(lines) for turn in line]
    changes = sum(before.speaker != turn.speaker for before, turn in pairwise([Turn("", ""), *turns]))
    return [turn.text for turn in turns] if changes >= max(2, _DIALOGUE_SHARE * len(lines)) else lines
