"""Types and values. A number's type is its numeric class, and a value is the tracer's own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ferrocute import _core, _numeric
from ferrocute._compat.names import mlir_refusal, refuse_others

_NUMBERS = {known._name.lower(): known for known in _numeric._TYPES.values()}
_NUMBERS["i1"] = _numeric.Boolean


def number_type(name: str) -> Any:
    """The numeric class that MLIR calls so."""
    short = re.sub("^si", "i", re.sub("^ui", "u", name.lower()))
    if short not in _NUMBERS:
        raise mlir_refusal(f"the type `{name}`")
    return _NUMBERS[short]


class _Closed(type):
    """A class whose other members, and whose subclasses, are refused by name."""

    def __getattr__(cls, name: str) -> Any:
        raise mlir_refusal(f"`ir.{cls.__name__}.{name}`")

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        raise mlir_refusal(f"making an `ir.{cls.__name__}`")


class _Values(_Closed):
    def __instancecheck__(cls, instance: Any) -> bool:
        if isinstance(instance, _core.NumericBase):
            return _core.is_dynamic_number(instance)
        return isinstance(instance, (_core.TracedPointer, _core.TensorSSA))


class Value(metaclass=_Values):
    """What `ir_value()` gives: a run-time number, a pointer or a `TensorSSA`."""

    def __init_subclass__(cls) -> None:
        raise mlir_refusal(f"`{cls.__name__}`, a subclass of `ir.Value`,")


class Location(metaclass=_Closed):
    """For annotations. The tracer finds its lines itself."""


class InsertionPoint(metaclass=_Closed):
    """For annotations."""


class IntegerType(metaclass=_Closed):
    """Gives the integer types."""

    @staticmethod
    def get_signless(width: int) -> Any:
        """The signed type of a width, or `Boolean`."""
        return number_type(f"i{width}")

    get_signed = get_signless

    @staticmethod
    def get_unsigned(width: int) -> Any:
        """The unsigned type of a width."""
        return number_type(f"ui{width}")


class VectorType(NamedTuple):
    """The type of some numbers side by side."""

    shape: tuple[int, ...]
    element_type: Any

    @staticmethod
    def get(shape: Sequence[int], element_type: Any, *, loc: Any = None) -> VectorType:
        """The type with a shape."""
        return VectorType(tuple(shape), element_type)


class StructType(NamedTuple):
    """The types of several results."""

    body: tuple[Any, ...]

    @staticmethod
    def get_literal(elements: Sequence[Any], *, loc: Any = None) -> StructType:
        """The type with these fields."""
        return StructType(tuple(elements))


class Type(metaclass=_Closed):
    """Gives a type from its text."""

    @staticmethod
    def parse(asm: str, context: Any = None) -> Any:
        """A number such as `f32`, a `vector<2xf16>`, or an `!llvm.struct<(...)>` of those."""
        text = "".join(asm.split())
        if found := re.fullmatch(r"!llvm\.struct<\(([^()]*)\)>", text):
            return StructType(tuple(map(Type.parse, found[1].split(","))))
        if found := re.fullmatch(r"vector<(\d+)x(\w+)>", text):
            return VectorType((int(found[1]),), number_type(found[2]))
        return number_type(text)


__getattr__ = refuse_others(__name__)
