"""Room on Python's stack for the deepest nest of branches that is allowed."""

from __future__ import annotations

import _thread
import sys

# Each of 256 levels takes up to this many frames, to rewrite it or to inline a call in it.
_FRAMES = 256 * 8


class _Room:
    """Raises the recursion limit while any thread is tracing."""

    def __init__(self) -> None:
        self._lock, self._traces, self._limit = _thread.allocate_lock(), 0, 0

    def __enter__(self) -> None:
        with self._lock:
            self._traces += 1
            if self._traces == 1:
                self._limit = sys.getrecursionlimit()
                sys.setrecursionlimit(min(self._limit + _FRAMES, 2**31 - 1))

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        with self._lock:
            self._traces -= 1
            if not self._traces and sys.getrecursionlimit() == self._limit + _FRAMES:
                sys.setrecursionlimit(self._limit)


room = _Room()
