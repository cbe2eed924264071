"""Operations that only a kernel has: indices, barriers, shuffles, atomics and inline PTX."""

import operator
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._compat.names import refuse_others
from ferrocute._compat.versions import Arch as Arch
from ferrocute._core import _arch, _cute, _math
from ferrocute._core._arch import *
from ferrocute._flow import if_generate
from ferrocute._types import builtins as _builtins
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Boolean, Float32
from ferrocute._types.vector_type import VectorType
from ferrocute.cute._conversions import *
from ferrocute.cute.typing import AddressSpace

WARP_SIZE = 32
WARPS_PER_WARPGROUP = 4
THREADS_PER_WARPGROUP = WARP_SIZE * WARPS_PER_WARPGROUP
FULL_MASK = 0xFFFFFFFF

get_dyn_smem_size = _arch.dynamic_smem_size
warpgroup_reg_alloc = _arch.setmaxregister_increase
warpgroup_reg_dealloc = _arch.setmaxregister_decrease


def shuffle_sync_op(*args: Any, kind: Any = "idx", **named: Any) -> Any:
    """The shuffle of a kind: "idx", "up", "down" or "bfly"."""
    name = f"shuffle_sync_{getattr(kind, 'name', kind).lower()}".removesuffix("_idx")
    return getattr(_arch, name)(*args, **named)


def mbarrier_conditional_try_wait(
    cond: Any, mbar_ptr: Any, phase: Any, *, loc: Any = None, ip: Any = None
) -> Any:
    """`mbarrier_try_wait` where the condition holds, and else true."""
    attempt = partial(_arch.mbarrier_try_wait, mbar_ptr, phase)
    return if_generate(cond, attempt, lambda: Boolean(True), None, [Boolean])


_REDUCTIONS = [
    *zip(
        (operator.add, operator.and_, operator.or_, operator.xor),
        ("add", "and", "or", "xor"),
        strict=True,
    ),
    *((getattr(it, name), name) for it in (_math, _builtins) for name in ("min", "max")),
]
_REDUCED_TYPES = [
    _numeric.dtype(f"{kind}{bits}") for kind in ("Int", "Uint") for bits in (8, 16, 32)
]


def warp_reduction(
    val: Any,
    op: Callable[[Any, Any], Any],
    *,
    threads_in_group: int = WARP_SIZE,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Combines a value over each aligned group of lanes. Every lane gets its group's result.

    A whole warp's integers take one `redux.sync` if `op` is the sum, a bitwise operation from
    `operator`, or a minimum or maximum.
    """
    if threads_in_group not in (1, 2, 4, 8, 16, 32):
        raise ValueError(f"a group has 1, 2, 4, 8, 16 or 32 lanes, not {threads_in_group}")
    kind = next((name for known, name in _REDUCTIONS if op is known), None)
    if kind and threads_in_group == WARP_SIZE and type(val) in _REDUCED_TYPES:
        return _arch._warp_reduce(val, kind)
    for bit in reversed(range(threads_in_group.bit_length() - 1)):
        val = op(val, _arch.shuffle_sync_bfly(val, 1 << bit))
    return val


warp_reduction_sum = partial(warp_reduction, op=operator.add)
warp_reduction_max = partial(warp_reduction, op=_math.max)


def _packed(op: Callable[..., Any], pairs: Sequence[Any], rnd: Any, ftz: Any) -> tuple[Any, ...]:
    operands = (map(Float32, each) for each in zip(*pairs, strict=True))
    return tuple(op(*each, rounding=rnd, ftz=bool(ftz)) for each in operands)


def _packed_pair(
    op: Callable[..., Any],
    src_a: Any,
    src_b: Any,
    *,
    rnd: Any = "rn",
    ftz: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> tuple[Any, ...]:
    return _packed(op, (src_a, src_b), rnd, ftz)


# These act on pairs of `Float32`, one at a time.
add_packed_f32x2 = partial(_packed_pair, _math.add)
sub_packed_f32x2 = partial(_packed_pair, lambda x, y, **modes: _math.add(x, -y, **modes))
mul_packed_f32x2 = partial(_packed_pair, _math.mul)


def fma_packed_f32x2(
    src_a: Any,
    src_b: Any,
    src_c: Any,
    *,
    rnd: Any = "rn",
    ftz: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> tuple[Any, ...]:
    """`a * b + c` of pairs of `Float32`, each rounded once."""
    return _packed(_math.fma, (src_a, src_b, src_c), rnd, ftz)


def exp_packed_f32x2(
    a: Any, *, rnd: Any = None, loc: Any = None, ip: Any = None
) -> tuple[Any, ...]:
    """The hardware's approximation of e to the power of each of a pair."""
    return tuple(map(_arch.exp, a))


def vote_sync_op(
    pred: Any, kind: Any, mask: Any = FULL_MASK, *, loc: Any = None, ip: Any = None
) -> Any:
    """The vote of a kind: "ballot", "any", "all" or "uni"."""
    return getattr(_arch, f"vote_{getattr(kind, 'name', kind).lower()}_sync")(pred, mask)


def load(
    ptr: Any,
    dtype: Any,
    *,
    num_elements: int | None = None,
    sem: Any = None,
    scope: Any = None,
    level1_eviction_priority: Any = None,
    cop: Any = None,
    ss: Any = None,
    level_prefetch_size: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Reads a number of a type, or a `TensorSSA` of `num_elements`.

    `sem` is "relaxed", "acquire" or "volatile", and `cop` a cache operator such as "cg". The
    eviction priority is a word such as "evict_last", and the prefetch size one such as "size_128b".
    """
    kind = dtype if num_elements is None else VectorType((num_elements,), dtype)
    qualifiers = dict(order=sem, scope=scope, operator=cop, eviction=level1_eviction_priority)
    return _arch._load(_located(ptr, ss), kind, dict(qualifiers, prefetch=level_prefetch_size))


def store(
    ptr: Any,
    val: Any,
    *,
    level1_eviction_priority: Any = None,
    cop: Any = None,
    ss: Any = None,
    sem: Any = None,
    scope: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> None:
    """Writes a number or a `TensorSSA` in its own type. `sem` may be "release"; see `load`."""
    qualifiers = dict(order=sem, scope=scope, operator=cop, eviction=level1_eviction_priority)
    _arch._store(_located(ptr, ss), val, qualifiers)


def _located(ptr: Any, ss: Any) -> Any:
    """The pointer, which `ss="cluster"` lets reach other blocks."""
    is_remote = str(getattr(ss, "name", ss)).endswith("cluster")
    return _cute.make_ptr(ptr.dtype, ptr, AddressSpace.dsmem) if is_remote else ptr


def red(
    ptr: Any,
    val: Any,
    *,
    op: Any,
    dtype: Any,
    sem: Any = None,
    scope: Any = None,
    loc: Any = None,
    ip: Any = None,
) -> None:
    """An atomic that gives nothing back, on one element or on as many as a vector has.

    `dtype` is a numeric type, or PTX's name for one. With "f16x2" or "bf16x2", a word is a pair.
    """
    lanes = 2 if dtype in ("f16x2", "bf16x2") else 1
    if isinstance(dtype, str):
        dtype = _named_type(dtype[:-2] if lanes == 2 else dtype)
    if isinstance(val, _core.TensorSSA):
        is_bits = val.dtype.width == dtype.width * lanes
        val = val.bitcast(dtype) if is_bits else val.to(dtype)
    elif lanes > 1:
        val = _arch._bit_cast(VectorType([lanes], dtype), val)
    else:
        val = val.bitcast(dtype) if getattr(val, "width", None) == dtype.width else dtype(val)
    _arch._reduce(ptr, val, op, sem, scope)


def _named_type(name: str) -> Any:
    """The numeric type that PTX calls so."""
    kinds = {"b": "Uint", "u": "Uint", "s": "Int", "f": "Float", "bf": "BFloat"}
    found = re.fullmatch("(bf|[busf])(16|32|64)", name)
    if found is None:
        raise _core.UnsupportedError(_core.located(f"`red` of {name} is not supported"))
    return _numeric.dtype(kinds[found[1]] + found[2])


def atomic_fmax(ptr: Any, val: Any, *, sign_bit: Any = None, **options: Any) -> Any:
    """Raises a float to at least `val` in one step, and gives it as it was. Any sign works."""
    return _arch.atomic_max(ptr, val, **options)


def atomic_fmin(ptr: Any, val: Any, *, sign_bit: Any = None, **options: Any) -> Any:
    """Lowers a float to at most `val` in one step, and gives it as it was. Any sign works."""
    return _arch.atomic_min(ptr, val, **options)


def atomic_max_float32(
    ptr: Any, value: Any, *, positive_only: bool = True, loc: Any = None, ip: Any = None
) -> Any:
    """Raises a `Float32` to at least `value` in one step, and gives it as it was."""
    return _arch.atomic_max(ptr, value)


def inline_ptx(
    ptx_code: str,
    *,
    write_only_types: Sequence[Any] | None = None,
    read_only_args: Sequence[Any] | None = None,
    read_write_args: Sequence[Any] | None = None,
    predicate: Any = None,
    has_side_effects: bool = True,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Emits PTX in which `{$w0}` is the first result and `{$r0}` the first operand.

    It gives None, the one result, or a tuple of them. `predicate` guards a single instruction.
    """
    if read_write_args:
        message = "`read_write_args` is not supported, since a number never changes in place"
        raise _core.UnsupportedError(_core.located(f"{message}; copy an operand to a result"))
    kinds, operands = list(write_only_types or ()), list(read_only_args or ())

    def number(found: re.Match[str]) -> str:
        first, count = (0, len(kinds)) if found[1] == "w" else (len(kinds), len(operands))
        if int(found[2]) >= count:
            raise _core.CompileValueError(
                _core.located(f"`{found[0]}` in inline PTX names nothing")
            )
        return f"${{{first + int(found[2])}}}"

    text = re.sub(r"\{\$([rw])(\d+)\}", number, ptx_code)
    results = _arch._typed_ptx(text, predicate, kinds, operands, has_side_effects)
    return results if len(results) > 1 else results[0] if results else None


def alloc_smem(
    element_type: Any,
    size_in_elems: int,
    alignment: int | None = None,
    *,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Reserves shared memory beside what the launch's `smem` asks for."""
    return _cute._extra_shared(element_type, size_in_elems, alignment or 1)


def get_dyn_smem(
    element_type: Any, alignment: int | None = None, *, loc: Any = None, ip: Any = None
) -> Any:
    """The pointer to the shared memory that the launch's `smem` asks for."""
    return _cute._dynamic_shared(element_type, alignment or 1)


_refuse = refuse_others(__name__)


def __getattr__(name: str) -> Any:
    """Each row of the table of instructions is a function here, unless another has its name."""
    return getattr(_arch._isa, name) if name in _arch._isa.__all__ else _refuse(name)
