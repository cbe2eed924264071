"""Python reaches PTX through the table of instructions, and spells none of it itself."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from values import in_kernel

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute._core._arch import _isa
from ferrocute.experimental import primitives

PYTHON = Path(__file__).parents[2] / "python"
# An opcode with several modifiers or a computed one, a type, a placeholder or a special register.
PTX = re.compile(
    r"(?<![\w.])(atom|bar|barrier|cp|createpolicy|cvt|elect|fence|ld|ldmatrix|mapa|mbarrier|mma|mov"
    r"|multimem|prefetch|red|redux|setmaxnreg|shfl|st|stmatrix|tensormap|vote|wgmma|wmma)"
    r"\.[\w:]*(\.\w|\{)|\.(sync\.aligned|[bsuf](16|32|64)\b)|\$\d|%(tid|ctaid|clock|lane)"
)


def python_strings(text):
    tree = ast.parse(text)
    docstrings = {id(it.value) for it in ast.walk(tree) if isinstance(it, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(it.value if hasattr(it, "kind") else "{}" for it in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from [node.value] * (id(node) not in docstrings)


def rust_strings(text):
    tokens = re.findall(r"""//[^\n]*|'\\?.'|"(?:\\.|[^"\\])*\"""", text, re.DOTALL)
    return [it for it in tokens if it[0] == '"']


def ptx_in(strings):
    """A message may name an instruction between backticks."""
    return [it for it in strings if PTX.search(re.sub("`[^`]*`", "", it))]


def test_ptx_text_is_recognised():
    assert ptx_in(python_strings('emit(f"fence.{kind}")')) and not ptx_in(python_strings('"ld.b8"'))
    assert ptx_in(rust_strings('ptx("brev.b32 $0, $1")')) and not ptx_in(rust_strings('// "ld.b8"'))


def test_no_ptx_text_is_under_python():
    found = {}
    for pattern, strings in [("ferrocute/**/*.py", python_strings), ("src/**/*.rs", rust_strings)]:
        found |= {str(it): ptx_in(strings(it.read_text())) for it in PYTHON.glob(pattern)}
    assert len(found) > 100 and {path: it for path, it in found.items() if it} == {}
    emitters = re.compile(r"Instruction::new|gpu::instruction|(?<!def )_(typed|constrained)_ptx\(")
    sources = [*PYTHON.glob("ferrocute/**/*.py"), *PYTHON.glob("src/**/*.rs")]
    # These pass a program's own inline PTX on.
    users = {it.name for it in sources if emitters.search(it.read_text())}
    assert users == {"arch.py", "llvm.py", "inline.rs"}


def test_every_row_is_a_function_of_both_modules():
    for name in _isa.__all__:
        assert callable(getattr(primitives, name)) and callable(getattr(cute.arch, name))
    assert cute.arch.mad24 is primitives.mad24 and "24-bit operands" in cute.arch.mad24.__doc__
    assert [*inspect.signature(cute.arch.mad24).parameters] == ["a", "b", "c", "hi", "loc", "ip"]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: cute.arch.bfe(x[0], 1), TypeError, "missing the argument 'length'"),
        (lambda x: cute.arch.brev(x[0], 1), TypeError, "at most 1"),
        (lambda x: cute.arch.brev(x[0], value=1), TypeError, "multiple values"),
        (lambda x: cute.arch.brev(x[0], bits=1), TypeError, "keyword argument 'bits'"),
        (lambda x: cute.arch.lop3(1, 2, 3, x[0]), fc.CompileValueError, "`lut` of `lop3` must be"),
        (lambda x: cute.arch.lop3(1, 2, 3, 256), fc.CompileValueError, "from 0 to 255, not 256"),
        (
            lambda x: cute.arch.shf(fc.Float32(1), 2, 3),
            fc.CompileTypeError,
            "`a` of `shf` is an",
        ),
        (lambda x: primitives.mbarrier_inval(x[0]), fc.CompileTypeError, "a pointer"),
        (lambda x: primitives.fence_acq_rel(None), fc.CompileTypeError, "needs `scope`"),
        (lambda x: primitives.redux_sync(x[0], "max", 1, abs=True), fc.UnsupportedError, "`abs`"),
    ],
)
def test_a_wrong_call_of_a_row_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        in_kernel(mistake, np.zeros(4, np.int32))


def test_an_mbarrier_works_on_sm_80():
    def body(out):
        barrier = cute.arch.alloc_smem(fc.Int64, 1, 8)
        cute.arch.mbarrier_init(barrier, 3)
        cute.arch.mbarrier_arrive(barrier)
        state = primitives.mbarrier_arrive(barrier)
        out[0] = fc.Int32(primitives.mbarrier_test_wait(barrier, state))
        cute.arch.cp_async_mbarrier_arrive_noinc(barrier)
        cute.arch.mbarrier_wait(barrier, 0)
        out[1] = fc.Int32(primitives.mbarrier_test_wait(barrier, state))

    out = np.full(2, -1, np.int32)
    assert "try_wait" not in in_kernel(body, out, arch="sm_80") and out.tolist() == [0, 1]

    def counted(out):
        cute.arch.mbarrier_arrive(cute.arch.alloc_smem(fc.Int64, 1, 8), arrive_count=2)

    with pytest.raises(fc.UnsupportedError, match="needs sm_90"):
        in_kernel(counted, out, arch="sm_80")


def test_vabsdiff4_sums_the_differences_of_bytes():
    def body(x, out):
        lane = cute.arch.lane_idx()
        out[lane] = primitives.vabsdiff4_add(x[0, lane], x[1, lane], c=lane)

    x, out = (
        np.random.default_rng(0).integers(0, 256, (2, 32, 4), np.uint8),
        np.zeros(32, np.uint32),
    )
    in_kernel(body, x.view(np.uint32)[..., 0], out, block=32)
    assert (out == abs(x[0].astype(int) - x[1]).sum(1) + np.arange(32)).all()
