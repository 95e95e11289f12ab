"""What is done or said once in a stage, however many threads and utterances ask for it."""

import logging
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

_NOTICES_LOGGED = 20  # of each kind
_lock = threading.Lock()
_notices: dict[str, set[str]] = defaultdict(set)
_memos: list[Memo[Any]] = []
_is_keeping = ContextVar("is_keeping", default=False)


@dataclass
class _Slot[T]:
    lock: threading.Lock = field(default_factory=threading.Lock)
    value: T | None = None
    size: int = 0


class Memo[T]:
    """Keeps the most recently used results until the stage ends: `count` of them, whose sizes add up to `room`.

    The latest is kept whatever its size. Threads that want the same result wait for the one that is making it.
    """

    def __init__(self, count: float, room: float = math.inf, size: Callable[[T], int] = lambda _: 0) -> None:
        self._count, self._room, self._size = count, room, size
        self._slots: dict[Hashable, _Slot[T]] = {}
        _memos.append(self)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with _lock:
            slot = self._slots[key] = self._slots.pop(key, _Slot())
        with slot.lock:
            if slot.value is None:
                slot.value = make()
                slot.size = self._size(slot.value)
                self._trim()
            return slot.value

    def _trim(self) -> None:
        with _lock:
            slots = self._slots
            used = sum(slot.size for slot in slots.values()) if self._room < math.inf else 0
            while len(slots) > 1 and (len(slots) > self._count or used > self._room):
                used -= slots.pop(next(iter(slots))).size

    def clear(self) -> None:
        with _lock:
            self._slots.clear()


class Kept[T](Memo[T]):
    """Results that outlast a stage, but only within `keeping`. Elsewhere each is made anew, and holds no memory."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        _memos.remove(self)

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        return super().get(key, make) if _is_keeping.get() else make()


@contextmanager
def keeping() -> Iterator[None]:
    """For a stage that is likely to be called again at once, with the same model."""
    token = _is_keeping.set(True)
    try:
        yield
    finally:
        _is_keeping.reset(token)


def notice(kind: str, message: str) -> None:
    """Warn, unless this has been said. Past the first few, messages are only counted, as "N more `kind`"."""
    with _lock:
        is_new = message not in _notices[kind]
        _notices[kind].add(message)
        count = len(_notices[kind])
    if is_new and count <= _NOTICES_LOGGED:
        logging.getLogger("mlseg").warning("%s", message)


@contextmanager
def stage_scope() -> Iterator[None]:
    """At the end, count the notices that were not shown, and forget all notices and memos."""
    try:
        yield
    finally:
        for kind, messages in _notices.items():
            if len(messages) > _NOTICES_LOGGED:
                logging.getLogger("mlseg").warning("and %d more %s", len(messages) - _NOTICES_LOGGED, kind)
        _notices.clear()
        for memo in _memos:
            memo.clear()
