"""What libraries derive from, replace and keep on disk: pointers, schedulers and objects."""

import ctypes
import subprocess
import sys

import numpy as np
import pytest
from values import in_kernel, on_host, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Float32, Int32, utils
from ferrocute._mlir import ir
from ferrocute._mlir.dialects import arith, llvm
from ferrocute._mlir.dialects.cute import AddressSpace, PtrType, recast_iter
from ferrocute.cute.nvgpu import OperandMajorMode, warpgroup
from ferrocute.experimental.task_scheduling import resources


class Address(cute.Pointer):
    def __init__(self, array, dtype=Float32):
        self.held, self.kind = ctypes.c_void_p(array.ctypes.data), dtype

    def __c_pointers__(self):
        return [ctypes.addressof(self.held)]

    def __get_mlir_types__(self):
        return [PtrType.get(self.kind.mlir_type, AddressSpace.generic, 4)]

    def __new_from_mlir_values__(self, values):
        return values[0]


class Scale:
    def __init__(self, factor):
        self.held = ctypes.c_float(factor)

    def __c_pointers__(self):
        return [ctypes.addressof(self.held)]

    def __get_mlir_types__(self):
        return [Float32.mlir_type]

    def __new_from_mlir_values__(self, values):
        return values[0]


@cute.jit
def scale(at: cute.Pointer, by):
    at[1] = at[0] * by


def test_a_programs_own_pointer_and_number_are_arguments():
    x, y = np.array([1, 0], np.float32), np.array([2, 0], np.float32)
    compiled = cute.compile(scale, Address(x), Scale(0))
    compiled(Address(y), Scale(3))
    scale(Address(x), Scale(5))
    assert (x[1], y[1]) == (5, 6)
    compiled(x.ctypes.data, Scale(7))
    assert x[1] == 7
    with pytest.raises(TypeError, match="must point to f32"):
        compiled(Address(x, Int32), Scale(1))


def test_a_pointer_that_becomes_something_else_is_refused():
    class Wrapped(Address):
        def __new_from_mlir_values__(self, values):
            return self

    with pytest.raises(TypeError, match="one plain pointer"):
        scale(Wrapped(np.zeros(2, np.float32)), 1.0)


def test_host_code_fills_a_table_that_a_kernel_reads():
    pointer, i64 = ir.Type.parse("!llvm.ptr"), ir.Type.parse("i64")

    def slot(table, index):
        return llvm.getelementptr(pointer, table, [index], [fc.cute.typing.MLIR_DYNAMIC_INDEX], i64)

    @cute.kernel
    def kernel(table, out):
        out[thread()] = llvm.load(i64, slot(table, thread()))

    @cute.jit
    def host(out, n: Int32):
        one = arith.constant(i64, ir.IntegerAttr.get(i64, 1))
        table = llvm.alloca(pointer, one, ir.Type.parse("!llvm.struct<(array<4 x i64>)>"))
        for at in fc.range_constexpr(4):
            llvm.store(fc.Int64(n + at), llvm.getelementptr(pointer, table, [], [at], i64))
        if n > 5:
            llvm.store(fc.Int64(-1), slot(table, 2))
        kernel(table, out).launch(grid=1, block=4)

    out = np.zeros(4, np.int64)
    with fc.simulate():
        host(out, 1)
        assert out.tolist() == [1, 2, 3, 4]
        host(out, 7)
        assert out.tolist() == [7, 8, -1, 10]


def test_a_pointer_is_recast_by_its_type():
    def body(x):
        kind = PtrType.get(Int32.mlir_type, x.iterator.memspace, 4)
        recast_iter(kind, x.iterator.value)[0] = 0x40400000

    x = np.zeros(1, np.float32)
    in_kernel(body, x)
    assert x[0] == 3


def test_scale_factors_lie_in_chunks():
    printed_by_cute_dsl = "(((32,4),2),((32,4),4),(1,3)):(((16,4),2048),((0,1),512),(0,4096))"
    assert str(utils.tile_atom_to_shape_SF((256, 512, 3), 32)) == printed_by_cute_dsl


def test_an_objects_bytes_load_again(tmp_path):
    x = np.array([4, 0], np.float32)
    compiled = cute.compile(scale, Address(x), 1.0, no_jit_engine=True)
    (tmp_path / "kept.o").write_bytes(compiled.dump_to_object("kept"))
    cute.runtime.load_module(tmp_path / "kept.o").kept(Address(x), 0.5)
    assert x[1] == 2


def tiles(make_params, count):
    """The tiles that one block visits, and whether there is another."""

    def body(out):
        params = make_params()
        params = fc.new_from_mlir_values(params, fc.extract_mlir_values(params))
        walk = utils.StaticPersistentTileScheduler.create(params, (0, 0, 0), (1, 1, 1))
        for at in range(count + 1):
            work = walk.get_current_work()
            for mode, value in enumerate((*work.tile_idx, work.is_valid_tile)):
                out[at, mode] = Int32(value)
            walk.advance_to_next_work()

    out = np.zeros((count + 1, 4), np.int32)
    in_kernel(body, out)
    assert out[:, 3].tolist() == [1] * count + [0]
    return [tuple(row) for row in out[:-1, :3].tolist()]


@pytest.mark.parametrize(
    ("band", "is_along_m", "printed_by_cute_dsl"),
    [
        (1, False, "(3,10,3):(1,3,30)"),
        (4, True, "(3,(4,3),3):(4,(1,12),36)"),
        (4, False, "((4,1),10,3):((1,40),4,40)"),
    ],
)
def test_a_schedule_has_a_layout(band, is_along_m, printed_by_cute_dsl):
    def body():
        params = utils.PersistentTileSchedulerParams((6, 10, 3), (2, 1, 1), band, is_along_m)
        assert str(params.problem_layout_ncluster_mnl) == printed_by_cute_dsl

    on_host(body)


def test_a_replaced_constructor_orders_the_tiles(monkeypatch):
    def by_rows(self, shape, cluster):
        self.cluster_shape_mn, self.swizzle_size = cluster[:2], 1
        self.problem_layout_ncluster_mnl = cute.make_ordered_layout(shape, (1, 0, 2))

    monkeypatch.setattr(utils.PersistentTileSchedulerParams, "__init__", by_rows)
    visited = tiles(lambda: utils.PersistentTileSchedulerParams((2, 3, 1), (1, 1, 1)), 6)
    assert visited == [(m, n, 0) for m in range(2) for n in range(3)]


def test_a_replaced_method_orders_the_tiles(monkeypatch):
    def backwards(self, number):
        column, row = divmod(5 - number, self.params.cluster_shape_major_fdd)
        return row, column, 0

    scheduler = utils.StaticPersistentTileScheduler
    monkeypatch.setattr(scheduler, "_get_cluster_work_idx_with_fastdivmod", backwards)
    visited = tiles(lambda: utils.PersistentTileSchedulerParams((2, 3, 1), (1, 1, 1)), 6)
    assert visited == [(m, n, 0) for n in range(3) for m in range(2)][::-1]


@pytest.mark.parametrize(("n", "printed_by_cute_dsl"), [(8, (2, 2)), (16, (2, 2, 2))])
def test_a_warpgroups_accumulator_has_no_mode_of_extent_one(n, printed_by_cute_dsl):
    def body():
        modes = warpgroup.OperandSource.SMEM, OperandMajorMode.K, OperandMajorMode.K
        mma = cute.make_tiled_mma(warpgroup.MmaF16BF16Op(fc.Float16, Float32, (64, n, 16), *modes))
        assert mma.partition_shape_C((64, n)) == (printed_by_cute_dsl, 1, 1)

    on_host(body)


def test_the_package_record_names_the_build():
    """Libraries key their disk caches by the records of all installed distributions."""
    program = (
        "import ferrocute, importlib.metadata as m; ferrocute.enable(); "
        "print([it.read_text('RECORD') for it in m.distributions() if 'cutlass-dsl' in it.name][0])"
    )
    record = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert fc._core.BUILD in record


def test_blackwells_decorators_apply_and_their_results_are_refused():
    class Resource(resources.MemoryResource):
        slot = resources.TaskLocalVariable.uninitialized()

        @resources.producer_work
        def load(self): ...

        @resources.consumer_work(returns=slot)
        def use(self): ...

    for refused in (Resource, Resource.load, Resource.use, Resource.slot):
        with pytest.raises(fc.UnsupportedError, match="task_scheduling"):
            refused()


def test_a_c_struct_is_an_argument_with_an_llvm_type():
    class Row(ctypes.Structure):
        _fields_ = [("step", ctypes.c_int8), ("data", ctypes.c_void_p), ("ends", ctypes.c_int * 2)]

    class RowValue(ir.Value):
        def total(self):
            address = llvm.extractvalue(llvm.PointerType.get(), self, [1])
            data = cute.make_tensor(cute.make_ptr(fc.Float32, address), cute.make_layout(8))
            first, last = (llvm.extractvalue(fc.Int32, self, [2, end]) for end in range(2))
            return data[first] + data[last] * fc.Float32(llvm.extractvalue(fc.Int8, self, [0]))

    class Argument:
        def __init__(self, *fields):
            self.row = Row(*fields)

        def __c_pointers__(self):
            return [ctypes.addressof(self.row)]

        def __get_mlir_types__(self):
            ends = llvm.StructType.get_literal([fc.Int32] * 2)
            return [llvm.StructType.get_literal([fc.Int8, llvm.PointerType.get(), ends])]

        def __new_from_mlir_values__(self, values):
            return RowValue(values[0])

    data = np.arange(8, dtype=np.float32)
    total = cute.compile(cute.jit(lambda row: row.total()), Argument(0, 0, (0, 0)))
    assert total(Argument(-3, data.ctypes.data, (2, 5))) == 2 - 3 * 5
