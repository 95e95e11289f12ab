"""Pronouncing dictionaries, as CMUdict, Sphinx, HTK, Kaldi and the Montreal Forced Aligner write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

Rows = list[tuple[int, str, list[str]]]

_COMMENT = re.compile(r"(?:^#|^//|^;(?:;|\s|$)|\s#|\s;;|\s//).*")
_BROKEN_WORD = re.compile(r"\S+(?:[\u00a0\u202f]\S+)+(?=[ \t])")
_QUOTED_CELL = re.compile(r'(?<![^\t])"([^\t"]*)"(?![^\t])')
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f]")
_VARIANT = re.compile(r"(?<=.)\(\d+\)$")
_DECIMAL = re.compile(r"-?(?:\d*[.,\uff0e]\d+(?:e[-+]?\d+)?|\d+e[-+]\d+)", re.IGNORECASE)
_STRESSED = re.compile(r"(A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]", re.IGNORECASE)
_ARPABET = re.compile(r"(A[AEHOWXY]|AXR|E[HRY]|I[HXY]|O[WY]|U[HWX])[012]?|[CDHJSTZ]H|NG|[BDFGKLMNPRSTVWYZ]|SIL|SPN")
_HEADING = re.compile(r"[^\W\d_]{5,}|^ipa$", re.IGNORECASE)
_SENTENCE_MARKERS = ("<s>", "</s>", "<eps>")
_NOT_NUMBERS = frozenset({"NaN", "nan", "NA", "N/A", "n/a", "inf", "Inf", "-inf", "null", "NULL", "None"})
_HEADING_LINES = 3
_MAX_PHONES_IN_WORD = 200
_MAX_WHOLE_WORD_UNITS = 100


def _check_columns(path: Path, lines: list[tuple[int, str]]) -> None:
    """In a spreadsheet's export, the column with the spaces holds the phones. It must come last, after the word."""
    misplaced = [number for number, line in lines if re.search(r"\S \S[^\t]*\t", line)]
    if len(misplaced) > len(lines) / 2:
        raise MlsegError(f"{path}:{misplaced[0]}: put the word in the first column and its phones in the last")


def _uncommented(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """A line such as `#HASH-MARK HH AE SH` is an entry, since nothing but phones follows its first word."""
    kept = {number: _COMMENT.sub("", line).strip() for number, line in lines}
    doubtful = [(number, line) for number, line in lines if line[0] == "#" and line[1:2].strip("# \t")]
    phones = {field for line in kept.values() for field in line.split()[1:]} if doubtful else set()
    for number, line in doubtful:
        entry = "#" + _COMMENT.sub("", line[1:]).strip()
        fields = entry.split()[1:]
        if fields and all(
            field in phones or _ARPABET.fullmatch(field) or _DECIMAL.fullmatch(field) for field in fields
        ):
            kept[number] = entry
    return [(number, unicodedata.normalize("NFC", line)) for number, line in kept.items() if line]


def _with_whole_words(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    """A no-break space after a word's first part is an underscore, unless a phone follows it."""
    broken = {number: match for number, line in lines if not line.isascii() and (match := _BROKEN_WORD.match(line))}
    phones = {field for number, line in lines if number not in broken for field in line.split()[1:]} if broken else ()
    joined = {
        number: "_".join(match[0].split()) + match.string[match.end() :]
        for number, match in broken.items()
        if phones and match[0].split()[-1] not in phones
    }
    return [(number, joined.get(number, line)) for number, line in lines]


def _split_rows(path: Path) -> Rows:
    """(line, word, fields). Where tabs set off the words, one with a space in it is joined by underscores."""
    lines = _with_whole_words(_uncommented(read_lines(path)))
    tabbed = sum("\t" in line and " " not in line.partition("\t")[0] for _, line in lines) > len(lines) / 2
    _check_columns(path, lines)
    rows = []
    for number, line in lines:
        if _CONTROL.search(line):
            raise MlsegError(f"{path}:{number}: this line has a control character in it; save the file as plain text")
        if tabbed and "\t" in line:
            first, _, rest = line.partition("\t")
            word, fields = "_".join(first.split()), _QUOTED_CELL.sub(r"\1", rest).split()
        else:
            word, *fields = line.split()
        if fields and fields[0][0] == "[" and fields[0][-1] == "]" and len(fields) > 1:
            del fields[0]  # HTK's output symbol
        elif fields and fields[0][0] + fields[-1][-1] in ("//", "[]", '""'):
            fields = " ".join(fields)[1:-1].split()
        if len(word) > 2 and word[0] == word[-1] == '"':
            word = word[1:-1]
        rows.append((number, _VARIANT.sub("", word), fields))
    return rows


def _check_layout(path: Path, rows: Rows) -> None:
    """Refuse what would otherwise pass for a lexicon with strange words and phones."""
    separated = [
        number for number, word, fields in rows if re.search(r".[,;|]|:$", word) or fields[:1] in (["="], [":"])
    ]
    if len(separated) > len(rows) / 2:
        raise MlsegError(f"{path}:{separated[0]}: put a space or a tab between a word and its phones, and nothing else")
    uses = Counter(field for _, _, fields in rows for field in fields)
    single = sum(len(fields) == 1 for _, _, fields in rows)
    joined = sum(bool(re.search(r".[,;].", "".join(fields[-1:]))) for _, _, fields in rows) > len(rows) / 2
    if joined or (single > 0.9 * len(rows) and len(uses) > max(_MAX_WHOLE_WORD_UNITS, len(rows) / 2)):
        raise MlsegError(f"{path}:{rows[0][0]}: put spaces between the phones of a word")
    wordlike = {field for field in uses if _HEADING.search(field)}
    for number, word, fields in rows[:_HEADING_LINES]:
        odd = [field for field in fields if field in wordlike and uses[field] == 1 and field.lower() != word.lower()]
        if odd and len(wordlike) < len(uses) / 4:
            raise MlsegError(f"{path}:{number}: this looks like a heading, not a pronunciation; start it with #")


def _check_probabilities(path: Path, rows: Rows) -> None:
    """In a column of probabilities, a spreadsheet's stand-in for a missing number would pass for a phone."""
    if 2 * sum(bool(fields and _DECIMAL.fullmatch(fields[0])) for _, _, fields in rows[:100]) > len(rows[:100]):
        for number, _, fields in rows:
            if fields and fields[0] in _NOT_NUMBERS:
                raise MlsegError(f"{path}:{number}: a probability must be a number, not {fields[0]}")


def _take_probability(fields: list[str], weighted: bool) -> float:
    """Remove the numbers before the phones, and return the first. A bare digit can also be a SAMPA phone."""
    numbers: list[float] = []
    while fields and (_DECIMAL.fullmatch(fields[0]) or (weighted and not numbers and fields[0].isdecimal())):
        numbers.append(float(unicodedata.normalize("NFKC", fields.pop(0)).replace(",", ".")))
    return numbers[0] if numbers else 1.0


def _renamed_phones(entries: list[tuple[str, tuple[str, ...], float]], keep_stress: bool) -> dict[str, str]:
    """ARPAbet vowels lose their stress digits (other digits are tones or SAMPA), and HTK's closing `sp` is silence."""
    numbered = {phone for _, phones, _ in entries for phone in phones if phone[-1].isdigit()}
    renamed = {}
    if not keep_stress and all(map(_STRESSED.fullmatch, numbered)):
        renamed = {phone: phone[:-1] for phone in numbered}
    if sum(phones[-1] in ("sp", "sil") for _, phones, _ in entries) > len(entries) / 2:
        renamed["sp"] = "sil"
    return renamed


def _one_case(rows: Rows) -> Rows:
    """In ARPAbet, unlike SAMPA, letter case means nothing. Where a lexicon mixes the two, it gets capitals."""
    names = {field for _, _, fields in rows for field in fields if not _DECIMAL.fullmatch(field) and field != "1"}
    spoken = {name for name in names if name.upper() not in ("SIL", "SPN")}
    mixed = any(map(str.isupper, spoken)) and not all(map(str.isupper, spoken))
    if mixed and all(_ARPABET.fullmatch(name.upper()) for name in names):
        return [(number, word, [field.upper() for field in fields]) for number, word, fields in rows]
    return rows


def read_dictionary(
    path: Path, *, keep_stress: bool = False, phones: Collection[str] = ()
) -> list[tuple[str, tuple[str, ...], float]]:
    """(word, phones, probability) for each entry, in the file's order.

    A file that has nothing but words and the expected `phones` is taken as it stands.
    """
    rows = [row for row in _split_rows(path) if row[1] not in _SENTENCE_MARKERS]
    expected = set(phones)
    if all(0 < len(fields) <= _MAX_PHONES_IN_WORD and expected.issuperset(fields) for _, _, fields in rows):
        return [(word, tuple(fields), 1.0) for _, word, fields in rows]
    _check_layout(path, rows)
    rows = _one_case(rows)
    seconds = [fields[0] for _, _, fields in rows if fields]
    weighted = all(second.isdecimal() or _DECIMAL.fullmatch(second) for second in seconds)
    _check_probabilities(path, rows)
    entries = []
    for number, word, fields in rows:
        probability = _take_probability(fields, weighted)
        if not 0 < probability <= 1:
            raise MlsegError(f"{path}:{number}: a probability must be above 0 and at most 1, not {probability:g}")
        if not 0 < len(fields) <= _MAX_PHONES_IN_WORD:
            count = f"over {_MAX_PHONES_IN_WORD}" if fields else "no"
            raise MlsegError(f"{path}:{number}: {word[:80]} has {count} phones; expected `WORD PHONE PHONE ...`")
        entries.append((word, tuple(fields), probability))
    if renamed := _renamed_phones(entries, keep_stress):
        return [(word, tuple(renamed.get(p, p) for p in own), weight) for word, own, weight in entries]
    return entries
