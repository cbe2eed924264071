"""Classes whose fields are numbers that can be assigned."""

import dataclasses
from functools import partial
from typing import Any

from ferrocute._jit.hints import field_hint
from ferrocute._types.numeric import NumericMeta


def native_struct(cls: Any = None, *, zero_init: bool = True, packed: bool = False) -> Any:
    """Makes a dataclass that takes keywords. A numeric field starts at zero and keeps its type.

    It is never laid out in memory, so `packed` changes nothing.
    """
    if cls is None:
        return partial(native_struct, zero_init=zero_init, packed=packed)
    hints = {name: field_hint(cls, name) for name in cls.__annotations__}
    numbers = {name: kind for name, kind in hints.items() if isinstance(kind, NumericMeta)}
    for name in hints.keys() - vars(cls).keys():
        setattr(cls, name, 0 if name in numbers else None)

    def assign(self: Any, name: str, value: Any) -> None:
        object.__setattr__(self, name, numbers[name](value) if name in numbers else value)

    cls.__setattr__ = assign
    cls.__iter__ = lambda self: (getattr(self, it) for it in hints if hints[it] != "constant")
    return dataclasses.dataclass(cls, kw_only=True, eq=False)


def make_native_struct(
    name: str, *, zero_init: bool = True, packed: bool = False, **fields: Any
) -> Any:
    """The `native_struct` with some fields and their types."""
    return native_struct(type(name, (), {"__annotations__": fields}))
