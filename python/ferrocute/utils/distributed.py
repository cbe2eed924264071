"""Flags and reductions in memory that several GPUs share.

The `multimem` functions take a multicast address, and need sm_90 and GPUs joined by NVSwitch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._core import _arch, _cute
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Int32

# For each type: PTX's name for one word of it, and the type that sums accumulate in.
_WORDS = {
    _numeric.Float32: ("f32", ""),
    _numeric.Float16: ("f16x2", ".acc::f32"),
    _numeric.BFloat16: ("bf16x2", ".acc::f32"),
    _numeric.Float8E4M3FN: ("e4m3x4", ".acc::f16"),
    _numeric.Float8E5M2: ("e5m2x4", ".acc::f16"),
}


def _one_of(value: Any, what: str, *allowed: Any) -> Any:
    if value not in allowed:
        message = f"{what} is one of {', '.join(map(str, allowed))}, not {value!r}"
        raise _core.CompileValueError(_core.located(message))
    return value


def _scope(scope: str) -> str:
    return _one_of(scope, "`scope`", "cta", "cluster", "gpu", "sys")


def _vector(words: int, first: int) -> tuple[str, str]:
    """The qualifier of so many words, and their placeholders."""
    _one_of(words, "the number of 32-bit words of a multimem access", 1, 2, 4)
    places = ", ".join(f"${first + at}" for at in range(words))
    return f".v{words}" * (words > 1), f"{{{places}}}"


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


def _add_one(
    name: str, lock_ptr: Any, *, order: str, scope: str, loc: Any = None, ip: Any = None
) -> None:
    order = _one_of(order, "`order`", "relaxed", "release")
    text = f"{name}.{order}.{_scope(scope)}.global.add.s32 [$0], 1;"
    _arch._typed_ptx(text, None, [], [lock_ptr], True)


# Each adds 1 to a flag: this GPU's, or every GPU's copy of it.
red_add1 = partial(_add_one, "red")
multimem_red_add1 = partial(_add_one, "multimem.red")
multimem_red_relaxed_gpu_add1 = partial(multimem_red_add1, order="relaxed", scope="gpu")
multimem_red_relaxed_sys_add1 = partial(multimem_red_add1, order="relaxed", scope="sys")
multimem_red_release_gpu_add1 = partial(multimem_red_add1, order="release", scope="gpu")
multimem_red_release_sys_add1 = partial(multimem_red_add1, order="release", scope="sys")


def multimem_ld_reduce(
    mc_ptr: Any, *, dtype: Any, num_elements: int, loc: Any = None, ip: Any = None
) -> tuple[Any, ...]:
    """Sums elements over all GPUs, and returns the bits of the sums as 1, 2 or 4 `Int32`."""
    word, accumulator = _WORDS[_one_of(dtype, "`dtype`", *_WORDS)]
    bits = _one_of(num_elements * dtype.width, "the number of bits to sum", 32, 64, 128)
    vector, results = _vector(bits // 32, 0)
    name = f"multimem.ld_reduce.weak.global.add{accumulator}{vector}.{word}"
    text = f"{name} {results}, [${bits // 32}];"
    return tuple(_arch._typed_ptx(text, None, [Int32] * (bits // 32), [mc_ptr], True))


def _sums(dtype: Any) -> list[Callable[..., Any]]:
    counts = (bits // dtype.width for bits in (32, 64, 128))
    return [partial(multimem_ld_reduce, dtype=dtype, num_elements=count) for count in counts]


_F32, _F16, _BF16, _E4M3, _E5M2 = map(_sums, _WORDS)
multimem_ld_reduce_1xf32, multimem_ld_reduce_2xf32, multimem_ld_reduce_4xf32 = _F32
multimem_ld_reduce_2xf16, multimem_ld_reduce_4xf16, multimem_ld_reduce_8xf16 = _F16
multimem_ld_reduce_2xbf16, multimem_ld_reduce_4xbf16, multimem_ld_reduce_8xbf16 = _BF16
multimem_ld_reduce_4xe4m3, multimem_ld_reduce_8xe4m3, multimem_ld_reduce_16xe4m3 = _E4M3
multimem_ld_reduce_4xe5m2, multimem_ld_reduce_8xe5m2, multimem_ld_reduce_16xe5m2 = _E5M2


def multimem_st(mc_ptr: Any, *regs: Any, loc: Any = None, ip: Any = None) -> None:
    """Writes 1, 2 or 4 words to every GPU's copy."""
    vector, words = _vector(len(regs), 1)
    text = f"multimem.st.weak.global{vector}.f32 [$0], {words};"
    _arch._typed_ptx(text, None, [], [mc_ptr, *map(_cute.as_numeric, regs)], True)


multimem_st_1xb32 = multimem_st_2xb32 = multimem_st_4xb32 = multimem_st


def _spin(access: str, comparison: str, lock_ptr: Any, *numbers: Any) -> None:
    """Repeats an access to a flag while what it sees compares so with the first number."""
    text = (
        f"{{ .reg .b32 seen; .reg .pred waits; again: {access};"
        f" setp.{comparison}.s32 waits, seen, $1; @waits bra again; }}"
    )
    _arch._typed_ptx(text, None, [], [lock_ptr, *map(Int32, numbers)], True)


def _swap_when(
    order: str,
    lock_ptr: Any,
    *,
    expected_val: Any,
    reset_val: Any,
    scope: str,
    loc: Any = None,
    ip: Any = None,
) -> None:
    access = f"atom.{order}.{_scope(scope)}.global.cas.b32 seen, [$0], $1, $2"
    _spin(access, "ne", lock_ptr, expected_val, reset_val)


# Each waits until a flag is `expected_val`, and sets it to `reset_val` in the same step.
spin_lock_atom_cas_acquire_wait = partial(_swap_when, "acquire")
spin_lock_atom_cas_relaxed_wait = partial(_swap_when, "relaxed")


def spin_lock_ld_lt_relaxed_wait(
    lock_ptr: Any, *, expected_val: Any, scope: str, loc: Any = None, ip: Any = None
) -> None:
    """Waits while a flag is less than `expected_val`."""
    _spin(f"ld.relaxed.{_scope(scope)}.global.b32 seen, [$0]", "lt", lock_ptr, expected_val)


__getattr__ = refuse_others(__name__)
