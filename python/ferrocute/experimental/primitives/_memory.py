"""The primitives for memory accesses, addresses and tensor maps that are not one row each."""

from functools import partial
from typing import Any

from ferrocute import _core
from ferrocute._core import _arch, _cute
from ferrocute._core._arch import _isa, _spelling
from ferrocute._types import numeric as _numeric
from ferrocute._types.numeric import Int32, Int64, Uint32
from ferrocute.cute import arch
from ferrocute.cute.typing import AddressSpace
from ferrocute.experimental.primitives._options import invalid, pointer, primitive

# The driver sets this bit of a tensor map's third word for a large tensor. Left set for a small
# one, it lets the hardware read past that tensor's end.
_LARGE_TENSOR = 1 << 21
_ENUMERATED_FIELDS = {
    "elemtype": "TensormapElemtype",
    "interleave_layout": "TensormapInterleaveLayout",
    "swizzle_mode": "TensormapSwizzleMode",
    "fill_mode": "TensormapFillMode",
}

cp_async_bulk_tensor_shared_cta_global = _isa.cp_async_bulk_tensor_shared_cluster_global
prefetch_l1, prefetch_l2 = (partial(_isa.prefetch, cache_level=it) for it in ("L1", "L2"))


@primitive
def mapa(addr: Any, cta_rank: Any, addrspace: int = AddressSpace.dsmem) -> Any:
    """Maps a shared address into the block of a rank in the cluster (`mapa`)."""
    if addrspace != AddressSpace.dsmem:
        raise _core.UnsupportedError(_core.located(f"`addrspace={addrspace}` is not supported"))
    return _arch.map_dsmem_ptr(pointer(addr), cta_rank)


@primitive
def cvta_to(addr: Any, space: Any, *, size: Any = None) -> Any:
    """The pointer in the memory that it points to. Both sizes of an address give the same."""
    _spelling("CvtaSize", size)
    spaces = {"global": "gmem", "shared::cluster": "dsmem", "local": "rmem"}
    return pointer(addr).tospace(AddressSpace[spaces.get(_spelling("CvtaSpace", space), "smem")])


def _placed(addr: Any, shared_space: Any) -> Any:
    """The pointer, which may reach the cluster's other blocks if `shared_space` says so."""
    return arch._located(pointer(addr), shared_space)


def _words(bits: int) -> tuple[Any, int]:
    """The type and the number of the registers that hold so many bits."""
    if bits not in (8, 16, 32, 64, 128):
        raise invalid(f"one access moves 8, 16, 32, 64 or 128 bits, not {bits}")
    width = 64 if bits == 64 else min(bits, 32)
    return _numeric.dtype(f"Uint{width}"), bits // width


def load_ext(
    addr: Any, *, dtype: Any = None, count: Any = None, shared_space: Any = None, **options: Any
) -> Any:
    """Reads a number, or a vector of `count`, with one `ld` that has the options of `ld`."""
    source = _placed(addr, shared_space)
    dtype = dtype or source.dtype
    kind, words = _words(dtype.width * (count or 1))
    values = _arch._vector(kind, _isa.ld([kind] * words, source, **options)).bitcast(dtype)
    return values[0] if count is None else values


def store_ext(value: Any, addr: Any, *, shared_space: Any = None, **options: Any) -> None:
    """Writes a number or a vector in its own type, with one `st` that has the options of `st`."""
    target = _placed(addr, shared_space)
    if not isinstance(value, _core.TensorSSA):
        number = target.dtype(value) if isinstance(value, int | float) else value
        value = _arch._vector(number.dtype, [number])
    _isa.st(value.bitcast(_words(value.dtype.width * value.numel())[0]), target, **options)


def red(
    op: Any,
    type_: Any,
    a: Any,
    b: Any,
    mem_order: Any = None,
    mem_scope: Any = None,
    *,
    shared_space: Any = None,
    **options: Any,
) -> None:
    """Combines `b` atomically with what is at `a`, and returns nothing."""
    kind = _spelling("ReductionType", type_)
    dtype = Uint32 if kind.endswith("x2") else arch._named_type(kind)
    is_bits = isinstance(b, _core.TensorSSA) or getattr(b, "width", None) == dtype.width
    values = [b if is_bits else dtype(b)]
    _isa.red(op, kind, _placed(a, shared_space), values, mem_order, mem_scope, **options)


@primitive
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
    name, target = _spelling("AtomicOp", op), _placed(ptr, space)
    if (b is None) == (name == "cas"):
        raise invalid('`b` is the value that "cas" stores, and no other atomic takes it')
    dtype = results[0] if results else getattr(a, "dtype", target.dtype)
    if name in ("inc", "dec"):
        bound = Uint32(a) if dtype is Uint32 else Int32(a)
        return _isa.atom(name, target, bound, order=mem_order, scope=syncscope)
    operands = (a,) if b is None else (a, b)
    order, scope = _spelling("MemOrder", mem_order), _spelling("MemScope", syncscope)
    typed = _cute.recast_ptr(target, dtype=dtype)
    return getattr(_arch, f"atomic_{name}")(typed, *operands, sem=order, scope=scope)


@primitive
def tensormap_replace(
    field: Any,
    addr: Any,
    *,
    new_value: Any = None,
    ord: int | None = None,
    new_value_attr: Any = None,
    keep_oob_fetch_window: bool = False,
) -> None:
    """Sets a field of a tensor map, along the dimension `ord` if it has one for each.

    After a change of an extent or a stride, the hardware reads nothing past the tensor's end,
    unless `keep_oob_fetch_window`. A type, an interleave, a swizzle or a fill is `new_value_attr`.
    """
    name = _spelling("TensormapField", field)
    has_dimension, kind = name.endswith(("dim", "stride")), _ENUMERATED_FIELDS.get(name)
    given = [it is not None for it in (ord, new_value_attr, new_value)]
    if given != [has_dimension, kind is not None, kind is None]:
        wanted = "`new_value_attr`" if kind else "`new_value`" + " and `ord`" * has_dimension
        raise invalid(f"the field {name} of a tensor map takes {wanted}")
    dtype = Int64 if name in ("global_address", "global_stride") else Int32
    value = int(_spelling(kind, new_value_attr)) if kind else new_value
    _isa.tensormap_replace(name, addr, dtype(value), ord)
    if name in ("global_dim", "global_stride") and not keep_oob_fetch_window:
        flags = _cute.recast_ptr(pointer(addr), dtype=Uint32) + 2
        flags.store(flags.load() & ~Uint32(_LARGE_TENSOR))
