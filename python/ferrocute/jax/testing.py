"""Arrays and references for testing kernels from JAX.

A GEMM's operand is a batch of matrices whose last dimension is its `major` one: "m", "n" or "k".
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from ferrocute._compat.names import refuse_others


def create_tensor(
    shape: Sequence[int],
    dtype: Any,
    key: Any,
    *,
    minval: float = -2.0,
    maxval: float = 2.0,
    fill_value: float | None = None,
    fill_arange: bool = False,
) -> Any:
    """An array of uniformly random numbers, of `fill_value`, or of 0, 1, 2 and so on."""
    if fill_value is not None:
        return jnp.full(shape, fill_value, dtype)
    if fill_arange:
        return jnp.arange(math.prod(shape)).reshape(shape).astype(dtype)
    return jax.random.uniform(key, shape, jnp.float32, minval, maxval).astype(dtype)


def reorder_modes(src: Sequence[str], target: Sequence[str]) -> tuple[int, ...]:
    """Where each of the names in `target` is in `src`."""
    return tuple(list(src).index(name) for name in target)


def _dimensions(matrix: str, major: str) -> str:
    if major not in (matrix[0], matrix[1]):
        raise ValueError(f"the major mode must be {matrix[0]!r} or {matrix[1]!r}, not {major!r}")
    return "l" + matrix.replace(major, "") + major


def gemm_a_major(d: str) -> str:
    """The names of A's dimensions."""
    return _dimensions("mk", d)


def gemm_b_major(d: str) -> str:
    """The names of B's dimensions."""
    return _dimensions("nk", d)


def gemm_c_major(d: str) -> str:
    """The names of C's dimensions."""
    return _dimensions("mn", d)


def gemm_a_mode(d: str) -> tuple[int, ...]:
    """The `TensorSpec.mode` that shows A as (M, K, L)."""
    return reorder_modes(gemm_a_major(d), "mkl")


def gemm_b_mode(d: str) -> tuple[int, ...]:
    """The `TensorSpec.mode` that shows B as (N, K, L)."""
    return reorder_modes(gemm_b_major(d), "nkl")


def gemm_c_mode(d: str) -> tuple[int, ...]:
    """The `TensorSpec.mode` that shows C as (M, N, L)."""
    return reorder_modes(gemm_c_major(d), "mnl")


def gemm_a_shape(l: int, m: int, k: int, major: str) -> tuple[int, ...]:
    """A's shape."""
    return tuple({"l": l, "m": m, "k": k}[name] for name in gemm_a_major(major))


def gemm_b_shape(l: int, n: int, k: int, major: str) -> tuple[int, ...]:
    """B's shape."""
    return tuple({"l": l, "n": n, "k": k}[name] for name in gemm_b_major(major))


def gemm_c_shape(l: int, m: int, n: int, major: str) -> tuple[int, ...]:
    """C's shape."""
    return tuple({"l": l, "m": m, "n": n}[name] for name in gemm_c_major(major))


def create_a_tensor(l: int, m: int, k: int, major: str, dtype: Any, key: Any, **fill: Any) -> Any:
    """An A, filled as by `create_tensor`."""
    return create_tensor(gemm_a_shape(l, m, k, major), dtype, key, **fill)


def create_b_tensor(l: int, n: int, k: int, major: str, dtype: Any, key: Any, **fill: Any) -> Any:
    """A B, filled as by `create_tensor`."""
    return create_tensor(gemm_b_shape(l, n, k, major), dtype, key, **fill)


def create_cd_tensor(l: int, m: int, n: int, major: str, dtype: Any, key: Any, **fill: Any) -> Any:
    """A C or a D, filled as by `create_tensor`."""
    return create_tensor(gemm_c_shape(l, m, n, major), dtype, key, **fill)


def gemm_reference_einsum(
    a: Any,
    b: Any,
    acc_dtype: Any,
    c_dtype: Any,
    a_major: str,
    b_major: str,
    c_major: str,
    *,
    precision: str = "highest",
) -> Any:
    """C, as JAX computes it."""
    formula = f"{gemm_a_major(a_major)},{gemm_b_major(b_major)}->{gemm_c_major(c_major)}"
    product = jnp.einsum(formula, a.astype(acc_dtype), b.astype(acc_dtype), precision=precision)
    return product.astype(c_dtype)


def get_gemm_shape_from_tensors(a: Any, b: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """(M, N, K, L), from tensors of (M, K, L) and (N, K, L)."""
    return a.shape[0], b.shape[0], a.shape[1], a.shape[2]


__getattr__ = refuse_others(__name__)
