"""Dividing a transcript at its spaces, with each note in brackets kept whole."""

import re

_NOTE = re.compile(r"\[[^][]{1,80}\]|<[^<>]{1,80}>|\{[^{}]{1,80}\}")


def split_words(text: str) -> tuple[str, ...]:
    """Tokens. A note of several words, such as `[door slams]`, is one."""
    return tuple(_NOTE.sub(lambda note: f" {note[0][0]}{'_'.join(note[0][1:-1].split())}{note[0][-1]} ", text).split())
