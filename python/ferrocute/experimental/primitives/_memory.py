"""Loads, stores, atomics, prefetches and addresses."""

from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _cute
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Int32, Uint32
from ferrocute.cute.typing import AddressSpace
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

_SCOPED = ("relaxed", "acquire", "release", "acq_rel", "mmio")


@_emit.primitive
def mapa(addr: Any, cta_rank: Any, addrspace: int = AddressSpace.dsmem) -> Any:
    """Maps a shared address into the block of a rank in the cluster (`mapa`)."""
    _emit.refuse(addrspace=addrspace != AddressSpace.dsmem and str(addrspace))
    return _arch.map_dsmem_ptr(_emit.pointer(addr), cta_rank)


@_emit.primitive
def cvta_to(addr: Any, space: Any, *, size: Any = None) -> Any:
    """The pointer in the memory that it points to. Both sizes of an address give the same."""
    _emit.word(enums.CvtaSize, size)
    name = _emit.word(enums.CvtaSpace, space)
    spaces = {"global": "gmem", "shared::cluster": "dsmem", "local": "rmem"}
    _emit.refuse(space=name in ("const", "param") and name)
    return _emit.pointer(addr).tospace(AddressSpace[spaces.get(name, "smem")])


def _placed(addr: Any, shared_space: Any) -> Any:
    """The pointer, which may reach the cluster's other blocks if `shared_space` says so."""
    is_remote = _emit.word(enums.SharedSpace, shared_space) == "cluster"
    return _emit.pointer(addr).tospace(AddressSpace.dsmem) if is_remote else _emit.pointer(addr)


def _ordering(order: Any, scope: Any, default: str | None = None) -> str:
    name = _emit.word(enums.MemOrder, order, default)
    if name not in _SCOPED:
        return ".volatile" * (name == "volatile")
    name = "mmio.relaxed" if name == "mmio" else name
    return f".{name}.{_emit.word(enums.MemScope, scope, 'gpu')}"


def _eviction(evict: Any) -> str:
    name = _emit.word(enums.EvictPriority, evict)
    return _emit.qualifier(
        name and ("L1::no_allocate" if name == "noallocate" else f"L1::evict_{name}")
    )


def _words(bits: int) -> tuple[Any, int, str]:
    """The type and the number of the registers that hold so many bits, and their qualifiers."""
    if bits not in (8, 16, 32, 64, 128):
        raise _emit.invalid(f"one access moves 8, 16, 32, 64 or 128 bits, not {bits}")
    width = 64 if bits == 64 else min(bits, 32)
    count = bits // width
    return _numeric.dtype(f"Uint{width}"), count, f".v{count}" * (count > 1) + f".b{width}"


@_emit.primitive
def load_ext(
    addr: Any,
    *,
    dtype: Any = None,
    count: int | None = None,
    l2_cache_hint: Any = None,
    order: Any = None,
    scope: Any = None,
    prefetch: Any = None,
    evict: Any = None,
    cache_modifier: Any = None,
    shared_space: Any = None,
    unified: Any = None,
) -> Any:
    """Reads a number, or a vector of `count`, with one `ld` that has these qualifiers."""
    _emit.refuse(unified=unified)
    source = _placed(addr, shared_space)
    dtype = dtype or source.dtype
    kind, words, shape = _words(dtype.width * (count or 1))
    hint, end, policy = _emit.cache_hint(l2_cache_hint)
    size = _emit.word(enums.L2PrefetchSize, prefetch)
    name = f"ld{_ordering(order, scope)}.{_emit.state_space(source)}"
    name += _emit.qualifier(_emit.word(enums.LoadCacheModifier, cache_modifier)) + _eviction(evict)
    name += hint + _emit.qualifier(size and f"L2::{size.removeprefix('size_').upper()}")
    results = _emit.braces(words) if words > 1 else "{}"
    found = _emit.emit(
        f"{name}{shape} {results}, [{{}}]{end}", source, *policy, gives=[kind] * words
    )
    values = _arch._vector(kind, [*found] if words > 1 else [found]).bitcast(dtype)
    return values[0] if count is None else values


@_emit.primitive
def store_ext(
    value: Any,
    addr: Any,
    *,
    l2_cache_hint: Any = None,
    order: Any = None,
    scope: Any = None,
    evict: Any = None,
    cache_modifier: Any = None,
    shared_space: Any = None,
) -> None:
    """Writes a number or a vector in its own type, with one `st` that has these qualifiers."""
    target = _placed(addr, shared_space)
    if not isinstance(value, _core.TensorSSA):
        number = target.dtype(value) if isinstance(value, int | float) else value
        value = _arch._vector(number.dtype, [number])
    kind, words, shape = _words(value.dtype.width * value.numel())
    hint, end, policy = _emit.cache_hint(l2_cache_hint)
    name = f"st{_ordering(order, scope)}.{_emit.state_space(target)}"
    name += _emit.qualifier(_emit.word(enums.StoreCacheModifier, cache_modifier)) + _eviction(evict)
    text = f"{name}{hint}{shape} [{{}}], {_emit.braces(words) if words > 1 else '{}'}{end}"
    _emit.emit(text, target, *value.bitcast(kind), *policy)


@_emit.primitive
def red(
    op: Any,
    type_: Any,
    a: Any,
    b: Any,
    mem_order: Any = None,
    mem_scope: Any = None,
    *,
    shared_space: Any = None,
    cache_hint: Any = None,
) -> None:
    """Combines `b` atomically with what is at `a`, and returns nothing."""
    op, kind = _emit.word(enums.ReductionOp, op), _emit.word(enums.ReductionType, type_)
    target, (hint, end, policy) = _placed(a, shared_space), _emit.cache_hint(cache_hint)
    families = {"b": "Uint", "u": "Uint", "s": "Int", "f": "Float", "bf": "BFloat"}
    dtype = Uint32 if kind.endswith("x2") else _numeric.dtype(families[kind[:-2]] + kind[-2:])
    is_bits = isinstance(b, _core.TensorSSA) or getattr(b, "width", None) == dtype.width
    if op in ("and", "or", "xor"):
        kind = f"b{dtype.width}"
    elif op == "add" and kind == "s64":
        kind = "u64"
    name = f"red{_ordering(mem_order, mem_scope, 'relaxed')}.{_emit.state_space(target)}.{op}"
    text = f"{name}{'.noftz' * ('16' in kind)}{hint}.{kind} [{{}}], {{}}{end}"
    _emit.emit(text, target, b if is_bits else dtype(b), *policy)


@_emit.primitive
def atomicrmw(
    op: Any,
    ptr: Any,
    a: Any,
    *,
    b: Any = None,
    mem_order: Any = None,
    syncscope: Any = None,
    space: Any = None,
    results: Any = None,
) -> Any:
    """An atomic in the type of `a`, which returns the element as it was.

    "cas" stores `b` where the element is `a`. "inc" and "dec" wrap around past `a`.
    """
    name, target = _emit.word(enums.AtomicOp, op), _placed(ptr, space)
    if (b is None) == (name == "cas"):
        raise _emit.invalid('`b` is the value that "cas" stores, and no other atomic takes it')
    dtype = results[0] if results else getattr(a, "dtype", target.dtype)
    if name in ("inc", "dec"):
        ordering = _ordering(mem_order, syncscope, "relaxed")
        text = f"atom{ordering}.{_emit.state_space(target)}.{name}.u32 {{}}, [{{}}], {{}}"
        return _emit.emit(text, target, Int32(a), gives=[Uint32 if dtype is Uint32 else Int32])
    operands = (a,) if b is None else (a, b)
    order, scope = _emit.word(enums.MemOrder, mem_order), _emit.word(enums.MemScope, syncscope)
    typed = _cute.recast_ptr(target, dtype=dtype)
    return getattr(_arch, f"atomic_{name}")(typed, *operands, sem=order, scope=scope)


@_emit.primitive
def prefetch_l1(addr: Any) -> None:
    """Starts to bring a line into the L1 cache."""
    _emit.emit("prefetch.global.L1 [{}]", _emit.within("gmem", addr))


@_emit.primitive
def prefetch_l2(addr: Any, *, evict_priority: Any = None) -> None:
    """Starts to bring a line into the L2 cache, to be evicted "last" or as is "normal"."""
    priority = _emit.word(enums.EvictPriority, evict_priority)
    level = f"L2::evict_{priority}" if priority else "L2"
    _emit.emit(f"prefetch.global.{level} [{{}}]", _emit.within("gmem", addr))


@_emit.primitive
def prefetchu(addr: Any) -> None:
    """Starts to bring a line into the uniform cache."""
    _emit.emit("prefetchu.L1 [{}]", _emit.within("gmem", addr))
