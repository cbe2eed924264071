"""Inline PTX, structs of several results, casts, and plain loads and stores."""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from ferrocute import _core
from ferrocute._compat.mlir import MLIR_DYNAMIC_INDEX
from ferrocute._compat.mlir.aggregates import TablePointer
from ferrocute._compat.mlir.dialects import arith
from ferrocute._compat.mlir.ir import ArrayType as ArrayType
from ferrocute._compat.mlir.ir import PointerType as PointerType
from ferrocute._compat.mlir.ir import StructType as StructType
from ferrocute._compat.names import mlir_refusal, refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._types.address_space import AddressSpace
from ferrocute._types.numeric import Int32, NumericMeta, Uint8

AsmDialect = IntEnum("AsmDialect", {"AD_ATT": 0, "AD_Intel": 1})
AtomicOrdering = IntEnum(
    "AtomicOrdering",
    {
        "not_atomic": 0,
        "unordered": 1,
        "monotonic": 2,
        "acquire": 4,
        "release": 5,
        "acq_rel": 6,
        "seq_cst": 7,
    },
)
GEPNoWrapFlags = IntEnum("GEPNoWrapFlags", {"none": 0, "nusw": 2, "inbounds": 3, "nuw": 4})

_SCOPES = {None: "sys", "": "sys", "block": "cta", "cluster": "cluster", "device": "gpu"}


def inline_asm(
    res: Any,
    operands_: Sequence[Any],
    asm_string: str,
    constraints: str,
    *,
    has_side_effects: bool | None = None,
    is_align_stack: bool | None = None,
    asm_dialect: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Emits PTX in which `$0`, `$1` and so on are the results and then the operands.

    `res` is None, the type of the one result, or a `StructType` of several.
    """
    is_struct = isinstance(res, StructType)
    kinds = list(res.body) if is_struct else [] if res is None else [res]
    results = _arch._constrained_ptx(asm_string, constraints, kinds, [*operands_], has_side_effects)
    return results if is_struct else results[0] if results else None


def _fields(container: Any, index: int) -> tuple[Any, ...]:
    """The fields of a struct, which must have one at the index."""
    fields = getattr(container, "_struct", container)
    if not isinstance(fields, tuple):
        raise mlir_refusal("`llvm.extractvalue` or `insertvalue` of anything but a struct")
    if not 0 <= index < len(fields):
        message = f"the struct has {len(fields)} fields, and none at {index}"
        raise _core.CompileValueError(_core.located(message))
    return fields


def extractvalue(
    res: Any, container: Any, position: Sequence[int], *, loc: Any = None, ip: Any = None
) -> Any:
    """A field of a struct, such as one of several results of `inline_asm`."""
    for index in position:
        container = _fields(container, index)[index]
    is_plain = not isinstance(res, (StructType, PointerType))
    return _arch._bit_cast(res, container) if is_plain else container


def bitcast(res: Any, arg: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Reinterprets a value's bits as a number or a vector of another type."""
    return _arch._bit_cast(res, arg)


def ptrtoint(res: Any, arg: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """A pointer's address."""
    return res(arg.toint())


def inttoptr(res: PointerType, arg: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The pointer to the bytes at an address."""
    return _cute.make_ptr(Uint8, arg, AddressSpace(res.address_space))


def addrspacecast(res: PointerType, arg: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Converts a pointer into an address space that includes its own."""
    if max(res.address_space, arg.memspace) <= AddressSpace.gmem:
        return arg
    return arg.tospace(AddressSpace(res.address_space))


def mlir_constant(value: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The number of an `ir.IntegerAttr`."""
    return value.ir_value()


def mlir_zero(res: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The number, vector or struct of a type whose bits are all zero."""
    if isinstance(res, StructType):
        return tuple(map(mlir_zero, res.body))
    return _cute.full(tuple(res.shape), 0, res.element_type) if hasattr(res, "shape") else res(0)


mlir_undef = mlir_poison = mlir_zero


def insertvalue(
    container: Any, value: Any, position: Sequence[int], *, loc: Any = None, ip: Any = None
) -> Any:
    """A struct with one field replaced."""
    index, *inner = position
    fields = _fields(container, index)
    field = insertvalue(fields[index], value, inner) if inner else value
    return (*fields[:index], field, *fields[index + 1 :])


def extractelement(vector: Any, position: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The element of a vector at an index."""
    return vector[position]


def insertelement(
    vector: Any, value: Any, position: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """A vector with the element at an index replaced."""
    value = _arch._bit_cast(vector.dtype, value)
    elements = [arith.select(Int32(position) == at, value, it) for at, it in enumerate(vector)]
    return _arch._vector(vector.dtype, elements)


def zext(res: Any, arg: Any, *, non_neg: Any = None, loc: Any = None, ip: Any = None) -> Any:
    """An integer, widened with zeros. `non_neg` is a hint."""
    return arith.extui(res, arg)


def sext(res: Any, arg: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """An integer, widened with its sign."""
    return arith.extsi(res, arg)


def trunc(
    res: Any, arg: Any, overflow_flags: Any = None, *, loc: Any = None, ip: Any = None
) -> Any:
    """The low bits of an integer. `overflow_flags` is a hint."""
    return arith.trunci(res, arg)


select = arith.select


def getelementptr(
    res: Any,
    base: Any,
    dynamic_indices: Sequence[Any],
    raw_constant_indices: Sequence[int],
    elem_type: Any,
    no_wrap_flags: Any = None,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The pointer so many numbers of a type further on. `no_wrap_flags` is a hint."""
    if len(raw_constant_indices) != 1 or not isinstance(elem_type, NumericMeta):
        raise mlir_refusal("`llvm.getelementptr` into anything but an array of numbers")
    index = raw_constant_indices[0]
    offset = dynamic_indices[0] if index == MLIR_DYNAMIC_INDEX else index
    if isinstance(base, TablePointer):
        return base.offset(elem_type, offset)
    return _cute.recast_ptr(base, dtype=elem_type) + offset


def alloca(
    res: Any,
    array_size: Any,
    elem_type: Any,
    *,
    alignment: int | None = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """The pointer to so many new numbers of the thread's own, or to a table of numbers."""
    if isinstance(elem_type, StructType | ArrayType):
        return TablePointer.allocate(elem_type, int(array_size))
    if not isinstance(elem_type, NumericMeta) or (alignment or 1) > 16:
        raise mlir_refusal("`llvm.alloca` of anything but numbers aligned to at most 16 bytes")
    return _cute.make_rmem_tensor(int(array_size), elem_type).iterator


def load(
    res: Any,
    addr: Any,
    *,
    alignment: int | None = None,
    volatile_: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Reads a number or a vector of a type. `alignment` is a promise."""
    if isinstance(addr, TablePointer):
        return addr.load(res)
    count = math.prod(res.shape) if hasattr(res, "shape") else None
    typed = _cute.recast_ptr(addr, dtype=res if count is None else res.element_type)
    return typed.load(alignment, count=count, is_volatile=bool(volatile_))


def store(
    value: Any,
    addr: Any,
    *,
    alignment: int | None = None,
    volatile_: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> None:
    """Writes a number or a vector in its own type. `alignment` is a promise."""
    if isinstance(addr, TablePointer):
        return addr.store(value)
    typed = _cute.recast_ptr(addr, dtype=value.dtype)
    typed.store(value, alignment=alignment, is_volatile=bool(volatile_))


def fence(
    ordering: AtomicOrdering, *, syncscope: str | None = None, loc: Any = None, ip: Any = None
) -> None:
    """Orders the thread's accesses for the "block", "cluster" or "device", or else the system."""
    if syncscope not in _SCOPES or ordering < AtomicOrdering.acquire:
        message = f"there is no fence with the ordering {ordering!r} and the scope {syncscope!r}"
        raise _core.CompileValueError(_core.located(message))
    is_sequential = ordering == AtomicOrdering.seq_cst
    (_arch._isa.memory_barrier if is_sequential else _arch._isa.fence_acq_rel)(_SCOPES[syncscope])


def intr_ctlz(in_: Any, is_zero_poison: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """The number of zero bits above the highest set bit."""
    return _arch.clz(in_).to(in_.dtype)


__getattr__ = refuse_others(__name__)
