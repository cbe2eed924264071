"""Flags and reductions in memory that several GPUs share.

The `multimem` functions take a multicast address, and need sm_90 and GPUs joined by NVSwitch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._core._arch import _isa
from ferrocute._types.numeric import BFloat16, Float8E4M3FN, Float8E5M2, Float16, Float32, Int32


def atomicAdd(dst_ptr: Any, val: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Adds to an element atomically for all GPUs, and returns the element as it was."""
    return _arch.atomic_add(dst_ptr, val, sem="relaxed", scope="sys")


def ld_bypass(input_tensor: Any, *, loc: Any = None, ip: Any = None) -> Any:
    """Reads a tensor with volatile loads, which see what other GPUs have written."""
    values = _cute.make_rmem_tensor(input_tensor.shape, input_tensor.element_type)
    for index in range(_cute.size(input_tensor)):
        element = input_tensor.iterator + input_tensor.layout(index)
        values[index] = element.load(is_volatile=True)
    return values.load()


# Each adds 1 to a flag: this GPU's, or every GPU's copy of it.
red_add1, multimem_red_add1 = _isa.red_add1, _isa.multimem_red_add1
multimem_red_relaxed_gpu_add1 = partial(multimem_red_add1, order="relaxed", scope="gpu")
multimem_red_relaxed_sys_add1 = partial(multimem_red_add1, order="relaxed", scope="sys")
multimem_red_release_gpu_add1 = partial(multimem_red_add1, order="release", scope="gpu")
multimem_red_release_sys_add1 = partial(multimem_red_add1, order="release", scope="sys")


def multimem_ld_reduce(
    mc_ptr: Any, *, dtype: Any, num_elements: int, loc: Any = None, ip: Any = None
) -> tuple[Any, ...]:
    """Sums elements over all GPUs, and returns the bits of the sums as 1, 2 or 4 `Int32`."""
    words, rest = divmod(num_elements * dtype.width, 32)
    if rest:
        message = f"a multimem access sums whole 32-bit words, not {num_elements} {dtype}"
        raise _core.CompileValueError(_core.located(message))
    sums = _isa.multimem_ld_reduce(mc_ptr, dtype, [Int32] * words)
    return sums if words > 1 else (sums,)


def _sums(dtype: Any) -> list[Callable[..., Any]]:
    counts = (bits // dtype.width for bits in (32, 64, 128))
    return [partial(multimem_ld_reduce, dtype=dtype, num_elements=count) for count in counts]


_F32, _F16, _BF16, _E4M3, _E5M2 = map(_sums, (Float32, Float16, BFloat16, Float8E4M3FN, Float8E5M2))
multimem_ld_reduce_1xf32, multimem_ld_reduce_2xf32, multimem_ld_reduce_4xf32 = _F32
multimem_ld_reduce_2xf16, multimem_ld_reduce_4xf16, multimem_ld_reduce_8xf16 = _F16
multimem_ld_reduce_2xbf16, multimem_ld_reduce_4xbf16, multimem_ld_reduce_8xbf16 = _BF16
multimem_ld_reduce_4xe4m3, multimem_ld_reduce_8xe4m3, multimem_ld_reduce_16xe4m3 = _E4M3
multimem_ld_reduce_4xe5m2, multimem_ld_reduce_8xe5m2, multimem_ld_reduce_16xe5m2 = _E5M2


def multimem_st(mc_ptr: Any, *regs: Any, loc: Any = None, ip: Any = None) -> None:
    """Writes 1, 2 or 4 words to every GPU's copy."""
    _isa.multimem_st(mc_ptr, regs)


multimem_st_1xb32 = multimem_st_2xb32 = multimem_st_4xb32 = multimem_st

# Each waits until a flag is `expected_val`, and sets it to `reset_val` in the same step.
spin_lock_atom_cas_acquire_wait = partial(_isa.spin_lock_atom_cas_wait, "acquire")
spin_lock_atom_cas_relaxed_wait = partial(_isa.spin_lock_atom_cas_wait, "relaxed")
spin_lock_ld_lt_relaxed_wait = _isa.spin_lock_ld_lt_relaxed_wait

__getattr__ = refuse_others(__name__)
