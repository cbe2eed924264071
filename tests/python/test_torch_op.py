"""`ferrocute.torch.op` and `ops.gemm` in PyTorch: eagerly, compiled and differentiated."""

import dataclasses
import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import ferrocute as fc
import ferrocute.cute as cute
from ferrocute import _core
from ferrocute.cute import runtime
from ferrocute.ops import gemm

torch = pytest.importorskip("torch")
op = pytest.importorskip("ferrocute.torch").op
EXAMPLES = Path(__file__).parents[2] / "examples/torch"
ROWS, COLUMNS = cute.sym_int(), cute.sym_int()
MATRIX = runtime.make_fake_compact_tensor(fc.Float32, (ROWS, COLUMNS), stride_order=(1, 0))


@pytest.fixture(autouse=True)
def surroundings(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "inductor"))
    torch.manual_seed(0)
    torch.compiler.reset()
    with fc.simulate():
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


def compiled(function, device="cpu", **options):
    """Inductor's C++ is slow to compile, so on the CPU this stops at the functional graph."""
    backend = "inductor" if device == "cuda" else "aot_eager"
    return torch.compile(function, fullgraph=True, backend=backend, **options)


@cute.kernel
def axpy_rows(x, y, out, alpha):
    row = cute.arch.block_idx()[0]
    for column in range(cute.arch.thread_idx()[0], x.shape[1], 32):
        out[row, column] = alpha * x[row, column] + y[row, column]


@cute.jit
def axpy(x, y, out, alpha: fc.Float32 = 2.0, stream=None):
    axpy_rows(x, y, out, alpha).launch(grid=(x.shape[0], 1, 1), block=(32, 1, 1), stream=stream)


@cache
def axpy_function():
    return cute.compile(axpy, MATRIX, MATRIX, MATRIX, 1.0, runtime.make_fake_stream())


@cache
def axpy_op(outputs=()):
    return op(axpy_function(), outputs=outputs)


@cache
def rms_norm(dtype=fc.Float32):
    return runpy.run_path(str(EXAMPLES / "rms_norm.py"))["make_rms_norm"](dtype)


def integers(*shape, device="cpu", dtype=torch.float32):
    return torch.randint(-2, 3, shape, device=device).to(dtype)


def test_an_eager_call_takes_the_functions_arguments(device):
    (x, y, out), add = integers(3, 3, 5, device=device), axpy_op()
    assert add(x, y, out) is None and torch.equal(out, 2 * x + y)
    add(x, alpha=fc.Float32(0.5), out=out, y=y, stream=None)
    assert torch.equal(out, 0.5 * x + y)
    assert torch.equal(axpy_op("out")(x, y, 3), 3 * x + y)


def test_the_schema_declares_what_is_written_and_versions_count_it(tmp_path):
    axpy_function().export(tmp_path / "axpy.so")
    add = op(runtime.load_module(tmp_path / "axpy.so").axpy, name="loaded_axpy")
    assert add.overload is torch.ops.ferrocute.loaded_axpy.default
    writes = [bool(it.alias_info and it.is_write) for it in add.overload._schema.arguments]
    assert writes == [False, False, True, False]
    x, y, out = (integers(2, 3) for _ in range(3))
    product = torch.nn.Parameter(x.clone()) * out
    add(x, y, out)
    add.overload(x, y, out, 1.0)
    assert (x._version, y._version, out._version) == (0, 0, 2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()
    with torch.inference_mode():
        out = torch.empty(2, 3)
        add(x, y, out)
    assert torch.equal(out, 2 * x + y)


def test_opcheck(device):
    x, y, out = (integers(3, 5, device=device) for _ in range(3))
    torch.library.opcheck(axpy_op().overload, (x, y, out, 2.0))
    torch.library.opcheck(axpy_op("out").overload, (x, y, 2.0))
    weight = torch.randn(5, device=device, requires_grad=True)
    torch.library.opcheck(rms_norm().overload, (x.requires_grad_(), weight))


def test_opcheck_of_gemm(device):
    import ferrocute.torch._operators  # noqa: F401

    shapes = [(2, 8, 16), (8, 16), (2, 8, 8)]
    a, b, out = (integers(*shape, device=device, dtype=torch.half) for shape in shapes)
    torch.library.opcheck(torch.ops.ferrocute.gemm_out.default, (a, b.T, out))
    torch.library.opcheck(
        torch.ops.ferrocute.gemm.default, (a.requires_grad_(), b.T.requires_grad_())
    )


def test_three_shapes_compile_one_graph_and_no_kernel(device, monkeypatch):
    add, norm = axpy_op(), rms_norm(fc.BFloat16)

    def model(x, weight):
        out = torch.empty_like(x)
        add(x, x + 1, out=out)
        return norm(out.bfloat16(), weight)[0]

    function = compiled(model, device, dynamic=True)
    monkeypatch.delattr(_core, "compile_function")
    for shape in [(8192, 4096) if device == "cuda" else (5, 64), (7, 40), (33, 9)]:
        x = integers(*shape, device=device)
        weight = torch.randn(shape[1], device=device).bfloat16()
        with torch._dynamo.config.patch(error_on_recompile=True):
            result = function(x, weight)
        assert torch.equal(result, model(x, weight))
        expected = torch.rms_norm(3 * x.double() + 1, shape[1:], weight.double(), 1e-6)
        torch.testing.assert_close(result, expected.bfloat16())


def test_tracing_a_large_call_touches_no_data():
    from torch._subclasses import FakeTensorMode

    with FakeTensorMode():
        x, weight = (torch.empty(it, dtype=torch.bfloat16) for it in [(8192, 4096), (4096,)])
    y, scale = rms_norm(fc.BFloat16)(x, weight)
    assert (y.shape, y.dtype, scale.shape, scale.dtype) == (x.shape, x.dtype, (8192,), torch.float)
    meta = torch.empty(3, 4, device="meta")
    assert axpy_op("out")(meta, meta).is_meta
    for mixed in [(meta, meta, torch.empty(3, 4)), (torch.empty(3, 4), meta, meta)]:
        with pytest.raises((TypeError, ValueError), match="meta"):
            axpy_op()(*mixed)


def test_inductor_keeps_writes_to_inputs_and_views_in_order(device):
    add = axpy_op()

    def model(x, state):
        add(x, x, state[1])
        add(state[1], x, state[0], 1.0)
        add(state[0], state[0], state[0])

    x, state = integers(4, 8, device=device), torch.zeros(2, 4, 8, device=device)
    torch.compile(model, fullgraph=True)(x, state)
    assert torch.equal(state, torch.stack([12 * x, 3 * x]))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_cuda_graphs_replay_the_kernels(device):
    from torch._dynamo.utils import counters

    add, norm = axpy_op(), rms_norm()

    def model(x, weight, b):
        out = torch.empty_like(x)
        add(x, x, out)
        return gemm(norm(out, weight)[0].half(), b)

    counters.clear()
    function = compiled(model, device, mode="reduce-overhead")
    weight, b = torch.randn(64, device=device), torch.randn(64, 32, device=device).half()
    for _ in range(5):
        x = torch.randn(128, 64, device=device)
        assert torch.equal(function(x, weight, b), model(x, weight, b))
    assert not counters["inductor"]["cudagraph_skips"]
    assert torch._inductor.cudagraph_trees.get_manager(0, False).current_node is not None


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_an_op_runs_on_the_current_stream(device):
    add, side = axpy_op("out"), torch.cuda.Stream()
    x = torch.zeros(4, 8, device=device)
    add(x, x)
    torch.cuda.synchronize()
    with pytest.raises(ValueError, match="`stream`.*current stream"):
        add(x, x, stream=side)
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)
        x += 1
        assert add(x, x).eq(3).all() and add(x, x, stream=side).eq(3).all()


def test_fake_and_real_outputs_have_the_same_strides():
    from torch._subclasses import FakeTensorMode

    def strided(*strides):
        return runtime.make_fake_tensor(fc.Float32, (ROWS, COLUMNS), strides)

    x, free = integers(5, 3).T, strided(cute.sym_int64(), cute.sym_int64())
    for spec, outputs, strides in [
        (free, "out", (1, 3)),
        (strided(1, cute.sym_int64(divisibility=4)), "out", (1, 4)),
        (MATRIX, "out", (5, 1)),
        (free, {"out": lambda x, *_: torch.empty_like(x)}, (1, 3)),
    ]:
        add = op(cute.compile(axpy, free, free, spec), outputs=outputs)
        with FakeTensorMode() as mode:
            fake = add(mode.from_tensor(x), mode.from_tensor(x))
        assert fake.stride() == add(x, x).stride() == strides
        assert torch.equal(compiled(add, dynamic=True)(x, x), 3 * x)


def test_outputs_follow_the_variant_that_fits(tmp_path):
    (tmp_path / "sum.toml").write_text(
        '[[function]]\nname = "add"\nkernel = "elementwise"\nconstants = { operation = "add" }\n'
        '[[function.variant]]\nsignature = "(x: f32[4], y: f32[4], out: f32[4])"\n'
        '[[function.variant]]\nsignature = "(x: f32[n], y: f32[n], out: f32[n])"\n'
        '[[function.variant]]\nsignature = "(x: f16[n], y: f16[n], out: f16[n])"\n'
    )
    command = [sys.executable, "-m", "ferrocute", "build", tmp_path / "sum.toml", "-o", tmp_path]
    subprocess.run(command, check=True)
    add = op(runtime.load_module(tmp_path / "sum.so").add, outputs="out")
    for x in [integers(4), integers(7), integers(4, dtype=torch.half)]:
        for function in [add, compiled(add)]:
            torch.testing.assert_close(function(x, x), x + x)


def test_gradients_match_pytorchs(device):
    x, weight = (torch.randn(it, device=device, requires_grad=True) for it in [(6, 40), (40,)])
    expected = torch.autograd.grad(torch.rms_norm(x, (40,), weight, 1e-6).sum(), (x, weight))
    for norm in [rms_norm(), compiled(rms_norm(), device)]:
        found = torch.autograd.grad(norm(x, weight)[0].sum(), (x, weight))
        torch.testing.assert_close(found, expected)


def test_gemm_compiles_and_differentiates(device):
    def model(a, b):
        out = a.new_empty(a.shape[0], a.shape[1], b.shape[1])
        gemm(a.detach(), b.detach(), out)
        return gemm(a, b) + out

    function = compiled(model, device, dynamic=True)
    for rows in [8, 24]:
        shapes = [(2, rows, 16), (16, 32)]
        a, b = (integers(*it, device=device, dtype=torch.half).requires_grad_() for it in shapes)
        with torch._dynamo.config.patch(error_on_recompile=True):
            result = function(a, b)
        exact = a.double() @ b.double()
        assert torch.equal(result.double(), 2 * exact)
        found, expected = (torch.autograd.grad(it.sum(), (a, b)) for it in (result, exact))
        torch.testing.assert_close(found, expected, rtol=0, atol=0)


def test_a_gradient_that_cannot_be_had_is_an_error():
    weight, out = torch.nn.Parameter(integers(16, 16)), torch.empty(16, 16)
    half = weight.half()
    for call in [
        lambda: axpy_op()(weight, weight, out),
        lambda: axpy_op("out")(out, weight),
        lambda: gemm(half, half, out.half()),
    ]:
        with pytest.raises(RuntimeError, match="has no backward"):
            call()
    with pytest.raises(Exception, match="has no backward"):
        compiled(axpy_op("out"))(out, weight)
    with torch.autograd.forward_ad.dual_level():
        dual = torch.autograd.forward_ad.make_dual(out, out)
        with pytest.raises(NotImplementedError, match="forward-mode"):
            axpy_op("out")(dual, dual)
    with torch.no_grad():
        axpy_op()(weight, weight, out)
    assert weight.requires_grad and torch.equal(out, 3 * weight)


@dataclasses.dataclass
class Pair:
    x: cute.Tensor
    y: cute.Tensor


@cute.jit
def nested(pair, more, mode, times: fc.Int32, is_on: fc.Boolean):
    if is_on:
        axpy(pair.x, pair.y, more[0], more[1] * times)


def test_tuples_dataclasses_constants_and_scalars():
    add = op(cute.compile(nested, Pair(MATRIX, MATRIX), (MATRIX, 1.0), "fast", 1, True))
    x, y = integers(2, 3, 4)

    def model(x, y):
        out = torch.zeros_like(x)
        add(Pair(x, y), [out, 0.5], "fast", x.shape[0], True)
        add((x, y), (out, 0.5), None, 1, is_on=False)
        return out

    for function in [model, compiled(model, dynamic=True)]:
        assert torch.equal(function(x, y), 1.5 * x + y)
    with pytest.raises(Exception, match="`mode`.*constant"):
        compiled(lambda x: add((x, x), (x, 1.0), "slow", 1, True))(x)


@cute.jit
def check_positive(x):
    cute.testing.assert_(x[0] > 0)


def test_a_call_that_writes_nothing_is_kept():
    check = op(cute.compile(check_positive, torch.ones(1)))
    function = compiled(lambda x: (check(x), x + 1)[1])
    assert function(torch.ones(1)) == 2
    with pytest.raises((ValueError, RuntimeError), match="assertion failed"):
        function(-torch.ones(1))


def test_modes_and_export_see_the_operator():
    from torch.fx.experimental.proxy_tensor import make_fx

    add, (x, y) = axpy_op("out"), integers(2, 3, 4)
    module = type("Model", (torch.nn.Module,), {"forward": lambda _, x: add(x, x)})()
    for graph in [make_fx(lambda x: add(x, x))(x), torch.export.export(module, (x,)).module()]:
        assert torch.equal(graph(y), 3 * y)


@cute.jit
def count(x):
    return cute.size(x)


@pytest.mark.parametrize(
    "attempt, error, words",
    [
        (lambda x: op(axpy), TypeError, "cute.compile"),
        (lambda x: op(axpy_function(), outputs="x"), ValueError, "`x` that it writes"),
        (lambda x: op(axpy_function(), backward=print), ValueError, "must name `out`"),
        (lambda x: op(axpy_function(), name="a b"), ValueError, "identifier"),
        (lambda x: op(axpy_function(), name="gemm"), ValueError, "taken"),
        (lambda x: op(cute.compile(axpy, x, x, x), outputs="out"), ValueError, "no input fixes"),
        (lambda x: op(cute.compile(count, x)), NotImplementedError, "returns a number"),
        (lambda x: axpy_op()(x, x), TypeError, "`out` is missing"),
        (lambda x: axpy_op()(x, x, x, x=x), TypeError, "`x` is given twice"),
        (lambda x: axpy_op()(x, x, x, beta=1), TypeError, "no argument `beta`"),
        (lambda x: axpy_op()(x, x.numpy(), x), TypeError, "`y`.*PyTorch tensor"),
        (lambda x: axpy_op()(x, x[:1], x), ValueError, "`y`"),
        (lambda x: axpy_op("out")(x[0], x[0]), ValueError, "must have rank 2"),
        (lambda x: axpy_op()(torch._neg_view(x), x, x), ValueError, "`x`.*negated"),
        (lambda x: op(axpy_function(), outputs={"out": lambda x, *_: x})(x, x), TypeError, "new"),
    ],
)
def test_refusals(attempt, error, words):
    with pytest.raises(error, match=words):
        attempt(integers(2, 3))


def test_the_training_example_in_two_processes():
    command = [sys.executable, EXAMPLES / "train.py", "--processes=2", "--backend=aot_eager"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "follows PyTorch's, in 2 process" in done.stdout, done.stderr
