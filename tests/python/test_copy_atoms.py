"""Copies to a peer CTA, operands that are bound to an atom, and rarer ways to make one."""

import numpy as np
import pytest
from test_tma_layouts import LOAD, MULTICAST, STORE, layout, run
from values import aligned, in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Boolean, Float16, Float32, Int8, Int32, Int64, utils
from ferrocute._mlir import ir
from ferrocute._mlir.dialects import cute_nvgpu, nvvm
from ferrocute.cute.nvgpu import cpasync, warpgroup


def mbarrier(expected_bytes, arrives=True):
    """An mbarrier that the whole cluster can use, which waits for one arrival and some bytes."""
    barrier = utils.SmemAllocator().allocate_array(Int64, 1)
    set_up(barrier, expected_bytes, arrives)
    return barrier


@cute.jit
def set_up(barrier, expected_bytes, arrives: fc.Constexpr):
    if thread() == 0:
        cute.arch.mbarrier_init(barrier, 1)
        cute.arch.mbarrier_init_fence()
        if fc.const_expr(arrives):
            cute.arch.mbarrier_arrive_and_expect_tx(barrier, expected_bytes)
    sync_cluster()


def sync_cluster():
    cute.arch.cluster_arrive()
    cute.arch.cluster_wait()


def in_pair(body, *arrays):
    """Runs a body in two CTAs of one warp, each with its own rows of the arrays and its peer."""

    @cute.kernel
    def kernel(tensors):
        rank = cute.arch.block_idx_in_cluster()
        body(*[it[rank, None] for it in tensors], 1 - rank)
        sync_cluster()

    @cute.jit
    def host(x, out):
        kernel((x, out)).launch(grid=(2, 1, 1), block=(32, 1, 1), cluster=(2, 1, 1))

    return run(host, *arrays)


def shared(dtype, shape):
    return utils.SmemAllocator().allocate_tensor(dtype, layout(shape), 128)


@pytest.mark.parametrize(
    ("dtype", "bits"), [(np.float32, 32), (np.float16, 64), (np.int8, 128), (np.int64, 128)]
)
def test_st_async_stores_registers_in_the_peer(dtype, bits):
    x = aligned(np.random.default_rng(bits).integers(-99, 99, (2, 512)).astype(dtype))
    out = aligned(np.zeros_like(x))

    def body(x, out, peer):
        kind = x.element_type
        atom = cute.make_copy_atom(cpasync.CopyDsmemStoreOp(), kind, num_bits_per_copy=bits)
        tiled = cute.make_tiled_copy_tv(atom, layout(32), layout(bits // kind.width))
        mine, place, barrier = (
            tiled.get_slice(thread()),
            shared(kind, 512),
            mbarrier(kind.width * 64),
        )
        values = cute.make_fragment_like(mine.partition_S(x))
        values.store(mine.partition_S(x).load())
        there = cute.make_tensor(cute.arch.map_dsmem_ptr(place.iterator, peer), place.layout)
        bound = tiled.with_(mbar_ptr=cute.arch.map_dsmem_ptr(barrier, peer))
        cute.copy(bound, values, mine.partition_D(there))
        cute.arch.mbarrier_wait(barrier, 0)
        mine.partition_D(out).store(mine.partition_D(place).load())

    ptx = in_pair(body, x, out)
    np.testing.assert_array_equal(out, x[::-1])
    assert f"bytes{['', '.v2', '.v4'][bits // 64]}.b32" in ptx


@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_bulk_copy_goes_to_the_cta_of_a_rank(is_mapped):
    x, out = (
        aligned(np.arange(64, dtype=np.float32).reshape(2, 32)),
        aligned(np.zeros((2, 32), "f4")),
    )

    @cute.jit
    def body(x, out, peer):
        source, place = shared(Float32, 32), shared(Float32, 32)
        source[thread()] = x[thread()]
        cute.arch.fence_proxy("async.shared", space="cta")
        barrier = mbarrier(128)
        counter = cute.arch.map_dsmem_ptr(barrier, peer) if fc.const_expr(is_mapped) else barrier
        atom = cute.make_copy_atom(cpasync.CopyBulkS2SOp(), Float32)
        with cute.arch.elect_one():
            sides = cpasync.group_bulk_copy_modes(source, place)
            cute.copy(atom, *sides, mbar_ptr=counter, cta_rank=peer)
        cute.arch.mbarrier_wait(barrier, 0)
        out[thread()] = place[thread()]

    in_pair(body, x, out)
    np.testing.assert_array_equal(out, x[::-1])


@cute.dsmem.b32_payload
class Record:
    half: Float16
    wide: Int64
    small: Int8
    flag: Boolean


def test_a_payload_has_the_words_of_cute_dsl():
    assert (Record.storage_words, Record.tx_bytes, Record.required_alignment) == (5, 20, 16)
    assert Record.chunks_for_alignment(8) == [(2, [0, 1]), (2, [2, 3]), (1, [4])]


def test_a_mailbox_carries_each_type():
    x = aligned(np.array([[-3, -(2**40) - 5, -7, 1], [8, 2**31 + 1, 100, 0]], np.int64))
    out = aligned(np.zeros_like(x))

    @cute.struct
    class Storage:
        words: cute.struct.Align[cute.struct.MemRange[Int32, Record.storage_words], 16]

    @cute.jit
    def body(x, out, peer):
        storage, barrier = utils.SmemAllocator().allocate(Storage), mbarrier(0, arrives=False)
        mailbox = cute.dsmem.ClusterMailbox(Record, storage.words, barrier)
        mailbox.send(peer, half=Float16(x[0]), wide=x[1], small=Int8(x[2]), flag=x[3] != 0)
        sync_cluster()
        if thread() == 0:
            cute.arch.mbarrier_arrive(barrier)
            cute.arch.mbarrier_wait(barrier, 0)
            got = mailbox.recv()
            out[0], out[1] = Int64(got.half), got.wide
            out[2], out[3] = Int64(got.small), Int64(got.flag)

    in_pair(body, x, out)
    np.testing.assert_array_equal(out, x[::-1])


def test_store_to_peer_moves_a_tensor():
    x, out = (
        aligned(np.arange(192, dtype=np.float32).reshape(2, 96)),
        aligned(np.zeros((2, 96), "f4")),
    )
    payload = cute.dsmem.B32PayloadCodec([(name, Float32) for name in "abc"])

    def body(x, out, peer):
        x, out, place = (
            cute.local_tile(it, (3,), (thread(),)) for it in (x, out, shared(Float32, 96))
        )
        barrier = mbarrier(32 * payload.tx_bytes)
        cute.dsmem.store_to_peer(place.iterator, x, payload, barrier, peer)
        cute.arch.mbarrier_wait(barrier, 0)
        out.store(place.load())

    in_pair(body, x, out)
    np.testing.assert_array_equal(out, x[::-1])


def through_shared(make_atom, issue, expected_bytes=1024):
    """Loads the two 4x32 tiles of an 8x32 matrix into zeroed shared memory, and gives that."""
    x, out = aligned(np.arange(256, dtype=np.float32).reshape(8, 32)), aligned(np.zeros(256, "f4"))
    tile = layout((4, 32), (32, 1))

    @cute.kernel
    def kernel(atom, whole, out):
        flat = shared(Float32, 256)
        mine = cute.local_tile(flat, (8,), (thread(),))
        mine.fill(0)
        cute.arch.fence_proxy("async.shared", space="cta")
        barrier = mbarrier(expected_bytes)
        issue(atom, whole, cute.make_tensor(flat.iterator, layout((8, 32), (32, 1))), barrier)
        cute.arch.mbarrier_wait(barrier, 0)
        cute.local_tile(out, (8,), (thread(),)).store(mine.load())

    @cute.jit
    def host(x, out):
        kernel(*make_atom(x, tile), out).launch(grid=(1, 1, 1), block=(32, 1, 1))

    run(host, x, out)
    return x, out.reshape(8, 32)


def plain_atom(x, tile):
    return cpasync.make_tiled_tma_atom(LOAD(), x, tile, (4, 32))


def partitions(atom, whole, place):
    sides = (cute.zipped_divide(it, (4, 32)) for it in (place, whole))
    return cpasync.tma_partition(atom, 0, layout(1), *sides)[::-1]


def test_with_binds_the_operands_of_a_tma_load():
    def issue(atom, whole, place, barrier):
        cute.copy(atom.with_(tma_bar_ptr=barrier), *partitions(atom, whole, place))

    np.testing.assert_array_equal(*through_shared(plain_atom, issue))


def test_a_predicate_picks_the_tiles_of_a_tma_load():
    def issue(atom, whole, place, barrier):
        wanted = cute.make_rmem_tensor(2, Boolean)
        wanted[0], wanted[1] = cute.arch.block_idx()[0] == 1, True
        cute.copy(atom, *partitions(atom, whole, place), pred=wanted, tma_bar_ptr=barrier)

    x, out = through_shared(plain_atom, issue, 512)
    x[:4] = 0
    np.testing.assert_array_equal(out, x)


def test_a_tma_atom_can_be_tiled():
    def issue(atom, whole, place, barrier):
        tiled = cute.make_tiled_copy(atom, layout((1, (32, 4)), (0, (4, 1))), (4, 32))
        mine = tiled.get_slice(0)
        cute.copy(tiled, mine.partition_S(whole), mine.partition_D(place), tma_bar_ptr=barrier)

    np.testing.assert_array_equal(*through_shared(plain_atom, issue))


def test_an_atom_can_be_made_of_a_map_of_values_and_a_trait():
    def make_atom(x, tile):
        op, values = LOAD(), cute.composition(cute.make_identity_layout(x.shape), (4, 32))
        tma_format = cute_nvgpu.TmaDataFormat(cute_nvgpu.get_default_tma_format(Int32, False))
        value, whole = cute_nvgpu.atom_make_non_exec_tiled_tma_load(
            x.value, tile, values, op._to_ir(), num_multicast=1, tma_format=tma_format
        )
        atom = cute.CopyAtom(op, cpasync.CopyBulkTensorTileG2SNonExecTrait(value))
        assert isinstance(atom._trait, cpasync.CopyBulkTensorTileG2SNonExecTrait)
        return atom, whole

    def issue(atom, whole, place, barrier):
        cute.copy(atom, *partitions(atom, whole, place), tma_bar_ptr=barrier)

    np.testing.assert_array_equal(*through_shared(make_atom, issue))


def test_an_atom_gives_the_address_of_its_tensor_map():
    def issue(atom, _, place, barrier):
        kind = ir.Type.parse("!cute.ptr<!cute_nvgpu.tma_descriptor_tiled, generic, align<128>>")
        address = cute_nvgpu.get_tma_desc_addr(
            kind, cute_nvgpu.atom_make_exec_tma(atom._trait.value)
        )
        for start in (0, 128):
            operands = place.iterator + start, address, [start], barrier, []
            nvvm.CpAsyncBulkTensorGlobalToSharedClusterOp(*operands, predicate=nvvm.elect_sync())

    np.testing.assert_array_equal(*through_shared(plain_atom, issue))


def test_an_atom_for_an_operand_loads_the_modes_of_its_partition():
    mma = cute.make_tiled_mma(cute.nvgpu.MmaUniversalOp(Float32))

    def make_atom(x, _):
        tile = layout((1, 4, 32), (0, 32, 1))
        return cute.nvgpu.make_tiled_tma_atom_B(LOAD(), x, tile, (16, 4, 32), mma)

    def issue(atom, whole, place, barrier):
        cute.copy(atom, *partitions(atom, whole, place), tma_bar_ptr=barrier)

    np.testing.assert_array_equal(*through_shared(make_atom, issue))


def test_atoms_for_wgmma_have_the_boxes_of_cute_dsl():
    major, nvgpu, found = cute.nvgpu.OperandMajorMode.K, cute.nvgpu, []
    op = warpgroup.MmaF16BF16Op(
        Float16, Float32, (64, 32, 16), warpgroup.OperandSource.SMEM, major, major
    )

    @cute.jit(preprocess=False)
    def host(x):
        mma, cluster = cute.make_tiled_mma(op, (2, 1, 1)), (1, 2, 4, 1)
        for make, rows in ((nvgpu.make_tiled_tma_atom_A, 64), (nvgpu.make_tiled_tma_atom_B, 32)):
            tile = layout(((rows, 16), 1, 4), ((64, 1), 0, 16))
            atom, whole = make(MULTICAST(), x, tile, (128, 32, 64), mma, cluster)
            found.append((cute.pretty_str(whole.stride), cute.size(atom.layout_src_tv)))
        mma = cute.make_tiled_mma(nvgpu.MmaUniversalOp(Float32))
        tile = layout((1, 128, 32), (0, 32, 1))
        atom, whole = nvgpu.make_tiled_tma_atom_C(STORE(), x, tile, (128, 32, 64), mma)
        found.append((cute.pretty_str(whole.stride), cute.size(atom.layout_src_tv)))

    x = cute.runtime.make_fake_compact_tensor(
        Float16, (1024, 512), stride_order=(1, 0), assumed_align=16
    )
    cute.compile(host, x, options="--gpu-arch sm_90a")
    assert found == [("(1@1,1@0)", size) for size in (4096, 2048, 4096)]


# The tilers and layouts are what CuTe DSL 4.9 prints.
@pytest.mark.parametrize(
    ("offsets", "data", "tiler", "tv"),
    [
        (((32, 4), (4, 1)), ((16, 64), (64, 1)), "(2:1,(16,4):(4,1))", "((16,2),4):((2,1),32)"),
        (((32, 4), (4, 1)), ((16, 64), (1, 16)), "((4,4):(4,1),8:1)", "((4,8),4):((1,16),4)"),
        (((8, 2), (64, 1)), ((16, 64), (64, 1)), "(8:1,2:1)", "(8,2):(1,8)"),
        (((32, 4), (0, 1)), ((16, 4), (1, 16)), "(4:1,1:0)", "(32,4):(0,1)"),
    ],
)
def test_a_cotiled_copy_gives_each_thread_its_offsets(offsets, data, tiler, tv):
    atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float32)
    tiled = cute.make_cotiled_copy(atom, layout(*offsets), layout(*data))
    assert (cute.pretty_str(tiled.tiler_mn), str(tiled.layout_tv_tiled)) == (tiler, tv)


def test_a_cotiled_copy_refuses_offsets_in_padding():
    atom = cute.make_copy_atom(cute.nvgpu.CopyUniversalOp(), Float32)
    with pytest.raises(fc.CompileError, match="has offsets that"):
        cute.make_cotiled_copy(atom, layout((2, 8), (8, 1)), layout((4, 4), (1, 8)))


@pytest.mark.parametrize(
    ("shape", "stride", "expected"),
    [
        ((2, 3, 4), (1, 0, 2), "3:2"),
        ((2, (3, 4), 5), (0, (1, 0), 0), "(2,4,5):(1,6,24)"),
        ((2, 3), (1, 2), "1:0"),
    ],
)
def test_nullspace(shape, stride, expected):
    assert str(cute.nullspace(layout(shape, stride))) == expected


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (cpasync.CopyDsmemStoreOp, {}, "needs `mbar_ptr`"),
        (cpasync.CopyBulkS2GOp, {"cta_rank": 1}, "takes no `cta_rank`"),
        (cute.nvgpu.CopyUniversalOp, {"mcast_mask": 1}, "takes no `mcast_mask`"),
    ],
)
def test_operands_must_suit_the_atom(op, options, message):
    def body(x):
        cute.copy(cute.make_copy_atom(op(), Float32), x, shared(Float32, 4), **options)

    with pytest.raises(fc.CompileError, match=message):
        in_kernel(body, np.zeros(4, np.float32), arch="sm_90a")


@pytest.mark.parametrize("kind", [None, "cp.async", cute.nvgpu.MmaUniversalOp._kind])
def test_an_operation_of_an_unknown_kind_makes_no_copy_atom(kind):
    class Unknown(cpasync.CopyG2SOp):
        _kind = kind

    with pytest.raises(TypeError, match="expected a copy operation"):
        cute.make_copy_atom(Unknown(), Float32)
