"""Asynchronous copies: `cp.async`, bulk copies, TMA, and changes of tensor maps.

TMA's coordinates have the contiguous dimension first.
"""

from collections.abc import Sequence
from typing import Any

from ferrocute._core import _arch, _cute
from ferrocute._types.numeric import Int16, Int32, Int64, Uint16, Uint32
from ferrocute.experimental.primitives import _emit
from ferrocute.experimental.primitives import _enums as enums

cp_async_commit_group = _arch.cp_async_commit_group
cp_async_wait_group = _arch.cp_async_wait_group
cp_async_bulk_commit_group = _arch.cp_async_bulk_commit_group
cp_async_bulk_wait_group = _arch.cp_async_bulk_wait_group

_SHARED = "smem or dsmem"
_COMPLETE_TX = "mbarrier::complete_tx::bytes"
# The driver sets this bit of a tensor map's third word for a large tensor. Left set for a small
# one, it lets the hardware read past that tensor's end.
_LARGE_TENSOR = 1 << 21
_ENUMERATED_FIELDS = {
    "elemtype": enums.TensormapElemtype,
    "interleave_layout": enums.TensormapInterleaveLayout,
    "swizzle_mode": enums.TensormapSwizzleMode,
    "fill_mode": enums.TensormapFillMode,
}


@_emit.primitive
def cp_async_shared_global(
    dst: Any, src: Any, size: int, modifier: Any, cp_size: Any = None
) -> None:
    """Copies 4, 8 or 16 bytes through the caches "ca" or "cg". Zeros follow `cp_size` of them."""
    cache = _emit.word(enums.LoadCacheModifier, modifier)
    if cache not in ("ca", "cg"):
        raise _emit.invalid(f'`cp.async` goes through the caches "ca" or "cg", not {cache}')
    counts = [] if cp_size is None else [Int32(cp_size)]
    text = f"cp.async.{cache}.shared.global [{{}}], [{{}}], {int(size)}" + ", {}" * len(counts)
    _emit.emit(text, _emit.within("smem", dst), _emit.within("gmem", src), *counts)


@_emit.primitive
def cp_async_mbarrier_arrive(addr: Any, noinc: bool = False) -> None:
    """Holds a phase until the thread's copies are complete. With `noinc`, that is an arrival."""
    text = f"cp.async.mbarrier.arrive{'.noinc' * bool(noinc)}.shared.b64 [{{}}]"
    _emit.emit(text, _emit.within("smem", addr))


def _issue(name: str, places: str, *operands: Any, policy: Any, suffix: str = "") -> None:
    hint, end, policies = _emit.cache_hint(policy)
    _emit.emit(f"{name}{hint}{suffix} {places}{end}", *operands, *policies)


def _vector_after(offsets: Sequence[Any]) -> str:
    return f", {_emit.braces(len(offsets))}" if offsets else ""


def _load(
    kind: str,
    to: Any,
    source: str,
    operands: Any,
    mbar: Any,
    mask: Any,
    policy: Any,
    offsets: Sequence[Any] = (),
) -> None:
    masks = [] if mask is None else [Int16(mask)]
    name = f"cp.async.bulk{kind}.shared::cluster.global{'.im2col' * bool(offsets)}.{_COMPLETE_TX}"
    _issue(
        name + ".multicast::cluster" * len(masks),
        f"[{{}}], {source}, [{{}}]{_vector_after(offsets)}" + ", {}" * len(masks),
        *(_emit.within(_SHARED, to), *operands, _emit.within(_SHARED, mbar), *offsets, *masks),
        policy=policy,
    )


@_emit.primitive
def cp_async_bulk_shared_cluster_global(
    dst_mem: Any,
    src_mem: Any,
    mbar: Any,
    size: Any,
    multicast_mask: Any = None,
    *,
    validate_pattern: Any = None,
    l2_cache_hint: Any = None,
) -> None:
    """Loads contiguous bytes, and counts them at a barrier."""
    _emit.refuse(validate_pattern=validate_pattern)
    source = _emit.within("gmem", src_mem), Int32(size)
    _load("", dst_mem, "[{}], {}", source, mbar, multicast_mask, l2_cache_hint)


@_emit.primitive
def cp_async_bulk_shared_cluster_shared_cta(
    dst_mem: Any, src_mem: Any, mbar: Any, size: Any
) -> None:
    """Copies contiguous bytes to another block of the cluster, and counts them at its barrier."""
    text = f"cp.async.bulk.shared::cluster.shared::cta.{_COMPLETE_TX} [{{}}], [{{}}], {{}}, [{{}}]"
    target, barrier = _emit.within(_SHARED, dst_mem), _emit.within(_SHARED, mbar)
    _emit.emit(text, target, _emit.within("smem", src_mem), Int32(size), barrier)


@_emit.primitive
def cp_async_bulk_global_shared_cta(
    dst_mem: Any, src_mem: Any, size: Any, *, l2_cache_hint: Any = None, byte_mask: Any = None
) -> None:
    """Stores contiguous bytes."""
    _emit.refuse(byte_mask=byte_mask)
    operands = _emit.within("gmem", dst_mem), _emit.within("smem", src_mem), Int32(size)
    name = "cp.async.bulk.global.shared::cta.bulk_group"
    _issue(name, "[{}], [{}], {}", *operands, policy=l2_cache_hint)


@_emit.primitive
def cp_reduce_async_bulk_global_shared_cta(
    dst: Any,
    src: Any,
    size: Any,
    op: Any = "add",
    type: Any = "bf16",
    *,
    noftz: bool = False,
    l2_cache_hint: Any = None,
) -> None:
    """Combines contiguous elements with those in global memory. Sums of 16 bits are `noftz`."""
    op, kind = _emit.word(enums.ReductionOp, op), _emit.word(enums.ReductionType, type)
    keeps_subnormals = op == "add" and kind.endswith("16")
    _emit.refuse(noftz=noftz and not keeps_subnormals)
    _issue(
        "cp.reduce.async.bulk.global.shared::cta.bulk_group",
        "[{}], [{}], {}",
        *(_emit.within("gmem", dst), _emit.within("smem", src), Int32(size)),
        policy=l2_cache_hint,
        suffix=f".{op}{'.noftz' * keeps_subnormals}.{kind}",
    )


@_emit.primitive
def cp_async_bulk_prefetch(src_mem: Any, size: Any, *, l2_cache_hint: Any = None) -> None:
    """Starts to bring bytes into the L2 cache."""
    operands = _emit.within("gmem", src_mem), Int32(size)
    _issue("cp.async.bulk.prefetch.L2.global", "[{}], {}", *operands, policy=l2_cache_hint)


@_emit.primitive
def prefetch_tensormap(addr: Any, *, space: Any = None) -> None:
    """Starts to fetch a tensor map, ahead of its first copy. The address reaches either space."""
    _emit.word(enums.TensormapSpace, space)
    _emit.emit("prefetch.tensormap [{}]", _emit.within("gmem", addr))


def _box(tensor_map: Any, coordinates: Sequence[Any]) -> tuple[str, str, tuple[Any, ...]]:
    """The qualifier of a box's rank, the text of its place, and the operands of that."""
    rank = len(coordinates)
    operands = _emit.within("gmem", tensor_map), *map(Int32, coordinates)
    return f".tensor.{rank}d", f"[{{}}, {_emit.braces(rank)}]", operands


def _filter_offsets(mode: Any, offsets: Any, rank: int) -> list[Any]:
    """The offsets within the filter of an im2col load, and none for a tile."""
    name = _emit.word(enums.TMALoadMode, mode, "im2col" if offsets else "tile")
    _emit.refuse(mode=name not in ("tile", "im2col") and name)
    count = (rank - 2) * (name == "im2col")
    if len(offsets or ()) != count or name == "im2col" and rank < 3:
        raise _emit.invalid("an im2col load has an offset for each spatial dimension, a tile none")
    return [*map(Uint16, offsets or ())]


def _store_mode(mode: Any) -> str:
    name = _emit.word(enums.TMAStoreMode, mode, "tile")
    _emit.refuse(mode=name not in ("tile", "im2col") and name)
    return ".im2col_no_offs" * (name == "im2col")


@_emit.primitive
def cp_async_bulk_tensor_shared_cluster_global(
    dst_mem: Any,
    tma_descriptor: Any,
    coordinates: Sequence[Any],
    mbar: Any,
    im2col_offsets: Any = None,
    multicast_mask: Any = None,
    group: Any = None,
    *,
    validate_pattern: Any = None,
    l2_cache_hint: Any = None,
    mode: Any = None,
) -> None:
    """Loads a box, and counts its bytes at a barrier."""
    is_pair = _emit.word(enums.CTAGroup, group) == "cta_2"
    _emit.refuse(group=is_pair and group, validate_pattern=validate_pattern)
    rank, box, operands = _box(tma_descriptor, coordinates)
    offsets = _filter_offsets(mode, im2col_offsets, len(coordinates))
    _load(rank, dst_mem, box, operands, mbar, multicast_mask, l2_cache_hint, offsets)


cp_async_bulk_tensor_shared_cta_global = cp_async_bulk_tensor_shared_cluster_global


@_emit.primitive
def cp_async_bulk_tensor_global_shared_cta(
    tma_descriptor: Any,
    src_mem: Any,
    coordinates: Sequence[Any],
    *,
    l2_cache_hint: Any = None,
    mode: Any = None,
) -> None:
    """Stores a box."""
    rank, box, operands = _box(tma_descriptor, coordinates)
    name = f"cp.async.bulk{rank}.global.shared::cta{_store_mode(mode)}.bulk_group"
    _issue(name, box + ", [{}]", *operands, _emit.within("smem", src_mem), policy=l2_cache_hint)


@_emit.primitive
def cp_async_bulk_tensor_reduce(
    tma_descriptor: Any,
    src_mem: Any,
    red_kind: Any,
    coordinates: Sequence[Any],
    *,
    mode: Any = None,
    l2_cache_hint: Any = None,
) -> None:
    """Combines each element of a box with the one in global memory."""
    rank, box, operands = _box(tma_descriptor, coordinates)
    op = _emit.word(enums.TMARedux, red_kind)
    name = f"cp.reduce.async.bulk{rank}.global.shared::cta.{op}{_store_mode(mode)}.bulk_group"
    _issue(name, box + ", [{}]", *operands, _emit.within("smem", src_mem), policy=l2_cache_hint)


@_emit.primitive
def cp_async_bulk_tensor_prefetch(
    tma_descriptor: Any,
    coordinates: Sequence[Any],
    im2col_offsets: Any = None,
    *,
    mode: Any = None,
    l2_cache_hint: Any = None,
) -> None:
    """Starts to bring a box into the L2 cache."""
    rank, box, operands = _box(tma_descriptor, coordinates)
    offsets = _filter_offsets(mode, im2col_offsets, len(coordinates))
    name = f"cp.async.bulk.prefetch{rank}.L2.global{'.im2col' * bool(offsets)}"
    _issue(name, box + _vector_after(offsets), *operands, *offsets, policy=l2_cache_hint)


@_emit.primitive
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
    name, tensor_map = _emit.word(enums.TensormapField, field), _emit.within("gmem or smem", addr)
    _emit.refuse(field=name == "swizzle_atomicity" and name)
    has_dimension, kind = name.endswith(("dim", "stride")), _ENUMERATED_FIELDS.get(name)
    given = [it is not None for it in (ord, new_value_attr, new_value)]
    if given != [has_dimension, kind is not None, kind is None]:
        wanted = "`new_value_attr`" if kind else "`new_value`" + " and `ord`" * has_dimension
        raise _emit.invalid(f"the field {name} of a tensor map takes {wanted}")
    dtype = Int64 if name in ("global_address", "global_stride") else Int32
    value = [*kind].index(kind(_emit.word(kind, new_value_attr))) if kind else dtype(new_value)
    text = f"tensormap.replace.tile.{name}.{_emit.state_space(tensor_map)}.b1024.b{dtype.width}"
    dimension = "" if ord is None else f"{int(ord)}, "
    _emit.emit(f"{text} [{{}}], {dimension}{{}}", tensor_map, value)
    if name in ("global_dim", "global_stride") and not keep_oob_fetch_window:
        flags = _cute.recast_ptr(tensor_map, dtype=Uint32) + 2
        flags.store(flags.load() & ~Uint32(_LARGE_TENSOR))


@_emit.primitive
def tensormap_cp_fenceproxy(dst: Any, src: Any, size: Any, scope: Any) -> None:
    """A whole warp copies the 128 bytes of a tensor map to global memory, and releases them."""
    name = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release"
    text = f"{name}.{_emit.word(enums.MemScope, scope)}.sync.aligned [{{}}], [{{}}], {int(size)}"
    _emit.emit(text, _emit.within("gmem", dst), _emit.within("smem", src))
