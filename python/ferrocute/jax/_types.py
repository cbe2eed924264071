"""JAX's dtypes and layouts in CuTe's terms."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from ferrocute import _core
from ferrocute._types import numeric as _numeric

# Each type's name here, in JAX and in a signature.
_NAMES = [
    ("Boolean", "bool", "bool"),
    ("BFloat16", "bfloat16", "bf16"),
    ("Float4E2M1FN", "float4_e2m1fn", "f4e2m1fn"),
    ("Float8E4M3FN", "float8_e4m3fn", "f8e4m3fn"),
    ("Float8E5M2", "float8_e5m2", "f8e5m2"),
    ("Float8E8M0FNU", "float8_e8m0fnu", "f8e8m0fnu"),
    *((f"Float{bits}", f"float{bits}", f"f{bits}") for bits in (16, 32, 64)),
    *((f"Int{bits}", f"int{bits}", f"i{bits}") for bits in (8, 16, 32, 64)),
    *((f"Uint{bits}", f"uint{bits}", f"u{bits}") for bits in (8, 16, 32, 64)),
]
_TO_JAX = {getattr(_numeric, ours): jnp.dtype(theirs) for ours, theirs, _ in _NAMES}
_FROM_JAX = {theirs: ours for ours, theirs in _TO_JAX.items()}
SIGNATURE_DTYPES = {short: jnp.dtype(theirs) for _, theirs, short in _NAMES}


def cutlass_to_jax_dtype(dtype: Any) -> Any:
    """JAX's dtype for a numeric type."""
    if dtype not in _TO_JAX:
        raise ValueError(f"{dtype} has no dtype in JAX")
    return _TO_JAX[dtype]


def jax_to_cutlass_dtype(dtype: Any) -> Any:
    """The numeric type for a dtype of JAX."""
    if jnp.dtype(dtype) not in _FROM_JAX:
        raise ValueError(f"the dtype {jnp.dtype(dtype)} is not supported")
    return _FROM_JAX[jnp.dtype(dtype)]


def permutation(name: str, items: Sequence[int], rank: int) -> tuple[int, ...]:
    if sorted(items) != list(range(rank)):
        raise ValueError(f"`{name}` must be a permutation of {rank} modes, not {items}")
    return tuple(int(item) for item in items)


def inverse(items: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(items)), key=items.__getitem__))


def cutlass_to_jax_layout_order(layout: Sequence[int] | None) -> tuple[int, ...] | None:
    """The dimensions from slowest to fastest, given each one's rank with 0 for the fastest."""
    return None if layout is None else inverse(permutation("layout", layout, len(layout)))[::-1]


def jax_to_cutlass_layout_order(layout: Sequence[int] | None) -> tuple[int, ...] | None:
    """Each dimension's rank with 0 for the fastest, given them from slowest to fastest."""
    return None if layout is None else inverse(permutation("layout", layout, len(layout))[::-1])


def from_dlpack(array: Any, assumed_align: int = 256) -> Any:
    """Wraps a concrete array as a tensor, for a call from outside JAX."""
    return _core.from_dlpack(array, assumed_align)


@dataclasses.dataclass(frozen=True)
class TensorSpec:
    """How a function sees one array.

    `layout` ranks the array's dimensions in memory, with 0 for the one of stride 1; XLA arranges
    the array so. `mode` gives the array's dimension for each of the tensor's modes. `static` makes
    extents and strides constants. `divisibility` is a promise about each dimension's extent, or as
    one integer about the one of stride 1; where it is None, all that is known is promised.
    """

    layout: tuple[int, ...] | None = None
    mode: tuple[int, ...] | None = None
    static: bool | None = None
    ptr_assumed_align: int = 256
    divisibility: tuple[int | None, ...] | int | None = None
    cast: Any = None


def known_divisor(extent: Any, limit: int) -> int:
    """The greatest power of two up to `limit` that divides an extent, which may be symbolic."""
    while limit > 1 and not extent % limit == 0:
        limit //= 2
    return limit
