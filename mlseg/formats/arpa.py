"""Back-off n-gram models in ARPA format, plain or gzipped."""

import gzip
import io
import itertools
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import whole_file
from mlseg.runtime.progress import log
from mlseg.runtime.text import decode_text

START, END = "<s>", "</s>"
LOG_ZERO = -99 * math.log(10)  # ARPA's stand-in for the log of 0
MAX_BYTES = 1 << 30

_CHARACTERS_AT_ONCE = 1 << 18
_LARGEST_LOG_PROB = 0.1  # rounding and smoothing leave some toolkits' log10 probabilities a little above 0
_ODD_SPACE = re.compile(r"[^\S \t\n]")
_DATA = re.compile(r"^[^\S\n]*\\data\\\s*((?:ngram\s*\d{1,2}\s*=\s*\d{1,18}\s+)+)", re.MULTILINE | re.IGNORECASE)
_HEADING = re.compile(r"\\(?:(\d{1,2})-grams[^\S\n]*:|end\\)[^\S\n]*$", re.MULTILINE | re.IGNORECASE)


class Ngrams(NamedTuple):
    """The n-grams of one order. `ids` is (count, n), oldest word first. Logs are natural; an absent back-off is 0."""

    ids: NDArray[np.int32]
    log_probs: NDArray[np.float32]
    backoffs: NDArray[np.float32]


class NgramModel(NamedTuple):
    """`orders[0]` holds the unigrams, one for each of `words` and in that order."""

    words: list[str]
    orders: list[Ngrams]


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        data = io.BytesIO()
        try:
            while block := stream.read(1 << 24):
                data.write(block)
                if data.tell() > MAX_BYTES:
                    raise MlsegError(f"{path}: over {MAX_BYTES >> 30} GiB of text, which is the limit; prune the model")
        except EOFError, zlib.error, gzip.BadGzipFile:
            raise MlsegError(f"{path}: this gzip file is truncated or damaged") from None
    return decode_text(data.getvalue(), path)


def _parse(lines: str, order: int) -> tuple[NDArray[Any], NDArray[np.float32], NDArray[np.float32]]:
    """Words (count, order), log-probabilities and back-offs of many lines at once. ValueError if any is malformed."""
    fields = (lines + "\n").replace("\n", " \0 ").replace("\t", " ").split(" ")  # other spaces can be in a word
    tokens = np.array(list(filter(None, fields)), object)
    ends = np.flatnonzero(tokens == np.array("\0", object))
    starts = np.concatenate([[0], ends[:-1] + 1])
    starts, ends = starts[ends > starts], ends[ends > starts]
    backed = ends - starts == order + 2
    if not (backed | (ends - starts == order + 1)).all():
        raise ValueError
    values = np.zeros((2, len(starts)))
    values[0], values[1, backed] = tokens[starts], tokens[ends[backed] - 1]
    if not ((values[0] <= _LARGEST_LOG_PROB).all() and (values[1] < 100).all()):
        raise ValueError
    values[0] = values[0].clip(max=0)
    log_probs, backoffs = (values.clip(min=-99) * math.log(10)).astype(np.float32)
    return tokens[starts[:, None] + np.arange(1, order + 1)], log_probs, backoffs


def _parse_section(path: Path, text: str, start: int, end: int, order: int) -> Iterator[tuple[NDArray[Any], ...]]:
    while start < end:
        stop = text.find("\n", start + _CHARACTERS_AT_ONCE, end) + 1 or end
        try:
            yield _parse(text[start:stop], order)
        except ValueError:
            for number, line in enumerate(text[start:stop].split("\n"), text.count("\n", 0, start) + 1):
                try:
                    _parse(line, order)
                except ValueError:
                    expected = f"a log10 probability, {order} word{'s' * (order > 1)} and an optional back-off"
                    raise MlsegError(f"{path}:{number}: expected {expected}") from None
        start = stop


def read_arpa(path: Path) -> NgramModel:
    """N-grams with a word that has no unigram are dropped and counted."""
    text = _read_text(path)
    if not (data := _DATA.search(text)):
        raise MlsegError(f"{path}: not an ARPA language model: no `\\data\\` line followed by `ngram 1=COUNT`")
    if _ODD_SPACE.search(data[0]):  # the file is laid out with them, so they are no part of its words
        text = _ODD_SPACE.sub(" ", text)
    declared = {int(order): int(count) for order, count in re.findall(r"(\d+)\s*=\s*(\d+)", data[1])}
    headings = list(_HEADING.finditer(text, data.end()))
    if not headings or headings[-1][1]:
        raise MlsegError(f"{path}: the file is truncated: it has no `\\end\\` line")
    found = [int(heading[1] or 0) for heading in headings[:-1]]
    if not found or found != list(range(1, len(found) + 1)) or any(declared[n] for n in declared.keys() - found):
        raise MlsegError(
            f"{path}: expected one section for each order, from `\\1-grams:` to `\\{max(declared)}-grams:`"
        )
    model = NgramModel([], [])
    index: dict[str, int] = {}
    for order, (heading, following) in enumerate(itertools.pairwise(headings), 1):
        parts = []
        for words, log_probs, backoffs in _parse_section(path, text, heading.end(), following.start(), order):
            if order == 1:
                index.update(zip(words[:, 0], itertools.count(len(model.words))))
                model.words.extend(words[:, 0])
            ids = np.fromiter(map(index.get, words.ravel().tolist(), itertools.repeat(-1)), np.int32, words.size)
            parts.append((ids.reshape(-1, order), log_probs, backoffs))
        if not index or not parts:
            raise MlsegError(f"{path}: this language model has no {order}-grams")
        if len(index) < len(model.words):
            raise MlsegError(f"{path}: the unigram {Counter(model.words).most_common(1)[0][0]} is listed twice")
        ngrams = Ngrams(*map(np.concatenate, zip(*parts, strict=True)))
        if len(ngrams.ids) != declared.get(order):
            log.warning(
                "%s: has %d %d-grams, but its header says %s", path, len(ngrams.ids), order, declared.get(order)
            )
        known = (ngrams.ids >= 0).all(axis=1)
        if not known.all():
            log.warning("%s: dropped %d %d-grams with a word that has no unigram", path, (~known).sum(), order)
        model.orders.append(Ngrams(ngrams.ids[known], ngrams.log_probs[known], ngrams.backoffs[known]))
    return model


def _lines(model: NgramModel) -> Iterator[str]:
    yield "\\data\\\n"
    for order, ngrams in enumerate(model.orders, 1):
        yield f"ngram {order}={len(ngrams.ids)}\n"
    words = np.array(model.words, object)
    for order, ngrams in enumerate(model.orders, 1):
        yield f"\n\\{order}-grams:\n"
        log_probs, backoffs = ((values / np.float64(math.log(10))).tolist() for values in ngrams[1:])
        phrases = map(" ".join, zip(*words[ngrams.ids.T], strict=True))
        for log_prob, phrase, backoff in zip(log_probs, phrases, backoffs, strict=True):
            yield f"{log_prob:.6f}\t{phrase}\t{backoff:.6f}\n" if backoff else f"{log_prob:.6f}\t{phrase}\n"
    yield "\n\\end\\\n"


def write_arpa(path: Path, model: NgramModel) -> None:
    """Whole or not at all; gzipped if the name ends in `.gz`."""
    data = "".join(_lines(model)).encode()
    with whole_file(path) as partial:
        partial.write_bytes(gzip.compress(data, 4, mtime=0) if path.suffix.lower() == ".gz" else data)
