"""Marks for a profiler. They emit nothing, as in CuTe DSL when it is not being profiled."""

from typing import Any

from ferrocute._compat.names import refuse_others


def mark(event_name: str, payload: Any = None, *, loc: Any = None, ip: Any = None) -> None:
    """Marks an event, or the start of a range, whose token is `None`."""


range_push = range_start = mark


def range_pop(*, loc: Any = None, ip: Any = None) -> None:
    """Marks the end of the range that was pushed last."""


def range_end(token: Any, payload: Any = None, *, loc: Any = None, ip: Any = None) -> None:
    """Marks the end of the range of a token."""


def sentinel_token(event_name: str, *, loc: Any = None, ip: Any = None) -> None:
    """The token of a range that has not started, which is `None`."""


__getattr__ = refuse_others(__name__)
