"""Word grammars: `A | B`, `( )`, `[ optional ]`, `*`, `+` and `$name = ...` rules. Other lines are alternatives."""

import math
import re
from pathlib import Path

import numpy as np

from mlseg.graph.acceptor import EPSILON, Acceptor, make_acceptor
from mlseg.language.finder import Word
from mlseg.language.lexicon import Lexicon
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.text import read_lines

MAX_ARCS = 2_000_000
MAX_DEPTH = 100

_TOKEN = re.compile(r"[][()|*+=]|[^][()|*+=\s]+")
_CLOSER = {"(": ")", "[": "]"}

Piece = tuple[int, int, bool]  # first state, last state, and whether it can be empty


class _Builder:
    """Thompson's construction, by recursive descent over a reversed list of tokens."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self.rules: dict[str, list[str]] = {}
        self.arcs: list[tuple[int, int, int, float]] = []
        self.states = 1

    def _pair(self) -> tuple[int, int]:
        self.states += 2
        return self.states - 2, self.states - 1

    def join(self, source: int, target: int, word: int = EPSILON, cost: float = 0.0) -> None:
        if len(self.arcs) > MAX_ARCS:
            raise ValueError(f"the grammar expands to more than {MAX_ARCS:,} arcs")
        self.arcs.append((source, target, word, cost))

    def either(self, options: list[Piece]) -> Piece:
        if len(options) == 1:
            return options[0]
        first, last = self._pair()
        for start, end, _ in options:
            self.join(first, start, cost=math.log(len(options)))
            self.join(end, last)
        return first, last, any(empty for _, _, empty in options)

    def expression(self, tokens: list[str], depth: int, closer: str | None = None) -> Piece:
        if depth > MAX_DEPTH:
            raise ValueError(f"brackets and rules nest more than {MAX_DEPTH} deep")
        options = [self._sequence(tokens, depth)]
        while (token := tokens.pop() if tokens else None) == "|":
            options.append(self._sequence(tokens, depth))
        if token != closer:
            raise ValueError(f"`{closer}` is missing" if closer else f"`{token}` closes nothing")
        return self.either(options)

    def _sequence(self, tokens: list[str], depth: int) -> Piece:
        first, last, empty = self._repeated(tokens, depth)
        while tokens and tokens[-1] not in ("|", ")", "]"):
            start, end, optional = self._repeated(tokens, depth)
            self.join(last, start)
            last, empty = end, empty and optional
        return first, last, empty

    def _optional(self, start: int, end: int) -> Piece:
        first, last = self._pair()
        for source, target in ((first, start), (end, last), (first, last)):
            self.join(source, target)
        return first, last, True

    def _repeated(self, tokens: list[str], depth: int) -> Piece:
        start, end, empty = self._item(tokens, depth)
        if not tokens or tokens[-1] not in ("*", "+"):
            return start, end, empty
        if empty:
            raise ValueError(f"the part before `{tokens[-1]}` can be empty, so it cannot repeat")
        self.join(end, start)
        return self._optional(start, end) if tokens.pop() == "*" else (start, end, False)

    def _item(self, tokens: list[str], depth: int) -> Piece:
        token = tokens.pop() if tokens else ""
        if token in _CLOSER:
            start, end, empty = self.expression(tokens, depth + 1, _CLOSER[token])
            return self._optional(start, end) if token == "[" else (start, end, empty)
        if token in ("", "|", ")", "]", "*", "+", "="):
            raise ValueError(f"expected a word, not `{token}`" if token else "expected a word at the end of the line")
        if token.startswith("$"):
            if token not in self.rules:
                raise ValueError(f"the rule {token} is not defined above")
            return self.expression(list(self.rules[token]), depth + 1)
        return self._words(token)

    def _words(self, token: str) -> Piece:
        """A token holds several words if hyphens join them, or if its script has no spaces."""
        words = self.lexicon.divide([token])
        first = self.states
        for text, number in words or [Word(token, EPSILON)]:
            if number is None:
                raise ValueError(f"{text} is not in the lexicon")
            self.join(self.states, self.states + 1, number)
            self.states += 1
        last, self.states = self.states, self.states + 1
        return first, last, not words


def read_grammar(path: Path, lexicon: Lexicon) -> Acceptor:
    builder, sentences = _Builder(lexicon), []
    for number, line in read_lines(path):
        tokens = _TOKEN.findall(line.removesuffix(";"))
        try:
            if line.startswith("$") and tokens[1:2] == ["="]:
                if tokens[0] in builder.rules:
                    raise ValueError(f"the rule {tokens[0]} is defined twice")
                builder.expression(tokens[:1:-1], 0)  # never reached from the start; built to report mistakes here
                builder.rules[tokens[0]] = tokens[:1:-1]
            elif not line.startswith("#"):
                sentences.append(builder.expression(tokens[::-1], 0))
        except ValueError as error:
            raise MlsegError(f"{path}:{number}: {error}") from None
    if not sentences:
        raise MlsegError(f"{path}: the grammar has no line that says what may be spoken")
    start, end, _ = builder.either(sentences)
    builder.arcs.append((0, start, EPSILON, 0.0))
    final = np.full(builder.states, np.inf)
    final[end] = 0
    source, target, word, cost = np.array(builder.arcs).T
    return make_acceptor(source, target, word, cost, final)
