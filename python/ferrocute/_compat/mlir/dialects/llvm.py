"""Inline PTX, its several results, and casts of bits and pointers."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from ferrocute import _arch, _core, _cute
from ferrocute._compat.mlir.ir import StructType as StructType
from ferrocute._compat.names import mlir_refusal, refuse_others
from ferrocute._numeric import Uint8
from ferrocute.cute.typing import AddressSpace

AsmDialect = IntEnum("AsmDialect", {"AD_ATT": 0, "AD_Intel": 1})


class PointerType(NamedTuple):
    """The type of a pointer into an address space."""

    address_space: int

    @staticmethod
    def get(address_space: int | None = None, *, context: Any = None) -> PointerType:
        """That of an address space's number, by default the generic one."""
        return PointerType(address_space or 0)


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


def extractvalue(res: Any, container: Any, position: Sequence[int], **_: Any) -> Any:
    """One of several results of `inline_asm`."""
    if not isinstance(container, tuple) or len(position) != 1:
        raise mlir_refusal("`llvm.extractvalue` of anything but the results of `inline_asm`")
    if not 0 <= position[0] < len(container):
        message = f"inline PTX has {len(container)} results, and none at {position[0]}"
        raise _core.CompileValueError(_core.located(message))
    return _arch._bit_cast(res, container[position[0]])


def bitcast(res: Any, arg: Any, **_: Any) -> Any:
    """The same bits as a number or a vector of another type."""
    return _arch._bit_cast(res, arg)


def ptrtoint(res: Any, arg: Any, **_: Any) -> Any:
    """A pointer's address."""
    return res(arg.toint())


def inttoptr(res: PointerType, arg: Any, **_: Any) -> Any:
    """The pointer to the bytes at an address."""
    return _cute.make_ptr(Uint8, arg, AddressSpace(res.address_space))


def addrspacecast(res: PointerType, arg: Any, **_: Any) -> Any:
    """A pointer to global memory, whose generic address is the same."""
    if max(res.address_space, arg.memspace) > AddressSpace.gmem:
        raise mlir_refusal(f"`llvm.addrspacecast` from {arg.memspace} to {res.address_space}")
    return arg


def mlir_undef(res: Any, **_: Any) -> Any:
    """A number or a vector whose value does not matter. It is zero."""
    return _cute.full(res.shape, 0, res.element_type) if hasattr(res, "shape") else res(0)


def intr_ctlz(in_: Any, is_zero_poison: Any, **_: Any) -> Any:
    """The number of zero bits above the highest set bit."""
    return _arch.clz(in_).to(in_.dtype)


__getattr__ = refuse_others(__name__)
