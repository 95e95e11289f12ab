"""Progress, and the tally of utterances that worked and failed."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator

from mlseg.runtime.errors import MlsegError
from mlseg.runtime.output import Output

log = logging.getLogger("mlseg")


MAX_FAILED_SHARE = 0.5
_SECONDS_BETWEEN_LINES = 20.0
_FAILURES_LOGGED = 10


def progress[T](items: Iterable[T], total: int, label: str) -> Iterator[T]:
    """Yield `items`, with a bar on a terminal and an occasional log line elsewhere."""
    if sys.stderr.isatty():
        from tqdm import tqdm

        yield from tqdm(items, total=total, desc=label, leave=False, delay=0.5)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", label, done, total)
            last = time.monotonic()


class Tally:
    """Counts utterances. A bad one is reported and the rest go on. A `quiet` one is for a pass that is repeated."""

    def __init__(self, stage: str, quiet: bool = False) -> None:
        self.stage, self._quiet = stage, quiet
        self.done = 0
        self.failed: dict[str, str] = {}

    def fail(self, utterance: str, reason: object) -> None:
        self.failed[utterance] = str(reason)
        if len(self.failed) <= _FAILURES_LOGGED and not self._quiet:
            log.warning("%s: %s", utterance, reason)

    def finish(self, output: Output | None = None) -> None:
        """Log the counts and list failures in `STAGE.failed`. Raises if more than half failed."""
        summary = f"{self.done} done, {len(self.failed)} failed"
        if len(self.failed) > MAX_FAILED_SHARE * (self.done + len(self.failed)):
            utterance, reason = next(iter(self.failed.items()))
            raise MlsegError(f"{summary}, which is more than half; the first was {utterance}: {reason}")
        if self.failed and output is not None:
            name = f"{self.stage}.failed"
            output.write_text(name, "".join(f"{key} {reason}\n" for key, reason in self.failed.items()))
            summary += f" (listed in {output.folder / name})"
        log.info("%s: %s", self.stage, summary)
