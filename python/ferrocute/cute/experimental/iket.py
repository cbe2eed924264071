"""Marks for a profiler. They emit nothing, as in CuTe DSL when it is not being profiled."""

from typing import Any

from ferrocute._compat.names import refuse_others


def mark(*args: Any, **named: Any) -> None:
    """Does nothing. A token is `None`."""


range_push = range_pop = range_start = range_end = sentinel_token = mark

__getattr__ = refuse_others(__name__)
