import io
import json
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, cast

import click

from mlseg.corpus.bandwidth import warn_if_narrow
from mlseg.formats.sound import MAX_RATE, MIN_RATE
from mlseg.formats.spoken import json_words
from mlseg.live.recogniser import Heard, LiveSettings, Recogniser
from mlseg.live.sources import Microphone, piped_blocks
from mlseg.runtime.errors import MlsegError
from mlseg.runtime.settings import about
from mlseg.runtime.stage import stage
from mlseg.search.finished import MoreWords, OtherGraph, read_finished

_PIPE_RATE = 16000
_CLEAR_LINE = "\r\x1b[K"


class ListenSettings(LiveSettings, frozen=True, kw_only=True):
    rate: Annotated[
        int | None, about("Sample rate in Hz.  [default: 16000 for standard input; the microphone's own]")
    ] = None
    format: Annotated[
        Literal["text", "json"], about("A line for each utterance; or a JSON line for each partial and final result.")
    ] = "text"

    def __post_init__(self) -> None:
        if self.rate is not None and not MIN_RATE <= self.rate <= MAX_RATE:
            raise ValueError(f"`rate` must be from {MIN_RATE} to {MAX_RATE}")


def _show(heard: Heard, form: str) -> None:
    if form == "json":
        facts = {"text": heard.text, "final": heard.final, "seconds": round(heard.seconds, 4)}
        click.echo(json.dumps(facts | ({"words": json_words(heard.words)} if heard.final else {}), ensure_ascii=False))
    elif sys.stdout.isatty():
        shown = heard.text if heard.final else heard.text[1 - shutil.get_terminal_size().columns :]
        click.echo(_CLEAR_LINE + shown, nl=heard.final and bool(shown))
    elif heard.final and heard.text:
        click.echo(heard.text)


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """A Ctrl-C waits until the block ends, so that it never leaves the recogniser half way through a step."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    usual = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if caught:
        signal.raise_signal(signal.SIGINT)


@stage(always_runs=True)
def listen(
    model: Path, source: str = "", *, graph: OtherGraph = None, words: MoreWords = None, settings: ListenSettings
) -> None:
    """Print what is said into the microphone, as it is said. MODEL is a recipe's final/ folder.

    If SOURCE is `-`, listen to standard input instead, which has bare 16-bit mono samples. A pause ends an utterance,
    and its words are then final. Ctrl-C finishes the utterance that is under way, and stops.

    Example:
      mlseg listen work/final
      mlseg listen work/final - --rate 44100 --format json
    """
    if source not in ("", "-"):
        raise MlsegError(f"{source}: expected `-` or nothing; for a file, use `mlseg transcribe`")
    if source and (sys.stdin is None or sys.stdin.isatty()):
        raise MlsegError("standard input: expected samples from a pipe; for the microphone, leave out `-`")
    if source:
        rate, blocks = settings.rate or _PIPE_RATE, piped_blocks(cast(io.BufferedIOBase, sys.stdin.buffer))
    else:
        microphone = Microphone(settings.rate)
        rate, blocks = microphone.rate, microphone.blocks()
    finished = read_finished(model, graph, words)
    warn_if_narrow({"standard input" if source else "the microphone": rate}, finished.features)
    recogniser = Recogniser(finished, rate, settings)
    try:
        for block in blocks:
            with _uninterrupted():
                for heard in recogniser.feed(block):
                    _show(heard, settings.format)
    except KeyboardInterrupt:
        pass
    finally:
        for heard in recogniser.finish():
            _show(heard, settings.format)
