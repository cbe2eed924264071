"""The operations and options that every architecture has."""

import warnings
from enum import Enum
from typing import Any

from ferrocute import _core
from ferrocute._core import _cute
from ferrocute._core._nvgpu import OpKind

CacheEvictionPriority = Enum(
    "CacheEvictionPriority", "EVICT_NORMAL EVICT_FIRST EVICT_LAST EVICT_UNCHANGED NO_ALLOCATE"
)
L2PrefetchSize = Enum("L2PrefetchSize", "NONE RESERVED SIZE_64B SIZE_128B SIZE_256B")
LoadCacheMode = Enum("LoadCacheMode", "ALWAYS GLOBAL STREAMING LAST_USE NONE")
StoreCacheMode = Enum("StoreCacheMode", "WRITE_BACK GLOBAL STREAMING WRITE_THROUGH NONE")
MemoryOrder = Enum("MemoryOrder", "WEAK RELAXED ACQUIRE RELEASE ACQ_REL SC MMIO CONSTANT VOLATILE")
MemoryScope = Enum("MemoryScope", "CTA CLUSTER GPU SYS")
ReductionKind = Enum("ReductionKind", "ADD MIN MAX INC DEC AND OR XOR")
OperandMajorMode = Enum("OperandMajorMode", "MN K")


class Op:
    """An operation. Two are equal if their classes and fields are."""

    _kind: Any = None

    def __repr__(self) -> str:
        fields = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(fields)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(repr(self))


class CopyUniversalOp(Op):
    """Loads and stores between any two memories, as wide as is proved to be aligned."""

    _kind = OpKind.Universal


class CopyG2ROp(CopyUniversalOp):
    """Loads from global memory."""


class CopyR2GOp(CopyUniversalOp):
    """Stores to global memory."""


class CopyS2ROp(CopyUniversalOp):
    """Loads from shared memory."""


class CopyR2SOp(CopyUniversalOp):
    """Stores to shared memory."""


class MmaUniversalOp(Op):
    """One thread's multiply-add."""

    _kind = OpKind.Fma

    def __init__(self, abacc_dtype: Any) -> None:
        self.abacc_dtype = abacc_dtype


# PTX's cache operator for each mode that is not the default.
_CACHE_OPERATORS = {
    LoadCacheMode.GLOBAL: "cg",
    LoadCacheMode.STREAMING: "cs",
    LoadCacheMode.LAST_USE: "lu",
    LoadCacheMode.NONE: "cv",
    StoreCacheMode.GLOBAL: "cg",
    StoreCacheMode.STREAMING: "cs",
    StoreCacheMode.WRITE_THROUGH: "wt",
}


def make_copy_atom(
    op: Op,
    copy_internal_type: Any,
    *,
    num_bits_per_copy: int = 0,
    memory_order: Any = None,
    memory_scope: Any = None,
    load_cache_mode: Any = None,
    store_cache_mode: Any = None,
    l1c_evict_priority: Any = None,
    l2_prefetch_size: Any = None,
    invariant: bool = False,
    loc: Any = None,
    ip: Any = None,
    **others: Any,
) -> _core.CopyAtom:
    """The atom in which each thread moves so many bits of a type; by default one element.

    With a `memory_order` it copies between registers and memory, by default at the GPU's scope.
    The cache modes and hints go to its accesses of global memory. `invariant` promises that nothing
    writes what it loads while the kernel runs; only `CopyG2ROp` uses that promise.
    """
    for name, value in others.items():
        raise _core.UnsupportedError(f"a copy atom with `{name}={value}` is not supported")
    if invariant and not isinstance(op, CopyG2ROp):
        message = f"`invariant` has no effect on {op}; use CopyG2ROp"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    qualifiers = {
        "order": memory_order,
        "scope": memory_scope,
        "operator": _CACHE_OPERATORS.get(load_cache_mode or store_cache_mode),
        "eviction": l1c_evict_priority,
        "prefetch": l2_prefetch_size,
        "invariant": invariant and isinstance(op, CopyG2ROp),
    }
    return _cute._copy_atom(op, copy_internal_type, num_bits_per_copy, qualifiers)
