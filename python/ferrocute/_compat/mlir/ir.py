"""Types and values. A number's type is its numeric class, and a value is the tracer's own."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ferrocute import _core
from ferrocute._compat.names import mlir_refusal, refuse_others
from ferrocute._core import _cute
from ferrocute._types import numeric as _numeric
from ferrocute._types.vector_type import VectorType as VectorType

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
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return (_Closed if cls is Value else type).__call__(cls, *args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls is not Value or isinstance(type(instance), _Values):
            return type.__instancecheck__(cls, instance)
        if isinstance(instance, _core.NumericBase):
            return instance._is_ir_value
        return isinstance(instance, (_core.TracedPointer, _core.TensorSSA))


class Value(metaclass=_Values):
    """What `ir_value()` gives: a number, a pointer or a `TensorSSA`.

    A program's subclass wraps an LLVM struct, whose fields `llvm.extractvalue` reads.
    """

    def __init__(self, value: Any) -> None:
        if not isinstance(value, tuple):
            raise mlir_refusal(f"`{type(self).__name__}`, an `ir.Value` that is no struct,")
        self._struct = value


class Location(metaclass=_Closed):
    """For annotations. The tracer finds its lines itself."""


class InsertionPoint(metaclass=_Closed):
    """For annotations."""


class _Numbers(_Closed):
    """A class of MLIR's types, whose instances are the numeric classes that derive from `_base`."""

    _base: Any

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _numeric.NumericMeta) and issubclass(instance, cls._base)

    def __call__(cls, kind: Any) -> Any:
        if not isinstance(kind, cls):
            raise _core.CompileValueError(_core.located(f"{kind} is no `ir.{cls.__name__}`"))
        return kind


def _float_type(name: str, dtype: Any) -> Any:
    """The class of one type of floats, whose `get()` gives that type."""
    return _Numbers(name, (), {"_base": dtype, "get": staticmethod(lambda context=None: dtype)})


F16Type = _float_type("F16Type", _numeric.Float16)
BF16Type = _float_type("BF16Type", _numeric.BFloat16)
F32Type = _float_type("F32Type", _numeric.Float32)
FloatTF32Type = _float_type("FloatTF32Type", _numeric.TFloat32)
F64Type = _float_type("F64Type", _numeric.Float64)
Float8E4M3FNType = _float_type("Float8E4M3FNType", _numeric.Float8E4M3FN)
Float8E5M2Type = _float_type("Float8E5M2Type", _numeric.Float8E5M2)
Float8E8M0FNUType = _float_type("Float8E8M0FNUType", _numeric.Float8E8M0FNU)
Float4E2M1FNType = _float_type("Float4E2M1FNType", _numeric.Float4E2M1FN)


class FloatType(metaclass=_Numbers):
    """The class of the types of floats."""

    _base = _numeric.Float


class IntegerType(metaclass=_Numbers):
    """Gives the integer types."""

    _base = _numeric.Integer

    @staticmethod
    def get_signless(width: int) -> Any:
        """The signed type of a width, or `Boolean`."""
        return number_type(f"i{width}")

    get_signed = get_signless

    @staticmethod
    def get_unsigned(width: int) -> Any:
        """The unsigned type of a width."""
        return number_type(f"ui{width}")


class StructType(NamedTuple):
    """The types of several results."""

    body: tuple[Any, ...]

    @staticmethod
    def get_literal(elements: Sequence[Any], *, loc: Any = None) -> StructType:
        """The type with these fields."""
        return StructType(tuple(elements))


class PointerType(NamedTuple):
    """The type of a pointer into an address space."""

    address_space: int

    @staticmethod
    def get(address_space: int | None = None, *, context: Any = None) -> PointerType:
        """The pointer type of an address space's number, by default the generic one."""
        return PointerType(address_space or 0)


class ArrayType(NamedTuple):
    """The type of some values of one type in a row."""

    element_type: Any
    num_elements: int

    @staticmethod
    def get(element_type: Any, num_elements: int) -> ArrayType:
        """The type with so many elements."""
        return ArrayType(element_type, num_elements)


class IntegerAttr(metaclass=_Closed):
    """A constant integer, as `arith.constant` takes it."""

    @staticmethod
    def get(type: Any, value: int) -> Any:
        """The number of a type."""
        return type(value)


class Type(metaclass=_Closed):
    """Gives a type from its text."""

    @staticmethod
    def parse(asm: str, context: Any = None) -> Any:
        """A number such as `f32`, a `vector<2xf16>`, a pointer, or an `!llvm.struct` or array."""
        text = "".join(asm.split())
        if re.fullmatch(r"!cute\.ptr<.+>", text):
            return _cute.Pointer
        if found := re.fullmatch(r"!llvm\.struct<\(([^()]*)\)>", text):
            return StructType(tuple(map(Type.parse, found[1].split(","))))
        if found := re.fullmatch(r"!llvm\.ptr(?:<(\d+)>)?", text):
            return PointerType(int(found[1] or 0))
        if found := re.fullmatch(r"(?:!llvm\.)?array<(\d+)x(.+)>", text):
            return ArrayType(Type.parse(found[2]), int(found[1]))
        if found := re.fullmatch(r"vector<((?:\d+x)+)(\w+)>", text):
            return VectorType([*map(int, found[1].split("x")[:-1])], number_type(found[2]))
        return number_type(text)


__getattr__ = refuse_others(__name__)
