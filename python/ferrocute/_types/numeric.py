"""The numeric types. Their arithmetic is the tracer's."""

from __future__ import annotations

from typing import Any, ClassVar

from ferrocute import _core
from ferrocute._core import _cute


class NumericMeta(type):
    """The class of the numeric types."""

    width: int
    signed: bool
    _name: str

    def __new__(
        mcs,
        name: str,
        bases: tuple[type, ...],
        attrs: dict[str, Any],
        width: int | None = None,
        signed: bool | None = None,
        mlir_type: Any = None,
        is_abstract: bool = False,
    ) -> NumericMeta:
        """Makes a class. One below a concrete type, or with an `mlir_type`, is a derived type."""
        if is_abstract or (mlir_type is None and not any(hasattr(it, "_name") for it in bases)):
            return super().__new__(mcs, name, bases, attrs)
        from ferrocute._types.derived import derive

        return derive(mcs, name, bases, attrs, width, signed, mlir_type)

    def __repr__(cls) -> str:
        return cls.__name__

    @property
    def is_float(cls) -> bool:
        """Whether this is a floating-point type."""
        return issubclass(cls, Float)

    @property
    def is_integer(cls) -> bool:
        """Whether this is an integer type or `Boolean`."""
        return issubclass(cls, Integer)

    @property
    def is_abstract(cls) -> bool:
        """Whether it only groups other types, as `Integer` does."""
        return not hasattr(cls, "width")

    @property
    def bytes(cls) -> int:
        """The bytes that one element takes."""
        return (cls.width + 7) // 8

    @property
    def min(cls) -> int:
        """The least value of an integer type."""
        return -(1 << (cls.width - 1)) if cls.signed else 0

    @property
    def max(cls) -> int:
        """The greatest value of an integer type."""
        return (1 << (cls.width - cls.signed)) - 1

    @property
    def mlir_type(cls) -> NumericMeta:
        """The type that the tracer works on: this one, or the one that stores a derived type."""
        return getattr(cls, "_storage", cls)

    @property
    def numpy_dtype(cls) -> Any:
        """NumPy's type of the same kind, or `None` if it has none."""
        import numpy

        return getattr(numpy, "bool_" if cls is Boolean else cls.__name__.lower(), None)

    def n_bytes(cls, n_elements: int) -> int:
        """The bytes that so many elements take in memory."""
        return (n_elements * (8 if cls is Boolean else cls.width) + 7) // 8

    def from_python(cls, value: bool | int | float) -> NumericMeta:
        """The type that a Python number has by itself."""
        return _cute.as_numeric(value).dtype

    def from_mlir_type(cls, mlir_type: NumericMeta) -> NumericMeta:
        """The numeric type of a value's `type`, which is the same class."""
        return mlir_type

    def is_same_kind(cls, other: NumericMeta) -> bool:
        """Whether both are integer types, or both floating-point types."""
        return cls.is_float == other.is_float

    def recast_width(cls, width: int) -> NumericMeta:
        """The type of the same kind with another width."""
        kind = "Float" if cls.is_float else "Int" if cls.signed else "Uint"
        return dtype(f"{kind}{width}")


class IntegerMeta(NumericMeta):
    """The class of the integer types."""


class FloatMeta(NumericMeta):
    """The class of the floating-point types."""


class Numeric(_core.NumericBase, metaclass=NumericMeta):
    """A number of a fixed type. Calling a type converts to it."""

    __slots__ = ()
    width: ClassVar[int]

    def __init__(self, value: Any, *, loc: Any = None, ip: Any = None) -> None:
        """Gives an instance of a derived type its value. The built-in types never come here."""
        self._set_value(value)  # type: ignore[attr-defined]

    @property
    def type(self) -> NumericMeta:
        """Its numeric type."""
        return type(self).mlir_type

    def __c_pointers__(self) -> list[Numeric]:
        return [self]

    def __get_mlir_types__(self) -> list[NumericMeta]:
        return [type(self)]

    def __divmod__(self, other: Any) -> tuple[Numeric, Numeric]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Numeric, Numeric]:
        return other // self, other % self


class Integer(Numeric, metaclass=IntegerMeta):
    """An integer that wraps, or a truth value."""

    __slots__ = ()
    signed: ClassVar[bool] = True
    zero: ClassVar[int] = 0


class Float(Numeric, metaclass=FloatMeta):
    """A floating-point number."""

    __slots__ = ()
    exponent_width: ClassVar[int]
    mantissa_width: ClassVar[int]
    zero: ClassVar[float] = 0.0
    inf: ClassVar[float] = float("inf")
    nan: ClassVar[float] = float("nan")


_TYPES: dict[str, Any] = {}


def _declare(name: str, short: str, base: NumericMeta, **members: Any) -> Any:
    members.update(__slots__=(), __module__="ferrocute", __doc__=f"The type `{short}`.")
    # The native `__new__` does all the work, and a number is made for each operation.
    members.update(_name=short, __init__=object.__init__)
    _TYPES[name] = type(base)(name, (base,), members)
    return _TYPES[name]


def _integer(name: str, short: str, width: int) -> type[Integer]:
    return _declare(name, short, Integer, width=width, signed=name[0] != "U")


def _float(name: str, short: str, width: int, exponent: int, mantissa: int) -> type[Float]:
    return _declare(
        name, short, Float, width=width, exponent_width=exponent, mantissa_width=mantissa
    )


Boolean = _integer("Boolean", "bool", 1)
Int4 = _integer("Int4", "i4", 4)
Int8 = _integer("Int8", "i8", 8)
Int16 = _integer("Int16", "i16", 16)
Int32 = _integer("Int32", "i32", 32)
Int64 = _integer("Int64", "i64", 64)
Uint8 = _integer("Uint8", "u8", 8)
Uint16 = _integer("Uint16", "u16", 16)
Uint32 = _integer("Uint32", "u32", 32)
Uint64 = _integer("Uint64", "u64", 64)
Float16 = _float("Float16", "f16", 16, 5, 10)
BFloat16 = _float("BFloat16", "bf16", 16, 8, 7)
Float32 = _float("Float32", "f32", 32, 8, 23)
TFloat32 = _float("TFloat32", "tf32", 32, 8, 10)
Float64 = _float("Float64", "f64", 64, 11, 52)
Float8E4M3FN = _float("Float8E4M3FN", "f8e4m3fn", 8, 4, 3)
Float8E5M2 = _float("Float8E5M2", "f8e5m2", 8, 5, 2)
Float8E8M0FNU = _float("Float8E8M0FNU", "f8e8m0fnu", 8, 8, 0)
Float4E2M1FN = _float("Float4E2M1FN", "f4e2m1fn", 4, 2, 1)
_cute._declare_numeric_types({known._name: known for known in _TYPES.values()})

# Programs can name and compare these, but have no values of them.
Int128 = _integer("Int128", "i128", 128)
Uint128 = _integer("Uint128", "u128", 128)
Float6E2M3FN = _float("Float6E2M3FN", "f6e2m3fn", 6, 2, 3)
Float6E3M2FN = _float("Float6E3M2FN", "f6e3m2fn", 6, 3, 2)
Float8E4M3 = _float("Float8E4M3", "f8e4m3", 8, 4, 3)
Float8E4M3B11FNUZ = _float("Float8E4M3B11FNUZ", "f8e4m3b11fnuz", 8, 4, 3)


def dtype(dtype_: str) -> NumericMeta:
    """The numeric type with this name, such as `"Float16"`."""
    if dtype_ not in _TYPES:
        raise TypeError(f"{dtype_!r} is no numeric type; use one of {', '.join(_TYPES)}")
    return _TYPES[dtype_]


__all__ = ["Float", "FloatMeta", "Integer", "IntegerMeta", "Numeric", "NumericMeta", "dtype"]
__all__ += ["Boolean", "Int4", "Int8", "Int16", "Int32", "Int64", "Int128"]
__all__ += ["Uint8", "Uint16", "Uint32", "Uint64", "Uint128"]
__all__ += ["BFloat16", "Float16", "Float32", "Float64", "TFloat32"]
__all__ += ["Float4E2M1FN", "Float6E2M3FN", "Float6E3M2FN", "Float8E4M3", "Float8E4M3B11FNUZ"]
__all__ += ["Float8E4M3FN", "Float8E5M2", "Float8E8M0FNU"]
