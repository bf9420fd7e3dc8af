"""Making what a slider will most likely ask for next, while a person looks at this step."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Generic, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_PAINT_SECONDS = 0.06  # for which the browser needs the processor more
_SLOW_SECONDS = 1  # above which a wrong guess would cost too long a wait


class LookAhead(Generic[Key, Value]):
    """`make` runs for one key at a time, so it may keep state."""

    def __init__(self) -> None:
        self._worker, self._is_asked = ThreadPoolExecutor(1), threading.Event()
        self._guess: tuple[Key, Future[Value | None]] | None = None
        self._is_quick = True

    def get(self, key: Key, make: Callable[[Key], Value]) -> Value:
        guess, self._guess = self._guess, None
        if guess:
            self._is_asked.set()
            wait([guess[1]])
            if guess[0] == key and (value := guess[1].result()) is not None:
                return value
        start = time.monotonic()
        value = make(key)
        self._is_quick = time.monotonic() - start < _SLOW_SECONDS
        return value

    def prepare(self, key: Key, make: Callable[[Key], Value]) -> None:
        def after_the_paint() -> Value | None:
            return None if self._is_asked.wait(_PAINT_SECONDS) else make(key)

        if self._is_quick and not self._guess:
            self._is_asked.clear()
            self._guess = key, self._worker.submit(after_the_paint)
