"""Inline PTX: its registers, its effects, and its mistakes."""

import inspect

import numpy as np
import pytest
from values import in_kernel, thread

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import Boolean, Float32, Int32
from ferrocute._mlir import ir
from ferrocute._mlir.dialects import llvm, nvvm, vector
from ferrocute.cutlass_dsl import T


@pytest.mark.parametrize(
    ("dtype", "letter", "bits"),
    [
        *[(np.int8, it, bits) for it, bits in [("h", 16), ("r", 32), ("l", 64)]],
        *[(np.uint8, "r", 32), (np.int16, "r", 32), (np.uint32, "l", 64), (np.int64, "l", 64)],
        *[(np.float16, "h", 16), (np.float32, "r", 32), (np.float32, "f", 32)],
        *[(np.float64, "d", 64), (np.bool_, "r", 32)],
    ],
)
def test_a_value_is_extended_into_its_register_and_cut_out_of_it(dtype, letter, bits):
    def body(x, same, seen):
        kinds = llvm.StructType.get_literal([x.element_type.mlir_type, T.i(bits)])
        text, constraints = f"mov.b{bits} $0, $2; mov.b{bits} $1, $2;", f"={letter}," * 2 + letter
        same[thread()], word = llvm.inline_asm(kinds, [x[thread()].ir_value()], text, constraints)
        seen[thread()] = word

    x = np.array([0, 1, -2, 100, -128]).astype(dtype)
    same, seen = np.zeros_like(x), np.zeros(5, f"i{bits // 8}")
    in_kernel(body, x, same, seen, block=5)
    assert same.tolist() == x.tolist()
    assert seen.tolist() == (x.view(seen.dtype) if x.dtype.kind == "f" else x).tolist()


def test_tied_operands_constants_predicates_and_labels():
    def body(x):
        pair = ir.Type.parse("!llvm.struct<(i1, i32)>")
        text = """
            again${:uid}:  // Adds $9 until the sum is past the bound: {
            add.s32 $1, $3, ${2}; setp.lt.s32 $0, $1, $4;
            @$0 bra again${:uid};
            setp.eq.and.s32 $0, $1, $4, $5;
        """
        for row in range(2):
            operands = [Int32(3), x[row, thread()], 10, thread() > 0]
            is_exact, total = llvm.inline_asm(pair, operands, text, "=b,=r,n,1,r,b")
            x[row, thread()] = total + operands[1] * 100 + Int32(is_exact) * 1000

    x = np.array([[1, 1], [2, 4]], np.int32)
    in_kernel(body, x, block=2)
    assert x.tolist() == [[110, 1110], [211, 1410]]


def test_vectors_and_pointers_are_operands():
    def body(x, out):
        pair = T.vector(2, T.f16())
        both = vector.from_elements(pair, [x[0], x[1]])
        twos = vector.insert(-1.0, vector.broadcast(pair, 2.0), [], [1])
        product = llvm.inline_asm(pair, [both, twos], "mul.f16x2 $0, $1, $2;", "=r,r,r")
        target = llvm.inttoptr(llvm.PointerType.get(1), llvm.ptrtoint(T.i64(), out.iterator + 2))
        llvm.inline_asm(None, [target.llvm_ptr, product], "st.global.b32 [$0], $1", "l,r")

    out = np.zeros(4, np.float16)
    in_kernel(body, np.array([1.5, 3], np.float16), out)
    assert out.tolist() == [0, 0, 3, -3]


def test_only_what_computes_is_merged_and_a_load_stays_behind_its_guard():
    @cute.jit
    def body(x):
        first = x[0]
        for _ in fc.range_constexpr(2):
            x[1] += llvm.inline_asm(T.i32(), [first], "brev.b32 $0, $1;", "=r,r")
            llvm.inline_asm(T.i32(), [thread()], "popc.b32 $0, $1;", "=r,r")
            llvm.inline_asm(T.i32(), [thread()], "clz.b32 $0, $1;", "=r,r", has_side_effects=True)
        for _ in range(x[0]):
            x[1] = llvm.inline_asm(T.i32(), [fc.Int64(8)], "ld.global.b32 $0, [$1];", "=r,l")

    ptx = in_kernel(body, np.zeros(2, np.int32), block=1)
    assert [ptx.count(it) for it in ("brev", "popc", "clz")] == [1, 0, 2]


def test_only_a_tensor_that_it_stores_to_counts_as_written():
    @cute.kernel
    def kernel(x, out):
        load, store = "ld.global.f32 {$w0}, [{$r0}];", "st.global.f32 [{$r0}], {$r1};"
        value = cute.arch.inline_ptx(load, write_only_types=[Float32], read_only_args=[x.iterator])
        operands = [out.iterator + thread(), value]
        cute.arch.inline_ptx(store, read_only_args=operands, predicate=thread() != 1)

    host = cute.jit(lambda x, out: kernel(x, out).launch(block=3))
    x, out = np.full(3, 7, np.float32), np.zeros(3, np.float32)
    x.flags.writeable = False
    with fc.simulate():
        host(x, out)
        with pytest.raises(ValueError, match="`out` is written"):
            host(out, x)
    assert out.tolist() == [7, 0, 7]


def asm(text, constraints="=r,r", *operands, kind=Int32):
    return lambda x: x.fill(llvm.inline_asm(kind, operands or [x[0]], text, constraints))


ASM_LINE = inspect.getsourcelines(asm)[1] + 1
MISSPELT = ["add.s33 $0, $1, 1;", "{\n.reg .b32 t;\nmov.b32 $0, u;\n}", "add.s32 $0 $1 ( 1;"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (asm("mov.b32 $0, $2;"), r"`\$2` in inline PTX names none of its 2 values"),
        (asm("mov.b32 $0, ${1;"), "braces of inline PTX do not pair up"),
        (asm("} .entry other() {"), "braces of inline PTX do not pair up"),
        (asm("mov.b32 $0, $1; /* open"), "comment of inline PTX is not closed"),
        (asm("mov.b32 $0, $1;\0"), "cannot hold the character"),
        (asm("mov.b32 $0, $1;", "=r"), "for 1 results and 0 operands, and inline PTX has 1 and 1"),
        (asm("mov.b32 $0, $1;", "=r,h"), "i32 does not fit the constraint `h`"),
        (asm("mov.b32 $0, $1;", "=r,b"), "i32 does not fit the constraint `b`"),
        (asm("mov.b32 $0, $1;", "=r,d", Float32(1)), "f32 does not fit the constraint `d`"),
        (asm("mov.b32 $0, $1;", "=r,f", Boolean(1)), "bool does not fit the constraint `f`"),
        (asm("mov.b32 $0, $1;", "=r,q"), "constraint `q` of inline PTX is not supported"),
        (asm("mov.b32 $0, $1;", "+r,r"), r"constraint `\+r` of inline PTX is not supported"),
        (asm("mov.b32 $0, $1;", "=r,n"), r"`\$1` of inline PTX must be a constant"),
        (asm("mov.b32 $0, $1;", "=r,1"), "`1` names no result"),
    ],
)
def test_a_mistake_is_reported_at_its_line(body, message):
    with pytest.raises(fc.CompileError, match=message) as caught:
        in_kernel(body, np.zeros(1, np.int32))
    assert f"test_inline_ptx.py:{ASM_LINE}:" in str(caught.value)


@pytest.mark.parametrize("text", MISSPELT)
@pytest.mark.parametrize("has_assembler", [True, False])
def test_the_assembler_and_the_simulator_blame_the_same_line(text, has_assembler, monkeypatch):
    if not has_assembler:
        monkeypatch.setenv("FERROCUTE_PTXAS", "none")
    with pytest.raises(RuntimeError, match=rf"test_inline_ptx.py:{ASM_LINE}\b") as caught:
        in_kernel(asm(text), np.zeros(1, np.int32))
    assert has_assembler or "loading the device code" in str(caught.value)


def test_a_fault_is_reported_at_its_line():
    with pytest.raises(RuntimeError, match=rf"test_inline_ptx.py:{ASM_LINE}\b"):
        in_kernel(asm("ld.global.b32 $0, [$1];", "=r,l", fc.Int64(16)), np.zeros(1, np.int32))


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda: nvvm.mma_sync, "cutlass._mlir.dialects.nvvm.mma_sync"),
        (lambda: llvm.call, "cutlass._mlir.dialects.llvm.call"),
        (lambda: ir.Module, "cutlass._mlir.ir.Module"),
        (lambda: ir.Location.unknown(), "ir.Location.unknown"),
        (lambda: T.memref(), "memref"),
        (lambda: type("Mine", (ir.Value,), {})(1), "Mine"),
    ],
)
def test_any_other_use_of_mlir_is_refused_by_name(use, name):
    with pytest.raises(fc.UnsupportedError, match=f"`{name}`.* not supported"):
        use()
