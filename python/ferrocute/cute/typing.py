"""The names that annotations use."""

from typing import Annotated, Any, Protocol, TypeAlias, TypeVar, runtime_checkable
from typing import Optional as Optional
from typing import Type as Type  # noqa: UP035

from ferrocute._compat.mlir import MLIR_DYNAMIC_INDEX as MLIR_DYNAMIC_INDEX
from ferrocute._compat.mlir import types as _types
from ferrocute._compat.names import refuse_others
from ferrocute._core import SymInt as SymInt
from ferrocute._core._cute import ComposedLayout as ComposedLayout
from ferrocute._core._cute import Layout as Layout
from ferrocute._core._cute import Pointer as Pointer
from ferrocute._core._cute import ScaledBasis as ScaledBasis
from ferrocute._core._cute import Tensor as Tensor
from ferrocute._core._cute import TensorSSA
from ferrocute._core._cute import as_numeric as as_numeric
from ferrocute._types.address_space import AddressSpace as AddressSpace
from ferrocute._types.int_tuples import *
from ferrocute._types.numeric import *

T = _types

_T = TypeVar("_T")
GridConstant: TypeAlias = Annotated[_T, "read where the launch put it"]
Vector = TensorSSA


class _PointerType(str):
    """The text of a pointer's type, and its swizzle."""

    swizzle_type: Any


@runtime_checkable
class JitArgument(Protocol):
    """A program's own class whose instances are arguments of compiled functions."""

    def __c_pointers__(self) -> list[Any]: ...

    def __get_mlir_types__(self) -> list[Any]: ...

    def __new_from_mlir_values__(self, values: list[Any]) -> Any: ...


def sym_int(width: int = 32, *, divisibility: int = 1, symbol: str | None = None) -> SymInt:
    """An integer that is known only at each call. `symbol` names it in messages."""
    return SymInt(width, divisibility=divisibility, symbol=symbol)


def sym_int32(divisibility: int = 1, symbol: str | None = None) -> SymInt:
    """A symbolic integer of 32 bits."""
    return SymInt(32, divisibility=divisibility, symbol=symbol)


def sym_int64(divisibility: int = 1, symbol: str | None = None) -> SymInt:
    """A symbolic integer of 64 bits."""
    return SymInt(64, divisibility=divisibility, symbol=symbol)


def get_c_pointers(obj: Any) -> list[Any]:
    """The tensors, pointers and numbers that a call passes for an object."""
    if hasattr(obj, "__c_pointers__"):
        return list(obj.__c_pointers__())
    return (
        [it for item in obj for it in get_c_pointers(item)] if isinstance(obj, tuple | list) else []
    )


def get_mlir_types(obj: Any) -> list[Any]:
    """The types of the tensors, pointers and numbers that a call passes for an object."""
    if hasattr(obj, "__get_mlir_types__"):
        return list(obj.__get_mlir_types__())
    return list(map(type, get_c_pointers(obj)))


__getattr__ = refuse_others(__name__)
