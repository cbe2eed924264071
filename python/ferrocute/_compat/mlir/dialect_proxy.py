"""The wrapper with which programs pass numbers to a dialect's functions."""

from typing import Any

from ferrocute._compat.names import refuse_others


def DialectAutoConvertProxy(dialect_module: Any) -> Any:
    """The module itself, whose functions take numbers and pointers as they are."""
    return dialect_module


__getattr__ = refuse_others(__name__)
