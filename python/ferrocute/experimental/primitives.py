"""PTX's instructions by name, up to sm_90. An address is a pointer or an `Array`.

A cache hint or a time limit is left to the hardware, and `relaxed` still releases.
"""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from ferrocute import _arch, _core, _cute, _hopper
from ferrocute._array import Array
from ferrocute._compat.names import refuse_others
from ferrocute._numeric import Boolean, Int16, Int32, Int64, Uint32
from ferrocute.cute import arch
from ferrocute.cute.typing import AddressSpace


def _words(name: str, members: str) -> Any:
    return Enum(name, {word.upper(): word for word in members.split()}, type=str)


AtomicOp = _words("AtomicOp", "and or xor cas exch add inc dec min max")
CpReduceOp = ReductionOp = _words("ReductionOp", "and or xor add inc dec min max")
CpReduceType = ReductionType = _words("ReductionType", "b32 b64 u32 u64 s32 s64 f16 bf16 f32 f64")
CTAGroup = _words("CTAGroup", "cta_1 cta_2")
GridDepAction = _words("GridDepAction", "wait launch_dependents")
MBarrierWait = _words("MBarrierWait", "test try")
MMALayout = _words("MMALayout", "row col")
MemOrder = _words("MemOrder", "weak relaxed acquire release acq_rel sc volatile")
MBarrierScope = MemScope = _words("MemScope", "cta cluster gpu sys")
PermuteMode = _words("PermuteMode", "default f4e b4e rc8 ecl ecr rc16")
Proxy = _words("Proxy", "alias async async_global async_shared tensormap generic")
ReductionKind = _words("ReductionKind", "add and max min or umax umin xor fmin fmax")
SharedSpace = Enum("SharedSpace", {"shared_cta": "cta", "shared_cluster": "cluster"})
Shfl = _words("Shfl", "bfly up down idx")
VoteSync = _words("VoteSync", "any all ballot uni")

print_runtime = _cute.printf
bar_warp_sync = _arch.sync_warp
barrier_cluster_arrive = _arch.cluster_arrive
barrier_cluster_arrive_relaxed = _arch.cluster_arrive_relaxed
barrier_cluster_wait = _arch.cluster_wait
fence_mbarrier_init = _arch.mbarrier_init_fence
cp_async_commit_group = _arch.cp_async_commit_group
cp_async_wait_group = _arch.cp_async_wait_group
cp_async_bulk_commit_group = _arch.cp_async_bulk_commit_group
cp_async_bulk_wait_group = _arch.cp_async_bulk_wait_group


def _refuse(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if value and name not in ("loc", "ip", "l2_cache_hint", "cache_hint", "relaxed"):
            raise _core.UnsupportedError(_core.located(f"`{name}={value}` is not supported"))


def _pointer(addr: Any) -> Any:
    return addr.data_ptr() if isinstance(addr, Array) else addr


def _in(space: str, addr: Any) -> Any:
    """The pointer, which must be in a memory. A cluster's includes the block's own."""
    pointer = _pointer(addr)
    if pointer.memspace.name not in (space, space.removeprefix("d")):
        message = f"this instruction takes a pointer to {space}, not {pointer}"
        raise _core.CompileTypeError(_core.located(message))
    return pointer


def _emit(text: str, *operands: Any, gives: Sequence[Any] = ()) -> Any:
    """One instruction. `{}` stands for each result and then for each operand, in order."""
    numbered = text.format(*(f"${at}" for at in range(len(gives) + len(operands))))
    results = _arch._typed_ptx(f"{numbered};", None, [*gives], [*operands], True)
    return results[0] if len(results) == 1 else results or None


def _list(count: int) -> str:
    return "{{" + ", ".join(["{}"] * count) + "}}"


def elect_sync(membermask: int = arch.FULL_MASK, **_: Any) -> Any:
    """Holds for one of the lanes."""
    if isinstance(membermask, int) and membermask == arch.FULL_MASK:
        return _hopper.elected()
    return _emit("elect.sync _|{}, {}", Uint32(membermask), gives=[Boolean])


def barrier_cta_sync(barrier_id: Any = 0, thread_count: Any = None, **_: Any) -> None:
    """Waits at a barrier for so many threads, or for the block."""
    _arch.barrier(barrier_id, thread_count, aligned=False)


def barrier_cta_sync_aligned(barrier_id: Any = 0, thread_count: Any = None, **_: Any) -> None:
    """The same, where whole warps come together."""
    _arch.barrier(barrier_id, thread_count)


def barrier_cta_arrive(barrier_id: Any, thread_count: Any, **_: Any) -> None:
    """Counts the thread as come, without waiting."""
    _arch.barrier_arrive(barrier_id, thread_count, aligned=False)


def barrier_cta_red(
    pred: Any, barrier_id: Any, kind: str, thread_count: Any = None, **_: Any
) -> Any:
    """Waits, and gives the "and" or the "or" of the threads' conditions, or their "popc"."""
    name = {"and": "and.pred", "or": "or.pred", "popc": "popc.u32"}[kind]
    counts = [Int32(it) for it in (barrier_id, thread_count) if it is not None]
    text = f"barrier.red.{name} {{}}" + ", {}" * (len(counts) + 1)
    return _emit(text, *counts, Boolean(pred), gives=[Int32 if kind == "popc" else Boolean])


def shfl_sync(
    thread_mask: Any,
    val: Any,
    offset: Any,
    mask_and_clamp: Any,
    kind: Any,
    return_value_and_is_valid: bool = False,
    **_: Any,
) -> Any:
    """Another lane's value, and if asked for, whether that lane was in range."""
    if not return_value_and_is_valid:
        return arch.shuffle_sync_op(val, offset, thread_mask, mask_and_clamp, kind=kind)
    text = f"shfl.sync.{Shfl(kind).value}.b32 {{}}|{{}}, {{}}, {{}}, {{}}, {{}}"
    words = map(Uint32, (offset, mask_and_clamp, thread_mask))
    return _emit(text, val, *words, gives=[val.dtype, Boolean])


def vote_sync(mask: Any, pred: Any, kind: Any, **_: Any) -> Any:
    """A vote of the lanes."""
    return getattr(_arch, f"vote_{VoteSync(kind).value}_sync")(pred, mask)


def redux_sync(val: Any, kind: Any, mask_and_clamp: Any, **options: Any) -> Any:
    """Combines the lanes' integers. The kind, not the type, says whether they have a sign."""
    name = ReductionKind(kind).value
    _refuse({"kind": name[0] == "f" and name, **options})
    word = _cute.as_numeric(val).bitcast(Uint32 if name[0] == "u" else Int32)
    return _arch.warp_redux_sync(word, name.removeprefix("u"), mask_and_clamp)


def prmt(lo: Any, selector: Any, mode: Any, *, hi: Any = 0, **_: Any) -> Any:
    """Four of the eight bytes of two words."""
    _refuse({"mode": mode != PermuteMode.DEFAULT and mode})
    return _arch.prmt(lo, hi, selector)


def mov_b32(a: Any, target_type: Any = Int32, **_: Any) -> Any:
    """The same bits as another type."""
    return _cute.as_numeric(a).bitcast(target_type)


def griddepcontrol(kind: Any, **_: Any) -> None:
    """Waits for the kernels before this one, or lets those after it start."""
    getattr(_arch, f"griddepcontrol_{GridDepAction(kind).value}")()


def mapa(addr: Any, cta_rank: Any, addrspace: int = AddressSpace.dsmem, **_: Any) -> Any:
    """The same place in the shared memory of the block of a rank."""
    _refuse({"addrspace": addrspace != AddressSpace.dsmem and str(addrspace)})
    return _arch.map_dsmem_ptr(_pointer(addr), cta_rank)


def red(
    op: Any, type_: Any, a: Any, b: Any, mem_order: Any = None, mem_scope: Any = None, **_: Any
) -> None:
    """An atomic that gives nothing back."""
    op, dtype = ReductionOp(op).value, ReductionType(type_).value
    place = _cute.recast_ptr(_pointer(a), dtype=arch._named_type(dtype))
    arch.red(place, b, op=op, dtype=dtype, sem=mem_order, scope=mem_scope)


def atomicrmw(
    op: Any, ptr: Any, a: Any, *, mem_order: Any = None, syncscope: Any = None, **options: Any
) -> Any:
    """An atomic, which gives the element as it was. "inc" and "dec" wrap around past `a`."""
    _refuse({"op": op == "cas" and op, **options})
    name, pointer = AtomicOp(op).value, _pointer(ptr)
    if name not in ("inc", "dec"):
        return getattr(_arch, f"atomic_{name}")(pointer, a, sem=mem_order, scope=syncscope)
    space = "global" if pointer.memspace is AddressSpace.gmem else "shared::cta"
    order, scope = MemOrder(mem_order or "relaxed").value, MemScope(syncscope or "gpu").value
    text = f"atom.{order}.{scope}.{space}.{name}.u32 {{}}, [{{}}], {{}}"
    return _emit(text, pointer, Int32(a), gives=[Uint32 if isinstance(a, Uint32) else Int32])


def convert_and_pack_integer(
    src_a: Any,
    src_b: Any,
    convert_type: Any,
    *,
    src_c: Any = None,
    is_signed: bool | None = None,
    loc: Any = None,
    ip: Any = None,
) -> Any:
    """Saturates two integers to a narrow type, and packs `src_a` above `src_b` (`cvt.pack`)."""
    if (src_c is None) != (convert_type.width == 16):
        raise ValueError(_core.located("`src_c` fills the upper bits of types below 16 bits only"))
    words = [Int32(it) for it in (src_a, src_b, src_c) if it is not None]
    name = f"cvt.pack.sat.{'s' if is_signed else 'u'}{convert_type.width}.s32"
    text = name + ".b32" * (src_c is not None) + " {}" + ", {}" * len(words)
    return _emit(text, *words, gives=[Int32])


def fence_proxy(kind: Any, space: Any = SharedSpace.shared_cta, **_: Any) -> None:
    """Orders the thread's accesses with those of TMA and `wgmma`."""
    _arch.fence_proxy(Proxy(kind).value.replace("_", "."), getattr(space, "value", space))


def mbarrier_init(addr: Any, count: Any, **options: Any) -> None:
    """Sets how many arrivals each phase of a barrier needs."""
    _refuse(options)
    _arch.mbarrier_init(_pointer(addr), count)


def mbarrier_inval(addr: Any, **_: Any) -> None:
    """Frees a barrier's memory for other uses."""
    _emit("mbarrier.inval.shared::cta.b64 [{}]", _in("smem", addr))


def _arrive(name: str, addr: Any, count: Any, scope: Any) -> Any:
    barrier = _in("dsmem", addr)
    is_remote = barrier.memspace is AddressSpace.dsmem
    name = f"mbarrier.{name}.release.{MemScope(scope or ('cluster' if is_remote else 'cta')).value}"
    if is_remote:
        return _emit(name + ".shared::cluster.b64 _, [{}], {}", barrier, Int32(count))
    return _emit(name + ".shared::cta.b64 {}, [{}], {}", barrier, Int32(count), gives=[Int64])


def mbarrier_arrive(addr: Any, count: Any = None, scope: Any = None, **_: Any) -> Any:
    """Counts arrivals. For a barrier of this block, it gives the state to wait on."""
    return _arrive("arrive", addr, 1 if count is None else count, scope)


def mbarrier_arrive_expect_tx(addr: Any, txcount: Any, scope: Any = None, **_: Any) -> Any:
    """Adds bytes that the phase waits for, and then counts one arrival."""
    return _arrive("arrive.expect_tx", addr, txcount, scope)


def _has_ended(name: str, addr: Any, phase: Any, scope: Any) -> Any:
    name = f"mbarrier.{name}.acquire.{MemScope(scope or 'cta').value}.shared::cta.b64"
    return _emit(name + " {}, [{}], {}", _in("smem", addr), phase, gives=[Boolean])


def mbarrier_wait_parity(addr: Any, phase: Any, kind: Any, scope: Any = None, **_: Any) -> Any:
    """Whether the latest phase of a parity has ended."""
    return _has_ended(f"{MBarrierWait(kind).value}_wait.parity", addr, Int32(phase), scope)


def mbarrier_try_wait_parity(
    addr: Any, phase: Any, time_limit: Any = None, scope: Any = None, **_: Any
) -> Any:
    """The same; it may wait a while for that."""
    return mbarrier_wait_parity(addr, phase, "try", scope)


def mbarrier_try_wait_timelimit(
    addr: Any, state: Any, time_limit: Any, scope: Any = None, **_: Any
) -> Any:
    """The same, for the phase of an arrival."""
    return _has_ended("try_wait", addr, state, scope)


def cp_async_shared_global(
    dst: Any, src: Any, size: int, modifier: Any, cp_size: Any = None, **_: Any
) -> None:
    """Copies 4, 8 or 16 bytes through the caches "ca" or "cg". Zeros follow `cp_size` of them."""
    cache = _words("CacheModifier", "ca cg")(getattr(modifier, "value", modifier)).value
    text = f"cp.async.{cache}.shared.global [{{}}], [{{}}], {int(size)}"
    counts = [] if cp_size is None else [Int32(cp_size)]
    _emit(text + ", {}" * len(counts), _in("smem", dst), _in("gmem", src), *counts)


def cp_async_mbarrier_arrive(addr: Any, noinc: bool = False, **_: Any) -> None:
    """Holds a phase until the thread's copies are complete. With `noinc`, that is an arrival."""
    _emit(f"cp.async.mbarrier.arrive{'.noinc' * bool(noinc)}.shared.b64 [{{}}]", _in("smem", addr))


def ldmatrix(ptr: Any, num: int, layout: Any, **options: Any) -> Any:
    """Reads 8x8 matrices of 16-bit elements: a word for one, and a vector for two or four."""
    _refuse(options)
    text = f"ldmatrix{_matrices(num, layout)} {_list(num)}, [{{}}]"
    words = _emit(text, _in("smem", ptr), gives=[Int32] * num)
    return words if num == 1 else _arch._vector(Int32, [*words])


def stmatrix(ptr: Any, sources: Any, layout: Any, **options: Any) -> None:
    """Writes such matrices."""
    _refuse(options)
    words = [sources] if isinstance(sources, _core.NumericBase) else [*sources]
    text = f"stmatrix{_matrices(len(words), layout)} [{{}}], {_list(len(words))}"
    _emit(text, _in("smem", ptr), *words)


def _matrices(count: int, layout: Any) -> str:
    return f".sync.aligned.m8n8.x{count}{'.trans' * (MMALayout(layout) == 'col')}.shared.b16"


def _bulk_load(kind: str, source: str, to: Any, operands: Any, mbar: Any, mask: Any) -> None:
    masks = [] if mask is None else [Int16(mask)]
    name = f"cp.async.bulk{kind}.shared::cluster.global.mbarrier::complete_tx::bytes"
    text = f"{name}{'.multicast::cluster' * len(masks)} [{{}}], {source}, [{{}}]"
    _emit(text + ", {}" * len(masks), _in("dsmem", to), *operands, _in("dsmem", mbar), *masks)


def cp_async_bulk_shared_cluster_global(
    dst_mem: Any, src_mem: Any, mbar: Any, size: Any, multicast_mask: Any = None, **options: Any
) -> None:
    """Loads contiguous bytes, and counts them at a barrier."""
    _refuse(options)
    _bulk_load("", "[{}], {}", dst_mem, (_in("gmem", src_mem), Int32(size)), mbar, multicast_mask)


def cp_async_bulk_global_shared_cta(dst_mem: Any, src_mem: Any, size: Any, **options: Any) -> None:
    """Stores contiguous bytes."""
    _refuse(options)
    text = "cp.async.bulk.global.shared::cta.bulk_group [{}], [{}], {}"
    _emit(text, _in("gmem", dst_mem), _in("smem", src_mem), Int32(size))


def cp_reduce_async_bulk_global_shared_cta(
    dst: Any, src: Any, size: Any, op: Any = "add", type: Any = "bf16", **_: Any
) -> None:
    """The same, combining each element with the one that is there."""
    op, kind = ReductionOp(op).value, ReductionType(type).value
    name = f"{op}{'.noftz' * (op == 'add' and kind.endswith('16'))}.{kind}"
    text = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{name} [{{}}], [{{}}], {{}}"
    _emit(text, _in("gmem", dst), _in("smem", src), Int32(size))


def cp_async_bulk_prefetch(src_mem: Any, size: Any, **_: Any) -> None:
    """Starts to bring bytes into the L2 cache."""
    _emit("cp.async.bulk.prefetch.L2.global [{}], {}", _in("gmem", src_mem), Int32(size))


def prefetch_tensormap(addr: Any, **_: Any) -> None:
    """Starts to fetch a description, ahead of its first copy."""
    _emit("prefetch.tensormap [{}]", addr)


def cp_async_bulk_tensor_shared_cluster_global(
    dst_mem: Any,
    tma_descriptor: Any,
    coordinates: Sequence[Any],
    mbar: Any,
    im2col_offsets: Any = None,
    multicast_mask: Any = None,
    group: Any = None,
    **options: Any,
) -> None:
    """Loads a box, and counts its bytes at a barrier. The contiguous mode comes first."""
    _refuse({"im2col_offsets": im2col_offsets, "group": group == "cta_2" and group, **options})
    rank, operands = len(coordinates), (tma_descriptor, *map(Int32, coordinates))
    _bulk_load(
        f".tensor.{rank}d", f"[{{}}, {_list(rank)}]", dst_mem, operands, mbar, multicast_mask
    )


cp_async_bulk_tensor_shared_cta_global = cp_async_bulk_tensor_shared_cluster_global


def cp_async_bulk_tensor_global_shared_cta(
    tma_descriptor: Any, src_mem: Any, coordinates: Sequence[Any], **options: Any
) -> None:
    """Stores a box."""
    _refuse(options)
    rank = len(coordinates)
    name = f"cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group"
    text = f"{name} [{{}}, {_list(rank)}], [{{}}]"
    _emit(text, tma_descriptor, *map(Int32, coordinates), _in("smem", src_mem))


__getattr__ = refuse_others(__name__)
